"""What each participant is asked to do, and in which order."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from dare.arrays import Floats
from dare.simulation.paths import rigid

ROUND_TRIPS_S = (0.0, 0.5, 1.0, 2.0)
CONDITIONS = tuple(itertools.product(ROUND_TRIPS_S, (True, False)))
"""Each is a round trip, and whether the preview is shown."""
_PRACTICE = (0.5, True), (0.5, False)
TIME_LIMIT_S = 120.0
START = rigid(Rotation.identity(1), (0, 2, 0))[0]
"""The probe's pose when each round begins: upright between two ribs, 2 mm into the skin."""
_LEAST_OFFSET = np.array([2, 0.5, 6, 4, 8, 4])
"""A target lies one to two times this from the start, either way: mm along x, y and z, then degrees about them."""


@dataclass(frozen=True, kw_only=True)
class SteeringRound:
    round_trip_s: float
    preview: bool
    practice: bool
    target: Floats
    """The probe's pose at which the target image was taken."""


def rounds_of(participant: int, seed: int, repeats: int) -> list[SteeringRound]:
    """Practice, and then every condition `repeats` times. Participants count from 1.

    All meet the same targets in the same order, and the conditions in the rows of a Williams square. So in any eight
    consecutive participants, each condition meets each target once, and follows each other condition equally often.
    """
    rng, count = np.random.default_rng(seed), len(CONDITIONS)
    shuffled = [CONDITIONS[index] for index in rng.permutation(count)]
    first_row = [(place + 1) // 2 * (1 if place % 2 else -1) for place in range(count)]
    tested = [shuffled[(step + participant + repeat) % count] for repeat in range(repeats) for step in first_row]
    return [
        SteeringRound(round_trip_s=round_trip_s, preview=preview, practice=index < len(_PRACTICE), target=_target(rng))
        for index, (round_trip_s, preview) in enumerate([*_PRACTICE, *tested])
    ]


def _target(rng: np.random.Generator) -> Floats:
    offset = _LEAST_OFFSET * rng.uniform(1, 2, 6) * rng.choice((-1, 1), 6)
    target: Floats = START @ rigid(Rotation.from_rotvec([offset[3:]], degrees=True), offset[:3])[0]
    return target
