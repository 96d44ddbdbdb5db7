"""PLUS's other hole fillers: a hole takes a weighted mean of the pasted voxels in a cube around it."""

import numpy as np

from dare.arrays import Array
from dare.kernels.compile import kernel, step
from dare.kernels.threads import jobs, run
from dare.methods.plus.fillers import HoleFiller
from dare.methods.plus.paste import FILLED, PASTED, TILE
from dare.methods.plus.tiles import Tiling


def fill_from_cubes(tiling: Tiling, filler: HoleFiller, voxels: Array, accumulation: Array) -> None:
    """Fill in place. Only pasted voxels are read and only holes are written, so the order cannot matter."""
    reach = filler.size // 2
    first_reach = 1 if filler.kind == "nearest_neighbor" else reach
    by_accumulation = filler.kind == "gaussian_accumulation"
    least_known = float(np.float32(filler.least_known))
    for tiles, _ in tiling.groups(reach + 1, "Filling holes"):
        run(_fill, tiles, voxels, accumulation, by_accumulation, _weights(filler), first_reach, least_known)


def _weights(filler: HoleFiller) -> Array:
    """For each voxel of the cube. They are float32 as in PLUS, which decides how the mean of a flat region is cut."""
    squares = np.square(np.indices((filler.size,) * 3) - filler.size // 2).sum(axis=0)
    if filler.kind == "nearest_neighbor":
        return np.ones(squares.shape, np.float32)
    if filler.kind == "distance_weight_inverse":
        return np.asarray(1 / np.sqrt(np.maximum(squares, 1)), np.float32)
    bell = np.exp(-squares / (2 * filler.stdev**2)) / ((2 * np.pi) ** 1.5 * filler.stdev**3)
    return np.asarray(bell, np.float32)


@kernel
def _fill(
    tickets: Array,
    tiles: Array,
    voxels: Array,
    accumulation: Array,
    by_accumulation: bool,
    weights: Array,
    first_reach: int,
    least_known: float,
) -> None:
    for tile in jobs(tickets, len(tiles)):
        for z in range(tiles[tile, 2], min(tiles[tile, 2] + TILE, voxels.shape[0])):
            for y in range(tiles[tile, 1], min(tiles[tile, 1] + TILE, voxels.shape[1])):
                for x in range(tiles[tile, 0], min(tiles[tile, 0] + TILE, voxels.shape[2])):
                    reach, known = first_reach, 0
                    while voxels[z, y, x] == 0 and known == 0 and reach <= len(weights) // 2:
                        known, total, weight = _sums(voxels, accumulation, by_accumulation, weights, x, y, z, reach)
                        if weight > 0 and known / weights.size > least_known:
                            voxels[z, y, x] = FILLED + int(total / weight)
                        reach += 1


@step
def _sums(
    voxels: Array, accumulation: Array, by_accumulation: bool, weights: Array, x: int, y: int, z: int, reach: int
) -> tuple[int, float, float]:
    """Over the pasted voxels within `reach`: their number, their weighted levels, and their weights."""
    known, total, weight, middle = 0, 0.0, 0.0, len(weights) // 2
    for i in range(max(x - reach, 0), min(x + reach + 1, voxels.shape[2])):
        for j in range(max(y - reach, 0), min(y + reach + 1, voxels.shape[1])):
            for k in range(max(z - reach, 0), min(z + reach + 1, voxels.shape[0])):
                if voxels[k, j, i] >= PASTED:
                    share = weights[middle + k - z, middle + j - y, middle + i - x]
                    if by_accumulation:
                        share *= np.float32(accumulation[k, j, i])
                    known, total, weight = known + 1, total + float(share) * (voxels[k, j, i] & 255), weight + share
    return known, total, weight
