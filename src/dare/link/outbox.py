"""The site's exam, and which of its frames the other end still needs."""

import bisect
import math
import secrets
import zlib
from dataclasses import dataclass

import numpy as np

from dare.arrays import Floats, Pixels
from dare.errors import DareError
from dare.link.messages import MAX_SITE_FRAMES, ExamPlace, Loss, Marks, Run
from dare.link.video import Framing, inflate
from dare.store.exam import Exam
from dare.sweep import UNUSABLE


@dataclass(frozen=True, slots=True)
class StoredFrame:
    pixels: Pixels
    framing: Framing
    image_to_world: Floats
    place: ExamPlace


class Outbox:
    """Holds only the frames that were scanned under the invitation with this `label`: others may be another patient's.

    A frame is known by its run and its number there. So if the end of the file is lost in a power cut, the frames of
    the next run are not taken for those that were.
    """

    def __init__(self, exam: Exam, label: str) -> None:
        self.name = f"{label} {secrets.token_hex(4)}"
        """For the sweeps of this run."""
        self._exam = exam
        self._runs: dict[str, range] = {}
        """Each run's indices in the exam."""
        recorded = exam.snapshot.as_recorded
        for segment, start, stop in recorded.runs():
            if segment.name.startswith(label):
                self._runs[segment.name] = range(self._runs.get(segment.name, range(start, stop)).start, stop)
        self._runs[self.name] = range(len(recorded), len(recorded))
        self._losses = bytearray(len(recorded))
        """The other end's `Loss` for each frame of the exam, counting what is on its way."""
        for run in self._runs.values():
            self._losses[run.start : run.stop] = bytes([Loss.MISSING]) * len(run)

    @property
    def runs(self) -> list[Run]:
        return [Run(name=name, count=len(indices)) for name, indices in self._runs.items()]

    @property
    def backlog(self) -> int:
        return self._losses.count(Loss.MISSING) + self._losses.count(Loss.ROUGH)

    def grow(self, size: int | None = None) -> None:
        """Take on the exam's first `size` frames, or all that it has."""
        size = len(self._exam.snapshot.as_recorded) if size is None else size
        if size > MAX_SITE_FRAMES:
            raise DareError(f"The link carries exams of up to {MAX_SITE_FRAMES:,} frames.")
        self._losses += bytes([Loss.MISSING]) * (size - len(self._losses))
        self._runs[self.name] = range(self._runs[self.name].start, len(self._losses))

    def reconcile(self, asked: list[Run], losses: bytes) -> None:
        """Take the other end's word for what it has. What was on its way when a connection broke is missing again."""
        answers = inflate(losses, sum(run.count for run in asked))
        for run in asked:
            start = self._runs[run.name].start
            self._losses[start : start + run.count], answers = answers[: run.count], answers[run.count :]

    @property
    def revision(self) -> object:
        """Changes when frames that were stored already are marked."""
        return self._exam.snapshot.as_recorded.lineage

    def marks(self) -> list[Marks]:
        """For each run that has unusable frames."""
        codes = np.nan_to_num(self._exam.snapshot.as_recorded.values.get(UNUSABLE, np.zeros(0))).astype(np.uint8)
        of_runs = (codes[run.start : run.stop] for run in self._runs.values())
        return [
            Marks(run=index, count=len(of_run), codes=zlib.compress(of_run.data))
            for index, of_run in enumerate(of_runs)
            if of_run.any()
        ]

    def missing_ends(self) -> list[int]:
        """The last frame of each earlier run, where it is missing. Sent first, it keeps room for the run's passes."""
        earlier = list(self._runs.values())[:-1]
        return [run[-1] for run in earlier if self._losses[run[-1]] == Loss.MISSING]

    def next_needed(self, besides: int | None) -> int | None:
        """The oldest missing frame, or else the oldest rough one. `besides` is about to go as the live image."""
        for loss in (Loss.MISSING, Loss.ROUGH):
            if (index := self._losses.find(loss, 0, besides)) >= 0:
                return index
        return None

    def sent(self, index: int, loss: Loss) -> None:
        self._losses[index] = min(self._losses[index], loss)

    def frame(self, index: int) -> StoredFrame:
        recorded, runs = self._exam.snapshot.as_recorded, list(self._runs.values())
        segment, run = recorded.segment(index), bisect.bisect(runs, index, key=lambda run: run.start) - 1
        values = {name: float(column[index]) for name, column in recorded.values.items()}
        place = ExamPlace(
            run=run,
            pass_number=segment.pass_id - recorded.segment(runs[run].start).pass_id,
            number=index - runs[run].start,
            timestamp_s=float(recorded.timestamps_s[index]),
            values={name: value for name, value in values.items() if not math.isnan(value)},
        )
        framing = Framing(shape=segment.shape, mask=segment.mask, probe=segment.probe)
        return StoredFrame(recorded.frame(index), framing, recorded.image_to_world[index], place)
