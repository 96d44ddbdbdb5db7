"""How a patient moves during a scan: she breathes, and she shifts on the couch."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from dare.arrays import Floats
from dare.geometry import checked_vector, unit
from dare.simulation.limits import require_within
from dare.simulation.paths import rigid
from dare.simulation.subject import Point


@dataclass(frozen=True, kw_only=True)
class Breathing:
    """The organs slide from their rest at the end of breathing out, where they also linger. The wall stays."""

    size_mm: float = 10.0
    """How far they slide in an average breath."""
    period_s: float = 4.0
    irregularity: float = 0.15
    """The most that a breath's length and size differ from the average, as a share of it."""
    direction: Point = (1, 0, 0)
    seed: int = 0

    def __post_init__(self) -> None:
        require_within(0, 50, size_mm=self.size_mm)
        require_within(1, 30, period_s=self.period_s)
        require_within(0, 0.6, irregularity=self.irregularity)

    def phase(self, times_s: Floats) -> Floats:
        """0 at the end of breathing out, 0.5 at the end of breathing in, and back to 0 at 1. Times start at 0."""
        return self._breaths(times_s)[0]

    def organs_mm(self, times_s: Floats) -> Floats:
        """(N, 3): how far the organs are from rest."""
        phase, size_mm = self._breaths(times_s)
        return np.outer(size_mm * np.sin(np.pi * phase) ** 4, unit(checked_vector(self.direction, "direction")))

    def _breaths(self, times_s: Floats) -> tuple[Floats, Floats]:
        """The phase at each time, and the size of the breath that it falls in."""
        count = int(np.max(times_s) / (self.period_s * (1 - self.irregularity))) + 1
        lengths, sizes = 1 + self.irregularity * np.random.default_rng(self.seed).uniform(-1, 1, (count, 2)).T
        breaths = np.interp(times_s, np.append(0, np.cumsum(lengths) * self.period_s), np.arange(count + 1))
        return breaths % 1, self.size_mm * sizes[breaths.astype(int)]


@dataclass(frozen=True, kw_only=True)
class Shift:
    """The whole patient turns about the origin (about x, then y, then z) and moves. The hand goes with her."""

    at_s: float
    offset_mm: Point = (0, 0, 0)
    turn_deg: Point = (0, 0, 0)
    duration_s: float = 0.3

    def __post_init__(self) -> None:
        require_within(-np.inf, np.inf, at_s=self.at_s)
        require_within(0.001, 1e6, duration_s=self.duration_s)

    def patient_to_world(self, times_s: Floats) -> Floats:
        """(N, 4, 4): her movement so far."""
        done = np.clip((times_s[:, None] - self.at_s) / self.duration_s, 0, 1)
        turn = Rotation.from_euler("xyz", done * checked_vector(self.turn_deg, "turn_deg"), degrees=True)
        return rigid(turn, done * checked_vector(self.offset_mm, "offset_mm"))
