"""One PNG, JPEG, BMP or TIFF file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from dare.arrays import Array
from dare.errors import DareError
from dare.io.limits import check_size, readable
from dare.picture.colour import image_to_grey

_FAULTS = (ValueError, TypeError, SyntaxError, EOFError, Image.DecompressionBombError)


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    with readable(path, *_FAULTS), Image.open(path) as image:
        check_size(path, 1, image.height, image.width)
        yield image


def read_image(path: Path) -> Array:
    """An image's brightness: uint8, unless the file has more bits."""
    with open_image(path) as image:
        return np.asarray(image if _is_deep(image) else image.convert("L"))


def frame_pixels(image: Image.Image) -> Array:
    """The B-mode in an image, without Doppler colour: uint8, unless the file has more bits."""
    return np.asarray(image) if _is_deep(image) else image_to_grey(image)


def _is_deep(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def is_stack(image: Image.Image) -> bool:
    """Whether it is a TIFF of several frames. A second page of another size is a thumbnail."""
    if image.format != "TIFF" or not getattr(image, "is_animated", False):
        return False
    size = image.size
    image.seek(1)
    alike = image.size == size
    image.seek(0)
    return alike


def stacked(frames: Iterable[tuple[str, Array]], model_name: str, model: Array) -> Array:
    """(name, pixels) pairs as one array. Each must have the size and type of the `model`."""
    alike = []
    for name, pixels in frames:
        if pixels.shape != model.shape or pixels.dtype != model.dtype:
            raise DareError(
                f"{name} is {_describe(pixels)}, and {model_name} is {_describe(model)}.\n"
                "The frames of one sweep must be alike: take the others out."
            )
        alike.append(pixels)
    return np.array(alike, model.dtype)


def _describe(pixels: Array) -> str:
    return f"{pixels.shape[1]} x {pixels.shape[0]} pixels of {pixels.dtype}"
