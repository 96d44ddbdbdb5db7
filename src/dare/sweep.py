"""A sweep: the frames of one continuous movement of the probe, and where each was."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dare.arrays import Array, Floats, Mask, Pixels, Shape
from dare.errors import DareError
from dare.geometry import as_floats, checked_poses, checked_shape, probe_to_world
from dare.memory import require_memory
from dare.probe import Probe

CHUNK_BYTES = 1 << 24
PASS_GAP_S = 3.0
"""After this long without a tracked frame, the next starts a new pass."""
_DISORDER_S = 0.25
"""A frame may be stamped this much earlier than the one before. More means that the clock was set back."""

FORCE_N = "force_n"
"""How hard the probe pressed on the skin."""
BREATHING_PHASE = "breathing_phase"
"""From 0 to 1 through a breath: 0 and 1 at the end of breathing out, 0.5 at the end of breathing in."""
LOSSY = "lossy"
"""Above 0 where the pixels went through lossy compression between the sites. The higher, the rougher."""
UNUSABLE = "unusable"
"""0, or the `Unusable` reason for which a frame is kept in the exam but left out of previews."""


Decode = Callable[[Array], Iterator[Array]]
"""Takes rising frame numbers, and yields those frames, a few at a time."""


class Unusable(IntEnum):
    """Exams store these numbers, so they never change."""

    FROZEN = 1
    OFF_SKIN = 2
    WRONG_POSE = 3


def starts_pass(step_s: float) -> bool:
    """Whether a frame that is stamped `step_s` after the one before starts a new pass."""
    return not -_DISORDER_S < step_s < PASS_GAP_S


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
    `values` holds, by name, one number for each frame, NaN where it is not known. `notes` say what was assumed or
    dropped in reading the sweep.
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
        values: Mapping[str, ArrayLike] | None = None,
        notes: Iterable[str] = (),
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
        self.values = checked_values({} if values is None else values, count)
        self.notes = (notes,) if isinstance(notes, str) else tuple(map(str, notes))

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

    @property
    def probe_to_world(self) -> Floats:
        """(N, 4, 4): the rigid pose of the middle of the probe's face, with the image's axes."""
        return probe_to_world(self.image_to_world, self.probe.face_px)

    @property
    def usable(self) -> Mask:
        """For each frame, whether previews may show it."""
        return is_usable(self.values, len(self))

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
        stop = len(self) - int(kept[::-1].argmax())

        def chunks() -> Iterator[Pixels]:
            for start, chunk in self.chunks():
                if start >= stop:  # What follows the last kept frame need not be decoded.
                    return
                yield chunk[kept[start : start + len(chunk)]]

        stream = FrameStream((int(kept.sum()), *self.shape), chunks)
        times = None if self.timestamps_s is None else self.timestamps_s[kept]
        values = {name: numbers[kept] for name, numbers in self.values.items()}
        return self.changed(frames=stream, image_to_world=self.image_to_world[kept], timestamps_s=times, values=values)

    def split(self) -> list["Sweep"]:
        """The passes in one recording. As in live recording, one ends at a long pause or where the clock goes back."""
        steps_s = [] if self.timestamps_s is None else np.diff(self.timestamps_s).tolist()
        starts = [index + 1 for index, step_s in enumerate(steps_s) if starts_pass(step_s)]
        if not starts:
            return [self]
        reading = _SharedReading(self)
        return [
            self.select(slice(start, stop)).changed(frames=reading.frames(start, stop))
            for start, stop in zip([0, *starts], [*starts, len(self)], strict=True)
        ]

    def with_values(self, values: Mapping[str, ArrayLike]) -> "Sweep":
        """A sweep that has these values too, and shares all else with this one."""
        sweep = copy.copy(self)
        sweep.values = self.values | checked_values(values, len(self))
        return sweep

    def changed(self, **arguments: Any) -> "Sweep":
        """A sweep like this one, but for the given arguments of `Sweep`. No frame is read or copied."""
        names = ("image_to_world", "timestamps_s", "mask", "probe", "name", "values", "notes")
        return Sweep(**{"frames": self._frames, **{name: getattr(self, name) for name in names}, **arguments})


class _SharedReading:
    """The frames of a sweep's parts. Parts that are read in order share one reading, so each frame is decoded once."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        self._paused: dict[int, Iterator[tuple[int, Pixels]]] = {}
        """The reading that the last part left, by the frame at which that ended."""

    def frames(self, start: int, stop: int) -> FrameStream:
        return FrameStream((stop - start, *self._sweep.shape), lambda: self._chunks(start, stop))

    def _chunks(self, start: int, stop: int) -> Iterator[Pixels]:
        reading = self._paused.pop(start, None) or self._sweep.chunks()
        for first, chunk in reading:
            if len(wanted := chunk[max(0, start - first) : stop - first]):
                yield wanted
            if stop <= first + len(chunk) and stop < len(self._sweep):
                self._paused = {stop: chain([(first, chunk)], reading)}
                return


def is_usable(values: Mapping[str, Floats], count: int) -> Mask:
    """For each of `count` frames, whether nothing marks it as `UNUSABLE`."""
    return ~(values[UNUSABLE] > 0) if UNUSABLE in values else np.ones(count, bool)


def checked_values(values: Mapping[str, ArrayLike], count: int) -> dict[str, Floats]:
    if not (isinstance(values, Mapping) and all(isinstance(key, str) for key in values)):
        raise DareError("values must be a dict that has, under each name, one number for each frame.")
    checked = {name: as_floats(numbers, f"values[{name!r}]") for name, numbers in values.items()}
    for name, numbers in checked.items():
        if numbers.shape != (count,) or np.isinf(numbers).any():
            raise DareError(f"values[{name!r}] must hold a finite number or NaN for each of the {count} frames.")
    return checked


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
    if isinstance(mask, np.ndarray) and mask.dtype == bool:
        flags = mask.copy() if mask.flags.writeable else np.ascontiguousarray(mask)
    else:
        flags = as_floats(mask, "The mask") != 0
    if flags.shape != shape:
        raise DareError(f"The mask has the shape {flags.shape}, and the frames {shape}. They must agree.")
    if not flags.any():
        raise DareError("The mask hides every pixel. It must be true where there is picture.")
    return flags
