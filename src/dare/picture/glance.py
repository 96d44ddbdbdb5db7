"""A quick look at frames: a few thousand of their pixels, along evenly spread beams."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dare.arrays import Array, Floats, Mask, Pixels, Shape
from dare.probe import Probe, picture_bounds

_BEAMS, _DEPTHS = 32, 48
_PIXELS_A_SAMPLE = 3
_NOISE_LEVEL = 36
"""Most of a scanner's noise is darker than this, if its gain is set for tissue."""
_SPECKLE_LEVELS = 4


class Glance(NamedTuple):
    levels: Array
    """At each sample, the sum of three pixels along the beam."""
    texture: float
    """The mean squared difference between neighbouring beams."""
    echo_share: float
    """How much of the picture holds speckle that is brighter than noise. A ring-down is the same on every beam."""
    near_echo_share: float
    """The same for the quarter that is nearest to the probe."""
    is_dark: bool
    """Whether the far half is no brighter than noise."""

    @property
    def is_speckled(self) -> bool:
        return differ_widely(np.diff(self.levels))


class BeamSampler:
    """Where to look in the frames of one probe and picture area."""

    def __init__(self, shape: Shape, mask: Mask | None, probe: Probe) -> None:
        bounds = picture_bounds(shape, mask)
        self.corners_px = [(column, row) for row in bounds[:2] for column in bounds[2:]]
        columns, rows = np.rint(_lattice_px(bounds, probe)).astype(np.intp)
        rows = rows + np.arange(_PIXELS_A_SAMPLE)[:, None, None] - 1
        seen = ((rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])).all(axis=0)
        places = np.where(seen, rows * shape[1] + columns, 0)
        if mask is not None:
            seen &= mask.ravel()[places].all(axis=0)
        self._places = places[:, seen]
        """(3, samples): the pixel above each sample, its own, and that below."""
        depths, beams = np.nonzero(seen)
        self._has_next = (np.diff(depths) == 0) & (np.diff(beams) == 1)
        # Samples are in order of depth.
        self._near, self._far = np.s_[: np.sum(depths < _DEPTHS // 4)], np.s_[np.sum(depths < _DEPTHS // 2) :]
        self._pairs, self._near_pairs = (
            max(1, int(each.sum())) for each in (self._has_next, self._has_next[self._near])
        )

    def glances(self, frames: Pixels) -> Iterator[Glance]:
        """Whole numbers throughout, so that no result depends on how many frames are taken at once."""
        pixels = frames.reshape(len(frames), -1).take(self._places, axis=1).astype(np.int16)
        above, middle, below = pixels[:, 0], pixels[:, 1], pixels[:, 2]
        levels = above + middle + below
        steps = ((levels[:, 1:] - levels[:, :-1]) * self._has_next).astype(np.float64)
        # The lines of a ring-down are thin, so on a curved probe the next beam may meet one a row higher or lower.
        here = middle[:, :-1]
        lowest, highest = (pick(pick(above, middle), below)[:, 1:] for pick in (np.minimum, np.maximum))
        echoes = np.maximum(here - highest, lowest - here) > _SPECKLE_LEVELS
        echoes &= (np.minimum(here, lowest) > _NOISE_LEVEL) & self._has_next
        for own_levels, own_steps, own_echoes in zip(levels.astype(np.float64), steps, echoes, strict=True):
            far = own_levels[self._far]
            yield Glance(
                levels=own_levels,
                texture=own_steps @ own_steps / self._pairs,
                echo_share=np.count_nonzero(own_echoes) / self._pairs,
                near_echo_share=np.count_nonzero(own_echoes[self._near]) / self._near_pairs,
                is_dark=far.sum() <= _PIXELS_A_SAMPLE * _NOISE_LEVEL * len(far),
            )


def differ_widely(differences: Array) -> bool:
    """Whether `levels` differ all over the picture, as speckle does, and not only along a few outlines."""
    return bool(5 * np.count_nonzero(np.abs(differences) > 2 * _PIXELS_A_SAMPLE) > len(differences))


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
