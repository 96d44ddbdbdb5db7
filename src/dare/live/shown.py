"""The live image: a scanner's newest frame, as it may be shown or sent on."""

from dataclasses import dataclass

import numpy as np

from dare.arrays import Floats, Mask, Pixels
from dare.picture.colour import to_grey
from dare.probe import Probe
from dare.sweep import Sweep


@dataclass(frozen=True, kw_only=True, eq=False)
class ShownFrame:
    pixels: Pixels
    """Grey, or RGB if the picture has colour. Black outside `mask`."""
    mask: Mask | None
    probe: Probe
    image_to_world: Floats | None
    """None while tracking is lost."""
    as_of_s: float
    """When it was captured, by this computer's `time.monotonic()`."""
    problem: str | None = None
    """Why it has no pose."""
    lossless: bool = True
    stored_at: int | None = None
    """Its index among the frames of the exam that was recorded from this scanner, if it is one of them."""

    def as_sweep(self) -> Sweep | None:
        """In grey, and timed by `as_of_s`. None while tracking is lost."""
        if self.image_to_world is None:
            return None
        frames, poses = to_grey(self.pixels)[None], self.image_to_world[None]
        return Sweep(frames, poses, [self.as_of_s], self.mask, probe=self.probe)


def masked(pixels: Pixels, mask: Mask | None) -> Pixels:
    """Grey or RGB pixels, black outside the picture area."""
    return pixels if mask is None else pixels * mask.view(np.uint8).reshape(mask.shape + (1,) * (pixels.ndim - 2))


def grey_if_colourless(pixels: Pixels) -> Pixels:
    """A frame grabber sends RGB whether there is colour or not."""
    if pixels.ndim == 3 and all(np.array_equal(pixels[..., 0], pixels[..., band]) for band in (1, 2)):
        return np.ascontiguousarray(pixels[..., 0])
    return pixels
