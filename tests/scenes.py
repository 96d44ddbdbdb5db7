"""Small synthetic sweeps with known contents."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

import dare


def pose(at_mm=(0, 0, 0), turn_deg=(0, 0, 0), pixel_mm=0.2, about_px=(0, 0)):
    """An image turned by extrinsic xyz angles, with the pixel `about_px` at `at_mm`."""
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xyz", turn_deg, degrees=True).as_matrix() * pixel_mm
    matrix[:3, 3] = at_mm - matrix[:3, :2] @ about_px
    return matrix


def straight(count=20, gap_mm=0.5, **keywords):
    return np.array([pose((0, 0, gap_mm * index), **keywords) for index in range(count)])


def rigid_move(rng, distance_mm=300):
    move = np.eye(4)
    move[:3, :3], move[:3, 3] = Rotation.random(random_state=rng).as_matrix(), rng.normal(0, distance_mm, 3)
    return move


def texture(rng, count, shape=(48, 64)):
    noise = gaussian_filter(rng.normal(size=(count, *shape)), (0, 1, 1))
    return np.clip(128 + 40 * noise / noise.std(), 1, 255).astype(np.uint8)


def freehand(rng, count=30, shape=(48, 64), gap_mm=0.3, wobble_deg=3, pixel_mm=0.2, mask=None, probe=None):
    """Unrelated frames along a shaky path."""
    poses = [
        pose(rng.normal((0, 0, gap_mm * index), gap_mm / 3), rng.normal(0, wobble_deg, 3), pixel_mm)
        for index in range(count)
    ]
    return dare.Sweep(texture(rng, count, shape), poses, np.arange(count) / 20, mask, probe=probe)


def world_points(image_to_world, shape):
    rows, columns = np.indices(shape)
    return np.stack([columns, rows, 0 * rows, 1 + 0 * rows], axis=-1) @ image_to_world[:3].T


def scanned(field, poses, shape=(48, 64), **keywords):
    """A sweep through `field`, a function from world points to grey levels."""
    frames = [np.clip(np.rint(field(world_points(at, shape))), 0, 255) for at in poses]
    return dare.Sweep(np.array(frames, np.uint8), poses, **keywords)


def flat(grey, poses, shape=(48, 64), **keywords):
    return dare.Sweep(np.full((len(poses), *shape), grey, np.uint8), poses, **keywords)
