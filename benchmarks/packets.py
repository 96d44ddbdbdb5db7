"""A link that really drops packets, so that the kernel's TCP reacts as it would between two sites. Linux, as root.

All of it happens in a network namespace of its own, which has no way out. Packets for FAR go to a TUN device. They are
queued, delayed or dropped, and handed back with their two addresses swapped, which leaves their checksums valid. So a
program that dials FAR reaches one that listens on NEAR.
"""

import fcntl
import heapq
import itertools
import os
import random
import select
import struct
import subprocess
import sys
import threading
import time

from dare.live.network import Address, Running

NEAR, FAR = "10.77.0.1", "10.77.0.2"
INSIDE = "DARE_BENCHMARK_NAMESPACE"
_TUNSETIFF, _TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
_BUFFER_S = 2.0


def run_in_namespace(module):
    """Run this command again, in a new namespace."""
    name = f"dare-link-{os.getpid()}"
    subprocess.run(["ip", "netns", "add", name], check=True)
    try:
        command = ["ip", "netns", "exec", name, sys.executable, "-m", module, *sys.argv[1:]]
        return subprocess.run(command, env={**os.environ, INSIDE: name}).returncode
    finally:
        subprocess.run(["ip", "netns", "delete", name], check=True)


class Wire(Running):
    """The device. `PacketLink`s share it."""

    def __init__(self):
        assert os.environ.get(INSIDE), "only inside run_in_namespace"
        self.links = {}
        self._device = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(self._device, _TUNSETIFF, struct.pack("16sH", b"far", _TUN_WITHOUT_HEADER))
        for line in ("link set lo up", f"address add {NEAR} peer {FAR} dev far", "link set far up"):
            subprocess.run(["ip", *line.split()], check=True)
        self._closing = False
        self._thread = threading.Thread(target=self._carry)
        self._thread.start()

    def _carry(self):
        on_the_way, order = [], itertools.count()
        while not self._closing:
            while on_the_way and on_the_way[0][0] <= time.monotonic():
                os.write(self._device, heapq.heappop(on_the_way)[2])
            wait_s = min(0.1, on_the_way[0][0] - time.monotonic()) if on_the_way else 0.1
            if select.select([self._device], [], [], max(wait_s, 0))[0]:
                packet = os.read(self._device, 1 << 16)
                ports = struct.unpack_from(">HH", packet, 20)
                link = packet[0] == 0x45 and (self.links.get(ports[0]) or self.links.get(ports[1]))
                if link and (due_s := link.due_s(len(packet), ports[0] == link.address.port)):
                    swapped = packet[:12] + packet[16:20] + packet[12:16] + packet[20:]
                    heapq.heappush(on_the_way, (due_s, next(order), swapped))

    def close(self):
        self._closing = True
        self._thread.join()
        os.close(self._device)


class PacketLink(Running):
    """Like `dare.link.Relay`, for a `target` that listens on NEAR."""

    def __init__(self, wire, target, conditions):
        self.conditions, self.address = conditions, Address(FAR, target[1])
        self._free_s, self._chance = [0.0, 0.0], random.Random(0)
        wire.links[self.address.port] = self

    def due_s(self, size, direction):
        """When a packet arrives, or None if it never does."""
        now_s, conditions = time.monotonic(), self.conditions
        if conditions.cut or self._free_s[direction] > now_s + _BUFFER_S:
            return None
        self._free_s[direction] = max(self._free_s[direction], now_s) + size * 8e-6 / conditions.mbit_s
        return (
            None if self._chance.random() < conditions.loss else self._free_s[direction] + conditions.round_trip_s / 2
        )

    def close(self):
        pass
