"""How a probe lies on the skin."""

from typing import NamedTuple

from dare.arrays import Floats


class Placement(NamedTuple):
    """Each is a number, or for a stack an array of them. The defaults are for a plane with no probe or no skin."""

    touching: float | Floats = 0.0
    lift_mm: float | Floats = 0.0
    plausibility: float | Floats = 1.0
    """1 where a real probe could be, and less where it is off the skin or too deep."""
