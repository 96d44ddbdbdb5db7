"""Calibration recordings, from any files that `read_sweep` takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dare.arrays import Array, Floats, Mask, Pixels, Shape
from dare.calibration.nwires import NWires
from dare.calibration.probe import Sightings, sight_wires
from dare.calibration.spots import find_wires
from dare.calibration.time_offset import TankRecording
from dare.errors import DareError
from dare.io.footage import Footage
from dare.io.frames import Frames
from dare.io.masking import choose_picture
from dare.io.options import ReadOptions, flag
from dare.io.placing import Tracking
from dare.io.readers import open_footage
from dare.io.recording import pose_sources, timed, track_frames
from dare.output import PathLike
from dare.plus_config import PlusConfig, read_config
from dare.tracking.transforms import Link, capitalised, find_chain, name_of, routes_from

_PLACING_OPTIONS = ("calibration", "pixel_mm", "probe_width_mm", "image_frame")


class FrameNames(NamedTuple):
    """What a config calls the coordinate frames of a probe calibration."""

    image: str
    probe: str
    phantom: str

    @classmethod
    def of(cls, config: PlusConfig) -> "FrameNames":
        algorithm = config.top.child("vtkPlusProbeCalibrationAlgo")
        return cls(
            *(algorithm.coordinate_frame(f"{name}CoordinateFrame", name) for name in ("Image", "Probe", "Phantom"))
        )


def read_wires(path: PathLike, config: PathLike, **reading: object) -> Sightings:
    """Find the config's N-wire phantom in a recording. `reading` takes the options of `read_sweep`."""
    return wires_in(path, ReadOptions.checked({"config": config, **reading}))


def phantom_config(options: ReadOptions) -> PlusConfig:
    if options.config is None:
        raise DareError("Pass the PLUS config that holds the phantom's wiring and registration, with --config.")
    return read_config(options.config)


def wires_in(path: PathLike, options: ReadOptions) -> Sightings:
    settings = phantom_config(options)
    wires, names = NWires.from_config(settings), FrameNames.of(settings)
    footage, frames, tracking, _ = _open(path, options, settings)
    if tracking.named and capitalised(options.tool or names.probe) != names.probe:
        raise DareError(
            f"{settings.path.name} calibrates {names.probe}, not {options.tool}.\n"
            "Set ProbeCoordinateFrame in its vtkPlusProbeCalibrationAlgo element."
        )
    # An earlier calibration must have no part in the new one.
    links = settings.transforms | tracking.transforms
    chain = find_chain({link: links[link] for link in links if names.image not in link}, names.phantom, names.probe)
    if not chain.links.keys() & tracking.transforms.keys():
        raise DareError(f"{tracking.name} does not track the probe: {chain} comes from the config alone.")
    track = chain.track
    used = _with_image(footage, track.valid & np.isfinite(track.matrices).all(axis=(1, 2)))
    if not used.size:
        raise DareError(f"No frame of {footage.path.name} has an image and every link of {chain} valid.")
    clip = _segmentation_clip(settings, frames.shape[1:])
    frames = _without_overlay(frames.select(used).mapped(lambda piece: piece * clip), wires)
    return sight_wires(_EachFrame(frames), track.matrices[used], wires)


def read_tank(path: PathLike, **reading: object) -> TankRecording:
    """A water-tank recording. `reading` takes the options of `read_sweep`; its `time_offset_s` is a first guess."""
    return tank_in(path, ReadOptions.checked(reading))


def tank_in(path: PathLike, options: ReadOptions) -> TankRecording:
    footage, frames, tracking, times_s = _open(
        path, options, None if options.config is None else read_config(options.config)
    )
    if times_s is None:
        raise DareError(f"{footage.path.name} has no times.\nPass --frame-times or --frame-rate-hz.")
    # A video that was paired with its poses one to one took their times, so its own clock differs by that much more.
    taken_s = 0.0 if footage.timestamps_s is None else float(np.nanmedian(times_s - footage.timestamps_s))
    used = _with_image(footage, np.isfinite(times_s))
    return TankRecording(
        frames=_EachFrame(frames.select(used)),
        frame_times_s=times_s[used],
        probe_to_tank=find_chain(tracking.transforms, *_probe_link(tracking, options)).track,
        tracker_times_s=times_s,
        applied_offset_s=taken_s + (options.time_offset_s or 0),
    )


def _open(
    path: PathLike, options: ReadOptions, config: PlusConfig | None
) -> tuple[Footage, Frames, Tracking, Floats | None]:
    """The footage, its frames within any mask that the user gave, and the transforms and the time of each."""
    if given := [name for name in _PLACING_OPTIONS if getattr(options, name) is not None]:
        raise DareError(f"{flag(given[0])} has no part in calibration, which needs only the tracker's poses.")
    footage = timed(open_footage(Path(path), options), options)
    if (frames := footage.frames) is None:
        raise DareError(f"{footage.path.name} holds no images.\nName the video, and pass this file with --poses.")
    tracking, times_s, _ = track_frames(footage, pose_sources(footage, options), options)
    # An image of water gives no outline to find a picture area by, so only a mask that was asked for is used.
    if not (isinstance(options.mask_choice, str) and options.mask_choice == "auto"):
        mask = choose_picture(frames, footage, config, options.mask).mask
        frames = frames if mask is None else frames.mapped(lambda piece: piece * mask)
    return footage, frames, tracking, times_s


def _without_overlay(frames: Frames, wires: NWires) -> Frames:
    """Burnt-in text can outshine the wires, and never moves. But a side wire may hardly move either, so try both."""
    sample = frames.sample(12).read()
    overlay = sample.min(axis=0)
    plain, cleared = (sum(find_wires(frame, wires) is not None for frame in s) for s in (sample, sample - overlay))
    return frames if cleared <= plain else frames.mapped(lambda piece: np.maximum(piece, overlay) - overlay)


def _with_image(footage: Footage, wanted: Mask) -> Array:
    return np.flatnonzero(wanted if footage.image_valid is None else wanted & footage.image_valid)


def _probe_link(tracking: Tracking, options: ReadOptions) -> Link:
    """The probe relative to the reference marker if that was in view, since the tracker may be nudged."""
    tool, reference = (options.tool, options.reference) if tracking.named else (None, None)
    if len(tracking.transforms) == 1 and not (tool or reference):
        return next(iter(tracking.transforms))
    probe = capitalised(tool or "Probe")
    reached = routes_from(
        {link: track for link, track in tracking.transforms.items() if track.valid.mean() > 0.3}, probe
    )
    for frame in [capitalised(reference)] if reference else ["Reference", "Tracker"]:
        if frame in reached and frame != probe:
            return probe, frame
    raise DareError(
        f"{tracking.name} has {', '.join(map(name_of, tracking.transforms))}, with too few valid poses of {probe} "
        f"in {reference or 'Reference or Tracker'}.\nName the probe's marker with --tool, and what stands still with "
        "--reference."
    )


@dataclass(frozen=True)
class _EachFrame:
    frames: Frames

    def __iter__(self) -> Iterator[Pixels]:
        return (frame for chunk in self.frames.stream().chunks() for frame in chunk)


def _segmentation_clip(config: PlusConfig, shape: Shape) -> Mask:
    """The part of the image in which the config has wires looked for."""
    clip = np.ones(shape, bool)
    if rectangle := config.top.child("Segmentation").clip_px():
        left, top, width, height = (max(number, 0) for number in rectangle)
        clip[:top] = clip[top + height :] = clip[:, :left] = clip[:, left + width :] = False
    return clip
