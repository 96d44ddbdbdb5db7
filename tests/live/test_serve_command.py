import itertools
import signal
import subprocess
import sys
import threading
from contextlib import closing

import numpy as np
import psutil
import pytest

import dare
from dare.evaluation.metrics import ncc
from dare.live import PreviewServer
from dare.simulation import LIMB_LINEAR, Hand, limb, scan
from dare.simulation import Scanner as SimulatedScanner
from dare.store.exam import Exam
from tests.live.peers import (
    IMAGE_TO_PROBE,
    PATIENCE_S,
    Peer,
    Scanner,
    dare_process,
    frame_at,
    image,
    posed_frame,
    probe_at,
    ready_address,
    rigid,
    same_plane,
    time_at,
    transform,
)


def shown(client, pixels):
    """Read previews until one is `pixels`."""
    while (message := client.message()).image[0].shape != pixels.shape or np.abs(
        message.image[0] - 1.0 * pixels
    ).mean() > 0.5:
        pass
    return message


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_serving_grows_an_exam_from_nothing_and_follows_its_depth(scanner, tmp_path):
    path, deeper = tmp_path / "new.dare", IMAGE_TO_PROBE @ np.diag([2, 2, 2, 1])
    with dare_process("serve", path, "--live", scanner.address, "--port", 0) as process:
        address = ready_address(process)
        assert address[0] == "127.0.0.1"
        with Peer.to(address) as client, scanner.accept() as plus:
            client.send(transform(probe_at(3)))
            for step in range(4):
                plus.send(posed_frame(step))
            shown(client, frame_at(3))
            plus.send(posed_frame(4, (30, 20), deeper))
            centred = probe_at(4) @ rigid(at_mm=(deeper @ (9.5, 0, 0, 1))[:3])
            client.send(transform(centred))
            assert same_plane(shown(client, frame_at(4, (30, 20))).ijk_to_world_matrix, probe_at(4) @ deeper)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE_S) == 0
    assert len(dare.load(path, device="cpu").snapshot) == 5


def test_a_dropped_pass_is_not_served_and_stays_in_the_file(scanner, sweep, tmp_path):
    path, mapping = tmp_path / "exam.dare", tmp_path / "device.txt"
    moved = dare.Sweep(np.full_like(sweep.frames, 9), sweep.image_to_world)
    dare.reconstruct([sweep, moved], device="cpu").save(path)
    np.savetxt(mapping, probe_at(7))
    options = "--drop-pass", 0, "--device-to-world", mapping, "--live", scanner.address, "--port", 0
    with dare_process("serve", path, *options) as process, Peer.to(ready_address(process)) as client:
        client.send(transform(np.eye(4)))
        assert (client.message().image == 9).all()
    assert len(Exam.open(path).snapshot) == 40


def test_a_serve_that_cannot_start_leaves_no_file(cli, scanner, tmp_path):
    taken = scanner.address.rpartition(":")[2]
    with closing(Scanner()) as other:
        assert "Cannot listen" in cli("serve", tmp_path / "a.dare", "--live", other.address, "--port", taken).err
    assert "a.dare" in cli("serve", tmp_path / "a.dare", "--port", 0).err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("option", ["--live", "--pose-source"])
def test_it_refuses_to_be_its_own_source(cli, scanner, tmp_path, option):
    port = scanner.address.rpartition(":")[2]
    outcome = cli("serve", tmp_path / "a.dare", option, f"localhost:{port}", "--port", port)
    assert outcome.code == 1
    assert f"that is where {option} localhost:{port} connects to" in outcome.err


WATCH_THE_COMPILER = """
import sys
from numba.core.dispatcher import Dispatcher
import dare
from dare.live import ExamFile, PreviewServer, Recorder
from tests.live import peers

scanner = peers.Scanner()
with ExamFile(sys.argv[1]) as file, PreviewServer(dare.Volume(file.exam, device="cpu"), 0) as server:
    compile = Dispatcher.compile
    Dispatcher.compile = lambda self, signature: print(self) or compile(self, signature)
    with Recorder(scanner.address, server.volume) as recorder, peers.Peer.to(server.address) as client:
        scanner.play(*(peers.posed_frame(step, (150, 200)) for step in range(40)))
        scanner.play(*(peers.posed_frame(step, (90, 70)) for step in range(40)))
        peers.eventually(lambda: len(server.volume.snapshot) == 80)
        client.send(peers.transform(peers.probe_at(9.5) @ peers.rigid((20, 40, 5))))
        assert client.message().image.any()
"""


