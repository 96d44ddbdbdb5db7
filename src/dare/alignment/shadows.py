"""Where a probe's picture lies in shadow."""

from functools import lru_cache

import numpy as np

from dare.arrays import Array, Shape
from dare.probe import Probe
from dare.view import View

_BEAMS, _DEPTHS = 64, 24
_DARK, _LIT = 0.4, 0.6
"""Of the brightness of tissue at the same depth."""


def shadow_in(view: View, probe: Probe) -> Array:
    """From 0 to 1 for each pixel. A shadow has no echo anywhere beneath it, which tells it from a vessel."""
    cells, size = _cells(probe, view.image.shape), _BEAMS * _DEPTHS
    counts = np.bincount(cells[view.covered], minlength=size)
    levels = (np.bincount(cells.ravel(), view.image.ravel(), size) / np.maximum(counts, 1)).reshape(_DEPTHS, _BEAMS)
    shares = levels / (np.sort(levels, axis=1)[:, [_BEAMS * 9 // 10]] + 1)
    reaching = np.maximum.accumulate(shares[::-1], axis=0)[::-1]
    shadow: Array = np.clip((_LIT - reaching) / (_LIT - _DARK), 0, 1).astype(np.float32).ravel()[cells]
    return shadow


@lru_cache(maxsize=4)
def _cells(probe: Probe, shape: Shape) -> Array:
    """For each pixel, its cell in a grid of depths and beams."""
    rows, columns = np.indices(shape)
    origin = probe.apex_px or probe.face_px
    across, down = columns - origin[0], (rows - origin[1]) * (-1 if probe.upward else 1)
    if probe.apex_px is not None:
        across, down = np.arctan2(across, down), np.hypot(across, down)
    beam, depth = ((each - each.min()) / (np.ptp(each) + 1e-6) for each in (across, down))
    cells: Array = (depth * _DEPTHS).astype(np.intp) * _BEAMS + (beam * _BEAMS).astype(np.intp)
    return cells
