import struct

import numpy as np
import pytest

from dare import DareError
from dare.live.network import Address
from dare.live.receiver import FrameReceiver
from dare.live.tracking import Tracking
from dare.sweep import FORCE_N
from tests.live import peers
from tests.live.peers import (
    IMAGE_TO_PROBE,
    eventually,
    frame_at,
    image,
    posed_frame,
    probe_at,
    raw,
    rigid,
    same_plane,
    spoilt,
    time_at,
    transform,
)

REFERENCE_TO_TRACKER = rigid((40, -10, 70), (100, 50, -900))


@pytest.fixture
def receive(scanner):
    """Play messages to a receiver, and give the frames that it hands over and its counts."""

    def run(messages, **tracking):
        frames = []
        with FrameReceiver(scanner.address, frames.append, Tracking(**tracking), reconnect=False) as receiver:
            scanner.play(*messages)
            assert receiver.ended.wait(peers.PATIENCE_S)
        assert receiver.error is None
        return frames, receiver.counts

    return run


def steps_of(frames):
    return [round((frame.timestamp_s - time_at(0)) * 32) for frame in frames]


def assert_placed(frames, steps, shift=0):
    assert steps_of(frames) == list(steps)
    for frame, step in zip(frames, steps, strict=True):
        assert np.array_equal(frame.pixels, frame_at(step))
        assert same_plane(frame.image_to_world, probe_at(step + shift) @ IMAGE_TO_PROBE)


def bare_frame(step):
    return image(frame_at(step), None, time_at(step), "Image_Image")


def tracked(step, send=transform):
    tools = {"ProbeToTracker": REFERENCE_TO_TRACKER @ probe_at(step), "ReferenceToTracker": REFERENCE_TO_TRACKER}
    if send is peers.tdata:
        return send(tools, time_at(step))
    return b"".join(send(matrix, time_at(step), name) for name, matrix in tools.items())


def in_time_order(frame_steps, pose_steps, send=transform):
    timed = [(step, bare_frame(step)) for step in frame_steps] + [(step, tracked(step, send)) for step in pose_steps]
    return [message for _, message in sorted(timed, key=lambda pair: pair[0])]


def test_an_image_brings_its_own_pose(receive):
    frames, counts = receive(map(posed_frame, range(5)))
    assert_placed(frames, range(5))
    assert [frame.new_pass for frame in frames] == [True] + [False] * 4
    assert (counts.received, counts.without_pose, counts.unreadable) == (5, 0, 0)


def test_a_frame_grabbers_colour_becomes_grey_and_is_handed_on_too(receive):
    colour = np.dstack([frame_at(0)] * 3)
    (frame,), _ = receive([image(colour, probe_at(0) @ IMAGE_TO_PROBE, time_at(0))])
    assert np.array_equal(frame.pixels, frame_at(0)) and np.array_equal(frame.colour, colour)


def test_a_frame_without_a_pose_is_handed_on_with_the_reason(scanner):
    frames, lost = [], []
    statuses = [{"ProbeToTrackerTransformStatus": status} for status in ("OK", "OUT_OF_VIEW", "OK")]
    with FrameReceiver(scanner.address, frames.append, on_lost=lost.append, reconnect=False) as receiver:
        scanner.play(*(posed_frame(step, metadata=statuses[step]) for step in range(3)))
        assert receiver.ended.wait(peers.PATIENCE_S)
    assert (steps_of(frames), steps_of(lost)) == ([0, 2], [1])
    assert np.array_equal(lost[0].pixels, frame_at(1)) and "OUT_OF_VIEW" in lost[0].reason


def test_the_server_is_asked_for_tdata_and_for_version_2(scanner):
    with FrameReceiver(scanner.address, print), scanner.accept() as peer:
        (first, interval), (second, _) = peer.read(), peer.read()
    assert (first["message_type"], first["header_version"], interval) == ("STT_TDATA", 1, bytes(36))
    assert (second["message_type"], second["header_version"]) == ("STATUS", 2)


@pytest.mark.parametrize(
    "lost", ["ProbeToTracker", "ReferenceToTracker", "ProbeToReference", "Image", "StylusToTracker"]
)
def test_an_image_is_judged_by_the_statuses_of_its_own_chain(receive, lost):
    def statuses(step):
        key = "ImageStatus" if lost == "Image" else f"{lost}TransformStatus"
        return {
            "ProbeToTrackerTransformStatus": "ok ",
            "FrameNumber": "7",
            key: "OUT_OF_VIEW" if step in (0, 1, 3) else "OK",
        }

    # The first leaves before the server has heard that version 2 is welcome.
    frames, counts = receive([posed_frame(0), *(posed_frame(step, metadata=statuses(step)) for step in range(1, 5))])
    assert_placed(frames, range(5) if lost == "StylusToTracker" else [2, 4])
    assert counts.without_pose == 5 - len(frames)


