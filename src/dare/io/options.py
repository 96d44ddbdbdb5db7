"""How to read a recording or a stream: the keywords of `read_sweep`, checked once."""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from dare.arrays import Array, Floats, Mask
from dare.errors import DareError
from dare.geometry import as_floats
from dare.output import PathLike
from dare.tracking.timing import MAX_GAP_S

LENGTHS_MM = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 1e-3, "in": 25.4}
TIMES_S = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
ANGLES_DEG = {"deg": 1.0, "rad": 180 / math.pi}
_LONGEST_GAP_S = 5.0


class Span(NamedTuple):
    """From `start` up to, but without, `stop`."""

    start: float = 0.0
    stop: float = math.inf

    def holds(self, numbers: Array) -> Mask:
        return (numbers >= self.start) & (numbers < self.stop)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each is described in docs/inputs.md, and is the command-line option of the same name. None is "not given"."""

    config: Path | None = None
    poses: tuple[Path | Floats, ...] = ()
    calibration: Path | Floats | None = None
    pixel_mm: tuple[float, ...] | None = None
    """One size, or two: across and down."""
    probe_width_mm: float | None = None
    probe_depth_mm: float | None = None
    mask: PathLike | ArrayLike | None = None
    orientation: str | None = None
    reference: str | None = None
    tool: str | None = None
    image_frame: str | None = None
    pose_columns: str | None = None
    good_status: str | None = None
    quaternion: str | None = None
    euler: str | None = None
    length_unit: str | None = None
    angle_unit: str | None = None
    time_unit: str | None = None
    time_offset_s: float | None = None
    max_gap_s: float | None = None
    frame_times: Path | None = None
    frame_rate_hz: float | None = None
    pose_rate_hz: float | None = None
    frame_range: Span | None = None
    time_range_s: Span | None = None
    image_topic: str | None = None
    pose_topic: str | None = None
    force_topic: str | None = None
    skip_bad: bool = False

    @classmethod
    def checked(cls, keywords: Mapping[str, object]) -> "ReadOptions":
        """From what a user typed or passed. Their `mask=None` means no mask."""
        names = [field.name for field in fields(cls)]
        if unknown := sorted(keywords.keys() - set(names)):
            raise DareError(f"There is no reading option {unknown[0]!r}. The options are {', '.join(names)}.")
        values = {
            name: _PARSERS.get(name, _text)(name, value)
            for name, value in keywords.items()
            if value is not None or name == "mask"
        }
        if ("probe_width_mm" in values) != ("probe_depth_mm" in values):
            raise DareError("--probe-width-mm and --probe-depth-mm go together. Pass both.")
        if "probe_width_mm" in values and "pixel_mm" in values:
            raise DareError("--pixel-mm and --probe-width-mm both give the pixel size. Pass one.")
        return cls(**values)

    @property
    def given(self) -> list[str]:
        """The names of those that the user has set."""
        return [field.name for field in fields(self) if getattr(self, field.name) is not field.default]

    @property
    def mask_choice(self) -> PathLike | ArrayLike:
        return "auto" if self.mask is None else self.mask

    @property
    def gap_limit_s(self) -> float:
        return MAX_GAP_S if self.max_gap_s is None else self.max_gap_s

    @property
    def unit_mm(self) -> float | None:
        """The length of `length_unit`, if one was given."""
        return None if self.length_unit is None else LENGTHS_MM[self.length_unit]

    @property
    def pose_files(self) -> list[Path]:
        return [source for source in self.poses if isinstance(source, Path)]


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


_Parser = Callable[[str, Any], Any]
"""Takes an option's name and what was given for it."""


def _text(_: str, value: object) -> str:
    return str(value).strip()


def _one_of(*choices: str) -> _Parser:
    def parse(name: str, value: object) -> str:
        for choice in choices:
            if choice.lower() == str(value).lower():
                return choice
        raise DareError(f"{flag(name)} must be one of {', '.join(choices)}, not {value!r}.")

    return parse


