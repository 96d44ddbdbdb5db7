"""Live frames and followed poses: from the simulated site, and over OpenIGTLink."""

import queue
import re
from contextlib import closing

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect
from scipy.spatial.transform import Rotation

from dare.console import simulated
from dare.console.far_scanner import FarScanner
from dare.console.remote import Backlog, FollowedDevice, PlusSite
from dare.console.simulated import SimulatedSite
from dare.live.codec import Message
from dare.live.contents import transform_content
from dare.live.link import Listener
from dare.live.receiver import Frame
from dare.live.replay import Replay
from dare.simulation import Transducer, simulate
from dare.store.exam import Exam
from tests.console.helpers import exam_of, open_socket, receive, serving, small_exam, straight_poses, sweep_through
from tests.live.peers import Scanner, eventually, image


@pytest.fixture(scope="module")
def simulation():
    return simulate(frames=30, truth_frames=1, transducer=Transducer(pixel_mm=0.3, frequency_mhz=3))


def probe_at(z_mm):
    pose = np.eye(4)
    pose[:3, 3] = 0, 1.5, z_mm
    return pose


def run(site, scanner, from_s, to_s):
    for now_s in np.arange(from_s, to_s, 0.01):
        site.advance(now_s, scanner.frame)


@pytest.mark.parametrize("delay_s", [0, 0.5, 2])
def test_a_frame_comes_home_one_round_trip_after_its_pose_left(simulation, delay_s):
    exam = Exam()
    site = SimulatedSite(exam, simulation.scanner, delay_s)
    site.steer(probe_at(3), 10)
    run(site, simulation.scanner, 10, 10 + delay_s - 0.02)
    assert site.latest is None and len(exam.snapshot) == 0
    run(site, simulation.scanner, 10 + delay_s, 10 + delay_s + 0.03)
    assert site.latest.as_of_s == pytest.approx(10, abs=0.02)
    pose = probe_at(3) @ simulation.scanner.transducer.image_to_probe
    assert (exam.snapshot.frame(0) == simulation.scanner.frame(pose)).all()
    np.testing.assert_allclose(exam.snapshot.image_to_world[0], pose)


def test_only_new_places_join_the_exam_and_not_without_end(simulation, monkeypatch):
    monkeypatch.setattr(simulated, "MAX_JOINED_FRAMES", 5)
    exam = Exam()
    site = SimulatedSite(exam, simulation.scanner, 0)
    sizes = []
    for second, z_mm in enumerate([0, 0, 0.05, 1, 2, 1, 0, 20, 21, 22]):
        site.steer(probe_at(z_mm), second)
        run(site, simulation.scanner, second, second + 1)
        sizes.append(len(exam.snapshot))
    assert sizes == [1, 1, 1, 2, 3, 3, 3, 4, 5, 5]
    assert exam.snapshot.pass_of.tolist() == [0, 0, 0, 1, 1]
    assert site.status()["full"]


def test_the_far_scanner_draws_the_same_frames_and_ends_quietly_when_its_console_is_gone(simulation, capfd):
    with closing(FarScanner(simulation.scanner)) as far:
        for pose in simulation.sweep.image_to_world[:3]:
            assert (far.frame(pose) == simulation.scanner.frame(pose)).all()
        far.process.communicate(timeout=60)  # Closes the pipe, as the end of this process would.
        assert far.process.returncode == 0
    assert "Traceback" not in capfd.readouterr().err


def test_a_simulated_scanner_that_dies_is_reported_and_previews_go_on(user, simulation):
    exam = exam_of(simulation.sweep)
    with serving(exam, site=SimulatedSite(exam, simulation.scanner, 0)) as console:
        user.open(console.address)
        expect(user.page.locator("#live .pixels")).to_be_visible()
        (far,) = (child for child in psutil.Process().children() if FarScanner.__module__ in child.cmdline())
        far.kill()
        user.tap("KeyW")
        expect(user.page.locator("#live .notice")).to_contain_text("The simulated scanner has stopped")
        before = user.colours()
        user.tap("KeyW", 4)
        assert (user.colours() != before).any()


