"""In Chromium: what the page shows and saves, and how it copes."""

import json
import threading
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from dare import DareError, Volume, progress
from dare.console import builds
from dare.store.exam import Exam
from tests.console.helpers import PIXEL_MM, SHAPE, serving, small_exam, straight_poses, sweep_through


def test_the_picture_has_its_true_aspect_and_the_caliper_measures_it(user, console):
    user.open(console.address)
    expect(user.page.get_by_text("not for diagnosis")).to_be_visible()
    box = user.page.locator("#panes .pixels").first.bounding_box()
    width_mm, depth_mm = SHAPE[::-1] * PIXEL_MM
    assert box["width"] / box["height"] == pytest.approx(width_mm / depth_mm, rel=1e-3)
    start = user.pose()
    user.page.get_by_role("button", name="Caliper").click()
    user.drag(round(3 * box["width"] / width_mm), round(4 * box["height"] / depth_mm))
    expect(user.page.get_by_label("Caliper: 5.0 mm").first).to_be_visible()
    assert (user.pose() == start).all()
    expect(user.page.locator("#reslice-ms")).not_to_have_text("\N{EN DASH}")


def test_the_marks_stay_on_the_picture_when_the_window_moves_to_a_denser_monitor(user, console):
    def marks():
        user.page.get_by_role("button", name="Caliper").click()
        user.drag(50, 60)
        return user.page.locator("#panes .marks").first.evaluate("(canvas) => canvas.toDataURL()")

    user.open(console.address)
    before = marks()
    user.page.evaluate("window.devicePixelRatio = 2")
    assert marks() == before


def test_gain_and_contrast_change_the_levels(user, console):
    user.open(console.address)
    plain = user.colours()
    user.set_slider("input[name=gain_db]", -6)
    assert np.abs(user.colours() - plain / 2).max() <= 1
    user.set_slider("input[name=gain_db]", 0)
    user.set_slider("input[name=contrast]", 2)
    assert (user.colours()[plain < 90] < plain[plain < 90]).all()
    assert (user.colours()[plain > 100] > plain[plain > 100]).all()


def test_guesses_are_marked_by_default_and_a_blank_image_says_why(user, console):
    user.open(console.address)
    user.tap("ArrowRight", 35)
    view = Volume(small_exam()).reslice(user.pose(), SHAPE)
    red, _, blue = np.moveaxis(user.colours(), -1, 0)
    assert ((red > blue) == (view.covered & (view.confidence <= 0.5))).all()
    assert ((red < blue) == ~view.covered).all()
    assert (red > blue).mean() > 0.3
    expect(user.page.locator("#panes .doubt").first).to_have_text(f"{(red > blue).mean():.0%} low confidence")

    user.tap("Home")
    user.tap("KeyW", 60)
    expect(user.page.locator("#panes .notice").first).to_contain_text("The nearest frame is 20 mm away")


def test_methods_switch_and_stand_side_by_side_and_their_options_act_at_once(user, console):
    def assert_pane_shows(nth, method, **options):
        expect(user.page.locator("#panes .legend b").nth(nth)).to_have_text(method)
        expect(user.page.locator("#panes .pixels").nth(nth)).to_be_visible()
        view = Volume(small_exam(), method, "cpu").reslice(user.pose(), SHAPE, **options)
        assert view.covered.any()
        assert (user.colours(nth=nth)[..., 0] == view.image)[view.covered].all()
        return view.image

    user.open(console.address)
    user.page.uncheck("#marking")
    user.tap("ArrowUp", 4)
    sharp = assert_pane_shows(0, "adaptive")
    user.set_slider("#options input[name=radius_mm]", 2)
    assert (assert_pane_shows(0, "adaptive", radius_mm=2) != sharp).any()
    user.page.get_by_role("button", name="plus").click()
    assert (assert_pane_shows(0, "plus") != sharp).any()
    user.page.select_option("#beside", "adaptive")
    user.tap("KeyW")
    assert_pane_shows(1, "adaptive", radius_mm=2)
    assert_pane_shows(0, "plus")


