"""What the two ends say to each other inside TLS: MessagePack, each message after its length in four bytes.

The site sends `Hello`, and the sonographer's end answers with `Welcome` or `Refusal`. Every message from the site gets
a `Receipt`, in order, which is how the site measures the link. Times that end in `_s` are by the monotonic clock of
the sonographer's computer, except a frame's own timestamp.
"""

import asyncio
import struct
from collections.abc import Callable
from enum import IntEnum
from typing import Annotated, Generic, TypeVar

import msgspec
import numpy as np
from msgspec import Meta

from dare.arrays import Floats
from dare.errors import DareError

VERSION = 1
MAX_SIDE_PX = 4096
MAX_MESSAGE_BYTES = 1 << 24
MAX_PIECED_BYTES = 1 << 26
"""For a frame that comes in pieces."""
MAX_SITE_FRAMES = 1 << 24
MAX_SENTENCE = 1000
SILENCE_S = 4.0
"""After this long without a byte, a connection is given up. Both ends speak ten times a second."""

_LENGTH = struct.Struct(">I")

Count = Annotated[int, Meta(ge=0, le=MAX_SITE_FRAMES)]
Name = Annotated[str, Meta(max_length=64)]
Side = Annotated[int, Meta(ge=1, le=MAX_SIDE_PX)]
Finite = Annotated[float, Meta(ge=-1e15, le=1e15)]
Matrix = Annotated[bytes, Meta(min_length=128, max_length=128)]
Sentence = Annotated[str, Meta(max_length=MAX_SENTENCE)]


class LinkFault(DareError):
    """The other end broke the protocol. That costs its connection, and nothing else."""


class Loss(IntEnum):
    """How far a copy of a frame falls short. The first three are the exam's values for LOSSY."""

    NONE = 0
    SLIGHT = 1
    ROUGH = 2
    """Good enough for the moment. A better copy follows."""
    MISSING = 3


class Likeness(IntEnum):
    """How a live frame compares with the last lossless one."""

    DIFFERENT = 0
    ALIKE = 1
    """It was taken at the same place, and differs only by noise."""
    IDENTICAL = 2


class _Wire(msgspec.Struct, array_like=True, frozen=True, kw_only=True):
    pass


class Layout(_Wire, frozen=True):
    """What stays the same from frame to frame."""

    shape: tuple[Side, Side]
    mask: bytes | None
    """One bit a pixel, deflated."""
    face_px: tuple[Finite, Finite]
    apex_px: tuple[Finite, Finite] | None
    upward: bool


class Run(_Wire, frozen=True):
    """The frames that one start of the site's program recorded."""

    name: Name
    count: Count


class ExamPlace(_Wire, frozen=True):
    """Where a frame belongs in the exam."""

    run: Count
    """An index into the runs of the `Hello`."""
    pass_number: Count
    number: Count
    """This and the pass are counted from the start of the run."""
    timestamp_s: float
    """The scanner's, or NaN."""
    values: Annotated[dict[Name, float], Meta(max_length=32)]


class CodedFrame(_Wire, frozen=True, tag=1):
    """Sent whole if it is the live image, and otherwise in `Piece`s. Each of the two ways is a video of its own."""

    layout: Layout | None
    """None if it is that of the last frame to go the same way."""
    quantizer: Annotated[int, Meta(ge=0, le=63)]
    """VP9's, or 0 for a lossless frame."""
    colour: bool
    data: bytes
    image_to_world: Matrix | None
    place: ExamPlace | None
    """None if this copy does not join the exam."""
    captured_s: Finite | None
    """None if it is only for the exam."""
    problem: Sentence | None = None
    likeness: Likeness = Likeness.DIFFERENT


class Piece(_Wire, frozen=True, tag=2):
    """Part of a frame that is not urgent, short enough for the live image not to wait behind it."""

    data: bytes
    last: bool


class Hello(_Wire, frozen=True, tag=3):
    version: int
    steering: bool
    runs: Annotated[list[Run], Meta(min_length=1)]
    """What the site holds. The last is the run that is going on."""


class Padding(_Wire, frozen=True, tag=4):
    """Timed, to find the link's rate before the first frame."""

    data: bytes


