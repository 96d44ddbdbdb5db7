"""What a method is built from, and the frames that it must then predict without having seen them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from hashlib import blake2b

import numpy as np

from dare import progress
from dare.arrays import Array, Floats, Mask, Pixels, Shape
from dare.errors import DareError
from dare.evaluation import metrics
from dare.evaluation.baselines import Baselines
from dare.geometry import image_axes, pixel_size_mm
from dare.methods.plus.tiles import frame_corners_mm
from dare.store.exam import Exam
from dare.store.frames import copy_masked
from dare.store.snapshot import Snapshot
from dare.sweep import Sweep
from dare.view import View
from dare.volume import Volume

Sweeps = Exam | Sweep | Iterable[Sweep]
METRICS = ("ncc", "ssim", "sharpness", "coverage", "anatomy", "filled_ncc")
HELD_OUT = "held-out frames"
_SAME_SLICE_MM = 5
"""A frame goes over swept ground if the middle of another pass's frame lies in its picture, or this near to it."""
_MOST_REPEATS = 8
"""A grabber that outruns its scanner repeats a picture a few times. One that recurs more is of a featureless scene."""
_FILE_ROUNDING_MM = 1e-5, 1e-5, 0.02
"""Of a pose's step to the next column, its step to the next row, and its place."""


