"""A remote site to try the closed loop with: a pose travels out, and a frame is drawn there and travels back."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Generic, TypeVar

import numpy as np
from scipy.spatial.transform import Rotation

from dare.arrays import Floats, Pixels
from dare.console import messages
from dare.console.far_scanner import FarScanner
from dare.console.messages import Json
from dare.console.sources import LiveFrame, Site
from dare.geometry import corners_mm
from dare.probe import Plane
from dare.simulation import Hand, Scanner, Transducer
from dare.simulation.paths import rigid
from dare.simulation.phantom import RADIUS_MM
from dare.store.exam import Exam
from dare.store.snapshot import Segment
from dare.sweep import Sweep

MAX_DELAY_S = 2.0
MAX_JOINED_FRAMES = 4000
_PERIOD_S = 1 / 20
_TICK_S = 0.01
_NEW_BEYOND_MM = 0.2
"""A frame joins the exam only if some corner of it lies this far from that of every frame there."""
_SAME_PASS_WITHIN_MM = 4.0
_FRAMES_PER_PASS = 180
T = TypeVar("T")


def phantom_exam() -> tuple[Exam, Scanner]:
    """Three freehand passes along the gelatin phantom, one on top and one on each flank, and their scanner."""
    scanner = Scanner(transducer=Transducer(width_mm=30, depth_mm=29, pixel_mm=0.08, frequency_mhz=7))
    exam, rng, axis_mm = Exam(), np.random.default_rng(0), np.array([0, RADIUS_MM, 0])
    for roll_deg in (-20, 0, 20):
        roll = Rotation.from_rotvec([(0, 0, roll_deg)], degrees=True)
        stroke = Hand(length_mm=36, roll_deg=0, wobble_deg=4).sweep(_FRAMES_PER_PASS, rng)
        poses = rigid(roll, axis_mm - roll.apply(axis_mm)) @ stroke @ scanner.transducer.image_to_probe
        exam.append(Sweep(scanner.frames(poses), poses, probe=scanner.probe, name="simulated sweep"))
    return exam, scanner


class DelayLine(Generic[T]):
    """One direction of a network. One thread may put while another takes."""

    def __init__(self) -> None:
        self._in_flight: deque[tuple[float, T]] = deque()

    def put(self, now_s: float, item: T) -> None:
        self._in_flight.append((now_s, item))

    def sent_by(self, time_s: float) -> list[T]:
        arrived = []
        while self._in_flight and self._in_flight[0][0] <= time_s:
            arrived.append(self._in_flight.popleft()[1])
        return arrived


class SimulatedSite(Site):
    def __init__(self, exam: Exam, scanner: Scanner, delay_s: float = 1.0) -> None:
        self.delay_s = delay_s
        """The round trip."""
        self.joining = True
        self._exam, self._scanner = exam, scanner
        self._segment = Segment(pass_id=0, shape=scanner.shape, mask=scanner.mask, probe=scanner.probe, name="live")
        self._outward: DelayLine[Floats] = DelayLine()
        self._homeward: DelayLine[LiveFrame] = DelayLine()
        self._pose: Floats | None = None
        self._drawn: tuple[Floats, Pixels] | None = None
        self._next_frame_s = -math.inf
        self._joined = 0
        self._problem: str | None = None

    def status(self) -> Json:
        full = self._joined >= MAX_JOINED_FRAMES
        return {
            "name": "simulated site",
            "connected": self._problem is None,
            "problem": self._problem,
            "delay_s": self.delay_s,
            "joining": self.joining and not full,
            "full": full,
        }

    def configure(self, message: Json) -> None:
        delay_s = messages.number(message, "delay_s", 0, MAX_DELAY_S)
        self.joining, self.delay_s = messages.field(message, "joining", bool), delay_s

    def steer(self, probe_to_world: Floats, now_s: float) -> None:
        plane = Plane.checked(probe_to_world @ self._scanner.transducer.image_to_probe, self._scanner.shape)
        self._outward.put(now_s, plane.image_to_world)

    @contextmanager
    def running(self, changed: Callable[[], None]) -> Iterator[None]:
        stop = threading.Event()

        def work() -> None:
            try:
                while not stop.wait(_TICK_S):
                    if self.advance(time.monotonic(), far.frame):
                        changed()
            except ChildProcessError:
                self._problem = "The simulated scanner has stopped. Start dare view again."

        with closing(FarScanner(self._scanner)) as far:
            thread = threading.Thread(target=work, name="dare-site", daemon=True)
            thread.start()
            try:
                yield
            finally:
                stop.set()
                far.stop()
                thread.join()

    def advance(self, now_s: float, draw: Callable[[Floats], Pixels]) -> bool:
        """Do what is due at both ends of the link. Returns whether a frame has come home."""
        sent_s = now_s - self.delay_s / 2
        if poses := self._outward.sent_by(sent_s):
            self._pose = poses[-1]
        if self._pose is not None and now_s >= self._next_frame_s:
            self._next_frame_s = now_s + _PERIOD_S - _TICK_S / 2
            self._homeward.put(now_s, self._scan(self._pose, sent_s, draw))
        arrived = self._homeward.sent_by(sent_s)
        for frame in arrived:
            if self.joining and self._joined < MAX_JOINED_FRAMES:
                self._join(frame)
            self.latest = frame
        return bool(arrived)

    def _scan(self, pose: Floats, sent_s: float, draw: Callable[[Floats], Pixels]) -> LiveFrame:
        if self._drawn is None or not np.array_equal(self._drawn[0], pose):
            self._drawn = pose, draw(pose)
        return LiveFrame(pixels=self._drawn[1], image_to_world=pose, segment=self._segment, as_of_s=sent_s)

    def _join(self, frame: LiveFrame) -> None:
        """Add a frame that shows a new place, so that a probe that rests or retraces its path adds nothing."""
        if self.latest and self.latest.pixels is frame.pixels:
            return
        shape = self._segment.shape
        offsets_mm = corners_mm(self._exam.snapshot.image_to_world - frame.image_to_world, shape)
        apart_mm = np.linalg.norm(offsets_mm, axis=-1).max(axis=-1)
        if (apart_mm > _NEW_BEYOND_MM).all():
            sweep = Sweep(
                [frame.pixels], [frame.image_to_world], None, self._segment.mask, probe=self._segment.probe, name="live"
            )
            self._exam.append(sweep, continues=self._joined > 0 and apart_mm[-1] < _SAME_PASS_WITHIN_MM)
            self._joined += 1
