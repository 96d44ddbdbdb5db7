"""What crosses the socket. The page sends JSON text, and the server answers with a JSON header and raw arrays."""

import json
import math
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from dare.arrays import Array, Floats
from dare.errors import DareError
from dare.geometry import checked_pose
from dare.methods import METHODS

MAX_REQUEST_BYTES = 1 << 20
MAX_PANES = 2
Json = dict[str, Any]
T = TypeVar("T")


def pack(header: Json, *arrays: Array) -> bytes:
    """The header's length (uint32, little-endian), the header, then the arrays, starting on a multiple of 8 bytes."""
    text = json.dumps(header, separators=(",", ":"), allow_nan=False).encode()
    text += b" " * (-(len(text) + 4) % 8)
    return b"".join([len(text).to_bytes(4, "little"), text, *(np.ascontiguousarray(array).data for array in arrays)])


def parse(text: str | None) -> Json:
    try:
        message = json.loads(text or "")
    except (ValueError, RecursionError) as error:
        raise DareError("A message must be JSON text.") from error
    field(message, "type", str)
    return dict(message)


def field(message: object, name: str, kind: type[T]) -> T:
    value = message.get(name) if isinstance(message, dict) else None
    if type(value) is not kind:
        raise DareError(f"The message needs the field {name!r}, of type {kind.__name__}.")
    return value


def number(message: Json, name: str, low: float = -1e9, high: float = 1e9) -> float:
    value = message.get(name)
    if not (isinstance(value, int | float) and low <= value <= high and math.isfinite(value)):
        raise DareError(f"{name} must be a number from {low:g} to {high:g}.")
    return float(value)


@dataclass(frozen=True)
class Pane:
    method: str
    options: dict[str, float]

    @classmethod
    def parse(cls, message: object) -> "Pane":
        method, options = field(message, "method", str), field(message, "options", dict)
        if method not in METHODS:
            raise DareError(f"method must be one of {', '.join(METHODS)}.")
        return cls(method, {name: number(options, name) for name in options})


@dataclass(frozen=True)
class ViewRequest:
    """One pose, to be shown by each pane's method, at the image size and with the mask of one segment."""

    id: int
    image_to_world: Floats
    segment: int
    panes: tuple[Pane, ...]

    @classmethod
    def parse(cls, message: Json, segments: int) -> "ViewRequest":
        segment, panes = field(message, "segment", int), field(message, "panes", list)
        if not 0 <= segment < segments:
            raise DareError(f"The exam has {segments} segments, and none has that number.")
        if not 1 <= len(panes) <= MAX_PANES:
            raise DareError(f"A view has 1 to {MAX_PANES} panes.")
        try:
            pose = checked_pose(field(message, "image_to_world", list))
        except OverflowError as error:
            raise DareError("image_to_world holds a number that is too large.") from error
        return cls(field(message, "id", int), pose, segment, tuple(map(Pane.parse, panes)))
