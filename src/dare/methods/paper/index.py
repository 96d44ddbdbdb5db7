"""Building the voxel index: for each voxel, where its samples lie in one flat array.

Each voxel collects its own samples from the few frames that cross its brick. Nothing is sorted or locked, and a voxel's
samples come out in frame order on any device.
"""

import math
from dataclasses import dataclass

import numpy as np

from dare.arrays import Array
from dare.errors import DareError
from dare.kernels.access import gather, item, scatter, store_run, word_at
from dare.kernels.compile import allocating_kernel, step
from dare.kernels.device import Device
from dare.kernels.grid import THREADS
from dare.kernels.lanes import Lanes, any_lane, floor, larger, smaller, to_float, to_int, where
from dare.kernels.records import Record, flat
from dare.kernels.vectors import Vector
from dare.methods.paper.directory import MAX_BRICKS, directory_bytes, entry_of, is_sparse, without_empty_voxels
from dare.methods.paper.lattice import (
    BRICK,
    BRICK_VOXELS,
    FRACTION_BITS,
    MAX_COUNT,
    MAX_VOXEL,
    PixelCoordinates,
    brick_key,
    brick_of,
    coordinate_in_brick,
    fixed_point,
    in_voxels,
)
from dare.probe import picture_bounds
from dare.store.snapshot import Snapshot

ADVICE = "Check that the poses are in mm. Use a larger voxel_mm, or method adaptive, which needs no voxels."


class FrameInVoxels(Record, number=np.int32):
    """A row of the kernels' table `whole`."""

    home: Vector
    """The voxel of the frame's first pixel."""
    fixed: PixelCoordinates
    top: int
    bottom: int
    left: int
    right: int
    columns: int


class Measure(Record, number=np.float32):
    """A value that is affine in the voxel."""

    at_home: float
    per_voxel: Vector
    spread: float
    """The most that it differs within a voxel from its value at the centre."""


class FrameMeasures(Record, number=np.float32):
    """A row of the kernels' table `real`: a voxel's column and row in the frame, and its distance from it."""

    u: Measure
    v: Measure
    distance: Measure


FRAME, MEASURE, MEASURES = FrameInVoxels.offsets(), Measure.offsets(), FrameMeasures.offsets()
BLOCKS_PER_BRICK = BRICK_VOXELS // THREADS
_BRICKS_PER_BATCH = 512


@dataclass(frozen=True)
class Part:
    """The index of frames `start` to `stop`. The voxel with entry e has samples[starts[e] : starts[e + 1]]."""

    start: int
    stop: int
    keys: Array
    """The occupied bricks, sorted. On the host."""
    bounds: Array
    """The lowest voxel of any brick, and one past the highest."""
    sparse: int
    ranks: Array
    starts: Array
    samples: Array

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + self.ranks.nbytes + self.starts.nbytes + self.samples.nbytes


