"""The fan of a curved or sector probe, from the outline of its echoes or from the arc of its face."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from dare.arrays import Array, Floats, Mask, Shape
from dare.probe import Probe

_ON_LINE_PX = 1.5
_HALF_ANGLES_DEG = np.arange(4.0, 82.0, 0.5)
_MAX_LOPSIDEDNESS_DEG = 12.0
_BULGE_PX = 12
"""How far noise, or a mark beside the picture, may push the outline past a side."""
_MAX_SAG_PX = 1.3
"""A side that bows out by more than this is a piece of an arc."""
_ARC_BINS = 48
_MIN_FACE_PX = 24
_MIN_FACE_SAG_PX = 4


@dataclass(frozen=True, kw_only=True)
class Fan:
    apex_px: tuple[float, float]
    angles_deg: tuple[float, float]
    """From the central beam, positive towards +column."""
    radii_px: tuple[float, float]
    upward: bool = False
    arcs: tuple[bool, bool] = (True, True)
    """Whether an edge was seen at the near and at the far radius. If not, echoes merely end there."""

    def polar(self, columns: Array, rows: Array) -> tuple[Floats, Floats]:
        """(degrees, radius)"""
        x, y = columns - self.apex_px[0], (rows - self.apex_px[1]) * (-1 if self.upward else 1)
        return np.degrees(np.arctan2(x, y)), np.hypot(x, y)

    def mask(self, shape: Shape) -> Mask:
        angle_deg, radius = self.polar(np.arange(shape[1], dtype=float), np.arange(shape[0], dtype=float)[:, None])
        within = (angle_deg >= self.angles_deg[0] - 1e-9) & (angle_deg <= self.angles_deg[1] + 1e-9)
        return within & (radius >= self.radii_px[0] - 1e-9) & (radius <= self.radii_px[1] + 1e-9)

    def probe(self) -> Probe:
        x, y = self.apex_px
        face_px = x, y - self.radii_px[0] if self.upward else y + self.radii_px[0]
        return Probe(face_px=face_px, apex_px=self.apex_px, upward=self.upward)


@dataclass(frozen=True)
class _Side:
    """The line column = `offset` + `slope` * row, which the outline follows for `length_px`."""

    offset: float
    slope: float
    length_px: int


def fit_fan(echoes: Mask) -> Fan | None:
    """The fan that two straight, spreading sides of `echoes` bound, if there are such sides."""
    outline = _outline(echoes)
    # A round blob hugs any tangent for about 2.5 times the root of its size.
    size_px = np.ptp(outline, axis=0).max()
    least_px = max(16, 3.6 * math.sqrt(size_px), size_px / 6)
    fits = []
    for upward in (False, True):
        left, right = (_best_side(outline, outward, upward) for outward in (-1, 1))
        if left and right and min(left.length_px, right.length_px) >= least_px:
            lopsided_deg = abs(math.degrees(math.atan(left.slope) + math.atan(right.slope)))
            if lopsided_deg <= _MAX_LOPSIDEDNESS_DEG:
                fits.append((left.length_px + right.length_px, upward, left, right))
    if not fits:
        return None
    _, upward, left, right = max(fits, key=lambda fit: fit[0])
    row = (right.offset - left.offset) / (left.slope - right.slope)
    low, high = (math.degrees(math.atan(side.slope)) * (-1 if upward else 1) for side in (left, right))
    wedge = Fan(
        apex_px=(left.offset + left.slope * row, row), angles_deg=(low, high), radii_px=(0, math.inf), upward=upward
    )
    return with_radii(wedge, echoes)


def fan_from_face(steady: Mask, echoes: Mask) -> Fan | None:
    """Sides that lie in water or shadow hold no echo, but the probe's ring-down is a steady arc that spans the fan."""
    labels, _ = ndimage.label(steady, np.ones((3, 3)))
    fans = []
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        if box[1].stop - box[1].start < _MIN_FACE_PX:
            continue
        for upward in (False, True):
            wedge = _wedge_of_face(labels[box] == number, (box[1].start, box[0].start), upward)
            # A logo or a body mark may be such an arc too, but the echoes do not spread from it.
            if wedge and wedge.mask(echoes.shape)[echoes].mean() > 0.98:
                fans.append(wedge)
    return with_radii(min(fans, key=lambda fan: fan.radii_px[0]), echoes) if fans else None


