"""What can be scanned. In its world, x runs across, y down from the top of the skin, and z along it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from dare.arrays import Floats
from dare.geometry import unit
from dare.simulation.limits import require_within

Point = tuple[float, float, float]

ASSUMED_SPEED_M_S = 1540.0
"""What the scanner takes the speed of sound to be."""
RADIUS_MM = 30.0
"""Of the gelatin half cylinder, whose axis lies in the floor."""


@dataclass(frozen=True, kw_only=True)
class Medium:
    backscatter_db: float
    """Relative to a perfect mirror."""
    attenuation_db_cm_mhz: float
    impedance_mrayl: float
    rigid: bool = False
    """Whether it stays in place under pressure."""


WATER = Medium(backscatter_db=-75, attenuation_db_cm_mhz=0.0, impedance_mrayl=1.48)


@dataclass(frozen=True, kw_only=True)
class Solid:
    """An endless cylinder, or with no `direction` a ball."""

    medium: Medium
    through_mm: Point
    radius_mm: float
    direction: Point | None = (0, 0, 1)
    breathes: bool = False
    """Whether it slides with the breath."""

    @property
    def axis(self) -> Floats:
        """The unit vector along a cylinder. All zeros for a ball."""
        return np.zeros(3) if self.direction is None else unit(np.array(self.direction, float))

    def distance_mm(self, points_mm: Floats) -> Floats:
        """From its surface to (..., 3) points. Negative inside."""
        offsets = points_mm - self.through_mm
        distances: Floats = np.sqrt(np.abs(np.vecdot(offsets, offsets) - (offsets @ self.axis) ** 2)) - self.radius_mm
        return distances


@dataclass(frozen=True, kw_only=True, eq=False)
class Subject(ABC):
    """A phantom or a part of a body."""

    radius_mm: float = RADIUS_MM
    """Of the skin, which is a cylinder along z whose top passes through the origin."""
    targets_mm: Floats = field(default_factory=lambda: np.zeros((0, 3)))
    """(N, 3) point reflectors."""
    target_db: float = -4.0
    sound_speed_m_s: float = ASSUMED_SPEED_M_S

    def __post_init__(self) -> None:
        require_within(1200, 1900, sound_speed_m_s=self.sound_speed_m_s)
        require_within(10, 1e5, radius_mm=self.radius_mm)
        object.__setattr__(self, "targets_mm", np.array(self.targets_mm, np.float64).reshape(-1, 3))

    @property
    @abstractmethod
    def outside(self) -> Medium:
        """What surrounds the solids."""

    @property
    @abstractmethod
    def main_medium(self) -> Medium:
        """What the scanner's time-gain compensation is set for."""

    @abstractmethod
    def solids(self) -> list[Solid]:
        """Later ones replace earlier."""

    def depth_inside_mm(self, points_mm: Floats) -> Floats:
        """How far (..., 3) points lie below the skin at rest. Negative outside."""
        depths: Floats = self.radius_mm - np.hypot(points_mm[..., 0], points_mm[..., 1] - self.radius_mm)
        return depths

    def skin_normal(self, points_mm: Floats) -> Floats:
        """The outward direction of the skin nearest to (..., 3) points."""
        return unit((points_mm - (0, self.radius_mm, 0)) * (1, 1, 0))
