"""Which pixels PLUS pastes: those inside its clip rectangle and its fan."""

from collections.abc import Sequence

import numpy as np

from dare.arrays import Mask, Shape
from dare.errors import DareError
from dare.picture.fan import Fan


def clip_bounds(shape: Shape, clip_px: Sequence[float] | None) -> tuple[int, int, int, int]:
    """The first and last row, and the first and last column. PLUS keeps the pixel at origin + size too."""
    left, top, width, height = map(int, clip_px or (0, 0, 0, 0))
    if width <= 0 or height <= 0:
        return 0, shape[0] - 1, 0, shape[1] - 1
    bounds = max(top, 0), min(top + height, shape[0] - 1), max(left, 0), min(left + width, shape[1] - 1)
    if bounds[0] > bounds[1] or bounds[2] > bounds[3]:
        raise _nothing_left(shape)
    return bounds


def clip_mask(shape: Shape, clip_px: Sequence[float] | None, fan: Fan | None) -> Mask:
    """`clip_px` is (column, row, width, height)."""
    top, bottom, left, right = clip_bounds(shape, clip_px)
    inside = np.zeros(shape, bool)
    inside[top : bottom + 1, left : right + 1] = True
    if fan is not None:
        low, high = sorted(np.tan(np.radians(fan.angles_deg)))
        x, y = np.arange(shape[1]) - fan.apex_px[0], np.arange(shape[0])[:, None] - fan.apex_px[1]
        inner, outer = (np.sqrt(np.maximum(radius**2 - y**2, 0)) for radius in fan.radii_px)
        # PLUS draws each edge one pixel further left or right; the rest is for rounding in the tangents.
        margin = 1 - 1e-5
        inside &= (x >= np.maximum(low * y, -outer) + margin) & (x <= np.minimum(high * y, outer) - margin)
        inside &= np.abs(x) > inner - margin
    if not inside.any():
        raise _nothing_left(shape)
    return inside


def _nothing_left(shape: Shape) -> DareError:
    return DareError(
        f"The clip rectangle and fan leave no pixel of a frame {shape[1]} wide and {shape[0]} high.\n"
        "Is this the config that the sweep was recorded with?"
    )