@pytest.mark.parametrize("name", ["Image_Reference", "Image", "UltrasoundImage", "US_1"])
@pytest.mark.parametrize("tool", ["Probe", "L14"])
def test_statuses_count_whatever_the_image_and_the_probe_are_called(receive, name, tool):
    statuses = [
        {f"{tool}ToTrackerTransformStatus": ok, "StylusToTrackerTransformStatus": "MISSING"} for ok in ("MISSING", "OK")
    ]
    assert_placed(receive([posed_frame(n, name=name, metadata=statuses[n]) for n in range(2)])[0], [1])


@pytest.mark.parametrize("pose_first", [False, True])
@pytest.mark.parametrize("sign", ["absent", "identity", "status"])
def test_an_image_is_judged_by_the_transform_that_comes_with_it(receive, sign, pose_first):
    def pair(step):
        pose = transform(probe_at(step), time_at(step))
        if step in (0, 4, 5, 8):
            stale = transform(probe_at(step), time_at(step), metadata={"TransformStatus": "MISSING"})
            pose = {"absent": b"", "identity": transform(np.eye(4), time_at(step)), "status": stale}[sign]
        stylus = transform(np.eye(4), time_at(step), "StylusToReference")
        return stylus + (pose + posed_frame(step) if pose_first else posed_frame(step) + pose)

    frames, counts = receive(map(pair, range(9)))
    assert_placed(frames, [1, 2, 3, 6, 7])
    assert counts.without_pose == 4


@pytest.mark.parametrize("send", [transform, peers.position, peers.tdata])
@pytest.mark.parametrize("every", [0.3, 2.7])
def test_poses_at_another_rate_are_joined_by_time(receive, config, send, every):
    frames, _ = receive(in_time_order(range(8), np.arange(-0.1, 11, every), send), config=config)
    assert_placed(frames, range(8))


@pytest.mark.parametrize("shift", [-2.5, 2.5])
def test_a_frame_takes_the_pose_at_its_time_plus_the_offset(receive, config, shift):
    frames, _ = receive(in_time_order(range(8), np.arange(-4, 12, 0.7)), config=config, time_offset_s=shift / 32)
    assert_placed(frames, range(8), shift)


def test_a_gap_beyond_the_limit_is_not_bridged_and_nothing_is_extrapolated(receive, config):
    messages = in_time_order(range(12), [0.5, 1.5, 2.5, 7.5, 8.5, 9.5])
    frames, counts = receive(messages, config=config, max_gap_s=3 / 32)
    assert_placed(frames, [1, 2, 5, 8, 9])
    assert counts.without_pose == 7


@pytest.mark.parametrize("bad", [np.eye(4), np.full((4, 4), np.nan)], ids=["identity", "NaN"])
def test_an_invalid_sample_is_not_skipped_over(receive, config, bad):
    messages = in_time_order(range(6), [-0.5, 0.5, 1.5, 3.5, 4.5, 5.5])
    messages.insert(6, transform(bad, time_at(2.5), "ProbeToTracker"))
    assert_placed(receive(messages, config=config)[0], [0, 1, 4, 5])


def test_a_transform_that_plus_leaves_out_is_not_made_up(receive, config):
    assert_placed(receive(in_time_order(range(7), [0, 1, 2, 4, 5, 6]), config=config)[0], [0, 1, 2, 4, 5, 6])


def test_a_streamed_calibration_beats_the_configs_from_its_time_on(receive, config):
    deeper = IMAGE_TO_PROBE @ np.diag([2, 2, 2, 1])
    messages = [transform(IMAGE_TO_PROBE, time_at(-900), "ImageToProbe"), *in_time_order(range(4), range(4))]
    messages.insert(5, transform(deeper, time_at(1.5), "ImageToProbe"))
    frames, _ = receive(messages, config=config)
    assert_placed(frames[:2], [0, 1])
    assert same_plane(frames[3].image_to_world, probe_at(3) @ deeper)


def test_an_image_placed_on_the_probe_needs_no_config(receive):
    messages = [image(frame_at(n), IMAGE_TO_PROBE, time_at(n), "Image_Probe") + tracked(n) for n in range(3)]
    assert_placed(receive(messages)[0], range(3))


