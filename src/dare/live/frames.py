"""Turning one connection's messages into frames, each with its pose or with the reason that it has none."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from dare.arrays import Floats, Pixels
from dare.errors import DareError
from dare.io.formats.sequence import flipped
from dare.live.arrival import Arrival, awaits_transform, embedded_fault, embedded_link
from dare.live.codec import Message
from dare.live.contents import Pose
from dare.live.placer import NoPose, Placed, Placer, as_sentences
from dare.live.sensor import Forces
from dare.live.tracking import Tracking
from dare.picture.colour import to_grey
from dare.sweep import starts_pass
from dare.tracking import motion
from dare.tracking.plausibility import Extent
from dare.tracking.values import is_value_field, values_in_fields

_SETTLING_S = 0.25
"""How long a connection takes to show what it sends."""
_PATIENCE_S = 0.25
"""How much later than its frame a pose may be delivered."""
_FORCE_PATIENCE_S = 0.1
_JUMP_PATIENCE_S = 0.3
"""How long a frame that jumped waits for the next ones to show whether it is a spike."""


@dataclass(frozen=True, slots=True)
class Frame:
    pixels: Pixels
    """Grey, with no mask. Doppler colour has been taken out."""
    image_to_world: Floats
    timestamp_s: float
    """Seconds since 1970 by the sender's clock, or by ours if it gave no time."""
    arrived_s: float
    """By this computer's `time.monotonic()`."""
    new_pass: bool
    """Whether it is the first after a connection or a long gap."""
    colour: Pixels | None = None
    """The RGB picture, if it was sent in colour."""
    values: Mapping[str, float] = field(default_factory=dict)
    """What else was measured at its time, under the names of `Sweep.values`."""


@dataclass(frozen=True, slots=True)
class LostFrame:
    """An image that has no valid pose. It can be shown, but has no place in an exam. The fields are as in `Frame`."""

    pixels: Pixels
    colour: Pixels | None
    timestamp_s: float
    arrived_s: float
    reason: str
    """A sentence or two for the user."""


