"""Poses that are marked valid and are not, and good ones that look a little like them."""

import numpy as np
import pytest

import dare
from dare.geometry import moved
from dare.io.frames import Frames
from dare.simulation import LIVER_LINEAR, Breathing, Hand, Scanner, Tracker, liver, scan
from dare.sweep import UNUSABLE, Unusable
from dare.tracking.motion import SPIKE
from dare.tracking.wrong_poses import wrong_poses
from tests.io import files, screens
from tests.io.files import CALIBRATION, COUNT, PROBE, TIMES_S, TRUTH, assert_placed, refusal

POSE_NAMES = ["x", "y", "z", "qw", "qx", "qy", "qz"]
NONE_WRONG = {}


@pytest.fixture(scope="module")
def leg(data):
    return dare.read_sweep(data / "leg" / "pass1")


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return files.folder(tmp_path_factory.mktemp("images"))


def unread(_):
    pytest.fail("no picture is needed")


def judged(sweep, poses):
    return wrong_poses(Frames.of(sweep.frames).decode, sweep.shape, poses, poses, sweep.timestamps_s)


@pytest.mark.parametrize("name", [f"{leg}/pass{number}" for leg in ("leg", "leg2") for number in range(3)])
def test_real_sweeps_with_dropouts_lose_no_frame(data, name):
    table = np.genfromtxt(data / name / "poses.csv", delimiter=",", names=True)
    poses = np.stack([table[entry] for entry in files.MATRIX_NAMES], axis=1).reshape(-1, 4, 4)
    for times_s in (table["timestamp_s"], None):
        assert wrong_poses(unread, (405, 475), poses, poses, times_s) == NONE_WRONG


@pytest.mark.parametrize(
    ("frames", "offset_mm", "turn_deg"),
    [
        ([48], (20, 0, 0), (0, 0, 0)),
        ([1], (0, 0, 20), (0, 0, 0)),
        ([70], (0, 0, 0), (0, 40, 0)),
        ([60, 61, 62], (0, 25, 0), (0, 0, 0)),
        ([20, 22], (15, 0, 0), (0, 0, 0)),
        ([0], (250, 0, 0), (0, 0, 0)),
        ([96], (250, 0, 0), (0, 0, 0)),
    ],
)
def test_exactly_the_frames_of_a_spike_are_found(leg, frames, offset_mm, turn_deg):
    poses = leg.image_to_world.copy()
    poses[frames] = moved(poses[frames], leg.probe.face_px, offset_mm, turn_deg)
    assert judged(leg, poses) == dict.fromkeys(frames, SPIKE)


@pytest.mark.parametrize("batch", [12, 1])
def test_a_spike_in_a_sweep_made_in_python_is_kept_out_of_previews(batch):
    poses = TRUTH.copy()
    poses[7, :3, 3] += 20
    pieces = [dare.Sweep(files.FRAMES[at : at + batch], poses[at : at + batch]) for at in range(0, COUNT, batch)]
    volume = dare.reconstruct(pieces[0])
    for piece in pieces[1:]:
        volume.add(piece, continues=True)
    assert_placed(volume.snapshot, np.delete(TRUTH, 7, 0))
    assert volume.sweeps[0].values[UNUSABLE][7] == Unusable.WRONG_POSE


@pytest.mark.parametrize("batch", [97, 7, 1])
def test_a_stuck_pose_in_a_sweep_made_in_python_is_found_as_in_a_file(leg, batch):
    poses = leg.image_to_world.copy()
    poses[41:46] = poses[40]
    sweep, volume = dare.Sweep(leg.frames[30:55], poses[30:55], mask=leg.mask), dare.reconstruct([])
    for at in range(0, len(sweep), batch):
        volume.add(sweep.select(slice(at, at + batch)), continues=at > 0)
    found = 30 + np.flatnonzero(volume.sweeps[0].values[UNUSABLE] == Unusable.WRONG_POSE)
    assert found.tolist() == sorted(judged(leg, poses)) and {44, 45} <= set(found)


