"""Where a streamed frame was. The rules are those of `dare.tracking`: this feeds them one frame at a time."""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from dare.arrays import Floats
from dare.errors import DareError
from dare.geometry import pixel_size_mm, pose_fault
from dare.live.arrival import PLACED_FIELD, Arrival, embedded_link, link_statuses, status_fault
from dare.live.history import History
from dare.live.network import log
from dare.live.tracking import Tracking
from dare.tracking.given import Images, Measured
from dare.tracking.names import places_probe
from dare.tracking.placing import MOVING_MM, ChosenChain, is_held, place
from dare.tracking.plausibility import (
    Loop,
    loops_of,
    refuse_calibration,
    refuse_open_loop,
    rigid_links,
    rigidity_faults,
)
from dare.tracking.transforms import Chain, Link, Track, capitalised, name_of
from dare.tracking.units import STILL_MM, in_mm, refuse_metres

_STREAM = "the stream"
_RECENT_SAMPLES = 64


class NoPose(DareError):
    """A frame has no valid pose. The message says why."""


@dataclass(frozen=True)
class Placed:
    image_to_world: Floats
    marker_pose: Floats
    """What the tracker gave for the probe's marker."""


@dataclass(frozen=True)
class _Plan:
    """How frames are placed for as long as the stream keeps its form."""

    form: object
    placement: ChosenChain
    measured: Measured
    rigid: list[Link]
    loops: list[Loop]


