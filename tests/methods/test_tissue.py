"""The tissue model of `adaptive`, and what it must not cost."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import dare
from dare.evaluation.metrics import ncc
from dare.geometry import moved
from dare.simulation import Hand, Tissue, Tracker, gelatin_phantom, simulate
from dare.sweep import UNUSABLE
from tests.methods import fidelity
from tests.scenes import pose, scanned


@pytest.fixture(scope="module")
def leg(data):
    passes, held_out = fidelity.leg(data)
    return passes, held_out, dare.reconstruct([passes[0], fidelity.without(passes[1], held_out), passes[2]])


def test_held_out_leg_frames_are_met(leg):
    passes, held_out, volume = leg
    similarity, structure, sharpness, covered = fidelity.preview_scores(volume, passes[1], held_out)
    assert similarity >= 0.985
    assert structure >= 0.82
    assert 0.8 <= sharpness <= 1.05
    assert covered >= 0.99


@pytest.mark.parametrize("offset_mm", [-5, 5])
def test_the_bone_keeps_its_place_when_the_probe_slides(leg, offset_mm):
    passes, held_out, volume = leg
    for index in held_out[::3]:
        shift = fidelity.bone_shift_mm(
            volume, passes[1].image_to_world[index], passes[1].probe.face_px, (offset_mm, 0, 0)
        )
        assert abs(shift[0] + offset_mm) <= 1


@pytest.mark.parametrize("axis", range(6))
def test_a_steadily_moving_probe_gives_a_steadily_changing_image(leg, axis):
    passes, _, volume = leg
    steps = np.arange(-60, 60)[:, None] * 0.02 * np.eye(6)[axis]
    poses = [moved(passes[1].image_to_world[60], passes[1].probe.face_px, step[:3], step[3:]) for step in steps]
    changes = abs(np.diff(volume.reslice_many(poses).image[:, 40:-40, 40:-40].astype(int), axis=0)).mean(axis=(1, 2))
    # No step of a fifth of a pixel changes the image half as much as a shift by one pixel does.
    assert changes.max() < 0.5 * abs(np.diff(passes[1].frames[60].astype(int), axis=0)).mean()
    assert ncc(*volume.reslice_many([poses[0], poses[-1]]).image) < 0.99


def test_error_falls_as_confidence_rises(leg):
    passes, held_out, volume = leg
    views = [each.reslice_many(passes[1].image_to_world[held_out]) for each in (volume, dare.reconstruct(passes[::2]))]
    errors = np.concatenate([abs(view.image.astype(int) - passes[1].frames[held_out])[view.covered] for view in views])
    grades = np.concatenate([np.digitize(view.confidence[view.covered], [0.4, 0.7, 0.9]) for view in views])
    assert (np.diff(np.bincount(grades, errors) / np.bincount(grades)) < 0).all()


def test_the_estimate_does_not_depend_on_batching_and_leaves_the_poses_alone(leg):
    sweep, volume = leg[0][1], dare.reconstruct([])
    for index in range(len(sweep)):
        volume.add(dare.Sweep(sweep.frames[[index]], sweep.image_to_world[[index]], mask=sweep.mask), continues=True)
    assert volume.model.tissue.table.any()
    np.testing.assert_array_equal(volume.model.tissue.table, dare.reconstruct(sweep).model.tissue.table)
    rocked = moved(sweep.image_to_world[60], sweep.probe.face_px, (0, 2, 0), (0, 0, 8))
    np.testing.assert_array_equal(volume.reslice(rocked).image, dare.reconstruct(sweep).reslice(rocked).image)
    np.testing.assert_array_equal(volume.snapshot.image_to_world, sweep.image_to_world)


@pytest.mark.parametrize("spiked", [10, 30, 48])
def test_one_tracker_spike_does_not_change_previews_elsewhere(leg, spiked):
    sweep = leg[0][1]
    poses, plane = sweep.image_to_world.copy(), moved(sweep.image_to_world[85], sweep.probe.face_px, (1, 1, 0.2))
    poses[spiked] = moved(poses[spiked], sweep.probe.face_px, (20, 0, 0))
    # The spike is marked as judged, so that it reaches the estimate.
    with_spike = dare.Sweep(sweep.frames, poses, values={UNUSABLE: np.zeros(len(sweep))})
    clean, changed = (dare.reconstruct(each).reslice(plane).image for each in (sweep, with_spike))
    assert abs(1.0 * clean - changed).mean() < 1


def test_real_wires_lie_no_further_off_than_uncorrected(data, tmp_path):
    (corrected, plain), frames = fidelity.wire_errors_mm(data, tmp_path)
    assert frames >= 15
    assert corrected <= plain + 0.1


def test_a_rigid_phantom_with_good_tracking_is_uncorrected_and_its_targets_keep_their_place(device):
    simulation = fidelity.rigid_simulation(fidelity.EXACT)
    volume = dare.reconstruct(simulation.sweep, device=device)
    assert not volume.model.tissue.table.any()
    errors = fidelity.target_errors_mm(simulation, volume)
    assert len(errors) >= 6
    assert errors.max() <= 0.2


def test_jitter_is_found_and_does_not_move_targets(device):
    simulation = fidelity.rigid_simulation(Tracker(noise_mm=0.15))
    volume = dare.reconstruct(simulation.sweep, device=device)
    assert min(axis.jitter for axis in volume.model.tissue.axes) > 0.6
    assert volume.model.tissue.softness == 0
    corrected, plain = (fidelity.target_errors_mm(simulation, volume, follow_tissue=on).mean() for on in (True, False))
    assert corrected <= plain + 0.1


@pytest.mark.parametrize(("noise_mm", "seed"), [(0.15, 2), (0.15, 3), (0.3, 2)])
def test_heavy_jitter_is_not_taken_for_soft_tissue(noise_mm, seed):
    simulation = fidelity.rigid_simulation(Tracker(noise_mm=noise_mm), seed)
    assert dare.reconstruct(simulation.sweep).model.tissue.softness == 0


def test_pressing_the_virtual_probe_compresses_soft_tissue_as_the_real_one_does(device):
    soft = simulate(
        frames=250, truth_frames=1, phantom=gelatin_phantom(1540), tracker=fidelity.EXACT,
        tissue=Tissue(pressure=True), hand=Hand(roll_deg=0, length_mm=45, wobble_deg=2, press_mm=1.5),
    )  # fmt: skip
    volume = dare.reconstruct(soft.sweep, device=device)
    assert volume.model.tissue.axes[1].surface > 0.4
    poses = [moved(at, soft.sweep.probe.face_px, (0, 1.5, 0)) for at in soft.exact_sweep_poses[30:220:40]]

    def match(follow):
        images = [(volume.reslice(at, follow_tissue=follow).image, soft.scanner.frame(at)) for at in poses]
        return np.mean([ncc(*(gaussian_filter(1.0 * image[:120], 2) for image in pair)) for pair in images])

    assert match(True) > match(False) + 0.05


def wobbling(count=120):
    t = np.arange(count)
    return np.array([pose((np.sin(i / 7), 0.6 * np.sin(i / 5) + 0.04 * i, 0.3 * i), (8, 0, 0), 0.1) for i in t])


@pytest.mark.parametrize(
    "field",
    [
        lambda p: 60 + 3 * p[..., 0] + 4 * p[..., 1],
        lambda p: 128 + 90 * np.sin(2 * p[..., 0] + 3 * p[..., 1]),
        lambda p: 128 + 90 * np.sin(2 * p[..., 0]) * np.sin(3 * (p[..., 1] - 0.13 * p[..., 2])),
    ],
    ids=["ramp", "stripes", "rods along the sweep"],
)
def test_rigid_patterns_that_hide_movement_are_not_taken_for_soft_tissue(field):
    assert not dare.reconstruct(scanned(field, wobbling(), (200, 200))).model.tissue.table.any()
