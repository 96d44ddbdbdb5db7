"""What crosses the socket. The page sends JSON text, and the server answers with a JSON header and raw arrays."""

import json
import math
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from dare.arrays import Array, Floats
from dare.errors import DareError
from dare.geometry import checked_pose, probe_to_world
from dare.methods import METHODS
from dare.store.snapshot import Snapshot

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


def method_in(message: object) -> str:
    if (method := field(message, "method", str)) not in METHODS:
        raise DareError(f"method must be one of {', '.join(METHODS)}.")
    return method


@dataclass(frozen=True)
class Pane:
    method: str
    options: dict[str, float]

    @classmethod
    def parse(cls, message: object) -> "Pane":
        options = field(message, "options", dict)
        return cls(method_in(message), {name: number(options, name) for name in options})


@dataclass(frozen=True)
class HeldProbe:
    """Where a window holds the probe, which has the size, pixels and fan of one recorded frame."""

    image_to_world: Floats
    like: int

    @classmethod
    def parse(cls, message: Json) -> "HeldProbe":
        field(message, "like", int)
        try:
            pose = checked_pose(field(message, "image_to_world", list))
        except OverflowError as error:
            raise DareError("image_to_world holds a number that is too large.") from error
        return cls(pose, int(number(message, "like", 0)))

    def frame_in(self, snapshot: Snapshot) -> int:
        """The window's exam may be ahead of a snapshot. The newest frame then stands in."""
        return min(self.like, len(snapshot) - 1)

    def probe_to_world(self, snapshot: Snapshot) -> Floats:
        return probe_to_world(self.image_to_world, snapshot.segment(self.frame_in(snapshot)).probe.face_px)


@dataclass(frozen=True)
class ViewRequest:
    """One pose, to be shown by each pane's method."""

    id: int
    probe: HeldProbe
    panes: tuple[Pane, ...]

    @classmethod
    def parse(cls, message: Json) -> "ViewRequest":
        panes = field(message, "panes", list)
        if not 1 <= len(panes) <= MAX_PANES:
            raise DareError(f"A view has 1 to {MAX_PANES} panes.")
        return cls(field(message, "id", int), HeldProbe.parse(message), tuple(map(Pane.parse, panes)))
