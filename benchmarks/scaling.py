"""Whether `adaptive` slows down in long exams that stay in one place."""

import time

import numpy as np
from scipy.spatial.transform import Rotation

import dare
from benchmarks.reslicing import side_by_side
from benchmarks.table import Row
from benchmarks.workload import planes_near, poses_at, textured_frames

SHAPE, PIXEL_MM = (128, 128), 0.3
ADDED_ONE_BY_ONE = 1100
"""Enough to cross a checkpoint of the search for repeated views."""


def shaken(poses, mm, deg, rng):
    shakes = np.tile(np.eye(4), (len(poses), 1, 1))
    shakes[:, :3, :3] = Rotation.from_rotvec(rng.normal(0, deg, (len(poses), 3)), degrees=True).as_matrix()
    shakes[:, :3, 3] = rng.normal(0, mm, (len(poses), 3))
    return shakes @ poses


def held(count, mm, deg):
    return [shaken(poses_at(np.zeros(count), SHAPE, PIXEL_MM), mm, deg, np.random.default_rng(0))]


def overlapping(count):
    rng, line = np.random.default_rng(0), poses_at(np.linspace(0, 0.5, 100), SHAPE, PIXEL_MM, 30)
    return [shake @ line for shake in shaken(np.tile(np.eye(4), (count, 1, 1)), 3, 6, rng)]


def exam(passes):
    """The volume, and the longest that adding one of its last frames took, in ms."""
    frames, volume, slowest = textured_frames(500, SHAPE), dare.reconstruct([], device="cpu"), 0
    left = sum(map(len, passes))
    for poses in passes:
        start = 0
        while start < len(poses):
            count = min(len(poses) - start, len(frames), max(left - ADDED_ONE_BY_ONE, 1))
            sweep, began = (
                dare.Sweep(
                    np.roll(frames, start, 0)[:count] if count > 1 else frames[[start % 500]],
                    poses[start : start + count],
                ),
                time.perf_counter(),
            )
            volume.add(sweep, continues=start > 0)
            slowest = max(slowest, time.perf_counter() - began) if count == 1 else slowest
            start, left = start + count, left - count
    return volume, 1e3 * slowest


def rows():
    dare.reconstruct([], device="cpu").warm_up()
    for name, few, many, at_most in (
        ("A resting probe, 20,000 frames against 2,000", held(2000, 0.02, 0.007), held(20000, 0.02, 0.007), 1.5),
        ("Tremor of 1 mm and 2 degrees, 50,000 frames against 2,000", held(2000, 1, 2), held(50000, 1, 2), 2),
        ("500 overlapping passes against 10", overlapping(10), overlapping(500), 3),
    ):
        (small, _), (large, slowest_ms) = exam(few), exam(many)
        planes = np.concatenate([planes_near(few[-1], 40, shape=SHAPE), many[-1][-40:]])
        long, short = side_by_side([large.reslice, small.reslice], planes)
        yield Row(name, np.median(long) / np.median(short), "x", at_most, note=f"{np.median(long):.2f} ms")
        yield Row(f"{name}: slowest add", slowest_ms, "ms", at_most=16)
