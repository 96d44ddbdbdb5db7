"""Receiving tracked frames from PlusServer, or any OpenIGTLink server like it."""

import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from dare.arrays import Floats, Pixels
from dare.live.codec import IMAGE_KINDS, BadMessage, Message
from dare.live.contents import POSE_KINDS, Pose, image_of, poses_of
from dare.live.history import History
from dare.live.link import Address, AddressLike, Client, Complaints, Connection, Running, log, spawn
from dare.live.tracked_frame import tracked_frame_of
from dare.live.tracking import Arrival, NoPose, Placer, Tracking, statuses_in
from dare.picture.colour import to_grey
from dare.sweep import starts_pass

_SETTLING_S = 0.25
_PATIENCE_S = 0.25
"""How much later than its frame a pose may be delivered."""
_BACKLOG_BYTES = 1 << 26
"""What may wait for a slow disk. Beyond it, the sender has to wait."""
_TICK_S = 0.05
_PING_EVERY_S = 1.0
_WANTED = POSE_KINDS | IMAGE_KINDS | {"STATUS"}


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
    """The RGB picture as it was sent, if it was sent in colour."""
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


@dataclass
class Counts:
    received: int = 0
    without_pose: int = 0
    unreadable: int = 0
    """Messages of any type with a bad CRC or unusable content."""
    connections: int = 0


