import socket
from contextlib import ExitStack

import numpy as np
import pytest

import dare
from dare.live.poses import Steering
from dare.live.server import PreviewServer
from tests.live.peers import (
    IMAGE_TO_PROBE,
    Peer,
    eventually,
    frame_at,
    position,
    probe_at,
    raw,
    rigid,
    same_plane,
    spoilt,
    tdata,
    transform,
)


@pytest.fixture
def volume(sweep):
    return dare.reconstruct(sweep, device="cpu")


@pytest.fixture
def connect(volume):
    """Connects a client to a server of `volume`, made on first use with the options given."""
    with ExitStack() as stack:

        def run(**options):
            if not hasattr(run, "server"):
                run.server = stack.enter_context(PreviewServer(volume, 0, **options))
            return stack.enter_context(Peer.to(run.server.address))

        yield run


def assert_shows(message, volume, probe_to_world):
    image_to_world = probe_to_world @ IMAGE_TO_PROBE
    assert same_plane(message.ijk_to_world_matrix, image_to_world)
    expected = volume.reslice(image_to_world).image * volume.snapshot.segment(-1).mask
    assert expected.any()
    assert np.abs(message.image[0].astype(int) - expected).mean() < 0.1  # the pose crossed the wire as float32


@pytest.mark.parametrize("send", [transform, position, lambda pose, time_s: tdata({"Hand": pose}, time_s)])
def test_the_probes_recorded_pose_brings_back_that_frame(connect, sweep, send):
    client = connect()
    client.send(send(probe_at(7), 12.5))
    message = client.message()
    assert np.abs(message.image[0].astype(int) - frame_at(7) * sweep.mask).max() <= 2
    assert same_plane(message.ijk_to_world_matrix, sweep.image_to_world[7])
    assert (message.timestamp, message.header_version, message.device_name) == (12.5, 1, "Preview")
    assert connect.server.address.host == "127.0.0.1"


def test_a_preview_has_the_sweeps_mask_wherever_it_is_and_version_2_is_answered_in_kind(connect, volume):
    client, pose = connect(), probe_at(6.4) @ rigid((3, 0, 4), (2, -2, 0))
    client.send(transform(pose, metadata={}))
    assert_shows(message := client.message(), volume, pose)
    assert message.header_version == 2


def test_fixed_transforms_map_a_device_onto_the_patient_without_scaling_the_picture(connect, volume):
    device_to_world, probe_to_stylus = rigid((0, 90, 0), (5, 6, 7)), rigid((30, 0, 0))
    stylus = np.linalg.inv(device_to_world) @ probe_at(4.5) @ probe_to_stylus.T
    stylus[:3, 3] /= 1000
    in_metres = device_to_world @ np.diag([1000, 1000, 1000, 1])
    client = connect(steering=Steering(device_to_world=in_metres, probe_to_stylus=probe_to_stylus))
    client.send(transform(stylus))
    assert_shows(client.message(), volume, probe_at(4.5))


def test_a_pose_can_be_that_of_the_image_and_be_picked_by_name(connect, volume):
    client = connect(steering=Steering(name="Wanted", rigid=False))
    client.send(transform(probe_at(9)), transform(probe_at(3) @ IMAGE_TO_PROBE, name="Wanted"), transform(probe_at(9)))
    assert_shows(client.message(), volume, probe_at(3))


@pytest.mark.parametrize("kind", ["TRANSFORM", "TDATA"])
def test_of_the_tools_that_a_tracker_reports_together_the_first_steers(connect, volume, caplog, kind):
    client = connect()
    for time_s, names in enumerate([["Probe", "Reference"], ["Reference"], ["Stylus", "Probe", "Reference"]], 1):
        tools = {name: probe_at(time_s if name == "Probe" else 15) for name in names}
        singly = [transform(pose, time_s, name) for name, pose in tools.items()]
        client.send(*([tdata(tools, time_s)] if kind == "TDATA" else singly))
    client.socket.shutdown(socket.SHUT_WR)
    assert_shows(client.image_stamped(3), volume, probe_at(3))
    assert client.named("Preview") is None
    assert "following 'Probe'" in caplog.text


def test_the_newest_pose_wins(connect, volume):
    client, times = connect(), []
    client.send(*[transform(probe_at(2), time_s) for time_s in range(1, 2000)], transform(probe_at(11), 2000))
    while 2000 not in times:
        times.append((message := client.message()).timestamp)
    assert_shows(message, volume, probe_at(11))
    assert times == sorted(set(times))
    assert len(times) < 1000


