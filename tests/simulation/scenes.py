"""Poses and measurements that the simulator's tests share."""

import numpy as np
from scipy.spatial.transform import Rotation

from dare.geometry import with_normal
from dare.simulation import LINEAR


def pose(face_mm=(0, 0, 0), turn_deg=(0, 0, 0), about_mm=None, transducer=LINEAR):
    """The image_to_world of a probe that is put upright at `face_mm`, then turned about a point or its face."""
    pivot = np.array(face_mm if about_mm is None else about_mm, float)
    rigid = np.eye(4)
    rigid[:3, :3] = Rotation.from_euler("xyz", turn_deg, degrees=True).as_matrix()
    rigid[:3, 3] = pivot + rigid[:3, :3] @ (face_mm - pivot)
    return rigid @ transducer.image_to_probe


def pixel_of(image_to_world, point_mm):
    return np.linalg.solve(with_normal(image_to_world), [*point_mm, 1])[:2]


def patch(image, pixel, reach):
    column, row = np.rint(pixel).astype(int)
    return image[row - reach : row + reach + 1, column - reach : column + reach + 1].astype(float)


def seen_at_mm(image, image_to_world, near_mm, reach=24):
    """The world position of the brightest spot near a point."""
    centre = np.rint(pixel_of(image_to_world, near_mm))
    window = patch(image, centre, reach)
    weights = np.maximum(window - (window.max() - 25), 0)
    row, column = (np.indices(window.shape) * weights).sum(axis=(1, 2)) / weights.sum() - reach
    return (image_to_world @ [centre[0] + column, centre[1] + row, 0, 1])[:3]


def ncc(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]
