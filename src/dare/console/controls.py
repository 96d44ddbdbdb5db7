"""The options of a method that the page offers as sliders."""

from dare.console.messages import Json
from dare.methods.base import Settings

_SLIDERS = {
    # option: label, unit, lowest, highest, step
    "radius_mm": ("Radius", "mm", 0, 2, 0.025),
    "k_beam": ("Beam match", "", 0, 30, 0.5),
    "k_normal": ("Plane match", "", 0, 30, 0.25),
    "k_inplane": ("In-plane match", "", 0, 30, 0.25),
    "k_distance": ("Favour near", "", 0, 10, 0.1),
    "k_newer": ("Favour newer", "", 0, 10, 0.1),
    "max_normal_deg": ("Plane gate", "°", 1, 90, 1),
    "max_inplane_deg": ("In-plane gate", "°", 1, 90, 1),
}


def sliders(settings: Settings) -> list[Json]:
    """One for each option that needs no rebuild, with a range that holds its present value."""
    return [
        {"name": name, "label": label, "unit": unit, "value": value}
        | {"min": min(low, value), "max": max(high, value), "step": step}
        for name, (label, unit, low, high, step) in _SLIDERS.items()
        if name in settings.PER_RESLICE and isinstance(value := getattr(settings, name), float)
    ]
