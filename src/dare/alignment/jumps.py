"""Finding where the anatomy jumps within a pass: the patient shifted, or the tracker's reference was knocked."""

from collections.abc import Iterator

import numpy as np

from dare.alignment.breathing import Tracer
from dare.alignment.slips import DEEP, SHALLOW, sampled
from dare.arrays import Array, Floats
from dare.store.snapshot import Snapshot

_SAME_TISSUE = 0.4
"""The score above which two pictures are of the same tissue."""
_NEVER_CHANGES = 0.97
_MOST_OBLIQUE = 0.6
"""Anatomy that runs obliquely seems to slip, by up to this share of the probe's travel."""
_LEAST_STEP_MM, _LEAST_JUMP_MM = 0.8, 3.0
_LONGEST_STEPS = 6
"""Slipping that goes on for longer is how the anatomy runs."""
_SUDDEN = 5
"""A jump is this many times as fast as the slipping beside it. A probe that drags tissue along is not."""
_UNDONE_WITHIN = 20
"""Steps. What slips back by then was a press or a breath."""


def jumps_in(snapshot: Snapshot, start: int, stop: int, tracer: Tracer) -> Iterator[tuple[int, Floats]]:
    """For frames of one segment: the first frame after each jump, and how far the anatomy jumped in the world."""
    if not tracer.can_trace(snapshot, np.arange(start, stop)):
        return
    each_mm, times_s = (
        _rigid_steps_mm(snapshot, np.arange(start, stop), tracer),
        snapshot.timestamps_s[start : stop - 1],
    )
    # A step is a tenth of a second, or with no times a frame.
    edges = np.arange(len(times_s)) if np.isnan(times_s).any() else sampled(np.maximum.accumulate(times_s))
    steps_mm, edges = np.add.reduceat(each_mm, edges), np.append(edges, len(each_mm))
    is_fast = np.linalg.norm(steps_mm, axis=1) >= _LEAST_STEP_MM
    fast_mm = steps_mm * is_fast[:, None]
    for first, end in np.flatnonzero(np.diff(is_fast, prepend=False, append=False)).reshape(-1, 2).tolist():
        jump_mm = fast_mm[first:end].sum(axis=0)
        size_mm = np.linalg.norm(jump_mm)
        lasting_mm = fast_mm[max(0, first - _UNDONE_WITHIN) : end + _UNDONE_WITHIN].sum(axis=0) @ jump_mm / size_mm
        beside_mm = np.linalg.norm(
            [*steps_mm[max(0, first - 3) : first], *steps_mm[end : end + 3], np.zeros(3)], axis=1
        )
        is_sudden = end - first <= _LONGEST_STEPS and size_mm / (end - first) >= _SUDDEN * beside_mm.mean()
        if is_sudden and size_mm >= _LEAST_JUMP_MM and lasting_mm >= 0.6 * size_mm:
            done = (each_mm[edges[first] : edges[end]] @ jump_mm).cumsum() / size_mm**2
            yield int(start + edges[first] + 1 + np.argmax(done >= 0.5)), jump_mm


def _rigid_steps_mm(snapshot: Snapshot, frames: Array, tracer: Tracer) -> Floats:
    """How far tissue slipped from each frame to the next, where shallow and deep tissue slipped together. Else 0."""
    trace = tracer.trace(snapshot, frames)
    shallow, deep = trace.slips(SHALLOW), trace.slips(DEEP)
    slips_mm, scores = (shallow.in_plane_mm + deep.in_plane_mm) / 2, np.minimum(shallow.scores, deep.scores)
    sizes_mm, travel_mm = np.linalg.norm(slips_mm, axis=1), np.abs(deep.travel_mm)
    is_together = np.linalg.norm(shallow.in_plane_mm - deep.in_plane_mm, axis=1) <= 0.7 * sizes_mm
    counts = is_together & (scores >= _SAME_TISSUE) & (sizes_mm >= _MOST_OBLIQUE * travel_mm)
    # Where pictures change as the probe travels, one that has not changed over a long way has not travelled.
    usual_score, usual_mm = np.median(scores), np.median(travel_mm)
    leaps = (travel_mm >= max(_LEAST_JUMP_MM, 5 * usual_mm)) & (scores >= max(_SAME_TISSUE, 0.9 * usual_score))
    leaps &= usual_score < _NEVER_CHANGES
    leaps_mm = (deep.travel_mm - np.median(deep.travel_mm))[:, None] * deep.normals
    steps_mm: Floats = slips_mm * (counts | leaps)[:, None] + leaps_mm * leaps[:, None]
    return steps_mm