class FrameAssembler:
    """An image waits in three lines in turn: for the validity of its own pose, for its transforms, and after a jump."""

    def __init__(
        self,
        tracking: Tracking,
        on_frame: Callable[[Frame], None],
        on_lost: Callable[[LostFrame], None],
        on_held: Callable[[Frame], None],
    ) -> None:
        self._tracking, self._on_frame, self._on_lost, self._on_held = tracking, on_frame, on_lost, on_held
        self._placer = Placer(tracking)
        self.start_afresh()

    def start_afresh(self) -> None:
        """Forget the connection, and any frames that still wait."""
        self._placer.start_afresh()
        self._unjudged: deque[Arrival] = deque()
        self._unplaced: deque[Arrival] = deque()
        self._forces = Forces(self._tracking.options.gap_limit_s)
        self._stuck: motion.StuckFinder[Frame] = motion.StuckFinder()
        self._spikes: motion.SpikeFinder[Frame] = motion.SpikeFinder()
        self._extent = Extent()
        self._settled_s, self._jumped_s, self._last_time_s = math.inf, math.inf, -math.inf

    @property
    def waiting(self) -> int:
        return len(self._unjudged) + len(self._unplaced) + len(self._spikes.waiting)

    def add_poses(self, poses: list[Pose], time_s: float) -> None:
        for pose in poses:
            self._placer.streamed.add_pose(self._tracking.link_named(pose.name), time_s, pose.matrix, pose.tracked)

    def add_sensor(self, message: Message, time_s: float) -> None:
        self._forces.add(message, time_s)

    def add_image(
        self, name: str, pixels: Pixels, embedded: Floats, fields: Mapping[str, str], time_s: float, arrived_s: float
    ) -> None:
        if orientation := self._tracking.options.orientation:
            planes = flipped(np.moveaxis(np.atleast_3d(pixels), -1, 0), orientation)
            pixels = np.ascontiguousarray(np.moveaxis(planes, 0, -1)).reshape(pixels.shape)
        grey, colour = (pixels, None) if pixels.ndim == 2 else (to_grey(pixels), pixels)
        frame = Arrival(name, grey, colour, embedded, fields, time_s, arrived_s)
        self._settled_s = min(self._settled_s, arrived_s + _SETTLING_S)
        self._placer.streamed.add_frame(time_s)
        if frame.statuses:
            for earlier in self._unjudged:
                earlier.witness = None if earlier.statuses else earlier.witness or frame
        self._unjudged.append(frame)

    def release(self, now_s: float) -> None:
        """Hand over the oldest frames for which enough is known. At an infinite time, the connection has ended."""
        if now_s < self._settled_s:
            return
        while self._unjudged and self._judge_embedded(self._unjudged[0], now_s):
            self._unplaced.append(self._unjudged.popleft())
        while self._unplaced and self._place(self._unplaced[0], now_s):
            self._unplaced.popleft()
        if now_s == math.inf:
            self._hand_over(self._spikes.finish())
        elif now_s > self._jumped_s + _JUMP_PATIENCE_S:
            self._hand_over(self._spikes.give_up_waiting())

    def _is_overdue(self, frame: Arrival, now_s: float) -> bool:
        wait_s = self._tracking.options.gap_limit_s + max(0, self._tracking.time_offset_s) + _PATIENCE_S
        return now_s > frame.arrived_s + wait_s

    def _judge_embedded(self, frame: Arrival, now_s: float) -> bool:
        """False if it is too early to tell."""
        if link := embedded_link(frame, self._tracking):
            streamed = self._placer.streamed
            if awaits_transform(frame, streamed, self._tracking) and not self._is_overdue(frame, now_s):
                return False
            frame.fault = embedded_fault(frame, streamed, self._tracking)
            valid = frame.fault is None and bool(np.isfinite(frame.embedded).all())
            self._placer.embedded.add_pose(link, frame.timestamp_s, frame.embedded, valid)
        return True

    def _place(self, arrival: Arrival, now_s: float) -> bool:
        """False if it is too early to tell."""
        if self._forces.is_due(arrival.timestamp_s) and now_s < arrival.arrived_s + _FORCE_PATIENCE_S:
            return False
        try:
            placed = self._placer.place(arrival, overdue=self._is_overdue(arrival, now_s))
        except NoPose as reason:
            self._lose(arrival, str(reason))
            return True
        if placed:
            self._judge_motion(arrival, placed, now_s)
        return placed is not None

    def _judge_motion(self, arrival: Arrival, placed: Placed, now_s: float) -> None:
        pixels, pose, time_s = arrival.pixels, placed.image_to_world, arrival.timestamp_s
        frame = Frame(pixels, pose, time_s, arrival.arrived_s, False, arrival.colour, self._values(arrival))
        point = motion.Waypoint(frame, time_s, motion.flat_corners_mm(pose, pixels.shape).tolist())
        yardstick = self._stuck.yardstick(point, placed.marker_pose)
        if yardstick and yardstick.back.pixels.shape == yardstick.stop.pixels.shape == pixels.shape:
            back, stop, now = (motion.thumbnail(each.pixels) for each in (yardstick.back, yardstick.stop, frame))
            if motion.picture_moved(back, stop, now, yardstick.length_mm):
                self._lose(frame, f"The tracker gives {motion.STUCK}.")
                return
        self._hand_over(self._spikes.add(point))
        if self._spikes.waiting:
            self._jumped_s = min(self._jumped_s, now_s)
            self._on_held(frame)

    def _values(self, frame: Arrival) -> dict[str, float]:
        fields = {name: {0: text} for name, text in frame.fields.items() if is_value_field(name)}
        own = {name: float(numbers[0]) for name, numbers in values_in_fields(fields, 1).items()} if fields else {}
        return self._forces.at(frame.timestamp_s) | {name: value for name, value in own.items() if math.isfinite(value)}

    def _hand_over(self, verdicts: Iterable[tuple[Frame, bool]]) -> None:
        for frame, is_spike in verdicts:
            self._jumped_s = math.inf
            if is_spike:
                self._lose(frame, f"The tracker gave {motion.SPIKE}.")
                continue
            try:
                self._extent.add(frame.image_to_world, frame.pixels.shape)
            except DareError as error:
                self._lose(frame, as_sentences(error))
                continue
            new_pass, self._last_time_s = starts_pass(frame.timestamp_s - self._last_time_s), frame.timestamp_s
            self._on_frame(replace(frame, new_pass=True) if new_pass else frame)

    def _lose(self, frame: Arrival | Frame, reason: str) -> None:
        self._on_lost(LostFrame(frame.pixels, frame.colour, frame.timestamp_s, frame.arrived_s, reason))
