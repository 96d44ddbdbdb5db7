"""Poses.

`image_to_world` takes (column, row, 0, 1), integers at pixel centres, to mm. Its third column is ignored.
"""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dare.arrays import Floats, Shape
from dare.errors import DareError

MAX_SIDE_PX = 8192
MAX_COORDINATE_MM = 1e6
PIXEL_RANGE_MM = (1e-6, 1e3)
MIN_AXIS_ANGLE_DEG = 20.0
_RIGID_WITHIN = 0.02
"""Enough for a rotation that was typed with two decimals."""


def pose_fault(image_to_world: Floats) -> str | None:
    """Why one 4x4 cannot place an image, or None if it can. Plain floats, as every reslice passes through here."""
    (ax, bx, _, x), (ay, by, _, y), (az, bz, _, z), (p, q, _, w) = image_to_world.tolist()
    if not math.isfinite(ax + ay + az + bx + by + bz + x + y + z + p + q + w):
        return "holds NaN or infinity"
    if abs(p) + abs(q) + abs(w - 1) > 1e-4:
        return "does not end in the row 0 0 0 1 (is it transposed?)"
    across_mm, down_mm = math.hypot(ax, ay, az), math.hypot(bx, by, bz)
    if min(across_mm, down_mm) < PIXEL_RANGE_MM[0]:
        return "is singular: an image axis has no length"
    if max(across_mm, down_mm) > PIXEL_RANGE_MM[1]:
        return f"makes a pixel {max(across_mm, down_mm):.3g} mm wide (are its units mm?)"
    apart_deg = math.degrees(math.acos(min(1.0, abs(ax * bx + ay * by + az * bz) / (across_mm * down_mm))))
    if apart_deg < MIN_AXIS_ANGLE_DEG:
        return f"is singular or nearly so: its image axes are {apart_deg:.1f} degrees apart, not about 90"
    if math.hypot(x, y, z) > MAX_COORDINATE_MM:
        return f"lies {math.hypot(x, y, z):.3g} mm from the origin, beyond the limit of 1 km (are its units mm?)"
    return None


def as_floats(values: ArrayLike, name: str) -> Floats:
    try:
        return np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise DareError(f"{name} must be an array of numbers: {error}") from error


def checked_vector(values: ArrayLike, name: str) -> Floats:
    vector = as_floats(values, name)
    if vector.shape != (3,) or not np.isfinite(vector).all():
        raise DareError(f"{name} must be three numbers, none of them NaN or infinity, not {values!r}.")
    return vector


def checked_pose(pose: ArrayLike, name: str = "A plane's image_to_world") -> Floats:
    """A float64 copy of one pose that can place an image."""
    matrix = as_floats(pose, name)
    if matrix.shape != (4, 4):
        raise DareError(f"{name} must have the shape (4, 4), not {matrix.shape}.")
    if fault := pose_fault(matrix):
        raise DareError(f"{name} {fault}.")
    return matrix


def checked_probe_pose(probe_to_world: ArrayLike) -> Floats:
    """A float64 copy of one rigid pose."""
    pose = checked_pose(probe_to_world, "probe_to_world")
    (ax, bx, _, _), (ay, by, _, _), (az, bz, _, _), _ = pose.tolist()
    across, down, skew = math.hypot(ax, ay, az), math.hypot(bx, by, bz), ax * bx + ay * by + az * bz
    if max(abs(across - 1), abs(down - 1), abs(skew)) > _RIGID_WITHIN:
        raise DareError(
            f"probe_to_world must be rigid, and its first two axes have the lengths {across:.3g} and {down:.3g}"
            f" and the dot product {skew:.2g}.\nAn image_to_world, which carries the pixel size, goes to reslice."
        )
    return pose


def checked_poses(image_to_world: ArrayLike) -> Floats:
    """A float64 copy of (N, 4, 4) poses, each of which can place an image."""
    poses = as_floats(image_to_world, "image_to_world")
    if poses.ndim != 3 or poses.shape[1:] != (4, 4):
        raise DareError(f"image_to_world must have the shape (N, 4, 4), not {poses.shape}.")
    for index, pose in enumerate(poses):
        if fault := pose_fault(pose):
            raise DareError(f"Pose {index} {fault}.\nCorrect it, or leave that frame out.")
    return poses