class Footprints:
    """Where some frames lie among the voxels. It needs their poses only."""

    def __init__(self, snapshot: Snapshot, start: int, stop: int, voxel_mm: float) -> None:
        coordinates = in_voxels(snapshot.image_to_world[start:stop], voxel_mm)
        self.whole = whole = FrameInVoxels.zeros(stop - start)
        for segment, first, end in snapshot.runs(start):
            run = whole[first - start : end - start]
            run["top"], run["bottom"], run["left"], run["right"] = picture_bounds(segment.shape, segment.mask)
            run["columns"] = segment.shape[1]
        corners = np.ones((stop - start, 3, 4))
        corners[:, 1] = np.column_stack([whole["left"], whole["right"]] * 2)
        corners[:, 2] = np.column_stack([whole["top"]] * 2 + [whole["bottom"]] * 2)
        corners = coordinates @ corners
        if np.abs(corners).max() >= MAX_VOXEL:
            raise DareError(
                f"Frames lie {np.abs(corners).max() * voxel_mm:,.0f} mm from the origin: too far.\n{ADVICE}"
            )
        self.boxes = (np.stack([corners.min(axis=2) - 0.01, corners.max(axis=2) + 0.01], axis=1) // BRICK).astype(
            np.int64
        )

        home = np.floor(coordinates[:, :, 0])
        whole["home"], whole["fixed"] = home, fixed_point(coordinates)
        area = np.cross(coordinates[:, :, 1], coordinates[:, :, 2])
        normal = area / np.linalg.norm(area, axis=1, keepdims=True)
        measures = np.linalg.inv(np.dstack([coordinates[:, :, 1:], normal]))
        at_home = measures @ (home + 0.5 - coordinates[:, :, 0])[:, :, None]
        spreads = 0.501 * np.abs(measures).sum(axis=2, keepdims=True) + 0.004
        self.real = FrameMeasures.zeros(stop - start)
        each = self.real.view(Measure.dtype).reshape(-1, 3)
        each["at_home"], each["per_voxel"], each["spread"] = at_home[..., 0], measures, spreads[..., 0]

        self.pixels = (whole["bottom"] - whole["top"] + 1.0) * (whole["right"] - whole["left"] + 1.0)
        self.voxels_crossed = self.pixels * np.abs(area).sum(axis=1)
        self.samples = float(np.minimum(self.pixels, self.voxels_crossed).sum())
        """About how many there will be, but for masks."""
        extents = np.sort(self.boxes[:, 1] - self.boxes[:, 0] + 1.0, axis=1)
        self.most_pairs = float(np.sum(extents[:, 1] * extents[:, 2] * np.minimum(extents[:, 0], 4)))

    def pairs(self) -> tuple[Array, Array]:
        """The key and the frame of each crossing of a brick by a frame, in frame order."""
        keys, frames = np.empty(int(self.most_pairs), np.int64), np.empty(int(self.most_pairs), np.int32)
        count = _list_pairs(self.whole, self.real, self.boxes, keys, frames)
        return keys[:count], frames[:count]


def build_part(snapshot: Snapshot, start: int, stop: int, voxel_mm: float, device: Device, pixels: Array) -> Part:
    """`pixels` holds the frames' addresses on the device."""
    xp, footprints = device.xp, Footprints(snapshot, start, stop, voxel_mm)
    extent = " x ".join(f"{size:,.0f}" for size in np.ptp(footprints.boxes, axis=(0, 1)) * BRICK * voxel_mm)
    what = f"Method dare, with voxels of {voxel_mm:g} mm over {extent} mm,"
    device.require(max(32 * footprints.most_pairs, 4 * BRICK * footprints.voxels_crossed.max()), what, ADVICE)
    keys, frames = map(xp.asarray, footprints.pairs())
    order = xp.argsort(keys, kind="stable")
    keys, frames = keys[order], frames[order]
    firsts = xp.flatnonzero(xp.diff(keys, prepend=-1, append=-1)).astype(np.int32)
    keys = device.to_host(keys[firsts[:-1]])
    corners = (BRICK * brick_of(keys)).astype(np.int32)
    bricks = len(keys)
    device.require(directory_bytes(bricks, footprints.samples), what, ADVICE)
    if bricks >= MAX_BRICKS:
        raise DareError(f"{what} would index over {MAX_BRICKS * BRICK_VOXELS:,} voxels.\n{ADVICE}")

    masks: list[Array] = []
    addresses = np.zeros((stop - start, 2), np.int64)
    addresses[:, 0] = pixels
    for segment, first, end in snapshot.runs(start):
        if first < stop and segment.mask is not None:
            masks.append(xp.asarray(np.pad(segment.mask.ravel().view(np.uint8), (0, 8))))
            addresses[first - start : end - start, 1] = device.address(masks[-1])
    whole, real = flat(footprints.whole, np.int32), flat(footprints.real)
    tables = [xp.asarray(table) for table in (corners, firsts, frames, whole, real, addresses)]

    ranks, sparse = xp.zeros((1, 2), np.int32), int(is_sparse(bricks, footprints.samples))

    def counted(first: int, count: int) -> Array:
        """A 0, and how many samples each voxel of these bricks has."""
        counts: Array = xp.zeros(count * BRICK_VOXELS + 1, np.int32)
        device.run(collect, count * BLOCKS_PER_BRICK, 0, first, *tables, 0, ranks, counts, counts)
        return counts

    if sparse:
        firsts_of_batches = range(0, bricks, _BRICKS_PER_BATCH)
        batches = (counted(first, min(_BRICKS_PER_BATCH, bricks - first))[1:] for first in firsts_of_batches)
        ranks, starts = without_empty_voxels(batches, bricks, device)
    else:
        starts = counted(0, bricks)
    xp.cumsum(starts, dtype=np.int32, out=starts)
    device.require(4 * int(starts[-1]), what, ADVICE)
    samples = xp.empty(int(starts[-1]), np.int32)
    device.run(collect, bricks * BLOCKS_PER_BRICK, 1, 0, *tables, sparse, ranks, starts, samples)
    bounds = np.array([corners.min(axis=0), corners.max(axis=0) + BRICK])
    return Part(start, stop, keys, bounds, sparse, ranks, starts, samples)


