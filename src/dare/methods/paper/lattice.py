"""Voxels, bricks and samples: the layout that building and reslicing share.

Voxel coordinates are `p / voxel_mm + 0.5`, so that rounding down gives the voxel. Kernels follow a pixel's coordinates
in fixed point, modulo 16 voxels. That is exact arithmetic, so a pixel near a face falls in exactly one voxel.
"""

import numpy as np

from dare.arrays import Array, Floats
from dare.kernels.compile import step
from dare.kernels.lanes import Lanes
from dare.kernels.vectors import Vector

BRICK = 16
"""Voxels along a brick's edge. Only occupied bricks are indexed."""
BRICK_VOXELS = BRICK**3
KEY_BITS = 21
MAX_VOXEL = BRICK << (KEY_BITS - 2)
"""The furthest from the origin that a frame may lie."""
FRACTION_BITS = 28
PixelCoordinates = tuple[Vector, Vector, Vector]
"""For each axis, a pixel's voxel coordinate: at the first pixel, per column and per row."""

# A sample is one int32: the pixels of one frame in one voxel, as frame << 16 | count << 12 | sum.
MAX_FRAMES = 1 << 15
MAX_COUNT = 15


@step
def brick_key(x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    """An int64 that names the brick with these coordinates."""
    half = 1 << (KEY_BITS - 1)
    return ((z + half) << (2 * KEY_BITS)) + ((y + half) << KEY_BITS) + (x + half)


def brick_of(keys: Array) -> Array:
    """(N, 3) brick coordinates."""
    bricks: Array = (keys[:, None] >> KEY_BITS * np.arange(3)) % (1 << KEY_BITS) - (1 << (KEY_BITS - 1))
    return bricks


@step
def place_in_brick(coordinate: Lanes, axis: int) -> Lanes:
    """One axis's part of a voxel's place in its brick. Cubes of 4 voxels lie together, so any plane reads few lines."""
    return ((coordinate & 3) | ((coordinate & 12) << 4)) << (2 * axis)


@step
def coordinate_in_brick(place: Lanes, axis: int) -> Lanes:
    return ((place >> (2 * axis)) & 3) | ((place >> (2 * axis + 4)) & 12)


def in_voxels(image_to_world: Floats, voxel_mm: float) -> Floats:
    """(..., 3, 3): for each world axis, a pixel's voxel coordinate at the first pixel, per column and per row."""
    coordinates: Floats = image_to_world[..., :3, [3, 0, 1]] / voxel_mm
    coordinates[..., 0] += 0.5
    return coordinates


def fixed_point(coordinates: Floats) -> Array:
    whole: Array = np.rint(coordinates % 16 * (1 << FRACTION_BITS)).astype(np.int64).astype(np.int32)
    return whole
