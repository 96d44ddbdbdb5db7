"""What is measured beside the poses, force and the phase of breathing, under the names that tables and PLUS give it."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

import numpy as np

from dare.arrays import Floats
from dare.sweep import BREATHING_PHASE, FORCE_N

_MAX_FIELDS = 64
"""Of one recording that are read as values, since each takes memory for every frame."""
_OWN_FIELD = "DareValue_"
"""Starts the name of a field that holds one of `Sweep.values` as it is."""
_FORCES_N = {
    "n": 1.0,
    "newton": 1.0,
    "newtons": 1.0,
    "mn": 1e-3,
    "kn": 1e3,
    "gf": 0.00980665,
    "kgf": 9.80665,
    "lbf": 4.44822,
}
_PHASES = {"%": 0.01, "percent": 0.01, "deg": 1 / 360, "rad": 1 / math.tau}
_FORCE = re.compile(rf"(?:(?:.* )?forces?(?: torque)?(?: ?([xyz]))?|f ?([xyz]))(?: ({'|'.join(_FORCES_N)}))?")
_PHASE = re.compile(rf"(?:breath|breathing|resp|respiration|respiratory) ?phase(?: ({'|'.join(_PHASES)}))?")
_NOT_MEASURED = re.compile(r"\b(target|desired|goal|command|cmd|ref|max|min|limit)")


class Quantity(NamedTuple):
    """What a column or a field holds."""

    value: str
    """Its name in `Sweep.values`."""
    axis: str | None
    """For one component of a force."""
    scale: float


@lru_cache(maxsize=1024)
def quantity_of(name: str) -> Quantity | None:
    """For names such as `force_n`, `ForceZ`, `Fx (mN)`, `wrench.force.z` or `breathing_phase`."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name[:200]).replace("°", " deg")
    words = " ".join(re.findall(r"[^\W_]+|%", spaced.lower()))
    if (force := _FORCE.fullmatch(words)) and not _NOT_MEASURED.search(words):
        return Quantity(FORCE_N, force[1] or force[2], _FORCES_N[force[3] or "n"])
    if phase := _PHASE.fullmatch(words):
        return Quantity(BREATHING_PHASE, None, _PHASES.get(phase[1], 1.0))
    return None


def values_of(columns: Mapping[str, Floats]) -> dict[str, Floats]:
    """`Sweep.values` from columns of any names. Each is (N, K): one number a row, or a force's x, y, z and more.

    Sensors differ in their axes and signs, so a force counts by its size. What is not finite becomes NaN, as does a
    phase that is not within one breath.
    """
    values: dict[str, Floats] = {}
    parts: dict[str | None, Floats] = {}
    with np.errstate(over="ignore", invalid="ignore"):
        for name, numbers in columns.items():
            quantity = quantity_of(name)
            if name.startswith(_OWN_FIELD):
                values[unquote(name.removeprefix(_OWN_FIELD))] = numbers[:, 0]
            elif quantity and quantity.value == FORCE_N:
                parts.setdefault(quantity.axis, np.linalg.norm(numbers[:, :3], axis=1) * quantity.scale)
            elif quantity:
                turns = numbers[:, 0] * quantity.scale
                in_range = not (np.abs(turns) > 1).any()
                values.setdefault(BREATHING_PHASE, np.where(turns < 0, turns + 1, turns) * (1 if in_range else np.nan))
        if parts:
            values.setdefault(FORCE_N, parts[None] if None in parts else np.linalg.norm(list(parts.values()), axis=0))
    return {name: np.where(np.isfinite(numbers), numbers, np.nan) for name, numbers in values.items()}


def is_value_field(name: str) -> bool:
    return name.startswith(_OWN_FIELD) or quantity_of(name) is not None


def values_in_fields(fields: Mapping[str, Mapping[int, str]], count: int) -> dict[str, Floats]:
    """From PLUS's per-frame fields: for each name, its text in each of the `count` frames that has it."""
    columns = {}
    for name in list(filter(is_value_field, fields))[:_MAX_FIELDS]:
        columns[name] = np.full((count, 3), np.nan)
        for index, text in fields[name].items():
            try:
                columns[name][index] = [*map(float, text.replace(",", " ").split()[:3] or ["nan"]), 0, 0][:3]
            except ValueError:
                continue
    return values_of(columns)


def fields_of(values: Mapping[str, Floats], index: int) -> dict[str, str]:
    """One frame's values as fields of a sequence file or a message, which `values_in_fields` reads back exactly."""
    known = {name: float(numbers[index]) for name, numbers in values.items() if math.isfinite(numbers[index])}
    return {_OWN_FIELD + quote(name, safe=""): repr(number) for name, number in known.items()}


def values_at(values: Mapping[str, Floats], times_s: Floats, wanted_s: Floats, max_gap_s: float) -> dict[str, Floats]:
    """`values`, measured at `times_s`, at the `wanted_s`. NaN where no measurement is within `max_gap_s`."""
    order, result = np.argsort(times_s, kind="stable"), {}
    for name, numbers in values.items():
        if not len(known := order[np.isfinite(numbers[order])]):
            result[name] = np.full(len(wanted_s), np.nan)
            continue
        known_s = times_s[known]
        if name == BREATHING_PHASE:  # It goes from 1 straight on to 0.
            between = np.interp(wanted_s, known_s, np.unwrap(numbers[known], period=1)) % 1
        else:
            between = np.interp(wanted_s, known_s, numbers[known])
        after = np.minimum(np.searchsorted(known_s, wanted_s), len(known) - 1)
        gap_s = np.minimum(np.abs(known_s[after] - wanted_s), np.abs(known_s[np.maximum(after - 1, 0)] - wanted_s))
        result[name] = np.where(gap_s <= max_gap_s, between, np.nan)
    return result