def test_a_plain_video_source_and_a_tracker_with_its_own_names(receive):
    spacing = np.diag([0.3, 0.3, 1, 1])
    messages = [
        image(frame_at(n), spacing, time_at(n), "Video") + transform(probe_at(n), time_at(n), "8700339")
        for n in range(3)
    ]
    assert_placed(receive(messages, image_to_probe=IMAGE_TO_PROBE, tool="8700339")[0], range(3))


def test_the_world_can_be_chosen(receive, config):
    frames, _ = receive(in_time_order([0], [0]), config=config, reference="Tracker")
    assert same_plane(frames[0].image_to_world, REFERENCE_TO_TRACKER @ probe_at(0) @ IMAGE_TO_PROBE)


def test_a_missing_calibration_is_named(receive, caplog):
    frames, counts = receive(in_time_order(range(3), range(3)))
    assert (frames, counts.without_pose) == ([], 3)
    assert "has ProbeToTracker and ReferenceToTracker, but nothing links Image to Probe" in caplog.text
    assert "pass it with --config" in caplog.text


def tracked_frame(step, shape=peers.SHAPE, **more):
    tools = {
        "ProbeToTracker": REFERENCE_TO_TRACKER @ probe_at(step),
        "ReferenceToTracker": REFERENCE_TO_TRACKER,
        "StylusToTracker": ["-1.#IND"] * 16,
    }
    return peers.tracked_frame(frame_at(step, shape), tools, time_at(step), **more)


def test_a_tracked_frame_is_placed_by_its_own_transforms_and_judged_by_their_statuses(receive, config):
    lost = {0: ["ReferenceToTracker"], 2: ["StylusToTracker"], 3: ["ProbeToTracker"]}
    frames, counts = receive([tracked_frame(n, lost=lost.get(n, ())) for n in range(5)], config=config)
    assert_placed(frames, [1, 2, 4])
    assert (counts.received, counts.without_pose, counts.unreadable) == (5, 2, 0)


def test_a_tracked_frame_may_be_as_large_as_an_image(receive, config):
    (frame,), _ = receive([tracked_frame(0, (1080, 1000))], config=config)
    assert np.array_equal(frame.pixels, frame_at(0, (1080, 1000)))


def test_a_tracked_frames_own_matrix_is_not_taken_for_its_place_in_the_world(receive, caplog):
    assert receive(map(tracked_frame, range(3)))[0] == []
    assert "pass it with --config" in caplog.text


@pytest.mark.parametrize("order", [1, -1])
def test_a_frame_that_is_sent_both_ways_is_taken_once_from_its_image(receive, order):
    frames, counts = receive([b"".join([tracked_frame(n), posed_frame(n)][::order]) for n in range(4)])
    assert_placed(frames, range(4))
    assert (counts.received, counts.without_pose) == (4, 0)


def test_each_bad_tracked_frame_costs_only_itself(receive, config, caplog):
    bad = {
        "too short": raw("TRACKEDFRAME", b"short"),
        "orientation MF": tracked_frame(9, orientation=1),
        "not well-formed": tracked_frame(9, xml=b"<TrackedFrame>"),
        "does not hold": raw("TRACKEDFRAME", tracked_frame(9)[58:-1]),
    }
    frames, counts = receive([tracked_frame(n) + message for n, message in enumerate(bad.values())], config=config)
    assert_placed(frames, range(4))
    assert counts.unreadable == 4
    assert all(words in caplog.text for words in bad)


def test_only_one_of_two_image_streams_is_taken(receive):
    messages = [image(frame_at(99), rigid(at_mm=(1, 2, 3)), time_at(n), "Camera") + posed_frame(n) for n in range(3)]
    assert_placed(receive(messages, image_name="Image_Reference")[0], range(3))


def test_each_bad_message_costs_only_itself(receive, caplog):
    nowhere = image(frame_at(0), np.full((4, 4), np.nan), time_at(0.5))
    bad = [spoilt(posed_frame(9)), raw("POLYDATA", bytes(99)), nowhere, raw("IMAGE", b"short", "Image_Reference")]
    frames, counts = receive([*(posed_frame(n) + message for n, message in enumerate(bad)), posed_frame(4)])
    assert_placed(frames, range(5))
    assert (counts.unreadable, counts.without_pose) == (2, 1)
    assert all(words in caplog.text for words in ("bad CRC", "'POLYDATA'", "NaN", "too short"))


