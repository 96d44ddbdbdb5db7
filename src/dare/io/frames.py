"""Frames that are decoded only when asked for, whatever file they come from."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dare import progress
from dare.arrays import Array, Pixels
from dare.errors import DareError
from dare.io.limits import check_size
from dare.memory import require_memory
from dare.picture.colour import to_grey
from dare.sweep import Decode, FrameStream

PIECE_BYTES = 1 << 22


@dataclass(frozen=True)
class Frames:
    """Grey uint8 frames, (N, rows, columns)."""

    shape: tuple[int, int, int]
    decode: Decode

    def __len__(self) -> int:
        return self.shape[0]

    @classmethod
    def of(cls, array: Pixels) -> "Frames":
        count, rows, columns = array.shape
        return cls((count, rows, columns), lambda wanted: (array[part] for part in pieces(wanted, rows * columns)))

    def select(self, indices: Array) -> "Frames":
        return Frames((len(indices), *self.shape[1:]), lambda wanted: self.decode(indices[wanted]))

    def mapped(self, change: Callable[[Pixels], Pixels]) -> "Frames":
        return Frames(self.shape, lambda wanted: map(change, self.decode(wanted)))

    def sample(self, count: int) -> "Frames":
        """At most `count` frames, spread over the recording."""
        return self.select(np.linspace(0, len(self) - 1, min(count, len(self))).round().astype(np.intp))

    def stream(self) -> FrameStream:
        return FrameStream(self.shape, lambda: self.decode(np.arange(len(self))))

    def read(self) -> Pixels:
        """All of the frames as one array."""
        require_memory(math.prod(self.shape), f"Holding {len(self):,} frames", "Read them piece by piece.")
        array, done = np.empty(self.shape, np.uint8), 0
        for piece in self.decode(np.arange(len(self))):
            array[done : done + len(piece)] = piece
            done += len(piece)
            progress.report("Reading frames", done, len(self))
        if done != len(self):
            raise DareError(f"The recording ends after {done} of its {len(self)} frames: it is truncated.")
        return array


def grey_frames(path: Path, shape: tuple[int, int, int], dtype: np.dtype, decode: Decode) -> Frames:
    """Frames from a decoder that yields any number type, with or without a last axis of colour channels."""
    check_size(path, *shape)
    if 0 in shape:
        raise DareError(f"{path.name} holds no image.")
    if dtype.kind not in "uif":
        raise DareError(f"{path.name} holds {dtype} values, which are not grey levels.\nSave B-mode images as uint8.")
    if dtype == np.uint8:
        return Frames(shape, lambda wanted: map(_grey, decode(wanted)))
    gain = np.float32(255 / _white_level(path, decode(np.arange(shape[0]))))
    return Frames(shape, lambda wanted: (_grey((piece * gain + 0.5).astype(np.uint8)) for piece in decode(wanted)))


def _white_level(path: Path, recording: Iterable[Array]) -> float:
    """One scale for the whole recording: 1 for fractions, or else the top of the fewest bits (8 or more) that fit."""
    highest, fractions = 0.0, False
    for piece in recording:
        low, high = float(piece.min()), float(piece.max())
        if not (low >= 0 and math.isfinite(high)):
            raise DareError(
                f"{path.name} holds values from {low:g} to {high:g}, so it is RF data or decibels, not grey levels.\n"
                "Convert it to B-mode images of 0 to 255 first."
            )
        highest, fractions = max(highest, high), piece.dtype.kind == "f"
    # Resampling and rounding overshoot: 1.02 is still a fraction, and 255.3 still a byte.
    usual = 1.0 if fractions and highest < 2 else 255.0
    if highest <= usual or (fractions and highest < 2 * usual):
        return max(highest, usual)
    return float(2 ** math.ceil(highest).bit_length() - 1)


def _grey(piece: Pixels) -> Pixels:
    if piece.ndim == 3:
        return piece
    return piece[..., 0] if piece.shape[3] < 3 else np.array([to_grey(frame) for frame in piece])


def pieces(indices: Array, frame_bytes: int) -> list[Array]:
    """`indices`, cut into the few frames that are decoded at a time."""
    step = max(1, PIECE_BYTES // frame_bytes)
    return [indices[start : start + step] for start in range(0, len(indices), step)]
