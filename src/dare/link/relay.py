"""A poor connection to try the link on: a TCP relay on loopback with a chosen rate, delay and loss."""

import asyncio
import math
import random
import socket
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from dare.errors import DareError
from dare.link.background import Background, News, together
from dare.live.network import LOOPBACK, Address, AddressLike, Running

_PACKET_BYTES = 1448
_HEADER_BYTES = 52
"""Of IP and TCP, on each packet."""
_BUFFER_S = 2.0
"""How much may queue before the sender has to wait. Modems hold seconds, which is what makes a full link stale."""
_MOST_BUFFER_BYTES = 1 << 24
_AHEAD_S = 0.01
"""The bottleneck works this far ahead, so that it need not wake for every packet."""


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """The same in both directions."""

    mbit_s: float = math.inf
    round_trip_s: float = 0.0
    loss: float = 0.0
    """The share of packets lost. Each holds up all behind it for the round trip that TCP takes to send it again."""
    cut: bool = False
    """Nothing passes, and neither end is told."""

    def __post_init__(self) -> None:
        if not (self.mbit_s > 0 and 0 <= self.round_trip_s < math.inf and 0 <= self.loss < 1):
            raise DareError(f"A link needs a rate above 0, a finite delay and a loss below 1, not {self}.")


class Relay(Running):
    """Passes each connection to `address` on to `target`, under `conditions`, which may be set at any time."""

    def __init__(self, target: AddressLike, conditions: Conditions, *, seed: int = 0) -> None:
        self.conditions = conditions
        self._target, self._random = Address.parse(target), random.Random(seed)
        self._connections: set[asyncio.Task[None]] = set()
        listening = socket.create_server((LOOPBACK, 0))
        self.address = Address(*listening.getsockname())
        self._background = Background("relay", self._serve(listening))

    def hang_up(self) -> None:
        """End the connections, as a change of network does. After a rise in delay, that is the quickest recovery."""
        self._background.call(lambda: [task.cancel() for task in self._connections])

    def close(self) -> None:
        self._background.close()

    async def _serve(self, listening: socket.socket) -> None:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._connections.add(task := asyncio.create_task(self._pass_on(reader, writer)))
            task.add_done_callback(self._connections.discard)

        server = await asyncio.start_server(accept, sock=listening)
        try:
            await asyncio.Event().wait()
        finally:
            server.close()

    async def _pass_on(self, near_reader: asyncio.StreamReader, near_writer: asyncio.StreamWriter) -> None:
        writers = [near_writer]
        try:
            with suppress(OSError):
                far_reader, far_writer = await asyncio.open_connection(*self._target)
                writers.append(far_writer)
                await together(
                    _Direction(self, self._random).carry(near_reader, far_writer),
                    _Direction(self, self._random).carry(far_reader, near_writer),
                )
        finally:
            for writer in writers:
                writer.close()


class _Direction:
    """A queue before a bottleneck, and then the long way to the other end. An empty packet ends the stream."""

    def __init__(self, relay: Relay, chance: random.Random) -> None:
        self._relay, self._chance = relay, chance
        self._queue: deque[tuple[float, bytes]] = deque()
        """(when it was queued, packet)"""
        self._free_s = 0.0
        """When the bottleneck can take the next packet."""
        self._on_the_way: deque[tuple[float, bytes]] = deque()
        """(when it arrives, packet)"""
        self._news = News()

    async def carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await together(self._enqueue(reader), self._squeeze(), self._deliver(writer))

    async def _enqueue(self, reader: asyncio.StreamReader) -> None:
        def wait_s() -> float:
            room = min(self._relay.conditions.mbit_s * 1e6 / 8 * _BUFFER_S, _MOST_BUFFER_BYTES) / _PACKET_BYTES
            return math.inf if len(self._queue) > room else 0

        with suppress(OSError):
            while data := await reader.read(1 << 16):
                now_s = time.monotonic()
                self._queue.extend((now_s, data[at : at + _PACKET_BYTES]) for at in range(0, len(data), _PACKET_BYTES))
                self._news.announce()
                await self._news.until(wait_s)
        self._queue.append((time.monotonic(), b""))
        self._news.announce()
        await asyncio.Event().wait()

    async def _squeeze(self) -> None:
        while True:
            await self._news.until(lambda: self._free_s - time.monotonic() if self._queue else math.inf)
            while self._relay.conditions.cut:
                await asyncio.sleep(_AHEAD_S)
                self._free_s = time.monotonic()
            conditions = self._relay.conditions
            while self._queue and self._free_s < time.monotonic() + _AHEAD_S:
                queued_s, packet = self._queue.popleft()
                self._free_s = max(self._free_s, queued_s) + (len(packet) + _HEADER_BYTES) * 8e-6 / conditions.mbit_s
                trips = 1.5 if self._chance.random() < conditions.loss else 0.5
                self._on_the_way.append((self._free_s + trips * conditions.round_trip_s, packet))
            self._news.announce()

    async def _deliver(self, writer: asyncio.StreamWriter) -> None:
        def wait_s() -> float:
            return self._on_the_way[0][0] - time.monotonic() if self._on_the_way else math.inf

        while True:
            await self._news.until(wait_s)
            packets = []
            while wait_s() <= 0:
                packets.append(self._on_the_way.popleft()[1])
            writer.write(b"".join(packets))
            await writer.drain()
            if not packets[-1]:
                return
