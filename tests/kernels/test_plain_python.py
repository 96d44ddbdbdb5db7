"""Kernels run as plain Python too, so that a debugger can step through them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import dare
from tests.scenes import freehand, pose

OPTIONS = {"adaptive": {}, "dare": {"voxel_mm": 0.4, "radius_mm": 0.4}, "plus": {}, "tensor": {}}


def images():
    rng = np.random.default_rng(0)
    sweeps = [freehand(rng, 4, (20, 24), mask=~np.eye(20, 24, dtype=bool)) for _ in range(2)]
    plane = pose((0.2, 0.1, 0.4), (3, 2, 5))
    return np.array(
        [dare.reconstruct(sweeps, name, "cpu", **own).reslice(plane).image for name, own in OPTIONS.items()]
    )


def test_every_method_gives_the_same_image_without_the_compiler(tmp_path):
    program = f"import numpy, {__name__} as test; numpy.save({str(tmp_path / 'plain.npy')!r}, test.images())"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2], env=environment, check=True)
    plain, compiled = np.load(tmp_path / "plain.npy"), images()
    assert ((compiled > 0).mean(axis=(1, 2)) > 0.3).all()
    assert abs(plain.astype(int) - compiled).max() <= 1
