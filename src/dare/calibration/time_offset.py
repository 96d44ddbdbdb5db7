"""The time offset between images and tracker: the shift at which the probe's poses best explain the floor's depth."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from dare.arrays import Floats, Mask, Pixels
from dare.calibration.floor import floor_rows
from dare.errors import DareError
from dare.tracking.transforms import Track

MIN_FRAMES = 30
MAX_FRAMES = 10_000
MAX_SEARCH_S = 5.0
MIN_CORRELATION = 0.95
_STEP_S = 0.01
_MAX_GAP_S = 0.2
"""Poses further apart than this say too little of a brisk movement between them."""
_MIN_TRAVEL_MM = 1.0
_LEVER_MM = 100.0
"""About the distance from a probe's marker to its face. It puts turns and shifts on one scale."""
_OUTLIER_MEDIANS = 7.0


@dataclass(frozen=True, kw_only=True, eq=False)
class TankRecording:
    frames: Iterable[Pixels]
    frame_times_s: Floats
    probe_to_tank: Track
    """In any frame that stands still with the tank."""
    tracker_times_s: Floats
    applied_offset_s: float = 0.0
    """An offset that these times already allow for. The search is about it, and the result includes it."""


@dataclass(frozen=True, kw_only=True, eq=False)
class TimeCalibration:
    time_offset_s: float
    """The frame stamped t shows the pose stamped t + this. PLUS calls it the tracker lag."""
    times_s: Floats
    """Of the frames that were used."""
    floor_rows: Floats
    predicted_rows: Floats
    """Where the shifted poses put the floor."""
    offsets_s: Floats
    misfits_px: Floats
    """The root mean square of the floor's miss at each of the `offsets_s` that were tried."""

    @property
    def correlation(self) -> float:
        return float(np.corrcoef(self.floor_rows, self.predicted_rows)[0, 1])


def calibrate_time(recording: TankRecording, max_offset_s: float = 2.0) -> TimeCalibration:
    """Search offsets up to `max_offset_s` either way. A recording that does not single one out is refused."""
    if not 0.05 <= max_offset_s <= MAX_SEARCH_S:
        raise DareError(f"max_offset_s must be from 0.05 to {MAX_SEARCH_S:g}, not {max_offset_s}.")
    if (count := len(recording.frame_times_s)) > MAX_FRAMES:
        raise DareError(f"The recording has {count:,} frames, and the limit is {MAX_FRAMES:,}. Ten seconds are enough.")
    offsets_s = np.linspace(-max_offset_s, max_offset_s, 2 * round(max_offset_s / _STEP_S) + 1)
    motion = _Motion(recording.probe_to_tank, recording.tracker_times_s)
    rows = floor_rows(recording.frames, count)
    seen = np.isfinite(rows)
    if seen.sum() < MIN_FRAMES:
        raise DareError(
            f"The floor shows as a line in {seen.sum()} of {count} frames, and {MIN_FRAMES} are needed.\n"
            "Keep it in view for ten seconds or so, with the probe about upright."
        )
    applied_s = recording.applied_offset_s
    return _checked(_search(motion, recording.frame_times_s[seen] - applied_s, rows[seen], offsets_s + applied_s))


