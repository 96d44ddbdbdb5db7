import numpy as np
import pytest

import dare
from dare.geometry import moved
from dare.kernels.device import device_named
from dare.methods.paper import index
from dare.sweep import UNUSABLE
from tests.methods import paper_oracle
from tests.scenes import flat, freehand, pose, rigid_move, straight


def assert_agrees(view, sweeps, plane, **settings):
    image, covered, certain = paper_oracle.reslice(sweeps, plane, view.image.shape, **settings)
    assert certain.mean() > 0.5
    np.testing.assert_array_equal(view.covered[certain], covered[certain])
    assert abs(view.image - image)[certain].max() <= 0.51
    assert 0 <= view.confidence.min() <= view.confidence.max() <= 1
    return covered


@pytest.mark.parametrize("seed", range(24))
def test_agrees_with_the_plain_paper_on_random_sweeps_planes_and_settings(device, seed):
    rng = np.random.default_rng(seed)
    move, sweeps = rigid_move(rng), []
    for _ in range(rng.integers(1, 3)):
        shape = tuple(rng.integers(5, 45, 2))
        mask = rng.random(shape) > 0.3 if seed % 3 == 0 else None
        sweep = freehand(rng, 12, shape, rng.uniform(0.05, 0.4), 8, rng.uniform(0.04, 0.3))
        skew = np.eye(4) + np.pad(rng.normal(0, 0.08, (2, 2)), (0, 2))
        all_usable = {UNUSABLE: np.zeros(len(sweep))}  # The path is shaky enough to be taken for spikes.
        sweeps.append(dare.Sweep(sweep.frames, move @ sweep.image_to_world @ skew, mask=mask, values=all_usable))
    settings = {
        "voxel_mm": rng.choice([0.08, 0.125, 0.3, 0.7]),
        "radius_mm": rng.choice([0, 0.125, 0.25, 0.4]),
        "k_normal": rng.uniform(0, 40),
        "k_inplane": rng.uniform(0, 40),
        "k_distance": 1.5 * (seed % 4 == 1),
        "max_normal_deg": rng.uniform(20, 120),
        "max_inplane_deg": rng.uniform(15, 90),
    }
    volume = dare.reconstruct(sweeps, "dare", device, **settings)
    covered = 0
    for _ in range(3):
        plane = move @ pose(rng.normal((-0.5, -0.5, 0.5), 0.3), rng.normal(0, 10, 3), rng.uniform(0.05, 0.3))
        covered += assert_agrees(volume.reslice(plane, rng.integers(20, 60, 2)), sweeps, plane, **settings).sum()
    assert covered > 0


def test_agrees_with_the_plain_paper_on_a_real_sweep(device, data):
    sweep = dare.read_sweep(data / "leg" / "pass1").select(np.arange(4, 30))
    plane = moved(sweep.image_to_world[16], (237, 0), (8, 6, 0), (1, 1, 1))
    view = dare.reconstruct(sweep, "dare", device).reslice(plane, (150, 200))
    assert assert_agrees(view, [sweep], plane).mean() > 0.3


@pytest.mark.parametrize(
    ("turn_deg", "covered"),
    [((24, 0, 0), True), ((26, 0, 0), False), ((0, 0, 14), True), ((0, 0, 16), False),
     ((0, 0, 180), True), ((0, 180, 0), False)],
)  # fmt: skip
def test_the_gates_are_those_of_equation_1(turn_deg, covered):
    volume = dare.reconstruct(flat(90, straight(40, 0.1)), "dare", "cpu")
    view = volume.reslice(pose((6, 5, 2), turn_deg, about_px=(2, 2)), (5, 5))
    assert (view.image == 90 * covered).all()
    assert (view.covered == covered).all()


def test_a_long_slanted_sweep_does_not_pay_for_its_bounding_box():
    poses = pose(turn_deg=(35, 45, 0), pixel_mm=1) @ straight(800, 0.5)
    volume = dare.reconstruct(flat(7, poses, (32, 32)), "dare", "cpu")
    assert volume.model.nbytes < 0.01 * np.prod(np.ptp(poses[:, :3, 3], axis=0) / 0.125) * 4
    assert (volume.reslice(poses[400]).image == 7).all()


def test_a_sweep_that_leaves_most_voxels_empty_pays_for_its_pixels_and_not_for_them():
    sweep = flat(7, straight(40, 0.8, pixel_mm=0.3), (200, 200))
    volume = dare.reconstruct(sweep, "dare", "cpu")
    assert volume.model.nbytes < 20 * sweep.frames.size  # There are 36 voxels to a pixel.
    assert volume.model.estimate_bytes(volume.snapshot, volume.settings) == pytest.approx(volume.model.nbytes, 0.1)
    assert (volume.reslice(sweep.image_to_world[20]).image == 7).all()


@pytest.mark.parametrize("sparse", [False, True])
def test_either_kind_of_index_and_a_plane_taken_in_pieces_agree_with_the_plain_paper(device, sparse, monkeypatch):
    monkeypatch.setattr(index, "is_sparse", lambda *_: sparse)
    monkeypatch.setattr(index, "_BRICKS_PER_BATCH", 3)
    monkeypatch.setattr(device_named(device), "scratch_bytes", 1000)
    sweep = freehand(np.random.default_rng(0), 12, (90, 100), 0.1, 4, 0.1)
    plane = moved(sweep.image_to_world[6], (50, 45), (-1, -2, 0), (3, 2, 5))
    view = dare.reconstruct(sweep, "dare", device).reslice(plane, (131, 141))
    assert assert_agrees(view, [sweep], plane).mean() > 0.2


def test_voxels_that_cannot_fit_are_refused_with_the_extent():
    with pytest.raises(dare.DareError, match=r"(?s)voxels of 0.125 mm over .* mm.*poses are in mm"):
        dare.reconstruct(flat(1, straight(3, 100, pixel_mm=200), (500, 500)), "dare", "cpu")
