"""In Chromium, with a touch screen of a tablet's size."""

import time

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.console.helpers import PIXEL_MM, SHAPE, StubSite, out_of_place, serving, small_exam

FINGER_PX = 40
CONTROLS = "button, select, .typed, .scale, .switch, :not(.scale) > [type=range]"


class Fingers:
    def __init__(self, page):
        self._input = page.context.new_cdp_session(page)

    def at(self, kind, *points):
        if kind == "End":  # A finger that is still moving as it lifts flings, and Chromium then ignores the next tap.
            time.sleep(0.2)
        touches = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(points)]
        self._input.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": touches})


@pytest.fixture(scope="module")
def console_with_a_site():
    exam = small_exam()
    site = StubSite(settings={"delay_s": 1, "mbit_s": 5, "joining": True, "full": False})
    site.show(exam.snapshot.frame(0), exam.snapshot.image_to_world[0])
    with serving(exam, site=site) as running:
        yield running


def test_at_each_size_the_picture_and_its_warning_stay_in_view_and_every_control_fits_a_finger(
    new_user, console_with_a_site
):
    user = new_user(1024, 768, has_touch=True)
    user.open(console_with_a_site.address)
    user.tap("KeyB")
    too_small = f"""[...document.querySelectorAll("{CONTROLS}")]
        .filter((each) => each.checkVisibility() && Math.min(each.offsetWidth, each.offsetHeight) < {FINGER_PX})
        .map((each) => each.outerHTML)"""
    for width, height in ((1024, 768), (820, 1180), (768, 1024)):
        user.page.set_viewport_size({"width": width, "height": height})
        for tab, control in {
            "3D view": "#scene .key",
            "Coverage": "#depth",
            "Probe": "#bookmark",
            "Settings": "#methods",
        }.items():
            user.page.get_by_role("button", name=tab, exact=True).tap()
            for shown in (control, "#panes .pixels", "h2.warning", "#live .pixels", "#snapshot", "#show-help", "#home"):
                expect(user.page.locator(shown).first).to_be_in_viewport(ratio=0.99)
            assert user.page.evaluate(too_small) == []
            assert out_of_place(user.page, may_scroll="aside" if tab == "Settings" else None) == []
        assert user.picture_box()["width"] > 350


def test_one_finger_steers_and_two_zoom_without_moving_the_probe(new_user, console):
    user = new_user(820, 1180, has_touch=True)
    user.open(console.address)
    fingers, start, box = Fingers(user.page), user.pose(), user.picture_box()
    x, y = round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)
    fingers.at("Start", (x, y))
    fingers.at("Move", (x - 60, y))
    fingers.at("End")
    expect(user.page.locator("#along-text")).to_contain_text("Near")
    assert (user.pose() - start)[0, 3] == pytest.approx(60 * SHAPE[1] * PIXEL_MM[0] / box["width"], abs=1e-3)
    user.page.get_by_role("button", name="First pose").tap()
    expect(user.page.locator("#along-text")).to_contain_text("On frame")

    # The first finger of a pinch is often on its way before the second lands.
    fingers.at("Start", (x - 20, y))
    fingers.at("Move", (x - 40, y))
    fingers.at("Start", (x - 40, y), (x + 40, y))
    fingers.at("Move", (x - 120, y), (x + 120, y))
    fingers.at("End")
    expect(user.page.locator("#panes .zoom").first).to_contain_text("Zoom 3")
    np.testing.assert_allclose(user.pose(), start, atol=1e-9)

    scale = user.page.locator(".scale:has([name=rotate])").bounding_box()
    fingers.at("Start", (scale["x"] + 20, scale["y"] + 20))
    fingers.at("Move", (scale["x"] + 60, scale["y"] + 20))
    fingers.at("End")
    user.expect_readings(rotate="+10.0")
