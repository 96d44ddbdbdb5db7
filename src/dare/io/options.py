"""How to read a recording: the keywords of `read_sweep`, checked once."""

import math
import os
import re
from dataclasses import dataclass, fields
from numbers import Real
from pathlib import Path
from typing import Any

from dare.errors import DareError
from dare.geometry import as_floats

LENGTHS_MM = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 1e-3, "in": 25.4}
TIMES_S = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
ANGLES_DEG = {"deg": 1.0, "rad": 180 / math.pi}
_CHOICES = {
    "length_unit": tuple(LENGTHS_MM),
    "time_unit": tuple(TIMES_S),
    "angle_unit": tuple(ANGLES_DEG),
    "quaternion": ("wxyz", "xyzw"),
    "orientation": ("MF", "UF", "MN", "UN"),
}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each is described in docs/inputs.md, and is the command-line option of the same name."""

    config: Any = None
    poses: Any = ()
    calibration: Any = None
    pixel_mm: Any = None
    probe_width_mm: float | None = None
    probe_depth_mm: float | None = None
    mask: Any = "auto"
    orientation: str | None = None
    reference: str | None = None
    tool: str | None = None
    image_frame: str | None = None
    pose_columns: str | None = None
    quaternion: str | None = None
    euler: str | None = None
    length_unit: str | None = None
    angle_unit: str | None = None
    time_unit: str | None = None
    time_offset_s: float | None = None
    frame_times: Any = None
    frame_rate_hz: float | None = None
    pose_rate_hz: float | None = None
    skip_bad: bool = False

    @classmethod
    def checked(cls, given: dict[str, Any]) -> "ReadOptions":
        names = [field.name for field in fields(cls)]
        if unknown := sorted(given.keys() - set(names)):
            raise DareError(f"There is no reading option {unknown[0]!r}. The options are {', '.join(names)}.")
        given = {name: value for name, value in given.items() if value is not None or name == "mask"}
        for name, value in given.items():
            if name in _CHOICES:
                given[name] = _choice(name, value)
            elif name in ("probe_width_mm", "probe_depth_mm", "frame_rate_hz", "pose_rate_hz", "time_offset_s"):
                given[name] = _number(name, value)
            elif name in ("reference", "tool", "image_frame", "pose_columns"):
                given[name] = str(value).strip()
            elif name in ("config", "frame_times") and not is_path(value):
                raise DareError(f"{flag(name)} must name a file, not a {type(value).__name__}.")
            elif name in _PARSERS:
                given[name] = _PARSERS[name](value)
        if ("probe_width_mm" in given) != ("probe_depth_mm" in given):
            raise DareError("--probe-width-mm and --probe-depth-mm go together. Pass both.")
        if "probe_width_mm" in given and "pixel_mm" in given:
            raise DareError("--pixel-mm and --probe-width-mm both give the pixel size. Pass one.")
        return cls(**given)


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _choice(name: str, value: object) -> str:
    for choice in _CHOICES[name]:
        if choice.lower() == str(value).lower():
            return choice
    raise DareError(f"{flag(name)} must be one of {', '.join(_CHOICES[name])}, not {value!r}.")


def _number(name: str, value: object) -> float:
    signed = name == "time_offset_s"
    if not (isinstance(value, Real) and math.isfinite(value) and (signed or float(value) > 0)):
        raise DareError(f"{flag(name)} must be a {'finite' if signed else 'positive'} number, not {value!r}.")
    return float(value)


def _pose_sources(value: Any) -> tuple[Any, ...]:
    """Paths, or one array of matrices."""
    if is_path(value):
        return (Path(value),)
    if isinstance(value, list | tuple) and all(map(is_path, value)):
        return tuple(map(Path, value))
    return (as_floats(value, "poses"),)


def _pixel_size(value: Any) -> tuple[float, float]:
    sizes = as_floats(re.split(r"[\s,x]+", value.strip()) if isinstance(value, str) else value, "--pixel-mm").ravel()
    if len(sizes) not in (1, 2) or not all(0 < size < math.inf for size in sizes):
        raise DareError(f"--pixel-mm takes one size above 0, or two (across, down) as in 0.1,0.12, not {value!r}.")
    return float(sizes[0]), float(sizes[-1])


def _euler(value: Any) -> str:
    """SciPy's spelling: lower case for fixed axes, upper case for axes that turn with the probe."""
    text = str(value)
    if spelt_out := re.fullmatch(r"(in|ex)trinsic[-_ ](...)", text.lower()):
        text = spelt_out[2].upper() if spelt_out[1] == "in" else spelt_out[2]
    if text != "rotvec" and not (re.fullmatch("[xyz]{3}|[XYZ]{3}", text) and text[0] != text[1] != text[2]):
        raise DareError(
            f"--euler takes three axes in the order of the turns, not {value!r}: xyz (extrinsic-xyz) for fixed axes, "
            "ZYX (intrinsic-zyx) for axes that turn with the probe, or rotvec for a rotation vector."
        )
    return text


_PARSERS = {"poses": _pose_sources, "pixel_mm": _pixel_size, "euler": _euler}
