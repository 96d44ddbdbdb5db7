"""Finding the points near a place, in a time that hardly grows with their number.

Points are kept in Morton order, which puts neighbours side by side. A binary tree of bounding boxes covers runs of
them: node n has the children 2n and 2n + 1, and the second half of the nodes are leaves.
"""

import math

import numpy as np

from dare.arrays import Array, Floats
from dare.kernels.compile import allocating_kernel, step

CELL_MM = 4.0
MOST_FOUND = 1024
_LEAF_POINTS = 32
_KEY_BITS = 21


@allocating_kernel
def cell_keys(points_mm: Floats) -> Array:
    """The Morton number of the cell that each point lies in."""
    keys = np.zeros(len(points_mm), np.int64)
    for index in range(len(points_mm)):
        for axis in range(3):
            cell = math.floor(points_mm[index, axis] / CELL_MM) + (1 << (_KEY_BITS - 1))
            for bit in range(_KEY_BITS):
                keys[index] |= ((cell >> bit) & 1) << (3 * bit + axis)
    return keys


def morton_order(points_mm: Floats) -> Array:
    return np.argsort(cell_keys(points_mm), kind="stable")


def boxes_around(points_mm: Floats) -> Floats:
    """(nodes, 2, 3): the lowest and highest corner of each node, for points in Morton order."""
    leaves = 1 << (max(len(points_mm) - 1, 0) // _LEAF_POINTS).bit_length()
    boxes = np.full((2 * leaves, 2, 3), [[np.inf], [-np.inf]])
    starts = np.arange(0, len(points_mm), _LEAF_POINTS)
    for side, extreme in enumerate((np.minimum, np.maximum)):
        boxes[leaves : leaves + len(starts), side] = extreme.reduceat(points_mm, starts)
        level = leaves
        while level := level // 2:
            children = boxes[2 * level : 4 * level, side]
            boxes[level : 2 * level, side] = extreme(children[::2], children[1::2])
    return boxes


@step
def _squared_to_box(boxes: Floats, node: int, x: float, y: float, z: float) -> float:
    squared: float = (
        max(boxes[node, 0, 0] - x, x - boxes[node, 1, 0], 0.0) ** 2
        + max(boxes[node, 0, 1] - y, y - boxes[node, 1, 1], 0.0) ** 2
        + max(boxes[node, 0, 2] - z, z - boxes[node, 1, 2], 0.0) ** 2
    )
    return squared


@step
def gather(
    points_mm: Floats, boxes: Floats, x: float, y: float, z: float, nearest: float, margin: float, found: Array
) -> tuple[int, float]:
    """List in `found` the points whose squared distance is within `margin` of the nearest's, and a few more.

    Returns their number and the nearest's squared distance. With `nearest` given as 0, the search is of a ball.
    """
    leaves, count, waiting = len(boxes) // 2, 0, len(found) - 1  # Nodes wait in a stack at the end of `found`.
    found[waiting] = 1
    while waiting < len(found) and count + _LEAF_POINTS < waiting:
        node = found[waiting]
        waiting += 1
        if not _squared_to_box(boxes, node, x, y, z) < nearest + margin:
            continue
        if node < leaves:
            right_first = _squared_to_box(boxes, 2 * node + 1, x, y, z) < _squared_to_box(boxes, 2 * node, x, y, z)
            waiting -= 2
            found[waiting], found[waiting + 1] = 2 * node + right_first, 2 * node + 1 - right_first
            continue
        first = (node - leaves) * _LEAF_POINTS
        for index in range(first, min(first + _LEAF_POINTS, len(points_mm))):
            squared = (points_mm[index, 0] - x) ** 2 + (points_mm[index, 1] - y) ** 2 + (points_mm[index, 2] - z) ** 2
            nearest = min(nearest, squared)
            if squared < nearest + margin:
                found[count] = index
                count += 1
    return count, nearest


@allocating_kernel
def distances_mm(points_mm: Floats, boxes: Floats, places_mm: Floats, most_mm: float) -> Floats:
    """From each place to the nearest point, up to `most_mm`."""
    found, distances = np.empty(MOST_FOUND, np.int64), np.empty(len(places_mm))
    for index in range(len(places_mm)):
        x, y, z = places_mm[index, 0], places_mm[index, 1], places_mm[index, 2]
        distances[index] = math.sqrt(gather(points_mm, boxes, x, y, z, most_mm**2, 0.0, found)[1])
    return distances


def near(places_mm: Floats, points_mm: Floats, reach_mm: float) -> Array:
    """The indexes of the places that have any of the points, in any order, within reach."""
    ordered = points_mm[morton_order(points_mm)]
    return np.flatnonzero(distances_mm(ordered, boxes_around(ordered), places_mm, reach_mm) < reach_mm)
