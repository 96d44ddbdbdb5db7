"""For a plane: which frames come near it, what each costs, and which tiles of the image each can touch."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from dare.arrays import Array, Floats, Mask, Shape
from dare.kernels import threads
from dare.kernels.compile import allocating_kernel, step
from dare.kernels.threads import claim, jobs
from dare.kernels.vectors import Affine, Pose, dot, length, minus, point_at, pose_of, vector
from dare.methods.adaptive import revisits
from dare.methods.adaptive.deformation import MOST_PRESS_MM, PEAK
from dare.methods.adaptive.draw import TILE_PX
from dare.methods.adaptive.entry import Entry, Tile, Viewer
from dare.methods.adaptive.looks import Look, cell_px_of
from dare.methods.adaptive.sighting import Asked, ExamTables, is_surveyed, set_entry, set_viewer, state_of
from dare.methods.adaptive.survey import MARGIN_CELLS

_ENTRY = Entry.dtype


@dataclass(frozen=True, slots=True)
class Plan:
    """Tiles are numbered plane by plane, then row by row."""

    viewers: Array
    tiles: Array
    groups: Array
    """The survey's tiles, of 4 x 4 nodes."""
    lists: Array
    entries: Array
    frames: Array
    """Each entry's frame."""


def groups_of(shape: Shape) -> Shape:
    """How many groups of nodes span an image, with a node beyond its last pixel."""
    cell_px = cell_px_of(shape)
    return ((shape[0] - 1) // cell_px + 5) // 4, ((shape[1] - 1) // cell_px + 5) // 4


@lru_cache(maxsize=8)
def _hidden_tiles(shape: Shape, packed_mask: bytes) -> Array:
    mask = np.unpackbits(np.frombuffer(packed_mask, np.uint8), count=shape[0] * shape[1]).reshape(shape)
    for axis in range(2):
        mask = np.maximum.reduceat(mask, np.arange(0, shape[axis], TILE_PX), axis)
    return np.flatnonzero(mask == 0)


def skip_outside(plan: Plan, plane: int, mask: Mask) -> None:
    """Empty the tiles of one plane that hold none of the probe's picture."""
    hidden = _hidden_tiles(mask.shape, np.packbits(mask).tobytes()) + plane * (len(plan.tiles) // len(plan.viewers))
    plan.tiles["stop"][hidden] = 0


def make_plan(planes: Floats, own: Array, asked: Asked, tables: ExamTables) -> Plan:
    count, groups = len(planes), groups_of((asked.rows, asked.columns)) if is_surveyed(asked) else (0, 0)
    tile_count = count * -(-asked.rows // TILE_PX) * -(-asked.columns // TILE_PX)
    viewers, tiles = np.empty(count, Viewer.dtype), np.empty(tile_count, Tile.dtype)
    group_tiles = np.empty(count * groups[0] * groups[1], Tile.dtype)
    entry_room, list_room = 2048 + 512 * count, 65536 + 48 * tile_count
    while True:
        entries, frames = np.empty(entry_room, _ENTRY), np.empty(entry_room, np.int32)
        lists, taken = np.empty(list_room, np.int32), np.zeros(2, np.int64)
        made = (viewers, tiles, group_tiles, lists, entries, frames, taken)
        # Numba takes plain tuples in a fraction of the time that it needs to look at named ones.
        threads.run(_plan, planes, own, tuple(asked), *tables, *groups, *made, most_threads=count)
        entry_count, list_count = taken.tolist()
        if entry_count <= entry_room and list_count <= list_room:
            return Plan(viewers, tiles, group_tiles, lists[:list_count], entries[:entry_count], frames[:entry_count])
        entry_room, list_room = max(entry_room, entry_count), max(list_room, list_count)


@step
def _sift(plane: Pose, asked: Asked, margin_px: float, tables: ExamTables, near: Array) -> int:
    """List the frames whose slab and whose bounding sphere meet the image, with a margin to its right and below.

    Of those that show only at their own pose, it lists just the nearest few: a resting probe leaves thousands.
    """
    half_across, half_down = (asked.columns - 1 + margin_px) / 2, (asked.rows - 1 + margin_px) / 2
    centre = point_at(plane, half_across, half_down)
    size_mm = half_across * length(plane[1]) + half_down * length(plane[2]) + MOST_PRESS_MM + asked.air_mm
    count, least_reach = 0, max(asked.radius_mm, revisits.SAME_VIEW_MM)
    closest, next_closest = (math.inf, -1), (math.inf, -1)
    for index in range(len(tables.bounds)):
        bounds = tables.bounds[index]
        normal, apart = vector(bounds.normal), minus(centre, vector(bounds.centre))
        reach = max(bounds.reach_mm, least_reach)
        spread = half_across * abs(dot(normal, plane[1])) + half_down * abs(dot(normal, plane[2]))
        off_plane = abs(dot(normal, apart))
        if off_plane >= spread + reach:
            continue
        if state_of(tables, index) != revisits.REPLACED:
            near[count] = index
            count += length(apart) < size_mm + bounds.radius_mm + reach
        elif off_plane + spread <= min(next_closest[0], reach):
            aside = length(minus(plane[0], vector(tables.frames[index].origin))) if asked.has_probe else 0.0
            found = off_plane + spread + aside, index
            if found[0] <= next_closest[0]:
                closest, next_closest = (found, closest) if found[0] <= closest[0] else (closest, found)
    for _, index in (next_closest, closest):
        if index >= 0:
            near[count], count = index, count + 1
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


Tiling = tuple[int, int, int]
"""A way to tile an image: the pixels from one tile to the next, from a tile's first point to its last, and how many
tiles there are across."""


@step
def _narrow(ranges: Array, tiling: Tiling, value: Affine, low: float, high: float) -> None:
    """In each row of tiles, narrow a range of columns to those where an affine value can lie in low..high."""
    per_value = 1 / math.copysign(max(abs(value[1]), 1e-12), value[1])
    lowest, highest = value[0] + min(0.0, value[2] * tiling[1]), value[0] + max(0.0, value[2] * tiling[1])
    a, b = (low - highest) * per_value, (high - lowest) * per_value
    start, stop, per_band = min(a, b) - 0.01, max(a, b) + 0.01, -value[2] * tiling[0] * per_value
    for band in range(ranges.shape[1]):
        ranges[0, band] = max(ranges[0, band], start + band * per_band)
        ranges[1, band] = min(ranges[1, band], stop + band * per_band)


@step
def _touch(
    entry: Entry, look: Look, slack_mm: tuple[float, float], tiling: Tiling, ranges: Array, touched: Array
) -> int:
    """For each row of tiles, the first tile that the entry can touch and one past the last. Returns their count.

    It reaches outside its picture by the first slack on every side, and by the second along its beams.
    """
    for band in range(ranges.shape[1]):
        ranges[0, band], ranges[1, band] = 0, tiling[0] * (tiling[2] - 1) + tiling[1]
    around, along = 0.5 + 1.5 * slack_mm[0] * entry.per_pixel_v_mm, slack_mm[1] * entry.per_pixel_v_mm
    beside = around + along * look.curved
    _narrow(ranges, tiling, vector(entry.distance), -entry.reach_mm, entry.reach_mm)
    _narrow(ranges, tiling, vector(entry.u), look.left - beside, look.right + beside)
    _narrow(ranges, tiling, vector(entry.v), look.top - around - along, look.bottom + around + along)
    count, per_px = 0, 1 / tiling[0]
    for band in range(ranges.shape[1]):
        some = ranges[0, band] <= ranges[1, band]
        touched[band, 0] = int(ranges[0, band] * per_px) if some else 0
        touched[band, 1] = int(ranges[1, band] * per_px) + 1 if some else 0
        count += touched[band, 1] - touched[band, 0]
    return count


@step
def _lay_tiles(tiles: Array, plane: int, down: int, across: int, side: int) -> None:
    """Place one plane's tiles, with no entries yet."""
    for band in range(down):
        for column in range(across):
            tile = tiles[band * across + column]
            tile.start, tile.left, tile.top, tile.plane = 0, column * side, band * side, plane


@step
def _fill_lists(touched: Array, order: Array, first_entry: int, tiles: Array, lists: Array, start: int) -> int:
    """List the entries of each tile from `start` on, in the given order. Returns where the last list ends."""
    down, across = touched.shape[1], len(tiles) // max(touched.shape[1], 1)
    # First note how the number of entries changes from each tile to the next.
    for draft in order:
        for band in range(down):
            tiles[band * across + touched[draft, band, 0]].start += 1
            if band * across + touched[draft, band, 1] < len(tiles):
                tiles[band * across + touched[draft, band, 1]].start -= 1
    room = 0
    for number in range(len(tiles)):
        tile = tiles[number]
        room += tile.start
        tile.start, tile.stop, start = start, start, start + room
    for rank in range(len(order)):
        for band in range(down):
            first, stop = touched[order[rank], band, 0], touched[order[rank], band, 1]
            for number in range(band * across + first, band * across + stop):
                tile = tiles[np.uint64(number)]  # Unsigned, so that Numba does not test for a negative index.
                lists[np.uint64(tile.stop)] = first_entry + rank
                tile.stop += 1
    return start


@allocating_kernel
def _plan(
    tickets: Array,
    planes: Array,
    own_looks: Array,
    asked_fields: Any,
    looks: Array,
    chained: Array,
    bounds: Array,
    states: Array,
    groups_down: int,
    groups_across: int,
    viewers: Array,
    tiles: Array,
    group_tiles: Array,
    lists: Array,
    entries: Array,
    frames: Array,
    taken: Array,
) -> None:
    """Plan each plane into room claimed from `entries` and `lists`. If that runs out, `taken` has the need."""
    asked, tables, own = Asked(*asked_fields), ExamTables(looks, chained, bounds, states), own_looks[0]
    down, across, cell_px = -(-asked.rows // TILE_PX), -(-asked.columns // TILE_PX), int(own.cell_px)
    tiling, grouping = (TILE_PX, TILE_PX - 1, across), (4 * cell_px, 3 * cell_px, groups_across)
    near, ranges, group_ranges = np.empty(len(bounds), np.int32), np.empty((2, down)), np.empty((2, groups_down))
    moved_mm = 2 * PEAK * max(asked.jitter_u_mm, asked.jitter_v_mm)
    for job in jobs(tickets, len(planes)):
        plane = pose_of(planes[job])
        set_viewer(viewers[job], plane, own, asked)
        slack_mm = moved_mm, asked.presses * MOST_PRESS_MM
        group_slack_mm = moved_mm + 2 * MARGIN_CELLS * cell_px * length(plane[2]), slack_mm[1] + asked.air_mm
        sifted = _sift(plane, asked, cell_px * (groups_down > 0), tables, near)
        drafts, costs, order = np.empty(sifted, _ENTRY), np.empty(sifted), np.empty(sifted, np.int32)
        touched, surveyed = np.empty((sifted, down, 2), np.int32), np.empty((sifted, groups_down, 2), np.int32)
        count = listed = 0
        for place in range(sifted):
            index, entry = near[place], drafts[count]
            costs[count] = set_entry(entry, plane, own, index, asked, tables)
            if costs[count] < math.inf:
                look = looks[chained[index].look]
                touches = _touch(entry, look, slack_mm, tiling, ranges, touched[count])
                touches += _touch(entry, look, group_slack_mm, grouping, group_ranges, surveyed[count])
                near[count], order[count], listed, count = index, count, listed + touches, count + (touches > 0)
        _sort(order, count, costs)

        first_entry, start = claim(taken, count), claim(taken[1:], listed)
        if first_entry + count > len(entries) or start + listed > len(lists):
            continue
        for rank in range(count):
            entries[first_entry + rank], frames[first_entry + rank] = drafts[order[rank]], near[order[rank]]
        own_tiles = tiles[job * down * across : (job + 1) * down * across]
        _lay_tiles(own_tiles, job, down, across, TILE_PX)
        start = _fill_lists(touched, order[:count], first_entry, own_tiles, lists, start)
        own_tiles = group_tiles[job * groups_down * groups_across : (job + 1) * groups_down * groups_across]
        _lay_tiles(own_tiles, job, groups_down, groups_across, 4)
        _fill_lists(surveyed, order[:count], first_entry, own_tiles, lists, start)
