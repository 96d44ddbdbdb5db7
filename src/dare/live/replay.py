"""Playing a recording as PlusServer would stream it."""

import math
import random
import socket
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from dare.arrays import Floats, Pixels
from dare.errors import DareError
from dare.live.arrival import PLACED_FIELD
from dare.live.codec import Message
from dare.live.contents import POSE_KINDS, STATUS_OK, image_content, transform_content
from dare.live.network import LOOPBACK, Connection, Listener, Running, spawn
from dare.live.sensor import NEWTON, sensor_content
from dare.store.exam import Exam
from dare.sweep import FORCE_N, PASS_GAP_S, Sweep
from dare.tracking.values import fields_of

_UNTIMED_RATE_HZ = 30.0
_GREETING_S = 0.2
"""Time for a new client to ask for version 2, before the first frame."""
_IDLE_STATUS_S = 0.25
_FAREWELL_S = 2.0
_LONGEST_PERIOD = 0.99
"""As a share of the pause that starts a new pass."""


class Replay(Running):
    """Plays sweeps, or an exam's passes, from their start to each client that connects.

    Each frame is an IMAGE `Image_Reference` and a TRANSFORM `ProbeToReference`, with a SENSOR `Force` if
    that was recorded. It is stamped with the time at which it would have been acquired, and is sent
    `delay_s` later, give or take up to `jitter_s`, and never out of order.
    `rate_hz` replaces the recorded times. Port 0 takes any free port, which `address` then holds. With
    `once`, a client that comes after another has been sent everything gets nothing.
    """

    def __init__(
        self,
        source: Sweep | Iterable[Sweep] | Exam,
        port: int,
        *,
        host: str = LOOPBACK,
        speed: float = 1.0,
        rate_hz: float | None = None,
        delay_s: float = 0.0,
        jitter_s: float = 0.0,
        loop: bool = False,
        once: bool = False,
        seed: int = 0,
    ) -> None:
        if not (0 < speed < math.inf and (rate_hz is None or 0 < rate_hz < math.inf)):
            raise DareError("The speed and the frame rate must be above 0.")
        if not (0 <= delay_s <= 60 and 0 <= jitter_s <= 60):
            raise DareError(f"The delay and the jitter must be 0 to 60 s, not {delay_s:g} s and {jitter_s:g} s.")
        self._sweeps = _numbered_by_pass(source)
        self._speed, self._rate_hz, self._loop, self._once = speed, rate_hz, loop, once
        self._delay_s, self._jitter_s, self._seed = delay_s, jitter_s, seed
        self._playing: set[Connection] = set()
        self._played = False
        self._listener = Listener(host, port, self._talk)
        self.address = self._listener.address
        self.error: DareError | None = None
        """Why the recording could not be read to its end."""

    @property
    def finished(self) -> bool:
        """Whether a client has been sent everything, and no other is still being played to."""
        return self._played and not self._playing

    def close(self) -> None:
        self._listener.close()

    def _talk(self, connection: Connection) -> None:
        if self._once and self._played:
            return
        left = threading.Event()

        def listen() -> None:
            for _ in connection.messages({"GET_STATUS"}, unused=POSE_KINDS):
                if not left.wait(self._delay_s):
                    connection.send(Message("STATUS", "", STATUS_OK))
            left.set()

        listener = spawn("listen", listen)
        self._playing.add(connection)
        try:
            if self._play(connection, left):
                self._played = True
            # Closing outright could discard what the client has yet to read.
            connection.end(socket.SHUT_WR)
            left.wait(_FAREWELL_S)
        except DareError as error:
            self.error, self._played = error, True
        finally:
            left.set()
            connection.end()
            listener.join()
            self._playing.discard(connection)

    def _play(self, connection: Connection, left: threading.Event) -> bool:
        jitter = random.Random(self._seed)
        start_s, epoch_s = time.monotonic() + _GREETING_S, time.time() + _GREETING_S
        for at_s, messages in self._frames():
            due_s = start_s + at_s + max(0, self._delay_s + jitter.uniform(-self._jitter_s, self._jitter_s))
            while (wait_s := due_s - time.monotonic()) > 0:
                if left.wait(min(wait_s, _IDLE_STATUS_S)):
                    return False
                if wait_s > _IDLE_STATUS_S:
                    connection.send(Message("STATUS", "", STATUS_OK))
            if not connection.send(*(replace(message, timestamp_s=epoch_s + at_s) for message in messages)):
                return False
        return True

    def _frames(self) -> Iterator[tuple[float, list[Message]]]:
        """The seconds from the start and the messages of every frame, for ever if looping."""
        start_s, last_pass = 0.0, self._sweeps[0][0]
        while True:
            for pass_id, sweep in self._sweeps:
                # The protocol has no word for a new pass but a pause.
                start_s += PASS_GAP_S * (pass_id != last_pass)
                ends_s = start_s + np.cumsum(self._periods_s(sweep))
                probes = sweep.probe_to_world
                for first, chunk in sweep.chunks():
                    for index, pixels in enumerate(chunk, first):
                        yield start_s, _messages(sweep, index, pixels, probes[index])
                        start_s = float(ends_s[index])
                last_pass = pass_id
            if not self._loop:
                return

    def _periods_s(self, sweep: Sweep) -> Floats:
        """The time from each frame to the next."""
        periods_s: Floats = np.full(len(sweep), 1 / (self._rate_hz or _UNTIMED_RATE_HZ))
        if sweep.timestamps_s is not None and self._rate_hz is None:
            steps_s = np.diff(sweep.timestamps_s)
            periods_s[:-1] = np.where(steps_s > 0, steps_s, periods_s[:-1])
        # Playing slowly must not make a new pass of a pause.
        return np.minimum(periods_s / self._speed, _LONGEST_PERIOD * PASS_GAP_S)


def _messages(sweep: Sweep, index: int, pixels: Pixels, probe_to_world: Floats) -> list[Message]:
    fields = {"ProbeToReferenceTransformStatus": "OK", PLACED_FIELD: "True", **fields_of(sweep.values, index)}
    messages = [
        Message("IMAGE", "Image_Reference", image_content(pixels, sweep.image_to_world[index]), metadata=fields),
        Message("TRANSFORM", "ProbeToReference", transform_content(probe_to_world), metadata={"TransformStatus": "OK"}),
    ]
    if FORCE_N in sweep.values and math.isfinite(force_n := sweep.values[FORCE_N][index]):
        messages.append(Message("SENSOR", "Force", sensor_content([force_n], NEWTON)))
    return messages


def _numbered_by_pass(source: Sweep | Iterable[Sweep] | Exam) -> list[tuple[int, Sweep]]:
    if isinstance(source, Exam):
        snapshot = source.snapshot.as_recorded
        sweeps = list(zip((segment.pass_id for segment, _, _ in snapshot.runs()), snapshot.sweeps(), strict=True))
    else:
        recordings = [source] if isinstance(source, Sweep) else source
        sweeps = list(enumerate(each for recording in recordings for each in recording.split()))
    if not sweeps:
        raise DareError("There are no frames to replay.")
    return sweeps
