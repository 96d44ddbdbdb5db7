"""Pasting frames into a grid one tile at a time.

A thread takes a cube of voxels and visits the frames that cross it, oldest first. So the running sums stay in its
cache and never exist for the whole volume, empty space costs nothing, and the thread count cannot change a result.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dare import progress
from dare.arrays import Array, Floats, Mask
from dare.geometry import to_world, unit
from dare.kernels.compile import step
from dare.kernels.threads import run
from dare.methods.plus.grid import Grid
from dare.picture.clip import clip_bounds
from dare.probe import picture_bounds
from dare.store.snapshot import Segment, Snapshot

_GROUP_SIDE = 4
GROUP_TILES = _GROUP_SIDE**3
"""How many tiles are worked on at once."""


class Visits(NamedTuple):
    """What a pasting kernel reads: frames of one segment, and the tiles that they cross."""

    tiles: Array
    """(K, 3): each tile's first voxel."""
    starts: Array
    """Tile k's visits are `starts[k]` up to `starts[k + 1]`."""
    visits: Array
    """(V, 3): a frame, and the first and last of its rows that can reach the tile."""
    image_to_voxel: Floats
    addresses: Array
    pasted: Mask
    """The pixels of a frame that count."""


def frame_corners_mm(snapshot: Snapshot, clip_px: tuple[float, ...] | None = None) -> Floats:
    """(N, 4, 3): the corners of each frame's picture, or of PLUS's clip rectangle, in order around it."""
    corners = np.empty((len(snapshot), 4, 3))
    for segment, start, stop in snapshot.runs():
        bounds = picture_bounds(segment.shape, segment.mask) if clip_px is None else clip_bounds(segment.shape, clip_px)
        top, bottom, left, right = bounds
        pixels = [(left, top), (right, top), (right, bottom), (left, bottom)]
        corners[start:stop] = to_world(snapshot.image_to_world[start:stop], pixels)
    return corners


class Tiling:
    """A grid cut into cubes of `side` voxels, and the frames that cross each."""

    def __init__(
        self, snapshot: Snapshot, grid: Grid, image_to_voxel: Floats, side: int, pasted_of: Callable[[Segment], Mask]
    ) -> None:
        self._snapshot, self._grid, self._side = snapshot, grid, side
        self._pasted = {segment: pasted_of(segment) for segment, _, _ in snapshot.runs()}
        self._image_to_voxel = image_to_voxel
        across, down, self._first_pixel = np.moveaxis(self._image_to_voxel, -1, 0)
        self._voxel_to_image = np.linalg.inv(np.stack([across, down, unit(np.cross(across, down))], axis=-1))
        last_pixel = np.array([(s.shape[1] - 1, s.shape[0] - 1, 0) for s in snapshot.segments]).reshape(-1, 3)
        self._last_pixel = last_pixel[snapshot.segment_of]

    def groups(self, reach: int, label: str) -> Iterator[tuple[Array, Array]]:
        """Yield (a few tiles that lie within `reach` voxels of a frame, the frames near them)."""
        side = _GROUP_SIDE * self._side
        firsts = side * _places(-(-self._grid.counts // side))
        for first in progress.track(firsts, label, len(firsts)):
            frames = np.flatnonzero(self._crossings(first[None], side, reach, slice(None))[0])
            if len(frames):
                tiles = first + self._side * _places(np.full(3, _GROUP_SIDE))
                tiles = tiles[(tiles < self._grid.counts).all(axis=1)]
                tiles = tiles[self._crossings(tiles, self._side, reach, frames)[0].any(axis=1)]
                yield np.ascontiguousarray(tiles), frames

    def batches(self, frames: Array) -> Iterator[tuple[Segment, Array]]:
        """Split frames into runs of one segment that can be held at once."""
        snapshot = self._snapshot
        for alike in np.split(frames, np.flatnonzero(np.diff(snapshot.segment_of[frames])) + 1):
            segment = snapshot.segment(alike[0])
            count = max(1, int(min(len(alike), snapshot.store.batch_bytes / self._pasted[segment].size)))
            for start in range(0, len(alike), count):
                yield segment, alike[start : start + count]

    def paste(self, tiles: Array, segment: Segment, frames: Array, kernel: Callable[..., None], *rest: Any) -> None:
        """Run `kernel(tickets, Visits, *rest)` on one batch."""
        crosses, low, high = self._crossings(tiles, self._side, 1, frames)
        starts = np.concatenate([[0], np.cumsum(crosses.sum(axis=1))])
        rows = np.clip([np.floor(low[crosses, 1]), np.ceil(high[crosses, 1])], 0, segment.shape[0] - 1)
        visits = np.column_stack([np.nonzero(crosses)[1], *rows]).astype(np.int64, order="C")
        with self._snapshot.store.holding(self._snapshot.stored_as[frames]) as addresses:
            work = Visits(tiles, starts, visits, self._image_to_voxel[frames], addresses, self._pasted[segment])
            run(kernel, work, *rest)

    def _crossings(self, firsts: Array, side: int, reach: int, frames: Array | slice) -> tuple[Mask, Floats, Floats]:
        """For each cube and frame: whether they meet, and the cube's span in (column, row, distance)."""
        to_image = self._voxel_to_image[frames]
        offsets = firsts[:, None] + (side - 1) / 2 - self._first_pixel[frames]
        centres = sum(offsets[..., axis, None] * to_image[..., axis] for axis in range(3))
        halves = np.abs(to_image).sum(axis=-1) * ((side - 1) / 2 + reach)
        low, high = centres - halves, centres + halves
        return ((high >= 0) & (low <= self._last_pixel[frames])).all(axis=-1), low, high


def _places(counts: Array) -> Array:
    """Every (x, y, z) below these counts, with x running fastest."""
    return np.argwhere(np.ones(counts[::-1], bool))[:, ::-1]


@step
def narrowed(first: float, last: float, start: float, slope: float, low: float, high: float) -> tuple[float, float]:
    """The part of columns first..last where `start + slope * column` lies in low..high."""
    if abs(slope) < 1e-12:
        return (first, last) if low <= start <= high else (1.0, 0.0)
    enters, leaves = (low - start) / slope, (high - start) / slope
    return min(max(first, min(enters, leaves)), last + 1), max(min(last, max(enters, leaves)), first - 1)
