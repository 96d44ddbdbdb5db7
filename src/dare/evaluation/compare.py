"""The paper's experiment: build each method, reslice at the truth's poses, score, and time."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dare import progress
from dare.arrays import Array, Floats, Mask, Pixels
from dare.errors import DareError
from dare.evaluation.entries import Contender, entries
from dare.evaluation.metrics import coverage
from dare.evaluation.trial import METRICS, Trial, medians
from dare.evaluation.tuning import MOSTLY_BLANK, try_coarser_voxels, wider_dare
from dare.memory import available_bytes
from dare.methods.base import Settings
from dare.store.exam import Exam
from dare.store.frames import FrameStore
from dare.volume import Volume
from dare.workers import in_parallel

__all__ = ["LEAST_COMMON", "RADII_MM", "RANKED", "Comparison", "MethodRun", "entries"]

RANKED = ("anatomy", "ncc", "ssim")
"""The scores by which methods are ranked. In the others, more is not better, or a blank does well."""
RADII_MM = (0.125, 0.25, 0.5)
LEAST_COMMON = 0.01
"""A frame has no scores for the common region if that is less than this share of it."""


@dataclass(frozen=True, kw_only=True)
class MethodRun:
    """What one method cost and scored, and where its previews are kept."""

    entry: Contender
    settings: Settings
    device: str
    build_s: float
    model_bytes: int
    reslice_ms: Floats
    reslice_ms_by_radius: dict[float, Floats]
    previews: list[Array]
    scores: Floats
    """Over the truth's whole picture, by frame and metric."""


class Comparison:
    """Runs the entries one after another, so that only one is in memory at a time.

    With `search`, `plus` also runs at coarser voxels, and a mostly blank `dare` at a wider radius.
    """

    def __init__(
        self,
        trial: Trial,
        entries: Sequence[Contender],
        *,
        device: str = "auto",
        timed_poses: int = 100,
        search: bool = True,
    ) -> None:
        self.trial, self.entries = trial, entries
        self.runs: list[MethodRun] = []
        self.not_run: dict[str, str] = {}
        """For each entry that could not be built, why."""
        self._device, self._timed_frames = device, trial.some_frames(timed_poses)
        self._store = FrameStore(available_bytes() // 8)
        self.baselines = {
            name: self._each_frame(partial(trial.baseline_scores, name), name) for name in trial.baselines.names
        }
        """Their scores, by frame and metric."""
        for entry in entries:
            Contender(entry.name, entry.method, {}).build(Exam(), device).warm_up()  # No timing includes compiling.
            run = self._try(entry)
            if search and entry.method == "plus":
                try_coarser_voxels(entry, lambda coarser: _ranked_scores(self._try(coarser)), _ranked_scores(run))
            if search and entry.method == "dare" and run and medians(run.scores)["coverage"] < MOSTLY_BLANK:
                self._try_wider(entry)
        if not self.runs:
            raise DareError(next(iter(self.not_run.values())))
        self.common_scores = self._each_frame(self._score_common, "the common pixels")
        """Over the pixels that every run covers, by frame, run and metric. NaN where those are too few."""

    def preview(self, run: MethodRun, frame: int) -> tuple[Pixels, Mask]:
        return self._read(run.previews, frame)

    def _read(self, previews: list[Array], frame: int) -> tuple[Pixels, Mask]:
        image, covered = self._store.read(previews[frame], self.trial.truth.segment(frame).shape)
        return image, covered.view(bool)

    def _try(self, entry: Contender) -> MethodRun | None:
        try:
            self.runs.append(self._run(entry))
        except DareError as error:
            self.not_run[entry.name] = str(error)
            return None
        return self.runs[-1]

    def _try_wider(self, dare: Contender) -> None:
        if wider := wider_dare(self.trial, dare, self._device):
            self._try(wider)
        else:
            self.not_run["dare at a wider radius"] = "The frames tried stay blank: no frame near them faces their way."

    def _run(self, entry: Contender) -> MethodRun:
        trial, count = self.trial, len(self.trial.truth)
        start = time.perf_counter()
        volume = entry.build(trial.exam, self._device)
        build_s = time.perf_counter() - start + volume.model.earlier_work_s
        frames = progress.track(range(count), f"Reslicing with {entry.name}", count)
        previews = [self._store.keep(np.array(trial.preview(volume, frame), np.uint8), None) for frame in frames]
        radii_mm = RADII_MM if entry.name == entry.method and "radius_mm" in volume.settings.PER_RESLICE else ()
        return MethodRun(
            entry=entry,
            settings=volume.settings,
            device=volume.device,
            build_s=build_s,
            model_bytes=volume.model.nbytes,
            reslice_ms=self._times_ms(volume),
            reslice_ms_by_radius={radius: self._times_ms(volume, radius_mm=radius) for radius in radii_mm},
            previews=previews,
            scores=self._each_frame(lambda frame: trial.scores(frame, *self._read(previews, frame)), entry.name),
        )

    def _times_ms(self, volume: Volume, **options: float) -> Floats:
        times_ms = []
        for frame in progress.track(self._timed_frames, f"Timing {volume.method}", len(self._timed_frames)):
            start = time.perf_counter()
            self.trial.view(volume, frame, **options)
            times_ms.append(1e3 * (time.perf_counter() - start))
        return np.array(times_ms)

    def _each_frame(self, score: Callable[[int], Floats], name: str) -> Floats:
        count = len(self.trial.truth)
        return np.array(list(progress.track(in_parallel(score, range(count)), f"Scoring {name}", count)))

    def _score_common(self, frame: int) -> Floats:
        previews = [self.preview(run, frame) for run in self.runs]
        common = np.logical_and.reduce([covered for _, covered in previews])
        share = coverage(common, self.trial.truth.segment(frame).mask)
        if share < LEAST_COMMON:
            return np.full((len(previews), len(METRICS)), np.nan)
        scores = np.array([self.trial.scores(frame, image, covered, common) for image, covered in previews])
        # Every method covers all of the common region, so its coverage is its share of the picture.
        scores[:, METRICS.index("coverage")] = share
        return scores


def _ranked_scores(run: MethodRun | None) -> list[float]:
    return [medians(run.scores)[metric] if run else -np.inf for metric in RANKED]
