"""The largest or smallest value in a box around each pixel. SciPy's filters give the same in ten times the time."""

import numpy as np

from dare.arrays import Array

BoxSize = int | tuple[int, int]
"""In pixels: the side of a square, or (rows, columns)."""


def grown(image: Array, size: BoxSize) -> Array:
    return _over_boxes(np.maximum, image, size)


def shrunk(image: Array, size: BoxSize) -> Array:
    return _over_boxes(np.minimum, image, size)


def _over_boxes(combine: np.ufunc, image: Array, size: BoxSize) -> Array:
    height, width = (size, size) if isinstance(size, int) else size
    padded = np.pad(image, [(side // 2, (side - 1) // 2) for side in (height, width)], "edge")
    return _down_columns(combine, _down_columns(combine, padded, height).T, width).T


def _down_columns(combine: np.ufunc, image: Array, height: int) -> Array:
    """Each round joins two runs of rows, and so nearly doubles the run that a pixel stands for."""
    covered = 1
    while covered < height:
        shift = min(covered, height - covered)
        image, covered = combine(image[:-shift], image[shift:]), covered + shift
    return image