def test_a_slow_build_shows_progress_blocks_nothing_and_may_fail(user, monkeypatch):
    finish = threading.Event()

    def slow(exam, method, device):
        if method == "adaptive":
            return Volume(exam, method, device)
        progress.report("Pasting frames", 2, 5)
        finish.wait(120)
        raise DareError("It needs more memory.")

    monkeypatch.setattr(builds, "Volume", slow)
    with serving(small_exam()) as console:
        user.open(console.address)
        user.page.select_option("#beside", "tensor")
        notice = user.page.locator("#panes .notice").nth(1)
        expect(notice.locator("progress")).to_have_attribute("value", "40")
        user.tap("KeyW", 2)
        assert user.pose()[2, 3] == pytest.approx(1)
        finish.set()
        expect(notice).to_contain_text("It needs more memory.")


def test_a_snapshot_carries_its_pose_and_its_warning(user, console):
    user.open(console.address)
    user.tap("KeyE", 3)
    pose = user.pose()
    with user.page.expect_download() as download:
        user.page.click("#snapshot")
    with Image.open(download.value.path()) as picture:
        facts = json.loads(picture.text["dare"])
        middle = np.asarray(picture.convert("L"))[300:700, 300:600]
    np.testing.assert_allclose(facts["image_to_world"], pose)
    assert (facts["shape"], facts["panes"][0]["method"]) == ([*SHAPE], "adaptive")
    assert "NOT FOR DIAGNOSIS" in facts["warning"]
    assert middle.std() > 20


def test_coverage_names_the_missing_directions_and_a_click_goes_there(user, console):
    user.open(console.address)
    expect(user.page.locator("#directions b")).to_have_text(["100%", "0%", "0%", "0%", "0%"])
    box = user.page.locator("#coverage .field").bounding_box()
    user.page.mouse.click(box["x"] + 0.6 * box["width"], box["y"] + 0.25 * box["height"])
    x, y, z = user.pose()[:3, 3] - straight_poses([0])[0, :3, 3]
    assert x > 1 and z > 1 and y == pytest.approx(0, abs=1e-6)


def test_an_empty_exam_says_so_and_comes_alive_with_its_first_frames(user):
    exam = Exam()
    with serving(exam) as console:
        user.page.goto(console.address)
        expect(user.page.locator("#panes .notice").first).to_contain_text("no frames yet")
        for code in ("KeyW", "KeyN", "Home", "KeyP", "KeyM", "KeyM"):
            user.tap(code)
        user.drag(10, 10)
        sweep = sweep_through(straight_poses([0, 0.25, 0.5]))
        exam.append(sweep)
        assert user.pose()[2, 3] == 0.25
        expect(user.page.locator("#exam-size")).to_have_text("3 frames in 1 pass")
        assert np.abs(user.colours()[..., 0] - sweep.frames[1]).max() <= 1


def test_after_a_restart_the_page_asks_for_the_new_address_and_keeps_its_pose(user):
    with serving(small_exam()) as first:
        user.open(first.address)
        user.tap("KeyE", 5)
        pose = user.pose()
    dialog = user.page.locator("#offline")
    expect(dialog).to_contain_text("not answering")
    with serving(small_exam(), port=first.port) as second:
        expect(dialog).to_contain_text("was restarted")
        dialog.get_by_role("textbox").fill(f"The console is ready at {second.address}")
        dialog.get_by_role("button").click()
        user.page.wait_for_url(second.address)
        np.testing.assert_allclose(user.pose(), pose, atol=1e-9)


def test_a_server_that_comes_back_with_its_token_is_rejoined_unaided(user):
    token = "one-token-for-both-runs"
    with serving(small_exam(), token=token) as first:
        user.open(first.address)
        user.tap("KeyW", 2)
        user.settle()
    expect(user.page.locator("#offline")).to_be_visible()
    with serving(small_exam(), port=first.port, token=token):
        expect(user.page.locator("#offline")).to_be_hidden()
        expect(user.page.locator("#along-text")).to_contain_text("frame 44")
        user.settle()
        user.tap("KeyW", 2)
        assert user.pose()[2, 3] == pytest.approx(2)


def test_names_stay_text_and_nothing_is_loaded_from_elsewhere(user):
    name = '"><img src=x onerror=alert(1)><b>Müller</b>'
    with serving(small_exam(name=name), name) as console:
        user.open(console.address)
        expect(user.page.locator("#exam-title")).to_have_text(name)
        expect(user.page.locator("#along")).to_have_attribute("title", name)
        assert user.page.locator("img").count() == 1
    assert {urlsplit(url).netloc for url in user.requests} == {f"127.0.0.1:{console.port}"}
