"""Frames that show nothing true are found, and no true frame is taken for one."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import ndimage

import dare
from dare.io.formats.video import read_video
from dare.picture.judge import FrameJudge, marked
from dare.simulation import LIMB_LINEAR, LIVER_CURVED, Hand, Scanner, limb, liver, scan
from dare.sweep import UNUSABLE, Unusable
from tests.io import screens

COUNT = 40


def poses(count=COUNT, step_mm=0.3):
    matrices = np.tile(np.diag([0.25, 0.25, 0.25, 1]), (count, 1, 1))
    matrices[:, 2, 3] = step_mm * np.arange(count)
    return matrices


def tissue(count=COUNT, seed=0):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(count, 96, 80)), (1, 0.8, 1.2))
    return np.clip(110 + 30 * field / field.std(), 0, 255).astype(np.uint8)


def in_air(frames):
    frames[...] = np.random.default_rng(1).integers(0, 14, frames.shape)
    frames[:, 2:20:4] = 200


def codes_of(frames, matrices=None, **arguments):
    sweep = dare.Sweep(frames, poses(len(frames)) if matrices is None else matrices, **arguments)
    return marked(sweep, FrameJudge().add(sweep)).values[UNUSABLE]


def marks(span, code, count=COUNT):
    codes = np.zeros(count)
    codes[span] = code
    return codes


@pytest.fixture(scope="module")
def real(data):
    sweeps = {f"{leg}/{n}": dare.read_sweep(data / leg / f"pass{n}") for leg in ("leg", "leg2") for n in range(3)}
    sweeps["liver"] = dare.read_sweep(data / "liver" / "sweep.mp4", pixel_mm=0.314818)
    for name in ("SpinePhantomFreehand", "NwirePhantomFreehand", "BoneUltrasound_L14"):
        sweeps[name] = dare.read_sweep(data / "plus" / f"{name}.igs.mha", calibration=np.diag([0.08, 0.08, 0.08, 1]))
    return sweeps


def test_no_real_frame_is_condemned(real):
    for name, sweep in real.items():
        assert not codes_of(sweep.frames, sweep.image_to_world, mask=sweep.mask, probe=sweep.probe).any(), name


@pytest.mark.parametrize("name", ["leg/1", "liver"])
@pytest.mark.parametrize("grabber", ["exact", "noisy", "H.264"])
def test_a_freeze_in_a_real_sweep_is_found_through_a_frame_grabber(real, tmp_path, name, grabber):
    sweep = real[name]
    frames, mask = sweep.frames[20:70, :404, :474].copy(), sweep.mask
    frames[15:40] = frames[15]
    if grabber == "noisy":
        frames = np.clip(frames + np.random.default_rng(0).integers(-3, 4, frames.shape, np.int16), 0, 255)
    elif grabber == "H.264":
        frames = read_video(screens.write_video(tmp_path / "a.mp4", frames, "libx264")).frames.read()
    arguments = {"mask": None if mask is None else mask[:404, :474], "probe": sweep.probe}
    codes = codes_of(frames.astype(np.uint8), sweep.image_to_world[20:70], **arguments)
    assert (codes[16:40] == Unusable.FROZEN).all()
    # The picture may have stood all but still for a frame or two before the freeze.
    assert not codes[:13].any() and not codes[40:].any()


def test_a_running_clock_in_the_margin_does_not_hide_a_freeze():
    screen = screens.screen(screens.fan(), count=20)
    screen.frames[8:18, screen.area] = screen.frames[8, screen.area]
    codes = codes_of(screen.frames, mask=screen.area)
    np.testing.assert_array_equal(codes, marks(np.s_[9:18], Unusable.FROZEN, 20))


def test_a_recording_that_starts_frozen_trusts_not_even_its_first_frame():
    frames = tissue()
    frames[:12] = frames[30]
    np.testing.assert_array_equal(codes_of(frames), marks(np.s_[:12], Unusable.FROZEN))


def test_a_resting_probe_and_a_grabber_that_outruns_the_scanner_are_not_frozen():
    order = np.r_[0:10, [10] * 20, 11:21]
    assert not codes_of(tissue()[order], poses()[order]).any()
    assert not codes_of(np.repeat(tissue(10), 4, axis=0), poses(step_mm=0.6)).any()


def test_a_pose_that_is_known_to_be_wrong_keeps_its_reason_and_condemns_no_other():
    order = np.r_[0:10, [10] * 20, 11:21]
    matrices, known = poses()[order], marks(15, Unusable.WRONG_POSE)
    matrices[15, 0, 3] += 50
    np.testing.assert_array_equal(codes_of(tissue()[order], matrices, values={UNUSABLE: known}), known)


def test_synthetic_sweeps_still_show():
    z, y, x = np.indices((COUNT, 96, 80))
    ball, rod = np.hypot(np.hypot(x - 30, y - 50), z - 20) < 9, np.hypot(x - 60, y - 20) < 12
    cube = (abs(x - 40) < 25) & (y > 30) & (abs(z - 20) < 8)
    fixed = tissue(1).repeat(COUNT, axis=0)
    for frames in (fixed, 0 * z, 40 + 150 * (ball | rod), np.where(ball, 255, fixed), tissue() * cube, 5 * z):
        assert not codes_of(frames.astype(np.uint8)).any()


@pytest.mark.parametrize("span", [np.s_[:12], np.s_[15:25], np.s_[39:]])
def test_frames_off_the_skin_are_found_wherever_they_come(span):
    frames = tissue()
    in_air(frames[span])
    np.testing.assert_array_equal(codes_of(frames), marks(span, Unusable.OFF_SKIN))


def test_shadow_half_contact_and_lower_gain_are_not_air():
    frames = tissue()
    frames[10:15, 18:] = 0
    frames[15:20, :, 20:] = 0
    frames[20:30] //= 2
    assert not codes_of(frames).any()


@pytest.mark.parametrize(("body", "transducer"), [(liver, LIVER_CURVED), (limb, LIMB_LINEAR)])
def test_the_simulators_air_is_told_from_its_tissue(body, transducer):
    scanner, rng = Scanner(phantom=(phantom := body()), transducer=transducer), np.random.default_rng(0)
    on, off = (scan(scanner, Hand.on(phantom, length_mm=6, sunk_mm=sunk).stroke(6, rng)) for sunk in (2, -20))
    frames, matrices = np.concatenate([off.frames, on.frames]), np.concatenate([off.image_to_world, on.image_to_world])
    codes = codes_of(frames, matrices, mask=on.mask, probe=on.probe)
    np.testing.assert_array_equal(codes, marks(np.s_[:6], Unusable.OFF_SKIN, 12))


@pytest.mark.parametrize("seed", range(6))
def test_verdicts_do_not_depend_on_batching_and_are_saved(tmp_path, seed):
    rng, frames = np.random.default_rng(seed), tissue(seed=seed)
    frozen, lifted = rng.permutation([0, rng.integers(12, 30)])
    frames[frozen : frozen + 10] = frames[frozen]
    in_air(frames[lifted : lifted + 10])
    sweep, expected = dare.Sweep(frames, poses()), codes_of(frames)
    assert np.count_nonzero(expected) >= 19
    volume, cuts = dare.reconstruct([]), [0, *np.unique(rng.integers(1, COUNT, 15)), COUNT]
    for start, stop in pairwise(cuts):
        volume.add(sweep.select(slice(start, stop)), continues=start > 0)
    volume.save(tmp_path / "a.dare")
    whole = dare.reconstruct(sweep)
    for each in (whole, volume, dare.load(tmp_path / "a.dare")):
        np.testing.assert_array_equal(each.sweeps[0].values[UNUSABLE], expected)
        np.testing.assert_array_equal(each.reslice(poses()[20]).image, whole.reslice(poses()[20]).image)


def test_previews_are_those_of_the_true_frames_alone():
    frames = tissue()
    spoilt = frames.copy()
    spoilt[10:20] = spoilt[9]
    in_air(spoilt[25:30])
    shown = dare.reconstruct(dare.Sweep(spoilt, poses()))
    true = dare.reconstruct(dare.Sweep(frames, poses()).select(np.r_[:10, 20:25, 30:COUNT]))
    for pose in poses()[[15, 27]]:
        np.testing.assert_array_equal(shown.reslice(pose).image, true.reslice(pose).image)
    assert len(shown.sweeps[0]) == COUNT


def test_a_sweeps_own_marks_are_final():
    frames = tissue()
    in_air(frames[:5])
    assert len(dare.reconstruct(dare.Sweep(frames, poses(), values={UNUSABLE: np.zeros(COUNT)})).snapshot) == COUNT


def test_info_counts_them_in_a_recording_and_in_its_exam(cli, tmp_path):
    frames = tissue()
    frames[10:20] = frames[9]
    in_air(frames[25:30])
    np.savez(tmp_path / "a.npz", frames=frames, image_to_world=poses())
    dare.reconstruct(dare.Sweep(frames, poses())).save(tmp_path / "a.dare")
    for name in ("a.npz", "a.dare"):
        said = " ".join(cli("info", tmp_path / name).out.split())
        assert "10 with a frozen picture, 5 with the probe off the skin" in said