def test_nothing_compiles_once_the_server_is_ready(tmp_path, pytestconfig):
    command = [sys.executable, "-c", WATCH_THE_COMPILER, tmp_path / "a.dare"]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr


def test_an_exam_larger_than_its_allowance_gives_the_same_images(tmp_path, monkeypatch):
    steps, shape = range(400), (100, 120)
    poses = [probe_at(step / 2) @ IMAGE_TO_PROBE for step in steps]
    whole = dare.reconstruct(dare.Sweep([frame_at(step, shape) for step in steps], poses), device="cpu")
    whole.save(tmp_path / "large.dare")
    allowance = len(steps) * shape[0] * shape[1] // 4
    monkeypatch.setattr("dare.store.exam._allowance_bytes", lambda _: allowance)
    paged, rng = dare.load(tmp_path / "large.dare", device="cpu"), np.random.default_rng(0)
    with (
        PreviewServer(whole, 0) as one,
        PreviewServer(paged, 0) as other,
        Peer.to(one.address) as of_whole,
        Peer.to(other.address) as of_paged,
    ):
        for step in rng.uniform(0, 200, 30):
            pose = transform(probe_at(step) @ rigid(rng.normal(0, 30, 3), (7, 0, 0)))
            of_whole.send(pose)
            of_paged.send(pose)
            expected = of_whole.message().image
            assert expected.any()
            assert np.array_equal(of_paged.message().image, expected)
            assert paged.snapshot.store.nbytes <= allowance


@pytest.mark.skipif(sys.platform != "linux", reason="sets a limit on a running process")
def test_previews_go_on_when_the_disk_is_full(scanner, tmp_path):
    options = "--live", scanner.address, "--port", 0, "--mask", "none"
    with dare_process("serve", tmp_path / "a.dare", *options) as process, Peer.to(ready_address(process)) as client:
        psutil.Process(process.pid).rlimit(psutil.RLIMIT_FSIZE, (10_000, 10_000))
        scanner.play(*map(posed_frame, range(9)))
        assert any("Cannot write" in line for line in process.stderr)
        client.send(transform(probe_at(3)))
        shown(client, frame_at(3))


def test_previews_follow_a_patient_who_has_shifted(scanner, tmp_path):
    body, rng = limb(), np.random.default_rng(0)
    simulated = SimulatedScanner(phantom=body, transducer=LIMB_LINEAR)
    sweep = scan(simulated, Hand.on(body, length_mm=24, wobble_deg=1).stroke(60, rng))
    dare.reconstruct(sweep, device="cpu").save(tmp_path / "exam.dare")
    moved = rigid(at_mm=(5, 2, 0))
    options = "--live", scanner.address, "--port", 0, "--mask", "none"
    with (
        dare_process("serve", tmp_path / "exam.dare", *options) as process,
        Peer.to(ready_address(process)) as client,
        scanner.accept() as plus,
    ):
        client.send(transform(moved @ sweep.probe_to_world[55]))
        preview = client.message().image[0]
        assert ncc(preview, sweep.frames[55]) < 0.8
        followed = threading.Event()

        def go_on_scanning():
            for step in itertools.takewhile(lambda _: not followed.wait(1 / 30), itertools.count()):
                index = 5 + abs(step % 30 - 15)
                plus.send(image(sweep.frames[index], moved @ sweep.image_to_world[index], time_at(step)))

        (thread := threading.Thread(target=go_on_scanning)).start()
        try:
            while ncc(preview, sweep.frames[55]) < 0.9:
                preview = client.message().image[0]
        finally:
            followed.set()
            thread.join()
