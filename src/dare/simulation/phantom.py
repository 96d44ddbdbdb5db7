"""The paper's gelatin phantom, and other things that stand in water."""

from dataclasses import dataclass

import numpy as np

from dare.arrays import Floats
from dare.simulation.subject import RADIUS_MM, WATER, Medium, Point, Solid, Subject

_FLAT_RADIUS_MM = 1e6

GELATIN = Medium(backscatter_db=-38, attenuation_db_cm_mhz=0.9, impedance_mrayl=1.58)
PLASTIC = Medium(backscatter_db=-33, attenuation_db_cm_mhz=3.5, impedance_mrayl=2.2)
FLOOR = Medium(backscatter_db=-42, attenuation_db_cm_mhz=7.0, impedance_mrayl=3.2, rigid=True)


@dataclass(frozen=True, kw_only=True)
class Tube:
    """A straight plastic tube, filled with water."""

    through_mm: Point
    direction: Point = (0, 0, 1)
    bore_mm: float
    """The inner diameter."""
    wall_mm: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Phantom(Subject):
    """Things that stand in water on a flat floor."""

    gelatin: bool = False
    """Whether the half cylinder is there."""
    floor_mm: float = RADIUS_MM
    tubes: tuple[Tube, ...] = ()

    @property
    def outside(self) -> Medium:
        return WATER

    @property
    def main_medium(self) -> Medium:
        return GELATIN if self.gelatin else WATER

    def solids(self) -> list[Solid]:
        solids = []
        if self.gelatin:
            solids.append(Solid(medium=GELATIN, through_mm=(0, self.radius_mm, 0), radius_mm=self.radius_mm))
        for tube in self.tubes:
            solids += [
                Solid(medium=medium, through_mm=tube.through_mm, direction=tube.direction, radius_mm=radius_mm)
                for medium, radius_mm in ((PLASTIC, tube.bore_mm / 2 + tube.wall_mm), (WATER, tube.bore_mm / 2))
            ]
        floor = Solid(medium=FLOOR, through_mm=(0, self.floor_mm + _FLAT_RADIUS_MM, 0), radius_mm=_FLAT_RADIUS_MM)
        return [*solids, floor]

    def depth_inside_mm(self, points_mm: Floats) -> Floats:
        return super().depth_inside_mm(points_mm) if self.gelatin else np.full(points_mm.shape[:-1], -np.inf)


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
