"""Following a patient in the background, while live frames arrive."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from dare.alignment.live_breath import LiveBreath
from dare.alignment.matching import LIVE_FRAMES, Agreement, Verdict, inverse, match, overlay_of, size_of
from dare.alignment.scenery import ThumbnailCache
from dare.alignment.slips import SAMPLE_EVERY_S
from dare.alignment.thumbnails import FINE, Thumbnails, spread, thumbnails_of
from dare.arrays import Floats
from dare.store.exam import Exam
from dare.store.patient import BreathClock
from dare.store.snapshot import Snapshot
from dare.sweep import Sweep, starts_pass

log = logging.getLogger("dare.live")

ALARM = (
    "The live frames no longer match the exam, and no movement of the patient explains it. "
    "Previews may be wrong: sweep again."
)
_WINDOW_S, _MATCH_EVERY_S = 1.2, 0.4
_REST_RATIO = 2
"""After a search, the next waits this many times as long, so that previews keep their cores."""
_PROBATION_S = 8.0
"""Frames that joined the exam more recently than this may already be of the moved patient, so they are no yardstick."""
_BACKLOG = 100
_FRAMES_TO_DATE_A_MOVE = 80


@dataclass(frozen=True, kw_only=True, eq=False)
class FollowStatus:
    match: float | None = None
    """From 0 to 1: how well the last live frame matched the exam. None where the exam has not seen its place."""
    verdict: Verdict = Verdict.UNSURE
    alarm: str | None = None
    movement: Floats = field(default_factory=lambda: np.eye(4))
    """All that the patient has moved since following began."""
    moved_mm: float = 0.0
    moved_deg: float = 0.0
    breathing_phase: float | None = None

    def as_json(self) -> dict[str, Any]:
        return {**vars(self), "verdict": str(self.verdict), "movement": self.movement.tolist()}


@dataclass(frozen=True, eq=False)
class _Offer:
    sweep: Sweep
    time_s: float
    """By the scanner's clock."""
    taken_s: float
    """By this computer's `time.monotonic()`."""
    stored: int
    """How many frames the exam had stored by then."""


