"""Frames that show nothing true: a frozen picture while the probe moves on, or a probe that is off the skin.

Both are judged against the rest of the recording, so that a synthetic sweep that never changes, or wires in water,
still show. A later frame can therefore condemn an earlier one, but none is ever acquitted again, and the verdicts
depend only on the frames and their order.
"""

from array import array
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from dare import progress
from dare.arrays import Array, Floats
from dare.geometry import to_world
from dare.picture.glance import BeamSampler, Glances, differ_widely
from dare.store.exam import Exam
from dare.sweep import UNUSABLE, Sweep, Unusable
from dare.tracking.motion import UNTIMED_PERIOD_S, SpikeFinder, Waypoint

_SAME_PICTURE = 0.08
"""Of the picture's texture. A frame grabber's noise changes less, and 2 mm of any real tissue more."""
_FROZEN_TRAVEL_MM = 2.0
"""A frame grabber that is faster than the scanner repeats pictures too, over a shorter way."""
_LIVE_PICTURES = 3
"""A scanner has been seen to run once its speckle has changed this often."""
_TISSUE_SHARE = 0.08
_OFF_SKIN_SHARE = 0.1
"""Of the echoes in the fullest frame of tissue."""
_NO_ID = -1
_REASONS = {
    Unusable.FROZEN: "a frozen picture",
    Unusable.OFF_SKIN: "the probe off the skin",
    Unusable.WRONG_POSE: "a wrong pose",
}


def count_unusable(sweep: Sweep) -> dict[str, int]:
    """How many frames previews leave out, by what they have: "a frozen picture", and so on."""
    codes = sweep.values.get(UNUSABLE, np.zeros(len(sweep)))[~sweep.usable]
    return dict(Counter(_REASONS.get(code, "another fault") for code in codes.tolist()))


@dataclass
class _HeldPicture:
    """A picture, and the frames that have repeated it."""

    levels: Array
    tolerance: float
    is_speckled: bool
    corners_mm: Floats
    repeats: list[int] = field(default_factory=list)
    has_travelled: bool = False


class FrameJudge:
    """Judges the frames of one recording, in pieces of any size."""

    def __init__(self) -> None:
        self._count = 0
        self._sampler: BeamSampler | None = None
        self._held: _HeldPicture | None = None
        self._live_pictures = 0
        self._frozen: list[int] = []
        """Frames that are frozen if the scanner ever runs."""
        self._fullest_share = 0.0
        self._dark: dict[int, float] = {}
        """The echo share of each frame that fuller frames may yet show to be off the skin."""
        self._spikes: SpikeFinder[int] = SpikeFinder()
        self._verdicts: dict[int, Unusable] = {}
        """Those that have not been handed out."""
        self._ids = array("q")
        """What the exam calls each frame, while it takes it as usable."""

    def marked(self, sweep: Sweep) -> Sweep:
        """The next piece with its UNUSABLE values. A reason that a frame has already is kept."""
        first, usable = self._count, sweep.usable
        if self._sampler is None or not self._sampler.suits(sweep.shape, sweep.mask, sweep.probe):
            self._sampler, self._held = BeamSampler(sweep.shape, sweep.mask, sweep.probe), None
        self._count += len(sweep)
        times_s = UNTIMED_PERIOD_S * np.arange(first, self._count) if sweep.timestamps_s is None else sweep.timestamps_s
        for start, frames in sweep.chunks():
            glances = self._sampler.glance(frames)
            corners_mm = to_world(sweep.image_to_world[start : start + len(frames)], self._sampler.corners_px)
            for index in np.flatnonzero(usable[start : start + len(frames)]).tolist():
                self._watch_for_air(first + start + index, glances, index)
                self._watch_for_freeze(first + start + index, glances, index, corners_mm[index])
                self._watch_for_spike(first + start + index, float(times_s[start + index]), corners_mm[index])
            progress.report("Checking frames", start + len(frames), len(sweep))
        codes = np.array([self._verdicts.pop(first + index, 0) for index in range(len(sweep))], np.float64)
        return sweep.changed(values={**sweep.values, UNUSABLE: np.where(usable, codes, sweep.values.get(UNUSABLE, 0))})

    def append(self, exam: Exam, sweep: Sweep, *, continues: bool) -> None:
        """Add the next piece to an exam, and mark there the earlier frames that it shows to be unusable."""
        first, sweep = self._count, self.marked(sweep)
        exam.append(sweep, continues=continues)
        self._ids.extend([_NO_ID] * (first - len(self._ids)))  # Those of a piece that the exam refused.
        self._ids.extend(np.where(sweep.usable, exam.snapshot.as_recorded.stored_as[-len(sweep) :], _NO_ID).tolist())
        late = {}
        while self._verdicts:
            frame, reason = self._verdicts.popitem()
            if self._ids[frame] != _NO_ID:
                late[self._ids[frame]], self._ids[frame] = reason, _NO_ID
        if late:
            exam.set_values(np.array(list(late)), {UNUSABLE: list(late.values())})

    def _watch_for_spike(self, frame: int, time_s: float, corners_mm: Floats) -> None:
        """Readers leave spikes out, but a sweep that was made in Python has not passed through one."""
        for decided, is_spike in self._spikes.add(Waypoint(frame, time_s, corners_mm.ravel().tolist())):
            if is_spike:
                self._verdicts.setdefault(decided, Unusable.WRONG_POSE)

    def _watch_for_air(self, frame: int, glances: Glances, index: int) -> None:
        share = float(glances.echo_share[index])
        # A target in a water bath lies away from the face, and the water around it is a true picture.
        if min(share, glances.near_echo_share[index]) >= _TISSUE_SHARE and share > self._fullest_share:
            self._fullest_share = share
            earlier, self._dark = self._dark, {}
            for each in earlier.items():
                self._judge_dark(*each)
        if glances.is_dark[index] and share < _OFF_SKIN_SHARE:
            self._judge_dark(frame, share)

    def _judge_dark(self, frame: int, share: float) -> None:
        if share < _OFF_SKIN_SHARE * self._fullest_share:
            self._verdicts.setdefault(frame, Unusable.OFF_SKIN)
        else:
            self._dark[frame] = share

    def _watch_for_freeze(self, frame: int, glances: Glances, index: int, corners_mm: Floats) -> None:
        held, levels = self._held, glances.levels[index]
        change = levels if held is None else levels - held.levels
        if held and change @ change <= held.tolerance:
            held.repeats.append(frame)
            held.has_travelled |= np.linalg.norm(corners_mm - held.corners_mm, axis=1).mean() > _FROZEN_TRAVEL_MM
            if held.has_travelled and held.is_speckled:
                self._frozen += held.repeats
                held.repeats = []
        else:
            if held and self._live_pictures < _LIVE_PICTURES:
                self._live_pictures += bool(differ_widely(change))
            tolerance = _SAME_PICTURE * glances.texture[index] * len(levels)
            # The recording's first picture was not seen to appear, so it may be an old one too.
            repeats = [frame] if frame == 0 else []
            self._held = _HeldPicture(levels, tolerance, glances.is_speckled[index], corners_mm, repeats)
        while self._frozen and self._live_pictures >= _LIVE_PICTURES:
            self._verdicts.setdefault(self._frozen.pop(), Unusable.FROZEN)
