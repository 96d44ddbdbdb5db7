"""Which of an exam's probes is meant when an image is asked for."""

from collections.abc import Hashable
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from dare.arrays import Array, Floats, Shape
from dare.errors import DareError
from dare.geometry import checked_shape, image_to_probe, pixel_size_mm
from dare.probe import Plane, Probe
from dare.store.segment import Segment
from dare.store.snapshot import Snapshot

_SAME_POSE_MM = 1e-3
_SAME_PIXEL_SIZE = 0.01
"""As a share. Two depth settings of a scanner differ by more."""


class RecordedProbes:
    """The probes of one snapshot. An exam has several if the depth setting or the picture area changed."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._image_to_probe: dict[int, Floats] = {}
        self._rivals: dict[Shape, list[int]] = {}

    def plane_of_probe(self, probe_to_world: Floats, like: int) -> Plane:
        """The plane of the probe that recorded frame `like`, moved to a rigid pose."""
        count = len(self._snapshot)
        if count == 0:
            raise DareError("The exam has no frame yet, so it does not know its probe. Add a sweep first.")
        if not (isinstance(like, Integral) and -count <= like < count):
            raise DareError(f"like must be the number of a frame, from 0 to {count - 1}, not {like!r}.")
        segment = self._snapshot.segment(like)
        if like not in self._image_to_probe:
            self._image_to_probe[like] = image_to_probe(self._snapshot.image_to_world[like], segment.probe.face_px)
        return Plane(probe_to_world @ self._image_to_probe[like], segment.shape, segment.probe, segment.mask)

    def plane(self, image_to_world: Floats, shape: Any, probe: Probe | None) -> Plane:
        """A recorded shape names its probe. With no shape, that of the newest frame is meant."""
        if shape is None and len(self._snapshot) == 0:
            raise DareError("The exam has no frame yet to take a size from. Pass shape=(rows, columns).")
        if not isinstance(probe, Probe | None):
            raise DareError(f"probe must be a dare.Probe, or None, not {probe!r}.")
        shape = self._snapshot.segment(-1).shape if shape is None else checked_shape(shape)
        segment = self._segment_like(image_to_world, shape)
        if segment is None or (probe is not None and probe != segment.probe):
            return Plane(image_to_world, shape, probe)
        return Plane(image_to_world, shape, segment.probe, segment.mask)

    @cached_property
    def _last_frames(self) -> Array:
        """The last frame of each segment, newest first."""
        ends = np.searchsorted(self._snapshot.segment_of, np.arange(len(self._snapshot.segments)), side="right")
        frames: Array = np.unique(ends[ends > 0])[::-1] - 1
        return frames

    def _frames_of_shape(self, shape: Shape) -> list[int]:
        """The newest frame of each different probe that has this shape, newest first."""
        if shape not in self._rivals:
            newest: dict[Hashable, int] = {}
            for frame in self._last_frames.tolist():
                if (segment := self._snapshot.segment(frame)).shape == shape:
                    newest.setdefault(segment.look, frame)
            self._rivals[shape] = list(newest.values())
        return self._rivals[shape]

    def _segment_like(self, image_to_world: Floats, shape: Shape) -> Segment | None:
        """Of the probes with this shape: the one recorded at this very pose, or the newest with this pixel size."""
        frames, recorded = self._frames_of_shape(shape), self._snapshot.image_to_world
        if len(frames) <= 1:
            return self._snapshot.segment(frames[0]) if frames else None
        nearby = np.flatnonzero(np.abs(recorded[:, 0, 3] - image_to_world[0, 3]) < _SAME_POSE_MM)
        for frame in nearby[::-1].tolist():
            apart = np.abs(recorded[frame] - image_to_world)[:3, [0, 1, 3]] * (shape[1], shape[0], 1)
            if self._snapshot.segment(frame).shape == shape and apart.max() < _SAME_POSE_MM:
                return self._snapshot.segment(frame)
        mismatch = np.abs(np.log(pixel_size_mm(recorded[frames]) / pixel_size_mm(image_to_world))).max(axis=1)
        return self._snapshot.segment(frames[int(np.argmin(np.maximum(mismatch, _SAME_PIXEL_SIZE)))])
