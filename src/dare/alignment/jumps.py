"""Finding where the anatomy jumps within a pass: the patient shifted, or the tracker's reference was knocked."""

from collections.abc import Iterator

import numpy as np

from dare.alignment.breathing import Tracer
from dare.alignment.slips import DEEP, SHALLOW, Slips, sampled
from dare.arrays import Array, Floats
from dare.store.snapshot import Snapshot

_SAME_TISSUE = 0.4
"""The score above which two pictures are of the same tissue."""
_LEAST_STEP_MM, _LEAST_JUMP_MM = 0.8, 3.0
_LONGEST_STEPS = 6
"""Slipping that goes on for longer is how the anatomy runs."""
_UNDONE_WITHIN = 20
"""Steps. What slips back by then was a press or a breath."""


def jumps_in(snapshot: Snapshot, start: int, stop: int, tracer: Tracer) -> Iterator[tuple[int, Floats]]:
    """For frames of one segment: the first frame after each jump, and how far the anatomy jumped in the world."""
    times_s = snapshot.timestamps_s[start:stop]
    frames = np.arange(start, stop) if np.isnan(times_s).any() else start + sampled(np.maximum.accumulate(times_s))
    if len(frames) < 3:
        return
    steps_mm = _rigid_steps_mm(snapshot, frames, tracer)
    is_fast = np.linalg.norm(steps_mm, axis=1) >= _LEAST_STEP_MM
    for first, end in np.flatnonzero(np.diff(is_fast, prepend=False, append=False)).reshape(-1, 2).tolist():
        jump_mm = steps_mm[first:end].sum(axis=0)
        size_mm = np.linalg.norm(jump_mm)
        around_mm = (steps_mm * is_fast[:, None])[max(0, first - _UNDONE_WITHIN) : end + _UNDONE_WITHIN].sum(axis=0)
        if end - first <= _LONGEST_STEPS and size_mm >= _LEAST_JUMP_MM and around_mm @ jump_mm >= 0.6 * size_mm**2:
            # The frames between two samples are looked at too, to say exactly where.
            every = np.arange(frames[first], frames[end] + 1)
            done_mm = (_rigid_steps_mm(snapshot, every, tracer) @ jump_mm).cumsum()
            yield int(every[1 + np.argmax(done_mm >= done_mm[-1] / 2)]), jump_mm


def _rigid_steps_mm(snapshot: Snapshot, frames: Array, tracer: Tracer) -> Floats:
    """How far tissue slipped from each frame to the next, where shallow and deep tissue slipped together. Else 0."""
    trace = tracer.trace(snapshot, frames)
    shallow, deep = (Slips.of(trace.drifts, trace.to_world[:-1], trace.to_world[1:], band) for band in (SHALLOW, DEEP))
    mean_mm = (shallow.in_plane_mm + deep.in_plane_mm) / 2
    is_together = (
        np.linalg.norm(shallow.in_plane_mm - deep.in_plane_mm, axis=1) <= np.linalg.norm(mean_mm, axis=1) * 0.7
    )
    steps_mm: Floats = mean_mm * (is_together & (np.minimum(shallow.scores, deep.scores) >= _SAME_TISSUE))[:, None]
    return steps_mm
