"""The part of a frame that holds picture. Only this is sent and drawn."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from skimage.measure import approximate_polygon

from dare.arrays import Array, Floats, Mask, Pixels, Shape
from dare.console.messages import Json
from dare.probe import Probe, picture_bounds
from dare.store.snapshot import Segment

_OUTLINE_TOLERANCE_PX = 1.5


@dataclass(frozen=True)
class Crop:
    top: int
    left: int
    inside: Pixels
    """1 where the mask is true, over the mask's bounding box."""

    @classmethod
    def around(cls, shape: Shape, mask: Mask | None) -> "Crop":
        top, bottom, left, right = picture_bounds(shape, mask)
        mask = np.broadcast_to(True, shape) if mask is None else mask
        return cls(top, left, mask[top : bottom + 1, left : right + 1].view(np.uint8))

    @property
    def shape(self) -> Shape:
        rows, columns = self.inside.shape
        return rows, columns

    @property
    def corners_px(self) -> list[tuple[int, int]]:
        return [
            (self.left + i * (self.shape[1] - 1), self.top + j * (self.shape[0] - 1)) for i in (0, 1) for j in (0, 1)
        ]

    def of(self, frame: Array) -> Array:
        return frame[self.top : self.top + self.shape[0], self.left : self.left + self.shape[1]]

    def holds(self, pixels: Floats) -> Mask:
        """Which of (N, 2) points, as (column, row) of the whole frame, lie in the picture."""
        column, row = (pixels - (self.left, self.top)).round().astype(int).T
        held: Mask = (row >= 0) & (row < self.shape[0]) & (column >= 0) & (column < self.shape[1])
        held[held] = self.inside[row[held], column[held]]
        return held

    def describe(self, probe: Probe) -> Json:
        """What the page needs to draw such frames."""
        return {
            "face": probe.face_px,
            "upward": probe.upward,
            "crop": {"top": self.top, "left": self.left, "rows": self.shape[0], "columns": self.shape[1]},
            "outline": self._outline_px().tolist(),
        }

    def _outline_px(self) -> Floats:
        """A polygon of (column, row) points of the whole frame, along the top of the picture and back."""
        columns = np.flatnonzero(self.inside.any(axis=0))
        first, last = self.inside.argmax(axis=0), self.shape[0] - 1 - self.inside[::-1].argmax(axis=0)
        upper, lower = (
            approximate_polygon(np.column_stack([columns, rows[columns]]), _OUTLINE_TOLERANCE_PX)
            for rows in (first, last)
        )
        outline: Floats = np.concatenate([upper, lower[::-1]]) + np.array([self.left, self.top], float)
        return outline


_crops: WeakKeyDictionary[Segment, Crop] = WeakKeyDictionary()


def crop_of(segment: Segment) -> Crop:
    if segment not in _crops:
        _crops[segment] = Crop.around(segment.shape, segment.mask)
    return _crops[segment]
