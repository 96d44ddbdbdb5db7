"""Live frames and followed poses: from the simulated site, and over OpenIGTLink."""

import itertools
import queue
import re
import threading
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.spatial.transform import Rotation

from dare import DareError, Probe
from dare.console import far_site
from dare.console.far_site import Orders, Robot
from dare.console.remote import FollowedDevice, LinkedSite, PlusSite
from dare.console.simulated import SimulatedSite
from dare.link import Conditions, Invitation, LinkReceiver, LinkSender, Relay, RemotePose, ShownFrame
from dare.live.codec import Message
from dare.live.contents import transform_content
from dare.live.network import Listener
from dare.live.replay import Replay
from dare.store.exam import Exam
from tests.console.helpers import (
    FACE_PX,
    SHAPE,
    StubSite,
    exam_of,
    open_socket,
    receive,
    serving,
    small_exam,
    straight_poses,
    sweep_through,
)
from tests.live.peers import Scanner, eventually, frame_at, image, posed_frame, rigid

PROBE = Probe(face_px=FACE_PX)


def probe_at(z_mm, depth_mm=1.5):
    return rigid(at_mm=(0, depth_mm, z_mm))


def stated_age_s(user):
    return float(re.search(r"[\d.]+", user.page.locator("#live-age").inner_text())[0])


def test_only_new_places_on_the_skin_join_the_exam_and_not_without_end(simulation, monkeypatch):
    monkeypatch.setattr(far_site, "MAX_JOINED_FRAMES", 5)
    exam, sizes = Exam(), []
    sender = SimpleNamespace(send=lambda frame, joins, continues: joins and exam.append(frame, continues=continues))
    robot = Robot(simulation.scanner, Orders(joining=True, swept=np.zeros((0, 4, 4))))
    for pose in [*map(probe_at, [0, 0, 0.05, 1, 2, 1, 0]), probe_at(9, -20), *map(probe_at, [20, 21, 22])]:
        robot.follow(RemotePose(pose, 0))
        robot.scan(sender)
        sizes.append(len(exam.snapshot))
    assert sizes == [1, 1, 1, 2, 3, 3, 3, 3, 4, 5, 5]
    assert exam.snapshot.pass_of.tolist() == [0, 0, 0, 1, 1]


def test_the_simulated_site_follows_over_its_link_and_joins_the_exam_once_grow_is_on(user, simulation, capfd):
    exam = exam_of(simulation.sweep)
    site = SimulatedSite(exam, simulation.scanner, 0)
    with serving(exam, site=site) as console:
        user.open(console.address)
        expect(user.page.locator("#live-age")).to_have_text(re.compile(r"^0\.\d s old"))
        user.page.get_by_label("Grow").uncheck()
        user.set_slider("#delay", 0.4)
        user.page.get_by_label("Bandwidth").select_option("2")
        eventually(lambda: site.relay.conditions == Conditions(mbit_s=2, round_trip_s=0.4))
        user.type_reading("Sweep", 20)  # In one move, so that the site draws no pose on the way.
        pose = user.pose()
        eventually(lambda: np.allclose(site.latest.image_to_world[:, 3], pose[:, 3]) and site.latest.lossless)
        frame = simulation.scanner.frame(site.latest.image_to_world)
        expect(user.page.locator("#live-kind")).to_have_text("lossless")
        eventually(lambda: (user.colours("#live .pixels")[..., 0] == frame).all())
        expect(user.page.locator("#figures")).to_contain_text(
            re.compile(r"Rate.*Mbit/s.*Round trip0\.[45].*Quality.*Backlog", re.DOTALL)
        )
        expect(user.page.locator("#panes .notice").first).to_contain_text("Nothing was swept here")

        user.page.get_by_label("Grow").check()
        expect(user.page.locator("#exam-size")).to_have_text("31 frames in 2 passes")
        expect(user.page.locator("#panes .notice").first).to_be_hidden()
        eventually(lambda: np.abs(user.colours()[..., 0] - exam.snapshot.frame(30)).mean() < 1)
        assert np.corrcoef(exam.snapshot.frame(30).ravel(), frame.ravel())[0, 1] > 0.97

        site.far.process.communicate(timeout=120)  # Closes the pipe, as the end of this process would.
        assert site.far.process.returncode == 0
        expect(user.page.locator("#live .notice")).to_contain_text("The simulated scanner has stopped")
        before = user.colours()
        user.tap("Home")
        user.settle()
        assert (user.colours() != before).any()
    assert "Traceback" not in capfd.readouterr().err


