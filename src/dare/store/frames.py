"""The pixels of an exam, behind one interface whether they lie in memory or in a file."""

import copy
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike

from dare.arrays import Array, Mask, Pixels, Shape
from dare.errors import DareError
from dare.store.growing import Growing
from dare.store.pages import SLACK_BYTES, Pages
from dare.store.pixel_file import NO_CHECKSUM, PixelFile


class _Places:
    """Where each frame lies, by id. A frame's home is a block of memory or a file, and homes are numbered."""

    def __init__(self) -> None:
        self.home, self.offset, self.size, self.address = (Growing(np.int64) for _ in range(4))
        self.files: dict[int, PixelFile] = {}
        self.homes = 0
        self._checksum, self._checked_ns = Growing(np.int64), Growing(np.int64)

    def sizes(self) -> Array:
        return self.size.items

    def new_home(self) -> int:
        self.homes += 1
        return self.homes - 1

    def add(self, home: int, offset: int, count: int, size: int, address: int, checksums: ArrayLike) -> Array:
        offsets = offset + size * np.arange(count)
        self.home.extend(np.full(count, home))
        self.offset.extend(offsets)
        self.address.extend(address + offsets if address else np.zeros(count))
        self._checksum.extend(np.full(count, checksums))
        self._checked_ns.extend(np.full(count, -1))
        total = len(self.size.extend(np.full(count, size)))
        return np.arange(total - count, total, dtype=np.int32)

    def stretches(self, ids: Array) -> Iterator[tuple[Array, int, int, int]]:
        """(ids, home, offset, bytes) for each run of these frames that lies end to end."""
        homes, starts = self.home.items[ids], self.offset.items[ids]
        ends = starts + self.size.items[ids]
        breaks = (np.flatnonzero((homes[1:] != homes[:-1]) | (starts[1:] != ends[:-1])) + 1).tolist()
        for first, stop in zip([0, *breaks], [*breaks, len(ids)], strict=True):
            yield ids[first:stop], int(homes[first]), int(starts[first]), int(ends[stop - 1] - starts[first])

    def read_into(self, buffer: Pixels, ids: Array) -> None:
        """Read frames that lie in files. Each is checked when first read, and again if its file has changed since."""
        for run, home, offset, size in self.stretches(ids):
            file = self.files[home]
            file.read_into(buffer[:size], offset)
            changed_ns = file.changed_ns()
            if len(due := run[self._checked_ns.items[run] != changed_ns]):
                offsets = self.offset.items[due]
                spans = zip((offsets - offset).tolist(), self.size.items[due].tolist(), strict=True)
                file.check([buffer[at : at + length] for at, length in spans], offsets, self._checksum.items[due])
                self._checked_ns.items[due] = changed_ns
            buffer = buffer[size:]


class FrameStore:
    """Frames by id. New ones stay in memory while the allowance lasts, and then go to a temporary file."""

    def __init__(self, allowance_bytes: int) -> None:
        self._allowance_bytes = allowance_bytes
        self._places = _Places()
        self._blocks: dict[int, Pixels] = {}
        self._kept_bytes = self._spilled_bytes = 0
        self._spill: PixelFile | None = None
        # The pages must not refer to the store, or its memory would wait for the garbage collector.
        self._pages = Pages(allowance_bytes, self._places.sizes, _allocate, self._places.read_into)

    @property
    def nbytes(self) -> int:
        """Host memory in use."""
        return self._kept_bytes + self._pages.nbytes

    @property
    def batch_bytes(self) -> float:
        """The most that `holding` should be asked for at once."""
        return self._pages.batch_bytes if self._places.files else np.inf

    def sizes(self) -> Array:
        return self._places.sizes()

    def keep(self, frames: Pixels, mask: Mask | None) -> Array:
        """Store a copy of frames, zero where masked, and return their ids."""
        if self._kept_bytes + frames.size <= 0.75 * self._allowance_bytes:
            self._pages.limit(self._allowance_bytes - self._kept_bytes - frames.size - SLACK_BYTES)
            block, address = _allocate(frames.size + SLACK_BYTES)
            copy_masked(frames, mask, block[: frames.size].reshape(frames.shape))
            self._kept_bytes += len(block)
            self._blocks[home := self._places.new_home()] = block
            return self._places.add(home, 0, len(frames), frames[0].size, address, NO_CHECKSUM)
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

    def refer(self, file: PixelFile, offset: int, count: int, size: int, checksums: ArrayLike = NO_CHECKSUM) -> Array:
        """Give ids to `count` frames of `size` bytes that lie end to end in a file."""
        files = self._places.files
        home = next((home for home, known in files.items() if known is file), None)
        if home is None:
            files[home := self._places.new_home()] = file
        return self._places.add(home, offset, count, size, 0, checksums)

    def keeping(self, ids: Array) -> "FrameStore":
        """A successor that holds only these frames, under the same ids.

        A reslice may still be reading the others, so their memory goes with the last snapshot that has this store.
        """
        successor, homes = copy.copy(self), set(self._places.home.items[ids].tolist())
        successor._blocks = {home: block for home, block in self._blocks.items() if home in homes}
        successor._kept_bytes = sum(map(len, successor._blocks.values()))
        self._pages.keep_only(ids)
        self._pages.limit(self._allowance_bytes - successor._kept_bytes)
        return successor

    def pieces(self, ids: Array) -> Iterator[Pixels]:
        """The bytes of frames, end to end, in as few flat arrays as they lie in."""
        for run, home, offset, size in self._places.stretches(ids):
            if home in self._blocks:
                yield self._blocks[home][offset : offset + size]
            else:
                self._places.read_into(piece := np.empty(size, np.uint8), run)
                yield piece

    def read(self, ids: Array, shape: Shape) -> Pixels:
        """Frames of one shape as a contiguous array, with no copy where they already lie so."""
        total = len(ids) * shape[0] * shape[1]
        _, home, offset, size = next(self._places.stretches(ids))
        if size == total and home in self._blocks:
            return self._blocks[home][offset : offset + size].reshape(-1, *shape)
        frames = rest = np.empty(total + SLACK_BYTES, np.uint8)[:total]
        for run, home, offset, size in self._places.stretches(ids):
            if home in self._blocks:
                rest[:size] = self._blocks[home][offset : offset + size]
            else:
                self._places.read_into(rest, run)
            rest = rest[size:]
        return frames.reshape(-1, *shape)

    @contextmanager
    def holding(self, ids: Array, load: bool = True) -> Iterator[Array]:
        """Yield the addresses of frames, which stay in place until the block ends. Without `load`, some may be 0."""
        addresses = self._places.address.items[ids]
        if addresses.all():
            yield addresses
        else:
            on_disk = addresses == 0
            with self._pages.holding(ids[on_disk], load) as addresses[on_disk]:
                yield addresses


def copy_masked(frames: Pixels, mask: Mask | None, out: Pixels | None = None) -> Pixels:
    """A contiguous copy of frames that is zero outside the mask."""
    masked = np.empty(frames.shape, np.uint8) if out is None else out
    if mask is None:
        np.copyto(masked, frames)
    else:
        np.multiply(frames, mask.view(np.uint8), out=masked)
    return masked


def _allocate(size: int) -> tuple[Pixels, int]:
    block = np.empty(size, np.uint8)
    return block, block.ctypes.data
