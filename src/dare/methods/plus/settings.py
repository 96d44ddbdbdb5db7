"""The options of method `plus`."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from dare.errors import DareError
from dare.methods.base import Settings
from dare.methods.plus.config import options_in
from dare.methods.plus.fillers import LONGEST_STICK, STICK_DIRECTIONS, HoleFiller
from dare.picture.fan import Fan

COMPOUNDINGS = ("mean", "maximum", "latest")
_MAX_FILLERS = 16


@dataclass(frozen=True, kw_only=True)
class PlusSettings(Settings):
    """The defaults are the paper's baseline. The option `config` takes all of them from a device-set XML."""

    voxel_mm: float | tuple[float, ...] = 0.125
    """One size, or x, y and z."""
    interpolation: str = "linear"
    compounding: str = "mean"
    stick_length: int = 9
    """The longest line, in voxels with both ends, that may fill a hole. Below 3, holes stay."""
    sticks: int = 1
    """How many of the shortest such lines are averaged."""
    fillers: tuple[HoleFiller, ...] = ()
    """Tried in order, before the sticks above."""
    importance_png: str | None = None
    """A PNG in base64 whose grey levels weigh the pixels in a mean."""
    skip_interval: int = 1
    """Only one frame in so many is pasted."""
    min_level: float = 0.0
    """Darker pixels are not pasted."""
    rounding: str = "exact"
    """`plus` rounds as PLUS does: pixel steps to 2^-14 voxels, and a linear mean after every pixel."""
    grid: str = "plus"
    """`plus` starts at the lowest corner of any frame. `lattice` has the voxels of method `dare`."""
    clip_px: tuple[float, ...] | None = None
    """PLUS's clip rectangle (column, row, width, height), used in place of the sweep's mask. Size 0 is everything."""
    fan: tuple[float, ...] | None = None
    """PLUS's fan: two angles in degrees, then in pixels its origin (column, row), inner and outer radius."""
    fan_detection: tuple[float, ...] | None = None
    """Narrows `fan` to the bright beams of each frame: the least bright level, and the filter's radius in pixels."""

    def __post_init__(self) -> None:
        self._check_word("interpolation", ("linear", "nearest"))
        self._check_word("compounding", COMPOUNDINGS)
        self._check_word("rounding", ("exact", "plus"))
        self._check_word("grid", ("plus", "lattice"))
        self._check_whole("stick_length", 0, LONGEST_STICK)
        self._check_whole("sticks", 1, STICK_DIRECTIONS)
        self._check_whole("skip_interval", 1, 1000)
        if not (isinstance(self.fillers, list | tuple) and len(self.fillers) <= _MAX_FILLERS):
            raise DareError(f"fillers must be a list of at most {_MAX_FILLERS} hole fillers, not {self.fillers!r}.")
        object.__setattr__(self, "fillers", tuple(map(HoleFiller.checked, self.fillers)))
        if not isinstance(self.importance_png, str | None):
            raise DareError("importance_png must be a PNG file's bytes in base64. A config can name the file.")
        self.check_number("min_level", -1e9, 255)
        if isinstance(self.voxel_mm, Real):
            self.check_number("voxel_mm", 0.001, 100)
        else:
            self._check_numbers("voxel_mm", 3, 0.001, 100)
        for name, count in (("clip_px", 4), ("fan", 6)):
            if getattr(self, name) is not None:
                self._check_numbers(name, count, -1e6, 1e6)
        if self.fan_detection is not None:
            self._check_numbers("fan_detection", 2, 0, 1000)

    @property
    def hole_fillers(self) -> list[HoleFiller]:
        """All that can fill a hole, in order."""
        fillers = [*self.fillers, HoleFiller("stick", self.stick_length, sticks=self.sticks)]
        return [filler for filler in fillers if filler.size >= 3]

    @property
    def clip_fan(self) -> Fan | None:
        if self.fan is None:
            return None
        low, high, column, row, inner, outer = self.fan
        return Fan(apex_px=(column, row), angles_deg=(min(low, high), max(low, high)), radii_px=(inner, outer))

    @classmethod
    def names(cls) -> list[str]:
        return [*super().names(), "config"]

    def changed(self, options: dict[str, Any]) -> Self:
        given = dict(options)
        config = given.pop("config", None)
        return super().changed(given if config is None else options_in(config) | given)

    def _check_word(self, name: str, words: tuple[str, ...]) -> None:
        if getattr(self, name) not in words:
            raise DareError(f"{name} must be one of {', '.join(words)}, not {getattr(self, name)!r}.")

    def _check_whole(self, name: str, low: int, high: int) -> None:
        if getattr(self, name) not in range(low, high + 1):
            raise DareError(f"{name} must be a whole number from {low} to {high}, not {getattr(self, name)!r}.")
        object.__setattr__(self, name, int(getattr(self, name)))

    def _check_numbers(self, name: str, count: int, low: float, high: float) -> None:
        given = getattr(self, name)
        values = list(given) if isinstance(given, list | tuple | np.ndarray) else []
        if len(values) != count or not all(isinstance(value, Real) and low <= float(value) <= high for value in values):
            raise DareError(f"{name} must be {count} numbers from {low:g} to {high:g}, not {given!r}.")
        object.__setattr__(self, name, tuple(map(float, values)))
