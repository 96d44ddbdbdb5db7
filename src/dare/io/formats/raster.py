"""What MetaImage and NRRD share: a text header, then one block of numbers that may be deflated."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
from isal import isal_zlib

from dare.arrays import Array, Floats
from dare.errors import DareError
from dare.io.frames import PIECE_BYTES, pieces
from dare.io.limits import MAX_DEFLATE_RATIO, MAX_TEXT_BYTES, readable
from dare.memory import describe_bytes, require_memory

ZLIB, GZIP = 15, 31
"""How zlib names the two wrappers of a deflated stream."""
_INFLATE_FAULT = cast(type[Exception], isal_zlib.error)
_READ_BYTES = 1 << 20
_MAX_LINE_BYTES = 1 << 26


@dataclass(frozen=True, kw_only=True)
class Raster:
    """An image file whose header has been read. Its axes are listed slowest first, as NumPy has them."""

    path: Path
    fields: dict[str, str]
    shape: tuple[int, ...]
    kinds: tuple[str, ...]
    """What each axis is: "space", "frames" or "colour"."""
    dtype: np.dtype
    data_path: Path
    offset: int
    compressed: bool
    lead_bytes: int = 0
    """What a deflated stream holds before the numbers."""

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def at_end(self) -> "Raster":
        """With the numbers taken as the last bytes of their file, which is what a skip of -1 means."""
        if self.compressed:
            raise DareError(f"{self.path.name} is compressed and has a skip of -1.\nSave it again without a skip.")
        with readable(self.data_path):
            return replace(self, offset=max(self.offset, self.data_path.stat().st_size - self.nbytes))

    def check_data(self) -> None:
        """Refuse a header that cannot describe its data, without reading the data."""
        with readable(self.data_path):
            stored = self.data_path.stat().st_size - self.offset
        if not self.compressed and not self.nbytes <= stored <= self.nbytes + 2:  # An editor may add a line ending.
            raise self._mismatch(f"{stored:,} bytes")
        if self.compressed and self.nbytes > stored * MAX_DEFLATE_RATIO:
            raise self._mismatch(f"{stored:,} compressed bytes, which cannot expand to that")

    def read(self) -> Array:
        self.check_data()
        require_memory(2 * self.nbytes, f"Reading {self.path.name}", "Use a smaller image.")
        return np.concatenate(list(self.slabs(np.arange(self.shape[0]), self.shape)))

    def slabs(self, wanted: Array, shape: tuple[int, ...]) -> Iterator[Array]:
        """Yield the `wanted` entries of the first axis, with the data seen as `shape`."""
        size = math.prod(shape[1:]) * self.dtype.itemsize
        with readable(self.data_path, _INFLATE_FAULT), self.data_path.open("rb") as file:
            file.seek(self.offset)
            data = _Inflated(file, self.lead_bytes) if self.compressed else _Plain(file)
            for part in pieces(wanted, size):
                slab = np.empty((len(part), size), np.uint8)
                for index, entry in zip(part.tolist(), slab, strict=True):
                    if not data.fill(index * size, entry):
                        raise self._mismatch(f"only {max(data.position, 0):,} bytes")
                yield slab.view(self.dtype).reshape(len(part), *shape[1:])
            # A deflated stream's checksum is at its end.
            if isinstance(data, _Inflated) and not data.ends_at(self.nbytes):
                found = f"only {data.position:,} bytes" if data.position < self.nbytes else "a stream without its end"
                raise self._mismatch("more than that" if data.position > self.nbytes else found)

    def _mismatch(self, found: str) -> DareError:
        sizes = " x ".join(map(str, reversed(self.shape)))
        holder = "it" if self.data_path == self.path else self.data_path.name
        return DareError(
            f"{self.path.name} describes {sizes} values of {self.dtype.name}, {self.nbytes:,} bytes, "
            f"but {holder} holds {found}.\nThe file is truncated, or the size or type in its header is wrong."
        )


class _Plain:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._start, self.position = file, file.tell(), 0

    def fill(self, position: int, entry: Array) -> bool:
        self._file.seek(self._start + position)
        self.position = position + self._file.readinto(entry)  # type: ignore[attr-defined]
        return bool(self.position == position + len(entry))


class _Inflated:
    """Reads forward through one zlib stream, or through gzip members that follow each other."""

    def __init__(self, file: BinaryIO, lead_bytes: int) -> None:
        self._file, self._input, self.position = file, file.read(_READ_BYTES), -lead_bytes
        self._wrapper = GZIP if self._input.startswith(b"\x1f\x8b") else ZLIB
        self._stream = isal_zlib.decompressobj(self._wrapper)

    def fill(self, position: int, entry: Array) -> bool:
        self._skip_to(position)
        done = 0
        while done < len(entry) and (data := self._take(len(entry) - done)):
            entry[done : done + len(data)] = np.frombuffer(data, np.uint8)
            done += len(data)
        return done == len(entry)

    def ends_at(self, position: int) -> bool:
        self._skip_to(position + 1)
        return self.position == position and self._stream.eof

    def _skip_to(self, position: int) -> None:
        while self.position < position and self._take(min(position - self.position, PIECE_BYTES)):
            pass

    def _take(self, most: int) -> bytes:
        while True:
            if len(self._input) < 2:
                self._input += self._file.read(_READ_BYTES)
            if self._stream.eof:
                if not self._input.startswith(b"\x1f\x8b"):
                    return b""
                self._stream = isal_zlib.decompressobj(GZIP)
            exhausted = not self._input
            data = self._stream.decompress(self._input, most)
            self._input = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
            if data or exhausted:
                self.position += len(data)
                return data


def header_lines(path: Path, file: BinaryIO) -> Iterator[str]:
    """The lines at the start of `file`, stripped. When the reader stops, `file` is at the start of the next."""
    total = 0
    while line := file.readline(_MAX_LINE_BYTES):
        total += len(line)
        if total > MAX_TEXT_BYTES or len(line) == _MAX_LINE_BYTES:
            raise DareError(f"The header of {path.name} does not end within {describe_bytes(total)}, the limit.")
        yield line.decode(errors="replace").lstrip("\ufeff").strip()


def whole_numbers(path: Path, fields: dict[str, str], key: str, default: str | None = None) -> list[int]:
    text = fields.get(key, default)
    if text is None:
        raise DareError(f"The header of {path.name} lacks {key}.")
    if not text.split() or not all(word.isdecimal() and len(word) < 20 for word in text.split()):
        raise DareError(f"In {path.name}, {key} must be whole numbers of 0 or more, not {text[:40]!r}.")
    return [int(word) for word in text.split()]


def numbers_by_frame(path: Path, name: str, texts: dict[int, str], width: int) -> Floats:
    values = np.empty((len(texts), width))
    for row, (index, text) in zip(values, texts.items(), strict=True):
        words = text.replace(";", " ").split()
        if len(words) != width:
            raise DareError(f"In {path.name}, {name} of frame {index} has {len(words)} numbers, not {width}.")
        try:
            row[:] = words
        except ValueError:  # Such as -1.#IND, which is how Windows prints NaN.
            row[:] = np.nan
    return values


def skip_of(path: Path, fields: dict[str, str], key: str) -> int:
    """A count of bytes to pass over, or -1 for all but the numbers."""
    return -1 if fields.get(key) == "-1" else whole_numbers(path, fields, key, "0")[0]


def data_file(path: Path, name: str) -> Path:
    if name.upper().split()[:1] == ["LIST"] or re.search(r"%\d*d", name):
        raise DareError(f"{path.name} spreads its data over a list of files.\nSave it as one file.")
    return path.parent / name


def axis_kinds(path: Path, words: list[str], count: int) -> list[str]:
    """The header's `kinds` in the three that matter here, fastest axis first. With none, a third axis is frames."""
    if not words:
        return ["space" if axis < 2 or axis < count - 1 else "frames" for axis in range(count)]
    if len(words) != count:
        raise DareError(f"{path.name} has {count} axes and {len(words)} kinds of axis. They must agree.")
    known = {"domain": "space", "space": "space", "list": "frames", "time": "frames"}
    return [known.get(word.lower(), "colour") for word in words]


def write_data(file: BinaryIO, chunks: Iterable[Array], wrapper: int | None) -> int:
    """Write arrays one after another, deflated if there is a `wrapper`. Returns the bytes written."""
    start = file.tell()
    packer = None if wrapper is None else isal_zlib.compressobj(2, wbits=wrapper)
    for chunk in chunks:
        data = np.ascontiguousarray(chunk, chunk.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data
        file.write(packer.compress(data) if packer else data)
    if packer:
        file.write(packer.flush())
    return file.tell() - start
