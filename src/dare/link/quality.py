"""Choosing the live image's quantizer, so that its frames fit the rate that there is."""

import math

from dare.link.messages import Loss
from dare.link.video import COARSEST, LOSSLESS

FINEST = 26
"""Finer than this costs a third more for every three steps, and is hard to tell apart."""
FOR_EXAM = 30
"""For frames that follow later."""
_GOOD_ENOUGH = 36
_FEWEST_PER_S = 15.0
"""To keep the quality good enough, frames are skipped down to this rate. Below it, quality gives way."""
_SHRINKAGE = 0.085
"""Each step of the quantizer makes a frame smaller by this share."""
_FIRST_BYTES_PER_PX = 0.8
"""What speckle would take at quantizer 0 if the rule above held that far."""
_HEADROOM = 0.78
"""Frames vary in size, and one that is too large costs the next its turn. What is left over goes to the backlog."""
_REFINING_STEPS = 2
"""A frame that is much finer than the last must make up the whole difference, and is large."""


def loss_at(quantizer: int) -> Loss:
    return Loss.NONE if quantizer == LOSSLESS else Loss.SLIGHT if quantizer <= _GOOD_ENOUGH else Loss.ROUGH


def quality_at(quantizer: int) -> float:
    return 1 - quantizer / COARSEST


class QuantizerChoice:
    def __init__(self) -> None:
        self._bytes_per_px = _FIRST_BYTES_PER_PX
        self._last = LOSSLESS

    def choose(self, bytes_per_s: float, scanner_hz: float, area_px: int) -> int:
        def fitting(frames_per_s: float) -> float:
            return math.log(self._bytes_per_px * area_px * frames_per_s / (_HEADROOM * bytes_per_s)) / _SHRINKAGE

        wanted = max(min(fitting(scanner_hz), _GOOD_ENOUGH), fitting(min(scanner_hz, _FEWEST_PER_S)))
        self._last = min(max(math.ceil(wanted), FINEST, self._last - _REFINING_STEPS), COARSEST)
        return self._last

    def learn(self, size: int, area_px: int) -> None:
        """Hear how large the frame at the chosen quantizer was."""
        self._bytes_per_px += 0.3 * (size / area_px * math.exp(_SHRINKAGE * self._last) - self._bytes_per_px)
