"""The `VolumeReconstruction` element of a PLUS device-set XML, as options of method `plus`."""

import math
import os
from pathlib import Path
from typing import Any, TypeVar
from xml.etree import ElementTree

from dare.errors import DareError

T = TypeVar("T")

_WITHOUT_EFFECT = {
    *("Optimization", "NumberOfThreads"),
    # These choose the poses, when the sweep is read.
    *("ImageCoordinateFrame", "ReferenceCoordinateFrame"),
    # PLUS's own VolumeReconstructor ignores these.
    *("OutputOrigin", "OutputExtent", "FanAngles"),
}


class _Attributes:
    """An element's settings. Those that nobody asks for are refused."""

    def __init__(self, element: ElementTree.Element, path: str) -> None:
        self._left, self._place = dict(element.attrib), f"{path}: {element.tag}"

    def word(self, name: str, meanings: dict[str, T], default: T) -> T:
        if (text := self._left.pop(name, None)) is None:
            return default
        if text.strip().upper() not in meanings:
            raise DareError(f'{self._place} has {name}="{text}", which is not supported.\nUse {" or ".join(meanings)}.')
        return meanings[text.strip().upper()]

    def numbers(self, name: str, count: int, default: list[float] | None = None) -> list[float]:
        if (text := self._left.pop(name, None)) is None:
            if default is None:
                raise DareError(f"{self._place} has no {name}, which is needed.")
            return default
        try:
            values = [float(word) for word in text.split()]
        except ValueError:
            values = []
        if len(values) != count or not all(map(math.isfinite, values)):
            raise DareError(f'{self._place} has {name}="{text}", and that takes {count} number{"s" * (count > 1)}.')
        return values

    def refuse(self, setting: str) -> DareError:
        return DareError(f"{self._place} has {setting}, which is not supported.\nRemove it from a copy of the config.")

    def finish(self) -> None:
        if unknown := sorted(self._left.keys() - _WITHOUT_EFFECT):
            raise self.refuse(", ".join(unknown))


def options_in(config: Any) -> dict[str, Any]:
    """Every option that the config decides, with PLUS's defaults where it is silent."""
    if not isinstance(config, str | os.PathLike):
        raise DareError(f"config must be the path of a PLUS device-set XML, not {config!r}.")
    path = os.fspath(config)
    try:
        element = next(ElementTree.fromstring(Path(path).read_bytes().lstrip()).iter("VolumeReconstruction"), None)
    except (OSError, ElementTree.ParseError, LookupError, ValueError) as error:
        raise DareError(f"Cannot read the PLUS config {path}: {error}") from error
    if element is None:
        # A config that only holds the calibration: the paper's settings, on whole frames.
        return {"clip_px": (0, 0, 0, 0)}

    given = _Attributes(element, path)
    legacy = given.word("Compounding", {"ON": "mean", "OFF": "latest"}, "mean")
    legacy = given.word("Calculation", {"WEIGHTED_AVERAGE": legacy, "MAXIMUM": "maximum"}, legacy)
    compoundings = {"MEAN": "mean", "MAXIMUM": "maximum", "LATEST": "latest"}
    options: dict[str, Any] = {
        "voxel_mm": given.numbers("OutputSpacing", 3),
        "interpolation": given.word("Interpolation", {"NEAREST_NEIGHBOR": "nearest", "LINEAR": "linear"}, "nearest"),
        "compounding": given.word("CompoundingMode", compoundings, legacy),
        "min_level": given.numbers("PixelRejectionThreshold", 1, [0])[0],
        "clip_px": given.numbers("ClipRectangleOrigin", 2, [0, 0]) + given.numbers("ClipRectangleSize", 2, [0, 0]),
        "fan": _fan(given),
        "stick_length": 0,
        "rounding": "plus",
    }
    if given.word("FillHoles", {"ON": True, "OFF": False}, False):
        options |= _sticks(element, path)
    for name in ("RecomputeOutputSpacing", "EnableFanAnglesAutoDetect"):
        given.word(name, {"FALSE": False}, False)
    if given.numbers("SkipInterval", 1, [1])[0] > 1:
        raise given.refuse("a SkipInterval above 1")
    given.finish()
    if strangers := [child.tag for child in element if child.tag != "HoleFilling"]:
        raise given.refuse(strangers[0])
    return options


def _fan(given: _Attributes) -> list[float] | None:
    angles_deg = given.numbers("FanAnglesDeg", 2, [0, 0])
    origin = given.numbers("FanOriginPixel", 2, given.numbers("FanOrigin", 2, [0, 0]))
    inner = given.numbers("FanRadiusStartPixel", 1, [0])
    outer = given.numbers("FanRadiusStopPixel", 1, given.numbers("FanDepth", 1, [500]))
    return angles_deg + origin + inner + outer if any(angles_deg) else None


def _sticks(element: ElementTree.Element, path: str) -> dict[str, float]:
    fillers = [_Attributes(filler, path) for filler in element.iterfind("HoleFilling/HoleFillingElement")]
    for filler in fillers:
        filler.word("Type", {"STICK": True}, True)
    if len(fillers) != 1:
        raise DareError(
            f'{path} has FillHoles="ON" and {len(fillers)} of HoleFilling/HoleFillingElement.\n'
            'Exactly one is supported, with Type="STICK".'
        )
    (length,), (count,) = fillers[0].numbers("StickLengthLimit", 1), fillers[0].numbers("NumberOfSticksToUse", 1)
    fillers[0].finish()
    return {"stick_length": length, "sticks": min(count, 13)}
