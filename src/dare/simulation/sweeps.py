"""The paper's experiment: a sweep to build from, and a second one as ground truth."""

from dataclasses import dataclass

import numpy as np

from dare.arrays import Floats
from dare.simulation.limits import require_within
from dare.simulation.paths import FRAME_RATE_HZ, Hand, Tracker
from dare.simulation.phantom import Phantom
from dare.simulation.scanner import Scanner
from dare.simulation.tissue import Tissue
from dare.simulation.transducer import LINEAR, Transducer
from dare.sweep import Sweep

MAX_FRAMES = 200_000


@dataclass(frozen=True)
class Simulation:
    """Both sweeps carry the poses that the tracker reported. Their frames were drawn at the exact ones."""

    sweep: Sweep
    truth: Sweep
    exact_sweep_poses: Floats
    exact_truth_poses: Floats
    scanner: Scanner


def simulate(
    seed: int = 0,
    *,
    frames: int = 1000,
    truth_frames: int = 60,
    phantom: Phantom | None = None,
    transducer: Transducer = LINEAR,
    tissue: Tissue | None = None,
    hand: Hand | None = None,
    tracker: Tracker | None = None,
) -> Simulation:
    """Scan the gelatin phantom twice. The seed sets the scatterers, both paths and all noise."""
    require_within(1, MAX_FRAMES, frames=frames, truth_frames=truth_frames)
    scanner = Scanner(seed, phantom=phantom, transducer=transducer, tissue=tissue)
    hand, tracker = hand or Hand(), tracker or Tracker()
    first, second = np.random.default_rng(seed).spawn(2)

    def record(name: str, path: Floats, rng: np.random.Generator, start_s: float) -> tuple[Sweep, Floats]:
        exact, tracked = path @ transducer.image_to_probe, tracker.report(path, rng) @ transducer.image_to_probe
        times_s = start_s + np.arange(len(path)) / FRAME_RATE_HZ
        return Sweep(scanner.frames(exact), tracked, times_s, scanner.mask, probe=scanner.probe, name=name), exact

    sweep, exact_sweep = record("simulated sweep", hand.sweep(frames, first), first, 0)
    later_s = frames / FRAME_RATE_HZ + 5
    truth, exact_truth = record("simulated truth", hand.second_sweep(truth_frames, second), second, later_s)
    return Simulation(sweep, truth, exact_sweep, exact_truth, scanner)