def _number(kind: str, allowed: Callable[[float], bool]) -> _Parser:
    def parse(name: str, value: object) -> float:
        if not (isinstance(value, Real) and math.isfinite(value) and allowed(float(value))):
            raise DareError(f"{flag(name)} must be {kind}, not {value!r}.")
        return float(value)

    return parse


def _file(name: str, value: Any) -> Path:
    if not is_path(value):
        raise DareError(f"{flag(name)} must name a file, not a {type(value).__name__}.")
    return Path(value)


def _file_or_matrix(name: str, value: Any) -> Path | Floats:
    return Path(value) if is_path(value) else as_floats(value, name)


def _pose_sources(name: str, value: Any) -> tuple[Path | Floats, ...]:
    """Paths, or one array of matrices."""
    if isinstance(value, list | tuple) and all(map(is_path, value)):
        return tuple(map(Path, value))
    return (_file_or_matrix(name, value),)


def _mask(_: str, value: object) -> object:
    return "none" if value is None else value


def _pixel_size(name: str, value: Any) -> tuple[float, ...]:
    sizes = as_floats(re.split(r"[\s,x]+", value.strip()) if isinstance(value, str) else value, flag(name)).ravel()
    if len(sizes) not in (1, 2) or not all(0 < size < math.inf for size in sizes):
        raise DareError(f"{flag(name)} takes one size above 0, or two (across, down) as in 0.1,0.12, not {value!r}.")
    return tuple(sizes.tolist())


def _span(name: str, value: Any) -> Span:
    """From "10:200", "10:" or ":200", or from a pair in which None is an open end."""
    try:
        start, stop = (end.strip() or None for end in value.split(":")) if isinstance(value, str) else value
        span = Span(float(start or 0), math.inf if stop is None else float(stop))
        if 0 <= span.start < span.stop:
            return span
    except (TypeError, ValueError):
        pass
    raise DareError(f"{flag(name)} takes START:STOP, counted from 0, as in 10:200, 10: or :200, not {value!r}.")


def _euler(name: str, value: object) -> str:
    """SciPy's spelling: lower case for fixed axes, upper case for axes that turn with the probe."""
    text = str(value)
    if spelt_out := re.fullmatch(r"(in|ex)trinsic[-_ ](...)", text.lower()):
        text = spelt_out[2].upper() if spelt_out[1] == "in" else spelt_out[2]
    if text != "rotvec" and not (re.fullmatch("[xyz]{3}|[XYZ]{3}", text) and text[0] != text[1] != text[2]):
        raise DareError(
            f"{flag(name)} takes three axes in the order of the turns, not {value!r}: xyz (extrinsic-xyz) for fixed "
            "axes, ZYX (intrinsic-zyx) for axes that turn with the probe, or rotvec for a rotation vector."
        )
    return text


_positive = _number("a positive number", lambda number: number > 0)
_PARSERS: dict[str, _Parser] = {
    "config": _file,
    "poses": _pose_sources,
    "calibration": _file_or_matrix,
    "pixel_mm": _pixel_size,
    "probe_width_mm": _positive,
    "probe_depth_mm": _positive,
    "mask": _mask,
    "orientation": _one_of("MF", "UF", "MN", "UN"),
    "quaternion": _one_of("wxyz", "xyzw"),
    "euler": _euler,
    "length_unit": _one_of(*LENGTHS_MM),
    "angle_unit": _one_of(*ANGLES_DEG),
    "time_unit": _one_of(*TIMES_S),
    "time_offset_s": _number("a finite number", math.isfinite),
    "max_gap_s": _number(f"0 to {_LONGEST_GAP_S:g} s", lambda gap_s: 0 <= gap_s <= _LONGEST_GAP_S),
    "frame_times": _file,
    "frame_rate_hz": _positive,
    "pose_rate_hz": _positive,
    "frame_range": _span,
    "time_range_s": _span,
    "skip_bad": lambda _, value: bool(value),
}
"""Any other option is text."""
