import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import dare

SIDE, MIDDLE = 21, np.array([10, 10, 0])


def through_origin(turns, pixel_mm=0.25):
    """Frames whose middle pixel is at the origin."""
    poses = np.tile(np.eye(4), (len(turns), 1, 1))
    poses[:, :3, :3] = turns.as_matrix() * pixel_mm
    poses[:, :3, 3] = -poses[:, :3, :3] @ MIDDLE
    return poses


def flat_frames(levels):
    return np.broadcast_to(np.round(levels).astype(np.uint8)[:, None, None], (len(levels), SIDE, SIDE))


def seen(tensor, turns):
    beams = turns.as_matrix()[:, :, 1]
    return np.einsum("ni,ij,nj->n", beams, tensor, beams)


@pytest.mark.parametrize("seed", range(3))
def test_a_known_tensor_is_recovered_for_unseen_directions(seed):
    axes = Rotation.random(random_state=seed).as_matrix()
    tensor = axes @ np.diag([30, 120, 240]) @ axes.T
    turns, others = Rotation.random(40, random_state=seed), Rotation.random(6, random_state=seed + 9)
    sweep = dare.Sweep(flat_frames(seen(tensor, turns)), through_origin(turns))
    views = dare.reconstruct(sweep, "tensor", regularisation=1e-5).reslice_many(through_origin(others))
    np.testing.assert_allclose(views.image[:, 10, 10], seen(tensor, others), atol=1.5)


def test_the_fit_is_regularised_least_squares():
    rng = np.random.default_rng(0)
    turns, probe = Rotation.from_rotvec(rng.normal(0, 0.4, (12, 3))), Rotation.from_rotvec([[0.2, 0.1, 0.5]])
    levels = rng.integers(60, 200, 12)
    mask = np.zeros((SIDE, SIDE), bool)
    mask[10, 10] = True
    sweep = dare.Sweep(flat_frames(levels), through_origin(turns), mask=mask)
    view = dare.reconstruct(sweep, "tensor", regularisation=0.05).reslice(through_origin(probe)[0])
    # All nine entries as unknowns: the penalty makes the solution symmetric.
    beams = turns.as_matrix()[:, :, 1]
    rows = np.vstack([np.einsum("ni,nj->nij", beams, beams).reshape(12, 9), np.sqrt(0.05 * 12) * np.eye(9)])
    targets = np.concatenate([levels, np.sqrt(0.05 * 12) * levels.mean() * np.eye(3).ravel()])
    expected = seen(np.linalg.lstsq(rows, targets)[0].reshape(3, 3), probe)[0]
    assert view.image[10, 10] == pytest.approx(expected, abs=0.51)


def test_one_direction_gives_the_mean_from_every_direction():
    turns = Rotation.identity(2)
    volume = dare.reconstruct(dare.Sweep(flat_frames(np.array([80, 120])), through_origin(turns)), "tensor")
    views = volume.reslice_many(through_origin(Rotation.random(5, random_state=0)))
    assert set(views.image[views.covered]) == {100}
    assert not views.image[~views.covered].any() and not views.covered.all()


def test_a_curved_probe_s_beams_fan_out_from_its_apex():
    tensor, apex = np.diag([250.0, 20, 100]), np.array([10.0, -8])
    beams = np.moveaxis(np.indices((SIDE, SIDE))[::-1], 0, -1) - apex
    turns = Rotation.from_euler("z", np.arange(0, 180, 15)[:, None], degrees=True)
    directions = np.einsum(
        "nij,rcj->nrci", turns.as_matrix()[:, :, :2], beams / np.linalg.norm(beams, axis=-1)[..., None]
    )
    frames = np.einsum("nrci,ij,nrcj->nrc", directions, tensor, directions).round().astype(np.uint8)
    probe = dare.Probe(face_px=(10, 0), apex_px=tuple(apex))
    volume = dare.reconstruct(dare.Sweep(frames, through_origin(turns), probe=probe), "tensor", regularisation=1e-4)
    assert np.abs(volume.reslice(through_origin(turns)[0]).image.astype(int) - frames[0])[4:-4, 4:-4].max() <= 2


def test_a_large_sweep_is_in_its_place_across_tiles():
    rng = np.random.default_rng(0)
    frames = rng.integers(0, 256, (3, 70, 90), dtype=np.uint8)
    poses = np.tile(np.diag([0.5, 0.5, 1, 1]), (3, 1, 1))
    poses[:, :3, 3] = [(-7, 3, z) for z in (0, 8, 40)]
    views = dare.reconstruct(dare.Sweep(frames, poses), "tensor", voxel_mm=0.5).reslice_many(poses)
    np.testing.assert_array_equal(views.image, frames)
