"""The sonographer's end of the link. It writes the invitation, and waits for the site to dial."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace
from numpy.typing import ArrayLike

from dare.geometry import checked_probe_pose
from dare.link.background import Background, News, together
from dare.link.door import Door
from dare.link.inbox import Inbox
from dare.link.intake import Intake
from dare.link.invitation import VALID_FOR_H
from dare.link.messages import (
    VERSION,
    Channel,
    CodedFrame,
    FromSite,
    HandPose,
    Hello,
    LinkFault,
    LinkStatus,
    Marks,
    Piece,
    Receipt,
    Refusal,
    Welcome,
    pack_matrix,
    why_ended,
)
from dare.live.growth import Grower
from dare.live.network import LOOPBACK, Address, AddressLike, Complaints, Running, log
from dare.live.shown import ShownFrame
from dare.output import PathLike
from dare.store.exam import Exam
from dare.volume import Volume

DEFAULT_LISTEN = Address(LOOPBACK, 18950)
_ALIVE_S = 1.5
"""A site that has spoken within this time is still there, and is not displaced by another."""
_POSE_EVERY_S = 0.01


@dataclass(eq=False)
class _Caller:
    channel: Channel[FromSite]
    run_name: str
    heard_s: float


class LinkReceiver(Running):
    """Stores the site's frames `into` an exam, or into a volume, which then grows and calls `on_growth`.

    A valid invitation at that path is kept, so that the site carries on after a restart. Otherwise one is written.
    Port 0 takes the invitation's port, or any free one. `on_frame` is called with each live image, and must be quick.
    With `steer`, poses given to `steer` go to a site that asks for them.
    """

    def __init__(
        self,
        invitation: PathLike,
        into: Exam | Volume,
        *,
        listen: AddressLike = DEFAULT_LISTEN,
        valid_for_h: float = VALID_FOR_H,
        steer: bool = False,
        on_frame: Callable[[ShownFrame], None] = lambda _: None,
        on_growth: Callable[[], None] = lambda: None,
    ) -> None:
        door = Door(invitation, Address.parse(listen, any_port=True), valid_for_h)
        self.address, self.invitation = door.address, door.invitation
        self.status = LinkStatus()
        self.connections = 0
        self._steer, self._on_frame = steer, on_frame
        self._grower = Grower(into, on_growth) if isinstance(into, Volume) else None
        exam = into.exam if isinstance(into, Volume) else into
        self._inbox = Inbox(exam, self._grower.wake if self._grower else on_growth)
        self._caller: _Caller | None = None
        self._pose: HandPose | None = None
        self._news = News()
        self._complain = Complaints(self.address)
        self._background = Background("link", door.serve(self._talk))

    @property
    def recorded(self) -> int:
        """How many frames are new to the exam."""
        return self._inbox.recorded

    @property
    def hung_up(self) -> bool:
        """Whether a site has been linked, and none is now."""
        return self.connections > 0 and self._caller is None

    @property
    def error(self) -> Exception | None:
        """What stopped the recording, such as a full disk. The live image goes on. `close` raises it."""
        return self._background.error or self._inbox.error or (self._grower.error if self._grower else None)

    def describe(self) -> str:
        """How the link fares, in a line."""
        problem = self.error or self.status.problem
        return f"{self.status}; {self.recorded} recorded" + (f". {problem}".replace("\n", " ") if problem else "")

    def steer(self, probe_to_world: ArrayLike) -> None:
        """Say where the probe is held now. Say it ten times a second or more: silence stops the steering."""
        if self.status.steering:
            matrix = pack_matrix(checked_probe_pose(probe_to_world))
            self._pose = HandPose(probe_to_world=matrix, held_s=time.monotonic())
            self._background.call(self._news.announce)

    def close(self) -> None:
        """Store every frame that has arrived, and stop."""
        self._background.close()
        self._inbox.close()
        if self._grower:
            self._grower.close()
        if self.error:
            raise self.error

    async def _talk(self, channel: Channel[FromSite], peer: Address) -> None:
        caller = None
        try:
            hello = await channel.receive()
            if not isinstance(hello, Hello):
                raise LinkFault("it did not greet")
            if reason := self._reason_to_refuse(hello):
                self._complain(f"refused {peer.host}: {reason}")
                channel.send(Refusal(reason=reason))
                while True:  # Hanging up first could discard the reason.
                    await channel.receive()
            caller = self._welcome(channel, hello)
            log.info("Linked to the site at %s.", peer.host)
            await together(self._listen(caller, hello), self._send_poses(channel))
        except (OSError, LinkFault) as error:
            if isinstance(error, LinkFault) or (caller and caller is self._caller):
                self._complain(f"the link to {peer.host} ended: {why_ended(error)}")
        finally:
            if caller is self._caller:
                self._caller, self.status = None, LinkStatus(backlog=self.status.backlog)

    def _reason_to_refuse(self, hello: Hello) -> str | None:
        if hello.version != VERSION:
            return f"the site speaks version {hello.version} of the link, and the sonographer version {VERSION}"
        present = self._caller
        if present and present.run_name != hello.runs[-1].name and time.monotonic() < present.heard_s + _ALIVE_S:
            return "another site is linked with this invitation"
        return None

    def _welcome(self, channel: Channel[FromSite], hello: Hello) -> _Caller:
        arrived_s, losses = time.monotonic(), self._inbox.losses(hello.runs)
        if self._caller:
            self._caller.channel.close()
        steering = self._steer and hello.steering
        channel.send(Receipt(arrived_s=arrived_s, unstored=self._inbox.unstored))
        channel.send(Welcome(steering=steering, losses=losses))
        self._caller, self._pose = _Caller(channel, hello.runs[-1].name, arrived_s), None
        self.status = LinkStatus(backlog=self.status.backlog)
        self.connections += 1
        return self._caller

    async def _listen(self, caller: _Caller, hello: Hello) -> None:
        intake = Intake(hello.runs, self._on_frame)
        while True:
            message = await caller.channel.receive()
            caller.heard_s = time.monotonic()
            if isinstance(message, LinkStatus):
                self.status = replace(message, steering=self._steer and hello.steering)
            elif isinstance(message, Marks):
                self._inbox.mark(*intake.marks(message))
            elif isinstance(message, CodedFrame | Piece) and (for_exam := intake.take(message)):
                while not (self._inbox.error or self._inbox.has_room(for_exam[0])):
                    await asyncio.sleep(0.01)
                self._inbox.put(*for_exam)
            caller.channel.send(Receipt(arrived_s=caller.heard_s, unstored=self._inbox.unstored))

    async def _send_poses(self, channel: Channel[FromSite]) -> None:
        while True:
            await self._news.until(lambda: 0 if self._pose else math.inf)
            pose, self._pose = self._pose, None
            assert pose
            channel.send(pose)
            await asyncio.sleep(_POSE_EVERY_S)
