"""One participant's way through the rounds."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from dare.arrays import Floats, Pixels
from dare.errors import DareError
from dare.simulation import Scanner
from dare.steering_study.log import LOG_PATTERN, SteeringLog, measure
from dare.steering_study.plan import START, TIME_LIMIT_S, SteeringRound, rounds_of
from dare.steering_study.site import StudySite


def open_log(folder: Path, wanted: SteeringLog) -> tuple[Path, SteeringLog]:
    """The participant's file in a study's folder, with the rounds that it has already. Nothing is ever replaced."""
    for other in sorted(folder.glob(LOG_PATTERN)):
        if (design := SteeringLog.read(other).design) != wanted.design:
            raise DareError(
                f"{other} is from {design}, and this is {wanted.design}.\nGive the same, or another folder."
            )
    path = folder / LOG_PATTERN.replace("*", f"{wanted.participant:02}")
    if not path.exists():
        wanted.write(path)
    log = SteeringLog.read(path)
    if len(log.rounds) >= len(rounds_of(log.participant, log.seed, log.repeats)):
        raise DareError(f"Participant {log.participant} has finished, as {path} shows.\nGive the next --participant.")
    return path, log


class Sitting:
    """Each round is prepared, begun once the live image has caught up, and ended. The log is written after each."""

    def __init__(
        self,
        path: Path,
        log: SteeringLog,
        site: StudySite,
        scanner: Scanner,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.log, self.site, self.scanner = log, site, scanner
        self.rounds = rounds_of(log.participant, log.seed, log.repeats)
        self._path, self._clock = path, clock
        self._moves: list[tuple[float, Floats]] = []
        """The time and the pose of each, from the start of the round. Empty between rounds."""
        site.on_steer = self._note
        self._prepare()

    @property
    def current(self) -> SteeringRound | None:
        """None once all are done."""
        return next(iter(self.rounds[len(self.log.rounds) :]), None)

    @property
    def running(self) -> bool:
        return bool(self._moves)

    @property
    def ready(self) -> bool:
        return self.current is not None and not self.running and self.site.shows(START, self._prepared_s)

    @property
    def elapsed_s(self) -> float:
        return min(self._clock() - self._began_s, TIME_LIMIT_S) if self.running else 0.0

    def begin(self) -> None:
        if not self.ready:
            raise DareError("The round cannot begin until the live image shows the starting pose.")
        self._began_s, self._moves = self._clock(), [(0.0, START)]

    def target_image(self) -> Pixels:
        """It is kept back until the clock runs."""
        self._running_round()
        return self._target_image

    def end(self, probe_to_world: Floats) -> None:
        task = self._running_round()
        self._note(probe_to_world)
        times_s, poses = zip(*self._moves, (self.elapsed_s, self._moves[-1][1]), strict=True)
        self.log.rounds.append(measure(task, np.array(times_s), np.array(poses), self.scanner))
        self._moves = []
        self._prepare()
        self.log.write(self._path)

    def _running_round(self) -> SteeringRound:
        if not (self.running and self.current):
            raise DareError("No round is running.")
        return self.current

    def _prepare(self) -> None:
        if task := self.current:
            self.site.set_round_trip(task.round_trip_s)
            self._target_image = self.scanner.frame(task.target @ self.scanner.transducer.image_to_probe)
            # A frame that is taken later has answered a pose that was sent under the new round trip.
            self._prepared_s = time.monotonic() + task.round_trip_s / 2

    def _note(self, pose: Floats) -> None:
        if self.running and self.elapsed_s < TIME_LIMIT_S and not np.array_equal(pose, self._moves[-1][1]):
            self._moves.append((self.elapsed_s, pose))
