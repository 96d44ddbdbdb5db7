"""Fitting the tissue model to measured steps.

Each part is used only if the steps clearly call for it, so a rigid phantom with good tracking comes out uncorrected.
Arrays are (pair, band), with the surface first, and NaN where nothing could be seen.
"""

import numpy as np

from dare.arrays import Array
from dare.methods.adaptive.yielding import MAX_JITTER_RANGE_MM, softness, yielded

_FEWEST_PAIRS = 12
_LEAST_STEP_MM = 0.01
_OUTLIER_MM = 0.5
"""A measurement further than this from a model is a different structure, not a shift."""
_SIGNIFICANT = 3.5
"""In standard errors."""
_SHARES = np.linspace(0.2, 1, 17)
"""Smaller shares are within what the measurement itself can cause."""


def fit(pairs: list[Array]) -> Array:
    """The numbers of `yielding` for each axis.

    A pair is (field, band, axis). Its fields are the tracked and the seen step, the trend of the steps before it,
    depth, the tissue's range, and the axis's direction in the world times the distance between the two frames.
    """
    table = np.zeros((2, 3))
    seen_pairs = [pair for pair in pairs if not np.isnan(pair[1]).all()]
    if len(seen_pairs) >= _FEWEST_PAIRS:
        for axis, fields in enumerate(np.array(seen_pairs).transpose(3, 1, 0, 2)):
            tracked, seen, trend = _without_slant(fields[:3], fields[5:, :, 0].T)
            if np.abs(tracked).mean() > _LEAST_STEP_MM:
                surface = _fit_surface(tracked, seen, trend, fields[3].mean(axis=0))
                table[axis] = *_fit_jitter(tracked, seen, softness(fields[3], surface), fields[4]), surface
    return table


def _without_slant(steps: Array, slant: Array) -> Array:
    """Take out the drift that any straight structure shows as the plane moves along it: that is anatomy, not motion."""
    steps = steps.copy()
    for band, known in enumerate(~np.isnan(steps[1]).T):
        if known.any():
            steps[:, :, band] -= (slant @ np.linalg.lstsq(slant[known], steps[:, known, band].T, rcond=0.01)[0]).T
    return steps


def _fit_surface(tracked: Array, seen: Array, trend: Array, depths: Array) -> float:
    """The share of slow, real movement that each band does not show.

    Each step is weighed by the trend of the steps before it, which shares its real movement and none of its jitter.
    """
    weights = np.where(np.isnan(seen), 0, np.clip(trend, -_OUTLIER_MM, _OUTLIER_MM))
    missing = np.clip(np.nan_to_num(tracked - seen), -2 * _OUTLIER_MM, 2 * _OUTLIER_MM)
    scale = (weights * tracked).sum(axis=0)
    usable = (scale > 0) & (np.count_nonzero(weights, axis=0) >= 2 * _FEWEST_PAIRS)
    scale = np.where(usable, scale, 1)
    shares = (weights * missing).sum(axis=0) / scale
    scatter = np.linalg.norm(weights * (missing - shares * tracked), axis=0) / scale
    errors = np.where(usable, np.hypot(scatter, 0.04), np.inf)
    # Reverberation fixed to the probe holds the first band still in any material, so the next must give way too.
    if shares[0] < _SIGNIFICANT * errors[0] or shares[1] < _SIGNIFICANT / 2 * errors[1]:
        return 0
    profile = softness(depths, 1.0) / errors
    return float(np.clip(profile @ (shares / errors) / (profile @ profile), 0, 1))


def _fit_jitter(tracked: Array, seen: Array, soft: Array, tissue_range_mm: Array) -> tuple[float, float]:
    """The share of small steps that goes missing, over a range no wider than what was seen to go missing."""
    pair_of = np.nonzero(known := ~np.isnan(seen))[0]
    if len(np.unique(pair_of)) < _FEWEST_PAIRS:
        return 0, 0
    tracked, seen, soft, per_range = tracked[known], seen[known], soft[known], 1 / tissue_range_mm[known]

    def unexplained(real: Array) -> Array:
        left: Array = np.abs(real - soft * yielded(real, per_range) - seen)
        return left

    range_mm = float(np.clip(2.5 * np.quantile(unexplained(tracked), 0.9), 1e-6, MAX_JITTER_RANGE_MM))
    shares = np.r_[0, _SHARES][:, None]
    misfits = np.minimum(unexplained(tracked - shares * yielded(tracked, 1 / range_mm)), _OUTLIER_MM)
    best = np.argmin(misfits.sum(axis=1))
    gains = np.bincount(pair_of, misfits[0] - misfits[best])
    if gains.sum() <= max(_SIGNIFICANT * gains.std() * len(gains) ** 0.5, 0.1 * misfits[0].sum()):
        return 0, 0
    return shares[best, 0], range_mm
