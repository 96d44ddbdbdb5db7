import runpy
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest

import dare
from dare.skin.easing import Easing
from tests.skin.scenes import at, flat_sweep, skin_of, touching_sweep


@pytest.fixture(scope="module")
def flat():
    return skin_of(flat_sweep())


@pytest.fixture(scope="module")
def rough():
    """Hills, two stiffnesses, a gap and edges."""
    along_mm = np.r_[np.linspace(-40, 5, 300), np.linspace(25, 40, 100)]
    depth_mm = 2 + 1.5 * np.sin(along_mm * 1.3)
    poses = [
        at(0, y + 3 * np.sin(z / 9), z, (0, 0, 8 * np.sin(z / 7))) for y, z in zip(depth_mm, along_mm, strict=True)
    ]
    return skin_of(touching_sweep(poses, np.where(along_mm < -15, 0.4, 1.0) * depth_mm))


@pytest.fixture(scope="module")
def example(pytestconfig):
    return SimpleNamespace(**runpy.run_path(pytestconfig.rootpath / "examples" / "haptic_loop.py"))


@pytest.mark.parametrize("depth_mm", [-200, -15, 0, 3, 20])
def test_a_level_face_on_a_flat_skin_is_a_spring(flat, depth_mm):
    contact = flat.contact(at(2, depth_mm, -4))
    assert contact.depth_mm == pytest.approx(depth_mm, abs=1e-3)
    assert contact.point == pytest.approx([2, 0, -4], abs=0.5)
    assert contact.normal == pytest.approx([0, -1, 0], abs=1e-4)
    assert contact.force_n == pytest.approx([0, -0.5 * max(depth_mm, 0), 0], abs=0.01)


def test_a_rocked_face_touches_by_its_end(flat):
    contact = flat.contact(at(turn_deg=(0, 0, 10)))
    assert contact.depth_mm == pytest.approx(15 * np.sin(np.radians(10)), abs=0.05)
    assert contact.point == pytest.approx([14.7, 0, 0], abs=0.3)


def test_stiffness_and_the_cap_are_settings():
    volume = dare.reconstruct(flat_sweep(), "plus", voxel_mm=2)
    assert volume.skin.contact(at(y=80)).force_n == pytest.approx([0, -20, 0], abs=0.01)
    volume.firmness = dare.Firmness(stiffness_n_mm=2, max_force_n=5)
    assert [volume.skin.contact(at(y=y)).force_n[1] for y in (1, 9)] == pytest.approx([-2, -5], abs=0.01)
    for bad in (0, -1, np.nan, 1e4):
        with pytest.raises(dare.DareError, match="stiffness_n_mm must be above 0"):
            dare.Firmness(stiffness_n_mm=bad)


@pytest.mark.parametrize("direction", [(1, 0), (0, 1), (0.6, 0.8)])
def test_beyond_the_scan_the_force_fades_with_no_step(flat, direction):
    contacts = [flat.contact(at(direction[0] * away, 4, direction[1] * away)) for away in np.arange(0, 80, 0.05)]
    forces_n = np.array([contact.force_n for contact in contacts])
    assert (contacts[0].known, contacts[-1].known) == pytest.approx((1, 0))
    assert not forces_n[-1].any()
    assert np.abs(np.diff(forces_n, axis=0)).max() < 0.03


@pytest.mark.parametrize("seed", range(4))
def test_no_closed_path_gains_energy(rough, seed):
    rng, turn = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, 3001)[:, None]
    path_mm = (0, 1, 0) + (12, 3, 35) * np.sin(turn * rng.integers(1, 3, 3) + rng.uniform(0, 6, 3))
    pose, tilt = np.eye(4), at(turn_deg=rng.uniform(-5, 5, 3))
    forces_n = []
    for pose[:3, 3] in (path_mm[1:] + path_mm[:-1]) / 2:
        forces_n.append(rough.contact(pose @ tilt).force_n)
    work_mj = np.vecdot(forces_n, np.diff(path_mm, axis=0))
    assert abs(work_mj.sum()) < 0.005 * np.abs(work_mj).sum()


def run_device(example, skin_at, late_steps=2):
    """Press, slide and lift in steps of 1 ms, on walls that come late. Returns (positions, forces)."""
    device, easing, walls, pose = example.SimulatedDevice(), Easing(), deque([example.Wall()] * late_steps), np.eye(4)
    record = []
    for step in range(4500):
        pose[:3, 3] = device.position_mm
        spring = easing.spring(skin_at(step / 1000), pose, step / 1000)
        origin_mm = device.position_mm + spring.depth_mm * spring.normal
        walls.append(example.Wall(origin_mm, spring.normal, spring.stiffness_n_mm, spring.max_force_n))
        force_n = walls.popleft().force_n(device.position_mm)
        record.append((device.position_mm, force_n))
        device.step(force_n, step / 1000)
    return np.array(record).transpose(1, 0, 2)


def assert_steady(positions_mm, forces_n):
    pushes_n = np.linalg.norm(forces_n, axis=1)
    assert pushes_n.max() > 0.8 and pushes_n[0] == pushes_n[-1] == 0
    assert np.count_nonzero(np.diff(pushes_n > 0)) == 2  # It never bounces.
    assert np.abs(np.diff(pushes_n)).max() < 0.02
    wobble_mm = positions_mm[20:-20] - (positions_mm[:-40] + positions_mm[40:]) / 2
    assert np.abs(wobble_mm[1300:1450]).max() < 0.01  # while it rests


def work_mj(positions_mm, forces_n):
    return np.vecdot((forces_n[1:] + forces_n[:-1]) / 2, np.diff(positions_mm, axis=0))


def test_a_device_presses_slides_and_lifts_without_oscillation_or_gain(example, rough):
    positions_mm, forces_n = run_device(example, lambda _: rough)
    assert_steady(positions_mm, forces_n)
    work = work_mj(positions_mm, forces_n)
    assert abs(work.sum()) < 0.005 * np.abs(work).sum()


def test_a_device_stays_steady_while_the_exam_grows_under_it(example):
    volume, skins = dare.reconstruct([], "plus", voxel_mm=4), []
    for z in np.arange(-20, 25):
        volume.add(touching_sweep([at(0, 0.2 * np.sin(z), z)]), continues=True)
        skins.append(volume.skin)
    positions_mm, forces_n = run_device(example, lambda time_s: skins[min(14 + int(time_s * 10), 44)])
    assert_steady(positions_mm, forces_n)
    work = work_mj(positions_mm, forces_n)
    assert work.sum() < 0.05 * np.abs(work).sum()


@pytest.mark.parametrize("before_y", [None, 3])
def test_a_skin_that_changes_under_a_resting_hand_eases_in(flat, before_y):
    before, easing = skin_of() if before_y is None else skin_of(flat_sweep(before_y)), Easing()
    times_s = np.r_[np.arange(0, 0.3, 0.001), np.arange(0.8, 2, 0.001)]  # with a stall
    pushes_n = [-easing.spring(flat if at_s > 0.1 else before, at(y=8), at_s).force_n[1] for at_s in times_s]
    assert (pushes_n[0], pushes_n[-1]) == pytest.approx((0 if before_y is None else 2.5, 4), abs=0.01)
    steps_n = np.sort(np.diff(pushes_n))
    assert steps_n[0] >= 0 and steps_n[-2] < 0.01 and steps_n[-1] < 0.4
