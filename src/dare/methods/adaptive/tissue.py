"""Estimating, from a sweep itself, how much of the probe's tracked movement its pictures do not show.

Between nearby frames the tracker reports an in-plane step, and the picture moves by some share of it. What is missing
at every depth is tracker jitter, or the whole limb giving way. What is missing only near the surface is tissue that
follows the probe. A rigid phantom with good tracking misses nothing, and comes out uncorrected.
"""

import numpy as np

from dare.arrays import Array
from dare.methods.adaptive import chain, describe, motion
from dare.store.snapshot import Snapshot

BANDS = 5
_DEPTHS = (np.arange(BANDS) + 0.5) / BANDS
_MOST_PAIRS = 128
"""Per segment, spread evenly over it: opening a long exam reads no more frames than this many pairs."""
_FEWEST_PAIRS = 12
_APART_MM = 0.4
"""Frames this far apart show a measurable step and still share their speckle."""
_SEARCH_MM = 2.0
_LEAST_CORRELATION = 0.25
_LEAST_SHARE = 0.15
"""A smaller missing share is within what the measurement itself can cause."""
_LEAST_STEP_PX = 0.3

Pairs = dict[int, Array | None]
"""By a pair's later frame: (tracked, seen) x band x (sideways, downwards) in mm, NaN where nothing could be seen."""


