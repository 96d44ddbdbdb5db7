"""Where in her breath a patient is, from the live frames of the last few breaths."""

import math
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from dare.alignment.breaths import Breaths, Trace, find_breaths, wall_mm
from dare.alignment.slips import Glimpse
from dare.alignment.thumbnails import Shrinker, placed
from dare.arrays import Floats
from dare.store.segment import Segment
from dare.sweep import BREATHING_PHASE, Sweep

_KEPT_S, _LONGEST_GAP_S = 20.0, 1.0
_FEWEST = 30


@dataclass(frozen=True, kw_only=True, eq=False)
class _Sample:
    time_s: float
    to_world: Floats
    glimpse: Glimpse
    drift: Floats
    known_phase: float


class LiveBreath:
    def __init__(self) -> None:
        self.wall_mm = math.inf
        """How deep the wall is that organs slide under, once breathing has been seen."""
        self._samples: deque[_Sample] = deque()
        self._look: Hashable = None
        self._wall_found_s = -math.inf

    def add(self, sweep: Sweep, time_s: float) -> None:
        """Take in a sweep's last frame."""
        segment, samples = Segment.of(sweep), self._samples
        if segment.look != self._look or not (samples and 0 < time_s - samples[-1].time_s <= _LONGEST_GAP_S):
            self._look, self._shrinker = segment.look, Shrinker(segment)
            samples.clear()
        glimpse = Glimpse(sweep.frames[-1], self._shrinker)
        sample = _Sample(
            time_s=time_s,
            to_world=placed(sweep.image_to_world[-1], segment),
            glimpse=glimpse,
            drift=glimpse.drift_from(samples[-1].glimpse if samples else glimpse),
            known_phase=sweep.values.get(BREATHING_PHASE, [math.nan])[-1],
        )
        samples.append(sample)
        while samples[0].time_s < time_s - _KEPT_S:
            samples.popleft()

    def breaths(self) -> Breaths | None:
        samples = list(self._samples)
        if len(samples) < _FEWEST:
            return None
        times_s, to_world = np.array([each.time_s for each in samples]), np.array([each.to_world for each in samples])
        trace = Trace(times_s, to_world, np.array([each.drift for each in samples[1:]]))
        breaths = find_breaths(trace, np.array([each.known_phase for each in samples]))
        if breaths and abs(times_s[-1] - self._wall_found_s) >= _KEPT_S:
            self.wall_mm, self._wall_found_s = wall_mm(trace, lambda index: samples[index].glimpse), times_s[-1]
        return breaths
