import time

import pytest

from dare.live import Frame, Recorder
from dare.live.lag import Lag
from dare.store.exam import Exam
from tests.live.peers import IMAGE_TO_PROBE, eventually, frame_at, image, probe_at


@pytest.mark.parametrize("clock_offset_s", [0, -3600, 1.7e9])
def test_a_queue_is_seen_whatever_the_other_clock_says_also_across_passes(clock_offset_s):
    lag, transits_s = Lag(), [0.3, 0.3, 0.8, 1.3, 0.3]
    frames = [Frame(None, None, 2 * n + clock_offset_s, 2 * n + s, n in (0, 3)) for n, s in enumerate(transits_s)]
    assert [lag.of(frame, 1) for frame in frames] == pytest.approx([0, 0, 0.5, 1, 0], abs=0.01)


@pytest.mark.parametrize(("timestamp_s", "connection"), [(50, 1), (101, 2)])
def test_a_server_with_another_clock_is_not_behind(timestamp_s, connection):
    lag = Lag()
    lag.of(Frame(None, None, 100, 0, True), 1)
    assert lag.of(Frame(None, None, timestamp_s, 20, True), connection) == 0


def test_a_recording_says_when_it_falls_behind(scanner, caplog):
    frames = [image(frame_at(step), probe_at(step) @ IMAGE_TO_PROBE, 1000 + step / 1000) for step in range(9)]
    with Recorder(scanner.address, Exam(), mask=None) as recorder, scanner.accept() as peer:
        peer.send(*frames[:8])
        eventually(lambda: recorder.recorded == 8)
        time.sleep(1.1)
        peer.send(frames[8])
        eventually(lambda: recorder.recorded == 9)
    assert recorder.behind_s > 1 and "falling behind" in caplog.text
