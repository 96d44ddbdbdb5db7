"""How far inside a mask each pixel lies, for masks that a rectangle cannot describe."""

import numpy as np

from dare.arrays import Pixels
from dare.methods.adaptive.entry import FEATHER_MM
from dare.probe import picture_bounds
from dare.store.pages import SLACK_BYTES
from dare.store.snapshot import Segment


def edge_map(segment: Segment, pixel_mm: float) -> Pixels | None:
    """Flat: 0 where masked, rising from 1 at the picture's edge to 255 where feathering ends. None for a rectangle."""
    top, bottom, left, right = picture_bounds(segment.shape, segment.mask)
    if segment.mask is None or segment.mask[top : bottom + 1, left : right + 1].all():
        return None
    from scipy.ndimage import distance_transform_edt

    inside = (distance_transform_edt(segment.mask) - 1) / max(FEATHER_MM / pixel_mm, 3)
    levels = np.where(segment.mask, 1 + 254 * np.clip(inside, 0, 1), 0).astype(np.uint8)
    return np.concatenate([levels.ravel(), np.zeros(SLACK_BYTES, np.uint8)])
