"""For a plane: which frames come near it, what each costs, and which tiles of the image each can touch."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dare.arrays import Array, Floats
from dare.kernels import threads
from dare.kernels.compile import allocating_kernel, step
from dare.kernels.threads import claim, jobs
from dare.kernels.vectors import Pose, Vector, dot, length, minus, point_at, pose_of, vector
from dare.methods.adaptive import chain, retire
from dare.methods.adaptive import entry as field
from dare.methods.adaptive.describe import Request, Tables, describe, state_of
from dare.methods.adaptive.draw import TILE_PX


@dataclass(frozen=True, slots=True)
class Plan:
    """Tiles are numbered plane by plane, then row by row. lists[spans[t, 0]:spans[t, 1]] are tile t's entries."""

    spans: Array
    lists: Array
    entries: Array
    frames: Array
    """Each entry's frame."""


def make_plan(planes: Floats, request: Request, tables: Tables) -> Plan:
    tiles = len(planes) * -(-request.rows // TILE_PX) * -(-request.columns // TILE_PX)
    spans = np.empty((tiles, 2), np.int32)
    entry_room, list_room = 2048 + 512 * len(planes), 65536 + 32 * tiles
    while True:
        entries, frames = np.empty((entry_room, field.FIELDS), np.float32), np.empty(entry_room, np.int32)
        lists, taken = np.empty(list_room, np.int32), np.zeros(2, np.int64)
        made = (spans, lists, entries, frames, taken)
        # Numba takes plain tuples in a fraction of the time that it needs to look at named ones.
        threads.run(_plan, planes, tuple(request), tuple(tables), *made, most_threads=len(planes))
        entry_count, list_count = taken.tolist()
        if entry_count <= entry_room and list_count <= list_room:
            return Plan(spans, lists[:list_count], entries[:entry_count], frames[:entry_count])
        entry_room, list_room = max(entry_room, entry_count), max(list_room, list_count)


@step
def _sift(plane: Pose, request: Request, tables: Tables, near: Array) -> int:
    """List the frames whose slab and whose bounding sphere meet the image."""
    half_across, half_down = (request.columns - 1) / 2, (request.rows - 1) / 2
    centre = point_at(plane, half_across, half_down)
    size_mm = half_across * length(plane[1]) + half_down * length(plane[2])
    count, least_reach = 0, max(request.radius_mm, retire.SAME_VIEW_MM)
    for index in range(len(tables.sieve)):
        row = tables.sieve[index]
        normal, apart = vector(row, chain.SIEVE_NORMAL), minus(centre, vector(row, chain.SIEVE_CENTRE))
        reach = max(row[chain.SIEVE_REACH], least_reach)
        spread = half_across * abs(dot(normal, plane[1])) + half_down * abs(dot(normal, plane[2]))
        if abs(dot(normal, apart)) < spread + reach and (spread < reach or state_of(tables, index) != retire.RETIRED):
            near[count] = index
            count += length(apart) < size_mm + row[chain.SIEVE_RADIUS] + reach
    return count


@step
def _sort(order: Array, count: int, costs: Array) -> None:
    """Shell sort, cheapest first. NumPy's takes seconds to compile."""
    stride = 1
    while stride < count // 4:
        stride = 3 * stride + 1
    while stride > 0:
        for start in range(stride, count):
            moving, place = order[start], start
            while place >= stride and costs[order[place - stride]] > costs[moving]:
                order[place] = order[place - stride]
                place -= stride
            order[place] = moving
        stride //= 3


@step
def _narrow(first: Array, last: Array, value: Vector, low: float, high: float) -> None:
    """In each row of tiles, narrow a range of columns to those where an affine value can lie in low..high."""
    per_value = 1 / math.copysign(max(abs(value[1]), 1e-12), value[1])
    lowest, highest = value[0] + min(0.0, value[2] * (TILE_PX - 1)), value[0] + max(0.0, value[2] * (TILE_PX - 1))
    a, b = (low - highest) * per_value, (high - lowest) * per_value
    start, stop, per_band = min(a, b) - 0.01, max(a, b) + 0.01, -value[2] * TILE_PX * per_value
    for band in range(len(first)):
        first[band] = max(first[band], start + band * per_band)
        last[band] = min(last[band], stop + band * per_band)


@step
def _touch(entry: Array, columns: int, first: Array, last: Array, touched: Array) -> bool:
    """For each row of tiles, the first tile that the entry can touch and one past the last."""
    for band in range(len(first)):
        first[band], last[band] = 0, columns - 1
    _narrow(first, last, _doubles(entry, field.DISTANCE), -entry[field.REACH], entry[field.REACH])
    slack_u, slack_v = 0.5 + entry[field.MOST_SHIFT_U], 0.5 + entry[field.MOST_SHIFT_V]
    _narrow(first, last, _doubles(entry, field.U), entry[field.LEFT] - slack_u, entry[field.RIGHT] + slack_u)
    _narrow(first, last, _doubles(entry, field.V), entry[field.TOP] - slack_v, entry[field.BOTTOM] + slack_v)
    any_tile, per_px = False, 1 / TILE_PX
    for band in range(len(first)):
        some = first[band] <= last[band]
        touched[band, 0] = int(first[band] * per_px) if some else 0
        touched[band, 1] = int(last[band] * per_px) + 1 if some else 0
        any_tile |= some
    return any_tile


@step
def _doubles(entry: Array, at: int) -> Vector:
    return float(np.float64(entry[at])), float(np.float64(entry[at + 1])), float(np.float64(entry[at + 2]))


@step
def _count(touched: Array, count: int, across: int, changes: Array) -> int:
    """Note how the number of entries changes from each tile to the next, and return their total over all tiles."""
    for tile in range(len(changes)):
        changes[tile] = 0
    total = 0
    for draft in range(count):
        for band in range(touched.shape[1]):
            changes[band * across + touched[draft, band, 0]] += 1
            changes[band * across + touched[draft, band, 1]] -= 1
            total += touched[draft, band, 1] - touched[draft, band, 0]
    return total


@step
def _lay_out(spans: Array, changes: Array, start: int) -> int:
    """Give each tile an empty span, with room after it. Returns where the last room ends."""
    room = 0
    for tile in range(len(spans)):
        room += changes[tile]
        spans[tile, 0], spans[tile, 1], start = start, start, start + room
    return start


@allocating_kernel
def _plan(
    tickets: Array,
    planes: Array,
    asked: Any,
    known: Any,
    spans: Array,
    lists: Array,
    entries: Array,
    frames: Array,
    taken: Array,
) -> None:
    """Plan each plane into room claimed from `entries` and `lists`. If that runs out, `taken` has the need."""
    request, tables = Request(*asked), Tables(*known)
    down, across = -(-request.rows // TILE_PX), -(-request.columns // TILE_PX)
    near = np.empty(len(tables.sieve), np.int32)
    first, last, changes = np.empty(down), np.empty(down), np.empty(down * across + 1, np.int64)
    for job in jobs(tickets, len(planes)):
        plane = pose_of(planes[job])
        sifted = _sift(plane, request, tables, near)
        drafts, costs = np.empty((sifted, field.FIELDS), np.float32), np.empty(sifted)
        touched, order = np.empty((sifted, down, 2), np.int32), np.empty(sifted, np.int32)
        count = 0
        for place in range(sifted):
            index = near[place]
            costs[count] = describe(drafts[count], plane, index, request, tables)
            if costs[count] < math.inf and _touch(drafts[count], request.columns, first, last, touched[count]):
                near[count], order[count] = index, count
                count += 1
        _sort(order, count, costs)

        own = spans[job * down * across : (job + 1) * down * across]
        first_entry, start = claim(taken, count), claim(taken[1:], _count(touched, count, across, changes))
        if first_entry + count > len(entries) or _lay_out(own, changes, start) > len(lists):
            continue
        for rank in range(count):
            draft, index = order[rank], first_entry + rank
            for at in range(field.FIELDS):
                entries[index, at] = drafts[draft, at]
            frames[index] = near[draft]
            for band in range(down):
                for tile in range(band * across + touched[draft, band, 0], band * across + touched[draft, band, 1]):
                    lists[own[tile, 1]] = index
                    own[tile, 1] += 1
