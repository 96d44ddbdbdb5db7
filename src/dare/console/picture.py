"""The part of a segment's frames that holds picture. Only this is resliced, sent and drawn."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from skimage.measure import approximate_polygon

from dare.arrays import Floats, Pixels, Shape
from dare.console.messages import Json
from dare.geometry import to_world
from dare.probe import picture_bounds
from dare.store.snapshot import Segment

_OUTLINE_TOLERANCE_PX = 1.5


@dataclass(frozen=True)
class Picture:
    top: int
    left: int
    inside: Pixels
    """1 where the mask is true, over the mask's bounding box."""

    @property
    def shape(self) -> Shape:
        rows, columns = self.inside.shape
        return rows, columns

    def crop(self, frame: Pixels) -> Pixels:
        return frame[self.top : self.top + self.shape[0], self.left : self.left + self.shape[1]]

    def placed(self, image_to_world: Floats) -> Floats:
        """The pose of the cropped image, given that of the whole frame."""
        cropped = image_to_world.copy()
        cropped[:3, 3] = to_world(image_to_world, [(self.left, self.top)])[0]
        return cropped

    def outline_px(self) -> Floats:
        """A polygon of (column, row) points of the whole frame, along the top of the picture and back."""
        columns = np.flatnonzero(self.inside.any(axis=0))
        first, last = self.inside.argmax(axis=0), self.shape[0] - 1 - self.inside[::-1].argmax(axis=0)
        upper, lower = (
            approximate_polygon(np.column_stack([columns, rows[columns]]), _OUTLINE_TOLERANCE_PX)
            for rows in (first, last)
        )
        outline: Floats = np.concatenate([upper, lower[::-1]]) + np.array([self.left, self.top], float)
        return outline


_pictures: WeakKeyDictionary[Segment, Picture] = WeakKeyDictionary()


def picture_of(segment: Segment) -> Picture:
    if segment not in _pictures:
        top, bottom, left, right = picture_bounds(segment.shape, segment.mask)
        mask = np.broadcast_to(True, segment.shape) if segment.mask is None else segment.mask
        _pictures[segment] = Picture(top, left, mask[top : bottom + 1, left : right + 1].view(np.uint8))
    return _pictures[segment]


def describe(segment: Segment) -> Json:
    """What the page needs to draw a segment's frames."""
    picture = picture_of(segment)
    return {
        "pass": segment.pass_id,
        "name": segment.name,
        "shape": segment.shape,
        "face": segment.probe.face_px,
        "apex": segment.probe.apex_px,
        "upward": segment.probe.upward,
        "crop": {"top": picture.top, "left": picture.left, "rows": picture.shape[0], "columns": picture.shape[1]},
        "outline": picture.outline_px().tolist(),
    }
