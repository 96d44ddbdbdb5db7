"""Three-vectors as tuples, for kernels: they stay in registers and allocate nothing."""

import math
from typing import Any

from dare.arrays import Array
from dare.kernels.compile import step

Vector = tuple[float, float, float]


@step
def vector(field: Vector) -> Vector:
    """The value of a record's field."""
    return float(field[0]), float(field[1]), float(field[2])


@step
def put(field: Any, values: Vector) -> None:
    """Set a record's field."""
    field[0], field[1], field[2] = values


@step
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@step
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@step
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@step
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@step
def length(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@step
def normalised(a: Vector) -> Vector:
    return scaled(a, 1 / length(a))


Pose = tuple[Vector, Vector, Vector]
"""An image in space: its first pixel, the step to the next column, and the step to the next row."""


@step
def pose_of(matrix: Array) -> Pose:
    return (
        (matrix[0, 3], matrix[1, 3], matrix[2, 3]),
        (matrix[0, 0], matrix[1, 0], matrix[2, 0]),
        (matrix[0, 1], matrix[1, 1], matrix[2, 1]),
    )


@step
def point_at(pose: Pose, column: float, row: float) -> Vector:
    return minus(minus(pose[0], scaled(pose[1], -column)), scaled(pose[2], -row))


@step
def duals(pose: Pose) -> Pose:
    """The vectors that measure an offset from the first pixel in columns, in rows, and in mm off the plane."""
    area = cross(pose[1], pose[2])
    per_area = scaled(area, 1 / dot(area, area))
    return cross(pose[2], per_area), cross(per_area, pose[1]), normalised(area)


Affine = Vector
"""A value over an image's pixels: at the first pixel, its change per column, and its change per row."""


@step
def affine(measure: Vector, origin: Vector, pose: Pose) -> Affine:
    """`measure . (p - origin)` over an image's pixels p."""
    return dot(measure, minus(pose[0], origin)), dot(measure, pose[1]), dot(measure, pose[2])
