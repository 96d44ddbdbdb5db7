"""The paper's experiment: build each method, reslice at the truth's poses, score, and time."""

import time
from collections.abc import Sequence
from copy import copy
from dataclasses import astuple, dataclass, fields
from typing import Any

import numpy as np

from dare import progress
from dare.arrays import Array, Floats, Mask, Pixels
from dare.errors import DareError
from dare.evaluation.metrics import Scores, score_regions
from dare.evaluation.trial import Trial
from dare.memory import available_bytes
from dare.methods import METHODS, model_of
from dare.methods.base import Settings
from dare.methods.plus.grid import Grid
from dare.methods.plus.tiles import frame_corners_mm
from dare.store.exam import Exam
from dare.store.frames import FrameStore
from dare.volume import Volume
from dare.workers import in_parallel

METRICS = tuple(field.name for field in fields(Scores))
REGIONS = ("whole", "common")
"""The truth's whole picture, and the part of it that every method covers."""
PAPER_VOXEL_MM = 0.125
_MOST_VOXELS = 1e9
RADII_MM = (0.125, 0.25, 0.5)
_COARSER = (2, 4, 6.4)
LEAST_COMMON = 0.01
"""A frame has no scores for the common region if that is less than this share of it."""


@dataclass(frozen=True)
class Entry:
    """A method with its options."""

    name: str
    method: str
    options: dict[str, Any]

    def build(self, exam: Exam, device: str) -> Volume:
        plain = copy(exam)
        plain.settings = {}  # Whatever the exam was saved with plays no part.
        stays_on_cpu = device == "cuda" and not model_of(self.method).RUNS_ON_CUDA
        return Volume(plain, self.method, "cpu" if stays_on_cpu else device, **self.options)


def _shared_voxel_mm(trial: Trial) -> float:
    """The paper's voxel size, doubled for a sweep that is far larger than the paper's."""
    corners_mm, voxel_mm = frame_corners_mm(trial.exam.snapshot), PAPER_VOXEL_MM
    while Grid.around(corners_mm, voxel_mm, on_lattice=True).size > _MOST_VOXELS and voxel_mm < 1:
        voxel_mm *= 2
    return voxel_mm


def entries(
    trial: Trial,
    methods: Sequence[str] = tuple(METHODS),
    voxel_mm: float | None = None,
    options: dict[str, Any] | None = None,
) -> list[Entry]:
    """The methods as the paper sets them up, `dare` and `plus` on one grid, and then `plus` at coarser voxels.

    `options` are named METHOD.OPTION.
    """
    voxel_mm = _shared_voxel_mm(trial) if voxel_mm is None else voxel_mm
    own: dict[str, dict[str, Any]] = {method: {} for method in methods}
    if "dare" in own:
        own["dare"] = {"voxel_mm": voxel_mm, "radius_mm": voxel_mm}
    if "plus" in own:
        own["plus"] = {"voxel_mm": voxel_mm, "grid": "lattice"}
    for key, value in (options or {}).items():
        method, _, option = key.partition(".")
        if method not in own or not option:
            raise DareError(f"{key} names none of the methods compared.\nWrite it as in dare.radius_mm=0.25.")
        if option == "voxel_mm" and method in ("dare", "plus"):
            raise DareError("Methods dare and plus share one grid. Set it with --voxel-mm.")
        own[method][option] = value
    if not own:
        raise DareError(f"Name at least one method from {', '.join(METHODS)}.")
    for method, chosen in own.items():
        model_of(method).DEFAULTS.changed(chosen)
    sizes_mm = [float(f"{voxel_mm * factor:.3g}") for factor in _COARSER if "plus" in own]
    coarser = [Entry(f"plus {size:g} mm", "plus", own["plus"] | {"voxel_mm": size}) for size in sizes_mm]
    return [Entry(method, method, chosen) for method, chosen in own.items()] + coarser


@dataclass(frozen=True, kw_only=True)
class Run:
    """What one method cost, and where its previews are kept."""

    entry: Entry
    settings: Settings
    device: str
    build_s: float
    model_bytes: int
    reslice_ms: Floats
    reslice_ms_by_radius: dict[float, Floats]
    previews: list[Array]


class Comparison:
    """Runs the entries one after another, so that only one is in memory at a time."""

    def __init__(self, trial: Trial, entries: Sequence[Entry], *, device: str = "auto", timed_poses: int = 100) -> None:
        self.trial = trial
        self.runs: list[Run] = []
        self.not_run: dict[str, str] = {}
        """For each entry that could not be built, why."""
        self._store = FrameStore(available_bytes() // 8)
        for entry in entries:
            Entry(entry.name, entry.method, {}).build(Exam(), device).warm_up()  # No timing includes compiling.
            try:
                self.runs.append(self._run(entry, device, timed_poses))
            except DareError as error:
                self.not_run[entry.name] = str(error)
        if not self.runs:
            raise DareError(next(iter(self.not_run.values())))
        count = len(trial.truth)
        self.scores: Floats = np.array(list(progress.track(in_parallel(self._score, range(count)), "Scoring", count)))
        """Indexed by frame, run, region and metric. NaN only for a common region that is too small."""

    def preview(self, run: Run, frame: int) -> tuple[Pixels, Mask]:
        image, covered = self._store.read(run.previews[frame], self.trial.truth.segment(frame).shape)
        return image, covered.view(bool)

    def _run(self, entry: Entry, device: str, timed_poses: int) -> Run:
        trial, count = self.trial, len(self.trial.truth)
        start = time.perf_counter()
        volume = entry.build(trial.exam, device)
        build_s = time.perf_counter() - start
        frames = progress.track(range(count), f"Reslicing with {entry.name}", count)
        previews = [self._store.keep(np.array(trial.preview(volume, frame), np.uint8), None) for frame in frames]
        timed = np.unique(np.linspace(0, count - 1, timed_poses).round().astype(int)).tolist()
        radii_mm = RADII_MM if "radius_mm" in volume.settings.PER_RESLICE else ()
        return Run(
            entry=entry,
            settings=volume.settings,
            device=volume.device,
            build_s=build_s,
            model_bytes=volume.model.nbytes,
            reslice_ms=self._times_ms(volume, timed),
            reslice_ms_by_radius={radius: self._times_ms(volume, timed, radius_mm=radius) for radius in radii_mm},
            previews=previews,
        )

    def _times_ms(self, volume: Volume, frames: list[int], **options: float) -> Floats:
        truth, times_ms = self.trial.truth, []
        for frame in progress.track(frames, f"Timing {volume.method}", len(frames)):
            pose, shape = truth.image_to_world[frame], truth.segment(frame).shape
            start = time.perf_counter()
            volume.reslice(pose, shape, **options)
            times_ms.append(1e3 * (time.perf_counter() - start))
        return np.array(times_ms)

    def _score(self, frame: int) -> Floats:
        truth, picture = self.trial.truth.frame(frame), self.trial.truth.segment(frame).mask
        previews = [self.preview(run, frame) for run in self.runs]
        common = np.logical_and.reduce([covered for _, covered in previews])
        scored = [score_regions(image, truth, covered, [picture, common]) for image, covered in previews]
        scores = np.array([[astuple(region) for region in regions] for regions in scored])
        share = common.sum() / (truth.size if picture is None else picture.sum())
        # Every method covers all of the common region, so its coverage is its share of the picture.
        scores[:, 1, METRICS.index("coverage")] = share
        if share < LEAST_COMMON:
            scores[:, 1] = np.nan
        return scores
