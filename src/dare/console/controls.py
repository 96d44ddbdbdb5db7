"""The options of a method that the page offers."""

from dataclasses import asdict, dataclass

from dare.console.messages import Json
from dare.methods.base import Settings


@dataclass(frozen=True, kw_only=True)
class Slider:
    label: str
    hint: str
    unit: str = ""
    min: float = 0
    max: float
    step: float


_SLIDERS = {
    "radius_mm": Slider(
        label="Radius",
        hint="How far from its plane a frame is used. More fills gaps, and blurs.",
        unit="mm",
        max=2,
        step=0.025,
    ),
    "k_beam": Slider(
        label="Beam match", hint="How much to favour frames whose beam pointed your way.", max=30, step=0.5
    ),
    "k_normal": Slider(
        label="Plane match", hint="How much to favour frames that lie parallel to yours.", max=30, step=0.25
    ),
    "k_inplane": Slider(
        label="In-plane match", hint="How much to favour frames that were rocked like yours.", max=30, step=0.25
    ),
    "k_distance": Slider(label="Favour near", hint="How much to favour the nearest samples.", max=10, step=0.1),
    "k_newer": Slider(
        label="Favour newer", hint="How much to favour later passes over earlier ones.", max=10, step=0.1
    ),
    "max_normal_deg": Slider(
        label="Plane gate",
        hint="Frames whose plane is turned further from yours are left out.",
        unit="°",
        min=1,
        max=90,
        step=1,
    ),
    "max_inplane_deg": Slider(
        label="In-plane gate",
        hint="Frames that were rocked further from yours are left out.",
        unit="°",
        min=1,
        max=90,
        step=1,
    ),
}


def sliders(settings: Settings) -> list[Json]:
    """One for each option that needs no rebuild, with a range that holds its present value."""
    return [
        asdict(slider) | {"name": name, "value": value, "min": min(slider.min, value), "max": max(slider.max, value)}
        for name, slider in _SLIDERS.items()
        if name in settings.PER_RESLICE and isinstance(value := getattr(settings, name), float)
    ]


def voxel_size_mm(settings: Settings) -> float | None:
    """The finest side of a method's voxels, if it has any. To change it takes a rebuild."""
    size: float | tuple[float, ...] | None = getattr(settings, "voxel_mm", None)
    return min(size) if isinstance(size, tuple) else size