def checked_shape(shape: Any) -> Shape:
    try:
        rows, columns = map(operator.index, shape)
    except (TypeError, ValueError) as error:
        raise DareError(f"shape must be two whole numbers, (rows, columns), not {shape!r}.") from error
    if not (0 < rows <= MAX_SIDE_PX and 0 < columns <= MAX_SIDE_PX):
        raise DareError(f"An image of {rows} x {columns} pixels cannot be used: each side must be 1 to {MAX_SIDE_PX}.")
    return rows, columns


def unit(vectors: Floats) -> Floats:
    result: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return result


def pixel_size_mm(image_to_world: Floats) -> Floats:
    """(..., 2): the step to the next column and to the next row."""
    sizes: Floats = np.linalg.norm(image_to_world[..., :3, :2], axis=-2)
    return sizes


def image_axes(image_to_world: Floats) -> Floats:
    """(..., 3, 3) rotation whose columns are the image's x, y (made perpendicular to x) and normal."""
    x = unit(image_to_world[..., :3, 0])
    normal = unit(np.cross(x, image_to_world[..., :3, 1]))
    return np.stack([x, np.cross(normal, x), normal], axis=-1)


def to_world(image_to_world: Floats, pixels: ArrayLike) -> Floats:
    """(..., K, 3) world points of (K, 2) pixels, given as (column, row)."""
    steps = np.swapaxes(image_to_world[..., :3, :2], -1, -2)
    points: Floats = np.asarray(pixels, dtype=np.float64) @ steps + image_to_world[..., None, :3, 3]
    return points


def corners_mm(image_to_world: Floats, shape: Shape) -> Floats:
    """(..., 4, 3) centres of the corner pixels, in order around the image from the first pixel."""
    last_row, last_column = shape[0] - 1, shape[1] - 1
    return to_world(image_to_world, [(0, 0), (last_column, 0), (last_column, last_row), (0, last_row)])


def with_normal(image_to_world: Floats) -> Floats:
    """A copy that can be inverted: its third column is the normal times the mean pixel size, as PLUS writes it."""
    full = image_to_world.copy()
    full[..., :3, 2] = image_axes(full)[..., 2] * pixel_size_mm(full).mean(axis=-1, keepdims=True)
    full[..., 3, :] = (0, 0, 0, 1)
    return full


def probe_to_world(image_to_world: Floats, face_px: tuple[float, float]) -> Floats:
    """The rigid pose at the middle of the transducer face, with the image's axes."""
    rigid = np.zeros_like(image_to_world)
    rigid[..., :3, :3] = image_axes(image_to_world)
    rigid[..., :3, 3] = to_world(image_to_world, [face_px])[..., 0, :]
    rigid[..., 3, 3] = 1
    return rigid


def image_to_probe(image_to_world: Floats, face_px: tuple[float, float]) -> Floats:
    """The pixel size, skew and offset that are left once `probe_to_world` is taken out."""
    remainder: Floats = np.linalg.inv(probe_to_world(image_to_world, face_px)) @ with_normal(image_to_world)
    return remainder


def moved(
    image_to_world: ArrayLike,
    face_px: tuple[float, float],
    offset_mm: ArrayLike = (0, 0, 0),
    turn_deg: ArrayLike = (0, 0, 0),
) -> Floats:
    """The pose after the probe turns about its face (about its own x, then y, then z) and shifts along those axes."""
    from scipy.spatial.transform import Rotation

    pose, step = as_floats(image_to_world, "image_to_world"), np.eye(4)
    step[:3, :3] = Rotation.from_euler("xyz", checked_vector(turn_deg, "turn_deg"), degrees=True).as_matrix()
    step[:3, 3] = checked_vector(offset_mm, "offset_mm")
    result: Floats = probe_to_world(pose, face_px) @ step @ image_to_probe(pose, face_px)
    return result
