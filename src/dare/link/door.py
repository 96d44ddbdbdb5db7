"""Listening for the patient's site, and turning everyone else away."""

import asyncio
import socket
from collections.abc import Callable
from pathlib import Path

from dare.errors import DareError
from dare.link.background import Work
from dare.link.invitation import Invitation
from dare.link.messages import FROM_SITE, SILENCE_S, Channel, FromSite, why_ended
from dare.live.network import Address, Complaints, listening_socket, log
from dare.output import PathLike

_MOST_HANDSHAKES = 64
"""Beyond these, the oldest is dropped. So callers who say nothing cannot keep the site out."""
_EVERY_INTERFACE = ("0.0.0.0", "::")


class Door:
    """Listens from the moment it is made. It keeps the invitation at `path` while that is valid, or writes one."""

    def __init__(self, path: PathLike, listen: Address, valid_for_h: float) -> None:
        kept = Invitation.read(path) if Path(path).exists() else None
        if kept and kept.expired:
            log.warning("The invitation %s expired on %s. The site needs the new one.", path, kept.expiry)
            kept = None
        port = kept.address.port if kept and not listen.port else listen.port
        self._socket = listening_socket(listen.host, port, "Choose another port in --listen.")
        try:
            self.address = Address(*self._socket.getsockname()[:2])
            dial = Address(socket.gethostname() if listen.host in _EVERY_INTERFACE else listen.host, self.address.port)
            self.invitation = kept or Invitation.write(path, dial, valid_for_h)
            self._tls = self.invitation.tls(server=True)
        except (DareError, OSError):
            self._socket.close()
            raise
        if self.invitation.address != dial:
            log.warning("The invitation names %s, so the site needs --to %s.", self.invitation.address, dial)
        self._complain = Complaints(self.address)

    async def serve(self, talk: Callable[[Channel[FromSite], Address], Work]) -> None:
        """Run `talk` for each caller that has the invitation."""
        loop = asyncio.get_running_loop()
        handshakes: dict[socket.socket, asyncio.Task[None]] = {}

        async def admit(caller: socket.socket, peer: Address) -> None:
            reader = asyncio.StreamReader()
            try:
                caller.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                transport, protocol = await loop.connect_accepted_socket(
                    lambda: asyncio.StreamReaderProtocol(reader), caller, ssl=self._tls, ssl_handshake_timeout=SILENCE_S
                )
            except OSError as error:
                if not isinstance(error, ConnectionError):  # The site hangs up its spare attempts.
                    self._complain(f"turned away a caller from {peer.host}: {why_ended(error)}")
                return
            finally:
                handshakes.pop(caller, None)
            channel = Channel(reader, asyncio.StreamWriter(transport, protocol, reader, loop), FROM_SITE)
            try:
                await talk(channel, peer)
            finally:
                channel.close()

        with self._socket:
            self._socket.setblocking(False)
            async with asyncio.TaskGroup() as callers:
                while True:
                    try:
                        caller, peer = await loop.sock_accept(self._socket)
                    except OSError:  # The caller has gone already, or no file can be opened just now.
                        await asyncio.sleep(0.05)
                        continue
                    handshakes[caller] = callers.create_task(admit(caller, Address(*peer[:2])))
                    await asyncio.sleep(0)  # Lets the handshake take charge of its socket, and the link go on.
                    if len(handshakes) > _MOST_HANDSHAKES:
                        handshakes.pop(next(iter(handshakes))).cancel()
