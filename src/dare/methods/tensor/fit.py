"""Fitting each voxel's tensor T, so that a beam along the unit vector v sees the grey level v'Tv.

T is kept as 6 numbers t, with t . terms(v) = v'Tv. The terms are scaled so that |t| is T's Frobenius norm, which
makes the pull towards the mean the same whichever way the world's axes point.
"""

import math

import numpy as np

from dare.arrays import Array, Floats
from dare.kernels.access import bytes_at
from dare.kernels.compile import kernel, step
from dare.kernels.threads import jobs
from dare.methods.plus.tiles import Visits, narrowed

TILE = 16
SUMS = 27
"""For each voxel: 6 of level x term, then the 21 distinct ones of term x term."""
_ROOT_2 = math.sqrt(2)
_IDENTITY = np.array([1.0, 1, 1, 0, 0, 0])


@step
def terms(beam: Floats, column: float, row: float) -> tuple[float, float, float, float, float, float]:
    """`beam` takes (column, row, 1) to a vector along the beam, of any length."""
    x = beam[0, 0] * column + beam[0, 1] * row + beam[0, 2]
    y = beam[1, 0] * column + beam[1, 1] * row + beam[1, 2]
    z = beam[2, 0] * column + beam[2, 1] * row + beam[2, 2]
    square = x * x + y * y + z * z
    if square == 0:  # The apex of a fan has no direction: take the mean over all.
        return 1 / 3, 1 / 3, 1 / 3, 0.0, 0.0, 0.0
    plain, mixed = 1 / square, _ROOT_2 / square
    return x * x * plain, y * y * plain, z * z * plain, x * y * mixed, x * z * mixed, y * z * mixed


@kernel
def accumulate(tickets: Array, work: Visits, beams: Floats, all_sums: Floats) -> None:
    """Add each pixel to the sums of its nearest voxel."""
    columns = work.pasted.shape[1]
    for tile in jobs(tickets, len(work.tiles)):
        corner = work.tiles[tile]
        for visit in range(work.starts[tile], work.starts[tile + 1]):
            frame = work.visits[visit, 0]
            m, pixels = work.image_to_voxel[frame], bytes_at(work.addresses[frame])
            for row in range(work.visits[visit, 1], work.visits[visit, 2] + 1):
                first, last = 0.0, columns - 1.0
                for axis in range(3):
                    start = m[axis, 1] * row + m[axis, 2] - corner[axis]
                    first, last = narrowed(first, last, start, m[axis, 0], -1, TILE)
                # Neighbouring pixels mostly share a voxel, so a run of them is added at once.
                current, count, total, stop = -1, 0, 0, math.floor(last) + 1
                for column in range(math.ceil(first), stop + 1):
                    voxel = _voxel(m, corner, column, row) if column < stop and work.pasted[row, column] else -1
                    if voxel != current:
                        if current >= 0:
                            middle = column - (count + 1) / 2
                            _add(all_sums[tile, current], terms(beams[frame], middle, row), count, total)
                        current, count, total = voxel, 0, 0
                    if voxel >= 0:
                        count, total = count + 1, total + pixels[row * columns + column]


@step
def _voxel(m: Floats, corner: Array, column: int, row: int) -> int:
    """The pixel's place in the tile, or -1."""
    place = 0
    for axis in (2, 1, 0):
        index = math.floor(m[axis, 0] * column + m[axis, 1] * row + m[axis, 2] + 0.5) - corner[axis]
        if not 0 <= index < TILE:
            return -1
        place = place * TILE + index
    return place


@step
def _add(sums: Floats, term: tuple[float, ...], count: int, total: int) -> None:
    at = 6
    for i in range(6):
        sums[i] += total * term[i]
        for j in range(i, 6):
            sums[at] += count * term[i] * term[j]
            at += 1


def solve(sums: Floats, regularisation: float) -> Floats:
    """(K, 6) tensors from (K, 27) sums: the least mean squared error + regularisation x |T - mean x identity|^2."""
    normal = np.empty((len(sums), 6, 6))
    rows, columns = np.triu_indices(6)
    normal[:, rows, columns] = normal[:, columns, rows] = sums[:, 6:]
    # A unit vector's first three terms add up to 1, so the count and the mean are in the sums already.
    count = normal[:, :3, :3].sum(axis=(1, 2))
    mean = sums[:, :3].sum(axis=1) / count
    pull = (regularisation * count)[:, None]
    normal[:, range(6), range(6)] += pull
    return np.linalg.solve(normal, (sums[:, :6] + pull * mean[:, None] * _IDENTITY)[..., None])[..., 0]
