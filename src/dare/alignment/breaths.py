"""Telling breaths from how deep tissue slips over time."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy

from dare.alignment.slips import DEEP, SAMPLE_EVERY_S, SHALLOW, Glimpse, Slips
from dare.alignment.thumbnails import SIDE
from dare.arrays import Array, Floats
from dare.geometry import image_axes, pixel_size_mm, unit

LEAST_SCORE = 0.3
LEAST_SIZE_MM = 2.5
_LEAST_TRACKED = 0.7
"""The share of the pairs of frames in which the tissue must be found again."""
_PERIOD_S = (1.5, 12.0)
_MOST_IRREGULAR = 0.4
_MOST_BY_HAND = 0.5
"""If the probe's movement explains more of the slipping than this, it is pressure, drag or a fault in tracking."""
_HARMONICS = 4


@dataclass(frozen=True, eq=False)
class Trace:
    """Successive frames of one run, about ten a second, and the drift of the picture from each to the next."""

    times_s: Floats
    to_world: Floats
    drifts: Floats

    def slips(self, band: int = DEEP) -> Slips:
        return Slips.of(self.drifts, self.to_world[:-1], self.to_world[1:], band)

    def wander_mm(self) -> float:
        """The range of the deep tissue's path under the shallow, beyond what oblique anatomy and pressing explain."""
        shallow, deep = self.slips(SHALLOW), self.slips()
        tracked = np.minimum(shallow.scores, deep.scores) >= LEAST_SCORE
        if tracked.mean() < _LEAST_TRACKED:
            return 0.0
        press_mm = np.vecdot(np.diff(self.to_world[:, :3, 3], axis=0), unit(self.to_world[1:, :3, 1]))
        causes = np.column_stack([deep.travel_mm, press_mm])[tracked]
        path_mm = _unexplained((deep.in_plane_mm - shallow.in_plane_mm)[tracked], causes).cumsum(axis=0)
        return float(np.linalg.norm(np.ptp(path_mm, axis=0)))

    def path_mm(self) -> Floats | None:
        """(N, 3): where the deep tissue was at each time. None if it was lost, or if it only followed the probe."""
        slips = self.slips()
        tracked = slips.scores >= LEAST_SCORE
        if tracked.mean() < _LEAST_TRACKED:
            return None
        steps = np.flatnonzero(tracked)
        # A vessel that runs obliquely seems to slide as the probe travels.
        slips_mm = _unexplained(slips.in_plane_mm[steps], slips.travel_mm[steps, None])
        by_hand = np.diff(self.to_world[:, :3, [1, 3]], axis=0).reshape(-1, 6)[steps]
        left = _unexplained(slips_mm, np.column_stack([by_hand, np.ones(len(steps))]))
        if left.var(axis=0).sum() <= (1 - _MOST_BY_HAND) * slips_mm.var(axis=0).sum():
            return None
        filled = np.column_stack([np.interp(np.arange(len(tracked)), steps, axis) for axis in slips_mm.T])
        return np.vstack([np.zeros(3), filled.cumsum(axis=0)])


@dataclass(frozen=True, kw_only=True, eq=False)
class Breaths:
    """How the organs slid during a trace."""

    times_s: Floats
    slid_mm: Floats
    """From their rest at the end of breathing out, along `direction`."""
    direction: Floats
    peaks_s: Floats
    """The ends of breathing in."""

    @property
    def period_s(self) -> float:
        return float(np.diff(self.peaks_s).mean())

    @property
    def size_mm(self) -> float:
        return float(np.interp(self.peaks_s, self.times_s, self.slid_mm).mean())

    def phases(self, times_s: Floats) -> Floats:
        """0.5 at each peak, and even between peaks."""
        inside = times_s.clip(self.peaks_s[0], self.peaks_s[-1])
        breaths = np.interp(inside, self.peaks_s, np.arange(len(self.peaks_s))) + (times_s - inside) / self.period_s
        phases: Floats = (breaths + 0.5) % 1
        return phases

    def last_phase(self) -> float:
        """The phase at which the usual breath best matches the last second. Counting on from a peak is far rougher."""
        usual = UsualBreath.fitted(self.phases(self.times_s), self.slid_mm[:, None])
        last = self.times_s >= self.times_s[-1] - 1
        offsets = np.linspace(-0.3, 0.3, 61)
        tried = self.phases(self.times_s[-1:]) + offsets
        expected_mm = usual.slid_mm(tried[:, None] + (self.times_s[last] - self.times_s[-1]) / self.period_s)[..., 0]
        misses = np.square((expected_mm - self.slid_mm[last]) / self.size_mm).mean(axis=1) + 0.1 * offsets**2
        return float(tried[misses.argmin()] % 1)


@dataclass(frozen=True, eq=False)
class UsualBreath:
    """The average slide at each phase, as a short Fourier series."""

    coefficients: Floats

    @classmethod
    def fitted(cls, phases: Floats, slid_mm: Floats) -> "UsualBreath":
        return cls(np.linalg.lstsq(_waves(phases), slid_mm)[0].astype(np.float64))

    def slid_mm(self, phases: Floats) -> Floats:
        return _waves(phases) @ self.coefficients