class Placer:
    """Places the frames of one recording, all in one world however often it reconnects."""

    def __init__(self, tracking: Tracking) -> None:
        self._tracking, self._setup = tracking, tracking.setup
        self._announced: set[str] = set()
        self.start_afresh()

    def start_afresh(self) -> None:
        self.streamed = History()
        """The transforms that came in messages of their own."""
        self.embedded = History()
        """Those that came inside the images."""
        self._plan: _Plan | None = None
        self._refused_form: object = None
        self._plausible_setting: object = None
        self._travel_mm = 0.0
        self._latest: deque[Arrival] = deque(maxlen=2)

    def place(self, frame: Arrival, *, overdue: bool) -> Placed | None:
        """None if the pose depends on messages that may still come. An `overdue` frame waits for nothing."""
        if frame.bad_status is not None:
            raise NoPose(f"The image has the status {frame.bad_status!r}.")
        own_link = embedded_link(frame, self._tracking)
        sources = dict.fromkeys([] if PLACED_FIELD in frame.fields else self.streamed.links, self.streamed)
        sources |= {own_link: self.embedded} if own_link else {}
        if (plan := self._plan_for(frame, sources, own_link, overdue)) is None:
            return None
        measured = [link for link in plan.placement.chain.links if link in plan.placement.measured]
        if not self._tracking.time_offset_s:
            stated = {link: status for link, status in link_statuses(frame, self._tracking).items() if link in measured}
            if fault := (frame.fault if own_link in measured else None) or status_fault(stated):
                raise NoPose(f"Tracking is lost: {fault}.")
        if (chain := self._chain_at(frame, plan.placement.chain, plan, sources, overdue)) is None:
            return None
        pose = self._checked(chain, plan, frame)
        self._check_loops(frame, plan, sources)
        self._setup = replace(self._setup, reference=chain.frames[-1]) if self._setup.reference is None else self._setup
        return Placed(pose, chain.links[plan.placement.marker].matrices[0])

    def _plan_for(
        self, frame: Arrival, sources: dict[Link, History], own_link: Link | None, overdue: bool
    ) -> _Plan | None:
        spacing = None if own_link or np.array_equal(frame.embedded, np.eye(4)) else frame.embedded
        # Units and a leftover transform show only once the probe has moved, so the plan is made again until it has.
        if self._travel_mm <= MOVING_MM:
            travels = (history.travel_mm(link) for link, history in sources.items() if places_probe(link))
            self._travel_mm = max(self._travel_mm, *travels, 0)
        form = (
            [(link, history.links[link].first_valid is None) for link, history in sources.items()],
            frame.pixels.shape,
            None if spacing is None else spacing.tolist(),
            (self._travel_mm > STILL_MM, self._travel_mm > MOVING_MM),
        )
        if self._plan is None or self._plan.form != form:
            try:
                self._plan = self._make_plan(form, frame, sources, spacing)
            except DareError as error:
                if not overdue and form != self._refused_form:
                    return None
                self._refused_form = form
                raise NoPose(as_sentences(error)) from error
        return self._plan

    def _make_plan(self, form: object, frame: Arrival, sources: dict[Link, History], spacing: Floats | None) -> _Plan:
        unit_mm = self._setup.unit_mm
        measured = Measured(
            name=_STREAM,
            transforms={link: in_mm(link, history.ends(link), unit_mm) for link, history in sources.items()},
            named=True,
            with_frames=True,
            unit_mm=unit_mm or 1.0,
        )
        images = Images(name=_STREAM, count=0, shape=frame.pixels.shape, pixel_to_image=spacing)
        placement = place(images, measured, self._setup)
        on_chain = placement.measured & placement.chain.links.keys()
        refuse_metres({link: in_mm(link, sources[link].latest(link, _RECENT_SAMPLES), unit_mm) for link in on_chain})
        by_own_pose = [sources.get(link) for link in placement.chain.links] == [self.embedded]
        way = f"the pose in {frame.name!r}" if by_own_pose else str(placement.chain)
        self._announce(logging.INFO, f"Placing frames by {way}.")
        for note in placement.notes:
            self._announce(logging.WARNING, capitalised(note))
        rigid = [link for link in rigid_links(placement.chain) if link in on_chain]
        return _Plan(form, placement, measured, rigid, loops_of(placement))

    def _announce(self, level: int, text: str) -> None:
        if text not in self._announced:
            self._announced.add(text)
            log.log(level, "%s", text)

    def _chain_at(
        self, frame: Arrival, chain: Chain, plan: _Plan, sources: dict[Link, History], overdue: bool
    ) -> Chain | None:
        """The chain with the transforms of the frame's time. None if one may still come."""
        tracks = dict(chain.links)
        for link in plan.placement.measured & tracks.keys():
            if (track := self._at_time_of(frame, link, sources[link], overdue)) is None:
                return None
            tracks[link] = in_mm(link, track, self._setup.unit_mm)
        return Chain(chain.frames, tracks)

    def _check_loops(self, frame: Arrival, plan: _Plan, sources: dict[Link, History]) -> None:
        """No frame waits for a second way. If its transforms are still to come, the frame before is checked."""
        self._latest.appendleft(frame)
        for loop in plan.loops:
            for each in self._latest:
                one, other = (self._chain_at(each, way, plan, sources, overdue=False) for way in loop)
                if one and other:
                    with _refusing_frame():
                        refuse_open_loop((one, other), each.pixels.shape)
                    break

    def _at_time_of(self, frame: Arrival, link: Link, history: History, overdue: bool) -> Track | None:
        offset_s, gap_s = self._tracking.time_offset_s, self._tracking.options.gap_limit_s
        held = is_held(link, self._setup.fixed)
        if history is self.embedded and (held or not offset_s):
            return Track.of(frame.embedded, frame.fault is None)
        if held:
            return history.held(link, frame.timestamp_s)
        if not (overdue or history.reaches(link, frame.timestamp_s + offset_s)):
            return None
        return history.interpolated(link, frame.timestamp_s + offset_s, gap_s)

    def _checked(self, chain: Chain, plan: _Plan, frame: Arrival) -> Floats:
        for link, track in chain.links.items():
            if not track.valid[0]:
                gap_s = self._tracking.options.gap_limit_s
                raise NoPose(f"Tracking is lost: {name_of(link)} was invalid, the identity, or absent for {gap_s:g} s.")
        pose: Floats = chain.track.matrices[0]
        faults = [fault for link in plan.rigid for fault in rigidity_faults(link, chain.links[link].matrices).values()]
        if fault := next(iter(faults), None) or pose_fault(pose):
            raise NoPose(f"The pose {fault}.")
        setting = frame.pixels.shape, np.round(np.log(pixel_size_mm(pose)), 2).tolist()
        if setting != self._plausible_setting:
            with _refusing_frame():
                refuse_calibration(chain, frame.pixels.shape, plan.measured)
            self._plausible_setting = setting
        return pose


@contextmanager
def _refusing_frame() -> Iterator[None]:
    """What stops the reading of a file costs a stream one frame."""
    try:
        yield
    except DareError as error:
        raise NoPose(as_sentences(error)) from error


def as_sentences(error: DareError) -> str:
    return capitalised(" ".join(str(error).splitlines()))
