"""What a reader finds in a file, before poses, calibration and picture area are put together."""

from dataclasses import dataclass, field
from pathlib import Path

from dare.arrays import Floats, Mask
from dare.io.frames import Frames
from dare.io.poses import Poses
from dare.probe import Probe
from dare.tracking.transforms import Link, Track


@dataclass(frozen=True, kw_only=True)
class Footage:
    path: Path
    kind: str
    """The format, in words."""
    frames: Frames | None
    """None in a tracker-only file."""
    count: int
    timestamps_s: Floats | None = None
    """NaN for a frame that has none."""
    own_clock: bool = False
    """Whether the times count from the first frame, as in a video, and not on a clock shared with a tracker."""
    names: list[str] | None = None
    """The file of each frame."""
    image_valid: Mask | None = None
    transforms: dict[Link, Track] = field(default_factory=dict)
    """A track of `count` entries for each transform that was recorded with the frames."""
    frame_fields: dict[str, dict[int, str]] = field(default_factory=dict)
    """For each field of a sequence file, its text in each frame that has it."""
    values: dict[str, Floats] = field(default_factory=dict)
    """Named numbers for each frame, as a `Sweep` keeps them."""
    poses: Poses | None = None
    """Poses that the file holds under no names."""
    places_pixels: bool = False
    """Whether the file says that those are `image_to_world`."""
    calibration: Path | None = None
    pixel_mm: tuple[float, float] | None = None
    """The step to the next column and to the next row."""
    pixel_to_image: Floats | None = None
    """Where the file itself puts its pixels, in mm: (4, 4), or one for each frame."""
    pixel_aspect: float | None = None
    """A pixel's width over its height, if the file says that it is not square."""
    region: Mask | None = None
    """Where the file says that the picture lies."""
    probe: Probe | None = None
    """Given only with the exact picture area, which is then `region`."""
    centred: bool = False
    """Whether poses place the middle of the top edge, and not the first pixel."""
    colour: bool = False
    beside: tuple[Path, ...] = ()
    """The folders in which a pose table and a calibration of the usual names belong to these frames."""
    doubts: tuple[str, ...] = ()
    """What had to be assumed, each with the way to say otherwise."""
