"""An unchanging view of an exam: all that a method may read."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from dare.arrays import Array, Floats, Mask, Pixels, Shape
from dare.probe import Probe
from dare.store.frames import FrameStore
from dare.sweep import CHUNK_BYTES, FrameStream, Sweep


@dataclass(frozen=True, kw_only=True, eq=False)
class Segment:
    """What stays the same over a run of frames. A pass has several if the depth setting changed."""

    pass_id: int
    shape: Shape
    mask: Mask | None
    probe: Probe
    name: str

    def suits(self, sweep: Sweep) -> bool:
        same_mask = self.mask is sweep.mask or np.array_equal(self.mask, sweep.mask)  # type: ignore[arg-type]
        return self.shape == sweep.shape and self.probe == sweep.probe and same_mask


@dataclass(frozen=True, kw_only=True, eq=False)
class Snapshot:
    """The frames of an exam at one moment, oldest first, without its dropped passes."""

    segments: tuple[Segment, ...]
    image_to_world: Floats
    timestamps_s: Floats
    """NaN where a sweep had no times."""
    segment_of: Array
    """Each frame's index in `segments`. It never falls."""
    stored_as: Array
    """Each frame's id in `store`."""
    store: FrameStore
    lineage: object
    """Shared by the snapshots that differ only by frames added at the end."""

    def __len__(self) -> int:
        return len(self.segment_of)

    def extends(self, earlier: "Snapshot") -> bool:
        """Whether this is `earlier` with zero or more frames added at the end."""
        return self.lineage is earlier.lineage and len(self) >= len(earlier)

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

    def sweeps(self) -> list[Sweep]:
        """One streamed sweep for each segment."""

        def chunks(start: int, stop: int) -> Iterator[Pixels]:
            return (pixels for _, _, pixels in self.blocks(start, stop))

        return [
            Sweep(
                FrameStream((stop - start, *segment.shape), partial(chunks, start, stop)),
                self.image_to_world[start:stop],
                None if np.isnan(self.timestamps_s[start:stop]).any() else self.timestamps_s[start:stop],
                segment.mask,
                probe=segment.probe,
                name=segment.name,
            )
            for segment, start, stop in self.runs()
        ]
