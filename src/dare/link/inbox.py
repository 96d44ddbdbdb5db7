"""Putting the frames that arrive into the exam, on a thread of its own: the live image must not wait."""

import queue
import zlib
from collections.abc import Callable
from functools import partial

import numpy as np

from dare.arrays import Array
from dare.link.messages import MAX_SITE_FRAMES, LinkFault, Loss, Run
from dare.live.network import Running, log, spawn
from dare.store.exam import Exam
from dare.store.origins import Origin
from dare.sweep import UNUSABLE, Sweep, is_usable

SITE_FRAME = "site_frame"
"""The value that holds a frame's number at the site, counted from the start of the program there."""
_TICK_S = 0.1
_MOST_WAITING_BYTES = 1 << 28


class Inbox(Running):
    """Calls `on_change` whenever the exam has changed."""

    def __init__(self, exam: Exam, on_change: Callable[[], None]) -> None:
        self.recorded = 0
        """How many frames are new to the exam."""
        self.error: Exception | None = None
        """What stopped the storing, such as a full disk."""
        self._exam, self._on_change = exam, on_change
        self._waiting: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._put = self._stored = 0
        self._known: dict[str, set[int]] = {}
        self._thread = spawn("inbox", self._work)

    @property
    def unstored(self) -> int:
        return min(self._put - self._stored, MAX_SITE_FRAMES)

    def has_room(self, frame: Sweep) -> bool:
        return self._waiting.qsize() * frame.shape[0] * frame.shape[1] < _MOST_WAITING_BYTES

    def losses(self, runs: list[Run]) -> bytes:
        """What the exam has of these runs, as a `Welcome` says it."""
        if sum(run.count for run in runs) > MAX_SITE_FRAMES:
            raise LinkFault(f"it claims to hold more than {MAX_SITE_FRAMES:,} frames")
        losses = bytearray()
        for run in runs:
            of_run = bytearray([Loss.MISSING]) * run.count
            for number, loss in self._exam.received(run.name).items():
                if number < run.count:
                    of_run[number] = int(loss)
            losses += of_run
        return zlib.compress(losses)

    def put(self, frame: Sweep, origin: Origin) -> None:
        self._queue(partial(self._store, frame, origin))

    def mark(self, source: str, codes: Array) -> None:
        """Give the frames from a source the site's codes for UNUSABLE, by their numbers."""
        self._queue(partial(self._mark, source, codes))

    def close(self) -> None:
        """Stop, once every frame that has arrived is stored."""
        self._waiting.put(None)
        self._thread.join()

    def _queue(self, job: Callable[[], None]) -> None:
        self._put += 1
        if not self.error:
            self._waiting.put(job)

    def _work(self) -> None:
        try:
            while True:
                try:
                    job = self._waiting.get(timeout=_TICK_S)
                except queue.Empty:
                    if self._exam.settle():
                        self._on_change()
                    continue
                if job is None:
                    break
                job()
                self._stored += 1
                self._on_change()
            self._exam.settle(now=True)
        except Exception as error:
            self.error = error
            log.error("Frames from the site are no longer stored: %s", error)

    def _store(self, frame: Sweep, origin: Origin) -> None:
        if origin.source not in self._known:
            self._known[origin.source] = set(self._exam.received(origin.source))
        known = self._known[origin.source]
        self._exam.receive(frame.changed(values={**frame.values, SITE_FRAME: [origin.number]}), origin)
        self.recorded += origin.number not in known
        known.add(origin.number)

    def _mark(self, source: str, codes: Array) -> None:
        self._exam.settle(now=True)
        recorded = self._exam.snapshot.as_recorded
        if SITE_FRAME not in recorded.values:
            return
        of_source = np.array([segment.name == source for segment in recorded.segments])[recorded.segment_of]
        frames = recorded.select(of_source & (recorded.values[SITE_FRAME] < len(codes)))
        theirs = codes[frames.values[SITE_FRAME].astype(int)]
        news = (theirs != 0) & is_usable(frames.values, len(frames))
        if news.any():
            self._exam.set_values(frames.stored_as[news], {UNUSABLE: theirs[news]})