class LinkStatus(_Wire, frozen=True, tag=5):
    """How the link fares. The site measures it, and sends it ten times a second."""

    connected: bool = False
    mbit_s: Finite = 0.0
    """What is being sent."""
    frames_per_s: Finite = 0.0
    """Of the live image."""
    round_trip_s: Finite | None = None
    quality: Annotated[float, Meta(ge=0, le=1)] = 0.0
    """Of the live image: 1 is lossless, and 0 the coarsest that the codec has."""
    backlog: Count = 0
    """Frames that the exam still lacks, or has only roughly."""
    steering: bool = False
    """Whether both ends have asked for poses to go back."""
    problem: Sentence | None = None
    """What is wrong at the site."""

    def __str__(self) -> str:
        if not self.connected:
            return f"not connected, backlog {self.backlog} frames"
        return (
            f"{self.frames_per_s:.0f} frames/s, {self.mbit_s:.2f} Mbit/s, round trip {self.round_trip_s or 0:.2f} s, "
            f"quality {self.quality:.0%}, backlog {self.backlog} frames"
        )


class Marks(_Wire, frozen=True, tag=10):
    """Which frames of a run are unusable. A frozen picture is known only after its first frames have crossed."""

    run: Count
    count: Count
    codes: bytes
    """Each frame's value for UNUSABLE, deflated."""


class Welcome(_Wire, frozen=True, tag=6):
    steering: bool
    losses: bytes
    """The `Loss` of each frame that the `Hello` lists, deflated."""


class Refusal(_Wire, frozen=True, tag=7):
    reason: Sentence


class Receipt(_Wire, frozen=True, tag=8):
    arrived_s: Finite
    unstored: Count
    """Frames that have arrived and are not yet in the exam."""


class HandPose(_Wire, frozen=True, tag=9):
    probe_to_world: Matrix
    held_s: Finite


FromSite = Hello | Padding | LinkStatus | CodedFrame | Piece | Marks
ToSite = Welcome | Refusal | Receipt | HandPose
Incoming = TypeVar("Incoming")


def pack_matrix(matrix: Floats) -> bytes:
    return np.asarray(matrix, "<f8").tobytes()


def unpack_pose(data: bytes, checked: Callable[[Floats], Floats]) -> Floats:
    try:
        return checked(np.frombuffer(data, "<f8").reshape(4, 4))
    except DareError as error:
        raise LinkFault(f"it sent an impossible pose ({error})") from error


def pack(message: FromSite | ToSite) -> bytes:
    return msgspec.msgpack.encode(message)


def unpack(data: bytes | bytearray, decoder: "msgspec.msgpack.Decoder[Incoming]") -> Incoming:
    try:
        return decoder.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise LinkFault(f"it sent a malformed message ({error})") from error


FROM_SITE: "msgspec.msgpack.Decoder[FromSite]" = msgspec.msgpack.Decoder(FromSite)
TO_SITE: "msgspec.msgpack.Decoder[ToSite]" = msgspec.msgpack.Decoder(ToSite)
PIECED = msgspec.msgpack.Decoder(CodedFrame)


class Channel(Generic[Incoming]):
    """One connection, as messages. Sending never waits: the site's pacer is what keeps the queue short."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, decoder: "msgspec.msgpack.Decoder[Incoming]"
    ) -> None:
        self._reader, self._writer, self._decoder = reader, writer, decoder

    def send(self, message: FromSite | ToSite) -> int:
        """Returns the size in bytes."""
        data = pack(message)
        if self._writer.is_closing():
            raise ConnectionResetError("the connection ended")
        if self._writer.transport.get_write_buffer_size() > MAX_MESSAGE_BYTES:
            raise LinkFault("it does not read what it is sent")
        self._writer.write(_LENGTH.pack(len(data)) + data)
        return _LENGTH.size + len(data)

    async def receive(self) -> Incoming:
        (size,) = _LENGTH.unpack(await self._read(_LENGTH.size))
        if size > MAX_MESSAGE_BYTES:
            raise LinkFault(f"it sent a message of {size:,} bytes, and the limit is {MAX_MESSAGE_BYTES:,}")
        return unpack(await self._read(size), self._decoder)

    async def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            async with asyncio.timeout(SILENCE_S):
                more = await self._reader.read(size - len(data))
            if not more:
                raise ConnectionResetError("the other end hung up")
            data += more
        return data

    def close(self) -> None:
        """At once. TLS's own farewell would wait for an end that may be gone."""
        self._writer.transport.abort()


def why_ended(error: BaseException) -> str:
    """For the log."""
    if isinstance(error, TimeoutError):
        return "nothing came in time"
    return getattr(error, "verify_message", None) or getattr(error, "strerror", None) or str(error) or "it hung up"
