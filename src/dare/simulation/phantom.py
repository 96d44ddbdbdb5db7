"""What is scanned. In a phantom's world, x runs across, y down from the top of the phantom, and z along it."""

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
_FLAT_RADIUS_MM = 1e6


@dataclass(frozen=True, kw_only=True)
class Medium:
    backscatter_db: float
    """Relative to a perfect mirror."""
    attenuation_db_cm_mhz: float
    impedance_mrayl: float


WATER = Medium(backscatter_db=-75, attenuation_db_cm_mhz=0.0, impedance_mrayl=1.48)
GELATIN = Medium(backscatter_db=-38, attenuation_db_cm_mhz=0.9, impedance_mrayl=1.58)
PLASTIC = Medium(backscatter_db=-33, attenuation_db_cm_mhz=3.5, impedance_mrayl=2.2)
FLOOR = Medium(backscatter_db=-42, attenuation_db_cm_mhz=7.0, impedance_mrayl=3.2)
MEDIA = (WATER, GELATIN, PLASTIC, FLOOR)


@dataclass(frozen=True, kw_only=True)
class Tube:
    """A straight plastic tube, filled with water."""

    through_mm: Point
    direction: Point = (0, 0, 1)
    bore_mm: float
    """The inner diameter."""
    wall_mm: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Phantom:
    """Things that stand in water on a flat floor."""

    gelatin: bool = False
    """Whether the half cylinder is there."""
    floor_mm: float = RADIUS_MM
    tubes: tuple[Tube, ...] = ()
    targets_mm: Floats = field(default_factory=lambda: np.zeros((0, 3)))
    """(N, 3) point reflectors."""
    target_db: float = -4.0
    sound_speed_m_s: float = ASSUMED_SPEED_M_S

    def __post_init__(self) -> None:
        require_within(1200, 1900, sound_speed_m_s=self.sound_speed_m_s)
        object.__setattr__(self, "targets_mm", np.array(self.targets_mm, np.float64).reshape(-1, 3))

    def cylinders(self) -> Floats:
        """Every solid as a row: point on the axis, direction, radius, index into MEDIA. Later ones replace earlier."""
        solids: list[tuple[Point, Point, float, Medium]] = []
        if self.gelatin:
            solids.append(((0, RADIUS_MM, 0), (0, 0, 1), RADIUS_MM, GELATIN))
        for tube in self.tubes:
            solids.append((tube.through_mm, tube.direction, tube.bore_mm / 2 + tube.wall_mm, PLASTIC))
            solids.append((tube.through_mm, tube.direction, tube.bore_mm / 2, WATER))
        solids.append(((0, self.floor_mm + _FLAT_RADIUS_MM, 0), (0, 0, 1), _FLAT_RADIUS_MM, FLOOR))
        return np.array(
            [
                (*point, *unit(np.array(direction, float)), radius, MEDIA.index(medium))
                for point, direction, radius, medium in solids
            ]
        )

    def depth_inside_mm(self, point_mm: Floats) -> float:
        """How far a point lies below the gelatin's surface at rest. Negative outside."""
        return RADIUS_MM - float(np.hypot(point_mm[0], point_mm[1] - RADIUS_MM)) if self.gelatin else -np.inf


def gelatin_phantom(sound_speed_m_s: float = 1400.0) -> Phantom:
    """The paper's phantom: a half cylinder of gelatin with water-filled tubes. Ours also has four point targets."""
    return Phantom(
        gelatin=True,
        tubes=(
            Tube(through_mm=(-5.0, 13.0, 0), direction=(0.10, 0.06, 1), bore_mm=6.0, wall_mm=0.4),
            Tube(through_mm=(6.0, 15.0, 0), direction=(0.08, -0.15, 1), bore_mm=3.2, wall_mm=0.7),
            Tube(through_mm=(1.2, 22.5, 0), direction=(-0.05, 0.0, 1), bore_mm=2.2, wall_mm=0.3),
        ),
        targets_mm=np.array([(-2.0, 6.0, -3.5), (4.0, 7.5, -1.0), (0.5, 9.5, 1.5), (1.0, 16.0, 3.5)]),
        sound_speed_m_s=sound_speed_m_s,
    )
