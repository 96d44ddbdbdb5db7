"""The `.dare` file: a header, then records that are only ever appended. docs/exam-format.md has the layout."""

import os
import struct
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from io import FileIO
from pathlib import Path

from dare.errors import DareError

MAGIC = b"\x89DARE\r\n\x1a"
FORMAT_VERSION = 2

_HEADER = struct.Struct("<8sIxxxxQ")  # magic, version, bytes known to be on disk
_RECORD = struct.Struct("<4sIQ")  # kind, bytes of description, bytes of pixels
_CHECKSUM = struct.Struct("<I")
_MAX_DESCRIPTION_BYTES = 1 << 28
HEADER_BYTES = _HEADER.size


class LostFile(DareError):
    """The file that was being recorded to is gone. The message says what became of its frames."""


@dataclass(frozen=True, slots=True)
class FileRecord:
    kind: bytes
    description: bytes
    pixels_at: int
    pixel_bytes: int
    promised: bool
    """Whether the header vouches that it reached the disk. If not, a power cut may have left its pixels unwritten."""

    @property
    def end(self) -> int:
        return self.pixels_at + self.pixel_bytes


def read_records(file: FileIO) -> Iterator[FileRecord]:
    """Every whole record. One that a kill or a full disk cut short ends the exam; other damage is an error."""
    file.seek(0)
    header = file.read(HEADER_BYTES)
    if len(header) < HEADER_BYTES or not header.startswith(MAGIC):
        raise DareError(f"{file.name} is not a DARE exam, or is truncated.\nMake an exam with `dare reconstruct`.")
    _, version, promised = _HEADER.unpack(header)
    if not 1 <= version <= FORMAT_VERSION:
        raise DareError(
            f"{file.name} has format version {version}, and this DARE reads 1 to {FORMAT_VERSION}. Upgrade DARE."
        )
    size = os.fstat(file.fileno()).st_size
    if size < promised:
        raise DareError(
            f"{file.name} is truncated: it should have {promised:,} bytes, and has {size:,}. Copy it again."
        )
    offset = HEADER_BYTES
    while record := _read_record(file, offset, size, promised):
        yield record
        offset = record.end
    if offset < promised:
        raise DareError(f"{file.name} is damaged at byte {offset:,}. Copy it again, or rebuild it from the recording.")


def _read_record(file: FileIO, offset: int, size: int, promised: int) -> FileRecord | None:
    file.seek(offset)
    head = file.read(_RECORD.size)
    if len(head) < _RECORD.size:
        return None
    kind, description_bytes, pixel_bytes = _RECORD.unpack(head)
    pixels_at = offset + _RECORD.size + description_bytes + _CHECKSUM.size
    if description_bytes > _MAX_DESCRIPTION_BYTES or pixels_at + pixel_bytes > size:
        return None
    description = file.read(description_bytes)
    whole = file.read(_CHECKSUM.size) == _CHECKSUM.pack(zlib.crc32(head + description))
    return FileRecord(kind, description, pixels_at, pixel_bytes, offset < promised) if whole else None


def header_for(length: int) -> bytes:
    return _HEADER.pack(MAGIC, FORMAT_VERSION, length)


def head_of(kind: bytes, description: bytes, pixel_bytes: int) -> bytes:
    """All of a record but its pixels."""
    head = _RECORD.pack(kind, len(description), pixel_bytes) + description
    return head + _CHECKSUM.pack(zlib.crc32(head))


def claim(path: Path) -> FileIO:
    """Open an existing file as its only writer. The claim ends when the file is closed, or the process dies."""
    file = FileIO(path, "r+")
    try:
        if sys.platform == "win32":
            import msvcrt

            # Windows locks bar readers too, so the locked byte lies beyond any exam.
            file.seek(1 << 60)
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError) as error:
        file.close()
        raise DareError(f"Another program is writing to {path}.\nStop that one, or choose another name.") from error
    return file


def start_file(path: Path) -> None:
    with path.open("xb") as file:
        file.write(header_for(HEADER_BYTES))
