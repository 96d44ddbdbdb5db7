"""What a scanner draws on or beside its picture and is not a line of large text: small print, rulers and symbols.

A mark is lighter than its ground, has a sharp outline, and never changes, while its ground is blank or does change.
"""

import numpy as np
from scipy import ndimage

from dare.arrays import Array, Mask
from dare.picture.morphology import grown, shrunk
from dare.picture.screen import EIGHT_WAYS, Screen
from dare.probe import picture_bounds

_FAINTEST_MARK = 30
_WIDEST_SHARE = 1 / 8
"""Of the frame's shorter side: the thickest filled symbol."""
_GROUND_PX = 11
_SMALLEST_PX = 4
_LEAST_STROKES = 5
_COVER_PX = (7, 11)
"""A mask in the shape of the letters could still be read."""


def find_marks(screen: Screen, ring_down: Mask) -> Mask:
    """Nothing unless the frames are a screen grab: in a bare recording, a sharp, steady shape may be a phantom's."""
    if not screen.menus.any():
        return screen.menus
    marks = _sharp_and_steady(screen) & ~ring_down
    return grown(marks, _COVER_PX) & (screen.text.any() or _strokes_beside(marks, screen.echoes) >= _LEAST_STROKES)


def _sharp_and_steady(screen: Screen) -> Mask:
    mean, spread = screen.mean, screen.spread
    side = max(9, int(min(mean.shape) * _WIDEST_SHARE)) | 1
    contrast = mean - grown(shrunk(mean, side), side)
    # Tissue under a resting probe hardly changes either, but then neither does the tissue around it.
    steady = spread <= screen.noise + 1 + 0.3 * ndimage.uniform_filter(spread, _GROUND_PX)
    shapes = steady & (contrast > _FAINTEST_MARK)
    ground = ~grown(shapes, 3)
    suits = ground & ((np.abs(mean - screen.background) <= screen.noise + 8) | screen.plain | ~steady)
    on_ground = _share(suits) > 0.7 * _share(ground) + 0.03
    rim = shapes & ~shrunk(shapes, 3)
    labels, _ = ndimage.label(shapes, EIGHT_WAYS)
    # An echo may be thin along the beam, but it fades out sideways.
    step = np.diff(mean, prepend=mean[:, :1], append=mean[:, -1:])
    rises, falls = step[:, :-1], -step[:, 1:]
    marks: Mask = np.zeros_like(shapes)
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        shape = labels[box] == number
        if shape.sum() >= _SMALLEST_PX and 2 * on_ground[box][shape & rim[box]].sum() > rim[box][shape].sum():
            least_step = 0.4 * contrast[box][shape].max()
            marks[box] |= shape & all((side[box][shape] > least_step).sum() > len(shape) / 2 for side in (rises, falls))
    return marks


def _share(pixels: Mask) -> Array:
    return np.asarray(ndimage.uniform_filter(pixels.astype(np.float32), _GROUND_PX))


def _strokes_beside(marks: Mask, echoes: Mask) -> int:
    """How many thin marks lie outside the box around the echoes."""
    strokes = marks & ~grown(shrunk(marks, 5), 9)
    if echoes.any():
        top, bottom, left, right = picture_bounds(echoes.shape, echoes)
        strokes[top : bottom + 1, left : right + 1] = False
    return int(ndimage.label(strokes, EIGHT_WAYS)[1])