def test_a_linked_image_has_its_colour_and_its_measured_age_and_a_cut_link_is_told(user, tmp_path):
    def keep_sending():
        while not done.wait(0.05):
            sent_s.append(time.monotonic())
            pixels = np.full((*SHAPE, 3), (200, 40, 40), np.uint8)
            pixels[:16] = np.repeat([255 * (len(sent_s) - 1 >> bit & 1) for bit in range(10)], 8)[:, None]
            pose = straight_poses([len(sent_s)])[0]
            sender.show(ShownFrame(pixels=pixels, mask=None, probe=PROBE, image_to_world=pose, as_of_s=sent_s[-1]))

    def age_error_s():
        """Each frame has its number written in its top rows."""
        before_s = time.monotonic()
        age, bits = user.page.evaluate("""() => [
          document.querySelector("#live-age").textContent,
          [...document.querySelector("#live .pixels").getContext("2d").getImageData(0, 8, 80, 1).data]
            .filter((_, at) => at % 32 === 16),
        ]""")
        measured_s = before_s - sent_s[sum((level > 128) << bit for bit, level in enumerate(bits))]
        assert measured_s > 0.5
        return abs(float(age.split()[0]) - measured_s)

    exam, invitation, done, sent_s = small_exam(), tmp_path / "invite", threading.Event(), []
    site = LinkedSite(partial(LinkReceiver, invitation, exam, listen="127.0.0.1:0"))
    with (
        serving(exam, site=site) as console,
        Relay(Invitation.read(invitation).address, conditions := Conditions(mbit_s=5, round_trip_s=1.2)) as relay,
        LinkSender(invitation, Exam(), to=relay.address) as sender,
    ):
        (scanning := threading.Thread(target=keep_sending)).start()
        try:
            user.open(console.address)
            expect(user.page.locator("#live-kind")).to_have_text("lossy")
            assert user.colours("#live .pixels")[40, 40] == pytest.approx((200, 40, 40), abs=12)
            eventually(lambda: np.median([age_error_s() for _ in range(9)]) < 0.12)

            relay.conditions = replace(conditions, cut=True)
            expect(user.page.locator("#live .notice")).to_be_visible()
            expect(user.page.locator("#live .pixels")).to_have_css("opacity", "0.3")
            assert stated_age_s(user) > 2.5
            eventually(lambda: age_error_s() < 0.2)
            user.tap("KeyW", 2)
            assert user.pose()[2, 3] == pytest.approx(1)
            relay.conditions = replace(conditions, round_trip_s=0)
            expect(user.page.locator("#live .notice")).to_be_hidden()
        finally:
            done.set()
            scanning.join()


def test_one_window_steers_and_the_others_say_so(new_user):
    site, first, second = StubSite(), new_user(), new_user()
    with serving(small_exam(), site=site) as console:
        first.open(console.address)
        first.tap("KeyW", 4)
        eventually(lambda: site.poses and site.poses[-1][2, 3] == pytest.approx(2))
        heard = len(site.poses)
        second.open(console.address)
        second.type_reading("Sweep", -5)
        second.settle()
        expect(second.page.locator("#watching")).to_contain_text("Another window is steering")
        expect(first.page.locator("#watching")).to_be_hidden()
        eventually(lambda: len(site.poses) > heard + 2)
        assert all(pose[2, 3] == pytest.approx(2) for pose in site.poses[heard:])

        second.page.get_by_role("button", name="Steer from here").click()
        eventually(lambda: site.poses[-1][2, 3] == pytest.approx(-5))
        expect(first.page.locator("#watching")).to_contain_text("Another window is steering")
        second.page.close()
        expect(first.page.locator("#watching")).to_contain_text("No window is steering")
        assert site.poses[-1][2, 3] == pytest.approx(-5)


