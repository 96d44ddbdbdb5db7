"""A file of frames that is read by offset, and notices when its bytes are no longer those that were written."""

import os
import threading
import weakref
from io import FileIO

import numpy as np
from isal import isal_zlib

from dare.arrays import Array, Pixels
from dare.errors import DareError

NO_CHECKSUM = -1
"""Frames of format 1, and those in a temporary file, have none."""
_LANDMARKS, _LANDMARK_BYTES = 64, 1024


def checksum_of(data: bytes | Array) -> int:
    """CRC-32 as zlib has it, from a faster library."""
    return isal_zlib.crc32(data if isinstance(data, bytes) else data.data)


class PixelFile:
    """A file that several threads read, and one appends to, by offset."""

    def __init__(self, file: FileIO) -> None:
        self.file = file
        self._lock = threading.Lock()
        self._landmarks: dict[int, bytes] = {}
        weakref.finalize(self, file.close)

    def read_into(self, buffer: Pixels, offset: int) -> None:
        try:
            count = self._read(buffer, offset)
        except OSError as error:
            raise DareError(f"Cannot read {self.file.name}: {error.strerror}.") from error
        if count != buffer.size:
            raise DareError(f"{self.file.name} was truncated while it was open.")

    def bytes_at(self, offset: int, count: int) -> bytes:
        """Fewer than `count` where the file ends."""
        buffer = np.empty(count, np.uint8)
        return buffer[: self._read(buffer, offset)].tobytes()

    def write(self, data: bytes | memoryview, offset: int) -> None:
        rest = memoryview(data).cast("B")
        with self._lock:
            self.file.seek(offset)
            while rest:
                rest = rest[self.file.write(rest) :]

    def changed_ns(self) -> int:
        """A stamp that moves whenever anyone writes to the file. `cp -p` sets the modification time back."""
        status = os.fstat(self.file.fileno())
        return status.st_mtime_ns ^ (status.st_ctime_ns >> 1)

    def take_landmarks(self, start: int, stop: int) -> None:
        """Remember samples of bytes that have no checksum, so that `check` can tell this file from another."""
        offsets = np.linspace(start, stop, _LANDMARKS, endpoint=False).astype(int).tolist()
        self._landmarks = {offset: self.bytes_at(offset, min(_LANDMARK_BYTES, stop - offset)) for offset in offsets}

    def check(self, frames: list[Pixels], offsets: Array, checksums: Array) -> None:
        """Refuse frames, just read from `offsets`, that are not what was written there."""
        if NO_CHECKSUM in checksums and any(self.bytes_at(at, len(was)) != was for at, was in self._landmarks.items()):
            raise DareError(f"{self.file.name} was written over while it was open.\nOpen it again.")
        for frame, offset, checksum in zip(frames, offsets.tolist(), checksums.tolist(), strict=True):
            if checksum != NO_CHECKSUM and checksum_of(frame) != checksum:
                raise DareError(
                    f"The frame at byte {offset:,} of {self.file.name} is damaged, or the file was written over while "
                    "it was open.\nOpen it again. Failing that, copy it again or rebuild it from the recording."
                )

    def _read(self, buffer: Pixels, offset: int) -> int:
        if hasattr(os, "preadv"):  # Forked processes share the file's position, and no lock.
            return os.preadv(self.file.fileno(), [buffer.data], offset)
        with self._lock:
            self.file.seek(offset)
            return self.file.readinto(buffer.data)
