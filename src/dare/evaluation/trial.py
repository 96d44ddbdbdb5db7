"""What a method is built from, and the frames that it must then predict without having seen them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from hashlib import blake2b
from pathlib import Path

import numpy as np

from dare import progress
from dare.arrays import Array, Mask, Pixels, Shape
from dare.errors import DareError
from dare.geometry import pixel_size_mm
from dare.store.exam import Exam
from dare.store.frames import copy_masked
from dare.store.snapshot import Snapshot
from dare.sweep import Sweep
from dare.volume import Volume

Sweeps = Exam | Sweep | Iterable[Sweep]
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
        """Build from all but these frames, which are numbered from 0 through all the sweeps."""
        whole, held = _as_exam(sweeps).snapshot, sorted(set(frames))
        if outside := [number for number in held if not 0 <= number < len(whole)]:
            raise DareError(f"Frame {outside[0]} cannot be held out: the frames are numbered 0 to {len(whole) - 1}.")
        columns = ("image_to_world", "timestamps_s", "segment_of", "stored_as")
        truth = replace(whole, lineage=object(), **{name: getattr(whole, name)[held] for name in columns})
        if not held or (left_out := _also_in(whole, truth)).all():
            raise DareError(
                f"Holding out {len(held)} of {len(whole)} frames leaves nothing to {'build from' if held else 'score'}."
            )
        exam, numbers = _without(whole, left_out), _numbers(whole)[held]
        return cls(exam=exam, truth=truth, numbers=numbers, protocol="held-out frames")

    def preview(self, volume: Volume, index: int, **options: float) -> tuple[Pixels, Mask]:
        """(image, covered) at the pose of a truth frame, blank where that frame has no picture."""
        segment = self.truth.segment(index)
        view = volume.reslice(self.truth.image_to_world[index], segment.shape, **options)
        if segment.mask is None:
            return view.image, view.covered
        return view.image * segment.mask, view.covered & segment.mask

    def aspect(self, index: int) -> float:
        """A truth frame's width over its height, in mm."""
        width_mm, height_mm = pixel_size_mm(self.truth.image_to_world[index]) * self.truth.segment(index).shape[::-1]
        return float(width_mm / height_mm)


def frames_listed(path: Path, snapshot: Snapshot, folders: list[Path]) -> list[int]:
    """The frames that a text file names, one on each line: a number, or an image beside the list or in `folders`."""
    from dare.io.formats.image_folder import read_image

    numbers: list[int] = []
    images: dict[str, Pixels] = {}
    for line in filter(None, map(str.strip, path.read_text("utf-8-sig", "replace").splitlines())):
        if line.isdecimal():
            numbers.append(int(line))
        elif not line.startswith("#"):
            places = [folder / line.replace("\\", "/") for folder in (path.parent, *folders)]
            if not (found := {place.resolve() for place in places if place.is_file()}):
                raise DareError(f"{path.name} lists {line[:80]!r}, which is neither a frame's number nor an image.")
            if len(found) > 1:
                raise DareError(f"{path.name} lists {line!r}, which is in {len(found)} folders.\nAdd the folder.")
            images[line] = read_image(found.pop())
    return numbers + _frames_showing(images, snapshot)


def _frames_showing(images: dict[str, Pixels], snapshot: Snapshot) -> list[int]:
    # A sweep keeps no file names and drops untracked frames, so an image is known by its pixels.
    frames: dict[str, list[int]] = {name: [] for name in images}
    for segment, start, stop in snapshot.runs() if images else []:
        shown: dict[bytes, list[int]] = {}
        for index in range(start, stop):
            shown.setdefault(_digest(snapshot.frame(index), None), []).append(index)
        for name, image in images.items():
            if image.shape == segment.shape and image.dtype == np.uint8:
                frames[name] += shown.get(_digest(image, segment.mask), [])
    if missing := [name for name, found in frames.items() if not found]:
        raise DareError(f"{missing[0]} is to be held out, but no input has it as a tracked frame.\nList it by number.")
    return [index for found in frames.values() for index in found]


def _as_exam(sweeps: Sweeps) -> Exam:
    if isinstance(sweeps, Exam):
        return sweeps
    exam = Exam()
    for sweep in [sweeps] if isinstance(sweeps, Sweep) else sweeps:
        exam.append(sweep)
    return exam


def _numbers(snapshot: Snapshot) -> Array:
    numbers: Array = np.arange(len(snapshot)) - np.searchsorted(snapshot.segment_of, snapshot.segment_of)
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
            shown[_digest(frames.frame(index), masks.get(frames.segment(index).shape))].append(index)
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


def _digest(image: Pixels, mask: Mask | None) -> bytes:
    return blake2b(copy_masked(image, mask).data).digest()


def _without(snapshot: Snapshot, left_out: Mask) -> Exam:
    """A copy that never held these frames. Passes stay as they were."""
    exam, last_pass = Exam(), None
    for (segment, start, stop), sweep in zip(snapshot.runs(), snapshot.sweeps(), strict=True):
        if not left_out[start:stop].all():
            exam.append(sweep.select(~left_out[start:stop]), continues=segment.pass_id == last_pass)
            last_pass = segment.pass_id
    return exam
