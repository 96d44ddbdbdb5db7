"""In Chromium: what the page shows and saves, and how it copes."""

import re
import threading
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from dare import DareError, Volume, progress
from dare.console import builds
from dare.console.keepsake import Keepsake
from dare.methods import METHODS
from dare.store.exam import Exam
from tests.console.helpers import PIXEL_MM, SHAPE, exam_of, seen_at, serving, small_exam, straight_poses, sweep_through
from tests.live.peers import eventually


def test_the_picture_has_its_true_aspect(user, console):
    user.open(console.address)
    expect(user.page.get_by_text("not for diagnosis")).to_be_visible()
    box, (width_mm, depth_mm) = user.picture_box(), SHAPE[::-1] * PIXEL_MM
    assert box["width"] / box["height"] == pytest.approx(width_mm / depth_mm, rel=1e-3)
    expect(user.page.locator("#reslice-ms")).not_to_have_text("\N{EN DASH}")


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


def test_a_snapshot_carries_its_pose_its_warning_its_doubt_and_its_measurement(user, console):
    user.open(console.address)
    user.tap("KeyE", 3)
    pose = user.pose()
    user.tap("KeyM")
    user.drag(round(5 * user.picture_box()["width"] / (SHAPE[1] * PIXEL_MM[0])), 0)
    facts, pixels = user.snapshot()
    np.testing.assert_allclose(facts["image_to_world"], pose)
    assert (facts["shape"], facts["panes"][0]["method"]) == ([*SHAPE], "adaptive")
    assert "NOT FOR DIAGNOSIS" in facts["warning"]
    assert facts["caliper_mm"] == pytest.approx(5, abs=0.05)
    assert pixels[300:700, 300:600, 0].std() > 20

    user.type_reading("Sweep", 40)
    expect(user.page.locator("#panes .unknown").first).to_have_text("100% no data")
    user.page.evaluate("""() => {
      const write = CanvasRenderingContext2D.prototype.fillText;
      window.written = [];
      CanvasRenderingContext2D.prototype.fillText = function (...given) {
        written.push(given[0]);
        write.apply(this, given);
      };
    }""")
    facts, pixels = user.snapshot()
    assert (facts["panes"][0]["no_data"], facts["caliper_mm"]) == (1, None)
    assert "100% no data" in user.page.evaluate("written")
    assert (pixels[956:1000] == pixels[500, 450]).all(axis=-1).sum() >= 18 * 18, "the key has no square of that colour"


def test_any_error_in_a_reslice_is_shown_and_the_next_pose_has_its_preview(user, console, monkeypatch):
    user.open(console.address)
    with monkeypatch.context() as broken:
        broken.setattr(Volume, "preview", lambda *_, **__: 1 / 0)
        user.tap("KeyW")
        expect(user.page.locator("#panes .notice").first).to_contain_text("ZeroDivisionError")
    user.tap("KeyW")
    assert np.abs(user.colours()[..., 0] - seen_at(user.pose())).max() < 2


def test_a_method_says_why_it_is_mostly_empty_and_what_it_offers(user):
    with serving(
        exam_of(sweep_through(straight_poses(np.linspace(-10, 10, 11)))), method="plus", options={"voxel_mm": 0.2}
    ) as console:
        user.open(console.address)
        expect(user.page.locator("#options")).to_contain_text("plus has no sliders")
        user.tap("KeyT")
        hint = user.page.locator("#panes .hint").first
        expect(hint).to_contain_text(re.compile("between or beside the frames.*Raise Voxel size"))
        user.page.get_by_label("Voxel size").fill("1,5")
        user.page.keyboard.press("Enter")
        expect(hint).to_be_hidden()
        assert user.snapshot()[0]["panes"][0]["options"] == {"voxel_mm": 1.5}

        user.page.get_by_role("button", name="dare", exact=True).click()
        expect(user.page.locator("#panes .notice").first).to_contain_text(re.compile("turned by 90°.*Widen Plane gate"))
        tooltips = user.page.locator("[title]").evaluate_all("(all) => all.map((each) => each.title)")
        assert user.page.locator("#options [title]").count() == 7
        assert [text for text in tooltips if "_" in text] == []


