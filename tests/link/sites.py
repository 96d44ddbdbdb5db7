"""Two ends of a link, and frames to send over it."""

import socket
import threading
from contextlib import suppress
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter

import dare
from dare.link import Conditions, LinkReceiver, LinkSender, Relay
from dare.store.exam import Exam
from tests.live.peers import IMAGE_TO_PROBE, eventually, probe_at, time_at

SHAPE = (75, 101)
MASK = np.ones(SHAPE, bool)
MASK[:9], MASK[-20:, :30] = False, False


@cache
def _sheet():
    noise = gaussian_filter(np.random.default_rng(0).standard_normal((600, 600)), 1.2)
    return np.clip(120 + 45 * noise / noise.std(), 1, 255).astype(np.uint8)


def speckle_at(step, shape=SHAPE):
    top, left = step * 37 % 400, step * 53 % 400
    return _sheet()[top : top + shape[0], left : left + shape[1]].copy()


def pose_at(step):
    return probe_at(step) @ IMAGE_TO_PROBE


def frame(step, pixels=None, mask=MASK, **more):
    pixels = speckle_at(step) if pixels is None else pixels
    return dare.Sweep([pixels], [pose_at(step)], [time_at(step)], mask, **more)


def error_of(pixels, truth):
    return np.abs(pixels.astype(int) - truth).mean()


class Sites:
    def __init__(self, stack, invitation, conditions=None, *, steer=False, on_pose=None, exam=None):
        self.exam, self.site_exam, self.shown = exam or Exam(), Exam(), []
        self.receiver = stack.enter_context(
            LinkReceiver(invitation, self.exam, listen="127.0.0.1:0", steer=steer, on_frame=self.shown.append)
        )
        self.tap = stack.enter_context(Tap(self.receiver.address))
        self.relay = stack.enter_context(Relay(self.tap.address, conditions or Conditions()))
        self.sender = stack.enter_context(
            LinkSender(invitation, self.site_exam, to=self.relay.address, on_pose=on_pose)
        )
        eventually(lambda: self.receiver.status.connected)

    def send_one_by_one(self, frames):
        """Each goes as the live image."""
        for each in frames:
            self.sender.send(each)
            pose = each.image_to_world[0]
            eventually(lambda: self.shown and np.array_equal(self.shown[-1].image_to_world, pose))  # noqa: B023

    def received(self):
        eventually(lambda: self.sender.delivered)
        self.exam.settle(now=True)
        return self.exam.snapshot.as_recorded


class Tap:
    """Passes connections on, and keeps every byte that crosses."""

    def __init__(self, target):
        self._socket, self._target = socket.create_server(("127.0.0.1", 0)), target
        self.address, self.captured = self._socket.getsockname(), bytearray()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._socket.accept()[0], socket.create_connection(self._target)
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink):
        with source, suppress(OSError):
            try:
                while data := source.recv(1 << 16):
                    self.captured += data
                    sink.sendall(data)
            finally:
                sink.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
