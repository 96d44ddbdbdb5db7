"""The force on the probe, in OpenIGTLink's SENSOR messages."""

import math
import struct
from collections import deque
from collections.abc import Sequence

import numpy as np

from dare.live.codec import BadMessage, Message
from dare.sweep import FORCE_N
from dare.tracking.values import quantity_of, values_at

_HEADER = struct.Struct(">BxQ")  # number of values, unit
NO_UNIT, NEWTON = 0, (0x0B << 4 | 1) << 50
"""The protocol's word for a unit: four bits of prefix, then six pairs of a unit and its exponent."""
_PREFIX_SHIFT = 60
_PREFIXES = {0x0: 1.0, 0x1: 10.0, 0x2: 100.0, 0x3: 1e3, 0x9: 0.1, 0xA: 0.01, 0xB: 1e-3, 0xC: 1e-6}
_KEPT_SAMPLES = 8192


def sensor_content(values: Sequence[float], unit: int) -> bytes:
    return _HEADER.pack(len(values), unit) + struct.pack(f">{len(values)}d", *values)


def force_of(message: Message) -> float | None:
    """The size in newtons of a force of one or three values, before any torque. None if it is another sensor's."""
    if len(message.content) < _HEADER.size or len(message.content) != _HEADER.size + 8 * message.content[0]:
        raise BadMessage(f"SENSOR {message.name!r} cannot have {len(message.content)} bytes of content")
    count, unit = _HEADER.unpack_from(message.content)
    prefix, base = divmod(unit, 1 << _PREFIX_SHIFT)
    named = quantity_of(message.name)
    scale = None
    if base == NEWTON:
        scale = _PREFIXES.get(prefix)
    elif unit == NO_UNIT and named and named.value == FORCE_N:
        scale = named.scale
    if scale is None or count == 0:
        return None
    return scale * math.hypot(*struct.unpack_from(f">{min(count, 3)}d", message.content, _HEADER.size))


class Forces:
    """The recent past of the first force sensor to send, to be read at the time of a frame."""

    def __init__(self, max_gap_s: float) -> None:
        self._max_gap_s = max_gap_s
        self._name: str | None = None
        self._samples: deque[tuple[float, float]] = deque(maxlen=_KEPT_SAMPLES)

    def add(self, message: Message, time_s: float) -> None:
        force_n = force_of(message)
        if force_n is not None and math.isfinite(force_n) and self._name in (None, message.name):
            self._name = message.name
            self._samples.append((time_s, force_n))

    def is_due(self, time_s: float) -> bool:
        """Whether the sensor is sending, and has yet to reach this time."""
        return bool(self._samples) and 0 < time_s - self._samples[-1][0] < self._max_gap_s

    def at(self, time_s: float) -> dict[str, float]:
        """As `Frame.values`."""
        around: list[tuple[float, float]] = []
        for sample in reversed(self._samples):
            around = [sample, *around[:1]]
            if sample[0] <= time_s:
                break
        if not around:
            return {}
        times_s, forces_n = np.array(around).T
        (force_n,) = values_at({FORCE_N: forces_n}, times_s, np.array([time_s]), self._max_gap_s)[FORCE_N].tolist()
        return {FORCE_N: force_n} if math.isfinite(force_n) else {}
