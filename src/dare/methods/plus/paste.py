"""Compounding pixels into voxels.

A voxel is 16 bits: its grey level, and above that how sure it is. A hole is 0.
"""

import math
from typing import NamedTuple

import numpy as np

from dare.arrays import Array, Floats
from dare.kernels.access import bytes_at
from dare.kernels.compile import kernel, step
from dare.kernels.threads import jobs, run
from dare.methods.plus.coupling import coupled_sides
from dare.methods.plus.grid import ON_BOUNDARY, Grid
from dare.methods.plus.importance import importance_weights
from dare.methods.plus.settings import COMPOUNDINGS, PlusSettings
from dare.methods.plus.tiles import GROUP_TILES, Tiling, Visits, narrowed
from dare.store.snapshot import Snapshot

PASTED, FILLED = 0xFF00, 0x7F00
TILE = 32
_RIM = 2
"""Sums reach past a tile by this much, so that a pixel on its edge needs no test."""
_SIDE = TILE + 2 * _RIM
SUMS_BYTES = GROUP_TILES * _SIDE**3 * 16
_MEAN, _MAXIMUM = COMPOUNDINGS.index("mean"), COMPOUNDINGS.index("maximum")
_RUNNING_MEAN = len(COMPOUNDINGS)
_LEAST_SHARE = 1 / 8
"""For maximum and latest, a pixel counts only where it has this much weight."""
_LEAST_WEIGHT = 1 / 512
"""With less, a voxel is still a hole."""
_TRACE = 1e-9
"""Stands for a weight that PLUS rounds to 0. The grey level stays, unless holes are filled."""


class _Shading(NamedTuple):
    """What counts for less in a batch of frames. An array is empty if its setting is off."""

    importance: Array
    """(rows, columns)"""
    sides: Floats
    """(frames, 2): the tangents of each frame's coupled beams, seen from the apex."""
    apex_column: float
    apex_row: float


def paste(
    snapshot: Snapshot, tiling: Tiling, grid: Grid, settings: PlusSettings, voxels: Array, accumulation: Array
) -> None:
    """Write the compounded frames into (z, y, x) voxels and, unless it is empty, 256 times their weights too."""
    shapes, png = {segment.shape for segment, _, _ in snapshot.runs()}, settings.importance_png
    importance = {shape: importance_weights(png, shape) if png else np.zeros((0, 0), np.float32) for shape in shapes}
    sides, apex_px = None, (0.0, 0.0)
    if (fan := settings.clip_fan) and settings.fan_detection:
        least_level, filter_px = settings.fan_detection
        sides, apex_px = coupled_sides(snapshot, fan, least_level, max(1, int(filter_px))), fan.apex_px
    sums = np.zeros((GROUP_TILES, 2 * _SIDE**3))
    linear, compounding = settings.interpolation == "linear", COMPOUNDINGS.index(settings.compounding)
    if linear and compounding == _MEAN and settings.rounding == "plus":
        compounding = _RUNNING_MEAN
    least_weight = _TRACE if compounding == _RUNNING_MEAN and not settings.hole_fillers else _LEAST_WEIGHT
    for tiles, frames in tiling.groups(1, "Pasting frames"):
        for segment, batch in tiling.batches(frames):
            shading = _Shading(importance[segment.shape], np.zeros((0, 2)) if sides is None else sides[batch], *apex_px)
            tiling.paste(
                tiles, segment, batch, _paste, shading, grid.counts, linear, compounding, settings.min_level, sums
            )
        run(_settle, tiles, grid.counts, sums, least_weight, voxels, accumulation)


@kernel
def _paste(
    tickets: Array,
    work: Visits,
    shading: _Shading,
    counts: Array,
    linear: bool,
    compounding: int,
    min_level: float,
    all_sums: Floats,
) -> None:
    columns = work.pasted.shape[1]
    # Linear pasting drops a pixel that has any of its eight voxels outside the grid.
    edge = ON_BOUNDARY if linear else 1.0
    for tile in jobs(tickets, len(work.tiles)):
        sums, corner = all_sums[tile], work.tiles[tile]
        for visit in range(work.starts[tile], work.starts[tile + 1]):
            frame = work.visits[visit, 0]
            m, pixels = work.image_to_voxel[frame], bytes_at(work.addresses[frame])
            dx, dy, dz = m[0, 0], m[1, 0], m[2, 0]
            for row in range(work.visits[visit, 1], work.visits[visit, 2] + 1):
                first, last = 0.0, columns - 1.0
                for axis in range(3):
                    low, high = max(corner[axis] - 1, -edge), min(corner[axis] + TILE, counts[axis] - 1 + edge)
                    first, last = narrowed(first, last, m[axis, 1] * row + m[axis, 2], m[axis, 0], low, high)
                if len(shading.sides):
                    depth = row - shading.apex_row
                    first = max(first, shading.apex_column + shading.sides[frame, 0] * depth + 1)
                    last = min(last, shading.apex_column + shading.sides[frame, 1] * depth - 1)
                x = m[0, 1] * row + m[0, 2] - corner[0] + _RIM
                y = m[1, 1] * row + m[1, 2] - corner[1] + _RIM
                z = m[2, 1] * row + m[2, 2] - corner[2] + _RIM
                for column in range(math.ceil(first), math.floor(last) + 1):
                    level = float(pixels[row * columns + column])
                    if work.pasted[row, np.uint64(column)] and level >= min_level:
                        weight = shading.importance[row, np.uint64(column)] if len(shading.importance) else 1.0
                        place = x + dx * column, y + dy * column, z + dz * column
                        if linear:
                            _spread(sums, place, level, weight, compounding)
                        else:
                            _drop(sums, place, level, weight, compounding)