class TissueEstimate:
    """`table[segment, axis]` holds describe.JITTER, JITTER_RANGE_MM, SURFACE and FADE."""

    def __init__(self, snapshot: Snapshot, links: chain.Chain, earlier: "TissueEstimate | None") -> None:
        self.table: Array = np.zeros((len(snapshot.segments), 2, 4))
        self._count: int = len(snapshot)
        self._pairs: Pairs = earlier._pairs if earlier else {}
        if earlier:
            self.table[: len(earlier.table)] = earlier.table
        for _, first_new, stop in snapshot.runs(earlier._count if earlier else 0):
            segment = snapshot.segment_of[first_new]
            start = int(np.searchsorted(snapshot.segment_of, segment))
            keys = start + np.flatnonzero(links.rows[start:stop, chain.IS_KEY])
            # Strides are powers of two, so a growing pass keeps reusing the pairs it has measured.
            chosen = keys[:: 1 << ((len(keys) - 1) // _MOST_PAIRS).bit_length()].tolist()
            known = self._pairs
            self._pairs = {at: known[at] if at in known else _measure(snapshot, links, start, at) for at in chosen}
            if self._pairs.keys() != known.keys():
                self.table[segment] = _fit([pair for pair in self._pairs.values() if pair is not None])


def _measure(snapshot: Snapshot, links: chain.Chain, start: int, later: int) -> Array | None:
    rows, earlier, travel_mm = links.rows, later, 0.0
    while travel_mm < _APART_MM and rows[earlier, chain.PREVIOUS] >= start:
        travel_mm += max(rows[earlier, chain.TRAVEL], rows[earlier, chain.PREVIOUS_GAP] / 2)
        earlier = int(rows[earlier, chain.PREVIOUS])
    pixel_mm = rows[later, chain.PIXEL_U : chain.PIXEL_V + 1]
    layout, segment = links.layouts[snapshot.segment_of[later]], snapshot.segment(later)
    top, bottom, left, right = layout[: chain.RIGHT + 1].astype(int).tolist()
    limit_px = min(int(_SEARCH_MM / pixel_mm.min()) + 1, min(bottom - top, right - left) // 8)
    margin = limit_px + 2
    if earlier == later or limit_px < 4:
        return None

    # The edge of a mask moves with the probe, so each box keeps clear of it.
    edges = np.linspace(top + margin, bottom - margin, BANDS + 1).astype(int)
    boxes = np.array(
        [
            (a, b, *_clear_columns(segment.mask, a, b, left, right, margin))
            for a, b in zip(edges, edges[1:], strict=False)
        ]
    )
    boxes = boxes[:: int(layout[chain.BEAM_SIGN])].copy()
    centres = np.column_stack([boxes[:, 2:].mean(axis=1), boxes[:, :2].mean(axis=1), np.zeros(BANDS), np.ones(BANDS)])
    offsets = centres @ snapshot.image_to_world[earlier, :3].T - rows[later, chain.ORIGIN : chain.ORIGIN + 3]
    tracked = offsets @ rows[later, : chain.NORMAL].reshape(2, 3).T - centres[:, :2]
    found = np.zeros((BANDS, motion.RESULTS))
    motion.measure(snapshot.frame(earlier), snapshot.frame(later), boxes, tracked, limit_px, found)
    usable = (found[:, [motion.CORRELATION]] > _LEAST_CORRELATION) & (np.abs(tracked) > _LEAST_STEP_PX)
    pair: Array = np.array([tracked, np.where(usable, found[:, :2], np.nan)]) * pixel_mm
    return pair


def _clear_columns(mask: Array | None, top: int, bottom: int, left: int, right: int, margin: int) -> tuple[int, int]:
    """The widest run of columns that is all picture around these rows."""
    if mask is not None:
        clear = np.r_[False, mask[top - 2 : bottom + 2].all(axis=0), False]
        runs = np.flatnonzero(clear[1:] != clear[:-1]).reshape(-1, 2)
        left, right = runs[np.argmax(runs[:, 1] - runs[:, 0])] - (0, 1) if len(runs) else (0, 0)
    return left + margin, right - margin


def _fit(pairs: list[Array]) -> Array:
    estimate = np.zeros((2, 4))
    if len(pairs) >= _FEWEST_PAIRS:
        for axis, (tracked, seen) in enumerate(np.array(pairs).transpose(3, 1, 2, 0)):
            estimate[axis] = _fit_axis(tracked, seen)
    return estimate


def _missing_share(tracked: Array, seen: Array) -> tuple[float, float]:
    """The typical share of a tracked step that the picture does not show, and its standard error."""
    known = ~np.isnan(seen)
    if known.sum() < _FEWEST_PAIRS:
        return 0.0, np.inf
    shares, weights = 1 - seen[known] / tracked[known], np.minimum(np.abs(tracked[known]), 0.5)
    order = np.argsort(shares)
    below = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    low, median, high = np.interp([0.25, 0.5, 0.75], below, shares[order])
    return float(median), float(np.hypot((high - low) * np.linalg.norm(weights) / weights.sum(), 0.02))


def _fit_axis(tracked: Array, seen: Array) -> Array:
    """Fit share = jitter + (1 - jitter) surface (1 - depth) (1 - fade depth) to the bands that could be measured."""
    estimate = np.zeros(4)
    shares, errors = np.array([_missing_share(*band) for band in zip(tracked, seen, strict=True)]).T
    known = np.isfinite(errors)
    if not known.any():
        return estimate
    shares, errors, depths = np.clip(shares[known], 0, 1), errors[known], _DEPTHS[known]
    weights = errors**-2
    jitter, error = np.average(shares, weights=weights), weights.sum() ** -0.5
    misfit = np.sum(weights * (shares - jitter) ** 2)
    for fade in (0.0, 0.5, 1.0) if len(shares) > 2 else ():
        design = np.column_stack([np.ones(len(depths)), (1 - depths) * (1 - fade * depths)]) / errors[:, None]
        (deep, extra), *_ = np.linalg.lstsq(design, shares / errors)
        deep_error, extra_error = np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
        left_over = np.sum((design @ (deep, extra) - shares / errors) ** 2)
        if left_over < misfit and extra > max(3 * extra_error, _LEAST_SHARE * (1 - deep)):
            jitter, error, misfit = deep, deep_error, left_over
            estimate[[describe.SURFACE, describe.FADE]] = min(1, extra / max(1 - deep, extra)), fade
    if jitter > max(3 * error, _LEAST_SHARE):
        missing_mm = np.nanquantile(np.abs(tracked - seen)[known][len(depths) // 2 :], 0.9)
        estimate[describe.JITTER] = min(jitter, 1)
        estimate[describe.JITTER_RANGE_MM] = min(2.5 * missing_mm, describe.MAX_JITTER_RANGE_MM)
    return estimate
