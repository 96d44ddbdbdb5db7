"""Estimating, from a sweep itself, how much of the probe's tracked movement its pictures do not show.

Between nearby frames the tracker reports an in-plane step, and the picture is seen to move by some share of it.
"""

from itertools import pairwise

import numpy as np

from dare.arrays import Array
from dare.methods.adaptive import chain, motion
from dare.methods.adaptive.fit import fit
from dare.methods.adaptive.yielding import DRAG_RANGE_MM, PRESS_RANGE_PER_DEPTH
from dare.store.snapshot import Snapshot

BANDS = 5
_MOST_PAIRS = 256
"""Spread evenly over the exam, so that opening a long one reads few of its frames."""
_APART_MM = 0.4
"""Frames this far apart show a measurable step and still share their speckle."""
_TREND_MM = 2.0
_SEARCH_MM = 2.0
_LEAST_CORRELATION = 0.25
_CHANCE_CORRELATION = 12.0
"""Over the root of a box's area, about five times what unrelated speckle reaches by chance."""


class TissueEstimate:
    """`table[axis]` holds the numbers of `yielding`. One exam is one patient and one tracker, so it has one table."""

    def __init__(self, snapshot: Snapshot, links: chain.Chain, earlier: "TissueEstimate | None") -> None:
        keys = np.flatnonzero(links.rows[:, chain.IS_KEY])
        # Strides are powers of two, so a growing exam keeps reusing the pairs that it has measured.
        chosen = keys[:: 1 << (max(len(keys) - 1, 0) // _MOST_PAIRS).bit_length()].tolist()
        known = earlier._pairs if earlier else {}
        self._pairs: dict[int, Array | None] = {
            later: known[later] if later in known else _measure(snapshot, links, later) for later in chosen
        }
        if earlier and self._pairs.keys() == known.keys():
            self.table: Array = earlier.table
        else:
            self.table = fit([pair for pair in self._pairs.values() if pair is not None])


def _back(rows: Array, index: int, wanted_mm: float) -> tuple[int, float]:
    """The key frame that lies some way back along the chain, as far as that goes, and how far it is."""
    travel_mm = 0.0
    while travel_mm < wanted_mm and rows[index, chain.PREVIOUS] >= 0:
        travel_mm += max(rows[index, chain.TRAVEL], rows[index, chain.PREVIOUS_GAP] / 2)
        index = int(rows[index, chain.PREVIOUS])
    return index, travel_mm


def _measure(snapshot: Snapshot, links: chain.Chain, later: int) -> Array | None:
    """Compare a frame with one shortly before it, in the form that `fit` takes."""
    rows = links.rows
    earlier, travel_mm = _back(rows, later, _APART_MM)
    pixel_mm = rows[later, chain.PIXEL_U : chain.PIXEL_V + 1]
    layout, segment = links.layouts[snapshot.segment_of[later]], snapshot.segment(later)
    top, bottom, left, right = layout[: chain.RIGHT + 1].astype(int).tolist()
    limit_px = min(int(_SEARCH_MM / pixel_mm.min()) + 1, min(bottom - top, right - left) // 8)
    margin = limit_px + 2
    if not 0 < travel_mm < chain.MAX_REACH_MM / 2 or snapshot.segment(earlier) is not segment or limit_px < 4:
        return None

    # The edge of a mask moves with the probe, so each box keeps clear of it.
    edges = np.linspace(top + margin, bottom - margin, BANDS + 1).astype(int)
    boxes = np.array([(a, b, *_clear_columns(segment.mask, a, b, left, right, margin)) for a, b in pairwise(edges)])
    boxes = boxes[:: int(layout[chain.BEAM_SIGN])].copy()
    centres = np.column_stack([boxes[:, 2:].mean(axis=1), boxes[:, :2].mean(axis=1), np.zeros(BANDS), np.ones(BANDS)])

    def step_px(start: int, end: int) -> Array:
        """How far the boxes' contents should move from one frame to another, by the tracker."""
        offsets = centres @ snapshot.image_to_world[start, :3].T - rows[end, chain.ORIGIN : chain.ORIGIN + 3]
        steps: Array = offsets @ rows[end, : chain.NORMAL].reshape(2, 3).T - centres[:, :2]
        return steps

    before = _back(rows, earlier, 1e-9)[0]
    tracked, trend = step_px(earlier, later), step_px(_back(rows, before, _TREND_MM)[0], before)
    found = np.zeros((BANDS, motion.RESULTS))
    motion.measure(snapshot.frame(earlier), snapshot.frame(later), boxes, tracked, limit_px, found)
    areas = np.maximum((boxes[:, 1] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 2]), 1)
    matched = found[:, motion.CORRELATION] > np.maximum(_LEAST_CORRELATION, _CHANCE_CORRELATION / np.sqrt(areas))
    seen = np.where(matched[:, None], found[:, :2], np.nan)
    depth = np.abs(centres[:, [1, 1]] - layout[chain.FACE_V]) / (bottom - top + 1)
    ranges_mm = np.tile([DRAG_RANGE_MM, PRESS_RANGE_PER_DEPTH * (bottom - top + 1) * pixel_mm[1]], (BANDS, 1))
    middle = centres[BANDS // 2] @ (snapshot.image_to_world[earlier, :3] - snapshot.image_to_world[later, :3]).T
    axes = rows[later, : chain.NORMAL].reshape(2, 3).T * pixel_mm
    slant = np.tile(middle @ rows[later, chain.NORMAL : chain.NORMAL + 3] * axes[:, None], (1, BANDS, 1))
    pair: Array = np.array(
        [tracked * pixel_mm, seen * pixel_mm, trend * pixel_mm, np.minimum(depth, 1), ranges_mm, *slant]
    )
    return pair


def _clear_columns(mask: Array | None, top: int, bottom: int, left: int, right: int, margin: int) -> tuple[int, int]:
    """The widest run of columns that is all picture around these rows."""
    if mask is not None:
        clear = np.r_[False, mask[top - 2 : bottom + 2].all(axis=0), False]
        runs = np.flatnonzero(clear[1:] != clear[:-1]).reshape(-1, 2)
        left, right = runs[np.argmax(runs[:, 1] - runs[:, 0])] - (0, 1) if len(runs) else (0, 0)
    return left + margin, right - margin
