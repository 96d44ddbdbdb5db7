"""Where frames show the skin.

Gel gives no echo, so where a beam starts dark and then meets lasting echoes, the skin is seen as it rests. Where echoes
start at the face, the skin has been pushed there, and would rest at or above it. A beam with no echo is in water.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dare.arrays import Array, Floats, Mask, Pixels, Shape
from dare.skin.face import Face, in_world

_BEAMS = 33
_LINES_PER_BEAM = 3
"""Neighbouring lines are averaged, against speckle."""
_STEP_MM = 0.125
_RANGES_MM = np.arange(0, 20, _STEP_MM)
_RING_DOWN_MM, _RING_DOWN_PX = 1.5, 6
"""Echoes that go on for longer than both are tissue. A probe for deep organs rings longer, and has larger pixels."""
_LEAST_GAP_MM = 0.2
_SHARP_MM = 0.6
_DARKEST_TISSUE = 30
"""The grey level that the brightest tenth of a frame's near field passes if there is tissue in it."""
_ECHO, _NO_ECHO = 0.4, 0.22
"""As shares of that level."""
_DEEPEST_DENT_MM = 5.0
_SEEN, _BRIDGED, _TOUCHED = 1.0, 0.1, 0.02
"""How much each kind of evidence weighs."""


class Evidence(NamedTuple):
    """Points at or near the resting skin."""

    points_mm: Floats
    outward: Floats
    """Against the probe's central beam: roughly the skin's normal."""
    weights: Floats


NO_EVIDENCE = Evidence(np.zeros((0, 3)), np.zeros((0, 3)), np.zeros(0))


class SkinFinder:
    """Reads the frames of one probe."""

    def __init__(self, face: Face, shape: Shape, mask: Mask | None) -> None:
        self.face = face
        self._ring_down_mm = np.clip(_RING_DOWN_PX / abs(face.probe_to_image[1, 1]), _RING_DOWN_MM, _DEEPEST_DENT_MM)
        pixels = np.rint(face.pixels(_BEAMS * _LINES_PER_BEAM, _RANGES_MM)).astype(np.intp)
        self._pixels = np.ravel_multi_index((pixels[..., 1], pixels[..., 0]), shape, mode="clip")
        if mask is not None:  # A masked sample repeats the nearest shown one, as black would pass for gel.
            from scipy.ndimage import distance_transform_edt

            nearest = distance_transform_edt(~mask.flat[self._pixels], return_distances=False, return_indices=True)
            self._pixels = self._pixels[tuple(nearest)]
        middle_lines = np.s_[_LINES_PER_BEAM // 2 :: _LINES_PER_BEAM]
        self._starts, self._directions = (each[middle_lines] for each in face.beams(_BEAMS * _LINES_PER_BEAM))

    def evidence(self, frames: Iterable[Pixels], probe_to_world: Floats) -> Evidence:
        lines = np.array([frame.take(self._pixels) for frame in frames])
        greys = lines.reshape(len(lines), _BEAMS, _LINES_PER_BEAM, -1).mean(axis=2, dtype=np.float32)
        gaps_mm = _gaps_mm(greys, self._ring_down_mm, self._starts[:, 0])
        places_mm = self._starts + np.nan_to_num(gaps_mm)[..., None] * self._directions
        seen, touched = gaps_mm > 0, gaps_mm == 0
        dents_mm = _dents_mm(places_mm * (1, self.face.forward), seen, touched)
        places_mm[..., 1] -= self.face.forward * np.nan_to_num(dents_mm)
        weights = np.select([seen, np.isfinite(dents_mm)], [_SEEN, _BRIDGED], _TOUCHED)
        outward = np.broadcast_to(-self.face.forward * probe_to_world[:, None, :3, 1], (*seen.shape, 3))
        found = seen | touched
        return Evidence(in_world(probe_to_world, places_mm)[found], outward[found], weights[found])


def _gaps_mm(greys: Array, ring_down_mm: float, along_mm: Floats) -> Floats:
    """For (frames, beams, ranges) grey levels: the gel under each beam, 0 if there is none, or NaN if unknown."""
    level = np.quantile(greys[:, ::2, ::4], 0.9, axis=(1, 2))[:, None, None]
    silent, ring_down = (greys < _NO_ECHO * level) | (level < _DARKEST_TISSUE), round(ring_down_mm / _STEP_MM)
    lasting = ~np.asarray(sliding_window_view(silent, ring_down, axis=2).any(axis=3))
    tissue_mm = np.where(lasting.any(axis=2), lasting.argmax(axis=2) * _STEP_MM, np.inf)
    above = tissue_mm[..., None] > _RANGES_MM
    skin_mm = ((~above & (greys > _ECHO * level)).argmax(axis=2) - 0.5) * _STEP_MM
    # Under gel the skin is a sharp edge, with nothing above it but ring-down.
    silent_mm, echoes_mm = ((above & kind).sum(axis=2) * _STEP_MM for kind in (silent, ~silent))
    seen = (np.abs(skin_mm - tissue_mm) < _SHARP_MM) & (silent_mm > _LEAST_GAP_MM) & (echoes_mm <= ring_down_mm)
    touched = ~seen & ((silent_mm < ring_down_mm) | (echoes_mm > ring_down_mm))
    # Skin falls away gently from where it is touched. A sudden gap is dark fat, or a face that couples poorly.
    to_touched_mm = np.where(touched[:, None], np.abs(along_mm[:, None] - along_mm), np.inf).min(axis=2)
    return np.select([seen & (skin_mm < ring_down_mm + to_touched_mm), touched], [skin_mm, 0.0], np.nan)


def _dents_mm(places_mm: Floats, seen: Mask, touched: Mask) -> Floats:
    """How far the face has pushed the skin, by a parabola through what is seen on both sides. NaN elsewhere."""
    between = (seen.cumsum(axis=1) >= 2) & (seen[:, ::-1].cumsum(axis=1)[:, ::-1] >= 2) & touched
    powers = places_mm[..., :1] ** np.arange(3)
    used = (powers * seen[..., None]).mT
    parabola = np.linalg.solve(used @ powers + 1e-6 * np.eye(3), used @ places_mm[..., 1:])
    dents_mm = np.clip(places_mm[..., 1] - (powers @ parabola)[..., 0], 0, _DEEPEST_DENT_MM)
    return np.where(between, dents_mm, np.nan)
