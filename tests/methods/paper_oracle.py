"""The paper in plain NumPy: every pixel a sample, every reslice pixel a search. Slow and obvious."""

import numpy as np
from scipy.spatial import cKDTree

from tests.scenes import world_points


def directions(image_to_world):
    x, normal = image_to_world[:3, 0], np.cross(image_to_world[:3, 0], image_to_world[:3, 1])
    return x / np.linalg.norm(x), normal / np.linalg.norm(normal)


def reslice(
    sweeps, plane, shape, voxel_mm=0.125, radius_mm=0.125, k_normal=10, k_inplane=5, k_distance=0,
    max_normal_deg=25, max_inplane_deg=15,
):  # fmt: skip
    """(image, covered, certain). A pixel is not certain if it, or a sample near it, is within rounding of a face."""
    x_r, n_r = directions(plane)
    radius = round(radius_mm / voxel_mm)
    points, greys, weights = [np.zeros((0, 3))], [np.zeros(0)], [np.zeros(0)]
    for sweep in sweeps:
        mask = np.ones(sweep.shape, bool) if sweep.mask is None else sweep.mask
        for frame, pose in zip(sweep.frames, sweep.image_to_world, strict=True):
            x_s, n_s = directions(pose)
            d_normal, d_inplane = n_s @ n_r, abs(x_s @ x_r)
            if d_normal >= np.cos(np.radians(max_normal_deg)) and d_inplane >= np.cos(np.radians(max_inplane_deg)):
                world = world_points(pose, sweep.shape)
                near = mask & (abs((world - plane[:3, 3]) @ n_r) < 2 * (radius + 2) * voxel_mm)
                points.append(world[near])
                greys.append(frame[near])
                weights.append(np.full(near.sum(), np.exp(k_normal * (d_normal - 1) + k_inplane * (d_inplane - 1))))
    points, greys, weights = map(np.concatenate, (points, greys, weights))
    pixels = world_points(plane, shape).reshape(-1, 3)
    voxels, own = np.floor(points / voxel_mm + 0.5), np.floor(pixels / voxel_mm + 0.5)

    pairs = cKDTree(own).sparse_distance_matrix(cKDTree(voxels), radius + 0.5, p=np.inf, output_type="ndarray")
    pixel, sample = pairs["i"], pairs["j"]
    distance = np.linalg.norm(pixels[pixel] - voxels[sample] * voxel_mm, axis=1)
    weight = weights[sample] * (np.exp(-k_distance * distance / radius_mm) if radius_mm else 1)
    total, summed = (np.bincount(pixel, w, len(own)) for w in (weight, weight * greys[sample]))
    image = np.divide(summed, total, out=np.zeros(len(own)), where=total > 0)

    def on_face(world):
        return (abs(world / voxel_mm % 1 - 0.5) < 3e-6).any(axis=1)

    doubtful = cKDTree(voxels[on_face(points)]).query(own, p=np.inf)[0] <= radius + 1
    return image.reshape(shape), (total > 0).reshape(shape), ~(doubtful | on_face(pixels)).reshape(shape)
