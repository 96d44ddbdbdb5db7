"""Poses that go back to the patient's site, for a robot or a person to follow. Only a fresh one is ever passed on."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from dare.arrays import Floats
from dare.link.background import News
from dare.live.codec import Message
from dare.live.contents import STATUS_NOT_READY, STATUS_OK, transform_content
from dare.live.network import LOOPBACK, Connection, Listener, Running, log, spawn

POSE_NAME, STATUS_NAME = "TargetToReference", "Steering"
STALE_S = 0.2
"""A pose that is this much older than the link's delay explains is dropped."""
_STOPPED_S = 0.3
"""Steering has stopped once no fresh pose has come for this long."""


@dataclass(frozen=True, slots=True)
class RemotePose:
    probe_to_world: Floats
    held_s: float
    """When the sonographer held the probe there, by this computer's `time.monotonic()`."""

    @property
    def age_s(self) -> float:
        return time.monotonic() - self.held_s


OnPose = Callable[[RemotePose | None], None]
"""Hears each pose to follow, and None as soon as steering stops."""


class PoseGate:
    """For one connection. Of the poses that arrive together, as after a stall, it passes on only the newest."""

    def __init__(self, on_pose: OnPose) -> None:
        self._on_pose, self._news = on_pose, News()
        self._waiting: RemotePose | None = None
        self._stops_s = math.inf

    def offer(self, pose: RemotePose, one_way_s: float) -> None:
        if pose.age_s <= one_way_s + STALE_S:
            self._waiting = pose
            self._news.announce()

    async def run(self) -> None:
        try:
            while True:
                await self._news.until(lambda: 0 if self._waiting else self._stops_s - time.monotonic())
                pose, self._waiting = self._waiting, None
                self._stops_s = time.monotonic() + _STOPPED_S if pose else math.inf
                self._on_pose(pose)
        finally:
            if self._stops_s < math.inf:
                self._on_pose(None)


class SteeringServer(Running):
    """Serves the poses given to `show` as OpenIGTLink, on loopback. A client gets none from before it connected."""

    def __init__(self, port: int) -> None:
        self._changed = threading.Condition()
        self._pose: RemotePose | None = None
        self._listener = Listener(LOOPBACK, port, self._talk)
        self.address = self._listener.address

    def show(self, pose: RemotePose | None) -> None:
        with self._changed:
            earlier, self._pose = self._pose, pose
            self._changed.notify_all()
        if pose is None:
            log.warning("Steering has stopped.")
        elif earlier is None:
            log.info("Steering: poses are %.2f s old.", pose.age_s)

    def close(self) -> None:
        self._listener.close()

    def _talk(self, connection: Connection) -> None:
        left = threading.Event()
        feeder = spawn("steer", self._feed, connection, left)
        for _ in connection.messages(()):
            pass
        with self._changed:
            left.set()
            self._changed.notify_all()
        connection.end()
        feeder.join()

    def _feed(self, connection: Connection, left: threading.Event) -> None:
        seen, steering = self._pose, False
        messages = [_status(steering)]
        while connection.send(*messages):
            with self._changed:
                while self._pose is seen and not left.is_set():
                    self._changed.wait()
                seen = self._pose
            if left.is_set():
                return
            was_steering, steering = steering, seen is not None
            messages = [_status(steering)] if steering != was_steering else []
            if seen:
                messages.append(_transform(seen))


def _status(steering: bool) -> Message:
    return Message("STATUS", STATUS_NAME, STATUS_OK if steering else STATUS_NOT_READY, time.time())


def _transform(pose: RemotePose) -> Message:
    """Stamped with the time at which it was held, so that a client without metadata can tell its age too."""
    age_s, content = pose.age_s, transform_content(pose.probe_to_world)
    return Message("TRANSFORM", POSE_NAME, content, time.time() - age_s, {"AgeSeconds": f"{age_s:.3f}"})