@step
def _measured(real: Array, at: int, x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    slopes = at + MEASURE.per_voxel
    return (
        x * item(real, slopes)
        + y * item(real, slopes + 1)
        + z * item(real, slopes + 2)
        + item(real, at + MEASURE.at_home)
    )


@allocating_kernel
def _list_pairs(whole: Array, real: Array, boxes: Array, keys: Array, frames: Array) -> int:
    count, brick = 0, np.empty(3, np.int64)
    for frame in range(len(whole)):
        own, measures, low, high = whole[frame], real[frame], boxes[frame, 0], boxes[frame, 1]
        normal, c = measures.distance.per_voxel, 0
        for axis in (1, 2):  # Along the axis nearest the normal, a frame crosses at most four bricks in a column.
            c = axis if abs(normal[axis]) > abs(normal[c]) else c
        a, b, per_brick = (c + 1) % 3, (c + 2) % 3, 1 / (BRICK * normal[c])
        for column in range((high[a] - low[a] + 1) * (high[b] - low[b] + 1)):
            brick[a], brick[b] = low[a] + column % (high[a] - low[a] + 1), low[b] + column // (high[a] - low[a] + 1)
            brick[c] = low[c]
            middle = low[c] - _at_brick(own, measures.distance, brick) * per_brick
            spread = BRICK * measures.distance.spread * abs(per_brick)
            for layer in range(max(low[c], math.ceil(middle - spread)), min(high[c], math.floor(middle + spread)) + 1):
                brick[c] = layer
                u, v = _at_brick(own, measures.u, brick), _at_brick(own, measures.v, brick)
                within_u = max(own.left - u, u - own.right) <= BRICK * measures.u.spread
                if within_u and max(own.top - v, v - own.bottom) <= BRICK * measures.v.spread:
                    keys[count], frames[count] = brick_key(brick[0], brick[1], brick[2]), frame
                    count += 1
    return count


@step
def _at_brick(frame: FrameInVoxels, measure: Measure, brick: Array) -> float:
    value = float(measure.at_home)
    for axis in range(3):
        value += measure.per_voxel[axis] * (BRICK * brick[axis] + (BRICK - 1) / 2 - frame.home[axis])
    return value


@step
def _fixed(whole: Array, at: int, u: Lanes, v: Lanes, voxel: Lanes) -> Lanes:
    """A pixel's fixed-point coordinate on one axis, counted from a voxel's low face."""
    return u * item(whole, at + 1) + v * item(whole, at + 2) + item(whole, at) - (voxel << FRACTION_BITS)


@step
def collect(
    block: int,
    thread: Lanes,
    filling: int,
    first_brick: int,
    corners: Array,
    firsts: Array,
    frames: Array,
    whole: Array,
    real: Array,
    addresses: Array,
    sparse: int,
    ranks: Array,
    starts: Array,
    samples: Array,
) -> None:
    """A grid kernel with a thread for each voxel. It counts the voxel's samples, or with `filling` writes them."""
    brick, voxel = first_brick + block // BLOCKS_PER_BRICK, thread + block % BLOCKS_PER_BRICK * THREADS
    entry, occupied = entry_of(sparse, ranks, brick - first_brick, voxel, voxel >= 0)
    if not any_lane(occupied):
        return
    x = coordinate_in_brick(voxel, 0) + item(corners, 3 * brick)
    y = coordinate_in_brick(voxel, 1) + item(corners, 3 * brick + 1)
    z = coordinate_in_brick(voxel, 2) + item(corners, 3 * brick + 2)
    cursor = gather(starts, entry, occupied & (filling != 0))
    for pair in range(item(firsts, brick), item(firsts, brick + 1)):
        frame = item(frames, pair)
        ints, at = frame * FRAME.size, frame * MEASURES.size
        dx, dy = to_float(x - item(whole, ints + FRAME.home)), to_float(y - item(whole, ints + FRAME.home + 1))
        dz = to_float(z - item(whole, ints + FRAME.home + 2))
        crossed = occupied & (
            abs(_measured(real, at + MEASURES.distance, dx, dy, dz))
            <= item(real, at + MEASURES.distance + MEASURE.spread)
        )
        if not any_lane(crossed):
            continue
        # Only the few pixels under the voxel can lie in it.
        u, v = _measured(real, at + MEASURES.u, dx, dy, dz), _measured(real, at + MEASURES.v, dx, dy, dz)
        left = larger(
            0 - to_int(floor(item(real, at + MEASURES.u + MEASURE.spread) - u)), item(whole, ints + FRAME.left)
        )
        right = smaller(
            to_int(floor(u + item(real, at + MEASURES.u + MEASURE.spread))), item(whole, ints + FRAME.right)
        )
        row = larger(0 - to_int(floor(item(real, at + MEASURES.v + MEASURE.spread) - v)), item(whole, ints + FRAME.top))
        bottom = smaller(
            to_int(floor(v + item(real, at + MEASURES.v + MEASURE.spread))), item(whole, ints + FRAME.bottom)
        )
        column, merged, pending = left, voxel * 0, crossed & (left <= right) & (row <= bottom)
        while any_lane(pending):
            pixel = row * item(whole, ints + FRAME.columns) + column
            greys, unmasked = voxel * 0, voxel * 0 + 0x01010101
            if filling != 0:
                greys = word_at(item(addresses, 2 * frame), pixel, pending)
            if item(addresses, 2 * frame + 1) != 0:
                unmasked = word_at(item(addresses, 2 * frame + 1), pixel, pending)
            fx, fy = (
                _fixed(whole, ints + FRAME.fixed, column, row, x),
                _fixed(whole, ints + FRAME.fixed + 3, column, row, y),
            )
            fz = _fixed(whole, ints + FRAME.fixed + 6, column, row, z)
            for byte in range(4):
                inside = pending & (column <= right) & (((fx | fy | fz) >> FRACTION_BITS) == 0)
                inside = inside & (((unmasked >> (8 * byte)) & 255) != 0)
                merged = where(inside, merged + ((greys >> (8 * byte)) & 255) + (1 << 12), merged)
                column, fx = column + 1, fx + item(whole, ints + FRAME.fixed + 1)
                fy, fz = fy + item(whole, ints + FRAME.fixed + 4), fz + item(whole, ints + FRAME.fixed + 7)
            row, column = where(column > right, row + 1, row), where(column > right, left, column)
            pending = pending & (row <= bottom)
            done = ((merged >> 12) > MAX_COUNT - 4) | ((merged != 0) & (row > bottom))
            if any_lane(done):
                if filling != 0:
                    scatter(samples, cursor, merged | (frame << 16), done)
                cursor, merged = where(done, cursor + 1, cursor), where(done, 0, merged)
    if filling == 0:
        store_run(starts, entry + 1, cursor)
