"""`dare send`, `record` and `serve` as processes of their own, through a shaping relay."""

import json
import os
import re
import signal
from contextlib import closing

import numpy as np
import pytest

from dare.link import Conditions, Invitation, Relay
from dare.live import Address
from dare.store.exam import Exam
from dare.sweep import LOSSY
from tests.link.sites import error_of, frame, pose_at, speckle_at
from tests.live import peers
from tests.live.peers import PATIENCE_S, Peer, Scanner, dare_process, eventually, probe_at, ready_address, time_at

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends signals")


@pytest.fixture
def scanner():
    with closing(Scanner()) as scanner:
        yield scanner


def images(steps):
    return [peers.image(speckle_at(step), pose_at(step), time_at(step)) for step in steps]


def wait_for_line(process, pattern):
    while not (found := re.search(pattern, line := process.stderr.readline())):
        assert line, f"it ended without saying {pattern!r}"
    return found


def frames_in(path):
    return Exam.open(path).snapshot.as_recorded


def test_either_end_can_be_killed_and_nothing_is_lost_or_doubled(scanner, stack, invitation, tmp_path):
    here, there = tmp_path / "exam.dare", tmp_path / "site.dare"
    record = ["record", "--invite", invitation, "--listen", "127.0.0.1:0", "-o", here, "--json"]
    recorder = stack.enter_context(dare_process(*record))
    address = wait_for_line(recorder, r"Waiting for the site on (\S+)\.")[1]
    relay = stack.enter_context(Relay(address, Conditions(mbit_s=2, round_trip_s=0.05, loss=0.005)))
    send = [
        "send",
        invitation,
        "--scanner",
        scanner.address,
        "--to",
        relay.address,
        "-o",
        there,
        "--mask",
        "0,9,101,66",
    ]
    invitation.chmod(0o644)
    with dare_process(*send), scanner.accept() as peer:
        peer.send(*images(range(20)))
        eventually(lambda: len(frames_in(here)) >= 3)
        recorder.kill()
        recorder.wait()
        peer.send(*images(range(20, 40)))
        eventually(lambda: len(frames_in(there)) == 40)
    assert len(frames_in(here)) < 40

    recorder = stack.enter_context(dare_process(*record))
    with dare_process(*send, "--no-reconnect") as sender:
        scanner.play(*images(range(40, 60)))
        out, err = sender.communicate(timeout=PATIENCE_S)
    assert sender.returncode == 0 and "Sent 20 frames" in out, err
    wait_for_line(recorder, r"backlog \d+ frames")
    recorder.send_signal(signal.SIGINT)
    assert json.loads(recorder.communicate(timeout=PATIENCE_S)[0])["connections"] >= 1

    received, kept = frames_in(here), frames_in(there)
    assert received.timestamps_s.tolist() == kept.timestamps_s.tolist() == [time_at(step) for step in range(60)]
    assert np.array_equal(received.image_to_world, kept.image_to_world)
    assert received.pass_of.tolist() == [0] * 40 + [1] * 20
    assert received.values[LOSSY].any() and LOSSY not in kept.values
    for step in range(60):
        assert np.array_equal(kept.frame(step)[9:], speckle_at(step)[9:])
        assert not received.frame(step)[:9].any() and error_of(received.frame(step), kept.frame(step)) < 6
    assert invitation.stat().st_mode & 0o777 == 0o600


def test_serve_previews_the_sites_frames_and_steers_its_robot(scanner, stack, invitation, tmp_path):
    link = ["--invite", invitation, "--listen", "127.0.0.1:0", "--steer"]
    server = stack.enter_context(dare_process("serve", tmp_path / "exam.dare", "--port", 0, "--device", "cpu", *link))
    hand = stack.enter_context(Peer.to(ready_address(server)))
    site = ["--scanner", scanner.address, "--mask", "none", "--steer", "--port", 0]
    sender = stack.enter_context(dare_process("send", invitation, *site))
    robot = stack.enter_context(Peer.to(ready_address(sender)))
    stack.enter_context(scanner.accept()).send(*images(range(12)))
    wait_for_line(sender, r"Mbit/s, round trip .* quality .* backlog 0 frames; 12 recorded")

    def preview_is_the_frame():
        hand.send(peers.transform(probe_at(5) @ peers.rigid(at_mm=(5.3, 0, 0)), 1))
        return error_of(hand.message().image[0], speckle_at(5)) < 8

    eventually(preview_is_the_frame)
    for _ in range(5):
        preview_is_the_frame()
    assert np.allclose(robot.message("TRANSFORM").matrix, probe_at(5) @ peers.rigid(at_mm=(5.3, 0, 0)), atol=1e-3)
    server.kill()
    wait_for_line(sender, "Steering has stopped")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("record -o new.dare", "HOST:PORT, or --invite"),
        ("record localhost:1 -o new.dare --invite invite", "Choose one"),
        ("record -o new.dare --invite invite --mask none", "Give those options to `dare send`"),
        ("record -o new.dare --invite invite --steer", "no probe to steer with"),
        ("record -o new.dare --invite invite --listen 18950", "Give HOST:PORT"),
        ("record -o new.dare --invite other --listen 127.0.0.1:0 --valid-for-h 0", "lasts above 0"),
        ("record -o new.dare --invite invite --listen 127.0.0.1:0 --duration-s 0", "never dialled"),
        ("record -o old.dare --invite invite", "already exists"),
        ("serve new.dare --listen 127.0.0.1:0", "--invite"),
        ("send old.dare", "not a DARE invitation"),
        ("send missing", "No such file"),
        ("send invite -o old.dare", "already exists"),
    ],
)
def test_slips_are_refused_with_their_cause(words, cause, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Invitation.write("invite", Address("127.0.0.1", 18950))
    with Exam.record("old.dare") as exam:
        exam.append(frame(0))
    outcome = cli(*words.split())
    assert outcome.code == 1 and cause in outcome.err, outcome.err
    assert len(frames_in("old.dare")) == 1 and not (tmp_path / "new.dare").exists()
