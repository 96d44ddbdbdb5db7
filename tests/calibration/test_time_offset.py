import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from dare import DareError
from dare.calibration import calibrate_time, read_tank
from dare.calibration.time_offset import TankRecording
from dare.io.formats.sequence_writer import write_sequence
from dare.io.tables.pose_writer import write_pose_table
from dare.simulation import simulate_tank
from dare.simulation.files import write_tank
from dare.tracking.timing import track_at
from dare.tracking.transforms import Track

OFFSET_S = 0.137


@pytest.fixture(scope="module")
def rig():
    return simulate_tank(4, frames=150, time_offset_s=OFFSET_S)


@pytest.fixture
def tank(rig):
    return TankRecording(
        frames=rig.frames,
        frame_times_s=rig.frame_times_s,
        probe_to_tank=Track.of(rig.probe_to_tracker),
        tracker_times_s=rig.tracker_times_s,
    )


def test_the_real_recording_gives_pluss_offset(cli, data):
    video, tracker = (
        data / f"plus/WaterTankBottomTranslation{name}.igs.mha" for name in ("VideoBuffer", "TrackerBuffer-trimmed")
    )
    figures = json.loads(cli("calibrate", "time", video, "--poses", tracker, "--json").out)
    assert figures["time_offset_s"] == pytest.approx(-0.0648, abs=0.010)
    assert "no poses" in cli("calibrate", "time", video).err
    assert "holds no images" in cli("calibrate", "time", tracker, "--poses", video).err


def test_the_command_recovers_the_simulated_offset(cli, rig, tmp_path):
    write_tank(tmp_path, rig)
    files = tmp_path / "tank_video.igs.mha", "--poses", tmp_path / "tank_tracker.igs.mha"
    figures = json.loads(cli("calibrate", "time", *files, "--picture", tmp_path / "fit.png", "--json").out)
    assert figures["time_offset_s"] == pytest.approx(OFFSET_S, abs=0.003)
    assert Image.open(tmp_path / "fit.png").width > 1000


@pytest.mark.parametrize("shift_s", [-1.5, -0.3, 0.9])
def test_a_large_offset_is_not_taken_for_another_stroke(tank, shift_s):
    result = calibrate_time(replace(tank, tracker_times_s=tank.tracker_times_s + shift_s))
    assert result.time_offset_s == pytest.approx(OFFSET_S + shift_s, abs=0.003)


def test_one_file_with_images_and_poses_will_do(rig, tmp_path):
    markers = {("Scanhead", "Camera"): track_at(Track.of(rig.probe_to_tracker), rig.tracker_times_s, rig.frame_times_s)}
    write_sequence(tmp_path / "tank.mha", rig.frames, markers, rig.frame_times_s)
    assert calibrate_time(read_tank(tmp_path / "tank.mha")).time_offset_s == pytest.approx(OFFSET_S, abs=0.003)


@pytest.mark.parametrize("paired", [False, True], ids=["own rates", "one pose a frame"])
def test_frames_on_their_own_clock_and_a_pose_table_give_the_offset_that_reading_takes(cli, rig, tmp_path, paired):
    times_s = rig.frame_times_s if paired else rig.tracker_times_s
    poses = track_at(Track.of(rig.probe_to_tracker), rig.tracker_times_s, times_s).matrices
    write_pose_table(tmp_path / "tracker.csv", poses, times_s + 1.7e9)
    np.save(tmp_path / "frames.npy", rig.frames)
    start_s = 1.7e9 + rig.frame_times_s[0]
    options = ["--poses", tmp_path / "tracker.csv", "--frame-rate-hz", 30, "--json"]
    guess = [] if paired else ["--time-offset-s", start_s - 0.4]
    figures = json.loads(cli("calibrate", "time", tmp_path / "frames.npy", *options, *guess).out)
    assert figures["time_offset_s"] - start_s == pytest.approx(OFFSET_S, abs=0.003)


def test_burnt_in_marks_lost_frames_and_tracking_dropouts_do_no_harm(rig, tank):
    frames = rig.frames.copy()
    frames[:, 2:8] = frames[:, 100:110, :40] = 255
    frames[20:30] = 0
    frames[50::15] = frames[5]
    valid = np.arange(len(rig.tracker_times_s)) % 100 > 20
    spoilt = replace(tank, frames=frames, probe_to_tank=Track.of(rig.probe_to_tracker * valid[:, None, None], valid))
    assert calibrate_time(spoilt).time_offset_s == pytest.approx(OFFSET_S, abs=0.003)


def test_a_recording_that_cannot_give_the_offset_is_refused_with_the_cause(rig, tank):
    def cause(max_offset_s=2, **changes):
        with pytest.raises(DareError) as refusal:
            calibrate_time(replace(tank, **changes), max_offset_s)
        return str(refusal.value)

    assert "by one clock" in cause(tracker_times_s=tank.tracker_times_s + 1000)
    assert "hardly moves" in cause(probe_to_tank=Track.of(rig.reference_to_tracker))
    assert "No moving line" in cause(frames=rig.frames[[0] * 150])
    assert "No offset from" in cause(frames=np.random.default_rng(0).permutation(rig.frames))
    assert "at the very end" in cause(max_offset_s=0.05)


def test_perfectly_regular_strokes_need_a_narrower_search():
    times_s = np.arange(200) / 25
    poses = np.tile(np.eye(4), (200, 1, 1))
    poses[:, 1, 3] = 10 * np.sin(5 * times_s)
    floor = 60 - 30 * np.sin(5 * (times_s - 0.05))
    frames = np.repeat(200 * np.exp(-((np.arange(120) - floor[:, None]) ** 2) / 8), 64).reshape(200, 120, 64)
    robot = TankRecording(
        frames=frames.astype(np.uint8), frame_times_s=times_s, probe_to_tank=Track.of(poses), tracker_times_s=times_s
    )
    with pytest.raises(DareError, match="fit about equally well"):
        calibrate_time(robot)
    assert calibrate_time(robot, 0.3).time_offset_s == pytest.approx(-0.05, abs=0.002)
