"""Finding breathing in an exam: how far the organs had slid in each frame, and the wall that they slid under."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from dare.alignment.breaths import LEAST_SCORE, Breaths, Trace, UsualBreath, find_breaths, wall_mm
from dare.alignment.slips import DEEP, SAMPLE_EVERY_S, Glimpse, sampled
from dare.alignment.thumbnails import Shrinker, placed, spread
from dare.arrays import Array, Floats
from dare.geometry import pixel_size_mm
from dare.store.snapshot import Snapshot
from dare.sweep import BREATHING_PHASE

SHORTEST_S = 5.0
"""A shorter run cannot hold two breaths."""
_SPELL_S, _MARGIN_S = 40.0, 12.0
"""A long run is taken in spells, each seen with a margin. So the cost of growing does not grow with the exam."""
_SCREEN_EVERY = 11
_STIRRING_MM, _STIRRING_SHARE = 0.12, 0.2
"""A run is traced in full only if deep tissue moves this far in this share of a few pairs of frames."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Spell:
    """Some successive frames during which the patient breathed."""

    frames: slice
    breaths: Breaths
    wall_mm: float


class FoundBreathing:
    """The breathing in one snapshot."""

    def __init__(self, snapshot: Snapshot, spells: list[Spell]) -> None:
        self.snapshot, self.spells = snapshot, spells
        self.slid_mm = np.zeros((len(snapshot), 3))
        """For each frame: how far the organs were from rest, in the world."""
        self.phases = np.full(len(snapshot), np.nan)
        for spell in spells:
            times_s, breaths = snapshot.timestamps_s[spell.frames], spell.breaths
            self.slid_mm[spell.frames] = np.outer(
                np.interp(times_s, breaths.times_s, breaths.slid_mm), breaths.direction
            )
            known = _known_phases(snapshot, spell.frames)
            self.phases[spell.frames] = np.where(np.isnan(known), breaths.phases(times_s), known)
        self.frames = np.flatnonzero(np.isfinite(self.phases))
        self.usual = UsualBreath.fitted(self.phases[self.frames], self.slid_mm[self.frames])
        self.wall_mm = float(np.median([spell.wall_mm for spell in spells]))
        self.size_mm = float(np.mean([spell.breaths.size_mm for spell in spells]))
        self.per_minute = 60 / float(np.mean([spell.breaths.period_s for spell in spells]))


