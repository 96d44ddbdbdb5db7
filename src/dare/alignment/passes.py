"""Checking an exam's passes against each other, and each against itself."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from dare import progress
from dare.alignment.breathing import Tracer
from dare.alignment.jumps import jumps_in
from dare.alignment.matching import Agreement, Verdict, inverse, match, size_of
from dare.alignment.scenery import ThumbnailCache
from dare.alignment.thumbnails import FINE, SIDE, Thumbnails, centres_of, places_of, spread
from dare.arrays import Array, Floats
from dare.geometry import probe_to_world
from dare.store.exam import Exam
from dare.store.snapshot import Snapshot

_FRAMES_MATCHED = 10
_SAME_MOVE = 0.5
"""Two movements are alike if they differ by less than this share of their size."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Misfit:
    kind: Literal["jump", "mirrored", "moved", "differs"]
    pass_id: int
    frames: Array
    """Those of the snapshot that are out of place."""
    correction: Floats
    """The movement that puts them right: one for all, or one for each."""
    shift_mm: float = 0.0
    turn_deg: float = 0.0
    from_frame: int = 0
    """Where a jump is, counted within its pass."""

    @property
    def can_be_corrected(self) -> bool:
        return self.kind != "differs"

    def as_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("kind", "pass_id", "shift_mm", "turn_deg", "from_frame")}

    def describe(self) -> str:
        size = f"{self.shift_mm:.1f} mm"
        return {
            "jump": f"Pass {self.pass_id} jumps by {size} at its frame {self.from_frame}.",
            "mirrored": f"Pass {self.pass_id} is mirrored: left and right are swapped against the other passes.",
            "moved": f"Pass {self.pass_id} shows structures {size} from where other passes do, "
            f"turned by {self.turn_deg:.1f} degrees.",
            "differs": f"Pass {self.pass_id} shows other structures than earlier passes do in the same place.",
        }[self.kind]


def find_misfits(snapshot: Snapshot) -> list[Misfit]:
    """What is out of place. Each correction counts on those before it having been made."""
    misfits: list[Misfit] = []
    cache = ThumbnailCache()
    for check in (_mirrored_passes, _jumps, _moved_passes):
        found = list(check(snapshot, cache))
        for misfit in found:
            snapshot = _corrected(snapshot, misfit)
        misfits += found
    return misfits


def align(exam: Exam) -> list[Misfit]:
    """Put right what can be, and return all that was found. Recorded poses stay as they are."""
    snapshot = exam.snapshot
    misfits = find_misfits(snapshot)
    for misfit in misfits:
        if misfit.can_be_corrected:
            exam.correct(snapshot.stored_as[misfit.frames], misfit.correction)
    return misfits


def _corrected(snapshot: Snapshot, misfit: Misfit) -> Snapshot:
    poses = snapshot.image_to_world.copy()
    poses[misfit.frames] = misfit.correction @ poses[misfit.frames]
    return replace(snapshot, image_to_world=poses)


def _passes(snapshot: Snapshot) -> dict[int, Array]:
    return {number: np.flatnonzero(snapshot.pass_of == number) for number in np.unique(snapshot.pass_of).tolist()}


def _sample(snapshot: Snapshot, frames: Array, cache: ThumbnailCache) -> Thumbnails:
    return cache.thumbnails(snapshot, frames[spread(len(frames), _FRAMES_MATCHED)])


def _jumps(snapshot: Snapshot, _: ThumbnailCache) -> Iterator[Misfit]:
    tracer, passes = Tracer(), _passes(snapshot)
    for segment, start, stop in snapshot.runs():
        own = passes[segment.pass_id]
        for frame, slip_mm in jumps_in(snapshot, start, stop, tracer):
            correction = np.eye(4)
            correction[:3, 3] = -slip_mm
            yield Misfit(
                kind="jump",
                pass_id=segment.pass_id,
                frames=own[own >= frame],
                correction=correction,
                shift_mm=float(np.linalg.norm(slip_mm)),
                from_frame=int(frame - own[0]),
            )


def _mirrored_passes(snapshot: Snapshot, cache: ThumbnailCache) -> Iterator[Misfit]:
    """The last first: of two passes that mirror each other, the later is taken to be wrong."""
    for number, frames in reversed(_passes(snapshot).items()):
        others, own = snapshot.select(snapshot.pass_of != number), _sample(snapshot, frames, cache)
        mirrored = Thumbnails(own.layers[..., ::-1], own.to_world)
        if (turned := match(mirrored, others, cache, search=False)).verdict != Verdict.AGREES:
            continue
        if _rank(turned) > _rank(match(own, others, cache)) + 0.15:
            places = places_of(snapshot.select(frames))
            misfit = Misfit(kind="mirrored", pass_id=number, frames=frames, correction=_half_turns(places))
            snapshot = _corrected(snapshot, misfit)
            yield misfit


def _rank(found: Agreement) -> float:
    """Fine detail that is recognised says more than any outline."""
    return found.score + (found.layer == FINE) if found.verdict in (Verdict.AGREES, Verdict.MOVED) else 0.0


def _half_turns(places: Floats) -> Floats:
    rigid = probe_to_world(places, ((SIDE - 1) / 2, 0))
    turns: Floats = rigid @ np.diag([-1.0, 1, -1, 1]) @ inverse(rigid)
    return turns


def _moved_passes(snapshot: Snapshot, cache: ThumbnailCache) -> list[Misfit]:
    """Each pass is held against those before it. If all of several later ones differ alike, the first has moved."""
    misfits, passes = [], _passes(snapshot)
    first, *later = list(passes) or [0]
    at_mm = centres_of(places_of(snapshot))
    for done, number in enumerate(later, 1):
        frames = passes[number]
        found = match(_sample(snapshot, frames, cache), snapshot.select(slice(frames[0])), cache)
        if found.verdict in (Verdict.MOVED, Verdict.DIFFERS):
            misfits.append(_misfit(number, frames, inverse(found.movement), at_mm, found.verdict))
            snapshot = _corrected(snapshot, misfits[-1])
        progress.report("Comparing passes", done, len(later))
    moves = [misfit.correction for misfit in misfits if misfit.kind == "moved"]
    if len(moves) == len(later) > 1:
        back = inverse(moves[0])
        if all(size_of(back @ move, at_mm.mean(axis=0))[0] < _SAME_MOVE * misfits[0].shift_mm for move in moves):
            return [_misfit(first, passes[first], back, at_mm, Verdict.MOVED)]
    return misfits


def _misfit(number: int, frames: Array, correction: Floats, centres_mm: Floats, verdict: Verdict) -> Misfit:
    shift_mm, turn_deg = size_of(correction, centres_mm[frames].mean(axis=0))
    kind: Literal["moved", "differs"] = "moved" if verdict == Verdict.MOVED else "differs"
    return Misfit(kind=kind, pass_id=number, frames=frames, correction=correction, shift_mm=shift_mm, turn_deg=turn_deg)
