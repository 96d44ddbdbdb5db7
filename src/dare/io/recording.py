"""Putting frames, poses, calibration and picture area together as a sweep."""

import logging
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dare.arrays import Array, Floats, Mask, Shape
from dare.errors import DareError
from dare.io.footage import Footage
from dare.io.frames import Frames
from dare.io.given import config_of, images_of, join_poses, setup_of
from dare.io.masking import choose_picture
from dare.io.options import ReadOptions
from dare.io.readers import open_footage, open_poses
from dare.io.tables.pose_table import read_frame_times
from dare.memory import available_bytes
from dare.output import PathLike
from dare.picture.area import Picture
from dare.picture.judge import FrameJudge, count_unusable, marked
from dare.sweep import Sweep
from dare.tracking.given import Images, Measured
from dare.tracking.placing import place
from dare.tracking.plausibility import checked_track
from dare.tracking.transforms import ABSENT, Chain, Track, name_of
from dare.tracking.wrong_poses import wrong_poses

log = logging.getLogger("dare.io")

READ_AT_ONCE_BYTES = 512_000_000


@dataclass(frozen=True, kw_only=True)
class Recording:
    """A sweep, and how it came about."""

    sweep: Sweep
    footage: Footage
    chain: Chain
    joined_by: str | None
    """How separate poses were matched to the frames."""
    left_out: dict[str, int]
    """The number of frames that were not used, by reason."""
    picture: Picture
    doubts: tuple[str, ...]


def read_sweep(path: PathLike, **options: object) -> Sweep:
    """Read one pass from a PLUS or Slicer sequence, an image folder, a video, a DICOM cine, .npy, .npz or .h5.

    The usual options are `config` (a PLUS device-set XML), `poses` (a table or tracker file), `calibration` (a 4x4
    ImageToProbe) or `pixel_mm`, and `mask`: "auto" finds the picture area, "config" takes only the config's clip
    rectangle and fan, None keeps every pixel, and an image or array is used as it is. docs/inputs.md lists all.

    Frames without a valid pose are left out. What was left out or assumed is logged, and kept in `Sweep.notes`.
    A recording above 512 MB stays on disk: see `Sweep.chunks`.
    """
    return read_recording(path, ReadOptions.checked(options)).sweep


