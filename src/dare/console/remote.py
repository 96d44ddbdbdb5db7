"""Real equipment, over OpenIGTLink: a scanner behind PlusServer, and a device to steer with."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from dare.console.messages import Json
from dare.console.sources import LiveFrame, PoseSource, Site
from dare.geometry import image_axes
from dare.live import poses
from dare.live.link import Address
from dare.live.receiver import Frame
from dare.live.recorder import Recorder
from dare.store.exam import Exam

_CLOCK_DRIFT = 1e-3
"""Two clocks may run this much apart in rate without it being taken for a growing queue."""


class Backlog:
    """How much longer a frame took than the quickest so far. The offset between the two clocks cancels."""

    def __init__(self) -> None:
        self._least_s, self._last_arrival_s = math.inf, 0.0

    def of(self, frame: Frame) -> float:
        lag_s = frame.arrived_s - frame.timestamp_s
        drifted_s = self._least_s + _CLOCK_DRIFT * (frame.arrived_s - self._last_arrival_s)
        self._least_s, self._last_arrival_s = lag_s if frame.new_pass else min(lag_s, drifted_s), frame.arrived_s
        return lag_s - self._least_s


class PlusSite(Site):
    """`receiving` holds `Recorder`'s options."""

    def __init__(self, address: str, exam: Exam, **receiving: Any) -> None:
        self._address, self._exam, self._receiving = Address.parse(address), exam, receiving
        self._recorder: Recorder | None = None
        self._backlog = Backlog()

    @contextmanager
    def running(self, changed: Callable[[], None]) -> Iterator[None]:
        def take(frame: Frame) -> None:
            # The exam's copy is shown, because it is masked.
            snapshot = self._exam.snapshot
            on_the_way_s = max(self._round_trip_s or 0.0, self._backlog.of(frame))
            self.latest = LiveFrame(
                pixels=snapshot.frame(len(snapshot) - 1),
                image_to_world=frame.image_to_world,
                segment=snapshot.segment(-1),
                as_of_s=frame.arrived_s - on_the_way_s,
            )
            changed()

        with Recorder(self._address, self._exam, on_frame=take, **self._receiving) as self._recorder:
            yield

    @property
    def _round_trip_s(self) -> float | None:
        return self._recorder.round_trip_s if self._recorder else None

    def status(self) -> Json:
        recorder = self._recorder
        assert recorder
        problem = None
        if recorder.error:
            problem = f"Recording has stopped. {recorder.error}"
        elif recorder.counts.without_pose and not recorder.recorded:
            problem = "Frames arrive, but without a valid pose. The terminal says why."
        elif recorder.counts.unreadable and not recorder.counts.received:
            problem = "Messages arrive, but cannot be read. The terminal says why."
        return {
            "name": str(self._address),
            "connected": recorder.connected,
            "problem": problem,
            "age_is_floor": self._round_trip_s is None,
        }


class FollowedDevice(PoseSource):
    def __init__(self, address: str, pose_name: str | None = None) -> None:
        self._address, self._steering = Address.parse(address), poses.Steering(name=pose_name)

    @contextmanager
    def running(self, changed: Callable[[], None]) -> Iterator[None]:
        def take(pose: poses.SteeringPose) -> None:
            rigid = pose.to_world.copy()
            rigid[:3, :3] = image_axes(rigid)
            self.latest = rigid
            changed()

        with poses.PoseSource(self._address, take, self._steering) as self._source:
            yield

    def status(self) -> Json:
        return {"name": str(self._address), "connected": self._source.connected}
