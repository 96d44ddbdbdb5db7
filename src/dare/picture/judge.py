"""Frames that show nothing true: a frozen picture while the probe moves on, or a probe that is off the skin.

Both are judged against the rest of the recording, so that a synthetic sweep that never changes, or wires in water,
still show. A later frame can therefore condemn an earlier one, but none is ever acquitted again, and the verdicts
depend only on the frames and their order.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from dare import progress
from dare.arrays import Floats
from dare.geometry import to_world
from dare.picture.glance import BeamSampler, Glance, differ_widely
from dare.store.segment import Segment
from dare.sweep import UNUSABLE, Sweep, Unusable

_SAME_PICTURE = 0.08
"""Of the picture's texture. A frame grabber's noise changes less, and 2 mm of any real tissue more."""
_FROZEN_TRAVEL_MM = 2.0
"""A frame grabber that is faster than the scanner repeats pictures too, over a shorter way."""
_LIVE_PICTURES = 3
"""A scanner has been seen to run once its speckle has changed this often."""
_TISSUE_SHARE = 0.08
_OFF_SKIN_SHARE = 0.1
"""Of the echoes in the fullest frame of tissue."""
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

    glance: Glance
    image_to_world: Floats
    repeats: list[int] = field(default_factory=list)
    is_frozen: bool = False


def marked(sweep: Sweep, verdicts: Mapping[int, Unusable], first: int = 0) -> Sweep:
    """The sweep, whose first frame is number `first`, with UNUSABLE values. A reason that a frame has is kept."""
    codes = np.array([verdicts.get(first + index, 0) for index in range(len(sweep))], np.float64)
    return sweep.with_values({UNUSABLE: np.where(sweep.usable, codes, sweep.values.get(UNUSABLE, 0))})


class FrameJudge:
    """Judges the frames of one recording, in pieces of any size."""

    def __init__(self) -> None:
        self._count = 0
        self._segment: Segment | None = None
        self._sampler: BeamSampler | None = None
        self._held: _HeldPicture | None = None
        self._live_pictures = 0
        self._frozen: list[int] = []
        """Frames that are frozen if the scanner ever runs."""
        self._fullest_share = 0.0
        self._dark: dict[int, float] = {}
        """The echo share of each frame that fuller frames may yet show to be off the skin."""
        self._verdicts: dict[int, Unusable] = {}
        """Those that have not been handed out."""

    def add(self, sweep: Sweep) -> dict[int, Unusable]:
        """The frames, of this piece or an earlier one, that now prove unusable, numbered from the first of all."""
        first, usable = self._count, sweep.usable.tolist()
        if not (self._segment and self._sampler and self._segment.suits(sweep)):
            self._segment, self._held = Segment.of(sweep), None
            self._sampler = BeamSampler(sweep.shape, sweep.mask, sweep.probe)
        self._count += len(sweep)
        for start, frames in sweep.chunks():
            for index, glance in enumerate(self._sampler.glances(frames), start):
                if usable[index]:
                    self._watch_for_air(first + index, glance)
                    self._watch_for_freeze(first + index, glance, sweep.image_to_world[index])
            progress.report("Checking frames", start + len(frames), len(sweep))
        verdicts, self._verdicts = self._verdicts, {}
        return verdicts

    def _watch_for_air(self, frame: int, glance: Glance) -> None:
        share = glance.echo_share
        # A target in a water bath lies away from the face, and the water around it is a true picture.
        if min(share, glance.near_echo_share) >= _TISSUE_SHARE and share > self._fullest_share:
            self._fullest_share = share
            earlier, self._dark = self._dark, {}
            for each in earlier.items():
                self._judge_dark(*each)
        if glance.is_dark and share < _OFF_SKIN_SHARE:
            self._judge_dark(frame, share)

    def _judge_dark(self, frame: int, share: float) -> None:
        if share < _OFF_SKIN_SHARE * self._fullest_share:
            self._verdicts.setdefault(frame, Unusable.OFF_SKIN)
        else:
            self._dark[frame] = share

    def _watch_for_freeze(self, frame: int, glance: Glance, image_to_world: Floats) -> None:
        held = self._held
        change = glance.levels - held.glance.levels if held else glance.levels
        if held and change @ change <= _SAME_PICTURE * held.glance.texture * len(change):
            held.repeats.append(frame)
            held.is_frozen = held.is_frozen or (
                self._travel_mm(held.image_to_world, image_to_world) > _FROZEN_TRAVEL_MM and held.glance.is_speckled
            )
            if held.is_frozen:
                self._frozen += held.repeats
                held.repeats = []
        else:
            if held and self._live_pictures < _LIVE_PICTURES:
                self._live_pictures += differ_widely(change)
            # The recording's first picture was not seen to appear, so it may be an old one too.
            self._held = _HeldPicture(glance, image_to_world, [frame] if frame == 0 else [])
        while self._frozen and self._live_pictures >= _LIVE_PICTURES:
            self._verdicts.setdefault(self._frozen.pop(), Unusable.FROZEN)

    def _travel_mm(self, start: Floats, end: Floats) -> float:
        assert self._sampler
        return float(np.linalg.norm(to_world(end - start, self._sampler.corners_px), axis=1).mean())
