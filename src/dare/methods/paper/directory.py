"""Finding a voxel's entry in `starts`, the table of where each voxel's samples begin.

A dense index has an entry for every voxel of its bricks. A sparse one has them for occupied voxels only, and `ranks` to
find them: for each 32 voxels, a word with a bit for each that is occupied, and the entry of the first such.
That costs two more reads a voxel, so it is kept for sweeps that leave most voxels empty.
"""

from collections.abc import Iterable

import numpy as np

from dare.arrays import Array
from dare.kernels.access import gather
from dare.kernels.compile import step
from dare.kernels.device import Device
from dare.kernels.lanes import Lanes, count_bits
from dare.methods.paper.lattice import BRICK_VOXELS

WORDS_PER_BRICK = BRICK_VOXELS // 32
MAX_BRICKS = 2**30 // WORDS_PER_BRICK


def is_sparse(bricks: float, samples: float) -> bool:
    return not bricks * BRICK_VOXELS < min(2 * samples, 2**31)


def directory_bytes(bricks: float, samples: float) -> float:
    """At most, given at most so many samples."""
    return 8 * WORDS_PER_BRICK * bricks + 4 * samples if is_sparse(bricks, samples) else 4 * BRICK_VOXELS * bricks


def without_empty_voxels(batches: Iterable[Array], bricks: int, device: Device) -> tuple[Array, Array]:
    """From the counts of all voxels, some bricks at a time: `ranks`, and a 0 followed by the counts that are not 0."""
    xp = device.xp
    ranks, kept = xp.empty((bricks * WORDS_PER_BRICK, 2), np.int32), [xp.zeros(1, np.int32)]
    words_done = entries = 0
    for counts in batches:
        occupied = counts != 0
        voxels, words = xp.flatnonzero(occupied), ranks[words_done : words_done + len(counts) // 32]
        per_word = xp.bincount(voxels >> 5, minlength=len(words)) if len(voxels) else xp.zeros(len(words), np.int64)
        words[:, 0] = xp.packbits(occupied, bitorder="little").view(np.int32)
        words[:, 1] = xp.cumsum(per_word) - per_word + entries
        kept.append(counts[voxels])
        words_done, entries = words_done + len(words), entries + len(voxels)
    return ranks, xp.concatenate(kept)


@step
def entry_of(sparse: int, ranks: Array, brick: Lanes, place: Lanes, wanted: Lanes) -> tuple[Lanes, Lanes]:
    """The entry of the voxel at `place` in a brick, and whether it is wanted and has one."""
    entry = brick * BRICK_VOXELS + place
    if sparse != 0:
        word = 2 * (brick * WORDS_PER_BRICK + (place >> 5))
        up_to_own = gather(ranks, word, wanted) << (31 - (place & 31))
        wanted = up_to_own < 0
        entry = gather(ranks, word + 1, wanted) + count_bits(up_to_own) - 1
    return entry, wanted
