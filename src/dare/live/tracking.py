"""Where a streamed frame was: by the pose in its IMAGE, or by a chain of transforms at its time."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from dare.arrays import Floats, Pixels
from dare.errors import DareError
from dare.geometry import checked_pose, pose_fault
from dare.io.calibration_file import read_calibration
from dare.io.options import ReadOptions
from dare.live.contents import is_ok
from dare.live.history import History
from dare.live.link import log
from dare.plus_config import read_config
from dare.tracking.transforms import Chain, Link, Track, capitalised, find_chain, link_of, name_of, routes_from

_ON_THE_PROBE = re.compile("Image|Probe|Transducer")
_NO_PROBE = re.compile("Stylus|Needle|Pointer|Reference")
_PROBE_FRAMES = ("Probe", "Transducer")
_STATUS_KEY = re.compile("(.*?)(?:Transform)?Status")
_IDENTITY = Track.of(np.eye(4))


@dataclass
class Arrival:
    """An image that has yet to be placed."""

    name: str
    pixels: Pixels
    embedded: Floats
    statuses: Mapping[str, str]
    timestamp_s: float
    arrived_s: float

    @property
    def placed_in(self) -> str:
        """The coordinate frame of `embedded`, where the name tells it, as in Image_Reference."""
        return capitalised(self.name.rpartition("_")[2]) if "_" in self.name else ""


class NoPose(DareError):
    """A frame has no valid pose. The message says why."""


def statuses_in(metadata: Mapping[str, str]) -> dict[str, str]:
    """The statuses among an IMAGE's metadata, by transform. The image's own is under "" or "Image"."""
    return {found[1]: status for key, status in metadata.items() if (found := _STATUS_KEY.fullmatch(key))}


class Tracking:
    """How to find the pose of each frame. An IMAGE that carries its own, such as `Image_Reference`, needs nothing.

    Otherwise `config` (a PLUS device-set XML) or `image_to_probe` gives the calibration, and the frame at time t takes
    the tracker's pose at t + `time_offset_s`, from samples at most `max_gap_s` to either side. `reference` is the
    coordinate frame to record in and `image_frame` that of the pixels. `image_name` picks one of several image
    streams, and `tool` names the tool on the probe where the tracker does not call it Probe.
    """

    def __init__(
        self,
        options: ReadOptions | None = None,
        /,
        *,
        image_to_probe: ArrayLike | None = None,
        image_name: str | None = None,
        **keywords: object,
    ) -> None:
        self.options = options = options or ReadOptions.checked({"calibration": image_to_probe, **keywords})
        self.config = None if options.config is None else read_config(options.config)
        self.image_frame = capitalised(options.image_frame or (self.config and self.config.image_frame) or "Image")
        self.fixed = dict(self.config.transforms) if self.config else {}
        if (given := options.calibration) is not None:
            matrix = read_calibration(given) if isinstance(given, Path) else given
            self.fixed[self.image_frame, "Probe"] = Track.of(checked_pose(matrix))
        self.reference = capitalised(options.reference) if options.reference else None
        self.image_name, self.tool = image_name, options.tool
        self.time_offset_s, self.max_gap_s = options.time_offset_s or 0, options.gap_limit_s

    def link_named(self, name: str) -> Link:
        """A tracker may name a transform after its tool alone."""
        source, target = link_of(name) or (capitalised(name), "Tracker")
        return "Probe" if self.tool in (name, source) else source, target

    def expected_world(self) -> str | None:
        """The world that the user or the config names, or whose marker the config has PlusServer send."""
        if self.reference or not self.config:
            return self.reference
        sent = (link_of(element.text("Name", "")) for element in self.config.top.children(".//TransformNames/*"))
        return self.config.reference_frame or next(("Reference" for link in sent if link and "Reference" in link), None)


class Placer:
    """Places the frames of one recording, all in one world however often it reconnects."""

    def __init__(self, tracking: Tracking) -> None:
        self._tracking = tracking
        self._world = tracking.expected_world()
        self._announced: str | None = None
        self._chain = lru_cache(maxsize=4)(self._find_chain)

    def place(self, frame: Arrival, history: History, *, settling: bool, overdue: bool) -> Floats | None:
        """The frame's `image_to_world`, or None if that depends on messages that may still come.

        A connection is `settling` until it has shown what it sends. An `overdue` frame waits for nothing.
        """
        for own in ("", "Image"):
            if not is_ok(status := frame.statuses.get(own, "OK")):
                raise NoPose(f"its status is {status!r}")
        source, image_to_source = self._start_of_chain(frame)
        if image_to_source is not None and not self._check_embedded(frame, history, settling, overdue):
            return None
        if source is None:
            pose = frame.embedded
            self._announce(f"the pose in {frame.name!r}" + self._unused_offset())
        elif (source_to_world := self._follow_chain(frame, source, history, settling, overdue)) is None:
            return None
        else:
            pose = source_to_world if image_to_source is None else source_to_world @ image_to_source
        if fault := pose_fault(pose):
            raise NoPose(f"its pose {fault}")
        return pose

    def _start_of_chain(self, frame: Arrival) -> tuple[str | None, Floats | None]:
        """The coordinate frame that transforms must lead on from, if any, and the part of the way already known."""
        tracking, embedded, placed_in = self._tracking, frame.embedded, frame.placed_in
        known = {"Reference", "Tracker", *(end for link in tracking.fixed for end in link)}
        (_, bx, _, _), (ay, _, _, _), (az, bz, _, z), _ = embedded.tolist()
        # A plain video source states at most its pixel size: its image lies square in the plane z = 0.
        plain = tracking.fixed and placed_in not in known and not any((bx, ay, az, bz, z))
        if plain or placed_in == tracking.image_frame or np.array_equal(embedded, np.eye(4)):
            return tracking.image_frame, None
        elsewhere = placed_in in known and tracking.reference not in (None, placed_in)
        return placed_in if elsewhere or placed_in.startswith(_PROBE_FRAMES) else None, embedded

    def _check_embedded(self, frame: Arrival, history: History, settling: bool, overdue: bool) -> bool:
        """PlusServer sends an IMAGE whether or not its pose is valid. False if it is too early to tell."""
        statuses = {self._tracking.link_named(name): status for name, status in frame.statuses.items() if link_of(name)}
        stated, links = (_on_the_way(candidates, frame.placed_in) for candidates in (statuses, history.links))
        for link in stated:
            if not is_ok(statuses[link]):
                raise NoPose(f"{name_of(link)} has the status {statuses[link]!r}")
        if stated:
            return True
        awaited = (history.links[link].paired and not history.reaches(link, frame.timestamp_s) for link in links)
        if not overdue and (settling or any(awaited)):
            return False
        for link in links:
            if not history.valid_with_frame(link, frame.timestamp_s):
                raise NoPose(f"{name_of(link)} was missing, invalid or the identity at its time")
        return True

    def _follow_chain(
        self, frame: Arrival, source: str, history: History, settling: bool, overdue: bool
    ) -> Floats | None:
        tracking = self._tracking
        if settling and not overdue:
            return None
        try:
            chain = self._chain(source, self._world, tuple(history.links))
        except NoPose:
            if overdue:
                raise
            return None
        time_s = frame.timestamp_s + tracking.time_offset_s
        streamed = [link for link in chain.links if link in history.links]
        moving = [link for link in streamed if self._moves(link)]
        if not (overdue or all(history.reaches(link, time_s) for link in moving)):
            return None
        tracks = dict(chain.links)
        for link in streamed:
            tracks[link] = (
                history.interpolated(link, time_s, tracking.max_gap_s)
                if link in moving
                else history.held(link, frame.timestamp_s)
            )
        for link, track in tracks.items():
            if not track.valid[0]:
                raise NoPose(f"{name_of(link)} was invalid, the identity, or absent for over {tracking.max_gap_s:g} s")
        self._world = chain.frames[-1]
        self._announce(str(chain))
        source_to_world: Floats = Chain(chain.frames, tracks).track.matrices[0]
        return source_to_world

    def _moves(self, link: Link) -> bool:
        """Whether a streamed transform is tracked, as opposed to a calibration or a registration."""
        ends_on_probe = sum(bool(_ON_THE_PROBE.search(end)) for end in link)
        return "Tracker" in link or ends_on_probe == 1 or (ends_on_probe == 0 and link not in self._tracking.fixed)

    def _find_chain(self, source: str, world: str | None, streamed: tuple[Link, ...]) -> Chain:
        links = {**self._tracking.fixed, **dict.fromkeys(streamed, _IDENTITY)}
        # A config often ties Reference to a phantom, so only a way through a tracked link counts.
        reachable = routes_from(links, source)
        for end in [world] if world else ["Reference", "Tracker", *(link[1] for link in streamed)]:
            if end in reachable and (world or not _ON_THE_PROBE.search(end)):
                chain = find_chain(links, source, end)
                if chain.links.keys() & streamed:
                    return chain
        sent = ", ".join(repr(name_of(link)) for link in streamed) or "none"
        raise NoPose(
            f"it names no world of its own, and no transforms lead from {source} to {world or 'the tracker'} "
            f"(those sent: {sent}); see --config, --reference and --tool"
        )

    def _unused_offset(self) -> str:
        return ", to which no time offset can apply" if self._tracking.time_offset_s else ""

    def _announce(self, way: str) -> None:
        if way != self._announced:
            self._announced = way
            log.info("Placing frames by %s.", way)


def _on_the_way(links: Collection[Link], world: str) -> list[Link]:
    """The transforms that can be part of the way from the image to `world`. That of a stylus, say, cannot."""
    if world.startswith(_PROBE_FRAMES):
        return [link for link in links if all(map(_ON_THE_PROBE.search, link))]
    landmarks = {world, "Tracker", "Tracker" if world == "Tracker" else "Reference"}
    tools = {end for link in links for end in link} - landmarks
    # Where no tool is called a probe, any may be it.
    probes = set(filter(_ON_THE_PROBE.search, tools)) or set(filterfalse(_NO_PROBE.search, tools))
    return [link for link in links if set(link) <= landmarks | probes]
