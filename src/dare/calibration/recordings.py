"""Calibration recordings, from any files that `read_sweep` takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dare.arrays import Mask, Pixels, Shape
from dare.calibration.nwires import NWires
from dare.calibration.probe import Sightings, sight_wires
from dare.calibration.spots import find_wires
from dare.calibration.time_offset import TankRecording
from dare.errors import DareError
from dare.io.footage import Footage
from dare.io.frames import Frames
from dare.io.given import Joined, config_of, join_poses
from dare.io.masking import choose_picture
from dare.io.options import ReadOptions, flag
from dare.io.recording import announce, frames_asked_for, open_frames
from dare.output import PathLike
from dare.plus_config import PlusConfig, read_config
from dare.tracking.given import Measured
from dare.tracking.plausibility import rigid_links, rigidity_faults
from dare.tracking.transforms import Chain, Link, Track, capitalised, find_chain, name_of, routes_from
from dare.tracking.units import refuse_metres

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
    frames, footage, joined, usable = _open(path, options, settings)
    measured = joined.measured
    if measured.named and capitalised(options.tool or names.probe) != names.probe:
        raise DareError(
            f"{settings.path.name} calibrates {names.probe}, not {options.tool}.\n"
            "Set ProbeCoordinateFrame in its vtkPlusProbeCalibrationAlgo element."
        )
    # An earlier calibration must have no part in the new one.
    links = settings.transforms | measured.transforms
    chain = find_chain({link: links[link] for link in links if names.image not in link}, names.phantom, names.probe)
    if not chain.links.keys() & measured.transforms.keys():
        raise DareError(f"{measured.name} does not track the probe: {chain} comes from the config alone.")
    track = _plausible_track(chain)
    used = np.flatnonzero(usable & track.valid)
    if lost := int(usable.sum()) - len(used):
        announce(footage.path, [f"Of {usable.sum():,} frames, left out {lost:,} without a valid pose."])
    if not used.size:
        raise DareError(f"No frame of {footage.path.name} has an image and every link of {chain} valid.")
    clip = _segmentation_clip(settings, frames.shape[1:])
    frames = _without_overlay(frames.select(used).mapped(lambda piece: piece * clip), wires)
    return sight_wires(_EachFrame(frames), track.matrices[used], wires)


def read_tank(path: PathLike, **reading: object) -> TankRecording:
    """A water-tank recording. `reading` takes the options of `read_sweep`; its `time_offset_s` is a first guess."""
    return tank_in(path, ReadOptions.checked(reading))


def tank_in(path: PathLike, options: ReadOptions) -> TankRecording:
    frames, footage, joined, usable = _open(path, options, config_of(options))
    measured, times_s = joined.measured, joined.timestamps_s
    if times_s is None:
        raise DareError(f"{footage.path.name} has no times.\nPass --frame-times or --frame-rate-hz.")
    # A video that was paired with its poses one to one took their times, so its own clock differs by that much more.
    taken_s = 0.0 if footage.timestamps_s is None else float(np.nanmedian(times_s - footage.timestamps_s))
    used = np.flatnonzero(usable & np.isfinite(times_s))
    return TankRecording(
        frames=_EachFrame(frames.select(used)),
        frame_times_s=times_s[used],
        probe_to_tank=_plausible_track(find_chain(measured.transforms, *_probe_link(measured, options))),
        tracker_times_s=times_s,
        applied_offset_s=taken_s + (options.time_offset_s or 0),
    )


def _open(path: PathLike, options: ReadOptions, config: PlusConfig | None) -> tuple[Frames, Footage, Joined, Mask]:
    """The frames within any mask that the user gave, what was measured at each, and which have an image to use."""
    if given := [name for name in _PLACING_OPTIONS if name in options.given]:
        raise DareError(f"{flag(given[0])} has no part in calibration, which needs only the tracker's poses.")
    footage = open_frames(path, options)
    frames, joined = footage.frames, join_poses(footage, options)
    assert frames is not None
    announce(footage.path, joined.doubts)
    # An image of water gives no outline to find a picture area by, so only a mask that was asked for is used.
    if not (isinstance(options.mask_choice, str) and options.mask_choice == "auto"):
        mask = choose_picture(frames, footage, config, options.mask).mask
        frames = frames if mask is None else frames.mapped(lambda piece: piece * mask)
    asked = frames_asked_for(footage, joined.timestamps_s, options)
    return frames, footage, joined, asked if footage.image_valid is None else asked & footage.image_valid


def _plausible_track(chain: Chain) -> Track:
    """The chain's product, invalid wherever a sweep would not be placed by it."""
    refuse_metres(chain.links)
    track = chain.track
    faulty = np.asarray(~np.isfinite(track.matrices).all(axis=(1, 2)))
    for link in rigid_links(chain):
        faulty[list(rigidity_faults(link, np.broadcast_to(chain.links[link].matrices, track.matrices.shape)))] = True
    return track.without(faulty, "FAULTY")


def _without_overlay(frames: Frames, wires: NWires) -> Frames:
    """Burnt-in text can outshine the wires, and never moves. But a side wire may hardly move either, so try both."""
    sample = frames.sample(12).read()
    overlay = sample.min(axis=0)
    plain, cleared = (sum(find_wires(frame, wires) is not None for frame in s) for s in (sample, sample - overlay))
    return frames if cleared <= plain else frames.mapped(lambda piece: np.maximum(piece, overlay) - overlay)


def _probe_link(measured: Measured, options: ReadOptions) -> Link:
    """The probe relative to the reference marker if that was in view, since the tracker may be nudged."""
    tool, reference = (options.tool, options.reference) if measured.named else (None, None)
    if len(measured.transforms) == 1 and not (tool or reference):
        return next(iter(measured.transforms))
    probe = capitalised(tool or "Probe")
    reached = routes_from(
        {link: track for link, track in measured.transforms.items() if track.valid.mean() > 0.3}, probe
    )
    for frame in [capitalised(reference)] if reference else ["Reference", "Tracker"]:
        if frame in reached and frame != probe:
            return probe, frame
    raise DareError(
        f"{measured.name} has {', '.join(map(name_of, measured.transforms))}, with too few valid poses of {probe} "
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
