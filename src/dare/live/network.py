"""OpenIGTLink over TCP: one connection, a client that reconnects, and a listener. Each runs on plain threads."""

import logging
import math
import socket
import threading
import time
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Self

from dare.errors import DareError
from dare.live.codec import BadMessage, BadStream, Message, encode, read_message
from dare.live.contents import START_TRACKING, STATUS_OK

log = logging.getLogger("dare.live")

LOOPBACK = "127.0.0.1"
MAX_CLIENTS = 32
_RETRY_S = 0.25
_CONNECT_TIMEOUT_S = 2.0
_DRAIN_S = 2.0
_REPEAT_AFTER_S = 10.0
_ROUTINE_KINDS = frozenset({"STATUS", "GET_STATUS", "CLIENTINFO", "STT_TDATA", "STP_TDATA", "RTS_TDATA"})
_TCP_OPTIONS = {
    "TCP_NODELAY": 1,
    # A sender waits for the network rather than queueing images that would be stale on arrival.
    "TCP_NOTSENT_LOWAT": 1 << 16,
    # A pulled cable ends the connection in about ten seconds.
    "TCP_KEEPIDLE": 4,
    "TCP_KEEPINTVL": 1,
    "TCP_KEEPCNT": 6,
}


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @classmethod
    def parse(cls, address: "AddressLike", *, any_port: bool = False) -> "Address":
        """With `any_port`, the port may be 0, as for listening on whichever is free."""
        host, port = address.strip().rpartition(":")[::2] if isinstance(address, str) else address
        if not (host and str(port).isdecimal() and (0 if any_port else 1) <= int(port) < 1 << 16) or "/" in host:
            raise DareError(f"{address!r} is not an address. Give HOST:PORT, such as localhost:18944.")
        return cls(host.strip("[]"), int(port))


AddressLike = str | tuple[str, int]


class Running:
    """Something that works in the background from its creation until `close`, or the end of its `with` block."""

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def spawn(name: str, work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, name=f"dare-{name}", daemon=True)
    thread.start()
    return thread


class Complaints:
    """Logs what is wrong with a peer. A fault that comes a thousand times a second is logged every ten seconds."""

    def __init__(self, peer: object) -> None:
        self._peer = peer
        self._quiet_until: dict[str, float] = {}

    def __call__(self, text: str, *, once: bool = False) -> None:
        now, topic = time.monotonic(), "".join(filter(str.isalpha, text))
        if now >= self._quiet_until.get(topic, 0):
            if len(self._quiet_until) > 256:
                self._quiet_until.clear()
            self._quiet_until[topic] = math.inf if once else now + _REPEAT_AFTER_S
            log.warning("%s: %s.", self._peer, text)


class Connection:
    def __init__(self, connected: socket.socket, peer: Address) -> None:
        self.peer = peer
        self.complain = Complaints(peer)
        self.version = 1
        """The header version to send: 1, which every library reads, until the peer has sent 2."""
        self.on_drop: Callable[[], None] = lambda: None
        """Called for each message that is dropped as damaged."""
        self._socket = connected
        self._sending = threading.Lock()
        connected.settimeout(None)
        for name, value in _TCP_OPTIONS.items():
            with suppress(AttributeError, OSError):  # not every system has them all
                connected.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        with suppress(OSError):
            connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._ending = False

    def messages(self, wanted: Container[str], unused: Container[str] = ()) -> Iterator[Message]:
        """The `wanted` messages, until the connection ends. Other types are logged, unless known to be `unused`."""
        with self._socket.makefile("rb", 1 << 16) as stream:
            while True:
                try:
                    message = read_message(stream, wanted)
                except BadMessage as error:
                    self.drop(error)
                    continue
                except (BadStream, OSError) as error:
                    if not self._ending:
                        self.complain(f"closed, because {error}" if isinstance(error, BadStream) else f"{error}")
                    self.end()
                    return
                if message is None:
                    return
                self.version = max(self.version, message.version)
                if not message.has_crc:
                    self.complain("leaves the CRC at 0, so its messages are taken unchecked", once=True)
                if message.kind in wanted:
                    yield message
                elif message.kind not in _ROUTINE_KINDS and message.kind not in unused:
                    self.complain(f"skipping messages of the unknown or unused type {message.kind!r}", once=True)

    def drop(self, error: BadMessage) -> None:
        self.on_drop()
        self.complain(f"dropped a message: {error}")

    def send(self, *messages: Message) -> bool:
        """Wait until the network has taken the messages. False if the peer has gone."""
        data = b"".join(encode(replace(m, version=max(m.version, self.version))) for m in messages)
        try:
            with self._sending:
                self._socket.sendall(data)
        except OSError:
            return False
        return True

    def end(self, how: int = socket.SHUT_RDWR) -> None:
        """Wake whichever threads wait on this connection."""
        self._ending = True
        with suppress(OSError):
            self._socket.shutdown(how)

    def close(self) -> None:
        self.end()
        self._socket.close()


