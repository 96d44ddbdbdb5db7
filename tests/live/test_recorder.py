import json
import signal
import sys
import threading
from contextlib import suppress
from itertools import count

import numpy as np
import pytest

import dare
from dare.live import Recorder
from dare.store.exam import Exam
from tests.live.peers import (
    IMAGE_TO_PROBE,
    PATIENCE_S,
    dare_process,
    eventually,
    frame_at,
    image,
    posed_frame,
    probe_at,
    same_plane,
    time_at,
)

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "exam.dare"


@pytest.fixture
def record(cli, scanner, path):
    def run(messages, *options):
        with scanner.playing(*messages):
            return cli("record", scanner.address, "-o", path, "--no-reconnect", "--mask", "none", *options)

    return run


def frames_in(path):
    return len(Exam.open(path).snapshot) if path.exists() else 0


def assert_whole(path, shape=(40, 48)):
    """Check that the exam holds the first frames that were sent, exactly, and return how many."""
    snapshot = Exam.open(path).snapshot
    for step in range(len(snapshot)):
        assert np.array_equal(snapshot.frame(step), frame_at(step, shape))
        assert same_plane(snapshot.image_to_world[step], probe_at(step) @ IMAGE_TO_PROBE)
        assert snapshot.timestamps_s[step] == time_at(step)
    return len(snapshot)


def test_record_reports_what_it_kept_and_lost(record, path):
    statuses = ["OK"] * 5 + ["INVALID"]
    outcome = record([posed_frame(n, metadata={"ImageStatus": status}) for n, status in enumerate(statuses)], "--json")
    assert json.loads(outcome.out).items() >= {"recorded": 5, "passes": 1, "without_pose": 1}.items()
    assert "Placing frames by the pose in 'Image_Reference'" in outcome.err
    assert assert_whole(path) == 5


def test_a_burst_of_large_frames_is_recorded_whole(scanner, path, monkeypatch):
    monkeypatch.setattr("dare.live.receiver._BACKLOG_BYTES", 1 << 21)
    with Recorder(scanner.address, path, mask=None, reconnect=False) as recorder:
        scanner.play(*(posed_frame(step, (616, 820)) for step in range(60)))
        assert recorder.wait(PATIENCE_S)
    assert assert_whole(path, (616, 820)) == 60


def test_an_existing_exam_is_kept_extended_or_replaced_as_asked(record, cli, scanner, path):
    record(map(posed_frame, range(3)))
    refused = cli("record", scanner.address, "-o", path)
    assert refused.code == 1
    assert "--append or --overwrite" in refused.err
    record(map(posed_frame, range(3, 5)), "--append")
    assert assert_whole(path) == 5
    assert Exam.open(path).snapshot.pass_of.tolist() == [0, 0, 0, 1, 1]
    record([posed_frame(0)], "--overwrite")
    assert assert_whole(path) == 1


@pytest.mark.parametrize("option", ["--append", "--overwrite"])
def test_recording_nothing_leaves_nothing_and_harms_nothing(record, path, option):
    unposed = [image(frame_at(0), None, time_at(0), "Image_Image")]
    outcome = record(unposed, option)
    assert outcome.code == 1
    assert "Nothing was recorded" in outcome.err
    assert list(path.parent.iterdir()) == []
    record([posed_frame(0)])
    before = path.read_bytes()
    assert record(unposed, option).code == 1
    assert path.read_bytes() == before


def test_a_file_that_is_no_exam_is_not_appended_to(cli, scanner, path):
    path.write_bytes(b"my notes, which are long enough to pass for a header")
    assert "not a DARE exam" in cli("record", scanner.address, "-o", path, "--append").err
    assert path.read_bytes().startswith(b"my notes")


def test_a_second_writer_is_refused_and_the_first_goes_on(cli, scanner, path, sweep):
    with dare_process("record", scanner.address, "-o", path, "--mask", "none"), scanner.accept() as peer:
        peer.send(posed_frame(0))
        eventually(lambda: frames_in(path))
        second = ["record", scanner.address, "-o", path]
        serving = ["serve", path, "--live", scanner.address, "--port", 0]
        for command in (second, [*second, "--append"], [*second, "--overwrite"], serving):
            assert "Another program is writing" in cli(*command).err
        with pytest.raises(dare.DareError, match="Another program"):
            dare.reconstruct(sweep, device="cpu").save(path, overwrite=True)
        peer.send(posed_frame(1))
        eventually(lambda: frames_in(path) == 2)
    assert assert_whole(path) == 2


