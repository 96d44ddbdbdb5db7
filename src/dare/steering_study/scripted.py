"""The scripted operator, which tries out the study with no person. Its figures say nothing about people."""

import time
from collections.abc import Callable

from scipy.spatial.transform import Rotation

from dare import progress
from dare.arrays import Floats
from dare.errors import DareError
from dare.simulation.paths import rigid
from dare.steering_study.plan import START
from dare.steering_study.sitting import Sitting

_SHARES_OF_THE_WAY = 0.6, 1.2, 0.95
"""It falls short, overshoots, and stops near the target."""
_HOLD_EVERY_S = 0.02
_PATIENCE_S = 120


class ScriptedOperator:
    """It is told each target's pose, and looks at no image. With no preview, it waits for the live one after a move."""

    def __init__(self, sitting: Sitting) -> None:
        self._sitting = sitting

    def do_all_rounds(self) -> None:
        while self._sitting.current:
            self.do_round()
            progress.report("The scripted operator steers", len(self._sitting.log.rounds), len(self._sitting.rounds))

    def do_round(self) -> None:
        sitting, task = self._sitting, self._sitting.current
        assert task is not None
        self._hold(START, until=lambda _: sitting.ready)
        sitting.begin()
        turn = Rotation.from_matrix(START[:3, :3].T @ task.target[:3, :3]).as_rotvec()
        shift_mm = (task.target[:3, 3] - START[:3, 3]) @ START[:3, :3]
        for share in _SHARES_OF_THE_WAY:
            pose = START @ rigid(Rotation.from_rotvec([share * turn]), share * shift_mm)[0]
            self._hold(pose, until=lambda held: task.preview or sitting.site.shows(held, since_s=0))
        sitting.end(pose)

    def _hold(self, pose: Floats, until: Callable[[Floats], bool]) -> None:
        deadline_s = time.monotonic() + _PATIENCE_S
        while time.monotonic() < deadline_s:
            self._sitting.site.steer(pose)
            time.sleep(_HOLD_EVERY_S)
            if until(pose):
                return
        raise DareError(f"The simulated site has not followed the probe for {_PATIENCE_S} s.")
