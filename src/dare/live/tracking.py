"""The options that say how to place the frames of a stream."""

from dataclasses import replace

from numpy.typing import ArrayLike

from dare.errors import DareError
from dare.io.given import config_of, setup_of
from dare.io.options import ReadOptions
from dare.live.codec import NAME_BYTES
from dare.tracking.names import WORLDS
from dare.tracking.transforms import Link, capitalised, link_of

_LONGEST_OFFSET_S = 5.0


class Tracking:
    """How to find the pose of each frame. An IMAGE that carries its own, such as `Image_Reference`, needs nothing.

    The keywords are those of `read_sweep`, such as `config`, `calibration` (or `image_to_probe`), `reference`, `tool`
    and `time_offset_s`, and mean the same. `image_name` picks one of several image streams.
    """

    def __init__(
        self,
        options: ReadOptions | None = None,
        /,
        *,
        image_to_probe: ArrayLike | None = None,
        image_name: str | None = None,
        **keywords: object,
    ) -> None:
        self.options = options or ReadOptions.checked({"calibration": image_to_probe, **keywords})
        self.image_name, self.time_offset_s = image_name, self.options.time_offset_s or 0.0
        if abs(self.time_offset_s) > _LONGEST_OFFSET_S:
            raise DareError(f"A stream's time offset must be -5 to 5 s, not {self.time_offset_s:g}.")
        self.config = config_of(self.options)
        setup = setup_of(self.options, self.config)
        self.setup = replace(setup, reference=setup.reference or self._announced_world())
        self.image_frame = setup.image_frame or setup.config_image_frame or "Image"
        self.known_frames = {*WORLDS, *(end for link in setup.fixed for end in link)}

    def link_named(self, name: str) -> Link:
        """A tracker may name a transform after its tool alone, and the protocol cuts a long name short."""
        source, target = link_of(name) or (capitalised(name), "Tracker")
        if len(name) == NAME_BYTES and target not in self.known_frames:
            whole = [frame for frame in self.known_frames if frame.startswith(target)]
            target = whole[0] if len(whole) == 1 else target
        return source, target

    def _announced_world(self) -> str | None:
        """Reference, if the config has PlusServer send its marker. That may be out of view when a recording starts."""
        sent = self.config.top.children(".//TransformNames/*") if self.config else []
        return "Reference" if any("Reference" in (link_of(each.text("Name", "")) or ()) for each in sent) else None