@step
def _drop(sums: Floats, place: tuple[float, float, float], level: float, weight: float, compounding: int) -> None:
    (x, y, z), half = place, 0.5 + ON_BOUNDARY
    at = _place(int(x + half), int(y + half), int(z + half))
    if compounding == _MEAN:
        _add(sums, at, level, weight)
    else:
        sums[at], sums[at + 1] = max(level, sums[at]) if compounding == _MAXIMUM else level, 1.0


@step
def _spread(sums: Floats, place: tuple[float, float, float], level: float, weight: float, compounding: int) -> None:
    x, y, z = place
    i, j, k = int(x), int(y), int(z)
    x, y, z = x - i, y - j, z - k
    first = _place(i, j, k)
    if compounding == _MEAN:
        for corner in range(8):
            _add(sums, first + _corner_place(corner), level, weight * _share(corner, x, y, z))
    elif compounding == _RUNNING_MEAN:
        for corner in range(8):
            _mix(sums, first + _corner_place(corner), level, weight * _share(corner, x, y, z))
    else:
        for corner in range(8):
            at = first + _corner_place(corner)
            if _share(corner, x, y, z) >= _LEAST_SHARE and (compounding != _MAXIMUM or level > sums[at]):
                sums[at], sums[at + 1] = level, 1.0


@step
def _corner_place(corner: int) -> int:
    return _place(corner & 1, corner >> 1 & 1, corner >> 2)


@step
def _share(corner: int, x: float, y: float, z: float) -> float:
    return (x if corner & 1 else 1 - x) * ((y if corner & 2 else 1 - y) * (z if corner & 4 else 1 - z))


@step
def _add(sums: Floats, at: int, level: float, weight: float) -> None:
    # Unsigned, so that Numba does not test for a negative index.
    sums[np.uint64(at)] += weight * level
    sums[np.uint64(at + 1)] += weight


@step
def _mix(sums: Floats, at: int, level: float, weight: float) -> None:
    """`_add`, leaving the mean a whole number and the weight a multiple of 1/256, up to 256."""
    total = sums[np.uint64(at + 1)] + weight
    mean = np.floor((sums[np.uint64(at)] + weight * level) / max(total, 1e-12) + 0.5)
    total = max(min(np.floor(256 * total + 0.5), 65535) / 256, min(total, _TRACE))
    sums[np.uint64(at)], sums[np.uint64(at + 1)] = mean * total, total


@step
def _place(x: int, y: int, z: int) -> int:
    """Where a voxel's weighted sum is. Its weight comes next."""
    return 2 * ((z * _SIDE + y) * _SIDE + x)


@kernel
def _settle(
    tickets: Array,
    tiles: Array,
    counts: Array,
    all_sums: Floats,
    least_weight: float,
    voxels: Array,
    accumulation: Array,
) -> None:
    """Turn sums into voxels, and clear them for the next tiles."""
    for tile in jobs(tickets, len(tiles)):
        sums, x, y, z = all_sums[tile], tiles[tile, 0], tiles[tile, 1], tiles[tile, 2]
        for k in range(min(TILE, counts[2] - z)):
            for j in range(min(TILE, counts[1] - y)):
                line, first = voxels[z + k, y + j, x:], _place(_RIM, _RIM + j, _RIM + k)
                for i in range(min(TILE, counts[0] - x)):
                    total, weight = sums[np.uint64(first + 2 * i)], sums[np.uint64(first + 2 * i + 1)]
                    level = np.int32(total / max(weight, least_weight) + 0.5)
                    line[i] = PASTED + level if weight >= least_weight else 0
                    if len(accumulation):
                        accumulation[z + k, y + j, x + i] = min(256 * weight + 0.5, 65535)
        for at in range(len(sums)):
            sums[at] = 0
