"""The `.dare` file: a header, then records that are only ever appended. docs/exam-format.md has the layout."""

import base64
import json
import os
import struct
import sys
import threading
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np

from dare.arrays import Floats, Pixels
from dare.errors import DareError
from dare.geometry import checked_shape
from dare.probe import Probe
from dare.store.frames import PixelFile
from dare.store.snapshot import Segment

MAGIC = b"\x89DARE\r\n\x1a"
FORMAT_VERSION = 1
SETTINGS, SEGMENT, FRAMES, DROP = b"SETS", b"SEGM", b"FRMS", b"DROP"

_HEADER = struct.Struct("<8sIxxxxQ")  # magic, version, bytes known to be on disk
_RECORD = struct.Struct("<4sIQ")  # kind, bytes of description, bytes of pixels
_CHECKSUM = struct.Struct("<I")
_MAX_DESCRIPTION_BYTES = 1 << 28
_SYNC_EVERY_S = 0.5


@dataclass(frozen=True, slots=True)
class Record:
    kind: bytes
    description: bytes
    pixels_at: int
    pixel_bytes: int


def read_records(file: FileIO) -> Iterator[Record]:
    """Every whole record. One that a kill or a full disk cut short ends the exam; other damage is an error."""
    file.seek(0)
    header = file.read(_HEADER.size)
    if len(header) < _HEADER.size or not header.startswith(MAGIC):
        raise DareError(f"{file.name} is not a DARE exam, or is truncated.\nMake an exam with `dare reconstruct`.")
    _, version, promised = _HEADER.unpack(header)
    if version != FORMAT_VERSION:
        raise DareError(
            f"{file.name} has format version {version}, and this DARE reads {FORMAT_VERSION}. Upgrade DARE."
        )
    size = os.fstat(file.fileno()).st_size
    if size < promised:
        raise DareError(
            f"{file.name} is truncated: it should have {promised:,} bytes, and has {size:,}. Copy it again."
        )
    offset = _HEADER.size
    while record := _read_record(file, offset, size):
        yield record
        offset = record.pixels_at + record.pixel_bytes
    if offset < promised:
        raise DareError(f"{file.name} is damaged at byte {offset:,}. Copy it again, or rebuild it from the recording.")


def _read_record(file: FileIO, offset: int, size: int) -> Record | None:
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
    return Record(kind, description, pixels_at, pixel_bytes) if whole else None


def describe_segment(segment: Segment) -> bytes:
    mask = None if segment.mask is None else base64.b64encode(np.packbits(segment.mask).data).decode()
    fields = {"pass_id": segment.pass_id, "shape": segment.shape, "probe": asdict(segment.probe), "name": segment.name}
    return describe({**fields, "mask": mask})


def parse_segment(description: bytes) -> Segment:
    fields = json.loads(description)
    rows, columns = shape = checked_shape(fields["shape"])
    mask = None
    if fields["mask"] is not None:
        bits = np.unpackbits(np.frombuffer(base64.b64decode(fields["mask"]), np.uint8))
        mask = bits[: rows * columns].reshape(shape).astype(bool)
    probe = Probe(**fields["probe"])
    return Segment(pass_id=int(fields["pass_id"]), shape=shape, mask=mask, probe=probe, name=str(fields["name"]))


def describe_frames(image_to_world: Floats, timestamps_s: Floats) -> bytes:
    return np.column_stack([image_to_world.reshape(-1, 16), timestamps_s]).astype("<f8").tobytes()


def parse_frames(description: bytes) -> tuple[Floats, Floats]:
    numbers = np.frombuffer(description, "<f8").reshape(-1, 17)
    return numbers[:, :16].reshape(-1, 4, 4), numbers[:, 16]


def describe(fields: dict[str, Any]) -> bytes:
    return json.dumps(fields).encode()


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
        file.write(_HEADER.pack(MAGIC, FORMAT_VERSION, _HEADER.size))


class Writer:
    """Appends records, and has them on the disk within a second without making the caller wait."""

    def __init__(self, claimed: FileIO, end: int = _HEADER.size) -> None:
        claimed.truncate(end)
        self._file = PixelFile(claimed)
        self._end = self._synced = end
        self._failure: OSError | None = None
        self._closing = threading.Event()
        self._syncer = threading.Thread(target=self._keep_syncing, name="dare-sync", daemon=True)
        self._syncer.start()

    def append(self, kind: bytes, description: bytes, pixels: Pixels | None = None) -> int:
        """Write one record and return the offset of its pixels."""
        pixel_bytes = 0 if pixels is None else pixels.size
        head = _RECORD.pack(kind, len(description), pixel_bytes) + description
        head += _CHECKSUM.pack(zlib.crc32(head))
        try:
            if self._failure:
                raise self._failure
            self._file.write(head, self._end)
            if pixels is not None:
                self._file.write(pixels.data, self._end + len(head))
        except BaseException:
            self._file.file.truncate(self._end)
            raise
        self._end += len(head) + pixel_bytes
        return self._end - pixel_bytes

    def _keep_syncing(self) -> None:
        try:
            while not self._closing.wait(_SYNC_EVERY_S):
                self._sync()
        except OSError as error:
            self._failure = error

    def _sync(self) -> None:
        # The header promises only bytes that have reached the disk, so a power cut cannot make it lie.
        if (end := self._end) != self._synced:
            os.fsync(self._file.file.fileno())
            self._file.write(_HEADER.pack(MAGIC, FORMAT_VERSION, end), 0)
            self._synced = end

    def close(self) -> None:
        self._closing.set()
        self._syncer.join()
        with self._file.file:
            self._sync()
