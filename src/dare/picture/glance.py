"""A quick look at frames: a few thousand of their pixels, along evenly spread beams."""

from typing import NamedTuple

import numpy as np

from dare.arrays import Array, Floats, Mask, Pixels, Shape
from dare.probe import Probe, picture_bounds

_BEAMS, _DEPTHS = 32, 48
_NOISE_LEVEL = 36
"""Most of a scanner's noise is darker than this, if its gain is set for tissue."""
_SPECKLE_LEVELS = 4


class Glances(NamedTuple):
    """Each field has an entry for each frame."""

    levels: Array
    """The grey level at each sample."""
    texture: Floats
    """The mean squared difference between neighbouring beams."""
    is_speckled: Mask
    echo_share: Floats
    """How much of the picture holds speckle that is brighter than noise. A ring-down is the same on every beam."""
    near_echo_share: Floats
    """The same for the quarter that is nearest to the probe."""
    is_dark: Mask
    """Whether the far half is no brighter than noise."""


class BeamSampler:
    """Where to look in the frames of one probe and picture area."""

    def __init__(self, shape: Shape, mask: Mask | None, probe: Probe) -> None:
        self._shape, self._mask, self._probe = shape, mask, probe
        bounds = picture_bounds(shape, mask)
        self.corners_px = [(column, row) for row in bounds[:2] for column in bounds[2:]]
        columns, rows = np.rint(_lattice_px(bounds, probe)).astype(np.intp)
        rows = rows + np.array([-1, 0, 1])[:, None, None]
        seen = ((rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])).all(axis=0)
        places = np.where(seen, rows * shape[1] + columns, 0)
        if mask is not None:
            seen &= mask.ravel()[places].all(axis=0)
        self._places = places[:, seen]
        """(3, samples): the pixel above each sample, its own, and that below."""
        depths, beams = np.nonzero(seen)
        self._has_next = (np.diff(depths) == 0) & (np.diff(beams) == 1)
        self._near = self._has_next & (depths[:-1] < _DEPTHS // 4)
        self._far = depths >= _DEPTHS // 2

    def suits(self, shape: Shape, mask: Mask | None, probe: Probe) -> bool:
        same_mask = mask is self._mask if mask is None or self._mask is None else np.array_equal(mask, self._mask)
        return shape == self._shape and probe == self._probe and same_mask

    def glance(self, frames: Pixels) -> Glances:
        pixels = np.take(frames.reshape(len(frames), -1), self._places, axis=1).astype(np.int16)
        above, middle, below = np.moveaxis(pixels, 1, 0)
        levels = (above + middle + below) * np.float32(1 / 3)
        steps = np.diff(levels)
        # The lines of a ring-down are thin, so on a curved probe the next beam may meet one a row higher or lower.
        here, lowest, highest = middle[:, :-1], pixels.min(axis=1)[:, 1:], pixels.max(axis=1)[:, 1:]
        echoes = (here > highest + _SPECKLE_LEVELS) | (here < lowest - _SPECKLE_LEVELS)
        echoes &= np.minimum(here, lowest) > _NOISE_LEVEL
        return Glances(
            levels=levels,
            texture=_mean(steps * steps, self._has_next),
            is_speckled=differ_widely(steps),
            echo_share=_mean(echoes, self._has_next),
            near_echo_share=_mean(echoes, self._near),
            is_dark=_mean(levels, self._far) < _NOISE_LEVEL,
        )


def differ_widely(differences: Array) -> Mask:
    """Whether samples differ all over the picture, as speckle does, and not only along a few outlines."""
    return np.asarray(5 * np.count_nonzero(np.abs(differences) > 2, axis=-1) > differences.shape[-1])


def _mean(values: Array, where: Mask) -> Floats:
    return np.asarray(np.einsum("ij,j->i", values, where.astype(np.float32)) / max(where.sum(), 1))


def _lattice_px(bounds: tuple[int, int, int, int], probe: Probe) -> Floats:
    """(2, depths, beams): columns and rows, from the face to the far end of the picture."""
    top, bottom, left, right = bounds
    across, down = (np.arange(_BEAMS) + 0.5) / _BEAMS, (np.arange(_DEPTHS)[:, None] + 0.5) / _DEPTHS
    reach_px = (top if probe.upward else bottom) - probe.face_px[1]
    if probe.apex_px is None:
        return np.array(np.broadcast_arrays(left + across * (right - left), probe.face_px[1] + down * reach_px))
    radius = probe.face_px[1] - probe.apex_px[1] + down * reach_px
    half_angle = np.arcsin(min(1, (right - left) / 2 / max(abs(radius[-1, 0]), 1)))
    angle = (2 * across - 1) * half_angle
    return np.array([probe.apex_px[0] + radius * np.sin(angle), probe.apex_px[1] + radius * np.cos(angle)])
