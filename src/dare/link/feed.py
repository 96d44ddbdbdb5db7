"""What the site sends over one connection, and when.

The live image goes first, and is always the newest frame. What room is left goes to a lossless frame if the probe
rests, and otherwise to the backlog. Those two go in short pieces, between live frames.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable

import numpy as np

from dare.geometry import checked_probe_pose
from dare.link.background import News, together
from dare.link.messages import (
    MAX_SENTENCE,
    VERSION,
    Channel,
    CodedFrame,
    FromSite,
    HandPose,
    Hello,
    Likeness,
    LinkFault,
    LinkStatus,
    Padding,
    Piece,
    Receipt,
    Refusal,
    ToSite,
    Welcome,
    pack,
    pack_matrix,
    unpack_pose,
)
from dare.link.outbox import Outbox
from dare.link.pacing import BEAT_S, PADDING_BYTES, Pacer
from dare.link.quality import FOR_EXAM, QuantizerChoice, loss_at, quality_at
from dare.link.resting import RestWatch
from dare.link.steering import OnPose, PoseGate, RemotePose
from dare.link.video import LOSSLESS, Framing, VideoEncoder, grey_of
from dare.live.shown import ShownFrame

_LIVE_SHARE, _SHARE_AT_REST = 0.88, 0.4
"""Of the rate: as a rule, and while the picture is calm, so that lossless frames cross quickly."""
_OVERDUE_S, _OVERDUE_SLOWING = 0.12, 3
"""While receipts are this late, only live frames are sent, and this many times fewer."""
_RESENT_TRIPS = 1.3
"""A lost packet holds receipts up by about a round trip. If they take longer than this, the link has stalled."""
_LIVE_CREDIT_S = 0.07
"""Room that the live image did not use stays its own for this long."""
_LIVE_QUEUE_S, _PIECE_QUEUE_S = 0.04, 0.008
"""How much may lie ahead of each when it is sent."""
_PIECE_S, _LEAST_PIECE_BYTES = 0.015, 1200
_MOST_UNSTORED = 64
"""The backlog waits while the other end's disk is behind by this many frames."""
_METER_S = 2.0


class Meter:
    """The recent rate of something."""

    def __init__(self) -> None:
        self._events: deque[tuple[float, float]] = deque()

    def add(self, amount: float = 1) -> None:
        self._events.append((time.monotonic(), amount))

    @property
    def per_s(self) -> float:
        while self._events and self._events[0][0] < time.monotonic() - _METER_S:
            self._events.popleft()
        return sum(amount for _, amount in self._events) / _METER_S


