"""`dare view`, as its own process."""

import queue
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

import dare
from dare.geometry import probe_to_world
from dare.link import LinkSender
from dare.live.replay import Replay
from dare.store.exam import Exam
from tests.console.helpers import FACE_PX, open_socket, out_of_place, receive, small_exam, straight_poses, sweep_through

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="sends Ctrl-C as a signal")


@contextmanager
def viewing(*arguments):
    command = [sys.executable, "-m", "dare", "view", "--no-browser", "--device", "cpu", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield SimpleNamespace(address=re.search(r"http://127\.0\.0\.1:\d+/\S+", process.stdout.readline())[0])
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
            assert "Traceback" not in process.stderr.read()
        finally:
            process.kill()


@posix_only
def test_with_no_argument_it_opens_on_the_phantom_and_its_remote_site(user):
    with viewing() as console:
        user.open(console.address)
        expect(user.page.locator("#exam-title")).to_have_text("Simulated phantom")
        expect(user.page.locator("#live .pixels")).to_be_visible()
        preview, live = (user.colours(canvas)[..., 0].ravel() for canvas in ("#panes .pixels", "#live .pixels"))
        assert np.corrcoef(preview, live)[0, 1] > 0.7
        for width, height in ((1366, 768), (1920, 1080), (1240, 620)):
            user.page.set_viewport_size({"width": width, "height": height})
            assert out_of_place(user.page) == []
        user.tap("KeyC")
        assert out_of_place(user.page) == []


@posix_only
def test_it_waits_for_an_invited_site_and_steers_it(user, tmp_path):
    sweep, invitation, poses = sweep_through(straight_poses([0, 0.5, 1])), tmp_path / "invite", queue.SimpleQueue()
    with (
        viewing(tmp_path / "exam.dare", "--invite", invitation, "--listen", "127.0.0.1:0", "--steer") as console,
        LinkSender(invitation, Exam(), on_pose=poses.put) as sender,
    ):
        user.page.goto(console.address)
        for frame in range(3):
            sender.send(sweep.select([frame]))
        expect(user.page.locator("#exam-size")).to_have_text("3 frames in 1 pass")
        expect(user.page.locator("#live .pixels")).to_be_visible()
        user.tap("KeyT")
        turned = probe_to_world(user.pose(), FACE_PX)
        while (pose := poses.get(timeout=120)) is None or not np.allclose(pose.probe_to_world, turned):
            pass
    assert len(dare.load(tmp_path / "exam.dare").snapshot) == 3


@posix_only
def test_live_frames_are_recorded_into_the_exam_that_is_named(tmp_path):
    path = tmp_path / "exam.dare"
    dare.Volume(small_exam()).save(path)
    with (
        Replay(sweep_through(straight_poses(np.arange(10, 15, 0.5))), 0) as replay,
        viewing(path, "--live", replay.address, "--mask", "none") as console,
        open_socket(console) as socket,
    ):
        receive(socket, "frames", lambda header: header["first"] + header["count"] >= 91)
    assert dare.load(path).snapshot.pass_of[:91].tolist() == [0] * 81 + [1] * 10


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--method", "best"], "no method"),
        (["--set", "radius=1"], "no option"),
        (["--follow", "18944"], "HOST:PORT"),
        (["--mbit-s", "1"], "simulated site"),
    ],
)
def test_a_wrong_option_is_refused_before_the_page_opens(cli, tmp_path, arguments, cause):
    dare.Volume(small_exam()).save(tmp_path / "exam.dare")
    outcome = cli("view", tmp_path / "exam.dare", "--no-browser", *arguments)
    assert (outcome.code, outcome.out) == (1, "")
    assert cause in outcome.err
