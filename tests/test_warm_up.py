"""After `warm_up`, nothing compiles. This runs in a process of its own, where no other test has compiled anything."""

import gc
import subprocess
import sys

import numba
import numpy as np
import pytest

import dare


def compiled():
    kernels = [each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher]
    return {f"{each.py_func.__module__}.{each.__name__}{types}" for each in kernels for types in each.signatures}


def compiled_late(method):
    volume, rng = dare.reconstruct([], method, "cpu"), np.random.default_rng(0)
    volume.warm_up()
    before = compiled()
    curved = {"probe": dare.Probe(face_px=(24, 0), apex_px=(24, -40)), "mask": ~np.tri(40, 48, -30, bool)}
    for number, (step_mm, arguments) in enumerate([(0.05, {}), (2, curved), (1, {})]):
        poses = np.tile(np.diag([0.1 * (1 + 2 * number)] * 3 + [1]), (30, 1, 1))
        poses[:, 1, 3], poses[:, 2, 3] = 1.5 * number, step_mm * np.arange(30)
        sweep = dare.Sweep(rng.integers(1, 256, (30, 40, 48), np.uint8), poses, np.arange(30) / 20, **arguments)
        for part in (np.s_[:1], np.s_[1:]):
            volume.add(sweep.select(part), continues=bool(part.start))
            views = volume.preview(sweep.probe_to_world[3]), volume.reslice(poses[3][:, [2, 1, 0, 3]], (9, 70))
            assert all(view.confidence.size for view in (*views, volume.reslice_many(poses[:2])))
        if number:
            volume.drop_pass(number - 1)
    return sorted(compiled() - before)


@pytest.mark.parametrize("method", ["adaptive", "dare", "plus", "tensor"])
def test_nothing_compiles_after_warm_up(method):
    done = subprocess.run([sys.executable, __file__, method], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, "[]"), done.stderr


if __name__ == "__main__":
    print(compiled_late(sys.argv[1]))
