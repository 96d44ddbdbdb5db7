"""Other people's implementations, on loopback: pyigtl, and the C++ library's example clients."""

import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyigtl
import pytest

import dare
from dare.live import PoseSource, PreviewServer, Recorder, Replay
from dare.store.exam import Exam
from tests.conftest import require
from tests.live.peers import IMAGE_TO_PROBE, PATIENCE_S, Peer, eventually, frame_at, probe_at, same_plane, time_at

EXAMPLES = Path("/usr/share/doc/openigtlink-examples/examples")
READS_SPACING = "imgMsg->GetSpacing(spacing);"
PRINTS_PLACE = """
    igtl::Matrix4x4 m;
    imgMsg->GetMatrix(m);
    std::cerr << "PLACE";
    for (int n = 0; n < 22; n++)
        std::cerr << " " << (n < 3 ? size[n] : n < 6 ? spacing[n - 3] : m[(n - 6) / 4][(n - 6) % 4]);
    std::cerr << std::endl;
"""


@pytest.fixture(scope="module")
def server(sweep):
    with PreviewServer(dare.reconstruct(sweep, device="cpu"), 0) as server:
        yield server


@contextmanager
def pyigtl_client(address):
    client = pyigtl.OpenIGTLinkClient(*address)
    try:
        yield client
    finally:
        client.stop()


@pytest.fixture
def pyigtl_server():
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    server = pyigtl.OpenIGTLinkServer(port=0, local_server=True)
    for number, handler in handlers.items():  # it takes them over
        signal.signal(number, handler)
    yield server
    server.stop()


@pytest.mark.parametrize("version", [1, 2])
def test_pyigtl_sends_a_pose_and_gets_the_preview(server, sweep, version):
    pose = pyigtl.TransformMessage(probe_at(7), device_name="ProbeToReference")
    pose.header_version = version
    with pyigtl_client(server.address) as client:
        client.send_message(pose)
        preview = client.wait_for_message("Preview", PATIENCE_S)
    assert np.abs(preview.image[0].astype(int) - frame_at(7) * sweep.mask).max() <= 2
    assert same_plane(preview.ijk_to_world_matrix, sweep.image_to_world[7])


def test_pyigtl_receives_a_replay(sweep):
    with Replay(sweep.select([3]), 0) as replay, pyigtl_client(replay.address) as client:
        frame, pose = (client.wait_for_message(name, PATIENCE_S) for name in ("Image_Reference", "ProbeToReference"))
    assert np.array_equal(frame.image[0], frame_at(3))
    assert same_plane(frame.ijk_to_world_matrix, sweep.image_to_world[3])
    assert np.allclose(pose.matrix, probe_at(3), atol=1e-4)


def test_frames_from_a_pyigtl_server_are_recorded(pyigtl_server):
    exam = Exam()
    with Recorder(pyigtl_server.server_address, exam, mask=None) as recorder:
        for step in range(6):
            pose = probe_at(step) @ IMAGE_TO_PROBE
            pyigtl_server.send_message(pyigtl.ImageMessage(frame_at(step)[None], pose, None, time_at(step), "Image"))
        eventually(lambda: recorder.recorded == 6)
    (recorded,) = exam.snapshot.sweeps()
    assert np.array_equal(recorded.frames, [frame_at(step) for step in range(6)])
    assert same_plane(recorded.image_to_world[5], pose)


def test_poses_from_a_pyigtl_server_are_followed(pyigtl_server):
    with PoseSource(pyigtl_server.server_address) as source:
        pyigtl_server.send_message(pyigtl.TransformMessage(probe_at(2), device_name="Stylus"))
        assert np.allclose(eventually(lambda: source.newest).to_world, probe_at(2), atol=1e-4)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The example clients, one made to print where images lie. The servers would listen on every interface."""
    require(EXAMPLES.is_dir() and shutil.which("g++"), "g++, libopenigtlink-dev or openigtlink-examples is missing")
    folder = tmp_path_factory.mktemp("openigtlink")
    for name in ("Tracker/TrackerClient", "Tracker/TrackerClient2", "Receiver/ReceiveClient"):
        program = folder / Path(name).name
        source = program.with_suffix(".cxx")
        source.write_text((EXAMPLES / f"{name}.cxx").read_text().replace(READS_SPACING, READS_SPACING + PRINTS_PLACE))
        subprocess.run(["g++", "-w", "-I/usr/include/openigtlink", source, "-lOpenIGTLink", "-o", program], check=True)
    return folder


@pytest.fixture
def start(built):
    with ExitStack() as stack:

        def run(name, *arguments):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            process = stack.enter_context(subprocess.Popen([built / name, *map(str, arguments)], text=True, **pipes))
            stack.callback(process.kill)
            return process

        yield run


def printed_image(receiver):
    """(size, spacing, matrix) of the next IMAGE that ReceiveClient prints, which it does only if the CRC holds."""
    numbers = np.array(next(line for line in receiver.stdout if line.startswith("PLACE")).split()[1:], float)
    return numbers[:3].tolist(), numbers[3:6], numbers[6:].reshape(4, 4)


@pytest.mark.parametrize("tracker", ["TrackerClient", "TrackerClient2"], ids=["TRANSFORM", "POSITION"])
def test_a_cpp_tracker_steers_what_a_cpp_receiver_shows(server, start, tracker):
    receiver = start("ReceiveClient", *server.address)
    start(tracker, *server.address, 20)
    size, spacing, centred = printed_image(receiver)
    assert size == [48, 40, 1]
    assert np.allclose(spacing[:2], (0.2, 0.25), atol=1e-4)
    # The example moves along (50 cos a, 50 sin a, 50 cos a), and the face is 19.5 rows above the image's centre.
    x, y, z = centred[:3, 3] - 19.5 * 0.25 * centred[:3, 1]
    assert (np.hypot(x, y), z) == pytest.approx((50, x), abs=0.01)


def test_the_cpp_librarys_position_and_transform_mean_the_same_pose(server, start):
    firsts = []
    for tracker in ("TrackerClient", "TrackerClient2"):
        with PreviewServer(server.volume, 0) as own, Peer.to(own.address) as watcher:
            eventually(lambda: own.clients == 1)
            start(tracker, *own.address, 0.01)
            firsts.append(watcher.message().ijk_to_world_matrix)
    assert same_plane(*firsts)


def test_a_cpp_receiver_reads_a_replay(sweep, start):
    with Replay(sweep, 0) as replay:
        receiver = start("ReceiveClient", *replay.address)
        centres = [printed_image(receiver)[2][:3, 3] for _ in range(len(sweep))]
    assert np.allclose(centres, sweep.image_to_world[:, :3] @ (23.5, 19.5, 0, 1), atol=1e-3)
