"""The simulated patient of the study, and the sweep that her previews come from."""

import numpy as np

from dare.simulation import LIVER_CURVED, Hand, Scanner, Tissue, Tracker, Transducer, liver, scan
from dare.store.exam import Exam

_PASSES = (-8, 5), (8, -5)
"""Each one's rock in degrees, and its place across the skin in mm."""


def swept_patient(seed: int, transducer: Transducer = LIVER_CURVED, frames_per_pass: int = 120) -> tuple[Exam, Scanner]:
    """A liver under ribs, which yields to the probe. The sweep is freehand, and knows nothing of the targets."""
    scanner = Scanner(seed, phantom=liver(), transducer=transducer, tissue=Tissue(pressure=True))
    exam, rng = Exam(), np.random.default_rng([seed, 1])
    for rock_deg, across_mm in _PASSES:
        hand = Hand.on(scanner.phantom, length_mm=70, tilt_deg=(0, 0, rock_deg), sunk_mm=2, wobble_deg=3)
        exam.append(scan(scanner, hand.stroke(frames_per_pass, rng, across_mm), tracker=Tracker(), rng=rng))
    return exam, scanner
