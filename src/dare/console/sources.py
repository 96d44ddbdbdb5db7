"""What the console can be connected to: a site that sends live frames, and a device that sends poses."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from dare.arrays import Floats, Pixels
from dare.console.messages import Json
from dare.errors import DareError
from dare.store.snapshot import Segment


class Source(ABC):
    @abstractmethod
    def running(self, changed: Callable[[], None]) -> AbstractContextManager[None]:
        """Work in the background during the block, and call `changed` when there is news."""

    @abstractmethod
    def status(self) -> Json:
        """What the page shows about this source."""


@dataclass(frozen=True, kw_only=True, eq=False)
class LiveFrame:
    pixels: Pixels
    image_to_world: Floats
    segment: Segment
    as_of_s: float
    """The moment that the frame's age is counted from, on this computer's monotonic clock."""


class Site(Source):
    """Where the patient is. It adds its frames to the exam itself."""

    latest: LiveFrame | None = None

    def steer(self, probe_to_world: Floats, now_s: float) -> None:
        """Hear where the sonographer holds the probe. A real site hears that from the robot's own link."""

    def configure(self, message: Json) -> None:
        raise DareError("Only the simulated site has settings.")


class PoseSource(Source):
    latest: Floats | None = None
    """A rigid pose in mm, in the device's own frame."""
