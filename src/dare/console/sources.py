"""What the console can be connected to: a site that sends live frames, and a device that sends poses."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from dare.arrays import Floats
from dare.console.messages import Json
from dare.errors import DareError
from dare.live.shown import ShownFrame


@dataclass(frozen=True, kw_only=True)
class SourceStatus:
    """What the page shows about a source. None is for what the source cannot tell."""

    name: str
    connected: bool
    problem: str | None = None
    """Why there is no live image."""
    warning: str | None = None
    """What is wrong although there is one."""
    steerable: bool = False
    """Whether the site's probe follows the console's."""
    frames_per_s: float | None = None
    mbit_s: float | None = None
    round_trip_s: float | None = None
    quality: float | None = None
    backlog: int | None = None
    """Frames that have yet to cross."""
    settings: Json | None = None
    """What the page may change, through `Site.configure`."""


class Source(ABC):
    @abstractmethod
    def running(self, changed: Callable[[], None]) -> AbstractContextManager[None]:
        """Work in the background during the block, and call `changed` with each new `latest`."""

    @abstractmethod
    def status(self) -> SourceStatus: ...


class Site(Source):
    """Where the patient is. It adds its frames to the exam itself."""

    latest: ShownFrame | None = None

    def steer(self, probe_to_world: Floats) -> None:
        """Hear where the sonographer holds the probe: on each move, and ten times a second at rest."""

    def configure(self, message: Json) -> None:
        raise DareError("Only the simulated site has settings.")

    def start_afresh(self) -> None:
        """Hear that the exam has dropped all its frames."""

    def _on_frame(self, changed: Callable[[], None]) -> Callable[[ShownFrame], None]:
        def show(frame: ShownFrame) -> None:
            self.latest = frame
            changed()

        return show


class SteeringDevice(Source):
    latest: Floats | None = None
    """A rigid pose in mm, in the device's own frame."""