def test_the_preview_leads_and_the_live_image_follows_and_joins_the_volume(user, simulation):
    exam = exam_of(simulation.sweep)
    site = SimulatedSite(exam, simulation.scanner, 0)
    age = user.page.locator("#live-age")
    with serving(exam, site=site) as console:
        user.open(console.address)
        expect(age).to_have_text(re.compile(r"^0\.\d s old"))
        user.set_slider("#delay", 2)
        expect(user.page.locator("#delay-text")).to_have_text("2.00 s")
        user.set_slider("[name=sweep]", 20)  # In one move, so that the site draws no pose on the way.
        pose = user.pose()
        expect(user.page.locator("#exam-size")).to_have_text("31 frames in 2 passes")
        expect(age).to_have_text(re.compile(r"^2\.\d s old"))
        frame = simulation.scanner.frame(exam.snapshot.image_to_world[-1])
        np.testing.assert_allclose(exam.snapshot.image_to_world[-1, :, 3], pose[:, 3], atol=1e-6)
        assert (user.colours("#live .pixels")[..., 0] == frame).all()
        expect(user.page.locator("#panes .notice").first).to_be_hidden()
        assert np.abs(user.colours()[..., 0] - frame).mean() < 1


@pytest.mark.parametrize("clock_offset_s", [0, -3600, 1.7e9])
def test_a_queue_is_seen_whatever_the_other_clock_says(clock_offset_s):
    backlog = Backlog()
    transits_s = [0.3, 0.3, 0.8, 1.3, 0.3]
    frames = [Frame(None, None, 2 * n + clock_offset_s, 2 * n + s, n == 0) for n, s in enumerate(transits_s)]
    assert [backlog.of(frame) for frame in frames] == pytest.approx([0, 0, 0.5, 1, 0], abs=0.01)


def test_frames_from_a_plus_server_are_shown_with_their_age_and_grow_the_exam():
    sweep, exam = sweep_through(straight_poses(np.arange(0, 5, 0.25))), Exam()
    with Replay(sweep, 0, delay_s=0.3, loop=True) as replay:
        site = PlusSite(str(replay.address), exam, mask=None)
        with serving(exam, site=site) as console, open_socket(console) as socket:
            receive(socket, "status", lambda status: not status["site"]["age_is_floor"])
            header, pixels = receive(socket, "live", lambda header: header["age_s"] >= 0.3)
            receive(socket, "status", lambda status: status["builds"]["adaptive"].get("frames", 0) >= 20)
    assert header["age_s"] < 120
    assert (pixels == sweep.frames[round(header["image_to_world"][2][3] / 0.25)].ravel()).all()


def test_a_site_whose_images_cannot_be_read_says_so():
    with closing(Scanner()) as scanner:
        site = PlusSite(scanner.address, Exam())
        with site.running(lambda: None), scanner.accept() as peer:
            peer.send(image(np.zeros((4, 4), np.uint16)))
            assert "cannot be read" in eventually(lambda: site.status()["problem"])


def test_the_probe_repeats_a_devices_movements_except_under_the_clutch(user):
    device_poses = queue.SimpleQueue()
    stand = np.eye(4)
    stand[:3, :3], stand[:3, 3] = Rotation.from_rotvec((1, 2, 0.5)).as_matrix(), (300, 200, -100)

    def talk(connection):
        while (pose := device_poses.get()) is not None:
            connection.send(Message("TRANSFORM", "Stylus", transform_content(pose)))

    def move_device(z_mm, fan_deg=0):
        move = np.eye(4)
        move[:3, :3], move[2, 3] = Rotation.from_euler("x", fan_deg, degrees=True).as_matrix(), z_mm
        heard = user.page.evaluate("window.heard")
        device_poses.put(stand @ move)
        user.page.wait_for_function(f"() => window.heard > {heard}")
        return move

    user.page.add_init_script("""
        const parse = JSON.parse;
        window.heard = 0;
        JSON.parse = (text) => ((window.heard += text.includes('"type":"device"')), parse(text));
    """)
    with Listener("127.0.0.1", 0, talk) as device:
        try:
            with serving(small_exam(), pose_source=FollowedDevice(str(device.address))) as console:
                user.open(console.address)
                start = user.pose()
                move_device(0)
                move_device(3)
                assert user.pose()[2, 3] == pytest.approx(3, abs=1e-3)
                user.page.keyboard.down("Space")
                move_device(0)
                user.page.keyboard.up("Space")
                assert user.pose()[2, 3] == pytest.approx(3, abs=1e-3)
                user.page.click("#clutch")
                user.page.evaluate("dispatchEvent(new Event('blur'))")
                move_device(7)
                assert user.pose()[2, 3] == pytest.approx(3, abs=1e-3)
                move_device(0)
                user.page.click("#clutch")
                move = move_device(2, fan_deg=10)
                move[2, 3] = 5
                np.testing.assert_allclose(user.pose(), move @ start, atol=1e-3)
        finally:
            device_poses.put(None)
