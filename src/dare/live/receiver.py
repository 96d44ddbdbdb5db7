"""Receiving tracked frames from PlusServer, or any OpenIGTLink server like it."""

import math
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dare.live.codec import IMAGE_KINDS, BadMessage, Message
from dare.live.contents import POSE_KINDS, image_of, poses_of
from dare.live.frames import Frame, FrameAssembler, LostFrame
from dare.live.network import Address, AddressLike, Client, Complaints, Connection, Running, log, spawn
from dare.live.tracked_frame import tracked_frame_of
from dare.live.tracking import Tracking

__all__ = ["Counts", "Frame", "FrameReceiver", "LostFrame"]

_BACKLOG_BYTES = 1 << 26
"""What may wait for a slow disk. Beyond it, the sender has to wait."""
_TICK_S = 0.05
_PING_EVERY_S = 1.0
_WANTED = POSE_KINDS | IMAGE_KINDS | {"STATUS", "SENSOR"}


@dataclass
class Counts:
    received: int = 0
    without_pose: int = 0
    unreadable: int = 0
    """Messages of any type with a bad CRC or unusable content."""
    connections: int = 0


class FrameReceiver(Running):
    """Calls `on_frame` with each frame that has a valid pose, in order, and reconnects until it is closed.

    `on_lost` gets the other frames, each with the reason. A frame that may be a tracker's spike waits for the next
    ones; `on_held` gets it at once, to be shown meanwhile.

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
        on_held: Callable[[Frame], None] = lambda _: None,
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
        self._on_lost, self._on_idle, self._reconnect = on_lost, on_idle, reconnect
        tracking = tracking or Tracking()
        self._assembler = FrameAssembler(tracking, on_frame, self._lose, on_held)
        self._complain = Complaints(self.address)
        self._inbox: queue.SimpleQueue[tuple[Message | None, float] | None] = queue.SimpleQueue()
        self._bytes_in = self._bytes_out = 0
        self._image_name = tracking.image_name
        self._epoch_s = time.time() - time.monotonic()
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
                    self._assembler.release(time.monotonic())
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
            self._assembler.release(math.inf)
            self._assembler.start_afresh()
            self._epoch_s = time.time() - time.monotonic()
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
            elif message.kind == "SENSOR":
                self._assembler.add_sensor(message, time_s)
            else:
                self._assembler.add_poses(poses_of(message), time_s)
        except BadMessage as error:
            self._count_unreadable()
            self._complain(f"dropped a message: {error}")
        self._assembler.release(arrived_s)

    def _take_tracked_frame(self, message: Message, time_s: float, arrived_s: float) -> None:
        if self._image_name is not None:
            self._complain(f"ignoring TRACKEDFRAME, and taking the images {self._image_name!r}", once=True)
            return
        frame = tracked_frame_of(message)
        self.counts.received += 1
        self._assembler.add_poses(frame.poses, time_s)
        self._assembler.add_image("", frame.pixels, np.eye(4), frame.fields, time_s, arrived_s)

    def _take_image(self, message: Message, time_s: float, arrived_s: float) -> None:
        if self._image_name not in (None, message.name):
            self._complain(f"ignoring the images {message.name!r}, and taking {self._image_name!r}", once=True)
            return
        pixels, embedded = image_of(message)
        if self._image_name is None and self._assembler.waiting:  # The server sends each frame as a TRACKEDFRAME too.
            self.counts.received -= self._assembler.waiting
            self._assembler.start_afresh()
        self._image_name = message.name
        self.counts.received += 1
        self._assembler.add_image(message.name, pixels, embedded, message.metadata, time_s, arrived_s)

    def _lose(self, frame: LostFrame) -> None:
        self.counts.without_pose += 1
        self._complain(f"left out a frame without a valid pose. {frame.reason.rstrip('.')}")
        self._on_lost(frame)
