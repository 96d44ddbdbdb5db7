import numpy as np
import pytest
from scipy.ndimage import map_coordinates

import dare
from dare.geometry import image_axes, probe_to_world
from dare.simulation import CURVED, LINEAR, Hand, Scanner, Tracker, simulate


def default_paths(seed):
    first, second = np.random.default_rng(seed).spawn(2)
    return Hand().sweep(1000, first), Hand().second_sweep(60, second)


def test_frames_are_drawn_at_the_exact_poses_and_carry_the_tracked_ones():
    result = simulate(frames=150, truth_frames=2, tracker=Tracker(noise_mm=0.3, noise_deg=0.5))
    assert np.array_equal(result.sweep.frames[7], result.scanner.frame(result.exact_sweep_poses[7]))
    assert np.array_equal(result.truth.frames[1], result.scanner.frame(result.exact_truth_poses[1]))
    exact, tracked = (
        probe_to_world(p, LINEAR.probe.face_px) for p in (result.exact_sweep_poses, result.sweep.image_to_world)
    )
    error = np.linalg.inv(exact) @ tracked
    assert error[:, :3, 3].std() == pytest.approx(0.3, rel=0.15)
    assert np.degrees(error[:, [0, 1, 2], [1, 2, 0]]).std() == pytest.approx(0.5, rel=0.15)


def test_a_seed_repeats_and_another_differs():
    one, same, other = (simulate(seed, frames=2, truth_frames=1).sweep for seed in (5, 5, 6))
    assert np.array_equal(one.frames, same.frames) and np.array_equal(one.image_to_world, same.image_to_world)
    assert not np.allclose(one.image_to_world, other.image_to_world)


@pytest.mark.parametrize("seed", range(4))
def test_the_sweep_is_slow_and_wide_and_has_data_within_the_papers_gates_of_the_second(seed):
    sweep, truth = default_paths(seed)
    assert np.median(np.linalg.norm(np.diff(sweep[:, :3, 3], axis=0), axis=1)) < 0.25
    assert np.degrees(np.arccos((sweep[:, :3, 1] @ sweep[:, :3, 1].T).min())) > 80
    points = np.stack(np.broadcast_arrays(*np.mgrid[-10:11:5, 2:30:5], 0, 1), axis=-1).reshape(-1, 4)
    shares = []
    for plane in truth:
        agreement = np.einsum("nij,ij->nj", image_axes(sweep), image_axes(plane))
        gated = sweep[(agreement[:, 2] > np.cos(np.radians(25))) & (agreement[:, 0] > np.cos(np.radians(15)))]
        x, y, z, _ = np.moveaxis(np.linalg.inv(gated) @ plane @ points.T, 1, 0)
        shares.append(((np.abs(x) < 12) & (y > 0) & (y < 30) & (np.abs(z) < 0.1875)).any(axis=0).mean())
    assert np.median(shares) > 0.95 and min(shares) > 0.6


def test_compounding_without_direction_shows_the_deep_tube_twice():
    scanner, (path, _) = Scanner(), default_paths(0)
    tube = scanner.phantom.tubes[2]
    points = np.stack(np.broadcast_arrays(*np.mgrid[-4:4.01:0.25, 1.3:2.2:0.1], 0.0), axis=-1) + tube.through_mm
    poses = path[np.abs(np.vecdot(path[:, :3, 3] - tube.through_mm, path[:, :3, 2])) < 1] @ LINEAR.image_to_probe
    views = [
        map_coordinates(frame, np.moveaxis((points - pose[:3, 3]) @ np.linalg.inv(pose[:3, :3]).T, -1, 0)[1::-1], float)
        for frame, pose in zip(scanner.frames(poses), poses, strict=True)
    ]
    across = np.mean(views, axis=(0, 2))
    outside, left, between, right = across[[0, -1]].mean(), across[:16].min(), across[16], across[17:].min()
    assert max(left, right) < outside - 20
    assert max(left, right) < between - 8


@pytest.mark.parametrize("curved", [False, True])
def test_the_commands_files_read_back_with_no_option(cli, tmp_path, curved):
    options = "--seed", 2, "--frames", 12, "--truth-frames", 3, *["--curved"] * curved
    assert cli("simulate", "-o", tmp_path, *options).code == 0
    expected = simulate(2, frames=12, truth_frames=3, transducer=CURVED if curved else LINEAR)
    for name, sweep in (("sweep", expected.sweep), ("truth", expected.truth)):
        read = dare.read_sweep(tmp_path / f"{name}.igs.mha")
        assert np.array_equal(read.frames, sweep.frames)
        assert np.allclose(read.image_to_world, sweep.image_to_world)
        assert read.probe == sweep.probe
        assert np.array_equal(read.mask, sweep.mask)
    assert "already exists" in cli("simulate", "-o", tmp_path, *options).err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--frames", 0], "frames must be from 1"),
        (["--frames", 10**9], "frames must be from 1"),
        (["--noise-mm", "nan"], "noise_mm"),
        (["--drag-mm", -1], "drag_mm"),
        (["--sound-speed-m-s", 1.54], "from 1200 to 1900"),
        (["--scene", "wires", "--curved"], "only to --scene gelatin"),
    ],
)
def test_a_bad_option_is_named_and_leaves_nothing(cli, tmp_path, options, cause):
    outcome = cli("simulate", "-o", tmp_path / "out", *options)
    assert outcome.code == 1 and cause in outcome.err
    assert not any(tmp_path.iterdir())