class Follower:
    """Corrects an exam when its patient moves, and tells it when she no longer matches and how she breathes.

    Inside a `with` block it works in a thread of its own, from which it calls `on_change` whenever previews or `status`
    may have changed. Without one, call `catch_up`.
    """

    def __init__(self, exam: Exam, on_change: Callable[[], None] = lambda: None) -> None:
        self.status = FollowStatus()
        self._exam, self._on_change = exam, on_change
        self._offers: deque[_Offer] = deque(maxlen=_BACKLOG)
        self._recent: deque[_Offer] = deque()
        """Those whose frames are still on probation."""
        self._offered_s = self._matched_s = self._rested_s = -math.inf
        self._trusted = len(exam.snapshot.store.sizes())
        """The frames that were stored under lower ids than this are the yardstick."""
        self._last = Agreement(verdict=Verdict.UNSURE)
        self._cache, self._breath = ThumbnailCache(), LiveBreath()
        self._due, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._work, name="dare-follow", daemon=True)

    def __enter__(self) -> Self:
        _warm_up()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._due.set()
        self._thread.join()

    def offer(self, sweep: Sweep, age_s: float = 0.0) -> None:
        """Hand over the newest live frame, which was taken `age_s` ago. This returns at once."""
        taken_s = time.monotonic() - age_s
        time_s = taken_s if sweep.timestamps_s is None else float(sweep.timestamps_s[-1])
        if sweep.usable[-1] and abs(time_s - self._offered_s) >= 0.9 * SAMPLE_EVERY_S:
            self._offered_s = time_s
            self._offers.append(_Offer(sweep, time_s, taken_s, len(self._exam.snapshot.store.sizes())))
            self._due.set()

    def catch_up(self, *, may_search: bool = True) -> None:
        """Take in the frames that were offered, and match the newest if they are due."""
        while self._offers:
            self._take(self._offers.popleft())
        if not self._recent:
            return
        newest, patient = self._recent[-1], self._exam.patient
        if breaths := self._breath.breaths():
            patient.breath = BreathClock(phase=breaths.last_phase(), at_s=newest.taken_s, period_s=breaths.period_s)
        if may_search and abs(newest.time_s - self._matched_s) >= _MATCH_EVERY_S:
            self._matched_s, started_s = newest.time_s, time.monotonic()
            self._follow([offer for offer in self._recent if offer.time_s >= newest.time_s - _WINDOW_S])
            self._rested_s = time.monotonic() + _REST_RATIO * (time.monotonic() - started_s)
        alarm = ALARM if patient.differs else None
        self.status = replace(self.status, alarm=alarm, breathing_phase=patient.breathing_phase)

    def _work(self) -> None:
        while self._due.wait() and not self._closing.is_set():
            self._due.clear()
            before = self.status
            try:
                # A mismatch is looked into again at once: previews are in doubt until it is settled.
                is_urgent = self._last.verdict in (Verdict.DIFFERS, Verdict.MOVED) and not self._exam.patient.differs
                self.catch_up(may_search=is_urgent or time.monotonic() >= self._rested_s)
                if self.status.as_json() != before.as_json():
                    self._on_change()
            except Exception:  # Previews and recording go on, and the next frames get another try.
                log.exception("The patient could not be followed.")

    def _take(self, offer: _Offer) -> None:
        if self._recent and starts_pass(offer.time_s - self._recent[-1].time_s):
            self._end_probation(math.inf)
        self._recent.append(offer)
        self._end_probation(offer.time_s - _PROBATION_S)
        self._breath.add(offer.sweep, offer.time_s)

    def _end_probation(self, before_s: float) -> None:
        while self._recent and self._recent[0].time_s < before_s:
            stored = self._recent.popleft().stored
            if not self._exam.patient.differs:  # Or the frames that differ would come to vouch for each other.
                self._trusted = stored

    def _follow(self, window: list[_Offer]) -> None:
        if len(window) < 3:
            return
        snapshot, patient = self._exam.snapshot, self._exam.patient
        yardstick = snapshot.select(snapshot.stored_as < self._trusted)
        frames = [thumbnails_of(window[index].sweep.select([-1])) for index in spread(len(window), LIVE_FRAMES)]
        live = Thumbnails.joined(frames).above(self._breath.wall_mm)
        found = match(live, yardstick, self._cache)
        is_confirmed, self._last = found.verdict == self._last.verdict, found
        self.status = replace(self.status, verdict=found.verdict, match=self._score(live[-1:], yardstick, found))
        if found.verdict == Verdict.MOVED and (found.layer == FINE or is_confirmed):
            self._move(found, snapshot, yardstick, live.centres_mm.mean(axis=0))
        elif found.verdict == Verdict.DIFFERS and is_confirmed and not patient.differs:
            patient.differs = True
            log.warning(ALARM)
        elif found.verdict == Verdict.AGREES and patient.differs:
            patient.differs = False
            log.info("The live frames match the exam again.")

    def _score(self, frame: Thumbnails, yardstick: Snapshot, found: Agreement) -> float | None:
        overlay = overlay_of(frame.moved(inverse(found.movement)), yardstick, self._cache)
        fit = overlay and overlay.fit(np.zeros(6), found.layer)
        return round(max(0.0, fit.score), 2) if fit and fit.overlap >= 0.5 else None

    def _move(self, found: Agreement, snapshot: Snapshot, yardstick: Snapshot, at_mm: Floats) -> None:
        self._exam.move(found.movement, stop=self._first_after(found, snapshot, yardstick))
        self._exam.patient.differs, self._last = False, Agreement(verdict=Verdict.AGREES)
        movement = found.movement @ self.status.movement
        moved_mm, moved_deg = size_of(movement, at_mm)
        self.status = replace(self.status, movement=movement, moved_mm=moved_mm, moved_deg=moved_deg)
        log.info("The patient has moved by %.1f mm and %.1f degrees. Previews follow.", *size_of(found.movement, at_mm))

    def _first_after(self, found: Agreement, snapshot: Snapshot, yardstick: Snapshot) -> int | None:
        """The id of the first frame that joined the exam after the move. None if there is none."""
        recent = np.arange(np.flatnonzero(snapshot.stored_as < self._trusted)[-1] + 1, len(snapshot))
        if len(recent) == 0:
            return None
        tried = recent[spread(len(recent), _FRAMES_TO_DATE_A_MOVE)]
        frames = self._cache.thumbnails(snapshot, tried)
        moved, unmoved = (
            np.array([self._score(frames[index : index + 1], yardstick, each) or 0 for index in range(len(tried))])
            for each in (found, replace(found, movement=np.eye(4)))
        )
        # Of equals the latest is taken: a frame that gives no sign either way stays with those before it.
        gain_from = np.cumsum((moved - unmoved)[::-1])
        return int(snapshot.stored_as[tried[::-1][gain_from.argmax()]]) if gain_from.max() > 0 else None


def _warm_up() -> None:
    """Compile now, since compiling would hold up every other thread."""
    poses = np.tile(np.eye(4), (1, 1, 1))
    sweep, exam = Sweep(np.full((1, 8, 8), 99, np.uint8), poses), Exam()
    exam.append(sweep)
    match(thumbnails_of(sweep), exam.snapshot, ThumbnailCache())