class Feed:
    """`problem` says what is wrong at the site, if anything. With no `on_pose`, the site does not ask for steering."""

    def __init__(
        self, channel: Channel[ToSite], outbox: Outbox, on_pose: OnPose | None, problem: Callable[[], str | None]
    ) -> None:
        self.status = LinkStatus()
        self._channel, self._outbox, self._problem = channel, outbox, problem
        self._gate = on_pose and PoseGate(on_pose)
        self._pacer, self._rest, self._quantizers, self._news = Pacer(), RestWatch(), QuantizerChoice(), News()
        self._live_video, self._pieced_video = VideoEncoder(), VideoEncoder()
        self._bytes, self._frames = Meter(), Meter()
        self._newest: ShownFrame | None = None
        self._newest_sent = True
        self._period_s = 1 / 30
        self._live_free_s = -math.inf
        self._quality = 0.0
        self._steering = False
        self._unstored = 0
        self._sent = self._answered = self._needed_answers = 0
        """Counts of messages. The last is how many must be answered for every frame taken so far to have arrived."""
        self._piecing = False
        self._marked: object = None
        """The revision of the exam whose marks were last sent."""

    @property
    def delivered(self) -> bool:
        """Whether the other end's exam has every frame."""
        arrived = self._answered >= self._needed_answers and not self._piecing
        owing = self._outbox.backlog or self.status.backlog or self._marked is not self._outbox.revision
        return arrived and not (owing or self._unstored)

    def show(self, frame: ShownFrame) -> None:
        if self._newest:
            self._period_s += 0.1 * (min(max(frame.as_of_s - self._newest.as_of_s, 1e-3), 0.2) - self._period_s)
        self._newest, self._newest_sent = frame, False
        self._rest.see(frame, time.monotonic())
        self._news.announce()

    async def greet(self) -> None:
        """Agree with the other end on what it lacks."""
        hello = Hello(version=VERSION, steering=self._gate is not None, runs=self._outbox.runs)
        self._send(hello)
        self._send(Padding(data=bytes(PADDING_BYTES)))
        while self._pacer.unanswered:
            answer = await self._channel.receive()
            if isinstance(answer, Refusal):
                raise ConnectionRefusedError(answer.reason)
            if isinstance(answer, Welcome):
                self._outbox.reconcile(hello.runs, answer.losses)
                self._steering = answer.steering and hello.steering
            else:
                self._hear(answer)
        self._pacer.free_s = time.monotonic()

    async def run(self) -> None:
        gates = [self._gate.run()] if self._gate else []
        await together(self._listen(), self._beat(), self._send_frames(), *gates)

    async def _send_frames(self) -> None:
        for index in self._outbox.missing_ends():
            await self._send_in_pieces(self._coded_for_exam(index))
        await together(self._send_live(), self._send_pieces())

    def _send(self, message: FromSite) -> int:
        size = self._channel.send(message)
        self._pacer.sent(size, time.monotonic())
        self._bytes.add(size)
        self._sent += 1
        return size

    async def _listen(self) -> None:
        while True:
            self._hear(await self._channel.receive())

    def _hear(self, message: ToSite) -> None:
        clocks = self._pacer.clocks
        if isinstance(message, Receipt) and self._pacer.unanswered:
            self._pacer.answered(message.arrived_s, time.monotonic())
            self._answered, self._unstored = self._answered + 1, message.unstored
            self._news.announce()
        elif isinstance(message, HandPose) and self._gate and self._steering:
            pose = RemotePose(unpack_pose(message.probe_to_world, checked_probe_pose), message.held_s - clocks.offset_s)
            self._gate.offer(pose, clocks.round_trip_s / 2)
        else:
            raise LinkFault(f"it sent a {type(message).__name__} out of turn")

    async def _beat(self) -> None:
        while True:
            self._outbox.grow()  # A frame that was shown early is stored with no further word.
            problem, was_owing = self._problem(), self.status.backlog > 0
            self.status = LinkStatus(
                connected=True,
                mbit_s=self._bytes.per_s * 8e-6,
                frames_per_s=self._frames.per_s,
                round_trip_s=self._pacer.clocks.round_trip_s,
                quality=self._quality,
                backlog=self._outbox.backlog,
                steering=self._steering,
                problem=problem and problem[:MAX_SENTENCE],
            )
            self._send(self.status)
            if was_owing:  # The other end must hear that nothing is owed, before this one may leave.
                self._needed_answers = self._sent
            await asyncio.sleep(BEAT_S)

    def _live_wait_s(self) -> float:
        now_s = time.monotonic()
        stalled = self._pacer.overdue_s(now_s) > _OVERDUE_S + _RESENT_TRIPS * self._pacer.clocks.round_trip_s
        if self._newest_sent or stalled:
            return math.inf
        return max(self._live_free_s, self._pacer.free_s - _LIVE_QUEUE_S) - now_s

    async def _send_live(self) -> None:
        while True:
            await self._news.until(self._live_wait_s)
            assert self._newest
            frame, likeness, self._newest_sent = self._newest, self._rest.likeness, True
            now_s, area_px = time.monotonic(), math.prod(frame.pixels.shape[:2])
            share = _SHARE_AT_REST if self._rest.is_calm else _LIVE_SHARE
            slowing = _OVERDUE_SLOWING if self._pacer.overdue_s(now_s) > _OVERDUE_S else 1
            bytes_per_s = share * self._pacer.bytes_per_s
            quantizer = self._quantizers.choose(bytes_per_s, 1 / self._period_s, area_px)
            size = self._send(self._coded(frame, self._live_video, quantizer, likeness))
            self._needed_answers = self._sent
            self._quantizers.learn(size, area_px)
            self._live_free_s = max(self._live_free_s, now_s - _LIVE_CREDIT_S) + slowing * size / bytes_per_s
            self._quality = quality_at(quantizer if likeness == Likeness.DIFFERENT else LOSSLESS)
            self._frames.add()

    def _coded(self, frame: ShownFrame, video: VideoEncoder, quantizer: int, likeness: Likeness) -> CodedFrame:
        """A frame to be shown. It joins the exam too, unless that has Doppler colour taken out of it."""
        place = None
        if frame.stored_at is not None:
            stored = self._outbox.frame(frame.stored_at)
            if np.array_equal(grey_of(frame.pixels), stored.pixels):
                place = stored.place
                self._outbox.sent(frame.stored_at, loss_at(quantizer))
        rows, columns = frame.pixels.shape[:2]
        framing = Framing(shape=(rows, columns), mask=frame.mask, probe=frame.probe)
        layout, data = video.encode(frame.pixels, framing, quantizer)
        return CodedFrame(
            layout=layout,
            quantizer=quantizer,
            colour=frame.pixels.ndim == 3,
            data=data,
            image_to_world=None if frame.image_to_world is None else pack_matrix(frame.image_to_world),
            place=place,
            captured_s=frame.as_of_s + self._pacer.clocks.offset_s,
            problem=frame.problem and frame.problem[:MAX_SENTENCE],
            likeness=likeness,
        )

    def _next_needed(self) -> int | None:
        if self._unstored > _MOST_UNSTORED:
            return None
        return self._outbox.next_needed(None if self._newest_sent or not self._newest else self._newest.stored_at)

    def _piece_wait_s(self) -> float:
        now_s = time.monotonic()
        return math.inf if self._pacer.overdue_s(now_s) > _OVERDUE_S else self._pacer.free_s - _PIECE_QUEUE_S - now_s

    async def _send_pieces(self) -> None:
        def wait_s() -> float:
            idle = self._next_needed() is None and self._marked is self._outbox.revision
            return max(self._rest.wait_s(time.monotonic()) if idle else 0, self._piece_wait_s())

        while True:
            await self._news.until(wait_s)
            if self._marked is not self._outbox.revision:
                self._marked = self._outbox.revision
                for marks in self._outbox.marks():
                    self._send(marks)
                self._needed_answers = self._sent
            elif self._newest and self._rest.wait_s(began_s := time.monotonic()) <= 0:
                frame = self._newest
                await self._send_in_pieces(self._coded(frame, self._pieced_video, LOSSLESS, Likeness.DIFFERENT))
                self._rest.sent(frame, began_s, time.monotonic())
                # It is a live frame that tells the other end to show the lossless one.
                self._newest_sent = False
                self._news.announce()
            elif (index := self._next_needed()) is not None:
                await self._send_in_pieces(self._coded_for_exam(index))

    def _coded_for_exam(self, index: int) -> CodedFrame:
        stored = self._outbox.frame(index)
        self._outbox.sent(index, loss_at(FOR_EXAM))
        layout, data = self._pieced_video.encode(stored.pixels, stored.framing, FOR_EXAM)
        return CodedFrame(
            layout=layout,
            quantizer=FOR_EXAM,
            colour=False,
            data=data,
            image_to_world=pack_matrix(stored.image_to_world),
            place=stored.place,
            captured_s=None,
        )

    async def _send_in_pieces(self, coded: CodedFrame) -> None:
        unsent, self._piecing = memoryview(pack(coded)), True
        while unsent:
            await self._news.until(self._piece_wait_s)
            size = max(_LEAST_PIECE_BYTES, int(_PIECE_S * self._pacer.bytes_per_s))
            piece, unsent = unsent[:size], unsent[size:]
            self._send(Piece(data=bytes(piece), last=not unsent))
        self._needed_answers, self._piecing = self._sent, False
