"""Putting frames, poses, calibration and picture area together as a sweep."""

import logging
import math
from collections import Counter
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from dare.arrays import Array, Floats
from dare.errors import DareError
from dare.io.footage import Footage
from dare.io.frames import Frames
from dare.io.masking import choose_picture
from dare.io.matching import match_poses
from dare.io.options import LENGTHS_MM, ReadOptions
from dare.io.placing import Tracking, image_chain
from dare.io.plausibility import checked_track, refuse_centimetres
from dare.io.poses import Poses, without_placeholders
from dare.io.readers import file_beside, open_footage, open_poses
from dare.io.tables.pose_table import read_frame_times
from dare.memory import available_bytes
from dare.output import PathLike
from dare.picture.area import Picture
from dare.plus_config import PlusConfig, read_config
from dare.sweep import Sweep
from dare.tracking.timing import track_at
from dare.tracking.transforms import ABSENT, Chain, Link, Track, name_of

log = logging.getLogger("dare.io")

READ_AT_ONCE_BYTES = 512_000_000
_POSE_NAMES = ("poses.csv", "poses.tsv", "poses.txt", "poses.npy")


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


def read_sweep(path: PathLike, **options: Any) -> Sweep:
    """Read one pass from a PLUS or Slicer sequence, an image folder, a video, a DICOM cine, .npy, .npz or .h5.

    The usual options are `config` (a PLUS device-set XML), `poses` (a table or tracker file), `calibration` (a 4x4
    ImageToProbe) or `pixel_mm`, and `mask`: "auto" finds the picture area, "config" takes only the config's clip
    rectangle and fan, None keeps every pixel, and an image or array is used as it is. docs/inputs.md lists all.

    Frames without a valid pose are left out. A recording above 512 MB stays on disk: see `Sweep.chunks`.
    """
    sweep = read_recording(path, ReadOptions.checked(options)).sweep
    for note in sweep.notes:
        log.warning("%s: %s", sweep.name, note)
    return sweep