def _waves(phases: Floats) -> Floats:
    """Each is 0 at phase 0."""
    angles = 2 * np.pi * phases[..., None] * np.arange(1, _HARMONICS + 1)
    return np.concatenate([1 - np.cos(angles), np.sin(angles)], axis=-1)


def find_breaths(trace: Trace, known_phases: Floats) -> Breaths | None:
    """None unless there are two clear breaths. `known_phases`, unless they are NaN, say which way is in."""
    if (path_mm := trace.path_mm()) is None:
        return None
    swing_mm = path_mm - scipy.ndimage.gaussian_filter1d(path_mm, 3 / SAMPLE_EVERY_S, axis=0)
    direction = _inward(swing_mm, unit(trace.to_world[:, :3, 1].mean(axis=0)), known_phases)
    along_mm = scipy.ndimage.gaussian_filter1d(path_mm @ direction, 1.0, mode="nearest")
    peaks = _peaks(along_mm, max(LEAST_SIZE_MM, 0.3 * float(np.ptp(swing_mm @ direction))))
    periods_s = np.diff(trace.times_s[peaks])
    if len(peaks) < 2 or not _PERIOD_S[0] <= periods_s.mean() <= _PERIOD_S[1]:
        return None
    if periods_s.std() > _MOST_IRREGULAR * periods_s.mean():
        return None
    slid_mm = path_mm @ direction - _rest_mm(trace.times_s, along_mm, peaks)
    return Breaths(times_s=trace.times_s, slid_mm=slid_mm, direction=direction, peaks_s=trace.times_s[peaks])


def _peaks(along_mm: Floats, least_mm: float) -> Array:
    """The tops that rise and then fall by `least_mm`."""
    peaks: list[int] = []
    levels, extreme, sign = along_mm.tolist(), 0, -1
    for index, level in enumerate(levels):
        if sign * (level - levels[extreme]) > 0:
            extreme = index
        elif abs(level - levels[extreme]) >= least_mm:
            if sign > 0:
                peaks.append(extreme)
            extreme, sign = index, -sign
    return np.array(peaks, np.int64)


def _inward(swing_mm: Floats, beam: Floats, known_phases: Floats) -> Floats:
    """The way that organs slide on breathing in: away from where they linger or, if they never do, from the probe."""
    direction: Floats = np.linalg.eigh(swing_mm.T @ swing_mm)[1][:, -1]
    along = (swing_mm - swing_mm.mean(axis=0)) @ direction
    if np.isfinite(known_phases).any():
        sign = -np.nansum(along * np.cos(2 * np.pi * known_phases))
    else:
        skew = np.mean(along**3) / (along.std() ** 3 + 1e-9)
        sign = skew if abs(skew) > 0.2 else direction @ beam
    return direction if sign >= 0 else -direction


def _rest_mm(times_s: Floats, along_mm: Floats, peaks: Array) -> Floats:
    """A line through the troughs. It takes out the drift that summing slips builds up."""
    edges = [0, *peaks.tolist(), len(along_mm)]
    troughs = np.array([start + along_mm[start:stop].argmin() for start, stop in pairwise(edges)])
    # Before the first peak and after the last, the trace may end before the organs have come to rest.
    usual_s = np.diff(times_s[peaks]).mean()
    whole = np.ones(len(troughs), bool)
    whole[[0, -1]] = np.abs(times_s[[0, -1]] - times_s[peaks[[0, -1]]]) > 0.4 * usual_s
    troughs = troughs[whole]
    slope = np.polyfit(times_s[troughs], along_mm[troughs], 1)[0] if len(troughs) > 1 else 0.0
    drift_mm = slope * (times_s - times_s[0])
    rest_mm: Floats = drift_mm + np.interp(times_s, times_s[troughs], (along_mm - drift_mm)[troughs])
    return rest_mm


def wall_mm(trace: Trace, glimpse_of: Callable[[int], Glimpse]) -> float:
    """How far below the top of the picture tissue starts to slide, from the pairs of frames where it slid fastest."""
    slips, size_mm = trace.slips(), pixel_size_mm(trace.to_world).mean(axis=0)
    gain = np.zeros(SIDE)
    for pair in np.argsort(-np.linalg.norm(slips.in_plane_mm, axis=1) * (slips.scores >= LEAST_SCORE))[:10].tolist():
        earlier, later = glimpse_of(pair).texture, glimpse_of(pair + 1).texture
        sliding_px = trace.drifts[pair, DEEP, :2]
        still_px = sliding_px - slips.in_plane_mm[pair] @ image_axes(trace.to_world[pair + 1])[:, :2] / size_mm
        sliding, still = (scipy.ndimage.shift(earlier, drift[::-1], order=3) for drift in (sliding_px, still_px))
        gain += (np.square(later - still) - np.square(later - sliding)).sum(axis=1)
    return float(np.append(0, gain.cumsum()).argmin() * size_mm[1])


def _unexplained(values: Floats, causes: Floats) -> Floats:
    left: Floats = values - causes @ np.linalg.lstsq(causes, values)[0]
    return left
