"""PLUS's stick hole filling: a hole takes its value from the shortest lines through it that end on pasted voxels."""

import numpy as np

from dare.arrays import Array
from dare.kernels.access import load_run, store_run
from dare.kernels.compile import kernel, step
from dare.kernels.lanes import WIDTH, Lanes, any_lane, floor, lane_numbers, larger, smaller, to_float, to_int, where
from dare.kernels.threads import claim, jobs, run
from dare.methods.plus.fillers import HoleFiller
from dare.methods.plus.paste import FILLED, PASTED, TILE
from dare.methods.plus.tiles import Tiling
from dare.workers import thread_count

_DIRECTIONS = np.array(
    [
        *((1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 0), (1, 0, 1), (0, 1, 1), (1, -1, 0), (1, 0, -1), (0, 1, -1)),
        *((1, 1, 1), (-1, 1, 1), (1, -1, 1), (-1, -1, 1)),
    ]
)
"""One of each opposite pair of a voxel's 26 neighbours. Which one matters: PLUS favours the end ahead."""
_COUNT = len(_DIRECTIONS)
_NOTHING = 0xFF00
"""In a tile's surroundings, where a pasted voxel is its grey level: 255 steps away, so no stick ends there."""


def fill_from_sticks(tiling: Tiling, filler: HoleFiller, voxels: Array) -> None:
    """Fill in place. Only pasted voxels are read and only holes are written, so the order cannot matter."""
    length = filler.size
    side = TILE + 2 * (length - 2)
    steps, lengths = _DIRECTIONS @ [1, side, side * side], np.linalg.norm(_DIRECTIONS, axis=1).astype(np.float32)
    surroundings = np.empty((thread_count(), side**3 + TILE), np.int32)
    sticks = np.empty((thread_count(), 2 * _COUNT * WIDTH), np.float32)
    # One end of a stick is at most this far from its hole, and that voxel is within 1 of a frame.
    for tiles, _ in tiling.groups((length - 1) // 2 + 1, "Filling holes"):
        benches = np.zeros(1, np.int64)
        run(_fill, benches, tiles, voxels, length, filler.sticks, steps, lengths, surroundings, sticks)


@kernel
def _fill(
    tickets: Array,
    benches: Array,
    tiles: Array,
    voxels: Array,
    length: int,
    wanted: int,
    steps: Array,
    lengths: Array,
    all_surroundings: Array,
    all_sticks: Array,
) -> None:
    bench = claim(benches, 1)
    near, sticks = all_surroundings[bench], all_sticks[bench]
    reach = length - 2
    side = TILE + 2 * reach
    results = side**3
    for tile in jobs(tickets, len(tiles)):
        x, y, z = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2]
        _copy_pasted(voxels, x - reach, y - reach, z - reach, side, near)
        for k in range(min(TILE, voxels.shape[0] - z)):
            for j in range(min(TILE, voxels.shape[1] - y)):
                for i in range(0, min(TILE, voxels.shape[2] - x), WIDTH):
                    at = lane_numbers() + ((reach + k) * side + reach + j) * side + reach + i
                    hole = load_run(near, at) == _NOTHING
                    if any_lane(hole) and any_lane(hole & _find_sticks(near, at, length, steps, lengths, sticks)):
                        store_run(near, lane_numbers() + results, where(hole, _blend(sticks, wanted), 0))
                        line = voxels[z + k, y + j, x + i :]
                        for lane in range(min(WIDTH, len(line))):
                            line[lane] = line[lane] if line[lane] else near[np.uint64(results + lane)]


@step
def _copy_pasted(voxels: Array, x: int, y: int, z: int, side: int, near: Array) -> None:
    for at in range(side**3):
        near[at] = _NOTHING
    left, right = max(0, -x), min(side, voxels.shape[2] - x)
    for k in range(max(0, -z), min(side, voxels.shape[0] - z)):
        for j in range(max(0, -y), min(side, voxels.shape[1] - y)):
            line, copy = voxels[z + k, y + j, x + left :], near[(k * side + j) * side + left :]
            for i in range(right - left):
                copy[i] = line[i] - PASTED if line[i] >= PASTED else _NOTHING


@step
def _find_sticks(near: Array, at: Lanes, length: int, steps: Array, lengths: Array, sticks: Array) -> Lanes:
    """Note each direction's weight and value. Returns whether there is any stick."""
    found = at < 0
    for direction in range(_COUNT):
        # With the distance above the grey level, the smallest number is the nearest pasted voxel.
        ahead = behind = at * 0 + _NOTHING
        for distance in range(1, length - 1):
            ahead = smaller(ahead, load_run(near, at + distance * steps[direction]) + (distance << 8))
            behind = smaller(behind, load_run(near, at - distance * steps[direction]) + (distance << 8))
        a, b = ahead >> 8, behind >> 8
        span = to_float(a + b + 1)
        value = floor(to_float((b + 1) * (ahead & 255) + a * (behind & 255)) / span)
        slot = lane_numbers() + 2 * WIDTH * direction
        store_run(sticks, slot, where(span <= length, 1.0 / (span * lengths[direction]), 0.0))
        store_run(sticks, slot + WIDTH, value)
        found = found | (span <= length)
    return found


@step
def _blend(sticks: Array, wanted: int) -> Lanes:
    """The voxel made from the `wanted` heaviest sticks and any that tie with them, or 0."""
    total = weights = used = to_float(lane_numbers() * 0)
    ceiling = total + 1.0
    for _ in range(wanted):
        heaviest = total * 0.0
        for direction in range(_COUNT):
            weight = load_run(sticks, lane_numbers() + 2 * WIDTH * direction)
            heaviest = larger(heaviest, where(weight < ceiling, weight, 0.0))
        ceiling = where(used < wanted, heaviest, 0.0)
        for direction in range(_COUNT):
            slot = lane_numbers() + 2 * WIDTH * direction
            taken = to_float(load_run(sticks, slot) == ceiling)
            total += taken * ceiling * load_run(sticks, slot + WIDTH)
            weights += taken * ceiling
            used += taken
    return where(weights > 0, FILLED + to_int(total / larger(weights, 1e-6) + 1e-3), 0)