def test_a_stalled_server_dims_the_preview_and_afterwards_replays_no_path_to_the_site(user):
    site, resumed = StubSite(), threading.Event()
    with serving(small_exam(), site=site) as console:
        user.open(console.address)
        steer = site.steer
        site.steer = lambda pose: resumed.wait(120) and steer(pose)  # This holds up all that the server does.
        try:
            user.tap("KeyW")
            expect(user.page.locator("#panes .notice").first).to_contain_text("The preview has stopped")
            expect(user.page.locator("#panes .pixels").first).to_have_css("opacity", "0.3")
            for step in range(2, 5):
                user.tap("KeyW")
                user.page.wait_for_timeout(120)
                user.expect_readings(sweep=f"+{step / 2}")
        finally:
            resumed.set()
        expect(user.page.locator("#panes .notice").first).to_be_hidden()
        expect(user.page.locator("#panes .pixels").first).to_have_css("opacity", "1")
        assert user.pose()[2, 3] == pytest.approx(2)
    assert {round(pose[2, 3], 2) for pose in site.poses} - {0, 0.5} == {2}


def test_frames_from_a_plus_server_are_shown_with_their_age_and_grow_the_exam():
    sweep, exam = sweep_through(straight_poses(np.arange(0, 5, 0.25))), Exam()
    with Replay(sweep, 0, delay_s=0.3, loop=True) as replay:
        site = PlusSite(str(replay.address), exam, mask=None)
        with serving(exam, site=site) as console, open_socket(console) as socket:
            receive(socket, "status", lambda status: status["site"]["round_trip_s"])
            header, pixels = receive(socket, "live", lambda header: header["age_s"] >= 0.3)
            receive(socket, "status", lambda status: (status["builds"]["adaptive"]["frames"] or 0) >= 20)
    assert header["age_s"] < 120
    assert (pixels == sweep.frames[round(header["image_to_world"][2][3] / 0.25)].ravel()).all()


def test_the_live_image_goes_on_and_says_why_when_tracking_is_lost_and_when_the_disk_is_full(user, monkeypatch):
    def shows_the_next_frame(**status):
        step = next(steps)
        peer.send(posed_frame(step, metadata={"ProbeToReferenceTransformStatus": "OK"} | status))
        eventually(lambda: np.array_equal(user.colours("#live .pixels")[..., 0], frame_at(step)))
        expect(user.page.locator("#live .notice")).to_be_hidden()
        expect(user.page.locator("#live .pixels")).to_have_css("opacity", "1")

    def fill_disk(*_, **__):
        raise DareError("Cannot write exam.dare: No space left on device.")

    exam, steps, hint = Exam(), itertools.count(), user.page.locator("#live .hint")
    with (
        closing(Scanner()) as scanner,
        pytest.raises(DareError, match="No space"),
        serving(exam, site=PlusSite(scanner.address, exam, mask=None)) as console,
        scanner.accept() as peer,
    ):
        user.page.goto(console.address)
        shows_the_next_frame()
        shows_the_next_frame(ProbeToReferenceTransformStatus="OUT_OF_VIEW")
        expect(hint).to_contain_text(re.compile("Tracking is lost.*OUT_OF_VIEW"))
        shows_the_next_frame()
        expect(hint).to_be_hidden()
        monkeypatch.setattr(exam, "append", fill_disk)
        shows_the_next_frame()
        shows_the_next_frame()
        expect(hint).to_contain_text(re.compile("Recording has stopped.*No space left"))
        assert len(exam.snapshot) == 2


def test_a_site_whose_images_cannot_be_read_says_so():
    with closing(Scanner()) as scanner:
        site = PlusSite(scanner.address, Exam())
        with site.running(lambda: None), scanner.accept() as peer:
            peer.send(image(np.zeros((4, 4), np.uint16)))
            assert "cannot be read" in eventually(lambda: site.status().problem)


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
