"""A remote site to try the closed loop with: poses and frames cross the real link, over a shaped connection."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from dare.console import messages
from dare.console.far_site import MAX_JOINED_FRAMES, FarSite, Orders
from dare.console.messages import Json
from dare.console.remote import LinkedSite
from dare.console.sources import SourceStatus
from dare.link import Conditions, LinkReceiver, Relay
from dare.live.network import LOOPBACK, Address
from dare.simulation import Hand, Scanner, Transducer
from dare.simulation.paths import rigid
from dare.store.exam import Exam
from dare.sweep import Sweep

MAX_DELAY_S = 2.0
USUAL_MBIT_S, MBIT_S_RANGE = 5.0, (0.1, 1000.0)
_FRAMES_PER_PASS = 180


def phantom_exam() -> tuple[Exam, Scanner]:
    """Three freehand passes along the gelatin phantom, one on top and one on each flank, and their scanner."""
    scanner = Scanner(transducer=Transducer(width_mm=30, depth_mm=29, pixel_mm=0.08, frequency_mhz=7))
    exam, rng, axis_mm = Exam(), np.random.default_rng(0), np.array([0, scanner.phantom.radius_mm, 0])
    for roll_deg in (-20, 0, 20):
        roll = Rotation.from_rotvec([(0, 0, roll_deg)], degrees=True)
        stroke = Hand(length_mm=36, roll_deg=0, wobble_deg=4).sweep(_FRAMES_PER_PASS, rng)
        poses = rigid(roll, axis_mm - roll.apply(axis_mm)) @ stroke @ scanner.transducer.image_to_probe
        exam.append(Sweep(scanner.frames(poses), poses, probe=scanner.probe, name="simulated sweep"))
    return exam, scanner


class SimulatedSite(LinkedSite):
    """`delay_s` is the round trip. With `joining`, frames from new places join the exam."""

    def __init__(
        self, exam: Exam, scanner: Scanner, delay_s: float = 1.0, mbit_s: float = USUAL_MBIT_S, joining: bool = True
    ) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="dare-site-")
        self._invitation = Path(self._folder.name, "invitation")
        super().__init__(partial(LinkReceiver, self._invitation, exam, listen=Address(LOOPBACK, 0), steer=True))
        self._exam, self._scanner = exam, scanner
        self._conditions = Conditions(mbit_s=mbit_s, round_trip_s=delay_s)
        self._joining = joining

    @contextmanager
    def running(self, changed: Callable[[], None]) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(self._folder)
            stack.enter_context(super().running(changed))
            self.relay = stack.enter_context(Relay(self._link.address, self._conditions))
            self.far = FarSite(self._scanner, self._invitation, self.relay.address, self._orders())
            stack.enter_context(closing(self.far))
            yield

    def status(self) -> SourceStatus:
        full = self._link.recorded >= MAX_JOINED_FRAMES
        settings = {"delay_s": self._conditions.round_trip_s, "mbit_s": self._conditions.mbit_s}
        settings |= {"joining": self._joining and not full, "full": full}
        status = replace(super().status(), name="simulated site", settings=settings, steerable=True)
        if self.far.process.poll() is not None:
            return replace(status, connected=False, problem="The simulated scanner has stopped. Start dare view again.")
        return status

    def configure(self, message: Json) -> None:
        earlier, joining = self._conditions, messages.field(message, "joining", bool)
        self.relay.conditions = self._conditions = Conditions(
            mbit_s=messages.number(message, "mbit_s", *MBIT_S_RANGE),
            round_trip_s=messages.number(message, "delay_s", 0, MAX_DELAY_S),
        )
        if self._conditions.round_trip_s > earlier.round_trip_s:  # The link would take that for a queue, and slow down.
            self.relay.hang_up()
        if joining != self._joining:
            self._joining = joining
            self.far.tell(self._orders())

    def start_afresh(self) -> None:
        self.far.tell(self._orders())

    def _orders(self) -> Orders:
        return Orders(joining=self._joining, swept=self._exam.snapshot.image_to_world)
