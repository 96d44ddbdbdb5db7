"""Finding the floor of a water tank: the one bright line that moves."""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from dare import progress
from dare.arrays import Array, Floats, Pixels
from dare.errors import DareError

_STRIPS = 32
_MIN_STRIPS = 4
_MIN_RISE = 4.0
"""Grey levels by which the floor must stand out in a strip."""


def floor_rows(frames: Iterable[Pixels], count: int) -> Floats:
    """The row at which the floor crosses the middle of the picture in each frame, or NaN where it is not seen."""
    profiles = np.array([_strip_profiles(frame) for frame in progress.track(frames, "Finding the floor", count)])
    # What is there most of the time, such as the probe's own ringing or burnt-in text, is not the floor.
    profiles -= np.percentile(profiles[:: max(1, count // 100)], 25, axis=0).astype(np.float32)
    picture = np.flatnonzero(np.median(profiles.max(axis=1), axis=0) > _MIN_RISE)
    if len(picture) < _MIN_STRIPS:
        raise DareError(
            "No moving line is seen in the images.\n"
            "Record the flat floor of a water tank while you move the probe up and down by a few cm."
        )
    offsets = picture - np.median(picture)
    return np.array([_middle_of_line(frame[:, picture], offsets) for frame in profiles])


def _strip_profiles(frame: Pixels) -> Array:
    """(rows, strips): the brightness down each of a few upright strips."""
    width = max(1, frame.shape[1] // _STRIPS)
    strips = frame[:, : frame.shape[1] // width * width].reshape(len(frame), -1, width).mean(axis=2, dtype=np.float32)
    profiles: Array = ndimage.gaussian_filter1d(strips, len(frame) / 250, axis=0)
    return profiles


def _middle_of_line(profiles: Array, offsets: Floats) -> float:
    """Fit a line through the brightest band of each strip, heedless of a few strays, and read it at offset 0."""
    peaks, heights = profiles.argmax(axis=0), profiles.max(axis=0)
    seen = heights > max(_MIN_RISE, 0.1 * heights.max())
    if seen.sum() < _MIN_STRIPS:
        return np.nan
    rows = np.arange(len(profiles))[:, None]
    band = np.maximum(profiles - heights / 2, 0) * (np.abs(rows - peaks) < len(profiles) / 25)
    centres, offsets = (band * rows).sum(axis=0)[seen] / band.sum(axis=0)[seen], offsets[seen]
    left, right = np.triu_indices(len(centres), 1)
    middles = centres - offsets * np.median((centres[right] - centres[left]) / (offsets[right] - offsets[left]))
    middle = float(np.median(middles))
    on_line = np.abs(middles - middle) < len(profiles) / 60
    return float(middles[on_line].mean()) if on_line.mean() > 0.6 else np.nan
