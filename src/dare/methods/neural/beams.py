"""A picture as the lines of sound that made it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates

from dare import progress
from dare.arrays import Array, Floats, Mask, Shape
from dare.geometry import pixel_size_mm, to_world
from dare.methods.neural.box import Box
from dare.probe import Probe
from dare.store.snapshot import Snapshot

MOST_SAMPLES = 250_000_000
"""Of a larger exam, each frame gives only some of its beams."""
_MOST_SAMPLES_ACROSS = 2048
"""Along a beam, and across the beams. It bounds the work for a view far larger than the exam."""


class BeamLayout:
    """Where a probe's beams lie in its image: side by side, or fanning out from an apex."""

    def __init__(self, probe: Probe, shape: Shape, mask: Mask | None, pixel_mm: Floats, sample_mm: float) -> None:
        self._probe, self._pixel_mm = probe, pixel_mm
        self._downward = -1 if probe.upward else 1
        self._origin_px = np.array(probe.apex_px or probe.face_px)
        self._radius_mm = math.hypot(*((probe.face_px - self._origin_px) * pixel_mm))
        self.picture = np.ones(shape, bool) if mask is None else mask
        across, depth_mm = self._across_and_depth(np.argwhere(self.picture)[:, ::-1])
        width_mm = np.ptp(across) * (1 if probe.apex_px is None else self._radius_mm + depth_mm.max() / 2)
        count = min(math.ceil(width_mm / sample_mm), _MOST_SAMPLES_ACROSS) + 1
        self._across = np.linspace(across.min(), across.max(), count)
        self._step_mm = max(sample_mm, depth_mm.max() / _MOST_SAMPLES_ACROSS)
        self.samples = max(1, math.ceil(depth_mm.max() / self._step_mm)) + 1
        self.picture_in_samples = np.interp(across, self._across, np.arange(count)), depth_mm / self._step_mm
        """The beam and the sample, with fractions, of each pixel of `picture`."""

    def pixels(self, samples: Array) -> Floats:
        """(beams, samples, 2): the column and row of these samples of each beam."""
        across, depth_mm = np.broadcast_arrays(self._across[:, None], samples * self._step_mm)
        if self._probe.apex_px is None:
            right_mm, down_mm = across, depth_mm
        else:
            right_mm, down_mm = (self._radius_mm + depth_mm) * [np.sin(across), np.cos(across)]
        pixels: Floats = self._origin_px + np.stack([right_mm, down_mm * self._downward], axis=-1) / self._pixel_mm
        return pixels

    def beams(self, image_to_world: Floats, box: Box) -> Array:
        """(beams, 3, 3): for each, its start and its step in the box's coordinates, and its unit direction."""
        start_mm, next_mm = (to_world(image_to_world, pixels) for pixels in self.pixels(np.arange(2)).swapaxes(0, 1))
        start, along = box.place(start_mm), (next_mm - start_mm) @ box.axes
        direction = along / np.linalg.norm(along, axis=1, keepdims=True)
        return np.stack([start, box.place(next_mm) - start, direction], axis=1).astype(np.float32)

    def _across_and_depth(self, pixels: Array) -> tuple[Floats, Floats]:
        """`across` is in mm for a linear probe, and in radians for a curved one."""
        right_mm, down_mm = ((pixels - self._origin_px) * self._pixel_mm * (1, self._downward)).T
        if self._probe.apex_px is None:
            return right_mm, down_mm
        return np.arctan2(right_mm, down_mm), np.hypot(right_mm, down_mm) - self._radius_mm


@dataclass(frozen=True)
class RecordedBeams:
    """What the field is fitted to."""

    beams: Array
    """As `BeamLayout.beams` gives them."""
    levels: Array
    """(beams, samples) float16 from 0 to 1, and NaN outside the picture."""

    @classmethod
    def of(cls, snapshot: Snapshot, box: Box) -> "RecordedBeams":
        every = math.ceil(samples_in(snapshot, box) / MOST_SAMPLES)
        beams, levels = [], []
        for segment, first, frames in snapshot.blocks():
            pixel_mm = pixel_size_mm(snapshot.image_to_world[first])
            layout = BeamLayout(segment.probe, segment.shape, segment.mask, pixel_mm, box.sample_mm)
            at = np.moveaxis(layout.pixels(np.arange(layout.samples))[..., ::-1], -1, 0)
            # Dividing by this takes out what the black beyond the picture's edge would add to a sample.
            inside = map_coordinates(layout.picture.astype(np.float32), at, order=1, mode="grid-constant")
            scale = np.divide(1 / 255, inside, out=np.full_like(inside, np.nan), where=inside > 0.5)
            for index, frame in enumerate(frames, first):
                kept = slice(index % every, None, every)
                sampled = map_coordinates(frame, at[:, kept], np.float32, order=1, mode="grid-constant")
                levels.append((sampled * scale[kept]).astype(np.float16))
                beams.append(layout.beams(snapshot.image_to_world[index], box)[kept])
                progress.report("Following the beams", index + 1, len(snapshot))
        padded = np.full((sum(map(len, levels)), max(part.shape[1] for part in levels)), np.nan, np.float16)
        for part, stop in zip(levels, np.cumsum([len(part) for part in levels]), strict=True):
            padded[stop - len(part) : stop, : part.shape[1]] = part
        return cls(np.concatenate(beams), padded)


def samples_in(snapshot: Snapshot, box: Box) -> float:
    """About how many samples all the frames' beams have."""
    pixels = np.array([math.prod(segment.shape) for segment in snapshot.segments])[snapshot.segment_of]
    return float(pixels @ pixel_size_mm(snapshot.image_to_world).prod(axis=1)) / box.sample_mm**2
