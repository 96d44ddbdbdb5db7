"""The skin as one hand feels it. When the skin changes, the old fades into the new, so that the hand gets no kick."""

import math
from typing import NamedTuple

from dare.arrays import Floats
from dare.skin.contact import ramp
from dare.skin.surface import Skin

EASE_S = 0.8
_LONGEST_STEP_S = 0.05
"""A pause between poses counts as no longer than this."""


class Spring(NamedTuple):
    """A flat wall that pushes along `normal` with `stiffness_n_mm` times the depth, up to `max_force_n`."""

    depth_mm: float
    normal: Floats
    stiffness_n_mm: float
    max_force_n: float
    force_n: Floats


class Easing:
    """For one hand, and one thread."""

    def __init__(self) -> None:
        self._felt: Skin | None = None
        self._coming: Skin | None = None
        self._eased_s = 0.0
        self._last_s = -math.inf

    def spring(self, skin: Skin, probe_to_world: Floats, now_s: float) -> Spring:
        """The wall that gives the right force at this pose, and nearly so around it. `skin` is the newest."""
        step_s, self._last_s = min(now_s - self._last_s, _LONGEST_STEP_S), now_s
        if self._felt is None or skin.same_as(self._felt):
            self._felt = skin
        elif self._coming is None:
            self._coming, self._eased_s = skin, 0.0
        old = new = self._felt.contact(probe_to_world)
        share = 0.0
        if self._coming is not None:
            new, self._eased_s = self._coming.contact(probe_to_world), self._eased_s + step_s
            share = ramp(self._eased_s, 0, EASE_S) if old.force_n.any() or new.force_n.any() else 1.0
            if share == 1:
                self._felt, self._coming = self._coming, None
        force_n = old.force_n + share * (new.force_n - old.force_n)
        stiffness = (1 - share) * old.known * old.stiffness_n_mm + share * new.known * new.stiffness_n_mm
        size_n, most_n = math.hypot(*force_n.tolist()), skin.firmness.max_force_n
        if size_n > 0 and stiffness > 0:
            return Spring(size_n / stiffness, force_n / size_n, stiffness, most_n, force_n)
        return Spring(min(new.depth_mm, 0.0), new.normal, stiffness, most_n, force_n)
