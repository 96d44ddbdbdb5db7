"""The recent past of one connection's transforms, to be read at the time of a frame."""

import bisect
from dataclasses import dataclass, field

import numpy as np

from dare.arrays import Floats
from dare.tracking.timing import track_at
from dare.tracking.transforms import Link, Track

MAX_TRANSFORMS = 256
_KEPT_SAMPLES = 8192
_SAME_TIME_S = 1e-5
_CLOCK_RESET_S = 2.0


@dataclass
class Samples:
    times_s: list[float] = field(default_factory=list)
    matrices: list[Floats] = field(default_factory=list)
    valid: list[bool] = field(default_factory=list)
    first_valid: Floats | None = None
    last_valid: Floats | None = None
    paired: bool = False
    """Whether one comes with each frame, as from PlusServer. It leaves out an invalid one, so a gap means that."""


class History:
    def __init__(self) -> None:
        self.links: dict[Link, Samples] = {}
        self._frame_at: dict[float, int] = {}
        self._frames = 0

    def add_frame(self, time_s: float) -> None:
        self._frame_at[time_s] = self._frames = self._frames + 1
        if len(self._frame_at) > 2 * _KEPT_SAMPLES:
            self._frame_at = dict(list(self._frame_at.items())[-_KEPT_SAMPLES:])
        for samples in self.links.values():
            self._check_pairing(samples)

    def add_pose(self, link: Link, time_s: float, matrix: Floats, valid: bool) -> None:
        if link not in self.links and len(self.links) >= MAX_TRANSFORMS:
            return
        samples = self.links.setdefault(link, Samples())
        columns = samples.times_s, samples.matrices, samples.valid
        restarted = samples.times_s and time_s < samples.times_s[-1] - _CLOCK_RESET_S
        if restarted or len(samples.times_s) > 2 * _KEPT_SAMPLES:
            for column in columns:
                del column[: None if restarted else _KEPT_SAMPLES]
        index = bisect.bisect_right(samples.times_s, time_s)
        samples.times_s.insert(index, time_s)
        samples.matrices.insert(index, matrix)
        samples.valid.insert(index, valid)
        if valid:
            samples.first_valid, samples.last_valid = (
                matrix if samples.first_valid is None else samples.first_valid,
                matrix,
            )
        self._check_pairing(samples)

    def _check_pairing(self, samples: Samples) -> None:
        samples.paired = samples.paired or self._frames_apart(samples.times_s[-2:]) == 1

    def _frames_apart(self, times_s: list[float]) -> int | None:
        """How many frames apart two samples are, if both came with a frame."""
        numbers = [self._frame_at[time_s] for time_s in times_s if time_s in self._frame_at]
        return numbers[1] - numbers[0] if len(numbers) == 2 else None

    def ends(self, link: Link) -> Track:
        """The first and the last valid sample, or the only one. An invalid entry if there is none."""
        first, last = self.links[link].first_valid, self.links[link].last_valid
        if first is None or last is None:
            return Track.of(np.eye(4), False)
        return Track.of([first] if first is last else [first, last])

    def travel_mm(self, link: Link) -> float:
        return float(np.ptp(self.ends(link).matrices, axis=0).max())

    def latest(self, link: Link, count: int) -> Track:
        samples = self.links[link]
        return Track.of(samples.matrices[-count:], samples.valid[-count:])

    def reaches(self, link: Link, time_s: float) -> bool:
        """Whether all has arrived that bears on this time."""
        return self.links[link].times_s[-1] >= time_s - _SAME_TIME_S

    def valid_with_frame(self, link: Link, time_s: float) -> bool:
        """False if the sample that came with a frame is invalid, or one should have come and did not."""
        samples = self.links[link]
        index = self._exactly(samples, time_s)
        return not samples.paired if index is None else samples.valid[index]

    def held(self, link: Link, time_s: float) -> Track:
        """The last value sent, for a calibration: it changes in steps, and may be sent only once."""
        samples = self.links[link]
        index = max(0, bisect.bisect_right(samples.times_s, time_s + _SAME_TIME_S) - 1)
        return Track.of(samples.matrices[index], samples.valid[index])

    def interpolated(self, link: Link, time_s: float, max_gap_s: float) -> Track:
        samples = self.links[link]
        if (index := self._exactly(samples, time_s)) is not None:
            return Track.of(samples.matrices[index], samples.valid[index])
        after = bisect.bisect_left(samples.times_s, time_s)
        around = slice(max(0, after - 1), after + 1)
        times_s = samples.times_s[around]
        if samples.paired and (self._frames_apart(times_s) or 0) > 1:
            return Track.of(np.eye(4), False)
        track = Track.of(samples.matrices[around], samples.valid[around])
        return track_at(track, np.array(times_s), np.array([time_s]), max_gap_s)

    @staticmethod
    def _exactly(samples: Samples, time_s: float) -> int | None:
        index = bisect.bisect_left(samples.times_s, time_s - _SAME_TIME_S)
        return index if index < len(samples.times_s) and samples.times_s[index] <= time_s + _SAME_TIME_S else None
