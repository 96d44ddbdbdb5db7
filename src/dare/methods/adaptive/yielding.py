"""The tissue model: how much of an in-plane offset of the probe the picture does not show.

Small offsets go missing at every depth when the tracker jitters, or the whole limb gives way. Of what remains, tissue
at the surface follows the probe and deep tissue stays. Each axis, sideways and downwards, has three numbers.
"""

from dare.kernels.compile import step
from dare.kernels.lanes import Lanes

JITTER, JITTER_RANGE_MM, SURFACE = range(3)
"""The share missing at every depth and the offsets it holds for; and the share at the surface."""

MAX_JITTER_RANGE_MM = 1.5
DRAG_RANGE_MM = 2.0
"""Skin slips after about a millimetre."""
PRESS_RANGE_PER_DEPTH = 1 / 3
"""Tissue gives way by up to about a sixth of the picture's depth."""
PEAK = 0.53
"""The most that `yielded` returns, as a share of its range."""


@step
def yielded(offset: Lanes, per_range: Lanes) -> Lanes:
    """All of an offset well inside a range, and none of one far beyond it: that is the probe moving to new ground."""
    size = abs(offset * per_range)
    return offset / (1.0 + size * size * size)


@step
def softness(depth: Lanes, surface: Lanes) -> Lanes:
    """How far tissue follows the probe, at a depth from 0 (the face) to 1 (the picture's far end)."""
    return surface * (1.0 - depth) * (1.0 - depth)