@dataclass(frozen=True, kw_only=True)
class Trial:
    exam: Exam
    """All that a method may see."""
    truth: Snapshot
    numbers: Array
    """Each truth frame's number in the sweep that it came from."""
    protocol: str

    @classmethod
    def second_sweep(cls, built_from: Sweeps, truth: Sweeps) -> "Trial":
        """The paper's protocol. A frame that is in both is left out of the build."""
        exam, targets = _as_exam(built_from), _as_exam(truth).snapshot
        if len(targets) == 0:
            raise DareError("The ground truth has no frame.")
        repeated = _also_in(exam.snapshot, targets)
        if repeated.all():
            raise DareError(
                "Every frame to build from is also ground truth, which would score memory and not reslicing.\n"
                "Give a different sweep as --truth, or use --hold-out-every."
            )
        exam = _without(exam.snapshot, repeated) if repeated.any() else exam
        return cls(exam=exam, truth=targets, numbers=_numbers(targets), protocol="second sweep")

    @classmethod
    def held_out(cls, sweeps: Sweeps, frames: Iterable[int]) -> "Trial":
        """Build from all but these frames, numbered from 0 through all the sweeps. Unusable ones are not scored."""
        whole, listed = _as_exam(sweeps).snapshot, sorted(set(frames))
        recorded = whole.as_recorded
        if outside := [number for number in listed if not 0 <= number < len(recorded)]:
            raise DareError(f"Frame {outside[0]} cannot be held out: the frames are numbered 0 to {len(recorded) - 1}.")
        held = np.isin(whole.stored_as, recorded.stored_as[listed])
        truth = whole.select(held)
        if len(truth) == 0 or (left_out := _also_in(whole, truth)).all():
            lacking = "build from" if len(truth) else "score"
            raise DareError(f"Holding out {len(truth)} of {len(whole)} usable frames leaves nothing to {lacking}.")
        exam, numbers = _without(whole, left_out), _numbers(whole)[held]
        return cls(exam=exam, truth=truth, numbers=numbers, protocol=HELD_OUT)

    @classmethod
    def another_pass(cls, sweeps: Sweeps, pass_id: int) -> "Trial":
        """Build from all passes but this one."""
        exam = _as_exam(sweeps)
        pass_of = exam.snapshot.as_recorded.pass_of
        if pass_id not in pass_of:
            raise DareError(f"There is no pass {pass_id}. The passes are {', '.join(map(str, np.unique(pass_of)))}.")
        return replace(cls.held_out(exam, np.flatnonzero(pass_of == pass_id).tolist()), protocol="another pass")

    @cached_property
    def baselines(self) -> Baselines:
        return Baselines(self.exam.snapshot, self.truth)

    def some_frames(self, most: int) -> list[int]:
        """Truth frames, evenly spread."""
        stretches = np.array_split(np.arange(len(self.truth)), min(most, len(self.truth)))
        return [int(stretch[len(stretch) // 2]) for stretch in stretches]

    def thinned(self, most: int) -> "Trial":
        """The same build, with only some of the truth frames."""
        frames = self.some_frames(most)
        return replace(self, truth=self.truth.select(frames), numbers=self.numbers[frames])

    def view(self, volume: Volume, index: int, **options: float) -> View:
        segment = self.truth.segment(index)
        return volume.reslice(self.truth.image_to_world[index], segment.shape, probe=segment.probe, **options)

    def preview(self, volume: Volume, index: int, **options: float) -> tuple[Pixels, Mask]:
        """(image, covered) at the pose of a truth frame, blank where that frame has no picture."""
        view, picture = self.view(volume, index, **options), self.picture(index)
        return view.image * picture, view.covered & picture

    def picture(self, index: int) -> Mask:
        """Where a truth frame has a picture."""
        segment = self.truth.segment(index)
        return np.ones(segment.shape, bool) if segment.mask is None else segment.mask

    def scores(self, index: int, image: Array, covered: Mask, region: Mask | None = None) -> Floats:
        """The `METRICS` of an image against a truth frame, by default over its whole picture."""
        region = self.picture(index) if region is None else region
        truth, mean_frame = self.truth.frame(index), self.baselines.mean_frame(index) * self.picture(index)
        filled, pixel_mm = metrics.filled(image, covered, mean_frame), pixel_size_mm(self.truth.image_to_world[index])
        scores = asdict(metrics.score(image, truth, covered, region)) | {
            "anatomy": metrics.anatomy(filled, truth, mean_frame, pixel_mm, region),
            "filled_ncc": metrics.ncc(filled, truth, region),
        }
        return np.array([scores[metric] for metric in METRICS])

    def baseline_scores(self, baseline: str, index: int) -> Floats:
        picture = self.picture(index)
        return self.scores(index, self.baselines.image(baseline, index) * picture, picture)

    def median_scores(self, volume: Volume) -> dict[str, float]:
        return medians([self.scores(frame, *self.preview(volume, frame)) for frame in range(len(self.truth))])

    def aspect(self, index: int) -> float:
        """A truth frame's width over its height, in mm."""
        width_mm, height_mm = pixel_size_mm(self.truth.image_to_world[index]) * self.truth.segment(index).shape[::-1]
        return float(width_mm / height_mm)


def medians(scores: Floats | list[Floats]) -> dict[str, float]:
    """Each metric's median over the frames."""
    return dict(zip(METRICS, np.median(scores, axis=0).tolist(), strict=True))


def pass_to_predict(snapshot: Snapshot) -> int | None:
    """Of the passes that go over ground that others swept, the one that lies nearest to them."""
    from scipy.spatial import KDTree

    corners_mm, normals = frame_corners_mm(snapshot), image_axes(snapshot.image_to_world)[:, :, 2]
    middles_mm, widths_mm = corners_mm.mean(axis=1), np.linalg.norm(corners_mm[:, 1] - corners_mm[:, 0], axis=1)
    passes, apart_mm = np.unique(snapshot.pass_of).tolist(), {}
    for pass_id in passes if len(passes) > 1 else []:
        own = snapshot.pass_of == pass_id
        distances_mm, nearest = KDTree(middles_mm[~own]).query(middles_mm[own])
        off_plane_mm = np.abs(np.vecdot(middles_mm[~own][nearest] - middles_mm[own], normals[own]))
        if np.mean((off_plane_mm <= _SAME_SLICE_MM) & (distances_mm <= widths_mm[own] / 2)) > 0.5:
            apart_mm[pass_id] = np.median(distances_mm)
    return min(apart_mm, key=apart_mm.__getitem__, default=None)


def _as_exam(sweeps: Sweeps) -> Exam:
    if isinstance(sweeps, Exam):
        return sweeps
    exam = Exam()
    for sweep in [sweeps] if isinstance(sweeps, Sweep) else sweeps:
        exam.append(sweep)
    return exam


def _numbers(snapshot: Snapshot) -> Array:
    recorded = snapshot.as_recorded
    in_segment = np.arange(len(recorded)) - np.searchsorted(recorded.segment_of, recorded.segment_of)
    numbers: Array = in_segment[np.isin(recorded.stored_as, snapshot.stored_as)]
    return numbers


def _also_in(snapshot: Snapshot, truth: Snapshot) -> Mask:
    """Which frames are truth frames: the same picture, at the same pose or as a frame grabber repeats one."""
    masks: dict[Shape, Mask] = {}
    for segment, _, _ in (*snapshot.runs(), *truth.runs()):
        if segment.mask is not None:
            masks[segment.shape] = segment.mask & masks.get(segment.shape, True)

    def showing(frames: Snapshot) -> dict[bytes, list[int]]:
        shown = defaultdict(list)
        for index in progress.track(range(len(frames)), "Setting the ground truth aside", len(frames)):
            shown[picture_digest(frames.frame(index), masks.get(frames.segment(index).shape))].append(index)
        return shown

    ours, repeated = showing(snapshot), np.zeros(len(snapshot), bool)
    for picture, indexes in showing(truth).items():
        twins = ours[picture]
        if len(twins) <= _MOST_REPEATS:
            repeated[twins] = True
        else:
            poses = snapshot.image_to_world[twins][:, :3, [0, 1, 3]]
            for pose in truth.image_to_world[indexes][:, :3, [0, 1, 3]]:
                repeated[twins] |= (np.abs(poses - pose) <= _FILE_ROUNDING_MM).all(axis=(1, 2))
    return repeated


def picture_digest(image: Pixels, mask: Mask | None) -> bytes:
    return blake2b(copy_masked(image, mask).data).digest()


def _without(snapshot: Snapshot, left_out: Mask) -> Exam:
    """A copy that never held these frames. Passes stay as they were."""
    exam, last_pass = Exam(), None
    for (segment, start, stop), sweep in zip(snapshot.runs(), snapshot.sweeps(), strict=True):
        if not left_out[start:stop].all():
            exam.append(sweep.select(~left_out[start:stop]), continues=segment.pass_id == last_pass)
            last_pass = segment.pass_id
    return exam
