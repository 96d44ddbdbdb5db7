"""What an exam shows of its tracker's jitter and of its patient's softness.

Two kinds of evidence count: the steps between nearby frames (`steps`), and places that were seen twice (`overlap`).
A correction grows with the evidence for it, so that no one frame can switch it on or off.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from dare.arrays import Array
from dare.methods.adaptive import overlap
from dare.methods.adaptive.chain import FrameChain
from dare.methods.adaptive.looks import Looks
from dare.methods.adaptive.step_fit import AxisFit, fit_steps
from dare.methods.adaptive.steps import Step, measure_step
from dare.store.snapshot import Snapshot

_MOST_STEPS, _MOST_OVERLAPS = 256, 48
"""Spread evenly over the exam, so that opening a long one reads few of its frames."""
_SOFT_SHARE = 0.5
"""Skin that is seen to follow this much of small steps is soft, and follows the face wholly."""

T = TypeVar("T")


class TissueEstimate:
    """One exam is one patient and one tracker, so it has one estimate. Batching does not change it."""

    def __init__(self, snapshot: Snapshot, looks: Looks, chain: FrameChain, earlier: "TissueEstimate | None") -> None:
        keys = np.flatnonzero(chain.bounds["is_key"])
        self._steps: dict[int, Step | None] = _sampled(
            keys, _MOST_STEPS, earlier._steps if earlier else {}, lambda at: measure_step(snapshot, chain, at)
        )
        self._matches: dict[int, list[Array]] = _sampled(
            keys,
            _MOST_OVERLAPS,
            earlier._matches if earlier else {},
            lambda at: overlap.matches(snapshot, looks, chain, at),
        )
        self.axes: tuple[AxisFit, AxisFit] = (
            earlier.axes
            if earlier and self._steps.keys() == earlier._steps.keys()
            else fit_steps([step for step in self._steps.values() if step])
        )
        """Sideways, then downwards."""
        self.give: overlap.Give = (
            earlier.give
            if earlier and self._matches.keys() == earlier._matches.keys()
            else overlap.fit_give([match for some in self._matches.values() for match in some])
        )
        by_steps = min(1.0, self.axes[1].surface / _SOFT_SHARE)
        self.softness: float = max(by_steps * (1 - self.give.rigid), self.give.soft)
        """From 0, rigid or not known to be otherwise, to 1: skin comes all the way to the asked face."""

    @property
    def table(self) -> Array:
        """For each axis: the jitter's share, its range in mm, and the surface's share."""
        return np.array([(axis.jitter, axis.jitter_range_mm, axis.surface) for axis in self.axes])


def _sampled(keys: Array, most: int, known: dict[int, T], measure: Callable[[int], T]) -> dict[int, T]:
    """Strides are powers of two, so a growing exam keeps reusing what it has measured."""
    chosen = keys[:: 1 << (max(len(keys) - 1, 0) // most).bit_length()].tolist()
    return {frame: known[frame] if frame in known else measure(frame) for frame in chosen}
