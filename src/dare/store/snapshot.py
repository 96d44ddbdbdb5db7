"""An unchanging view of an exam: all that a method may read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b

import numpy as np
from numpy.typing import ArrayLike

from dare.arrays import Array, Floats, Pixels
from dare.store.derived import DerivedData
from dare.store.frames import FrameStore
from dare.store.pixel_file import checksum_of
from dare.store.segment import Segment as Segment
from dare.sweep import CHUNK_BYTES, FrameStream, Sweep


@dataclass(frozen=True, kw_only=True, eq=False)
class Snapshot:
    """The usable frames of an exam at one moment, oldest first, without its dropped passes."""

    segments: tuple[Segment, ...]
    image_to_world: Floats
    """Where each frame's anatomy lies now. That is its recorded pose, unless the patient has moved since."""
    timestamps_s: Floats
    """NaN where a sweep had no times."""
    segment_of: Array
    """Each frame's index in `segments`. It never falls."""
    stored_as: Array
    """Each frame's id in `store`."""
    store: FrameStore
    lineage: object
    """Shared by the snapshots that differ only by frames added at the end."""
    values: Mapping[str, Floats] = field(default_factory=dict)
    """By name, one number for each frame: NaN where it has none."""
    derived: DerivedData = field(default_factory=DerivedData)
    recorded: "Snapshot | None" = None
    """Read it through `as_recorded`."""

    def __len__(self) -> int:
        return len(self.segment_of)

    def extends(self, earlier: "Snapshot") -> bool:
        """Whether this is `earlier` with zero or more frames added at the end."""
        return self.lineage is earlier.lineage and len(self) >= len(earlier)

    @property
    def as_recorded(self) -> "Snapshot":
        """The same moment with the unusable frames too, and with poses as they were recorded."""
        return self if self.recorded is None else self.recorded

    def select(self, keep: ArrayLike | slice) -> "Snapshot":
        """Some of these frames, named by rising indices, by a slice or by one flag each."""
        kept = keep if isinstance(keep, slice) else np.asarray(keep)
        return replace(
            self,
            image_to_world=np.ascontiguousarray(self.image_to_world[kept]),
            timestamps_s=self.timestamps_s[kept],
            segment_of=np.ascontiguousarray(self.segment_of[kept]),
            stored_as=np.ascontiguousarray(self.stored_as[kept]),
            values={name: numbers[kept] for name, numbers in self.values.items()},
            lineage=object(),
            recorded=None,
        )

    @cached_property
    def pass_of(self) -> Array:
        passes: Array = np.array([segment.pass_id for segment in self.segments], np.int32)[self.segment_of]
        return passes

    def segment(self, index: int) -> Segment:
        """The segment of frame `index`."""
        segment: Segment = self.segments[self.segment_of[index]]
        return segment

    def runs(self, start: int = 0) -> Iterator[tuple[Segment, int, int]]:
        """Yield (segment, first frame, one past its last frame), from frame `start` on."""
        while start < len(self):
            stop = int(np.searchsorted(self.segment_of, self.segment_of[start], side="right"))
            yield self.segment(start), start, stop
            start = stop

    def frame(self, index: int) -> Pixels:
        """One frame's pixels, zero where masked. Do not write to them."""
        pixels: Pixels = self.store.read(self.stored_as[[index]], self.segment(index).shape)[0]
        return pixels

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[tuple[Segment, int, Pixels]]:
        """Yield (segment, first frame, about 16 MB of contiguous frames), in order. Do not write to them."""
        stop = len(self) if stop is None else stop
        for segment, first, end in self.runs(start):
            step = max(1, CHUNK_BYTES // (segment.shape[0] * segment.shape[1]))
            for index in range(first, min(end, stop), step):
                ids = self.stored_as[index : min(index + step, end, stop)]
                yield segment, index, self.store.read(ids, segment.shape)

    def sweep(self, start: int, stop: int) -> Sweep:
        """Frames of one segment, as a streamed sweep."""
        segment, times = self.segment(start), self.timestamps_s[start:stop]
        values = {name: numbers[start:stop] for name, numbers in self.values.items()}
        return Sweep(
            FrameStream((stop - start, *segment.shape), lambda: (pixels for *_, pixels in self.blocks(start, stop))),
            self.image_to_world[start:stop],
            None if np.isnan(times).any() else times,
            segment.mask,
            probe=segment.probe,
            name=segment.name,
            values={name: numbers for name, numbers in values.items() if not np.isnan(numbers).all()},
            notes=segment.notes,
        )

    def sweeps(self) -> list[Sweep]:
        """One streamed sweep for each segment."""
        return [self.sweep(start, stop) for _, start, stop in self.runs()]

    def fingerprint(self) -> str:
        """Names these frames, with their poses, probes and masks, also after saving. It reads every frame."""
        digest = blake2b(self.image_to_world.tobytes(), digest_size=16)
        for segment, start, stop in self.runs():
            mask = None if segment.mask is None else checksum_of(segment.mask)
            digest.update(repr((start, segment.shape, segment.probe, mask)).encode())
            for *_, pixels in self.blocks(start, stop):
                digest.update(checksum_of(pixels).to_bytes(4))
        return digest.hexdigest()
