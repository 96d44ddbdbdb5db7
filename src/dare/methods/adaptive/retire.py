"""Retiring frames whose view has been taken again, so that cost does not grow when the probe lingers or returns.

Going from the newest frame back, a key frame retires if a newer one that stays has nearly its pose. A retired frame
still shows at its own pose. One whose neighbour stays is kept as a faint, wide skirt that closes any sliver between
the two visits.
"""

import numpy as np

from dare.arrays import Array
from dare.kernels.compile import kernel, step
from dare.kernels.vectors import dot, minus, pose_of, vector
from dare.methods.adaptive import chain
from dare.store.snapshot import Snapshot

STAYS, RETIRED, SKIRT = range(3)
SAME_VIEW_MM = 0.75
"""How far any corner of two pictures may lie apart: about the thickness of a slice, or a degree of turn."""
_BUCKETS = 4096


def retirements(snapshot: Snapshot, links: chain.Chain, earlier: Array | None) -> Array:
    """The state of each frame up to a checkpoint. Later frames all stay.

    Checkpoints depend on the number of frames alone, and lie further apart as it grows, so that work stays linear.
    """
    stride = max(128, (1 << len(snapshot).bit_length()) // 128)
    count = len(snapshot) // stride * stride
    if earlier is not None and len(earlier) == count:
        return earlier
    states, tables = np.zeros(count, np.int8), (snapshot.segment_of, links.layouts, links.rows, links.sieve)
    _retire(snapshot.image_to_world, *tables, np.full(_BUCKETS, -1), np.empty(count, np.int64), states)
    return states


@step
def _replaces(newer: int, older: int, poses: Array, segment_of: Array, layouts: Array, rows: Array) -> bool:
    layout, other_layout = layouts[segment_of[older]], layouts[segment_of[newer]]
    if layout[chain.LOOK] != other_layout[chain.LOOK]:
        return False
    moved = chain.apart(pose_of(poses[older]), layout, pose_of(poses[newer]), rows[newer])[0]
    returned = (
        layout[chain.PASS] != other_layout[chain.PASS] or rows[newer, chain.ARC] - rows[older, chain.ARC] > 2 * moved
    )
    as_dense = rows[newer, chain.PREVIOUS_GAP] <= max(1.5 * rows[older, chain.PREVIOUS_GAP], SAME_VIEW_MM / 2)
    return bool(moved < SAME_VIEW_MM and returned and as_dense)


@kernel
def _retire(
    poses: Array,
    segment_of: Array,
    layouts: Array,
    rows: Array,
    sieve: Array,
    heads: Array,
    tails: Array,
    states: Array,
) -> None:
    """Frames that stay are kept in linked lists, one for each slice of space along the first frame's normal."""
    for index in range(len(states) - 1, -1, -1):
        if rows[index, chain.IS_KEY] == 0:
            continue
        centre, normal = vector(sieve[index], chain.SIEVE_CENTRE), vector(rows[index], chain.NORMAL)
        own_bucket = int(dot(centre, vector(rows[0], chain.NORMAL)) // SAME_VIEW_MM)
        for bucket in range(own_bucket - 1, own_bucket + 2):
            newer = heads[bucket % _BUCKETS]
            while newer >= 0 and states[index] == STAYS:
                offset = minus(centre, vector(sieve[newer], chain.SIEVE_CENTRE))
                reached = abs(dot(offset, normal)) <= max(rows[newer, chain.PREVIOUS_GAP], chain.END_REACH_MM / 2)
                near = dot(offset, offset) < SAME_VIEW_MM**2
                if reached and near and _replaces(newer, index, poses, segment_of, layouts, rows):
                    states[index] = RETIRED
                newer = tails[newer]
        if states[index] == STAYS:
            tails[index], heads[own_bucket % _BUCKETS] = heads[own_bucket % _BUCKETS], index
    for index in range(len(states)):
        previous = int(rows[index, chain.PREVIOUS])
        if previous >= 0 and (states[index] == STAYS) != (states[previous] == STAYS):
            states[previous if states[index] == STAYS else index] = SKIRT