def test_those_who_steer_see_their_own_and_the_others_watch(connect, volume):
    one, other, watcher = connect(), connect(), connect()
    eventually(lambda: connect.server.clients == 3)
    for time_s, client in enumerate([one, other, one, other], 1):
        client.send(transform(probe_at(time_s), time_s))
        assert_shows(client.image_stamped(time_s) if time_s < 3 else client.message(), volume, probe_at(time_s))
        assert_shows(watcher.message(), volume, probe_at(time_s))
    latecomer = connect()
    latecomer.send(transform(probe_at(9)))
    assert_shows(latecomer.message(), volume, probe_at(9))


def test_clients_that_never_read_hold_up_nobody():
    shape = (1000, 1000)
    volume = dare.reconstruct(dare.Sweep([frame_at(0, shape)], [np.diag([0.1, 0.1, 0.1, 1])]), device="cpu")
    with PreviewServer(volume, 0) as server, ExitStack() as stack:
        _idle, deaf, watcher = (stack.enter_context(Peer.to(server.address)) for _ in range(3))
        eventually(lambda: server.clients == 3)
        for time_s in range(1, 25):  # far more than the buffers of the other two can take
            deaf.send(transform(rigid(at_mm=(50, time_s, 0)), time_s))
            assert watcher.image_stamped(time_s).image.any()


def test_a_client_that_has_finished_sending_still_gets_its_answer(connect, volume):
    client = connect()
    client.send(transform(probe_at(5)))
    client.socket.shutdown(socket.SHUT_WR)
    assert_shows(client.message(), volume, probe_at(5))
    assert client.named("Preview") is None


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (spoilt(transform(probe_at(1))), "bad CRC"),
        (transform(np.full((4, 4), np.nan)), "NaN"),
        (transform(np.diag([0.1, 0.1, 0.1, 1])), "not rigid"),
        (transform(rigid(at_mm=(1e30, 0, 0))), "from the origin"),
        (transform(probe_at(1), metadata={"TransformStatus": "MISSING"}), "MISSING"),
        (raw("POSITION", bytes(28)), "NaN"),
        (raw("TRANSFORM", bytes(47)), "47 bytes"),
        (raw("NONSENSE", bytes(1000)), "unknown or unused type 'NONSENSE'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_costs_only_itself_and_one_line_of_log(connect, volume, caplog, bad, words):
    client = connect()
    client.send(bad * 50, transform(probe_at(8)))
    assert_shows(client.message(), volume, probe_at(8))
    assert caplog.text.count(words) == 1


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (transform(probe_at(1))[:70], "cut"),
        (raw("IMAGE", size=1 << 62), "body size"),
        (raw("TRANSFORM", size=1 << 26), "body size"),
        (b"GET / HTTP/1.1 " * 9, "OpenIGTLink?"),
    ],
    ids=["cut", "absurd size", "absurd for a pose", "another protocol"],
)
def test_a_broken_stream_costs_only_that_client(connect, volume, caplog, bad, words):
    good, broken = connect(), connect()
    broken.send(bad)
    broken.socket.shutdown(socket.SHUT_WR)
    assert broken.named("Preview") is None
    assert words in caplog.text
    good.send(transform(probe_at(8)))
    assert_shows(good.message(), volume, probe_at(8))


def test_poses_can_be_fetched_from_a_server(connect, volume, scanner):
    watcher = connect(pose_source=scanner.address)
    eventually(lambda: connect.server.clients)
    for step in (3, 12):
        scanner.play(transform(probe_at(step)))
        assert_shows(watcher.message(), volume, probe_at(step))


def test_a_probe_at_rest_sees_a_newer_pass_come_and_go(sweep):
    volume = dare.reconstruct(sweep, device="cpu", k_newer=10)
    with PreviewServer(volume, 0) as server, Peer.to(server.address) as client:
        client.send(transform(probe_at(7)))
        before = client.message().image
        volume.add(dare.Sweep(np.full_like(sweep.frames, 9), sweep.image_to_world, mask=sweep.mask))
        server.refresh()
        assert np.median(client.message().image) == 9
        volume.drop_pass(1)
        server.refresh()
        assert np.array_equal(client.message().image, before)


def test_a_port_in_use_is_named(connect, volume):
    connect()
    with pytest.raises(dare.DareError, match=f"Cannot listen on {connect.server.address}"):
        PreviewServer(volume, connect.server.address.port)
