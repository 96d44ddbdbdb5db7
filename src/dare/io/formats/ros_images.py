"""The pixels of ROS's Image and CompressedImage messages."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from dare.arrays import Array
from dare.errors import DareError
from dare.io.formats.image_file import frame_pixels
from dare.io.limits import check_size
from dare.picture.colour import to_grey, without_colour

_GREY_TYPES = {"mono8": "u1", "8uc1": "u1", "mono16": "u2", "16uc1": "u2", "32fc1": "f4"}
_RGB_ORDERS = {"rgb8": "RGB", "rgba8": "RGBA", "bgr8": "BGR", "bgra8": "BGRA", "8uc3": "BGR", "8uc4": "BGRA"}
_YUV_ORDERS = {"yuv422": "UYVY", "uyvy": "UYVY", "yuv422_yuy2": "YUYV", "yuyv": "YUYV"}


def image_pixels(path: Path, message: Any) -> Array:
    """The B-mode in a message: uint8, unless it has more bits."""
    if hasattr(message, "format"):
        return _decompressed(path, message)
    check_size(path, 1, message.height, message.width)
    encoding = message.encoding.lower()
    if encoding in _GREY_TYPES:
        dtype = np.dtype((">" if message.is_bigendian else "<") + _GREY_TYPES[encoding])
        return _bytes_by_pixel(message, dtype.itemsize).view(dtype)[..., 0]
    if order := _RGB_ORDERS.get(encoding):
        return to_grey(_bytes_by_pixel(message, len(order))[..., [order.index(channel) for channel in "RGB"]])
    if (order := _YUV_ORDERS.get(encoding)) and message.width % 2 == 0:
        pixels = _bytes_by_pixel(message, 2)
        pairs = pixels.reshape(message.height, -1, 4)[::2]
        return without_colour(pixels[..., order.index("Y")], pairs[..., order.index("U")], pairs[..., order.index("V")])
    known = ", ".join([*_GREY_TYPES, *_RGB_ORDERS, *_YUV_ORDERS])
    raise DareError(f"The images in {path.name} have the encoding {encoding[:40]!r}.\nThese can be read: {known}.")


def _bytes_by_pixel(message: Any, size: int) -> Array:
    """(rows, columns, size), without the padding at the end of each row."""
    rows = np.asarray(message.data).reshape(message.height, -1)
    return np.ascontiguousarray(rows[:, : message.width * size]).reshape(message.height, message.width, size)


def _decompressed(path: Path, message: Any) -> Array:
    try:
        with Image.open(io.BytesIO(message.data), formats=["JPEG", "PNG", "TIFF"]) as image:
            check_size(path, 1, image.height, image.width)
            return frame_pixels(image)
    except (UnidentifiedImageError, Image.DecompressionBombError) as error:
        raise DareError(
            f"{path.name} has an image of the format {message.format[:40]!r} that cannot be read.\n"
            "Record the raw images, or compress them as JPEG or PNG."
        ) from error