class Client(Running):
    """Connects to a server such as PlusServer, and calls `talk` on its own thread for each connection made."""

    def __init__(self, address: AddressLike, talk: Callable[[Connection], None], *, reconnect: bool = True) -> None:
        self.address = Address.parse(address)
        self.connection: Connection | None = None
        self._talk, self._reconnect = talk, reconnect
        self._closing = threading.Event()
        self._lock = threading.Lock()
        self._thread = spawn("client", self._run)

    def _run(self) -> None:
        complain = Complaints(self.address)
        while not self._closing.is_set():
            try:
                connected = socket.create_connection(self.address, _CONNECT_TIMEOUT_S)
            except (OSError, UnicodeError) as error:
                complain(f"cannot connect ({getattr(error, 'strerror', None) or error}); still trying")
            else:
                self._use(Connection(connected, self.address))
                if not self._reconnect:
                    return
            self._closing.wait(_RETRY_S)

    def _use(self, connection: Connection) -> None:
        try:
            with self._lock:
                if self._closing.is_set():
                    return
                self.connection = connection
            log.info("Connected to %s.", self.address)
            # PlusServer sends TDATA only when asked, and statuses only once it has seen version 2, as from Slicer.
            connection.send(
                Message("STT_TDATA", "DARE", START_TRACKING), Message("STATUS", "DARE", STATUS_OK, version=2)
            )
            self._talk(connection)
            if self._reconnect and not self._closing.is_set():
                log.warning("%s: the connection ended; reconnecting.", self.address)
        finally:
            self.connection = None
            connection.close()

    def close(self) -> None:
        """Stop, once what has already arrived has been read."""
        with self._lock:
            self._closing.set()
            connection = self.connection
        if connection:
            connection.end(socket.SHUT_RD)
            self._thread.join(_DRAIN_S)
            connection.end()
            self._thread.join()


def listening_socket(host: str, port: int, advice: str) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host or LOOPBACK, port), family=family)
    except (OSError, OverflowError, TypeError) as error:
        reason = (getattr(error, "strerror", None) or str(error)).partition(" (")[0].rstrip(".")
        raise DareError(f"Cannot listen on {Address(host, port)}: {reason}.\n{advice}") from error


class Listener(Running):
    """Accepts clients, and calls `talk` for each on a thread of its own. Port 0 takes any free port."""

    def __init__(self, host: str, port: int, talk: Callable[[Connection], None]) -> None:
        self._socket = listening_socket(host, port, "Choose another --port; 0 takes any free one.")
        self._socket.settimeout(_RETRY_S)
        self.address = Address(*self._socket.getsockname()[:2])
        self._talk = talk
        self._clients: dict[Connection, threading.Thread] = {}
        self._closing = threading.Event()
        self._thread = spawn("listener", self._accept)

    @property
    def clients(self) -> int:
        return sum(thread.is_alive() for thread in list(self._clients.values()))

    def _accept(self) -> None:
        while not self._closing.is_set():
            try:
                accepted, peer = self._socket.accept()
            except OSError:
                continue
            connection = Connection(accepted, Address(*peer[:2]))
            self._clients = {client: thread for client, thread in self._clients.items() if thread.is_alive()}
            if len(self._clients) < MAX_CLIENTS:
                self._clients[connection] = spawn("peer", self._use, connection)
            else:
                connection.complain(f"refused, as {MAX_CLIENTS} clients are connected already")
                connection.close()

    def _use(self, connection: Connection) -> None:
        log.info("%s connected.", connection.peer)
        try:
            self._talk(connection)
        finally:
            connection.close()
            log.info("%s left.", connection.peer)

    def close(self) -> None:
        self._closing.set()
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._socket.close()
        for connection, thread in self._clients.items():
            connection.end()
            thread.join()
