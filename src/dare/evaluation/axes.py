"""The axes of the report's plots. Places are percentages, so that a plot stretches and its text does not."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

_MOST_STEPS = 4
"""More labels would touch on a phone."""
_SHORTEST_S = 1e-3


@dataclass(frozen=True)
class Axis:
    ticks: list[float]
    logarithmic: bool = False

    @classmethod
    def from_zero(cls, values: Iterable[float]) -> "Axis":
        from matplotlib.ticker import MaxNLocator

        spanned = [0, *values]
        locator = MaxNLocator(_MOST_STEPS, steps=[1, 2, 2.5, 5, 10])
        ticks = locator.tick_values(min(spanned), max(*spanned, min(spanned) + 0.01))
        return cls([round(float(tick), 9) for tick in ticks])

    @classmethod
    def of_seconds(cls, times_s: Iterable[float]) -> "Axis":
        """Powers of ten."""
        powers = [math.log10(max(time_s, _SHORTEST_S)) for time_s in times_s]
        return cls([10.0**power for power in range(math.floor(min(powers)), math.floor(max(powers)) + 2)], True)

    def percent(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        if self.logarithmic:
            low, high, value = math.log(low), math.log(high), math.log(max(value, low))
        return round(100 * (value - low) / (high - low), 2)