@posix
def test_ctrl_c_loses_nothing_however_often_it_is_pressed(scanner, path):
    with dare_process("record", scanner.address, "-o", path) as process, scanner.accept() as peer:
        peer.send(*map(posed_frame, range(12)))
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=PATIENCE_S)
    assert "Recorded 12 frames" in out, err
    assert assert_whole(path) == 12


def flood(peer, shape):
    with suppress(OSError):
        for step in count():
            peer.send(posed_frame(step, shape))


def test_after_a_kill_in_full_flow_the_exam_is_whole_and_can_be_extended(scanner, path, record):
    with dare_process("record", scanner.address, "-o", path, "--mask", "none") as process, scanner.accept() as peer:
        sender = threading.Thread(target=flood, args=(peer, (200, 200)))
        sender.start()
        seen = eventually(lambda: frames_in(path) > 30 and frames_in(path))
        process.kill()
        sender.join()
    kept = assert_whole(path, (200, 200))
    assert kept >= seen
    record([posed_frame(kept, (200, 200))], "--append")
    assert assert_whole(path, (200, 200)) == kept + 1


def test_a_kill_at_any_byte_leaves_an_exam_of_the_frames_before_it(path, tmp_path):
    shape, ends = (4, 5), []
    with Exam.record(path) as exam:
        header = path.read_bytes()
        for step in range(3):
            sweep = dare.Sweep([frame_at(step, shape)], [probe_at(step) @ IMAGE_TO_PROBE], [time_at(step)])
            exam.append(sweep, continues=True)
            ends.append(path.stat().st_size)
    whole, cut = header + path.read_bytes()[len(header) :], tmp_path / "cut.dare"
    for size in range(len(header), len(whole) + 1):
        cut.write_bytes(whole[:size])
        assert assert_whole(cut, shape) == sum(end <= size for end in ends)


@posix
def test_a_full_disk_ends_the_recording_with_all_that_fitted(scanner, path):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    with dare_process("record", scanner.address, "-o", path, "--mask", "none", preexec_fn=limit) as process:
        with scanner.accept() as peer:
            flood(peer, (200, 200))
        _, err = process.communicate(timeout=PATIENCE_S)
    assert process.returncode == 1
    assert "Cannot write" in err
    assert "The 24 frames recorded until then" in err
    assert "Traceback" not in err
    assert assert_whole(path, (200, 200)) == 24


def test_the_depth_may_change_in_the_middle_of_a_pass(scanner, path):
    deeper = IMAGE_TO_PROBE @ np.diag([1.5, 1.5, 1.5, 1])
    settings = [((40, 48), IMAGE_TO_PROBE)] * 4 + [((40, 48), deeper)] * 4 + [((56, 32), deeper)] * 4
    volume = dare.Volume(Exam.record(path), device="cpu")
    with volume.exam, Recorder(scanner.address, volume, reconnect=False) as recorder:
        scanner.play(*(posed_frame(step, *setting) for step, setting in enumerate(settings)))
        assert recorder.wait(PATIENCE_S)
    assert volume.snapshot.pass_of.tolist() == [0] * 12
    for source in (volume, dare.load(path, device="cpu")):
        for step, (shape, image_to_probe) in enumerate(settings):
            view = source.reslice(probe_at(step) @ image_to_probe, shape)
            assert np.abs(view.image.astype(int) - frame_at(step, shape)).mean() < 0.5


def test_a_frame_that_jumps_is_shown_before_it_is_judged_and_the_live_image_never_goes_back(scanner):
    exam, shown, steps = Exam(), [], [*range(10), *range(100, 106)]
    frames = [
        image(frame_at(step), probe_at(step) @ IMAGE_TO_PROBE, time_at(index)) for index, step in enumerate(steps)
    ]
    with scanner.playing(*frames), Recorder(scanner.address, exam, mask=None, on_show=shown.append) as recorder:
        eventually(lambda: recorder.recorded == len(steps))
    order = [next(step for step in steps if np.array_equal(each.pixels, frame_at(step))) for each in shown]
    assert order == sorted(order) and set(order) >= set(steps[6:])
    assert shown[order.index(100)].stored_at is None
