"""The simulated site's scanner, in a process that gives way to all others, as a real site has a computer of its own.

A thread cannot give way like that: it may hold the interpreter's lock meanwhile, and previews then wait for it.
"""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from typing import IO, Any

from dare.arrays import Floats, Pixels
from dare.simulation import Scanner

_NICENESS = 10
_ENDED = (EOFError, OSError, pickle.UnpicklingError)
"""What a pipe raises once the process at its other end is gone."""


class FarScanner:
    """Draws what `scanner` would. The process ends with `stop`, or soon after this one, however that ends."""

    def __init__(self, scanner: Scanner) -> None:
        # In a group of its own, it does not hear the Ctrl-C that stops the console.
        apart: dict[str, Any] = {"process_group": 0}
        if sys.platform == "win32":
            apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.BELOW_NORMAL_PRIORITY_CLASS}
        command = [sys.executable, "-P", "-m", __name__]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **apart)
        self._unsent = [scanner]

    def frame(self, image_to_world: Floats) -> Pixels:
        """Raises ChildProcessError once the process has ended."""
        assert self.process.stdin and self.process.stdout
        try:
            _send(self.process.stdin, *self._unsent, image_to_world)
            self._unsent.clear()
            pixels: Pixels = pickle.load(self.process.stdout)
        except _ENDED as error:
            raise ChildProcessError from error
        return pixels

    def stop(self) -> None:
        """May be called while another thread waits for a frame."""
        self.process.kill()

    def close(self) -> None:
        with suppress(OSError), self.process:
            self.stop()


def _send(pipe: IO[bytes], *items: object) -> None:
    for item in items:
        pickle.dump(item, pipe)
    pipe.flush()


def _serve(requests: IO[bytes], answers: IO[bytes]) -> None:
    scanner = pickle.load(requests)
    _send(answers, scanner.frame(pickle.load(requests)))
    _give_way()  # Only now, because the first frame loads the kernels, and a busy computer would starve that.
    while True:
        _send(answers, scanner.frame(pickle.load(requests)))


def _give_way() -> None:
    if sys.platform != "win32":
        os.nice(_NICENESS)
    if sys.platform == "linux":  # There, a process that is merely nice finishes its time slice first.
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


if __name__ == "__main__":
    with suppress(*_ENDED), open(sys.stdout.fileno(), "wb", closefd=False) as pipe:
        _serve(sys.stdin.buffer, pipe)
