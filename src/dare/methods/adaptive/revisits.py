"""Finding frames whose view has been taken again, so that cost does not grow when the probe lingers or returns.

Going from the newest frame back, a key frame is replaced if a newer one that stays has nearly its pose. A replaced
frame still shows at its own pose. One whose neighbour stays is kept as a wide filler, which closes any sliver between
the two visits.
"""

import numpy as np

from dare.arrays import Array
from dare.kernels.compile import kernel, step
from dare.kernels.vectors import dot, minus, pose_of, vector
from dare.methods.adaptive.chain import END_REACH_MM, FrameChain, apart
from dare.store.snapshot import Snapshot

STAYS, REPLACED, FILLER = range(3)
SAME_VIEW_MM = 0.75
"""How far any corner of two pictures may lie apart: about the thickness of a slice, or a degree of turn."""
_BUCKETS = 4096


def revisits(snapshot: Snapshot, chain: FrameChain, looks: Array, earlier: Array | None) -> Array:
    """The state of each frame up to a checkpoint. Later frames all stay.

    Checkpoints depend on the number of frames alone, and lie further apart as it grows, so that work stays linear.
    """
    stride = max(128, (1 << len(snapshot).bit_length()) // 128)
    count = len(snapshot) // stride * stride
    if earlier is not None and len(earlier) == count:
        return earlier
    states, heads, tails = np.zeros(count, np.int8), np.full(_BUCKETS, -1), np.empty(count, np.int64)
    _find_replaced(snapshot.image_to_world, looks, chain.frames, chain.bounds, heads, tails, states)
    return states


@step
def _replaces(newer: int, older: int, poses: Array, looks: Array, frames: Array) -> bool:
    new, old = frames[newer], frames[older]
    if new.look != old.look:
        return False
    moved = apart(pose_of(poses[older]), looks[old.look], pose_of(poses[newer]), vector(new.normal))[0]
    returned = new.path_mm - old.path_mm > 2 * moved
    as_dense = new.gap_mm <= max(1.5 * old.gap_mm, SAME_VIEW_MM / 2)
    return bool(moved < SAME_VIEW_MM and returned and as_dense)


@kernel
def _find_replaced(
    poses: Array, looks: Array, frames: Array, bounds: Array, heads: Array, tails: Array, states: Array
) -> None:
    """Frames that stay are kept in linked lists, one for each slice of space along the first frame's normal."""
    for index in range(len(states) - 1, -1, -1):
        if not bounds[index].is_key:
            continue
        centre, normal = vector(bounds[index].centre), vector(bounds[index].normal)
        own_bucket = int(dot(centre, vector(bounds[0].normal)) // SAME_VIEW_MM)
        for bucket in range(own_bucket - 1, own_bucket + 2):
            newer = heads[bucket % _BUCKETS]
            while newer >= 0 and states[index] == STAYS:
                offset = minus(centre, vector(bounds[newer].centre))
                reached = abs(dot(offset, normal)) <= max(frames[newer].gap_mm, END_REACH_MM / 2)
                near = dot(offset, offset) < SAME_VIEW_MM**2
                if reached and near and _replaces(newer, index, poses, looks, frames):
                    states[index] = REPLACED
                newer = tails[newer]
        if states[index] == STAYS:
            tails[index], heads[own_bucket % _BUCKETS] = heads[own_bucket % _BUCKETS], index
    for index in range(len(states)):
        previous = frames[index].previous
        if previous >= 0 and (states[index] == STAYS) != (states[previous] == STAYS):
            states[previous if states[index] == STAYS else index] = FILLER
