"""Small curves that kernels use to make a choice gradual. They take lanes or plain numbers."""

from dare.kernels.compile import step
from dare.kernels.lanes import Lanes, larger, smaller


@step
def clamped(value: Lanes, low: Lanes, high: Lanes) -> Lanes:
    return smaller(larger(value, low), high)


@step
def ramp(value: Lanes, start: float, end: float) -> Lanes:
    """0 up to `start`, rising straight to 1 at `end`."""
    return clamped((value - start) * (1.0 / (end - start)), 0.0, 1.0)


@step
def mixed(first: Lanes, second: Lanes, share: Lanes) -> Lanes:
    """`share` of the way from the first to the second."""
    return first + share * (second - first)
