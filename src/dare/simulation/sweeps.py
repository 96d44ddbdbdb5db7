"""The paper's experiment: a sweep to build from, and a second one as ground truth."""

from dataclasses import dataclass

import numpy as np

from dare.arrays import Floats
from dare.simulation.body import Body
from dare.simulation.limits import require_within
from dare.simulation.paths import FRAME_RATE_HZ, Hand, Tracker
from dare.simulation.patient import Breathing, Shift
from dare.simulation.scanner import Scanner
from dare.simulation.subject import Subject
from dare.simulation.tissue import Tissue
from dare.simulation.transducer import LINEAR, Transducer
from dare.sweep import FORCE_N, Sweep

DEFAULT_FRAMES = 1000
MAX_FRAMES = 200_000
_FORCE_NOISE_N = 0.03


@dataclass(frozen=True)
class Simulation:
    """Both sweeps carry the poses that the tracker reported. Their frames were drawn at the exact ones.

    Those are on the patient as she lay at the start.
    """

    sweep: Sweep
    truth: Sweep
    exact_sweep_poses: Floats
    exact_truth_poses: Floats
    scanner: Scanner
    breathing: Breathing | None = None


def scan(
    scanner: Scanner,
    path: Floats,
    *,
    tracker: Tracker | None = None,
    rng: np.random.Generator | None = None,
    start_s: float = 0.0,
    breathing: Breathing | None = None,
    shift: Shift | None = None,
    force: bool = False,
) -> Sweep:
    """Record a path of rigid probe poses, at 30 frames a second. With no `tracker` the poses are exact.

    The path is on the patient as she lay before any `shift`. With `force`, the sweep carries what a sensor would read.
    """
    rng, image_to_probe = rng or np.random.default_rng(0), scanner.transducer.image_to_probe
    times_s = start_s + np.arange(len(path)) / FRAME_RATE_HZ
    frames = scanner.frames(path @ image_to_probe, breathing.organs_mm(times_s) if breathing else (0, 0, 0))
    in_world = shift.patient_to_world(times_s) @ path if shift else path
    tracked = tracker.report(in_world, rng) if tracker else in_world
    values = {}
    if force:
        exact_n = np.linalg.norm(scanner.force_n(path @ image_to_probe), axis=1)
        values[FORCE_N] = exact_n + rng.normal(0, _FORCE_NOISE_N, len(path))
    return Sweep(
        frames,
        tracked @ image_to_probe,
        times_s,
        scanner.mask,
        probe=scanner.probe,
        name="simulated sweep",
        values=values,
    )


def simulate(
    seed: int = 0,
    *,
    frames: int = DEFAULT_FRAMES,
    truth_frames: int = 60,
    phantom: Subject | None = None,
    transducer: Transducer = LINEAR,
    tissue: Tissue | None = None,
    hand: Hand | None = None,
    tracker: Tracker | None = None,
    breathing: Breathing | None = None,
    shift: Shift | None = None,
    force: bool = False,
) -> Simulation:
    """Scan a phantom or a body twice. The seed sets the scatterers, both paths and all noise."""
    require_within(1, MAX_FRAMES, frames=frames, truth_frames=truth_frames)
    scanner = Scanner(seed, phantom=phantom, transducer=transducer, tissue=tissue)
    hand, tracker = hand or (Hand.on(phantom) if isinstance(phantom, Body) else Hand()), tracker or Tracker()
    first, second = np.random.default_rng(seed).spawn(2)

    def record(name: str, path: Floats, rng: np.random.Generator, start_s: float) -> tuple[Sweep, Floats]:
        sweep = scan(
            scanner, path, tracker=tracker, rng=rng, start_s=start_s, breathing=breathing, shift=shift, force=force
        )
        return sweep.changed(name=name), path @ transducer.image_to_probe

    sweep, exact_sweep = record("simulated sweep", hand.sweep(frames, first), first, 0)
    later_s = frames / FRAME_RATE_HZ + 5
    truth, exact_truth = record("simulated truth", hand.second_sweep(truth_frames, second), second, later_s)
    return Simulation(sweep, truth, exact_sweep, exact_truth, scanner, breathing)
