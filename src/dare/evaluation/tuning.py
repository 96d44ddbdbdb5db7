"""Searches for the settings at which the paper's two methods do best, so that neither is beaten unfairly."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dare.evaluation.entries import Contender
from dare.evaluation.trial import METRICS, Trial
from dare.methods.paper.model import MAX_RADIUS_VOXELS

_FIRST_FACTORS = (2, 4, 6.4)
"""Always tried: they take the paper's voxel size to 0.8 mm, and at finer ones a score may be that of a blank."""
LARGEST_MM = 50
MOSTLY_BLANK = 0.5
"""A method that covers less than this of its median frame."""
_RADIUS_FRAMES = 8


def try_coarser_voxels(
    plus: Contender,
    scores_of: Callable[[Contender], Sequence[float]],
    first: Sequence[float],
    coarsest_mm: float = LARGEST_MM,
) -> None:
    """Call `scores_of` for ever coarser voxels, until none of the scores rises. `first` are those of `plus` itself."""
    best = np.array(first)
    for tried, entry in enumerate(_coarser(plus, coarsest_mm), 1):
        scores = scores_of(entry)
        if tried >= len(_FIRST_FACTORS) and not (scores > best).any():
            return
        best = np.maximum(best, scores)


def _coarser(plus: Contender, coarsest_mm: float) -> Iterator[Contender]:
    doublings = (_FIRST_FACTORS[-1] * 2**count for count in itertools.count(1))
    for factor in itertools.chain(_FIRST_FACTORS, doublings):
        if (voxel_mm := float(f"{plus.options['voxel_mm'] * factor:.3g}")) > coarsest_mm:
            return
        yield plus.variant(f"plus {voxel_mm:g} mm", voxel_mm=voxel_mm)


def best_plus(trial: Trial, plus: Contender, coarsest_mm: float = LARGEST_MM) -> tuple[Contender, dict[str, float]]:
    """`plus` at the voxel size where it shows the anatomy best, and its median scores there."""
    tried: list[tuple[Contender, dict[str, float]]] = []

    def anatomy_of(entry: Contender) -> list[float]:
        tried.append((entry, trial.median_scores(entry.build(trial.exam, "cpu"))))
        return [tried[-1][1]["anatomy"]]

    try_coarser_voxels(plus, anatomy_of, anatomy_of(plus), coarsest_mm)
    return max(tried, key=lambda result: result[1]["anatomy"])


def wider_dare(trial: Trial, dare: Contender, device: str) -> Contender | None:
    """`dare` at the wider radius where it shows the anatomy best, or None if it is blank at all of them."""
    volume, voxel_mm = dare.build(trial.exam, device), dare.options["voxel_mm"]
    anatomy_at: dict[float, float] = {}
    for radius_mm in (voxel_mm * 2**doubling for doubling in range(MAX_RADIUS_VOXELS.bit_length())):
        if dare.options["radius_mm"] < radius_mm <= LARGEST_MM:
            frames = trial.some_frames(_RADIUS_FRAMES)
            scores = [trial.scores(frame, *trial.preview(volume, frame, radius_mm=radius_mm)) for frame in frames]
            # A median would overlook the frames that stay blank.
            means = dict(zip(METRICS, np.mean(scores, axis=0), strict=True))
            if means["coverage"] > 0:
                anatomy_at[radius_mm] = means["anatomy"]
    best_mm = max(anatomy_at, key=anatomy_at.__getitem__, default=None)
    return None if best_mm is None else dare.variant(f"dare radius {best_mm:g} mm", radius_mm=best_mm)
