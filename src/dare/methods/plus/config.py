"""The `VolumeReconstruction` element of a PLUS device-set XML, as options of method `plus`."""

import os
from typing import Any

from dare.errors import DareError
from dare.methods.plus.fillers import CUBE_FILLERS, STICK_DIRECTIONS, HoleFiller
from dare.methods.plus.importance import importance_text
from dare.plus_config import ConfigElement, read_config

_KNOWN_ATTRIBUTES = {
    *("OutputSpacing", "Interpolation", "CompoundingMode", "Compounding", "Calculation", "PixelRejectionThreshold"),
    *("ClipRectangleOrigin", "ClipRectangleSize", "FillHoles", "SkipInterval", "RecomputeOutputSpacing"),
    *("FanAnglesDeg", "FanOriginPixel", "FanOrigin", "FanRadiusStartPixel", "FanRadiusStopPixel", "FanDepth"),
    *("EnableFanAnglesAutoDetect", "FanAnglesAutoDetectBrightnessThreshold", "FanAnglesAutoDetectFilterRadiusPixel"),
    "ImportanceMaskFilename",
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
    compoundings = {"MEAN": "mean", "MAXIMUM": "maximum", "LATEST": "latest", "IMPORTANCE_MASK": "mean"}
    options: dict[str, Any] = {
        "voxel_mm": volume.numbers("OutputSpacing", 3),
        "interpolation": volume.choice("Interpolation", {"NEAREST_NEIGHBOR": "nearest", "LINEAR": "linear"}, "nearest"),
        "compounding": volume.choice("CompoundingMode", compoundings, legacy),
        "min_level": volume.number("PixelRejectionThreshold", 0),
        "clip_px": config.clip_px or (0, 0, 0, 0),
        "fan": fan and (*fan.angles_deg, *fan.apex_px, *fan.radii_px),
        "skip_interval": max(1, volume.number("SkipInterval", 1)),
        "stick_length": 0,
        "fillers": (),
        "importance_png": None,
        "fan_detection": None,
        "rounding": "plus",
    }
    if volume.choice("FillHoles", {"ON": True, "OFF": False}, False):
        options |= _hole_filling(volume)
    if volume.text("CompoundingMode", "").upper() == "IMPORTANCE_MASK":
        options["importance_png"] = importance_text(config.path.parent / volume.text("ImportanceMaskFilename"))
    if volume.choice("EnableFanAnglesAutoDetect", {"TRUE": True, "FALSE": False}, False):
        options["fan_detection"] = (
            volume.number("FanAnglesAutoDetectBrightnessThreshold", 30),
            volume.number("FanAnglesAutoDetectFilterRadiusPixel", 10),
        )
    volume.choice("RecomputeOutputSpacing", {"FALSE": False}, False)
    return options


def _refuse_unknown(volume: ConfigElement) -> None:
    """A setting that was passed over would give another volume than PLUS's."""
    children = {child.xml.tag for child in volume.children("*")}
    if unknown := sorted((volume.xml.attrib.keys() - _KNOWN_ATTRIBUTES) | (children - {"HoleFilling"})):
        raise DareError(
            f"In {volume.path.name}, VolumeReconstruction has {', '.join(unknown)}, which is not supported.\n"
            "Remove it from a copy of the config."
        )


def _hole_filling(volume: ConfigElement) -> dict[str, Any]:
    if not (fillers := [_filler(each) for each in volume.children("HoleFilling/HoleFillingElement")]):
        raise volume.fault("FillHoles", "That needs a HoleFilling with at least one HoleFillingElement.")
    # Sticks that come last are the options stick_length and sticks, so that those can be changed beside a config.
    if fillers[-1].kind == "stick":
        return {"fillers": fillers[:-1], "stick_length": fillers[-1].size, "sticks": fillers[-1].sticks}
    return {"fillers": fillers}


def _filler(element: ConfigElement) -> HoleFiller:
    kind = element.choice("Type", {kind.upper(): kind for kind in ("stick", *CUBE_FILLERS)})
    if kind == "stick":
        sticks = min(int(element.number("NumberOfSticksToUse")), STICK_DIRECTIONS)
        return HoleFiller(kind, int(element.number("StickLengthLimit")), sticks=sticks)
    stdev = element.number("Stdev") if kind.startswith("gaussian") else 1.0
    return HoleFiller(kind, int(element.number("Size")), element.number("MinimumKnownVoxelsRatio"), stdev)
