"""The patient's end of the link. It dials out, and dials again whenever the connection breaks."""

import asyncio
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress

from dare.errors import DareError
from dare.link.background import Background
from dare.link.feed import Feed
from dare.link.invitation import Invitation
from dare.link.messages import SILENCE_S, TO_SITE, Channel, LinkFault, LinkStatus, ToSite, why_ended
from dare.link.outbox import Outbox
from dare.link.steering import OnPose
from dare.live.network import Address, AddressLike, Complaints, Running, log
from dare.live.shown import ShownFrame, masked
from dare.output import PathLike
from dare.store.exam import Exam
from dare.sweep import Sweep

_DIAL_EVERY_S = 0.5
_DIAL_TIMEOUT_S = 2 * SILENCE_S


class LinkSender(Running):
    """Sends the live image, and every frame of `exam` that was scanned under this invitation.

    Give it frames with `send`; or record them into the exam as sweeps called `name`, and pass each to `show`. `to`
    replaces the invitation's address. With `on_pose`, it asks for steering.
    """

    def __init__(
        self,
        invitation: PathLike,
        exam: Exam,
        *,
        to: AddressLike | None = None,
        on_pose: OnPose | None = None,
    ) -> None:
        self._invitation = Invitation.read(invitation)
        self._invitation.refuse_expired()
        self._tls = self._invitation.tls(server=False)
        self.address = self._invitation.address if to is None else Address.parse(to)
        self.problem: Callable[[], str | None] = lambda: None
        """Says what is wrong at the site, for the sonographer to read."""
        self._exam, self._on_pose = exam, on_pose
        self._outbox = Outbox(exam, self._invitation.label)
        self.name = self._outbox.name
        self._complain = Complaints(self.address)
        self._feed: Feed | None = None
        self._newest: ShownFrame | None = None
        self._met = False
        self._background = Background("send", self._run())

    @property
    def status(self) -> LinkStatus:
        feed = self._feed
        return feed.status if feed else LinkStatus(backlog=self._outbox.backlog)

    @property
    def error(self) -> Exception | None:
        """What has ended the link for good, such as a wrong invitation."""
        return self._background.error

    @property
    def delivered(self) -> bool:
        """Whether the other end's exam has every frame that was given so far."""

        def question() -> bool:
            self._outbox.grow()
            return self._feed is not None and self._feed.delivered

        return bool(self._background.ask(question))

    def show(self, frame: ShownFrame) -> None:
        """Make this the live image. From one thread at a time."""
        self._background.call(self._show, frame)

    def send(self, frame: Sweep, *, joins: bool = True, continues: bool = True) -> None:
        """Show a sweep of one frame, just taken. If it `joins`, add it to the exam as `Exam.append` does."""
        if len(frame) != 1:
            raise DareError(f"The link is given one frame at a time, not {len(frame)}.")
        as_of_s, stored_at = time.monotonic(), None
        if joins:
            recorded = self._exam.snapshot.as_recorded
            stored_at = len(recorded)
            continues = continues and stored_at > 0 and recorded.segment(-1).name == self.name
            self._exam.append(frame.changed(name=self.name), continues=continues)
        self.show(
            ShownFrame(
                pixels=masked(frame.frames[0], frame.mask),
                mask=frame.mask,
                probe=frame.probe,
                image_to_world=frame.image_to_world[0],
                as_of_s=as_of_s,
                stored_at=stored_at,
            )
        )

    def close(self) -> None:
        """Stop at once. To lose nothing, first wait for `delivered`."""
        self._background.close()

    def _show(self, frame: ShownFrame) -> None:
        if frame.stored_at is not None:
            self._outbox.grow(frame.stored_at + 1)
        self._newest = frame
        if self._feed:
            self._feed.show(frame)

    async def _run(self) -> None:
        while True:
            channel = await self._dial()
            self._outbox.grow()
            feed = Feed(channel, self._outbox, self._on_pose, lambda: self.problem())
            try:
                await feed.greet()
                log.info("Linked to %s.", self.address)
                self._feed, self._met = feed, True
                if self._newest:
                    feed.show(self._newest)
                await feed.run()
            except (OSError, LinkFault) as error:
                self._complain(f"{'link lost' if self._feed else 'no link'}: {why_ended(error)}; dialling again")
            finally:
                self._feed = None
                channel.close()
            await asyncio.sleep(_DIAL_EVERY_S)

    async def _dial(self) -> Channel[ToSite]:
        """Attempts overlap, so that one that went into an outage does not hold up the first after it."""
        attempts: set[asyncio.Task[Channel[ToSite] | None]] = set()
        try:
            while True:
                self._invitation.refuse_expired()
                attempts.add(asyncio.create_task(self._attempt()))
                next_s = time.monotonic() + _DIAL_EVERY_S
                while (wait_s := next_s - time.monotonic()) > 0:
                    if not attempts:
                        await asyncio.sleep(wait_s)
                        continue
                    for done in (await asyncio.wait(attempts, timeout=wait_s, return_when=asyncio.FIRST_COMPLETED))[0]:
                        attempts.remove(done)
                        if channel := done.result():
                            return channel
        finally:
            for attempt in attempts:
                attempt.cancel()
            for spare in await asyncio.gather(*attempts, return_exceptions=True):
                if isinstance(spare, Channel):
                    spare.close()

    async def _attempt(self) -> Channel[ToSite] | None:
        try:
            async with asyncio.timeout(_DIAL_TIMEOUT_S):
                # An empty name keeps the host's name out of the handshake, which is not encrypted.
                streams = await asyncio.open_connection(*self.address, ssl=self._tls, server_hostname="")
        except (OSError, UnicodeError) as error:
            # Once the two ends have met, a wrong answer is more likely a hotel's log-in page than a wrong file.
            if isinstance(error, ssl.SSLCertVerificationError) and not self._met:
                raise DareError(
                    f"{self.address} did not answer for the invitation {self._invitation.path} ({why_ended(error)}).\n"
                    "Ask the sonographer for the file that her program is using now, and check the address."
                ) from None
            self._complain(f"cannot connect ({why_ended(error)}); still trying")
            return None
        # BBR, where it is the system's choice, stops for two round trips every ten seconds to time the empty link.
        with suppress(AttributeError, OSError):
            streams[1].get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"cubic")
        return Channel(*streams, TO_SITE)
