import time

import numpy as np
import pytest

import dare
from dare.live import FrameReceiver, Recorder, Replay
from dare.store.exam import Exam
from tests.live.peers import PATIENCE_S, Peer, dare_process, eventually, ready_address, same_plane


def recorded_from(replay):
    exam = Exam()
    with replay, Recorder(replay.address, exam, mask=None, reconnect=False) as recorder:
        assert recorder.wait(PATIENCE_S)
        eventually(lambda: replay.finished)
    return exam.snapshot


def test_a_replay_records_as_the_same_sweep_at_the_same_pace(sweep):
    (copy,) = recorded_from(Replay(sweep, 0, speed=2)).sweeps()
    assert np.array_equal(copy.frames, sweep.frames)
    assert same_plane(copy.image_to_world, sweep.image_to_world)
    assert np.allclose(np.diff(copy.timestamps_s), 0.005, atol=1e-5)


def test_an_exams_passes_stay_apart(sweep, monkeypatch):
    for module in ("live.replay", "sweep"):
        monkeypatch.setattr(f"dare.{module}.PASS_GAP_S", 0.4)
    exam = dare.reconstruct([sweep.select([0, 1]), sweep.select([2])], device="cpu").exam
    exam.append(dare.Sweep(sweep.frames[3:4, :20], sweep.image_to_world[3:4]), continues=True)
    assert recorded_from(Replay(exam, 0)).pass_of.tolist() == [0, 0, 1, 1]


def test_delay_and_jitter_make_frames_late_but_keep_their_order_and_times(sweep):
    frames, ages_s = [], []

    def note(frame):
        frames.append(frame)
        ages_s.append(frame.arrived_s + time.time() - time.monotonic() - frame.timestamp_s)

    replay = Replay(sweep, 0, delay_s=0.15, jitter_s=0.05, loop=True)
    with replay, FrameReceiver(replay.address, note) as receiver:
        assert eventually(lambda: len(frames) > 25 and receiver.round_trip_s) >= 0.14
    assert min(ages_s) >= 0.09
    assert np.array_equal([frame.pixels for frame in frames[:25]], [*sweep.frames, *sweep.frames[:5]])
    assert np.allclose(np.diff([frame.timestamp_s for frame in frames[:20]]), 0.01, atol=1e-5)


def test_the_command_does_not_play_again_to_a_client_that_reconnects(sweep, tmp_path):
    dare.reconstruct(sweep.select([0, 1, 2]), "plus").save(tmp_path / "a.dare")
    frames = []
    with (
        dare_process("replay", tmp_path / "a.dare", "--port", 0, "--delay-ms", 700) as replay,
        FrameReceiver(ready_address(replay), frames.append),
    ):
        assert replay.wait(PATIENCE_S) == 0
    assert len(frames) == 3


def test_an_idle_replay_sends_status_as_plusserver_does(sweep):
    with Replay(sweep, 0, delay_s=30) as replay, Peer.to(replay.address) as client:
        fields, _ = client.read()
    assert (fields["message_type"], fields["device_name"], fields["timestamp"]) == ("STATUS", "", 0)


@pytest.mark.parametrize("options", [{"speed": 0}, {"delay_s": -1}, {"jitter_s": np.nan}, {"rate_hz": -5}])
def test_impossible_options_are_refused(sweep, options):
    with pytest.raises(dare.DareError, match="must be"):
        Replay(sweep, 0, **options)


def test_a_real_plus_recording_survives_replay_and_record(cli, data, tmp_path):
    recording = next((data / "plus").glob("SpinePhantomFreehand.*mha"))
    config = data / "plus" / "PlusDeviceSet_SpinePhantomFreehandReconstructionOnly.xml"
    with dare_process("replay", recording, "--config", config, "--port", 0, "--rate-hz", 60) as replay:
        outcome = cli("record", "{}:{}".format(*ready_address(replay)), "-o", tmp_path / "a.dare", "--no-reconnect")
        assert replay.wait(PATIENCE_S) == 0
    original = dare.read_sweep(recording, config=config)
    (copy,) = Exam.open(tmp_path / "a.dare").snapshot.sweeps()
    assert f"Recorded {len(original)} frames in 1 pass" in outcome.out
    assert same_plane(copy.image_to_world, original.image_to_world)
    assert np.array_equal(copy.frames, original.frames * copy.mask)
    assert (copy.mask == original.mask).mean() > 0.98
