"""The patient's end of the simulated site, in a process of its own, as a real site has a computer of its own.

It gives way to the console. A thread could not: it may hold the interpreter's lock, and previews then wait for it.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from dare.arrays import Floats
from dare.geometry import corners_mm
from dare.link import LinkSender, RemotePose
from dare.live.network import Address
from dare.simulation import Scanner
from dare.store.exam import Exam
from dare.sweep import Sweep

MAX_JOINED_FRAMES = 4000
_PERIOD_S = 1 / 20
_NEW_BEYOND_MM = 0.2
"""A frame joins the exam only if some corner of it lies this far from that of every frame there."""
_SAME_PASS_WITHIN_MM = 4.0
_TOUCHING_WITHIN_MM = 2.0
_MEMORY_MB = 500
_NICENESS = 10


@dataclass(frozen=True, kw_only=True)
class Orders:
    joining: bool
    swept: Floats
    """The poses that the console's exam has."""


class Robot:
    """Holds the scanner's probe where it was last told to, and decides which frames are worth keeping."""

    def __init__(self, scanner: Scanner, orders: Orders) -> None:
        self._scanner = scanner
        self._probe_to_world: Floats | None = None
        self._frame: Sweep | None = None
        self._joined = 0
        self.obey(orders)

    def obey(self, orders: Orders) -> None:
        self._joining, self._swept = orders.joining, orders.swept

    def follow(self, pose: RemotePose | None) -> None:
        """When steering stops, the probe stays where it is."""
        if pose:
            self._probe_to_world = pose.probe_to_world

    def scan(self, sender: LinkSender) -> None:
        """Send one frame."""
        scanner, probe_to_world = self._scanner, self._probe_to_world
        if probe_to_world is None:
            return
        pose = probe_to_world @ scanner.transducer.image_to_probe
        if self._frame is None or not np.array_equal(self._frame.image_to_world[0], pose):
            self._frame = Sweep([scanner.frame(pose)], [pose], None, scanner.mask, probe=scanner.probe)
        # A probe that rests, retraces its path or is off the skin adds nothing.
        apart_mm = np.linalg.norm(corners_mm(self._swept - pose, scanner.shape), axis=-1).max(axis=-1)
        touching = scanner.phantom.depth_inside_mm(probe_to_world[:3, 3]) > -_TOUCHING_WITHIN_MM
        wanted = self._joining and self._joined < MAX_JOINED_FRAMES
        joins = bool(wanted and touching and (apart_mm > _NEW_BEYOND_MM).all())
        if joins:
            self._swept, self._joined = np.concatenate([self._swept, [pose]]), self._joined + 1
        sender.send(self._frame, joins=joins, continues=bool((apart_mm[-1:] < _SAME_PASS_WITHIN_MM).any()))


class FarSite:
    """The process ends with `close`, or soon after this one, however that ends."""

    def __init__(self, scanner: Scanner, invitation: Path, dial: Address, orders: Orders) -> None:
        # In a group of its own, it does not hear the Ctrl-C that stops the console.
        apart: dict[str, Any] = {"process_group": 0}
        if sys.platform == "win32":
            apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.BELOW_NORMAL_PRIORITY_CLASS}
        self.process = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, **apart)
        self._writing = threading.Lock()
        self._write((scanner, invitation, dial, orders))

    def tell(self, orders: Orders) -> None:
        self._write(orders)

    def close(self) -> None:
        with suppress(OSError), self.process:
            self.process.kill()

    def _write(self, item: object) -> None:
        assert self.process.stdin
        with self._writing, suppress(OSError):  # That the process has ended is for its owner to see.
            pickle.dump(item, self.process.stdin)
            self.process.stdin.flush()


def _serve(pipe: IO[bytes]) -> None:
    scanner, invitation, dial, orders = pickle.load(pipe)
    robot = Robot(scanner, orders)
    scanner.frame(scanner.transducer.image_to_probe)  # Before giving way: a busy computer would starve the compiler.
    if sys.platform != "win32":
        os.nice(_NICENESS)
    with LinkSender(invitation, Exam(_MEMORY_MB), to=dial, on_pose=robot.follow) as sender:
        threading.Thread(target=_keep_scanning, args=(robot, sender), daemon=True).start()
        while True:
            robot.obey(pickle.load(pipe))


def _keep_scanning(robot: Robot, sender: LinkSender) -> None:
    if sys.platform == "linux":  # There, a thread that is merely nice finishes its time slice first.
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    while True:
        due_s = time.monotonic() + _PERIOD_S
        robot.scan(sender)
        time.sleep(max(0, due_s - time.monotonic()))


if __name__ == "__main__":
    with suppress(EOFError, pickle.UnpicklingError):  # The console has gone.
        _serve(sys.stdin.buffer)