def test_a_probe_that_jumps_and_stays_is_believed(leg):
    poses = leg.image_to_world.copy()
    poses[40:] = moved(poses[40:], leg.probe.face_px, (30, 0, 0))
    assert judged(leg, poses) == NONE_WRONG


@pytest.mark.parametrize("held", [slice(41, 46), slice(80, None)])
def test_no_frame_of_a_stuck_pose_stays_if_it_is_far_out(leg, tmp_path, cli, held):
    poses = leg.image_to_world.copy()
    poses[held] = poses[held.start - 1]
    path = files.mha(tmp_path / "a.mha", files.frame_fields(leg.timestamps_s, ImageToReference=poses), leg.frames)
    sweep = dare.read_sweep(path)
    kept = np.abs(leg.timestamps_s[:, None] - sweep.timestamps_s).argmin(axis=0)
    assert np.linalg.norm((sweep.image_to_world - leg.image_to_world[kept])[:, :3, 3], axis=1).max() < 1.5
    assert set(np.delete(np.arange(len(leg)), held)) <= set(kept)
    assert "stuck" in sweep.notes[0] and "stuck" in cli("info", path).out


def test_a_probe_that_rests_on_a_breathing_patient_or_is_tracked_slowly_is_believed():
    body, rng = liver(), np.random.default_rng(0)
    scanner, stroke = Scanner(phantom=body, transducer=LIVER_LINEAR), Hand.on(body, length_mm=6).stroke(10, rng)
    resting = scan(scanner, np.concatenate([stroke, [stroke[-1]] * 25]), breathing=Breathing(period_s=1.5))
    assert judged(resting, resting.image_to_world) == NONE_WRONG
    moving = scan(scanner, stroke, tracker=Tracker())
    assert judged(moving, moving.image_to_world) == NONE_WRONG
    assert judged(moving, moving.image_to_world[::2].repeat(2, axis=0)) == NONE_WRONG


@pytest.mark.parametrize("seed", range(20))
def test_a_shaky_hand_with_turns_stops_and_dropouts_has_no_spike(seed):
    rng = np.random.default_rng(seed)
    times_s = np.arange(600) / rng.choice([10, 30, 60])
    waves = sum(
        size * np.sin(2 * np.pi * hz * times_s[:, None] + rng.uniform(0, 7, 3)) for size, hz in [(30, 0.2), (4, 1)]
    )
    poses = np.tile(files.SCALE, (600, 1, 1))
    poses[:, :3, 3] = waves + rng.normal(0, 0.25, (600, 3))
    kept = np.repeat(rng.random(120) > 0.2, 5)
    assert wrong_poses(unread, (200, 200), poses[kept], poses[kept], times_s[kept]) == NONE_WRONG


def timed_table(path, times_s):
    return files.table(path, ["time_s", *POSE_NAMES], np.c_[times_s, files.quaternion_rows(PROBE)])


def test_equal_counts_do_not_pair_a_video_with_poses_at_another_pace(tmp_path):
    video = screens.write_video(tmp_path / "a.mp4", files.FRAMES)
    options = {"poses": timed_table(tmp_path / "t.csv", TIMES_S), "calibration": CALIBRATION, "mask": None}
    sweep = dare.read_sweep(video, **options)
    assert_placed(sweep)
    assert "paired in order" in sweep.notes[-1]
    timed_table(options["poses"], 2 * TIMES_S)
    assert "clocks differ" in refusal(video, **options)
    assert_placed(dare.read_sweep(video, frame_times=options["poses"], **options))


def test_a_frame_column_outweighs_a_videos_nominal_rate_and_says_so(tmp_path):
    video = screens.write_video(tmp_path / "a.mp4", files.FRAMES)
    rows = np.c_[np.arange(COUNT), 2 * TIMES_S, files.quaternion_rows(PROBE)]
    table = files.table(tmp_path / "t.csv", ["frame", "time_s", *POSE_NAMES], rows)
    sweep = dare.read_sweep(video, poses=table, calibration=CALIBRATION, mask=None)
    assert_placed(sweep)
    assert "clocks differ" in sweep.notes[-1]