class _Motion:
    """The ways in which the probe moved, as signals in time.

    The face's height above the floor is linear in the marker's position and in the upward parts of its three axes. So
    the floor's depth can be fitted without the probe's calibration, and rocking the probe does not bias the offset.
    """

    def __init__(self, track: Track, times_s: Floats) -> None:
        usable = track.valid & np.isfinite(times_s) & np.isfinite(track.matrices).all(axis=(1, 2))
        self._times_s, first = np.unique(times_s[usable], return_index=True)
        poses = track.matrices[usable][first]
        if len(poses) < 2 or np.linalg.norm(poses[:, :3, 3].std(axis=0)) < _MIN_TRAVEL_MM:
            raise DareError(
                f"The tracked probe hardly moves in its {len(poses)} valid poses.\n"
                "Move it up and down by a few cm, in view of the tracker. Check also that the poses are in mm."
            )
        upward = np.linalg.eigh(np.cov(poses[:, :3, 3].T))[1][:, -1]
        numbers = np.column_stack([poses[:, :3, 3], _LEVER_MM * upward @ poses[:, :3, :3]])
        signals, sizes, _ = np.linalg.svd(numbers - numbers.mean(axis=0), full_matrices=False)
        self._signals = signals[:, sizes > 0.01 * sizes[0]].T

    def covers(self, times_s: Floats) -> Mask:
        """Whether each time lies between two poses that are close together."""
        gaps_s = np.diff(self._times_s, prepend=-np.inf, append=np.inf)
        flags: Mask = gaps_s[np.searchsorted(self._times_s, times_s)] <= _MAX_GAP_S
        return flags

    def predict(self, rows: Floats, times_s: Floats) -> tuple[Floats, Mask]:
        """The closest that the motion at these times can come to `rows`, and which of those are no outliers."""
        terms = np.column_stack([np.ones(len(rows)), *(np.interp(times_s, self._times_s, s) for s in self._signals)])
        kept = np.ones(len(rows), bool)
        for _ in range(4):
            predicted = terms @ np.linalg.lstsq(terms[kept], rows[kept])[0]
            misses = np.abs(rows - predicted)
            kept = misses <= _OUTLIER_MEDIANS * np.median(misses)
        return predicted, kept


def _search(motion: _Motion, times_s: Floats, rows: Floats, offsets_s: Floats) -> TimeCalibration:
    def misfit_px(offset_s: float, used: Mask) -> float:
        predicted, kept = motion.predict(rows[used], times_s[used] + offset_s)
        return float(np.std((rows[used] - predicted)[kept]))

    covered = np.array([motion.covers(times_s + offset_s) for offset_s in offsets_s])
    counts = covered.sum(axis=1)
    if counts.max() < MIN_FRAMES:
        raise DareError(
            f"At most {counts.max()} frames have a pose, and {MIN_FRAMES} are needed.\n"
            "Images and poses must be stamped by one clock, and each come at least five times a second."
        )
    # A short overlap fits too easily to be compared with a long one.
    fair = counts >= max(MIN_FRAMES, 0.6 * counts.max())
    offsets_s, covered = offsets_s[fair], covered[fair]
    misfits_px = np.array(list(map(misfit_px, offsets_s, covered)))
    near_s, used = offsets_s[misfits_px.argmin()], covered[misfits_px.argmin()]
    best_s = near_s + float(minimize_scalar(lambda s: misfit_px(near_s + s, used), bounds=(-_STEP_S, _STEP_S)).x)
    predicted, kept = motion.predict(rows[used], times_s[used] + best_s)
    return TimeCalibration(
        time_offset_s=best_s,
        times_s=times_s[used][kept],
        floor_rows=rows[used][kept],
        predicted_rows=predicted[kept],
        offsets_s=offsets_s,
        misfits_px=misfits_px,
    )


def _checked(result: TimeCalibration) -> TimeCalibration:
    at_limit = result.misfits_px.argmin() in (0, len(result.offsets_s) - 1)
    if at_limit or not result.correlation >= MIN_CORRELATION:
        raise DareError(
            f"No offset from {result.offsets_s[0]:.2f} to {result.offsets_s[-1]:.2f} s makes the floor follow the "
            f"tracker (the best correlation is {result.correlation:.2f}{', at the very end' * at_limit}).\n"
            "Check that images and poses are of one recording, or search further with --max-offset-s."
        )
    between_steps_px = np.percentile(np.abs(np.diff(result.misfits_px)), 90) / 2
    rivals_s = result.offsets_s[result.misfits_px <= 1.2 * result.misfits_px.min() + between_steps_px]
    if np.ptp(rivals_s) > 0.2:
        raise DareError(
            f"Offsets of {rivals_s[0]:.2f} and {rivals_s[-1]:.2f} s fit about equally well.\n"
            "Move the probe straight up and down, briskly and at an uneven pace, or narrow --max-offset-s."
        )
    return result
