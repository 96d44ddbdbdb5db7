"""What live frames say of the patient at this moment. It is never saved."""

import time
from dataclasses import dataclass

_TRUST_WHEN_DIFFERENT = 0.25
_TRUSTED_BREATHS = 1.5
"""For how long a breath is counted on without a new frame."""


@dataclass(frozen=True, kw_only=True)
class BreathClock:
    phase: float
    at_s: float
    """When she was at that phase, by this computer's `time.monotonic()`."""
    period_s: float

    def phase_at(self, now_s: float) -> float | None:
        breaths = (now_s - self.at_s) / self.period_s
        return (self.phase + breaths) % 1 if breaths <= _TRUSTED_BREATHS else None


@dataclass
class PatientNow:
    differs: bool = False
    """Whether live frames disagree with the exam, and no movement explains it."""
    breath: BreathClock | None = None

    @property
    def trust(self) -> float:
        """What the confidence of every preview is multiplied by."""
        return _TRUST_WHEN_DIFFERENT if self.differs else 1.0

    @property
    def breathing_phase(self) -> float | None:
        breath = self.breath
        return None if breath is None else breath.phase_at(time.monotonic())