def _wedge_of_face(patch: Mask, corner_px: tuple[int, int], upward: bool) -> Fan | None:
    """The wedge behind `patch`, if its edge towards the probe is a level arc of a circle from tip to tip."""
    edge = (patch[::-1] if upward else patch).argmax(axis=0)
    middle = len(edge) // 2
    first, last = middle - edge[middle::-1].argmin(), middle + edge[middle:].argmin()
    x, y = np.arange(first, last + 1.0), edge[first : last + 1]
    if len(x) < _MIN_FACE_PX or edge[middle] - max(y[0], y[-1]) < _MIN_FACE_SAG_PX:
        return None
    column, row, _ = np.linalg.lstsq(np.column_stack([2 * x, 2 * y, np.ones_like(x)]), x * x + y * y)[0].tolist()
    radii = np.hypot(x - column, y - row)
    if radii.std() > 0.6 or row > y.min():
        return None
    wedge = Fan(
        apex_px=(corner_px[0] + column, corner_px[1] + (len(patch) - 1 - row if upward else row)),
        angles_deg=(0, 0),
        radii_px=(float(radii.min()), math.inf),
        upward=upward,
    )
    rows, columns = np.nonzero(patch)
    angles_deg = wedge.polar(columns + corner_px[0], rows + corner_px[1])[0]
    low, high = float(angles_deg.min()), float(angles_deg.max())
    return replace(wedge, angles_deg=(low, high)) if abs(low + high) <= _MAX_LOPSIDEDNESS_DEG else None


def _outline(echoes: Mask) -> Floats:
    """(K, 2): the first and last pixel of each row and of each column, as (column, row)."""
    points = []
    for axis in (0, 1):
        lines = np.flatnonzero(echoes.any(axis=axis))
        for ends in (echoes.argmax(axis=axis), echoes.shape[axis] - 1 - np.flip(echoes, axis).argmax(axis=axis)):
            points.append(np.stack([lines, ends[lines]] if axis == 0 else [ends[lines], lines], axis=1))
    return np.unique(np.concatenate(points), axis=0).astype(np.float64)


def _best_side(outline: Floats, outward: int, upward: bool) -> _Side | None:
    """Of the lines that could be this side of a fan, the one that most of the outline follows (a Hough transform)."""
    most, near = 2, None
    for half_angle in np.radians(_HALF_ANGLES_DEG):
        normal = np.array([outward * math.cos(half_angle), math.sin(half_angle) * (1 if upward else -1)])
        depth = (outline @ normal).max() - outline @ normal
        votes = np.convolve(np.bincount(depth[depth < _BULGE_PX].astype(int)), [1, 1, 1], "full")[1:]
        if votes.max() > most:
            most, near = votes.max(), outline[np.abs(depth - votes.argmax() - 0.5) <= _ON_LINE_PX]
    if near is None:
        return None
    for _ in range(3):
        centre, normal = near.mean(axis=0), np.linalg.eigh(np.cov(near.T))[1][:, 0]
        normal *= np.sign(normal[0]) * outward
        near = outline[np.abs((outline - centre) @ normal) <= _ON_LINE_PX]
    if normal[0] * outward < 0.1 or normal[1] * (1 if upward else -1) < 0.06:
        return None
    along = (near - centre) @ [-normal[1], normal[0]]
    length_px = 2 * len(np.unique(np.round(along / 2)))
    if length_px < 8 or -np.polyfit(along, near @ normal, 2)[0] * (np.ptp(along) / 2) ** 2 > _MAX_SAG_PX:
        return None
    # The outline's pixels lie up to one pixel inside the true edge.
    return _Side(float((centre @ normal + 0.5) / normal[0]), float(-normal[1] / normal[0]), length_px)


def with_radii(wedge: Fan, echoes: Mask) -> Fan | None:
    """The wedge, cut to the nearest and the farthest of the echoes in it."""
    rows, columns = np.nonzero(echoes)
    angle_deg, radius = wedge.polar(columns.astype(np.float64), rows.astype(np.float64))
    bins = np.floor((angle_deg - wedge.angles_deg[0]) / np.ptp(wedge.angles_deg) * _ARC_BINS).astype(int)
    inside = (bins >= 0) & (bins < _ARC_BINS)
    if inside.mean() < 0.9:
        return None
    nearest, farthest = np.full(_ARC_BINS, np.inf), np.zeros(_ARC_BINS)
    np.minimum.at(nearest, bins[inside], radius[inside])
    np.maximum.at(farthest, bins[inside], radius[inside])
    near, far = float(nearest.min()), float(farthest.max())
    # A flat edge also touches an arc, but only about the central beam.
    slack_px = 2 + 0.005 * far
    arcs = (
        bool(np.mean(nearest < near + slack_px) > 0.6 or near < slack_px),
        bool(np.mean(farthest > far - slack_px) > 0.4),
    )
    return Fan(apex_px=wedge.apex_px, angles_deg=wedge.angles_deg, radii_px=(near, far), upward=wedge.upward, arcs=arcs)
