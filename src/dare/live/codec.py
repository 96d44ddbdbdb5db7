"""OpenIGTLink framing, header versions 1 and 2. What lies inside a message is in `contents`."""

import struct
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from fastcrc import crc64

from dare.errors import DareError

MAX_BODY_BYTES = 1 << 28
MAX_SMALL_BODY_BYTES = 1 << 20
"""For a message that is read and holds no image."""
NAME_BYTES = 20
IMAGE_KINDS = frozenset({"IMAGE", "TRACKEDFRAME"})

_HEADER = struct.Struct(">H12s20sQQQ")  # version, type, device name, time, body size, CRC
_EXTENSION = struct.Struct(">HHII")  # its own size, metadata index size, metadata size, message id
_COUNT = struct.Struct(">H")
_ENTRY = struct.Struct(">HHI")  # key size, encoding, value size
_ASCII, _UTF8 = 3, 106
_TICKS_PER_S = 1 << 32
_SKIP_BYTES = 1 << 16


class BadMessage(DareError):
    """One message is unusable. The stream is still in step, so the next can be read."""


class BadStream(DareError):
    """Nothing more can be read from this peer."""


class Stream(Protocol):
    def read(self, size: int, /) -> bytes:
        """`size` bytes, or fewer only at the end."""


@dataclass(frozen=True, slots=True)
class Message:
    kind: str
    name: str = ""
    content: bytes | memoryview = b""
    timestamp_s: float = 0.0
    """Seconds since 1970 by the sender's clock, or 0 if it gave none."""
    metadata: Mapping[str, str] = field(default_factory=dict)
    version: int = 1
    """Of the header. Only version 2 carries metadata."""
    has_crc: bool = True
    """False if the sender left the CRC at 0, so that nothing could be checked."""


def encode(message: Message) -> bytes:
    body = [message.content] if message.version == 1 else _extended(message)
    crc = 0
    for part in body:
        crc = crc64.ecma_182(part, crc)
    ticks = round(message.timestamp_s * _TICKS_PER_S) % (1 << 64)
    size = sum(map(len, body))
    return b"".join(
        [_HEADER.pack(message.version, message.kind.encode(), message.name.encode(), ticks, size, crc), *body]
    )


def _extended(message: Message) -> list[bytes | memoryview]:
    pairs = [(key.encode(), value.encode()) for key, value in message.metadata.items()]
    entries = (_ENTRY.pack(len(key), _ASCII if value.isascii() else _UTF8, len(value)) for key, value in pairs)
    index = _COUNT.pack(len(pairs)) + b"".join(entries)
    texts = b"".join(key + value for key, value in pairs)
    return [_EXTENSION.pack(_EXTENSION.size, len(index), len(texts), 0), message.content, index, texts]


def read_message(stream: Stream, wanted: Container[str] | None = None) -> Message | None:
    """The next message, or None if the stream ends between two.

    A message whose type is not `wanted` comes without its content, which is never held in memory.
    """
    header = stream.read(_HEADER.size)
    if not header:
        return None
    version, raw_kind, raw_name, ticks, size, crc = _HEADER.unpack(_whole(header, _HEADER.size))
    kind, name = text_of(raw_kind), text_of(raw_name)
    skipped = wanted is not None and kind not in wanted
    if size > (limit := MAX_BODY_BYTES if skipped or kind in IMAGE_KINDS else MAX_SMALL_BODY_BYTES):
        raise BadStream(
            f"a message claims a body size of {size:,} bytes, and the limit is {limit:,} (is this OpenIGTLink?)"
        )
    if version not in (1, 2):
        _skip(stream, size)
        raise BadMessage(f"{kind!r} has the unknown header version {version}")
    if skipped:
        _skip(stream, size)
        return Message(kind, name, b"", ticks / _TICKS_PER_S, {}, version)
    body = memoryview(_whole(stream.read(size), size))
    if crc and crc64.ecma_182(body) != crc:
        raise BadMessage(f"{kind!r} {name!r} has a bad CRC")
    content, metadata = _split(body, kind) if version == 2 and size else (body, {})
    return Message(kind, name, content, ticks / _TICKS_PER_S, metadata, version, has_crc=bool(crc or not size))


def text_of(padded: bytes) -> str:
    return padded.partition(b"\0")[0].decode(errors="replace")


def _whole(data: bytes, size: int) -> bytes:
    if len(data) < size:
        raise BadStream("the connection was cut in the middle of a message")
    return data


def _skip(stream: Stream, size: int) -> None:
    while step := min(size, _SKIP_BYTES):
        size -= len(_whole(stream.read(step), step))


def _split(body: memoryview, kind: str) -> tuple[memoryview, dict[str, str]]:
    """The content and the metadata of a version 2 body."""
    metadata: dict[str, str] = {}
    try:
        start, index_bytes, text_bytes, _ = _EXTENSION.unpack_from(body)
        end = len(body) - index_bytes - text_bytes
        if not _EXTENSION.size <= start <= end:
            raise ValueError
        index, texts = body[end : end + index_bytes], body[end + index_bytes :]
        for entry in range(_COUNT.unpack_from(index)[0] if index else 0):
            key_bytes, _, value_bytes = _ENTRY.unpack_from(index, _COUNT.size + entry * _ENTRY.size)
            if key_bytes + value_bytes > len(texts):
                raise ValueError
            key, value = texts[:key_bytes], texts[key_bytes : key_bytes + value_bytes]
            metadata[str(key, errors="replace")] = str(value, errors="replace")
            texts = texts[key_bytes + value_bytes :]
    except (struct.error, ValueError) as error:
        raise BadMessage(f"the metadata of {kind!r} does not fit its body") from error
    return body[start:end], metadata
