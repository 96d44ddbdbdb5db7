"""Reslicing the index: sum each voxel near the plane once, then box-filter those sums.

The world's axes are renamed a, b, c, with c nearest the plane's normal. The slab of voxels near the plane is held as
layers over columns (a, b), each column shifted along c by `shear_a[a] + shear_b[b]` to follow the plane. It has two
channels: the weighted sum of grey levels, and the sum of weights.
"""

import math
from collections.abc import Sequence

import numpy as np

from dare.arrays import Array
from dare.kernels.access import gather, item, load_run, load_same, prefetch_fours, scatter, store_run
from dare.kernels.compile import step
from dare.kernels.device import Device
from dare.kernels.lanes import Lanes, any_lane, exp, floor, larger, on_cpu, smaller, sqrt, to_float, to_int, where
from dare.kernels.records import Record, flat
from dare.methods.paper.directory import entry_of
from dare.methods.paper.index import Part
from dare.methods.paper.lattice import (
    BRICK,
    BRICK_VOXELS,
    FRACTION_BITS,
    PixelCoordinates,
    brick_key,
    fixed_point,
    in_voxels,
    place_in_brick,
)
from dare.probe import Plane


class SlabGrid(Record, number=np.int32):
    """In voxels. In the kernels' table `whole`, the shear of each column along a, and then along b, follows it."""

    columns_a: int
    columns_b: int
    layers: int
    radius: int
    axis_a: int
    axis_b: int
    axis_c: int
    rows: int
    columns: int
    fixed: PixelCoordinates


class SlabPlane(Record, number=np.float32):
    """The kernels' table `real`. The plane's c over a column is middle + a slope_a + b slope_b."""

    middle: float
    slope_a: float
    slope_b: float
    half_thickness: float
    decay: float
    per_full_weight: float
    pixel: PixelCoordinates


GRID, PLANE = SlabGrid.offsets(), SlabPlane.offsets()
SHEARS = GRID.size


