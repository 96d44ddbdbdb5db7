"""PLUS's fan detection: in each frame, only the beams that are coupled to the skin are pasted."""

import numpy as np

from dare.arrays import Floats, Pixels
from dare.picture.fan import Fan
from dare.store.snapshot import Snapshot

_ARC_DEPTHS = np.array([0.15, 0.3, 0.5, 0.7])
"""From the fan's inner radius to its outer."""
_MARGIN = np.radians(3)


def coupled_sides(snapshot: Snapshot, fan: Fan, least_level: float, filter_px: int) -> Floats:
    """(N, 2): the tangents of each frame's two sides. In a dark frame they leave nothing between them."""
    sides = np.zeros((len(snapshot), 2))
    for _, start, frames in snapshot.blocks():
        for index, frame in enumerate(frames, start):
            radii = fan.radii_px[0] + _ARC_DEPTHS * (fan.radii_px[1] - fan.radii_px[0])
            spans = [_bright_span(frame, fan, radius, least_level, 2 * filter_px) for radius in radii if radius > 0]
            low, high = max(spans, key=lambda span: span[1] - span[0], default=(0.0, 0.0))
            sides[index] = np.tan([low + _MARGIN, high - _MARGIN])
    return sides


def _bright_span(frame: Pixels, fan: Fan, radius: float, least_level: float, window: int) -> tuple[float, float]:
    """The angles of the longest stretch of an arc in which most of any `window` pixels in a row are bright."""
    low, high = np.radians(np.clip(fan.angles_deg, -90, 90))
    angles = low + np.arange(int((high - low) * radius)) / radius
    columns = np.rint(int(fan.apex_px[0]) + radius * np.sin(angles)).astype(np.intp)
    rows = np.rint(int(fan.apex_px[1]) + radius * np.cos(angles)).astype(np.intp)
    inside = (rows >= 0) & (rows < frame.shape[0]) & (columns >= 0) & (columns < frame.shape[1])
    angles, bright_so_far = angles[inside], np.cumsum(frame[rows[inside], columns[inside]] >= least_level)
    mostly_bright = 2 * (bright_so_far[window:] - bright_so_far[:-window]) > window
    starts, stops = np.flatnonzero(np.diff(mostly_bright, prepend=False, append=False)).reshape(-1, 2).T
    if not len(starts):
        return 0.0, 0.0
    longest = np.argmax(stops - starts)
    return angles[starts[longest]], np.append(angles, high)[stops[longest] + window]