@pytest.mark.parametrize(
    ("ending", "words"), [(posed_frame(2)[:200], "cut"), (raw("IMAGE", size=1 << 60), "body size")]
)
def test_a_broken_stream_is_reconnected_and_starts_a_new_pass(scanner, caplog, ending, words):
    frames = []
    with FrameReceiver(scanner.address, frames.append):
        scanner.play(posed_frame(0), posed_frame(1), ending)
        scanner.play(posed_frame(2), posed_frame(3), posed_frame(200))
        eventually(lambda: len(frames) == 5)
    assert [frame.new_pass for frame in frames] == [True, False, True, False, True]
    assert words in caplog.text


def test_frames_flow_while_the_connection_is_open_and_the_round_trip_is_measured(scanner):
    frames = []
    with FrameReceiver(scanner.address, frames.append) as receiver, scanner.accept() as peer:
        peer.send(posed_frame(0))
        eventually(lambda: frames)
        assert [peer.read()[0]["message_type"] for _ in range(3)][-1] == "GET_STATUS"
        peer.send(raw("STATUS", bytes(31)))
        assert eventually(lambda: receiver.round_trip_s) > 0
        assert receiver.connected


def test_addresses():
    assert Address.parse("[::1]:5") == ("::1", 5)
    assert str(Address.parse(" localhost:5 ")) == "localhost:5"
    for wrong in ("localhost", "18944", ":18944", "localhost:0", "localhost:70000", "tcp://localhost:1"):
        with pytest.raises(DareError, match="HOST:PORT"):
            Address.parse(wrong)


def test_a_sender_that_leaves_the_crc_at_0_is_taken_and_named(receive, caplog):
    frames, _ = receive(message[:50] + bytes(8) + message[58:] for message in map(posed_frame, range(3)))
    assert_placed(frames, range(3))
    assert caplog.text.count("leaves the CRC at 0") == 1


def test_a_frame_from_before_the_greeting_is_left_out_if_the_next_lies_elsewhere(receive):
    stale = image(frame_at(0), rigid(at_mm=(15, 0, 0)) @ probe_at(0) @ IMAGE_TO_PROBE, time_at(0))
    later = (posed_frame(step, metadata={"ProbeToTrackerTransformStatus": "OK"}) for step in range(1, 4))
    assert_placed(receive([stale, *later])[0], [1, 2, 3])


def test_a_name_that_the_protocol_cut_short_leads_to_the_same_world(receive):
    messages = [
        image(frame_at(n), IMAGE_TO_PROBE, time_at(n), "Image_Transducer")
        + peers.tdata({"TransducerToReference": probe_at(n)}, time_at(n))
        for n in range(3)
    ]
    assert_placed(receive(messages, reference="Reference")[0], range(3))


def test_a_frame_after_a_jump_is_handed_over_though_no_other_follows(scanner):
    frames, held = [], []
    with FrameReceiver(scanner.address, frames.append, on_held=held.append), scanner.accept() as peer:
        peer.send(*map(posed_frame, range(8)), image(frame_at(8), probe_at(200) @ IMAGE_TO_PROBE, time_at(8)))
        eventually(lambda: len(frames) == 9)
    assert steps_of(held)[-1] == 8
    assert same_plane(frames[-1].image_to_world, probe_at(200) @ IMAGE_TO_PROBE)


NEWTON, MILLINEWTON, VOLT = 0x02C4 << 48, 0xB2C4 << 48, 0x0404 << 48


def sensor(values, step, unit, name):
    return raw("SENSOR", struct.pack(f">BxQ{len(values)}d", len(values), unit, *values), name, time_at(step))


@pytest.mark.parametrize(
    ("unit", "name", "values"),
    [
        (NEWTON, "ATI", lambda n: [0.6 * n, 0, -0.8 * n, 5, 5, 5]),
        (MILLINEWTON, "LoadCell", lambda n: [1000 * n]),
        (0, "Force", lambda n: [n]),
    ],
)
def test_a_force_sensor_is_read_at_each_frames_time(receive, unit, name, values):
    messages = [
        sensor([99], step, VOLT, "ECG") + posed_frame(step) + sensor(values(step + 1.5), step + 0.5, unit, name)
        for step in range(4)
    ]
    frames, counts = receive(
        [sensor(values(0.5), -0.5, unit, name), *messages, raw("SENSOR", b"\3short"), posed_frame(40)]
    )
    assert [frame.values.get(FORCE_N) for frame in frames] == [*(pytest.approx(n) for n in (1, 2, 3, 4)), None]
    assert counts.unreadable == 1
