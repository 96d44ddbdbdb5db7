"""How the probe is moved over the skin, and how a tracker reports that."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from dare.arrays import Floats
from dare.simulation.limits import require_within
from dare.simulation.subject import RADIUS_MM, Point, Subject

FRAME_RATE_HZ = 30.0
_STEP_MM = 0.19
"""The distance between frames that the number of strokes is chosen for."""


def rigid(turn: Rotation, place_mm: ArrayLike) -> Floats:
    """(N, 4, 4) poses from N rotations and places."""
    poses = np.tile(np.eye(4), (len(turn), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = turn.as_matrix(), place_mm
    return poses


def wander(rng: np.random.Generator, times_s: Floats, rate_hz: float) -> Floats:
    """A smooth random signal around `rate_hz`, within -1 and 1."""
    rates, phases = rate_hz * np.geomspace(0.5, 2, 4) * rng.uniform(0.85, 1.15, 4), rng.uniform(0, 1, 4)
    signal: Floats = np.sin(2 * np.pi * (times_s[:, None] * rates + phases)).mean(axis=1)
    return signal


@dataclass(frozen=True, kw_only=True)
class Hand:
    """A freehand scan along z. Its paths are rigid poses of the middle of the probe's face."""

    length_mm: float = 16.0
    """Of a stroke along the phantom."""
    roll_deg: float = 45.0
    """How far the probe goes around the phantom to each side."""
    wobble_deg: float = 6.0
    """The most that it tilts, rocks and twists on the way."""
    sway_mm: float = 0.6
    """The most that it strays sideways."""
    press_mm: float = 0.5
    """The most that it sinks and lifts."""
    sunk_mm: float = 1.5
    """How far the middle of the face is held inside the skin, so that most of it touches. Negative lifts it off."""
    tilt_deg: Point = (0, 0, 0)
    """A steady turn about the face, as a rotation vector: about x it fans, about y it twists and about z it rocks."""
    radius_mm: float = RADIUS_MM
    """Of the skin that it follows."""

    def __post_init__(self) -> None:
        require_within(1, 1000, length_mm=self.length_mm)
        require_within(0, 70, roll_deg=self.roll_deg, wobble_deg=self.wobble_deg)
        require_within(0, 5, sway_mm=self.sway_mm, press_mm=self.press_mm)
        require_within(-100, 100, sunk_mm=self.sunk_mm)

    @classmethod
    def on(cls, subject: Subject, *, across_mm: float = 14.0, **settings: Any) -> "Hand":
        """A hand that follows a subject's skin, and whose sweep goes `across_mm` over it to each side."""
        return cls(radius_mm=subject.radius_mm, roll_deg=math.degrees(across_mm / subject.radius_mm), **settings)

    def sweep(self, frames: int, rng: np.random.Generator) -> Floats:
        """Slow strokes to and fro along the phantom, each from further around it than the last."""
        strokes = max(1, round(frames * _STEP_MM / self.length_mm))
        done = np.linspace(0, strokes, frames)
        along = np.arcsin(-0.95 * np.cos(np.pi * done)) / np.arcsin(0.95)  # A steady pace with rounded turns.
        # The probe goes around mostly while it turns back, and lingers on each flank.
        around = 2 * (done + np.sin(2 * np.pi * done) / (2 * np.pi)) / strokes - 1
        return self._poses(rng, along * self.length_mm / 2, self.roll_deg * np.tanh(2.5 * around) / np.tanh(2.5))

    def second_sweep(self, frames: int, rng: np.random.Generator) -> Floats:
        """Once along the middle half of the same region, while rolling from side to side."""
        done = np.linspace(0, 1, frames)
        return self._poses(rng, (0.5 - done) * self.length_mm / 2, 0.9 * self.roll_deg * np.sin(2 * np.pi * done))

    def stroke(self, frames: int, rng: np.random.Generator, across_mm: float = 0.0) -> Floats:
        """Once along the whole length at a steady pace, `across_mm` over the skin from its top."""
        along_mm = np.linspace(-0.5, 0.5, frames) * self.length_mm
        return self._poses(rng, along_mm, np.full(frames, np.degrees(across_mm / self.radius_mm)))

    def _poses(self, rng: np.random.Generator, along_mm: Floats, roll_deg: Floats) -> Floats:
        times_s = np.arange(len(along_mm)) / FRAME_RATE_HZ
        wobble_deg = self.wobble_deg * np.stack([wander(rng, times_s, 0.12) for _ in "xyz"], axis=1)
        sway_mm, press_mm = self.sway_mm * wander(rng, times_s, 0.8), self.press_mm * wander(rng, times_s, 0.4)
        roll = Rotation.from_rotvec(np.outer(roll_deg, (0, 0, 1)), degrees=True)
        from_axis_mm = np.stack([sway_mm, self.sunk_mm + press_mm - self.radius_mm, along_mm], axis=1)
        turn = roll * Rotation.from_rotvec(wobble_deg + self.tilt_deg, degrees=True)
        return rigid(turn, roll.apply(from_axis_mm) + np.array([0, self.radius_mm, 0]))


@dataclass(frozen=True, kw_only=True)
class Tracker:
    """Reports each pose with an independent error, given as the standard deviation on each axis."""

    noise_mm: float = 0.05
    noise_deg: float = 0.05

    def __post_init__(self) -> None:
        require_within(0, 10, noise_mm=self.noise_mm, noise_deg=self.noise_deg)

    def report(self, poses: Floats, rng: np.random.Generator) -> Floats:
        turn = Rotation.from_rotvec(rng.normal(0, self.noise_deg, (len(poses), 3)), degrees=True)
        return poses @ rigid(turn, rng.normal(0, self.noise_mm, (len(poses), 3)))
