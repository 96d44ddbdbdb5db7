"""PLUS's importance mask: a grey image that weighs each pixel. Settings hold its bytes, so an exam stands alone."""

import base64
import io
from pathlib import Path

import numpy as np
from PIL import Image

from dare.arrays import Array, Shape
from dare.errors import DareError
from dare.memory import describe_bytes

_MAX_BYTES = 10**7


def importance_text(path: Path) -> str:
    """A PNG file as the option `importance_png`."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise DareError(f"{path.name} holds more than {describe_bytes(_MAX_BYTES)}, the limit for a mask.")
        return base64.b64encode(path.read_bytes()).decode()
    except OSError as error:
        raise DareError(
            f"Cannot read the importance mask {path}: {error.strerror}.\nPut it beside the config."
        ) from error


def importance_weights(text: str, shape: Shape) -> Array:
    """For frames of `shape`, each pixel's weight from 0 to 255/256."""
    try:
        with Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"]) as image:
            if image.size != shape[::-1] or image.mode[0] == "I":
                raise DareError(
                    f"The importance mask has {image.width} x {image.height} pixels of mode {image.mode}.\n"
                    f"It must have 8 bits, and the frames' {shape[1]} x {shape[0]} pixels."
                )
            return np.asarray(image.convert("L"), np.float32) / 256
    except DareError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise DareError("The importance mask is not a PNG image, or it is damaged.") from error
