"""The console's simulated site, with the study in charge of its settings."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dare.arrays import Floats
from dare.console.messages import Json
from dare.console.simulated import USUAL_MBIT_S, SimulatedSite
from dare.console.sources import SourceStatus
from dare.errors import DareError
from dare.geometry import probe_to_world
from dare.simulation import Scanner
from dare.store.exam import Exam

_SAME_POSE = 0.01
"""For each number of a pose: it has crossed the link at single precision."""


class StudySite(SimulatedSite):
    """No live frame joins the exam, so that the preview is the same in the last round as in the first."""

    def __init__(self, exam: Exam, scanner: Scanner) -> None:
        super().__init__(exam, scanner, delay_s=0, joining=False)
        self.on_steer: Callable[[Floats], None] = lambda _: None

    def steer(self, probe_to_world: Floats) -> None:
        self.on_steer(probe_to_world)
        super().steer(probe_to_world)

    def status(self) -> SourceStatus:
        return replace(super().status(), settings=None)

    def configure(self, message: Json) -> None:
        raise DareError("In a study, the round trip cannot be changed.")

    def set_round_trip(self, seconds: float) -> None:
        super().configure({"delay_s": seconds, "mbit_s": USUAL_MBIT_S, "joining": False})

    def shows(self, pose: Floats, since_s: float) -> bool:
        """Whether the live image was taken at this pose of the probe, and after this moment of `time.monotonic`."""
        frame = self.latest
        if frame is None or frame.image_to_world is None or frame.as_of_s < since_s:
            return False
        return np.allclose(probe_to_world(frame.image_to_world, frame.probe.face_px), pose, atol=_SAME_POSE)
