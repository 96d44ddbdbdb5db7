"""A sweep: the frames of one continuous movement of the probe, and where each was."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dare.arrays import Floats, Mask, Pixels, Shape
from dare.errors import DareError
from dare.geometry import as_floats, checked_poses, checked_shape
from dare.memory import require_memory
from dare.probe import Probe

CHUNK_BYTES = 1 << 24


@dataclass(frozen=True)
class FrameStream:
    """Frames that are decoded on demand, so that a recording need not fit in memory."""

    shape: tuple[int, int, int]
    chunks: Callable[[], Iterator[Pixels]]
    """Starts again from the first frame, and yields (n, rows, columns) uint8 arrays."""


class Sweep:
    """One pass of the probe.

    `frames` is (N, rows, columns) uint8 and `image_to_world` is (N, 4, 4). `mask` is (rows, columns), true where
    there is picture; with none, every pixel counts. With no `probe`, a linear one sits on the picture's top row.
    """

    def __init__(
        self,
        frames: ArrayLike | FrameStream,
        image_to_world: ArrayLike,
        timestamps_s: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        *,
        probe: Probe | None = None,
        name: str = "",
    ) -> None:
        self._frames = frames if isinstance(frames, FrameStream) else _checked_frames(frames)
        count = self._frames.shape[0]
        if count == 0:
            raise DareError("A sweep needs at least one valid frame, and this one has none.")
        self.shape = checked_shape(self._frames.shape[1:])
        self.image_to_world = checked_poses(image_to_world)
        if len(self.image_to_world) != count:
            raise DareError(f"There are {count} frames and {len(self.image_to_world)} poses. Each frame needs one.")
        self.timestamps_s = None if timestamps_s is None else _checked_times(timestamps_s, count)
        self.mask = None if mask is None else _checked_mask(mask, self.shape)
        if not isinstance(probe, Probe | None):
            raise DareError(f"probe must be a dare.Probe, or None for a linear one, not {probe!r}.")
        self.probe = probe or Probe.linear(self.shape, self.mask)
        self.name = str(name)

    def __len__(self) -> int:
        return len(self.image_to_world)

    def __repr__(self) -> str:
        return f"Sweep({self.name!r}, {len(self)} frames of {self.shape[0]} x {self.shape[1]})"

    @property
    def frames(self) -> Pixels:
        """All frames as one array. `chunks` reads a large recording without holding it."""
        if isinstance(self._frames, FrameStream):
            size = math.prod(self._frames.shape)
            require_memory(size, f"Holding all of {self!r}", "Read it piece by piece with Sweep.chunks().")
            frames = np.empty(self._frames.shape, np.uint8)
            for start, chunk in self.chunks():
                frames[start : start + len(chunk)] = chunk
            self._frames = frames
        return self._frames

    def chunks(self) -> Iterator[tuple[int, Pixels]]:
        """Yield (index of the first frame, a few frames), in order."""
        step = max(1, CHUNK_BYTES // math.prod(self.shape))
        start = 0
        for piece in self._frames.chunks() if isinstance(self._frames, FrameStream) else [self._frames]:
            if start + len(piece) > len(self):
                raise DareError(f"{self!r} holds more frames than it has poses.")
            for offset in range(0, len(piece), step):
                yield start + offset, piece[offset : offset + step]
            start += len(piece)
        if start != len(self):
            raise DareError(f"{self!r} ends after {start} frames: the recording is truncated.")

    def select(self, keep: ArrayLike | slice) -> "Sweep":
        """The same pass with only some frames, named by index, by a slice or by one flag each. Their order is kept."""
        kept = np.zeros(len(self), bool)
        try:
            kept[keep if isinstance(keep, slice) else np.asarray(keep)] = True
        except (IndexError, TypeError, ValueError) as error:
            raise DareError(f"Cannot select those of {len(self)} frames: {error}.") from error

        def chunks() -> Iterator[Pixels]:
            return (chunk[kept[start : start + len(chunk)]] for start, chunk in self.chunks())

        stream = FrameStream((int(kept.sum()), *self.shape), chunks)
        times = None if self.timestamps_s is None else self.timestamps_s[kept]
        return Sweep(stream, self.image_to_world[kept], times, self.mask, probe=self.probe, name=self.name)


def _checked_frames(frames: ArrayLike) -> Pixels:
    try:
        array = np.asarray(frames)
    except ValueError as error:
        raise DareError("The frames of one sweep must all have the same size.") from error
    if array.ndim != 3:
        raise DareError(f"frames must have the shape (N, rows, columns), not {array.shape}.")
    if array.dtype != np.uint8:
        raise DareError(f"frames must be uint8, not {array.dtype}.\nScale them to 0..255 and use .astype('uint8').")
    return array


def _checked_times(timestamps_s: ArrayLike, count: int) -> Floats:
    times = as_floats(timestamps_s, "timestamps_s")
    if times.shape != (count,) or not np.isfinite(times).all():
        raise DareError(f"timestamps_s must hold one finite time for each of the {count} frames.")
    return times


def _checked_mask(mask: ArrayLike, shape: Shape) -> Mask:
    flags = np.ascontiguousarray(as_floats(mask, "The mask") != 0)
    if flags.shape != shape:
        raise DareError(f"The mask has the shape {flags.shape}, and the frames {shape}. They must agree.")
    if not flags.any():
        raise DareError("The mask hides every pixel. It must be true where there is picture.")
    return flags
