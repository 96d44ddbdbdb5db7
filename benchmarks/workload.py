"""The standard workload, and its variations."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

import dare

SHAPE = (500, 500)
PIXEL_MM = 0.08


def poses_at(t, shape=SHAPE, pixel_mm=PIXEL_MM, length_mm=60.0):
    """One pass out and back, as t runs from 0 to 1."""
    face_mm = np.stack([2 * np.sin(9 * t), 0.5 * np.sin(13 * t), length_mm * (1 - np.abs(2 * t - 1))], axis=1)
    angles = np.stack([20 * np.sin(7 * t), 4 * np.sin(11 * t), 12 * np.sin(5 * t)], axis=1)
    poses = np.tile(np.eye(4), (len(t), 1, 1))
    poses[:, :3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * pixel_mm
    poses[:, :3, 3] = face_mm - poses[:, :3, 0] * (shape[1] - 1) / 2
    return poses


def textured_frames(count, shape=SHAPE, seed=0):
    """Frames of speckle-like texture, each cut from a different place of one large sheet."""
    rng = np.random.default_rng(seed)
    sheet = gaussian_filter(rng.standard_normal((shape[0] + 1024, shape[1] + 1024)), 1.5)
    sheet = np.clip(110 + 45 * sheet / sheet.std(), 0, 255).astype(np.uint8)
    frames = np.empty((count, *shape), np.uint8)
    for frame, (row, column) in zip(frames, rng.integers(0, 1024, (count, 2)), strict=True):
        frame[:] = sheet[row : row + shape[0], column : column + shape[1]]
    return frames


def standard_sweep(count=1200, shape=SHAPE, pixel_mm=PIXEL_MM, length_mm=60.0):
    poses = poses_at(np.linspace(0, 1, count), shape, pixel_mm, length_mm)
    return dare.Sweep(textured_frames(count, shape), poses, np.arange(count) / 30, name="standard workload")


def planes_near(poses, count=200, seed=1, turn_deg=(0, 0, 0), shape=SHAPE):
    """Random recorded poses, each turned a little about its first pixel, and by `turn_deg` about its centre."""
    rng = np.random.default_rng(seed)
    planes = poses[rng.integers(0, len(poses), count)].copy()
    planes[:, :3, :3] = Rotation.from_rotvec(rng.normal(0, 0.08, (count, 3))).as_matrix() @ planes[:, :3, :3]
    centre = np.array([(shape[1] - 1) / 2, (shape[0] - 1) / 2, 0])
    centre_mm = planes[:, :3, :3] @ centre + planes[:, :3, 3]
    planes[:, :3, :3] = planes[:, :3, :3] @ Rotation.from_euler("xyz", turn_deg, degrees=True).as_matrix()
    planes[:, :3, 3] = centre_mm - planes[:, :3, :3] @ centre
    return planes


def with_jitter(sweep, noise_mm=0.15):
    """The same path over one fixed texture, tracked shakily: a sweep that the tissue model corrects."""
    poses = sweep.image_to_world.copy()
    poses[:, :3, 3] += (poses[:, :3, :2] @ np.random.default_rng(0).normal(0, noise_mm / PIXEL_MM, (len(poses), 2, 1)))[
        ..., 0
    ]
    return dare.Sweep(np.broadcast_to(sweep.frames[0], sweep.frames.shape), poses)
