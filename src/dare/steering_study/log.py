"""One participant's file: what was measured in each round."""

from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
from scipy.spatial.transform import Rotation

from dare.arrays import Floats
from dare.errors import DareError
from dare.output import new_file
from dare.simulation import Scanner
from dare.steering_study.plan import TIME_LIMIT_S, SteeringRound

PERSON: Literal["person"] = "person"
SCRIPTED: Literal["scripted operator"] = "scripted operator"
LOG_PATTERN = "steering-*.json"


class RoundResult(msgspec.Struct, kw_only=True):
    round_trip_s: float
    preview: bool
    practice: bool
    timed_out: bool
    time_s: float
    path_mm: float
    """How far the middle of the probe's face went."""
    turned_deg: float
    error_mm: float
    error_deg: float
    mean_force_n: float
    peak_force_n: float
    target: list[float]
    """A place in mm, and a rotation vector in degrees."""
    path: list[list[float]]
    """For each move: the time in s, the pose as in `target`, and the force in N."""


class SteeringLog(msgspec.Struct, kw_only=True):
    operator: Literal["person", "scripted operator"]
    participant: int
    seed: int
    repeats: int
    rounds: list[RoundResult] = []

    @classmethod
    def read(cls, path: Path) -> "SteeringLog":
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls)
        except msgspec.DecodeError as error:
            raise DareError(f"{path} is not a log of `dare study steer`, or is damaged: {error}.") from error

    def write(self, path: Path) -> None:
        with new_file(path, overwrite=True) as draft:
            draft.write_bytes(msgspec.json.encode(self))

    @property
    def design(self) -> str:
        """What the logs of one study have in common."""
        return f"a {self.operator} with --seed {self.seed} and --repeats {self.repeats}"


def measure(task: SteeringRound, times_s: Floats, poses: Floats, scanner: Scanner) -> RoundResult:
    """From the probe's rigid poses, each held from its time until the next. The last time is the round's end."""
    turns, places_mm = Rotation.from_matrix(poses[:, :3, :3]), poses[:, :3, 3]
    aim, aim_mm = Rotation.from_matrix(task.target[:3, :3]), task.target[:3, 3]
    forces_n = np.linalg.norm(scanner.force_n(poses @ scanner.transducer.image_to_probe), axis=1)
    return RoundResult(
        round_trip_s=task.round_trip_s,
        preview=task.preview,
        practice=task.practice,
        timed_out=bool(times_s[-1] >= TIME_LIMIT_S),
        time_s=float(times_s[-1]),
        path_mm=float(np.linalg.norm(np.diff(places_mm, axis=0), axis=1).sum()),
        turned_deg=float(np.degrees((turns[:-1].inv() * turns[1:]).magnitude().sum())),
        error_mm=float(np.linalg.norm(places_mm[-1] - aim_mm)),
        error_deg=float(np.degrees((aim.inv() * turns[-1]).magnitude())),
        mean_force_n=float(np.average(forces_n[:-1], weights=np.diff(times_s))),
        peak_force_n=float(forces_n.max()),
        target=np.r_[aim_mm, aim.as_rotvec(degrees=True)].tolist(),
        path=np.column_stack([times_s, places_mm, turns.as_rotvec(degrees=True), forces_n]).round(3).tolist(),
    )