def read_recording(
    path: PathLike, options: ReadOptions, at_once_bytes: int | None = None, *, quiet: bool = False
) -> Recording:
    config, footage = config_of(options), open_frames(path, options)
    assert footage.frames is not None
    joined, images = join_poses(footage, options), images_of(footage)
    placement = place(images, joined.measured, setup_of(options, config))

    def label(index: int) -> str:
        return f"frame {index} of {footage.path.name}" + (f" ({footage.names[index]})" if footage.names else "")

    asked = frames_asked_for(footage, joined.timestamps_s, options)
    track = checked_track(placement, images, joined.measured, asked, label, options.skip_bad)
    kept, left_out = _with_valid_pose(footage.path, placement.chain, track, asked, footage.image_valid)
    if footage.names and joined.timestamps_s is not None:
        kept = kept[np.argsort(joined.timestamps_s[kept], kind="stable")]
    markers = np.broadcast_to(placement.chain.links[placement.marker].matrices, track.matrices.shape)
    decode, times_s = footage.frames.select(kept).decode, _without_holes(joined.timestamps_s, kept)
    wrong = wrong_poses(decode, images.shape, track.matrices[kept], markers[kept], times_s)
    kept = np.delete(kept, list(wrong))
    left_out |= Counter(wrong.values())

    limit = min(READ_AT_ONCE_BYTES, available_bytes() // 4) if at_once_bytes is None else at_once_bytes
    frames = footage.frames.select(kept)
    pixels = frames.read() if math.prod(frames.shape) <= limit else None
    picture = choose_picture(frames if pixels is None else Frames.of(pixels), footage, config, options.mask_choice)
    doubts = joined.doubts + placement.notes
    sweep = Sweep(
        frames.stream() if pixels is None else pixels,
        track.matrices[kept],
        _without_holes(joined.timestamps_s, kept),
        picture.mask,
        probe=picture.probe,
        name=_name(footage),
        values={name: numbers[kept] for name, numbers in joined.values.items()},
    )
    sweep = marked(sweep, FrameJudge().add(sweep))
    unusable = [f"Previews leave out {_by_reason(counts)}."] if (counts := count_unusable(sweep)) else []
    sweep.notes = (*_losses(left_out, int(asked.sum()), "frames"), *unusable, *doubts)
    if not quiet:
        announce(footage.path, sweep.notes)
    return Recording(
        sweep=sweep,
        footage=footage,
        chain=placement.chain,
        joined_by=joined.by,
        left_out=left_out,
        picture=picture,
        doubts=doubts,
    )


def read_poses(path: PathLike, *, shape: Shape = (1, 1), **options: object) -> Floats:
    """The `image_to_world` of each row of a pose table, for images of `shape`. The options are `read_sweep`'s."""
    return read_pose_rows(Path(path), shape, ReadOptions.checked(options))


def read_pose_rows(path: Path, shape: Shape, options: ReadOptions) -> Floats:
    poses = open_poses(path, options)
    images = Images(name=path.name, count=len(poses), shape=shape)
    measured = Measured(
        name=poses.name,
        transforms=poses.transforms,
        named=poses.named,
        places_pixels=poses.is_matrix_list,
        unit_mm=poses.unit_mm or 1.0,
    )
    placement, asked = place(images, measured, setup_of(options, config_of(options))), np.ones(len(poses), bool)
    track = checked_track(
        placement, images, measured, asked, lambda row: f"row {row + 1} of {poses.name}", options.skip_bad
    )
    kept, left_out = _with_valid_pose(path, placement.chain, track, asked)
    announce(path, [*_losses(left_out, len(poses), "rows"), *placement.notes])
    return track.matrices[kept]


def announce(path: Path, notes: Iterable[str]) -> None:
    """Log what was assumed or dropped. Unless a program sets up logging, Python shows it on standard error."""
    for note in notes:
        log.warning("%s: %s", path.resolve().name, note)


def open_frames(path: PathLike, options: ReadOptions) -> Footage:
    """Footage that has frames, with the times that the options give it."""
    footage = open_footage(Path(path), options)
    if footage.frames is None:
        raise DareError(
            f"{footage.path.name} is a tracker-only file: it has {footage.count} poses, and holds no images.\n"
            "Name the video recording, and pass this file with --poses."
        )
    if options.frame_times is not None:
        times_s = read_frame_times(options.frame_times, options)
        if len(times_s) != footage.count:
            raise DareError(
                f"{footage.path.name} has {footage.count} frames, and --frame-times has {len(times_s)} times."
            )
        return replace(footage, timestamps_s=times_s, own_clock=False)
    if options.frame_rate_hz is not None:
        return replace(footage, timestamps_s=np.arange(footage.count) / options.frame_rate_hz, own_clock=True)
    return footage


def frames_asked_for(footage: Footage, times_s: Floats | None, options: ReadOptions) -> Mask:
    """For each frame, whether it is within the ranges that the options give."""
    asked, holds = np.ones(footage.count, bool), f"{footage.count:,} frames"
    if options.frame_range:
        asked &= options.frame_range.holds(np.arange(footage.count))
    if options.time_range_s:
        if (times_s := _without_holes(times_s, np.arange(footage.count))) is None:
            raise DareError(f"--time-range-s needs times, and {footage.path.name} has none.\nPass --frame-range.")
        asked &= options.time_range_s.holds(np.round(times_s - times_s.min(), 6))
        holds += f" in {np.ptp(times_s):.3f} s"
    if not asked.any():
        raise DareError(f"{footage.path.name} has {holds}, and none is in the range that was asked for.")
    return asked


def _name(footage: Footage) -> str:
    # A scanner may name a DICOM file after the patient.
    return footage.kind if footage.kind == "DICOM cine" else footage.path.resolve().name


def _with_valid_pose(
    path: Path, chain: Chain, track: Track, asked: Mask, image_valid: Mask | None = None
) -> tuple[Array, dict[str, int]]:
    """Which of the frames that were asked for to keep, and how many were left out for each reason."""
    reasons = np.where(track.valid, "", "a faulty pose").astype(object)
    for link, each in chain.links.items():
        status = np.broadcast_to(each.status, len(track))
        for word in np.unique(each.status[~each.valid]):
            reasons[status == word] = (
                f"no {name_of(link)}" if word == ABSENT else f"{name_of(link)} {word or 'without a status'}"
            )
    if image_valid is not None:
        reasons[~image_valid] = "an invalid image"
    left_out = dict(Counter(reasons[asked & (reasons != "")].tolist()).most_common())
    if not (kept := np.flatnonzero(asked & (reasons == ""))).size:
        advice = "Check that the tracker saw the probe, and that frames and poses are of the same time."
        if next(iter(left_out)).startswith("ReferenceToTracker"):
            advice = "If the patient did not move, pass --reference Tracker."
        raise DareError(f"{path.name} has no valid frame: {_by_reason(left_out)}.\n{advice}")
    return kept, left_out


def _by_reason(left_out: dict[str, int]) -> str:
    return ", ".join(f"{count:,} with {reason}" for reason, count in left_out.items())


def _losses(left_out: dict[str, int], count: int, kind: str) -> list[str]:
    return [f"Of {count:,} {kind}, left out {_by_reason(left_out)}."] if left_out else []


def _without_holes(times_s: Floats | None, kept: Array) -> Floats | None:
    """The kept frames' times. One that lacks its own takes it from its neighbours."""
    if times_s is None or not (known := np.flatnonzero(np.isfinite(times_s))).size:
        return None
    return np.asarray(np.interp(kept, known, times_s[known]))
