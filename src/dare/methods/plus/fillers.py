"""The ways in which method `plus` can fill a hole."""

from typing import Any, NamedTuple

from dare.errors import DareError

CUBE_FILLERS = ("gaussian", "gaussian_accumulation", "distance_weight_inverse", "nearest_neighbor")
LONGEST_STICK = 65
STICK_DIRECTIONS = 13
_WIDEST_CUBE = 21


class HoleFiller(NamedTuple):
    """One of PLUS's HoleFillingElements. Lengths are in voxels."""

    kind: str
    size: int
    """The side of the cube, or the longest stick."""
    least_known: float = 0.0
    """More than this share of the cube must be pasted."""
    stdev: float = 1.0
    sticks: int = 1

    @classmethod
    def checked(cls, given: Any) -> "HoleFiller":
        try:
            kind, size, least_known, stdev, sticks = cls(*given)
            sizes = range(LONGEST_STICK + 1) if kind == "stick" else range(1, _WIDEST_CUBE + 1, 2)
            known = kind in ("stick", *CUBE_FILLERS) and size in sizes and sticks in range(1, STICK_DIRECTIONS + 1)
            if known and 0 <= least_known <= 1 and 0.01 <= stdev <= 1000:
                return cls(kind, int(size), float(least_known), float(stdev), int(sticks))
        except (TypeError, ValueError):
            pass
        raise DareError(
            f"{given!r} is not a hole filler. A cube ({', '.join(CUBE_FILLERS)}) has an odd Size up to {_WIDEST_CUBE}, "
            f"a MinimumKnownVoxelsRatio of 0 to 1 and a Stdev of 0.01 to 1000. A stick is up to {LONGEST_STICK} long."
        )
