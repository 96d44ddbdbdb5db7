"""Parts of a body, in air under a film of gel: a limb with its bone, and ribs over a liver."""

from dataclasses import dataclass

from dare.simulation.limits import require_within
from dare.simulation.subject import WATER, Medium, Point, Solid, Subject

AIR = Medium(backscatter_db=-120, attenuation_db_cm_mhz=1000, impedance_mrayl=0.0004)
DERMIS = Medium(backscatter_db=-29, attenuation_db_cm_mhz=1.0, impedance_mrayl=1.7)
FAT = Medium(backscatter_db=-42, attenuation_db_cm_mhz=0.6, impedance_mrayl=1.45)
FASCIA = Medium(backscatter_db=-24, attenuation_db_cm_mhz=1.0, impedance_mrayl=1.75)
MUSCLE = Medium(backscatter_db=-37, attenuation_db_cm_mhz=0.6, impedance_mrayl=1.68)
LIVER = Medium(backscatter_db=-34, attenuation_db_cm_mhz=0.6, impedance_mrayl=1.66)
BLOOD = Medium(backscatter_db=-66, attenuation_db_cm_mhz=0.2, impedance_mrayl=1.62)
CYST = Medium(backscatter_db=-75, attenuation_db_cm_mhz=0.02, impedance_mrayl=1.54)
BONE = Medium(backscatter_db=-16, attenuation_db_cm_mhz=20.0, impedance_mrayl=6.0, rigid=True)

_FLAT_RADIUS_MM = 2e4


@dataclass(frozen=True, kw_only=True, eq=False)
class Body(Subject):
    """Skin, and the `parts` inside it. A beam that starts further than `gel_mm` from the skin starts in air."""

    parts: tuple[Solid, ...]
    gel_mm: float = 8.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(0, 100, gel_mm=self.gel_mm)

    @property
    def outside(self) -> Medium:
        return AIR

    @property
    def main_medium(self) -> Medium:
        return MUSCLE

    def solids(self) -> list[Solid]:
        return [_layer(WATER, self.radius_mm, -self.gel_mm), _layer(DERMIS, self.radius_mm, 0), *self.parts]

    def parts_of(self, medium: Medium) -> list[Solid]:
        return [part for part in self.parts if part.medium == medium]


def limb(bone_depth_mm: float = 15.0, *, radius_mm: float = 45.0) -> Body:
    """Fat, fascia, muscle with tendons and vessels, and a bone whose top lies `bone_depth_mm` under the origin."""
    require_within(3, 40, bone_depth_mm=bone_depth_mm)
    require_within(35, 200, radius_mm=radius_mm)
    return Body(
        radius_mm=radius_mm,
        parts=(
            _layer(FAT, radius_mm, 1.0),
            _layer(FASCIA, radius_mm, 3.0),
            _layer(MUSCLE, radius_mm, 3.5),
            Solid(medium=FASCIA, through_mm=(-11, 11, 0), direction=(0.08, 0.05, 1), radius_mm=1.6),
            Solid(medium=FASCIA, through_mm=(16, 22, 0), direction=(-0.05, -0.1, 1), radius_mm=2.2),
            Solid(medium=FASCIA, through_mm=(-24, 20, 0), direction=(0.1, 0.1, 1), radius_mm=1.8),
            *_vessel((12, 12, 0), (0.06, 0.05, 1), 2.2),
            *_vessel((-15, 21, 0), (-0.08, -0.06, 1), 3.0),
            *_vessel((25, 19, 0), (0.02, 0.08, 1), 1.5),
            Solid(medium=BONE, through_mm=(0, bone_depth_mm + 8, 0), radius_mm=8),
        ),
    )


def liver(*, rib_spacing_mm: float | None = 32.0) -> Body:
    """A flat wall 20 mm thick, with ribs along z or with None no ribs, over a liver with vessels and cysts."""
    ribs_x_mm = []
    if rib_spacing_mm is not None:
        require_within(12, 200, rib_spacing_mm=rib_spacing_mm)
        ribs_x_mm = [rib_spacing_mm * place for place in (-1.5, -0.5, 0.5, 1.5)]
    cysts = {(4, 34, -4): 5.0, (-19, 52, 6): 6.0, (24, 66, 0): 4.0}
    return Body(
        radius_mm=_FLAT_RADIUS_MM,
        parts=(
            _layer(FAT, _FLAT_RADIUS_MM, 1.5),
            _layer(FASCIA, _FLAT_RADIUS_MM, 6.0),
            _layer(MUSCLE, _FLAT_RADIUS_MM, 6.7),
            _layer(FASCIA, _FLAT_RADIUS_MM, 19.2),
            _layer(LIVER, _FLAT_RADIUS_MM, 20.0, breathes=True),
            *_vessel((-5, 47, 0), (0.15, 0.1, 1), 4.0, breathes=True),
            *_vessel((17, 42, 0), (-0.1, 0.15, 1), 2.5, breathes=True),
            *_vessel((3, 63, 0), (0.5, -0.1, 1), 3.0, breathes=True),
            *_vessel((-27, 35, 0), (0.1, 0.05, 1), 2.0, breathes=True),
            *(
                Solid(medium=CYST, through_mm=centre, direction=None, radius_mm=radius, breathes=True)
                for centre, radius in cysts.items()
            ),
            *(Solid(medium=BONE, through_mm=(x, 13.5, 0), radius_mm=4.5) for x in ribs_x_mm),
        ),
    )


def _layer(medium: Medium, skin_radius_mm: float, depth_mm: float, *, breathes: bool = False) -> Solid:
    """Everything deeper than `depth_mm`."""
    radius_mm = skin_radius_mm - depth_mm
    return Solid(medium=medium, through_mm=(0, skin_radius_mm, 0), radius_mm=radius_mm, breathes=breathes)


def _vessel(through_mm: Point, direction: Point, radius_mm: float, *, breathes: bool = False) -> list[Solid]:
    return [
        Solid(medium=medium, through_mm=through_mm, direction=direction, radius_mm=radius, breathes=breathes)
        for medium, radius in ((DERMIS, radius_mm + 0.5), (BLOOD, radius_mm))
    ]
