"""Real equipment: a scanner behind PlusServer, a site behind `dare send`, and a device to steer with."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from dare.arrays import Floats
from dare.console.sources import Site, SourceStatus, SteeringDevice
from dare.geometry import image_axes
from dare.link import LinkReceiver
from dare.live import poses
from dare.live.network import Address
from dare.live.recorder import Recorder
from dare.store.exam import Exam


class PlusSite(Site):
    """`receiving` holds `Recorder`'s options."""

    def __init__(self, address: str, exam: Exam, **receiving: Any) -> None:
        self._address, self._exam, self._receiving = Address.parse(address), exam, receiving

    @contextmanager
    def running(self, changed: Callable[[], None]) -> Iterator[None]:
        with Recorder(self._address, self._exam, on_show=self._on_frame(changed), **self._receiving) as self._recorder:
            yield

    def status(self) -> SourceStatus:
        recorder, problem = self._recorder, None
        if recorder.lost and not self.latest:
            problem = f"Frames arrive, but without a valid pose: {recorder.lost}"
        elif recorder.counts.unreadable and not recorder.counts.received:
            problem = "Messages arrive, but cannot be read. The terminal says why."
        return SourceStatus(
            name=str(self._address),
            connected=recorder.connected,
            problem=problem,
            warning=_not_recording(recorder.error),
            round_trip_s=recorder.round_trip_s,
        )


class LinkedSite(Site):
    """`receive(on_frame=...)` starts to wait for the site."""

    def __init__(self, receive: Callable[..., LinkReceiver]) -> None:
        self._receive = receive

    @contextmanager
    def running(self, changed: Callable[[], None]) -> Iterator[None]:
        with self._receive(on_frame=self._on_frame(changed)) as self._link:
            yield

    def steer(self, probe_to_world: Floats) -> None:
        self._link.steer(probe_to_world)

    def status(self) -> SourceStatus:
        name, link, warning = "remote site", self._link.status, _not_recording(self._link.error)
        if not link.connected:
            problem = (
                "The link is cut. The site keeps dialling." if self._link.connections else "The site has yet to dial."
            )
            return SourceStatus(name=name, connected=False, problem=problem, warning=warning, backlog=link.backlog)
        return SourceStatus(
            name=name,
            connected=True,
            warning=warning or link.problem,
            steerable=link.steering,
            frames_per_s=link.frames_per_s,
            mbit_s=link.mbit_s,
            round_trip_s=link.round_trip_s,
            quality=link.quality,
            backlog=link.backlog,
        )


def _not_recording(error: Exception | None) -> str | None:
    return f"Recording has stopped. {error}" if error else None


class FollowedDevice(SteeringDevice):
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

    def status(self) -> SourceStatus:
        return SourceStatus(name=str(self._address), connected=self._source.connected)
