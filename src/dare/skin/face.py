"""The face of a recorded probe, and its beams."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dare.arrays import Array, Floats
from dare.geometry import image_to_probe
from dare.kernels.compile import allocating_kernel
from dare.probe import picture_bounds
from dare.store.snapshot import Segment

CONTACT_POINTS = 9
MIDDLE = CONTACT_POINTS // 2
_INSIDE_MM = 2.0
"""A beam counts if it is within the picture this far from the face."""
_TRIAL_BEAMS = 2001


@dataclass(frozen=True)
class Face:
    """Places are (x, y) in mm in the probe's frame, whose origin is the middle of the face."""

    probe_to_image: Floats
    """2 x 3: takes (x, y, 1) to (column, row)."""
    half_width_mm: float
    """Of a linear probe."""
    radius_mm: float
    half_angle: float
    """Of a curved probe, in radians."""
    forward: float
    """1 if the central beam runs along y, and -1 if against it."""

    @classmethod
    def of(cls, segment: Segment, image_to_world: Floats) -> "Face":
        probe, forward = segment.probe, -1.0 if segment.probe.upward else 1.0
        to_probe = image_to_probe(image_to_world, probe.face_px)[np.ix_([0, 1, 3], [0, 1, 3])]
        to_image: Array = np.linalg.inv(to_probe)[:2]
        if probe.apex_px is None:
            _, _, left, right = picture_bounds(segment.shape, segment.mask)
            return cls(to_image, (right - left) / 2 * to_probe[0, 0], 0.0, 0.0, forward)
        radius_mm = float(np.linalg.norm(to_probe[:2] @ (*probe.apex_px, 1)))
        widest = cls(to_image, 0.0, radius_mm, np.pi / 2, forward)
        columns, rows = np.rint(widest.pixels(_TRIAL_BEAMS, np.array([_INSIDE_MM]))[:, 0]).astype(int).T
        inside = (rows >= 0) & (rows < segment.shape[0]) & (columns >= 0) & (columns < segment.shape[1])
        shown = inside.sum() if segment.mask is None else segment.mask[rows[inside], columns[inside]].sum()
        return cls(to_image, 0.0, radius_mm, np.pi / 2 * shown / _TRIAL_BEAMS, forward)

    def beams(self, count: int) -> tuple[Floats, Floats]:
        """(count, 2) each: where evenly spaced beams start, from end to end of the face, and their directions."""
        along = np.linspace(-1, 1, count)
        sine, cosine = np.sin(along * self.half_angle), np.cos(along * self.half_angle)
        starts = np.stack([along * self.half_width_mm + self.radius_mm * sine, self.radius_mm * (cosine - 1)], axis=1)
        return starts * (1, self.forward), np.stack([sine, cosine * self.forward], axis=1)

    def pixels(self, count: int, ranges_mm: Floats) -> Floats:
        """(count, ranges, 2): the column and row at each range along those beams."""
        starts, directions = self.beams(count)
        places_mm = starts[:, None] + ranges_mm[:, None] * directions[:, None]
        pixels: Floats = places_mm @ self.probe_to_image[:, :2].T + self.probe_to_image[:, 2]
        return pixels

    @cached_property
    def points_mm(self) -> Floats:
        """The points at which the face is tried against the skin."""
        return self.beams(CONTACT_POINTS)[0]


def in_world(probe_to_world: Floats, places_mm: Floats) -> Floats:
    """(N, K, 3): where (K, 2) or (N, K, 2) places lie at N poses."""
    points: Floats = places_mm @ probe_to_world[:, :3, :2].mT + probe_to_world[:, None, :3, 3]
    return points


@allocating_kernel
def face_in_world(places_mm: Floats, to_world: Floats, column: float, row: float, forward: float) -> Floats:
    """`in_world` for one pose, in a microsecond. That may be an `image_to_world` whose face is at (column, row)."""
    across = math.sqrt(to_world[0, 0] ** 2 + to_world[1, 0] ** 2 + to_world[2, 0] ** 2)
    down = math.sqrt(to_world[0, 1] ** 2 + to_world[1, 1] ** 2 + to_world[2, 1] ** 2) * forward
    points = np.empty((len(places_mm), 3))
    for index in range(len(places_mm)):
        x, y = column + places_mm[index, 0] / across, row + places_mm[index, 1] / down
        for axis in range(3):
            points[index, axis] = to_world[axis, 0] * x + to_world[axis, 1] * y + to_world[axis, 3]
    return points