@pytest.mark.parametrize(
    "ticks", [[0, 31, 64, 99, 131, 165, 199, 231, 266, 300, 331, 364], [*range(0, 30, 5), *range(80, 110, 5)]]
)
def test_equal_counts_do_not_pair_images_that_are_named_by_another_clock(tmp_path, ticks):
    images = files.folder(tmp_path / "images", [f"{7_000_000 + tick}.png" for tick in ticks])
    assert "clocks differ" in refusal(images, poses=timed_table(tmp_path / "t.csv", TIMES_S), calibration=CALIBRATION)


def test_every_fifth_frame_of_a_recording_is_still_paired_in_order(tmp_path):
    images = files.folder(tmp_path / "images", [f"{100 * number}.png" for number in range(COUNT)])
    assert_placed(dare.read_sweep(images, poses=timed_table(tmp_path / "t.csv", TIMES_S), calibration=CALIBRATION))


LOST = [3, 4, 9]
STAND_INS = {"zeros": [0] * 7, "identity": [0, 0, 0, 1, 0, 0, 0], "empty": [""] * 7, "nan": ["nan"] * 7}


def status_table(path, good, bad, stand_in=None, name="status", lost=LOST):
    rows = [[good, *row] for row in files.quaternion_rows(PROBE).tolist()]
    for index in lost:
        rows[index] = [bad, *(rows[index - 1][1:] if stand_in == "last" else STAND_INS.get(stand_in, rows[index][1:]))]
    return {
        "poses": files.table(path, ["frame", name, *POSE_NAMES], [[n, *row] for n, row in enumerate(rows)]),
        "calibration": CALIBRATION,
    }


@pytest.mark.parametrize("stand_in", [*STAND_INS, "last"])
@pytest.mark.parametrize(("good", "bad"), [(0, 1), (1, 0), (0, 4), ("0.0", "1.0"), ("OK", "Missing"), (2, 0)])
def test_the_good_status_is_the_one_whose_rows_hold_poses(tmp_path, images, good, bad, stand_in):
    assert_placed(
        dare.read_sweep(images, **status_table(tmp_path / "t.csv", good, bad, stand_in)), np.delete(TRUTH, LOST, 0)
    )


@pytest.mark.parametrize(("name", "good", "bad"), [("visible", 1, 0), ("isTracked", True, False)])
def test_a_status_may_go_by_other_names(tmp_path, images, name, good, bad):
    sweep = dare.read_sweep(images, **status_table(tmp_path / "t.csv", good, bad, "last", name))
    assert_placed(sweep, np.delete(TRUTH, LOST, 0))
    assert f"3 with ProbeToTracker {str(bad).upper()}" in sweep.notes[0]


def test_a_status_that_could_mean_either_is_asked_for(tmp_path, images):
    options = status_table(tmp_path / "t.csv", 0, 1)
    assert "--good-status 0 or --good-status 1" in refusal(images, **options)
    assert_placed(dare.read_sweep(images, good_status=0, **options), np.delete(TRUTH, LOST, 0))
    assert_placed(dare.read_sweep(images, good_status=1, **options), TRUTH[LOST])
    assert_placed(dare.read_sweep(images, **status_table(tmp_path / "t.csv", 0, 1, name="valid")), TRUTH[LOST])
    assert_placed(dare.read_sweep(images, **status_table(tmp_path / "t.csv", 1, 0)), np.delete(TRUTH, LOST, 0))
    all_zero = dare.read_sweep(images, **status_table(tmp_path / "t.csv", 0, 1, lost=[]))
    assert len(all_zero) == COUNT and "status 0 is taken as a good pose" in all_zero.notes[0]
