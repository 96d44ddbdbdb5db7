"""The pixels of an exam, behind one interface whether they lie in memory or in a file."""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO

import numpy as np

from dare.arrays import Array, Mask, Pixels, Shape
from dare.errors import DareError
from dare.store.growing import Growing
from dare.store.pages import SLACK_BYTES, Pages


class PixelFile:
    """A file that several threads read, and one appends to, by offset."""

    def __init__(self, file: FileIO) -> None:
        self.file = file
        self._lock = threading.Lock()
        weakref.finalize(self, file.close)

    def read_into(self, buffer: Pixels, offset: int) -> None:
        if hasattr(os, "preadv"):  # Forked processes share the file's position, and no lock.
            count = os.preadv(self.file.fileno(), [buffer.data], offset)
        else:
            with self._lock:
                self.file.seek(offset)
                count = self.file.readinto(buffer.data)
        if count != buffer.size:
            raise DareError(f"{self.file.name} was truncated while it was open.")

    def write(self, data: bytes | memoryview, offset: int) -> None:
        rest = memoryview(data).cast("B")
        with self._lock:
            self.file.seek(offset)
            while rest:
                rest = rest[self.file.write(rest) :]


class FrameStore:
    """Frames by id. New ones stay in memory while the allowance lasts, and then go to a temporary file."""

    def __init__(self, allowance_bytes: int) -> None:
        self._allowance_bytes = allowance_bytes
        self._homes: list[Pixels | PixelFile] = []
        self._home_of, self._offset, self._size, self._address = (Growing(np.int64) for _ in range(4))
        self._kept_bytes = self._spilled_bytes = 0
        self._spill: PixelFile | None = None
        self._pages = Pages(allowance_bytes, self.sizes, _allocate, self.fill)

    @property
    def nbytes(self) -> int:
        """Host memory in use."""
        return self._kept_bytes + self._pages.nbytes

    @property
    def batch_bytes(self) -> float:
        """The most that `holding` should be asked for at once."""
        return (
            self._pages.batch_bytes
            if any(isinstance(home, PixelFile) for home in self._homes[:1] + self._homes[-1:])
            else np.inf
        )

    def sizes(self) -> Array:
        return self._size.items

    def keep(self, frames: Pixels, mask: Mask | None) -> Array:
        """Store a copy of frames, zero where masked, and return their ids."""
        if self._spill is None and self._kept_bytes + frames.size <= 0.75 * self._allowance_bytes:
            self._pages.limit(self._allowance_bytes - self._kept_bytes - frames.size - SLACK_BYTES)
            block, address = _allocate(frames.size + SLACK_BYTES)
            copy_masked(frames, mask, block[: frames.size].reshape(frames.shape))
            self._kept_bytes += len(block)
            return self._register(block, 0, len(frames), frames[0].size, address)
        try:
            self._spill = self._spill or PixelFile(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
            self._spill.write(copy_masked(frames, mask).data, self._spilled_bytes)
        except OSError as error:
            raise DareError(
                f"These frames exceed the memory budget, and {tempfile.gettempdir()} cannot take them: "
                f"{error.strerror}.\nWrite the exam to a disk with room, using `dare reconstruct`, and load that."
            ) from error
        self._spilled_bytes += frames.size
        return self.refer(self._spill, self._spilled_bytes - frames.size, len(frames), frames[0].size)

    def refer(self, file: PixelFile, offset: int, count: int, size: int) -> Array:
        """Give ids to `count` frames of `size` bytes that lie end to end in a file."""
        return self._register(file, offset, count, size, 0)

    def _register(self, home: Pixels | PixelFile, offset: int, count: int, size: int, address: int) -> Array:
        if not self._homes or self._homes[-1] is not home:
            self._homes.append(home)
        offsets = offset + size * np.arange(count)
        self._home_of.extend(np.full(count, len(self._homes) - 1))
        self._offset.extend(offsets)
        self._address.extend(address + offsets if address else np.zeros(count))
        total = len(self._size.extend(np.full(count, size)))
        return np.arange(total - count, total, dtype=np.int32)

    def _stretches(self, ids: Array) -> Iterator[tuple[Pixels | PixelFile, int, int]]:
        """(home, offset, bytes) for each run of these frames that lies end to end."""
        homes, starts = self._home_of.items[ids], self._offset.items[ids]
        ends = starts + self._size.items[ids]
        breaks = (np.flatnonzero((homes[1:] != homes[:-1]) | (starts[1:] != ends[:-1])) + 1).tolist()
        for first, stop in zip([0, *breaks], [*breaks, len(ids)], strict=True):
            yield self._homes[homes[first]], int(starts[first]), int(ends[stop - 1] - starts[first])

    def fill(self, buffer: Pixels, ids: Array) -> None:
        """Write frames end to end into a flat buffer."""
        for home, offset, size in self._stretches(ids):
            if isinstance(home, PixelFile):
                home.read_into(buffer[:size], offset)
            else:
                buffer[:size] = home[offset : offset + size]
            buffer = buffer[size:]

    def pieces(self, ids: Array) -> Iterator[Pixels]:
        """The bytes of frames, end to end, in as few flat arrays as they lie in."""
        for home, offset, size in self._stretches(ids):
            if isinstance(home, PixelFile):
                piece = np.empty(size, np.uint8)
                home.read_into(piece, offset)
                yield piece
            else:
                yield home[offset : offset + size]

    def read(self, ids: Array, shape: Shape) -> Pixels:
        """Frames of one shape as a contiguous array, with no copy where they already lie so."""
        total = len(ids) * shape[0] * shape[1]
        home, offset, size = next(self._stretches(ids))
        if size == total and not isinstance(home, PixelFile):
            return home[offset : offset + size].reshape(-1, *shape)
        frames = np.empty(total + SLACK_BYTES, np.uint8)[:total]
        self.fill(frames, ids)
        return frames.reshape(-1, *shape)

    @contextmanager
    def holding(self, ids: Array, load: bool = True) -> Iterator[Array]:
        """Yield the addresses of frames, which stay in place until the block ends. Without `load`, some may be 0."""
        addresses = self._address.items[ids]
        if addresses.all():
            yield addresses
        else:
            on_disk = addresses == 0
            with self._pages.holding(ids[on_disk], load) as addresses[on_disk]:
                yield addresses


def copy_masked(frames: Pixels, mask: Mask | None, out: Pixels | None = None) -> Pixels:
    """A contiguous copy of frames that is zero outside the mask."""
    copy = np.empty(frames.shape, np.uint8) if out is None else out
    if mask is None:
        np.copyto(copy, frames)
    else:
        np.multiply(frames, mask.view(np.uint8), out=copy)
    return copy


def _allocate(size: int) -> tuple[Pixels, int]:
    block = np.empty(size, np.uint8)
    return block, block.ctypes.data