class Tracer:
    """Traces runs of an exam's frames. It remembers what it has measured, so that a growing exam costs little."""

    def __init__(self) -> None:
        self._drifts: dict[tuple[int, int], Floats] = {}
        self._found: dict[bytes, tuple[Breaths, float] | None] = {}

    def breathing(self, snapshot: Snapshot) -> FoundBreathing | None:
        spells, earlier, self._found = [], self._found, {}
        for own, seen in _spells_of(snapshot):
            # A move of the patient changes the pose, and a late frame the ids.
            key = snapshot.stored_as[seen].tobytes() + snapshot.image_to_world[seen[0]].tobytes()
            self._found[key] = found = earlier[key] if key in earlier else self._breaths(snapshot, seen)
            if found:
                spells.append(Spell(frames=own, breaths=found[0], wall_mm=found[1]))
        return FoundBreathing(snapshot, spells) if spells else None

    def wander_mm(self, snapshot: Snapshot, start: int, stop: int) -> float:
        """How far deep tissue strays from a straight course under the shallow, over frames of one segment.

        Breathing does that even in a sweep that is too short to hold a breath.
        """
        times_s = snapshot.timestamps_s[start:stop]
        if np.isnan(times_s).any() or len(frames := start + sampled(np.maximum.accumulate(times_s))) < _SCREEN_EVERY:
            return 0.0
        frames = frames[: round(_SPELL_S / SAMPLE_EVERY_S)]
        return self.trace(snapshot, frames).wander_mm() if self.can_trace(snapshot, frames) else 0.0

    def can_trace(self, snapshot: Snapshot, frames: Array) -> bool:
        """Whether tissue is found again from one of these frames to the next, by a few pairs of them."""
        pairs = spread(len(frames) - 1, _SCREEN_EVERY)
        scores = self._measured(snapshot, frames[pairs], frames[pairs + 1])[:, DEEP, 2]
        return len(pairs) > 1 and bool(np.median(scores) >= LEAST_SCORE)

    def trace(self, snapshot: Snapshot, frames: Array) -> Trace:
        """Of frames of one segment."""
        to_world = placed(snapshot.image_to_world[frames], snapshot.segment(frames[0]))
        return Trace(snapshot.timestamps_s[frames], to_world, self._measured(snapshot, frames[:-1], frames[1:]))

    def _breaths(self, snapshot: Snapshot, frames: Array) -> tuple[Breaths, float] | None:
        if not self._is_stirring(snapshot, frames):
            return None
        trace = self.trace(snapshot, frames)
        if (breaths := find_breaths(trace, _known_phases(snapshot, frames))) is None:
            return None
        shrinker = Shrinker(snapshot.segment(frames[0]))
        return breaths, wall_mm(trace, lambda index: Glimpse(snapshot.frame(frames[index]), shrinker))

    def _is_stirring(self, snapshot: Snapshot, frames: Array) -> bool:
        drifts = self._measured(snapshot, frames[:-1:_SCREEN_EVERY], frames[1::_SCREEN_EVERY])[:, DEEP]
        size_mm = pixel_size_mm(placed(snapshot.image_to_world[frames[0]], snapshot.segment(frames[0])))
        stirs = (np.linalg.norm(drifts[:, :2] * size_mm, axis=1) >= _STIRRING_MM) & (drifts[:, 2] >= LEAST_SCORE)
        return bool(stirs.mean() >= _STIRRING_SHARE)

    def _measured(self, snapshot: Snapshot, earlier: Array, later: Array) -> Floats:
        shrinker_of = cache(Shrinker)

        @lru_cache(maxsize=2)
        def glimpse(frame: int) -> Glimpse:
            return Glimpse(snapshot.frame(frame), shrinker_of(snapshot.segment(frame)))

        pairs = list(zip(snapshot.stored_as[earlier].tolist(), snapshot.stored_as[later].tolist(), strict=True))
        for pair, first, second in zip(pairs, earlier.tolist(), later.tolist(), strict=True):
            if pair not in self._drifts:
                before = glimpse(first)
                self._drifts[pair] = glimpse(second).drift_from(before)
        return np.array([self._drifts[pair] for pair in pairs]).reshape(-1, 2, 3)


def _spells_of(snapshot: Snapshot) -> Iterator[tuple[slice, Array]]:
    """(a spell's own frames, the sampled frames of it and its margins)"""
    for _, start, stop in snapshot.runs():
        times_s = snapshot.timestamps_s[start:stop] - snapshot.timestamps_s[start]
        if not times_s[-1] >= SHORTEST_S or np.isnan(times_s).any():
            continue
        times_s = np.maximum.accumulate(times_s)
        samples = sampled(times_s)
        for from_s in (np.unique(times_s[samples] // _SPELL_S) * _SPELL_S).tolist():
            first, end = np.searchsorted(times_s, (from_s, from_s + _SPELL_S)).tolist()
            # The last spell may be short, so the margin before each is wide enough for two breaths by itself.
            seen = samples[
                slice(*np.searchsorted(times_s[samples], (from_s - _MARGIN_S, from_s + _SPELL_S + _MARGIN_S)))
            ]
            if len(seen) > 2 * _SCREEN_EVERY:
                yield slice(start + first, start + end), start + seen


def _known_phases(snapshot: Snapshot, frames: Array | slice) -> Floats:
    """Those that a belt or a gating signal gave, or NaN."""
    phases: Floats = snapshot.values.get(BREATHING_PHASE, np.full(len(snapshot), np.nan))[frames] % 1
    return phases
