"""The `VolumeReconstruction` element of a PLUS device-set XML, as options of method `plus`."""

import os
from typing import Any

from dare.errors import DareError
from dare.plus_config import ConfigElement, read_config

_KNOWN_ATTRIBUTES = {
    *("OutputSpacing", "Interpolation", "CompoundingMode", "Compounding", "Calculation", "PixelRejectionThreshold"),
    *("ClipRectangleOrigin", "ClipRectangleSize", "FillHoles", "SkipInterval", "RecomputeOutputSpacing"),
    *("FanAnglesDeg", "FanOriginPixel", "FanOrigin", "FanRadiusStartPixel", "FanRadiusStopPixel", "FanDepth"),
    "EnableFanAnglesAutoDetect",
    # These choose the poses, when the sweep is read.
    *("ImageCoordinateFrame", "ReferenceCoordinateFrame"),
    # These change only PLUS's speed, or its own VolumeReconstructor ignores them.
    *("Optimization", "NumberOfThreads", "OutputOrigin", "OutputExtent", "FanAngles"),
}


def options_in(path: Any) -> dict[str, Any]:
    """Every option that the config decides, with PLUS's defaults where it is silent."""
    if not isinstance(path, str | os.PathLike):
        raise DareError(f"config must be the path of a PLUS device-set XML, not {path!r}.")
    config = read_config(path)
    if not (volumes := config.top.children(".//VolumeReconstruction")):
        # A config that only holds the calibration: the paper's settings, on whole frames.
        return {"clip_px": (0, 0, 0, 0)}
    volume, fan = volumes[0], config.fan
    _refuse_unknown(volume)
    legacy = volume.choice("Compounding", {"ON": "mean", "OFF": "latest"}, "mean")
    legacy = volume.choice("Calculation", {"WEIGHTED_AVERAGE": legacy, "MAXIMUM": "maximum"}, legacy)
    compoundings = {"MEAN": "mean", "MAXIMUM": "maximum", "LATEST": "latest"}
    options: dict[str, Any] = {
        "voxel_mm": volume.numbers("OutputSpacing", 3),
        "interpolation": volume.choice("Interpolation", {"NEAREST_NEIGHBOR": "nearest", "LINEAR": "linear"}, "nearest"),
        "compounding": volume.choice("CompoundingMode", compoundings, legacy),
        "min_level": volume.number("PixelRejectionThreshold", 0),
        "clip_px": config.clip_px or (0, 0, 0, 0),
        "fan": fan and (*fan.angles_deg, *fan.apex_px, *fan.radii_px),
        "stick_length": 0,
        "rounding": "plus",
    }
    if volume.choice("FillHoles", {"ON": True, "OFF": False}, False):
        options |= _sticks(volume)
    for name in ("RecomputeOutputSpacing", "EnableFanAnglesAutoDetect"):
        volume.choice(name, {"FALSE": False}, False)
    if volume.number("SkipInterval", 1) > 1:
        raise volume.fault("SkipInterval", "Only 1 is supported.")
    return options


def _refuse_unknown(volume: ConfigElement) -> None:
    """A setting that was passed over would give another volume than PLUS's."""
    children = {child.xml.tag for child in volume.children("*")}
    if unknown := sorted((volume.xml.attrib.keys() - _KNOWN_ATTRIBUTES) | (children - {"HoleFilling"})):
        raise DareError(
            f"In {volume.path.name}, VolumeReconstruction has {', '.join(unknown)}, which is not supported.\n"
            "Remove it from a copy of the config."
        )


def _sticks(volume: ConfigElement) -> dict[str, float]:
    fillers = volume.children("HoleFilling/HoleFillingElement")
    for filler in fillers:
        filler.choice("Type", {"STICK": True}, True)
    if len(fillers) != 1:
        raise DareError(f'{volume.path.name} has FillHoles="ON" and {len(fillers)} of HoleFillingElement.')
    return {
        "stick_length": fillers[0].number("StickLengthLimit"),
        "sticks": min(fillers[0].number("NumberOfSticksToUse"), 13),
    }
