"""What frames are placed by: what the user says, what a tracker measured, and what the images say of themselves.

A file and a stream each fill in these three, and from there on take the same way.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from dare.arrays import Floats, Shape
from dare.tracking.transforms import Link, Track


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What the user's options and config say."""

    config_name: str | None = None
    fixed: dict[Link, Track] = field(default_factory=dict)
    """The config's transforms."""
    config_image_frame: str | None = None
    calibration: Floats | None = None
    """ImageToProbe. It wins over the config's and over a measured one."""
    image_frame: str | None = None
    reference: str | None = None
    tool: str | None = None
    pixel_mm: tuple[float, ...] | None = None
    """One size, or two: across and down."""
    probe_size_mm: tuple[float, float] | None = None
    """The image's width and depth, where poses place the middle of its top edge."""
    unit_mm: float | None = None
    """The unit of length in which the transforms were measured."""


@dataclass(frozen=True, kw_only=True)
class Measured:
    """The transforms that were recorded, in mm."""

    name: str
    transforms: dict[Link, Track]
    named: bool
    """Whether the source names its coordinate frames, as PLUS does and a table does not."""
    with_frames: bool = False
    """Whether they came with the frames, as from PLUS, whose transforms start at pixels whatever an image states."""
    places_pixels: bool = False
    """Whether even matrices without a scale are known to be `image_to_world`."""
    unit_mm: float | None = 1.0
    """The unit that they were written in. None if nothing states it, and mm is assumed."""


@dataclass(frozen=True, kw_only=True)
class Images:
    name: str
    count: int
    shape: Shape
    pixel_mm: tuple[float, float] | None = None
    """The step to the next column and to the next row, as the scanner states it."""
    pixel_to_image: Floats | None = None
    """Where a header puts the pixels, in mm: (4, 4), or one for each frame."""
    pixel_aspect: float | None = None
    """A pixel's width over its height, if it is not square."""
    centred: bool = False
    """Whether poses place the middle of the top edge, and not the first pixel."""
    own_calibration: Callable[[], Floats | None] = lambda: None
    """Reads the calibration that is kept beside them, if there is one. It is asked for only when it is needed."""
    doubts: tuple[str, ...] = ()