class Slab:
    """The voxels that one plane's pixels can draw on, within `bounds`."""

    def __init__(self, plane: Plane, voxel_mm: float, radius: int, bounds: Array) -> None:
        self._shape, self._radius = plane.shape, radius
        coordinates = in_voxels(plane.image_to_world, voxel_mm)
        (_, ux, vx), (_, uy, vy), (_, uz, vz) = rows = coordinates.tolist()
        normal = [uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx]
        c = max(range(3), key=lambda axis: abs(normal[axis]))
        self._axes = a, b, c = (*(axis for axis in range(3) if axis != c), c)
        self._pixel_area = math.hypot(*normal)

        self._origin, self._size = [0, 0, 0], [0, 0]
        for place, axis in enumerate((a, b)):
            first, across, down = (
                rows[axis][0],
                rows[axis][1] * (plane.shape[1] - 1),
                rows[axis][2] * (plane.shape[0] - 1),
            )
            low = max(first + min(across, 0) + min(down, 0) - 1, bounds[0, axis] - radius) - radius
            high = min(first + max(across, 0) + max(down, 0) + 1, bounds[1, axis] + radius) + radius
            self._origin[place] = int(low // BRICK) * BRICK
            self._size[place] = max(0, int(high // BRICK + 1) * BRICK - self._origin[place])
        slopes = self._slopes = -normal[a] / normal[c], -normal[b] / normal[c]
        middle = (
            rows[c][0]
            - 0.5
            + sum(s * (o + 0.5 - rows[x][0]) for s, o, x in zip(slopes, self._origin, (a, b), strict=False))
        )
        self._origin[2] = int(middle // BRICK) * BRICK
        self._middle = middle - self._origin[2]
        self._half = (radius + 0.5) * (1 + abs(slopes[0]) + abs(slopes[1])) + 0.02
        self._layers = 2 * int(self._half + 1) + 1
        self.cells = 2 * self._layers * self._size[0] * self._size[1]
        self._coordinates = coordinates[[a, b, c]]
        self._coordinates[:, 0] -= self._origin
        reach = self._half + abs(slopes[0]) * self._size[0] + abs(slopes[1]) * self._size[1] + BRICK
        self.is_empty = 0 in self._size or not bounds[0, c] - reach < self._origin[2] < bounds[1, c] + reach

    def render(
        self, device: Device, parts: Sequence[Part], weights: Array, decay: float, scale: float
    ) -> tuple[Array, Array]:
        """`weights` has each frame's weight divided by `scale`. A voxel's weight also falls by exp(-decay distance)."""
        xp, cells, (size_a, size_b), (rows, columns) = device.xp, self.cells, self._size, self._shape
        what, advice = "A plane this large, at this voxel_mm and radius_mm,", "Check that its pose is in mm."
        device.require(8 * cells if cells < 2**31 else math.inf, what, advice)
        shear_a = np.rint(self._middle + self._slopes[0] * np.arange(size_a)).astype(np.int32) - self._layers // 2
        shear_b = np.rint(self._slopes[1] * np.arange(size_b)).astype(np.int32)
        grid = SlabGrid.of(
            columns_a=size_a,
            columns_b=size_b,
            layers=self._layers,
            radius=self._radius,
            axis_a=self._axes[0],
            axis_b=self._axes[1],
            axis_c=self._axes[2],
            rows=rows,
            columns=columns,
            fixed=fixed_point(self._coordinates),
        )
        plane = SlabPlane.of(
            middle=self._middle,
            slope_a=self._slopes[0],
            slope_b=self._slopes[1],
            half_thickness=self._half,
            decay=decay,
            # Confidence is full where the cube holds as much weight as one well-aligned frame gives it.
            per_full_weight=scale / max(1.0, (2 * self._radius + 1) ** 2 / self._pixel_area),
            pixel=self._coordinates,
        )
        whole, real = np.concatenate([flat(grid, np.int32), shear_a, shear_b]), flat(plane)

        sums, columns_used = xp.empty(cells, np.float32), self._columns_used()
        lowest, keys = self._bricks(columns_used, shear_a, shear_b)
        for number, part in enumerate(parts):
            found = np.minimum(np.searchsorted(part.keys, keys), len(part.keys) - 1)
            slots = np.where(part.keys[found] == keys, found, -1).astype(np.int32)
            stages = int(number > 0), int(number == len(parts) - 1 and decay == 0)
            index = (lowest, slots, keys.shape[1], part.sparse, part.ranks, part.starts, part.samples)
            own = weights[part.start : part.stop]
            device.run(sum_voxels, len(columns_used), columns_used, *stages, whole, real, *index, own, sums)
        image, confidence = xp.empty(self._shape, np.uint8), xp.empty(self._shape, np.float32)
        tiles = -(-rows // BRICK) * -(-columns // BRICK)
        if decay == 0:
            boxed = xp.empty(cells // self._layers * (self._layers - 2 * self._radius), np.float32)
            device.run(box_along_b, len(columns_used), columns_used, whole, sums, boxed)
            device.run(box_pixels, tiles, whole, real, boxed, image, confidence)
        else:
            device.run(weigh_pixels, tiles, whole, real, sums, image, confidence)
        return image, confidence

    def _columns_used(self) -> Array:
        """The columns of bricks, numbered along a and then b, that lie within the radius of some pixel."""
        (first_a, ua, va), (first_b, ub, vb), _ = self._coordinates.tolist()
        a = np.arange(BRICK / 2 - first_a, self._size[0] - first_a, BRICK)
        b = np.arange(BRICK / 2 - first_b, self._size[1] - first_b, BRICK)[:, None]
        area, reach = ua * vb - ub * va, BRICK / 2 + self._radius + 0.1
        used = []
        for per_a, per_b, count in ((vb / area, -va / area, self._shape[1]), (-ub / area, ua / area, self._shape[0])):
            half = (count - 1) / 2
            used.append(np.abs((per_a * a - half) + per_b * b) <= half + reach * (abs(per_a) + abs(per_b)))
        return np.flatnonzero(used[0] & used[1]).astype(np.int32)

    def _bricks(self, columns: Array, shear_a: Array, shear_b: Array) -> tuple[Array, Array]:
        """For each column of bricks, the lowest that the slab meets, and the keys from that one up."""
        b, a = np.divmod(columns, self._size[0] // BRICK, dtype=np.int64)
        end_a, end_b = ((BRICK - 1) * (slope < 0) for slope in self._slopes)
        lowest = (shear_a[end_a::BRICK][a] + shear_b[end_b::BRICK][b]) // BRICK
        depth = int(self._layers + BRICK * (abs(self._slopes[0]) + abs(self._slopes[1])) + 1) // BRICK + 2
        unit = [brick_key(*(int(axis == own) for axis in range(3))) - brick_key(0, 0, 0) for own in self._axes]
        origin = brick_key(0, 0, 0) + sum(step * first // BRICK for step, first in zip(unit, self._origin, strict=True))
        return lowest, (origin + a * unit[0] + b * unit[1])[:, None] + (lowest[:, None] + np.arange(depth)) * unit[2]


@step
def _tile(block: int, thread: Lanes, width: int) -> tuple[Lanes, Lanes]:
    """The place of a thread, when blocks are 16 x 16 tiles of something `width` wide."""
    across = (width + BRICK - 1) // BRICK
    return (thread & 15) + block % across * BRICK, (thread >> 4) + block // across * BRICK


@step
def sum_voxels(
    block: int,
    thread: Lanes,
    columns: Array,
    adding: int,
    boxing: int,
    whole: Array,
    real: Array,
    lowest: Array,
    slots: Array,
    depth: int,
    sparse: int,
    ranks: Array,
    starts: Array,
    samples: Array,
    weights: Array,
    sums: Array,
) -> None:
    """Equation 2 over each voxel of a column. With `boxing`, layer k becomes the sum of layers k to k + 2 radius."""
    size_a, layers = item(whole, GRID.columns_a), item(whole, GRID.layers)
    area = size_a * item(whole, GRID.columns_b)
    a, b = _tile(item(columns, block), thread, size_a)
    base = load_run(whole, a + SHEARS) + load_same(whole, b + SHEARS + size_a)
    middle = (
        to_float(a) * item(real, PLANE.slope_a) + to_float(b) * item(real, PLANE.slope_b) + item(real, PLANE.middle)
    )
    in_brick = place_in_brick(a, item(whole, GRID.axis_a)) | place_in_brick(b, item(whole, GRID.axis_b))
    if on_cpu():  # noqa: SIM102
        if sparse == 0 and any_lane((b & 3) == 0):
            # Four rows share their cache lines. Ask for them all at once, ahead of loops that would wait for each.
            for layer in range(layers):
                slot = gather(slots, ((base + layer) >> 4) + (block * depth - item(lowest, block)), True)
                place = in_brick | place_in_brick(base + layer, item(whole, GRID.axis_c))
                prefetch_fours(samples, gather(starts, slot * BRICK_VOXELS + place, slot >= 0))
    for layer in range(layers):
        c, cell = base + layer, b * size_a + a + 2 * layer * area
        grey, weight = middle * 0.0, middle * 0.0
        if adding != 0:
            grey, weight = load_run(sums, cell), load_run(sums, cell + area)
        wanted = abs(to_float(c) - middle) <= item(real, PLANE.half_thickness)
        if any_lane(wanted):
            slot = gather(slots, (c >> 4) + (block * depth - item(lowest, block)), wanted)
            place = in_brick | place_in_brick(c, item(whole, GRID.axis_c))
            entry, wanted = entry_of(sparse, ranks, slot, place, wanted & (slot >= 0))
            cursor, stop = gather(starts, entry, wanted), gather(starts, entry + 1, wanted)
            while any_lane(cursor < stop):
                sample = gather(samples, cursor, cursor < stop)
                frame_weight = gather(weights, sample >> 16, cursor < stop)
                grey = grey + frame_weight * to_float(sample & 4095)
                weight = weight + frame_weight * to_float((sample >> 12) & 15)
                cursor = cursor + 1
        store_run(sums, cell, grey)
        store_run(sums, cell + area, weight)
    for channel in range(boxing * 2 * (layers - 2 * item(whole, GRID.radius))):
        cell, summed = b * size_a + a + channel * area, middle * 0.0
        for offset in range(2 * item(whole, GRID.radius) + 1):
            summed = summed + load_run(sums, cell + 2 * offset * area)
        store_run(sums, cell, summed)


@step
def box_along_b(block: int, thread: Lanes, columns: Array, whole: Array, sums: Array, boxed: Array) -> None:
    """Neighbours beyond the slab are clamped into it: only sums that no pixel reads have any."""
    size_a, size_b, radius = item(whole, GRID.columns_a), item(whole, GRID.columns_b), item(whole, GRID.radius)
    area, layers = size_a * size_b, item(whole, GRID.layers) - 2 * radius
    a, b = _tile(item(columns, block), thread, size_a)
    shear = load_same(whole, b + SHEARS + size_a)
    for layer in range(layers):
        grey, weight = to_float(a * 0), to_float(a * 0)
        for offset in range(-radius, radius + 1):
            other = smaller(larger(b + offset, 0), size_b - 1)
            other_layer = smaller(larger(shear - load_same(whole, other + SHEARS + size_a) + layer, 0), layers - 1)
            cell = other_layer * (2 * area) + other * size_a + a
            grey, weight = grey + load_run(sums, cell), weight + load_run(sums, cell + area)
        store_run(boxed, b * size_a + a + 2 * layer * area, grey)
        store_run(boxed, b * size_a + a + (2 * layer + 1) * area, weight)


@step
def _pixel_voxel(whole: Array, real: Array, axis: int, column: Lanes, row: Lanes) -> tuple[Lanes, Lanes]:
    """A pixel's voxel on one axis, and its offset from that voxel's centre. Floats come near; fixed point decides."""
    at, fixed_at = PLANE.pixel + 3 * axis, GRID.fixed + 3 * axis
    near = to_float(column) * item(real, at + 1) + to_float(row) * item(real, at + 2) + item(real, at)
    guess = to_int(floor(smaller(larger(near, -1e8), 1e8)))
    fixed = column * item(whole, fixed_at + 1) + row * item(whole, fixed_at + 2) + item(whole, fixed_at)
    voxel = guess + ((fixed - (guess << FRACTION_BITS)) >> FRACTION_BITS)
    return voxel, near - to_float(voxel) - 0.5


@step
def _in_slab(whole: Array, column: Lanes, row: Lanes, a: Lanes, b: Lanes) -> Lanes:
    radius = item(whole, GRID.radius)
    inside = (
        (a >= radius)
        & (a < item(whole, GRID.columns_a) - radius)
        & (b >= radius)
        & (b < item(whole, GRID.columns_b) - radius)
    )
    return inside & (column < item(whole, GRID.columns)) & (row < item(whole, GRID.rows))


@step
def _cell(whole: Array, a: Lanes, b: Lanes, c: Lanes, layers: int, wanted: Lanes) -> Lanes:
    """Where a voxel's first channel lies. `c` comes with `shear_b` already taken off."""
    layer = smaller(larger(c - gather(whole, a + SHEARS, wanted), 0), layers - 1)
    return (layer * (2 * item(whole, GRID.columns_b)) + b) * item(whole, GRID.columns_a) + a


@step
def _finish(
    whole: Array, real: Array, column: Lanes, row: Lanes, grey: Lanes, weight: Lanes, image: Array, confidence: Array
) -> None:
    pixel, covered = row * item(whole, GRID.columns) + column, weight > 0.0
    level = to_int(where(covered, smaller(grey / weight + 0.5, 255.0), 0.0))
    sure = where(covered, smaller(larger(weight * item(real, PLANE.per_full_weight), 1e-30), 1.0), 0.0)
    if any_lane((column >= item(whole, GRID.columns)) | (row >= item(whole, GRID.rows))):
        inside = (column < item(whole, GRID.columns)) & (row < item(whole, GRID.rows))
        scatter(image, pixel, level, inside)
        scatter(confidence, pixel, sure, inside)
    else:
        store_run(image, pixel, level)
        store_run(confidence, pixel, sure)


@step
def box_pixels(
    block: int, thread: Lanes, whole: Array, real: Array, boxed: Array, image: Array, confidence: Array
) -> None:
    """The last axis of the box filter, for each pixel's own voxel only."""
    column, row = _tile(block, thread, item(whole, GRID.columns))
    a, b = _pixel_voxel(whole, real, 0, column, row)[0], _pixel_voxel(whole, real, 1, column, row)[0]
    radius, size_a, wanted = item(whole, GRID.radius), item(whole, GRID.columns_a), _in_slab(whole, column, row, a, b)
    c = _pixel_voxel(whole, real, 2, column, row)[0] - gather(whole, b + SHEARS + size_a, wanted) - radius
    grey, weight = to_float(a * 0), to_float(a * 0)
    for offset in range(-radius, radius + 1):
        cell = _cell(whole, a + offset, b, c, item(whole, GRID.layers) - 2 * radius, wanted)
        grey = grey + gather(boxed, cell, wanted)
        weight = weight + gather(boxed, cell + size_a * item(whole, GRID.columns_b), wanted)
    _finish(whole, real, column, row, grey, weight, image, confidence)


@step
def weigh_pixels(
    block: int, thread: Lanes, whole: Array, real: Array, sums: Array, image: Array, confidence: Array
) -> None:
    """With a distance weight the cube does not separate into axes, so each pixel visits all of it."""
    column, row = _tile(block, thread, item(whole, GRID.columns))
    a, off_a = _pixel_voxel(whole, real, 0, column, row)
    b, off_b = _pixel_voxel(whole, real, 1, column, row)
    c, off_c = _pixel_voxel(whole, real, 2, column, row)
    radius, size_a, wanted = item(whole, GRID.radius), item(whole, GRID.columns_a), _in_slab(whole, column, row, a, b)
    grey, weight = to_float(a * 0), to_float(a * 0)
    for db in range(-radius, radius + 1):
        sheared = c - gather(whole, b + db + SHEARS + size_a, wanted)
        for da in range(-radius, radius + 1):
            for dc in range(-radius, radius + 1):
                cell = _cell(whole, a + da, b + db, sheared + dc, item(whole, GRID.layers), wanted)
                x, y, z = off_a - to_float(da), off_b - to_float(db), off_c - to_float(dc)
                nearness = exp(larger(-sqrt(x * x + y * y + z * z) * item(real, PLANE.decay), -40.0))
                grey = grey + nearness * gather(sums, cell, wanted)
                weight = weight + nearness * gather(sums, cell + size_a * item(whole, GRID.columns_b), wanted)
    _finish(whole, real, column, row, grey, weight, image, confidence)