def test_the_advice_for_a_refused_method_can_be_followed_on_the_page(user):
    with serving(small_exam(), method="plus", options={"voxel_mm": 0.001}) as console:
        user.page.goto(console.address)
        notice = user.page.locator("#panes .notice").first
        expect(notice).to_contain_text("try Voxel size")
        notice.get_by_role("button", name="Build with voxels of").click()
        user.settle()
        assert console.hub.builds["plus"].volume.settings.voxel_mm > 0.01


def test_help_lists_only_what_works_here_and_hands_the_keys_back(user, console):
    user.open(console.address)
    user.page.click("#show-help")
    told = user.page.locator("#help").inner_text()
    assert all(topic in told for topic in ("Amber", "Dark blue", "white line", "dark cells", f"{len(METHODS)} method"))
    assert not any(absent in told for absent in ("Clutch", "C coverage", "Live image"))
    user.page.get_by_role("button", name="Close").click()
    start = user.pose()
    user.page.keyboard.press("ArrowUp")
    assert user.pose()[2, 1] > start[2, 1]
    user.page.keyboard.press("Home")
    assert (user.pose() == start).all()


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
        dialog.get_by_role("textbox").fill(second.address[:-3])
        dialog.get_by_role("button").click()
        expect(dialog).to_contain_text("No console answers at that address")
        dialog.get_by_role("textbox").fill(f"The console is ready at {second.address}")
        dialog.get_by_role("button").click()
        user.page.wait_for_url(second.address)
        np.testing.assert_allclose(user.pose(), pose, atol=1e-9)


def test_a_reload_and_a_new_run_on_another_port_keep_the_pose_the_marks_and_the_settings(new_user, tmp_path):
    def assert_kept(user):
        np.testing.assert_allclose(user.pose(), pose, atol=1e-9)
        user.expect_readings(sweep="+2.0", rotate="+90.0")
        expect(user.page.locator("input[name=gain_db]")).to_have_value("3")
        expect(user.page.locator("input[name=k_normal]")).to_have_value("5")
        expect(user.page.get_by_label("Go to pose 1")).to_be_visible()

    def keepsake():
        return Keepsake.of([tmp_path / "Müller.dare"], tmp_path)

    user = new_user()
    with serving(small_exam(), keepsake=keepsake()) as first:
        user.open(first.address)
        user.tap("KeyW", 4)
        user.tap("KeyB")
        user.set_slider("input[name=gain_db]", 3)
        user.set_slider("input[name=k_normal]", 5)
        user.tap("KeyT")
        pose = user.pose()
        user.page.reload()
        assert_kept(user)
        user.tap("Equal")
        eventually(lambda: "1.414" in keepsake().text)
    with serving(small_exam(), keepsake=keepsake()) as second:
        dialog = user.page.locator("#offline")
        dialog.get_by_role("textbox").fill(second.address.replace(str(second.port), str(first.port)))
        dialog.get_by_role("button").click()
        expect(dialog).to_contain_text("No console answers at that address")
        (in_a_new_tab := new_user()).open(second.address)
        assert_kept(in_a_new_tab)
        dialog.get_by_role("textbox").fill(second.address)
        dialog.get_by_role("button").click()
        user.page.wait_for_url(second.address)
    with serving(exam_of(sweep_through(straight_poses([7, 8, 9]))), keepsake=keepsake()) as another_patient:
        in_a_new_tab.open(another_patient.address)
        assert in_a_new_tab.pose()[2, 3] == 8
        expect(in_a_new_tab.page.get_by_label("Go to pose 1")).to_be_hidden()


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
