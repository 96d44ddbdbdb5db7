"""When the probe rests, so that a lossless frame is worth its cost, and how long that frame stays true."""

import math

import numpy as np
from PIL import Image

from dare.geometry import corners_mm
from dare.link.messages import Likeness
from dare.live.shown import ShownFrame

_REST_S, _REST_MM = 0.4, 1.0
"""The probe rests once no corner of its image has moved further than this for that long."""
_RENEW_S = 1.0
_BLOCK_PX, _NOISE_LEVELS = 8, 8
"""Two frames are alike if the means of their blocks differ by no more than this."""


class RestWatch:
    """For one connection."""

    def __init__(self) -> None:
        self.likeness = Likeness.DIFFERENT
        """Of the newest frame to the last lossless one that was sent."""
        self.is_calm = False
        """Whether the probe rests, and the picture changes only by noise."""
        self._newest: ShownFrame | None = None
        self._anchor: ShownFrame | None = None
        """The frame at which the probe stopped."""
        self._lossless: ShownFrame | None = None
        self._due_s = math.inf

    def see(self, frame: ShownFrame, now_s: float) -> None:
        self._newest = frame
        if not (self._anchor and (_same_place(self._anchor, frame) or _same_pixels(self._anchor, frame))):
            self._anchor, self._due_s = frame, now_s + _REST_S
        self.likeness = _likeness(self._lossless, frame)
        awaits_lossless = now_s >= self._due_s and _likeness(self._anchor, frame) != Likeness.DIFFERENT
        self.is_calm = awaits_lossless or self.likeness != Likeness.DIFFERENT

    def wait_s(self, now_s: float) -> float:
        """Until the newest frame should be sent losslessly."""
        return math.inf if self.likeness == Likeness.IDENTICAL else self._due_s - now_s

    def sent(self, frame: ShownFrame, began_s: float, now_s: float) -> None:
        """A lossless frame has left. The next waits at least as long as this took, to leave room for the backlog."""
        assert self._newest
        self._lossless, self.likeness = frame, _likeness(frame, self._newest)
        if self._due_s <= began_s:
            self._due_s = now_s + max(_RENEW_S, now_s - began_s)


def _likeness(earlier: ShownFrame | None, frame: ShownFrame) -> Likeness:
    if earlier is None or earlier.pixels.shape != frame.pixels.shape:
        return Likeness.DIFFERENT
    if _same_pixels(earlier, frame):
        return Likeness.IDENTICAL
    if not _same_place(earlier, frame):
        return Likeness.DIFFERENT
    one, other = (np.asarray(Image.fromarray(each.pixels).reduce(_BLOCK_PX), np.int16) for each in (earlier, frame))
    return Likeness.ALIKE if np.abs(one - other).max() <= _NOISE_LEVELS else Likeness.DIFFERENT


def _same_pixels(one: ShownFrame, other: ShownFrame) -> bool:
    return np.array_equal(one.pixels, other.pixels)


def _same_place(one: ShownFrame, other: ShownFrame) -> bool:
    if one.image_to_world is None or other.image_to_world is None:
        return one.image_to_world is other.image_to_world
    rows, columns = one.pixels.shape[:2]
    moves_mm = corners_mm(one.image_to_world - other.image_to_world, (rows, columns))
    return bool(np.linalg.norm(moves_mm, axis=-1).max() <= _REST_MM)