class FrameReceiver(Running):
    """Calls `on_frame` with each frame that has a valid pose, in order, and reconnects until it is closed.

    One thread reads the network and another calls `on_frame`, so a slow caller does not hold up the sender. That
    thread calls `on_idle` whenever it has caught up, and at least 20 times a second.
    """

    def __init__(
        self,
        address: AddressLike,
        on_frame: Callable[[Frame], None],
        tracking: Tracking | None = None,
        *,
        on_lost: Callable[[LostFrame], None] = lambda _: None,
        on_idle: Callable[[], None] = lambda: None,
        reconnect: bool = True,
    ) -> None:
        self.address = Address.parse(address)
        self.counts = Counts()
        self.round_trip_s: float | None = None
        """How long the server last took to answer GET_STATUS."""
        self.error: Exception | None = None
        """What `on_frame` or `on_idle` raised. No frame is handed over after it."""
        self.ended = threading.Event()
        """Set after an error, or when the connection ends and `reconnect` is off."""
        self._on_frame, self._on_idle, self._reconnect = on_frame, on_idle, reconnect
        self._on_lost = on_lost
        self._tracking = tracking or Tracking()
        self._placer = Placer(self._tracking)
        self._complain = Complaints(self.address)
        self._inbox: queue.SimpleQueue[tuple[Message | None, float] | None] = queue.SimpleQueue()
        self._bytes_in = self._bytes_out = 0
        self._image_name = self._tracking.image_name
        self._waiting: deque[Arrival] = deque()
        self._settled_s: float
        self._last_time_s: float
        self._start_afresh()
        self._client = Client(self.address, self._read, reconnect=reconnect)
        self._worker = spawn("frames", self._work)

    @property
    def connected(self) -> bool:
        return self._client.connection is not None

    def close(self) -> None:
        """Stop, once every frame that has arrived has been handed over."""
        self._client.close()
        self._inbox.put(None)
        self._worker.join()

    def _read(self, connection: Connection) -> None:
        self.counts.connections += 1
        connection.on_drop = self._count_unreadable
        asked_s, answered_s = None, -math.inf
        for message in connection.messages(_WANTED):
            now_s = time.monotonic()
            if message.kind != "STATUS":
                self._bytes_in += len(message.content)
                self._inbox.put((message, now_s))
            elif asked_s is not None:
                self.round_trip_s, asked_s, answered_s = now_s - asked_s, None, now_s
            # Asked only amid frames, as an idle PlusServer sends STATUS of its own accord.
            if message.kind in IMAGE_KINDS and asked_s is None and now_s > answered_s + _PING_EVERY_S:
                asked_s = now_s
                connection.send(Message("GET_STATUS", "DARE"))
            while self._bytes_in - self._bytes_out > _BACKLOG_BYTES and not self.error:
                time.sleep(0.002)
            if self.error:
                break
        self.round_trip_s = None
        self._inbox.put((None, time.monotonic()))

    def _count_unreadable(self) -> None:
        self.counts.unreadable += 1

    def _work(self) -> None:
        try:
            while True:
                try:
                    item = self._inbox.get(timeout=_TICK_S)
                except queue.Empty:
                    self._release(time.monotonic())
                else:
                    if item is None:
                        return
                    self._take(*item)
                if self._inbox.empty():
                    self._on_idle()
        except Exception as error:
            self.error = error
            log.error("No longer receiving from %s: %s", self.address, error)
            self._client.close()
        finally:
            self.ended.set()

    def _take(self, message: Message | None, arrived_s: float) -> None:
        if message is None:
            self._release(math.inf)
            self._start_afresh()
            if not self._reconnect:
                self.ended.set()
            return
        self._bytes_out += len(message.content)
        time_s = message.timestamp_s or arrived_s + self._epoch_s
        try:
            if message.kind == "IMAGE":
                self._take_image(message, time_s, arrived_s)
            elif message.kind == "TRACKEDFRAME":
                self._take_tracked_frame(message, time_s, arrived_s)
            else:
                self._take_poses(poses_of(message), time_s)
        except BadMessage as error:
            self._count_unreadable()
            self._complain(f"dropped a message: {error}")
        self._release(arrived_s)

    def _take_poses(self, poses: list[Pose], time_s: float) -> None:
        for pose in poses:
            self._history.add_pose(self._tracking.link_named(pose.name), time_s, pose.matrix, pose.tracked)

    def _take_tracked_frame(self, message: Message, time_s: float, arrived_s: float) -> None:
        if self._image_name is not None:
            self._complain(f"ignoring TRACKEDFRAME, and taking the images {self._image_name!r}", once=True)
            return
        frame = tracked_frame_of(message)
        self._take_poses(frame.poses, time_s)
        self._hold(Arrival("", frame.pixels, np.eye(4), statuses_in(frame.fields), time_s, arrived_s))

    def _take_image(self, message: Message, time_s: float, arrived_s: float) -> None:
        if self._image_name not in (None, message.name):
            self._complain(f"ignoring the images {message.name!r}, and taking {self._image_name!r}", once=True)
            return
        pixels, embedded = image_of(message)
        if self._image_name is None and self._waiting:  # The server sends each frame as a TRACKEDFRAME too.
            self.counts.received -= len(self._waiting)
            self._waiting.clear()
            self._history = History()
        self._image_name = message.name
        self._hold(Arrival(message.name, pixels, embedded, statuses_in(message.metadata), time_s, arrived_s))

    def _hold(self, frame: Arrival) -> None:
        self.counts.received += 1
        self._settled_s = min(self._settled_s, frame.arrived_s + _SETTLING_S)
        self._history.add_frame(frame.timestamp_s)
        # The first frames may have left before the server saw our version 2. The next with statuses speaks for them.
        if frame.statuses and frame.arrived_s < self._settled_s:
            for earlier in self._waiting:
                earlier.statuses = earlier.statuses or frame.statuses
        self._waiting.append(frame)

    def _release(self, now_s: float) -> None:
        """Hand over, or count as lost, the oldest frames for which enough is known."""
        wait_s = self._tracking.max_gap_s + max(0, self._tracking.time_offset_s) + _PATIENCE_S
        while self._waiting:
            frame = self._waiting[0]
            overdue = now_s > frame.arrived_s + wait_s
            try:
                pose = self._placer.place(frame, self._history, settling=now_s < self._settled_s, overdue=overdue)
            except NoPose as reason:
                self.counts.without_pose += 1
                self._complain(f"left out a frame without a valid pose: {reason}")
                self._on_lost(
                    LostFrame(
                        *_grey_and_colour(frame),
                        frame.timestamp_s,
                        frame.arrived_s,
                        f"The frame has no pose: {reason}.",
                    )
                )
            else:
                if pose is None:
                    return
                new_pass = starts_pass(frame.timestamp_s - self._last_time_s)
                self._last_time_s = frame.timestamp_s
                grey, colour = _grey_and_colour(frame)
                self._on_frame(Frame(grey, pose, frame.timestamp_s, frame.arrived_s, new_pass, colour))
            self._waiting.popleft()

    def _start_afresh(self) -> None:
        self._history = History()
        self._epoch_s = time.time() - time.monotonic()
        self._settled_s, self._last_time_s = math.inf, -math.inf


def _grey_and_colour(frame: Arrival) -> tuple[Pixels, Pixels | None]:
    return (frame.pixels, None) if frame.pixels.ndim == 2 else (to_grey(frame.pixels), frame.pixels)
