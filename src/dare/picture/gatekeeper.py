"""Adding a recording to an exam piece by piece, with the frames that previews must not show marked as such."""

from array import array
from collections.abc import Iterator
from functools import partial

import numpy as np

from dare.arrays import Array, Pixels
from dare.picture.judge import FrameJudge, marked
from dare.store.exam import Exam
from dare.store.frames import copy_masked
from dare.store.snapshot import Snapshot
from dare.sweep import UNUSABLE, Sweep, Unusable
from dare.tracking.wrong_poses import WrongPoseFinder


class Gatekeeper:
    """Readers and receivers leave wrong poses out themselves. `checks_poses` is for frames that passed neither."""

    def __init__(self, *, checks_poses: bool) -> None:
        self._checks_poses = checks_poses
        self._judge = FrameJudge()
        self._poses: WrongPoseFinder | None = None
        self._count = 0
        self._ids = array("q")
        """What the exam calls each frame, or -1 if it refused it."""
        self._settled: set[int] = set()
        """The frames that are marked already, or were refused."""

    def append(self, exam: Exam, sweep: Sweep, *, continues: bool) -> None:
        """Add the next piece, and mark the earlier frames that it shows to be unusable."""
        first = self._count
        self._settled.update(refused := range(len(self._ids), first))
        self._ids.extend([-1] * len(refused))
        self._count += len(sweep)
        verdicts = self._judge.add(sweep)
        if self._checks_poses:
            wrong = self._wrong_poses(exam.snapshot.as_recorded, sweep, first)
            verdicts = dict.fromkeys(wrong, Unusable.WRONG_POSE) | verdicts
        exam.append(marked(sweep, verdicts, first), continues=continues)
        self._ids.extend(exam.snapshot.as_recorded.stored_as[-len(sweep) :].tolist())
        late = {frame: why for frame, why in verdicts.items() if frame < first and frame not in self._settled}
        self._settled.update(verdicts)
        if late:
            exam.set_values(np.array([self._ids[frame] for frame in late]), {UNUSABLE: list(late.values())})

    def _wrong_poses(self, recorded: Snapshot, sweep: Sweep, first: int) -> dict[int, str]:
        if self._poses is None or not self._follows_on(recorded, sweep):
            self._poses = WrongPoseFinder(sweep.shape)
        poses, numbers = sweep.image_to_world, np.arange(first, first + len(sweep))
        return self._poses.add(partial(self._decode, recorded, sweep, first), numbers, poses, poses, sweep.timestamps_s)

    def _follows_on(self, recorded: Snapshot, sweep: Sweep) -> bool:
        """Whether the exam still ends with the frames that came before, and they are of this size."""
        is_unchanged = len(recorded) > 0 and recorded.stored_as[-1] == self._ids[-1]
        return bool(is_unchanged and recorded.segment(-1).shape == sweep.shape)

    def _decode(self, recorded: Snapshot, sweep: Sweep, first: int, wanted: Array) -> Iterator[Pixels]:
        for frame in wanted[wanted < first].tolist():
            yield recorded.store.read(np.array([self._ids[frame]]), sweep.shape)
        for _, frames in sweep.select(wanted[wanted >= first] - first).chunks():
            yield copy_masked(frames, sweep.mask)
