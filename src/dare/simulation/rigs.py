"""Calibration recordings with known answers: an N-wire phantom, and the floor of a water tank."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from dare.arrays import Floats, Pixels
from dare.simulation.limits import require_within
from dare.simulation.paths import FRAME_RATE_HZ, Tracker, rigid, wander
from dare.simulation.phantom import Phantom
from dare.simulation.scanner import Scanner
from dare.simulation.sweeps import MAX_FRAMES
from dare.simulation.transducer import Transducer

WIRES_MM = np.array(
    [
        [[(front, depth, -20), (back, depth, 20)] for front, back in wires]
        for depth, wires in {
            8: [(15, 15), (-10, 10), (-15, -15)],
            17: [(15, 15), (10, -10), (-15, -15)],
            26: [(10, 10), (-10, 5), (-15, -15)],
        }.items()
    ],
    np.float64,
)
"""(Ns, 3 wires, 2 ends, 3): three Ns, one above the other, much like those of fCal 2."""
TRANSDUCER = Transducer(width_mm=42.0, depth_mm=36.0, frequency_mhz=5.0, pixel_mm=0.14)
_TRACKER_RATE_HZ = 47.0


@dataclass(frozen=True, kw_only=True)
class RigRecording:
    """What a scanner and a tracker record. `Probe` is the marker on the probe, and `Reference` the one on the rig."""

    frames: Pixels
    frame_times_s: Floats
    tracker_times_s: Floats
    probe_to_tracker: Floats
    reference_to_tracker: Floats
    phantom_to_reference: Floats
    image_to_probe: Floats
    """The true calibration."""


def simulate_wires(seed: int = 0, *, frames: int = 120, tracker: Tracker | None = None) -> RigRecording:
    """The probe moves along the wires and back, shifting and turning a little. Each frame has a pose."""
    require_within(1, MAX_FRAMES, frames=frames)
    rng = np.random.default_rng(seed)
    beads = np.linspace(WIRES_MM[:, :, 0], WIRES_MM[:, :, 1], 401)
    scanner = Scanner(seed, phantom=Phantom(targets_mm=beads, target_db=-26, floor_mm=80), transducer=TRANSDUCER)
    done = np.linspace(0, 1, frames)
    turn = Rotation.from_rotvec(np.stack([9 * wander(rng, done, 3) for _ in "xyz"], axis=1), degrees=True)
    place_mm = np.stack([3 * wander(rng, done, 3), 3 * wander(rng, done, 3), 12 * np.sin(2 * np.pi * done)], axis=1)
    path, times_s = rigid(turn, place_mm), np.arange(frames) / FRAME_RATE_HZ
    return _record(scanner, rng, tracker, (times_s, path), (times_s, path))


def simulate_tank(
    seed: int = 0, *, frames: int = 240, time_offset_s: float = -0.08, tracker: Tracker | None = None
) -> RigRecording:
    """The probe bobs above the floor. The frame stamped t shows the pose stamped t + `time_offset_s`."""
    require_within(1, MAX_FRAMES, frames=frames)
    require_within(-5, 5, time_offset_s=time_offset_s)
    rng = np.random.default_rng(seed)
    frame_times_s = 10 + np.arange(frames) / FRAME_RATE_HZ
    tracker_times_s = np.arange(4, frame_times_s[-1] + 6, 1 / _TRACKER_RATE_HZ)
    times_s = np.concatenate([frame_times_s + time_offset_s, tracker_times_s])
    turn = Rotation.from_rotvec(np.stack([4 * wander(rng, times_s, 0.4) for _ in "xyz"], axis=1), degrees=True)
    depth_mm = 8 * np.sin(2 * np.pi * 0.55 * times_s) + 3 * wander(rng, times_s, 0.4)
    path = rigid(turn, np.stack([2 * wander(rng, times_s, 0.3), depth_mm, 2 * wander(rng, times_s, 0.3)], axis=1))
    scanner = Scanner(seed, phantom=Phantom(floor_mm=19), transducer=TRANSDUCER)
    return _record(scanner, rng, tracker, (frame_times_s, path[:frames]), (tracker_times_s, path[frames:]))


def _record(
    scanner: Scanner,
    rng: np.random.Generator,
    tracker: Tracker | None,
    imaged: tuple[Floats, Floats],
    tracked: tuple[Floats, Floats],
) -> RigRecording:
    """`imaged` and `tracked` are each times and poses of the face. The two markers are mounted at random."""
    turns = Rotation.from_quat(rng.normal(size=(3, 4)))
    face_to_probe, phantom_to_reference, reference_to_tracker = rigid(turns, rng.uniform(-60, 60, (3, 3)))
    probe_to_phantom = (tracker or Tracker()).report(tracked[1] @ np.linalg.inv(face_to_probe), rng)
    return RigRecording(
        frames=scanner.frames(imaged[1] @ TRANSDUCER.image_to_probe),
        frame_times_s=imaged[0],
        tracker_times_s=tracked[0],
        probe_to_tracker=reference_to_tracker @ phantom_to_reference @ probe_to_phantom,
        reference_to_tracker=np.tile(reference_to_tracker, (len(tracked[0]), 1, 1)),
        phantom_to_reference=phantom_to_reference,
        image_to_probe=face_to_probe @ TRANSDUCER.image_to_probe,
    )
