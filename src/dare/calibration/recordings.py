"""Calibration recordings from PLUS's files."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dare.arrays import Floats, Mask, Pixels
from dare.calibration.nwires import NWires
from dare.calibration.probe import Sightings, sight_wires
from dare.calibration.time_offset import TankRecording
from dare.errors import DareError
from dare.io.footage import Footage
from dare.io.frames import Frames
from dare.io.plus_config import PlusConfig, numbers, read_config
from dare.io.sequence import read_sequence
from dare.io.timing import track_at
from dare.io.transforms import Link, capitalised, find_chain, link_of, name_of, routes_from
from dare.output import PathLike


class FrameNames(NamedTuple):
    """What a config calls the coordinate frames of a probe calibration."""

    image: str
    probe: str
    phantom: str

    @classmethod
    def of(cls, config: PlusConfig) -> "FrameNames":
        algorithm = config.root.find("vtkPlusProbeCalibrationAlgo")
        given = {} if algorithm is None else algorithm.attrib
        return cls(*(capitalised(given.get(f"{name}CoordinateFrame", name)) for name in ("Image", "Probe", "Phantom")))


def read_wires(
    path: PathLike, config: PathLike, *, poses: PathLike | None = None, time_offset_s: float = 0.0
) -> Sightings:
    """Find the config's N-wire phantom in a recording. `poses` is a tracker file, if that was recorded apart."""
    settings = read_config(config)
    wires, names = NWires.from_config(settings.root), FrameNames.of(settings)
    video, tracker = _open(path, poses)
    recorded = tracker.transforms
    if poses is not None or time_offset_s != 0:
        wanted_s = _times(video) + time_offset_s
        recorded = {link: track_at(track, _times(tracker), wanted_s) for link, track in recorded.items()}
    # An earlier calibration must have no part in the new one.
    links = {link: track for link, track in (settings.transforms | recorded).items() if names.image not in link}
    chain = find_chain(links, names.phantom, names.probe)
    if not chain.links.keys() & recorded.keys():
        raise DareError(f"{tracker.path.name} does not track the probe: {chain} comes from the config alone.")
    track = chain.track
    usable = track.valid & np.isfinite(track.matrices).all(axis=(1, 2))
    if not usable.any():
        raise DareError(f"In no frame of {video.path.name} is every link of {chain} valid.")
    frames, used = _frames(video, usable)
    clip = _clip(settings)
    return sight_wires((_blanked_outside(frame, clip) for frame in frames), track.matrices[used], wires)


def read_tank(path: PathLike, poses: PathLike | None = None, *, transform: str | None = None) -> TankRecording:
    """A water-tank recording. `transform` names the probe's pose, such as ProbeToTracker."""
    video, tracker = _open(path, poses)
    link = _probe_link(tracker) if transform is None else link_of(transform)
    if link is None:
        known = ", ".join(map(name_of, tracker.transforms))
        raise DareError(
            f"Name the probe's pose with --transform, as in ProbeToTracker. {tracker.path.name} has {known}."
        )
    frames, used = _frames(video, np.isfinite(_times(video)))
    return TankRecording(
        frames=frames,
        frame_times_s=_times(video)[used],
        probe_to_tank=find_chain(tracker.transforms, *link).track,
        tracker_times_s=_times(tracker),
    )


def _open(path: PathLike, poses: PathLike | None) -> tuple[Footage, Footage]:
    video = read_sequence(path)
    tracker = video if poses is None else read_sequence(poses, pixels=False)
    if video.frames is None:
        raise DareError(f"{video.path.name} holds no images.\nGive the video first, and this file with --poses.")
    if not tracker.transforms:
        raise DareError(f"{tracker.path.name} holds no poses.\nGive the tracker's file with --poses.")
    return video, tracker


def _times(footage: Footage) -> Floats:
    if footage.timestamps_s is None:
        raise DareError(f"{footage.path.name} has no timestamps, so its images and poses cannot be matched in time.")
    return footage.timestamps_s


def _probe_link(tracker: Footage) -> Link | None:
    """The probe relative to the reference marker if that was in view, since the tracker may be nudged."""
    links = {link: track for link, track in tracker.transforms.items() if track.valid.mean() > 0.5}
    usual = [("Probe", frame) for frame in ("Reference", "Tracker") if frame in routes_from(links, "Probe")]
    return next(iter(usual or (tracker.transforms if len(tracker.transforms) == 1 else [])), None)


@dataclass(frozen=True)
class _EachFrame:
    frames: Frames

    def __iter__(self) -> Iterator[Pixels]:
        return (frame for chunk in self.frames.stream().chunks() for frame in chunk)


def _frames(video: Footage, wanted: Mask) -> tuple[_EachFrame, Mask]:
    """The wanted frames that hold an image, and which those are."""
    assert video.frames is not None
    used = wanted if video.image_valid is None else wanted & video.image_valid
    return _EachFrame(video.frames.select(np.flatnonzero(used))), used


def _clip(config: PlusConfig) -> tuple[slice, slice]:
    """The part of the image in which the config has wires looked for."""
    for element in config.root.iterfind("Segmentation"):
        left, top = (max(int(n), 0) for n in numbers(config.path, element, "ClipRectangleOrigin", 2) or (0, 0))
        width, height = map(int, numbers(config.path, element, "ClipRectangleSize", 2) or (0, 0))
        if width > 0 and height > 0:
            return slice(top, top + height), slice(left, left + width)
    return slice(None), slice(None)


def _blanked_outside(frame: Pixels, clip: tuple[slice, slice]) -> Pixels:
    blanked = np.zeros_like(frame)
    blanked[clip] = frame[clip]
    return blanked
