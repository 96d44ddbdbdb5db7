"""Fitting jitter, and the share by which skin follows the face, to measured steps.

Each part is used only if the steps clearly call for it, so a rigid phantom with good tracking comes out uncorrected.
Arrays are (pair, band), with the surface first, and NaN where nothing could be seen.
"""

from dataclasses import dataclass

import numpy as np

from dare.arrays import Array
from dare.methods.adaptive.deformation import MAX_JITTER_RANGE_MM, small_part
from dare.methods.adaptive.steps import Step

_FEWEST_PAIRS = 12
_LEAST_STEP_MM = 0.01
_OUTLIER_MM = 0.5
"""A measurement further than this from a model is a different structure, not a shift."""
_SIGNIFICANT = 3.5
"""In standard errors."""
_TREND_SIGNIFICANT = 2.0, 2.6
_RANGE_PER_MISS = 5.5
"""Nine in ten missing steps are then under 0.4 of the range, where all of a step counts as jitter."""
_SHARES = np.linspace(0.2, 1, 17)
"""Smaller shares are within what the measurement itself can cause."""


@dataclass(frozen=True)
class AxisFit:
    jitter: float = 0.0
    """The share of small steps that goes missing at every depth."""
    jitter_range_mm: float = 0.0
    surface: float = 0.0
    """The share of real movement that goes missing at the face."""


def fit_steps(steps: list[Step]) -> tuple[AxisFit, AxisFit]:
    """Sideways, and downwards."""
    return (AxisFit(), AxisFit()) if len(steps) < _FEWEST_PAIRS else (_fit_axis(steps, 0), _fit_axis(steps, 1))


def _fit_axis(steps: list[Step], axis: int) -> AxisFit:
    fields = [(step.tracked_mm, step.seen_mm, step.trend_mm, step.depth) for step in steps]
    tracked, seen, trend, depths = np.array(fields)[..., axis].swapaxes(0, 1)
    tracked, seen, trend = _without_slant(
        np.array([tracked, seen, trend]), np.array([step.slant[axis] for step in steps])
    )
    if np.abs(tracked).mean() <= _LEAST_STEP_MM:
        return AxisFit()
    # Skin slips under a sliding probe, so only pressing is fitted.
    surface = _fit_surface(tracked, seen, trend, depths.mean(axis=0)) if axis else 0.0
    jitter, range_mm = _fit_jitter(tracked, seen, surface * _fading(depths))
    return AxisFit(jitter, range_mm, surface)


def _fading(depths: Array) -> Array:
    """How much of what the face does is taken to reach a depth."""
    fading: Array = (1 - depths) ** 2
    return fading


def _without_slant(steps: Array, slant: Array) -> Array:
    """Take out the drift that any straight structure shows as the plane moves along it: that is anatomy, not motion."""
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
    evidence = min(shares[0] / errors[0], 2 * shares[1] / errors[1])
    if evidence <= _SIGNIFICANT - 1:
        return 0.0
    profile = _fading(depths) / errors
    trust = np.interp(evidence, (_SIGNIFICANT - 1, _SIGNIFICANT + 3), (0, 1))
    # Where jitter drowns the slow movement, the trend says nothing of the step, and every share tends to 1 by chance.
    trust *= np.interp(scale[0] / np.linalg.norm(weights[:, 0] * tracked[:, 0]), _TREND_SIGNIFICANT, (0, 1))
    return float(trust * np.clip(profile @ (shares / errors) / (profile @ profile), 0, 1))


def _fit_jitter(tracked: Array, seen: Array, soft: Array) -> tuple[float, float]:
    """The share of small steps that goes missing, over a range no wider than what was seen to go missing."""
    pair_of = np.nonzero(known := ~np.isnan(seen))[0]
    if len(np.unique(pair_of)) < _FEWEST_PAIRS:
        return 0.0, 0.0
    tracked, seen, soft = tracked[known], seen[known], soft[known]

    def unexplained(real: Array) -> Array:
        left: Array = np.abs(real - soft * real - seen)
        return left

    range_mm = float(
        np.clip(_RANGE_PER_MISS * np.minimum(unexplained(tracked), 2 * _OUTLIER_MM).mean(), 1e-6, MAX_JITTER_RANGE_MM)
    )
    shares = np.r_[0, _SHARES][:, None]
    misfits = np.minimum(unexplained(tracked - shares * small_part(tracked, 1 / range_mm)), _OUTLIER_MM)
    best = np.argmin(misfits.sum(axis=1))
    gains = np.bincount(pair_of, misfits[0] - misfits[best])
    if gains.sum() <= max(_SIGNIFICANT * gains.std() * len(gains) ** 0.5, 0.1 * misfits[0].sum()):
        return 0.0, 0.0
    return float(shares[best, 0]), range_mm
