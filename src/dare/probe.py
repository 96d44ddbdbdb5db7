"""A probe's place in its image, and the plane that it is asked to show."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dare.arrays import Floats, Mask, Shape
from dare.errors import DareError
from dare.geometry import as_floats, checked_pose, checked_shape


@dataclass(frozen=True, kw_only=True)
class Probe:
    """Where the sound comes from, in (column, row) pixels of the image."""

    face_px: tuple[float, float]
    """The middle of the transducer face."""
    apex_px: tuple[float, float] | None = None
    """The point that a curved probe's beams fan out from. None for a linear probe."""
    upward: bool = False
    """Whether the central beam runs towards row 0."""

    def __post_init__(self) -> None:
        for name in ("face_px", "apex_px"):
            if (given := getattr(self, name)) is not None:
                point = as_floats(given, name)
                if point.shape != (2,) or not np.isfinite(point).all():
                    raise DareError(f"{name} must be a finite (column, row), not {given!r}.")
                object.__setattr__(self, name, tuple(point.tolist()))
        object.__setattr__(self, "upward", bool(self.upward))

    @classmethod
    def linear(cls, shape: Shape, mask: Mask | None = None) -> "Probe":
        """A linear probe on the top row of the picture."""
        top, _, left, right = picture_bounds(shape, mask)
        return cls(face_px=((left + right) / 2, top))


def picture_bounds(shape: Shape, mask: Mask | None) -> tuple[int, int, int, int]:
    """The first and last row and the first and last column that hold picture."""
    if mask is None:
        return 0, shape[0] - 1, 0, shape[1] - 1
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return int(rows[0]), int(rows[-1]), int(columns[0]), int(columns[-1])


@dataclass(frozen=True, slots=True)
class Plane:
    """A checked request for an image."""

    image_to_world: Floats
    shape: Shape
    probe: Probe | None = None
    """The probe that looks. With none, the plane is a plain cut through the anatomy."""
    mask: Mask | None = None
    """Where that probe shows a picture. With none, everywhere."""

    @classmethod
    def checked(cls, image_to_world: ArrayLike, shape: Any) -> "Plane":
        return cls(checked_pose(image_to_world), checked_shape(shape))
