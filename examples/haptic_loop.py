"""A haptic device's 1 kHz loop against `dare serve`, with a simulated device and hand.

    dare simulate -o phantom --pressure --force
    dare reconstruct phantom/sweep.igs.mha -o phantom.dare
    dare serve phantom.dare &
    python examples/haptic_loop.py localhost:18944

The loop never waits for the network. It renders the last wall that the server sent, which is a plane and a spring. For
a real device, replace `SimulatedDevice` with its driver. This file uses nothing of DARE, so that it is easy to port.
"""

import socket
import struct
import sys
import threading
import time
from dataclasses import dataclass, field

import numpy as np
from fastcrc import crc64

STEP_S = 0.001
FADE_S = 0.5
"""The force fades in at the start, and out if the server falls silent."""
SILENT_AFTER_S = 0.1
HEADER = struct.Struct(">H12s20sQQQ")  # version, type, name, time, body size, CRC


@dataclass(frozen=True)
class Wall:
    """It pushes once the device's position has passed `origin_mm`."""

    origin_mm: np.ndarray = field(default_factory=lambda: np.zeros(3))
    normal: np.ndarray = field(default_factory=lambda: np.zeros(3))
    stiffness_n_mm: float = 0.0
    max_force_n: float = 0.0

    def force_n(self, position_mm):
        depth_mm = (self.origin_mm - position_mm) @ self.normal
        return min(self.stiffness_n_mm * max(depth_mm, 0.0), self.max_force_n) * self.normal


class Server:
    """Sends poses, and keeps the newest `wall` on a thread of its own."""

    def __init__(self, host, port):
        self.wall, self.heard_s = Wall(), -np.inf
        self.socket = socket.create_connection((host, port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._send(b"STP_IMAGE", b"")  # Another program, such as 3D Slicer, shows the images.
        threading.Thread(target=self._listen, daemon=True).start()

    def send_pose(self, rotation, position_mm):
        self._send(b"TRANSFORM", struct.pack(">12f", *rotation.T.ravel(), *position_mm))

    def _send(self, kind, body):
        self.socket.sendall(HEADER.pack(1, kind, b"Stylus", 0, len(body), crc64.ecma_182(body)) + body)

    def _listen(self):
        stream, plane = self.socket.makefile("rb"), None
        while len(header := stream.read(HEADER.size)) == HEADER.size:
            _, _, name, _, size, _ = HEADER.unpack(header)
            name, body = name.rstrip(b"\0"), stream.read(size)
            if name == b"SkinPlane":
                plane = np.frombuffer(body, ">f4").astype(float).reshape(4, 3)  # x, y, z (the normal) and the origin
            elif name == b"SkinSpring":
                self.wall, self.heard_s = Wall(plane[3], plane[2], *struct.unpack(">10x2d", body)), time.monotonic()


class SimulatedDevice:
    """A light stylus with a little friction, which a springy hand pulls towards where it wants to be."""

    MASS_KG = 0.15
    HAND_N_MM = 0.4
    FRICTION_N_S_MM = 0.006

    def __init__(self):
        self.position_mm, self.velocity_mm_s = self.wanted_mm(0), np.zeros(3)

    @staticmethod
    def wanted_mm(time_s):
        """Over the simulated phantom, whose top is the origin and whose y points down: press, slide and lift."""
        times_s, down_mm, along_mm = (0, 1, 1.5, 2.5, 3, 4), (-6, 5, 5, 5, 5, -6), (-5, -5, -5, 5, 5, 5)
        return np.array([0, np.interp(time_s, times_s, down_mm), np.interp(time_s, times_s, along_mm)])

    def step(self, force_n, time_s):
        pull_n = self.HAND_N_MM * (self.wanted_mm(time_s) - self.position_mm)
        total_n = force_n + pull_n - self.FRICTION_N_S_MM * self.velocity_mm_s
        self.velocity_mm_s = self.velocity_mm_s + 1000 * total_n / self.MASS_KG * STEP_S
        self.position_mm = self.position_mm + self.velocity_mm_s * STEP_S


def main(address="localhost:18944"):
    host, _, port = address.rpartition(":")
    server, device, gain, start_s = Server(host, int(port)), SimulatedDevice(), 0.0, time.monotonic()
    for step in range(4500):
        time.sleep(max(0, start_s + step * STEP_S - time.monotonic()))
        server.send_pose(np.eye(3), device.position_mm)
        answering = time.monotonic() - server.heard_s < SILENT_AFTER_S
        gain = min(max(gain + (STEP_S if answering else -STEP_S) / FADE_S, 0.0), 1.0)
        force_n = gain * server.wall.force_n(device.position_mm)
        device.step(force_n, step * STEP_S)
        if step % 250 == 0:
            print(f"{step * STEP_S:4.2f} s  {device.position_mm[1]:5.2f} mm down  {np.linalg.norm(force_n):4.2f} N")


if __name__ == "__main__":
    main(*sys.argv[1:])