def read_recording(path: PathLike, options: ReadOptions, at_once_bytes: int | None = None) -> Recording:
    config = None if options.config is None else read_config(options.config)
    footage = timed(open_footage(Path(path), options), options)
    if footage.frames is None:
        raise DareError(
            f"{footage.path.name} is a tracker-only file: it has {footage.count} poses and no images.\n"
            "Name the video recording, and pass this file with --poses."
        )
    sources = pose_sources(footage, options)
    tracking, times_s, joined_by = track_frames(footage, sources, options)
    chain = image_chain(footage, tracking, config, options)

    def label(index: int) -> str:
        return f"frame {index} of {footage.path.name}" + (f" ({footage.names[index]})" if footage.names else "")

    track = checked_track(chain, tracking, footage.count, footage.frames.shape[1:], label, options.skip_bad)
    kept, left_out = _usable(footage, chain, track)
    refuse_centimetres(chain, tracking, track.matrices[kept], footage.frames.shape[1:])
    if footage.names and times_s is not None:
        kept = kept[np.argsort(times_s[kept], kind="stable")]
    limit = min(READ_AT_ONCE_BYTES, available_bytes() // 4) if at_once_bytes is None else at_once_bytes
    frames = footage.frames.select(kept)
    pixels = frames.read() if math.prod(frames.shape) <= limit else None
    picture = choose_picture(frames if pixels is None else Frames.of(pixels), footage, config, options.mask_choice)
    sweep = Sweep(
        frames.stream() if pixels is None else pixels,
        track.matrices[kept],
        _without_holes(times_s, kept),
        picture.mask,
        probe=picture.probe,
        name=_name(footage),
    )
    doubts = footage.doubts + tuple(doubt for poses in sources for doubt in poses.doubts)
    if footage.pixel_mm and chain.frames[0] == "Pixel" and options.calibration is None and config is None:
        doubts += ("The poses are taken to place each frame's first pixel. If not, pass --calibration.",)
    dropped = ", ".join(f"{count:,} with {reason}" for reason, count in left_out.items())
    sweep.notes = (*[f"of {footage.count:,} frames, left out {dropped}."] * bool(dropped), *doubts)
    return Recording(
        sweep=sweep,
        footage=footage,
        chain=chain,
        joined_by=joined_by,
        left_out=left_out,
        picture=picture,
        doubts=doubts,
    )


def read_poses(path: PathLike, *, shape: tuple[int, int] = (1, 1), **options: Any) -> Floats:
    """The `image_to_world` of each row of a pose table, for images of `shape`. The options are `read_sweep`'s."""
    return read_pose_rows(path, shape, ReadOptions.checked(options))


def read_pose_rows(path: PathLike, shape: tuple[int, int], checked: ReadOptions) -> Floats:
    poses = open_poses(Path(path), checked)
    config: PlusConfig | None = None if checked.config is None else read_config(checked.config)
    blank = Frames((len(poses), *shape), lambda _: iter(()))
    footage = Footage(path=Path(path), kind="pose table", frames=blank, count=len(poses))
    tracking = Tracking(
        name=poses.name,
        transforms=poses.transforms,
        named=poses.named,
        places_pixels=_is_matrix_list(poses),
        unit_mm=poses.unit_mm,
    )
    chain = image_chain(footage, tracking, config, checked)
    track = checked_track(
        chain, tracking, len(poses), shape, lambda row: f"row {row + 1} of {poses.name}", checked.skip_bad
    )
    return track.matrices[_usable(footage, chain, track)[0]]


def _is_matrix_list(poses: Poses) -> bool:
    return poses.as_matrices and poses.files is not None


def _name(footage: Footage) -> str:
    # A scanner may name a DICOM file after the patient.
    return footage.kind if footage.kind == "DICOM cine" else footage.path.resolve().name


def timed(footage: Footage, options: ReadOptions) -> Footage:
    """The footage with the times that the options give it."""
    if options.frame_times is not None:
        times_s = read_frame_times(Path(options.frame_times), options)
        if len(times_s) != footage.count:
            raise DareError(
                f"{footage.path.name} has {footage.count} frames, and --frame-times has {len(times_s)} times."
            )
        return replace(footage, timestamps_s=times_s, own_clock=False)
    if options.frame_rate_hz is not None:
        return replace(footage, timestamps_s=np.arange(footage.count) / options.frame_rate_hz, own_clock=True)
    return footage


def pose_sources(footage: Footage, options: ReadOptions) -> list[Poses]:
    if options.poses:
        sources = [open_poses(source, options) for source in options.poses]
        if len(sources) > 1 and not all(poses.named for poses in sources):
            raise DareError(
                "A recording takes one pose table. Several --poses are for PLUS or Slicer tracker files whose "
                "transforms have names such as ProbeToTracker."
            )
        for one, other in combinations(sources, 2):
            if shared := one.transforms.keys() & other.transforms.keys():
                raise DareError(
                    f"{one.name} and {other.name} both hold {name_of(min(shared))}.\n"
                    "Pass only the one that belongs to this recording."
                )
        return sources
    if footage.poses or footage.transforms:
        return [footage.poses] if footage.poses else []
    own_table = footage.path.with_suffix(".csv") if footage.path.is_file() else None
    if table := own_table if own_table and own_table.is_file() else file_beside(footage, _POSE_NAMES):
        return [open_poses(table, options)]
    if footage.count == 1:
        picture = "one colour picture, such as a screenshot," if footage.colour else "one picture"
        raise DareError(f"{footage.path.name} is {picture} with no pose, and not a tracked sweep.")
    raise DareError(
        f"{footage.path.name} has {footage.count} frames and no poses.\n"
        "Pass the pose table or the tracker's recording with --poses."
    )


def track_frames(
    footage: Footage, sources: list[Poses], options: ReadOptions
) -> tuple[Tracking, Floats | None, str | None]:
    """The transforms at each frame, the frames' times, and how they were matched."""
    named = all(poses.named for poses in sources)
    transforms = _own_transforms(footage, options) if named else {}
    times_s, joined_by = footage.timestamps_s, None
    for poses in sources:
        match = match_poses(footage, replace(poses, transforms=without_placeholders(poses.transforms)), options)
        transforms, times_s, joined_by = (
            transforms | match.transforms,
            match.timestamps_s,
            f"{match.by}, from {poses.name}",
        )
    if named and options.length_unit:
        transforms = {link: _in_mm(link, track, LENGTHS_MM[options.length_unit]) for link, track in transforms.items()}
    tracking = Tracking(
        name=" with ".join(poses.name for poses in sources) or footage.path.name,
        transforms=transforms,
        named=named,
        places_pixels=footage.places_pixels or (not options.poses and any(map(_is_matrix_list, sources))),
        unit_mm=sources[0].unit_mm if sources else 1.0,
    )
    return tracking, times_s, joined_by


def _own_transforms(footage: Footage, options: ReadOptions) -> dict[Link, Track]:
    transforms = without_placeholders(footage.transforms)
    if not (options.time_offset_s and transforms) or options.poses:
        return transforms
    if footage.timestamps_s is None:
        raise DareError(f"--time-offset-s needs times, and {footage.path.name} has none.\nPass --frame-rate-hz.")
    times_s = footage.timestamps_s
    return {link: track_at(track, times_s, times_s + options.time_offset_s) for link, track in transforms.items()}


def _in_mm(link: Link, track: Track, unit_mm: float) -> Track:
    matrices = track.matrices.copy()
    matrices[:, :3, slice(None) if link[0] == "Image" else 3] *= unit_mm
    return Track(matrices, track.status)


def _usable(footage: Footage, chain: Chain, track: Track) -> tuple[Array, dict[str, int]]:
    """The frames to keep, and how many were left out for each reason."""
    reasons = np.where(track.valid, "", "a faulty pose").astype(object)
    for link, each in chain.links.items():
        status = np.broadcast_to(each.status, footage.count)
        for word in np.unique(each.status[~each.valid]):
            reasons[status == word] = (
                f"no {name_of(link)}" if word == ABSENT else f"{name_of(link)} {word or 'without a status'}"
            )
    if footage.image_valid is not None:
        reasons[~footage.image_valid] = "an invalid image"
    left_out = dict(Counter(reasons[reasons != ""].tolist()).most_common())
    if (reasons != "").all():
        causes = ", ".join(f"{count} with {reason}" for reason, count in left_out.items())
        advice = "Check that the tracker saw the probe, and that frames and poses are of the same time."
        if next(iter(left_out)).startswith("ReferenceToTracker"):
            advice = "If the patient did not move, pass --reference Tracker."
        raise DareError(f"{footage.path.name} has no valid frame: {causes}.\n{advice}")
    return np.flatnonzero(reasons == ""), left_out


def _without_holes(times_s: Floats | None, kept: Array) -> Floats | None:
    """The kept frames' times. One that lacks its own takes it from its neighbours."""
    if times_s is None or not (known := np.flatnonzero(np.isfinite(times_s))).size:
        return None
    return np.asarray(np.interp(kept, known, times_s[known]))
