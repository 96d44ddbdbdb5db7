"""In Chromium: the caliper and the zoom."""

import base64
import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import dare
from tests.console.helpers import PIXEL_MM, SHAPE, exam_of, serving, straight_poses

SIZE_MM = SHAPE[::-1] * PIXEL_MM


def on_screen(user, x_mm, y_mm, size_mm=SIZE_MM):
    """Of a point that is given from the picture's top left corner."""
    box = user.picture_box()
    return box["x"] + box["width"] * x_mm / size_mm[0], box["y"] + box["height"] * y_mm / size_mm[1]


def expect_reading(user, text):
    expect(user.page.get_by_label(f"Caliper: {text}").first).to_be_visible()


def test_a_measurement_can_be_adjusted_stays_in_the_picture_and_survives_a_slip(user, console):
    user.open(console.address)
    start = user.pose()
    user.page.get_by_role("button", name="Caliper").click()
    user.drag_between(on_screen(user, 5, 5), on_screen(user, 8, 9))
    expect_reading(user, "5.0 mm")
    user.drag_between(on_screen(user, 8, 9), on_screen(user, 11, 13))
    expect_reading(user, "10.0 mm")
    user.drag_between(on_screen(user, 5, 5), on_screen(user, 11, 1))
    expect_reading(user, "12.0 mm")
    user.drag_between(on_screen(user, 11, 13), on_screen(user, 11, 20.5))
    expect_reading(user, "16.9 mm")  # To the middle of the last row.
    user.page.mouse.click(*on_screen(user, 3, 3))
    user.page.mouse.wheel(0, 2)
    assert (user.pose() == start).all()
    user.tap("KeyM")
    user.page.mouse.wheel(0, 2)
    user.page.wait_for_function("() => asked.image_to_world[2][3] < 0")
    user.settle()
    expect_reading(user, "16.9 mm")

    user.page.keyboard.press("Home")
    user.tap("KeyW", 4)
    expect(user.page.get_by_label("Caliper:")).to_have_count(0)
    user.tap("KeyZ")
    expect_reading(user, "16.9 mm")
    user.tap("Delete")
    expect(user.page.get_by_label("Caliper:")).to_have_count(0)


def test_the_reading_covers_none_of_the_picture_also_on_a_denser_monitor(user, console):
    def measure():
        user.tap("Delete")
        user.drag_between(on_screen(user, 8, 9), on_screen(user, 10, 9))
        expect_reading(user, "2.0 mm")
        marks, box = user.page.locator("#panes .marks").first, user.picture_box()
        png = base64.b64decode(marks.evaluate("(canvas) => canvas.toDataURL()").partition(",")[2])
        left, top = (round(box[axis] - marks.bounding_box()[axis]) + 2 for axis in "xy")
        ink = Image.open(io.BytesIO(png)).crop((left, top, left + box["width"] - 4, top + box["height"] - 4))
        return np.flatnonzero(np.asarray(ink)[..., 3].any(axis=1)).tolist()

    user.open(console.address)
    user.tap("KeyM")
    inked_rows = measure()
    assert 0 < max(inked_rows) - min(inked_rows) < 20
    user.page.evaluate("window.devicePixelRatio = 2")
    assert measure() == inked_rows


def test_zoom_keeps_the_point_under_the_pointer_and_the_caliper_true(user, console):
    user.open(console.address)
    start, whole, target = user.pose(), user.picture_box(), on_screen(user, 12, 7)
    user.page.mouse.move(*target)
    user.page.keyboard.down("Control")
    user.page.mouse.wheel(0, -100 * np.log(4) / np.log(1.25))
    user.page.keyboard.up("Control")
    expect(user.page.locator("#panes .zoom").first).to_contain_text("Zoom 4")
    assert user.picture_box()["width"] == pytest.approx(4 * whole["width"], rel=0.01)
    assert on_screen(user, 12, 7) == pytest.approx(target, abs=3)
    user.tap("KeyM")
    user.drag_between(on_screen(user, 11, 7), on_screen(user, 12.5, 7))
    expect_reading(user, "1.5 mm")
    user.tap("Minus", 5)
    assert user.picture_box() == whole
    assert (user.pose() == start).all()


@pytest.mark.parametrize("curved", [False, True])
def test_a_recording_with_margins_or_a_fan_is_shown_as_recorded_and_measured_truly(user, curved):
    rows, columns = np.indices((120, 100))
    mask, probe = (rows >= 40) & (rows < 110) & (columns >= 15) & (columns < 85), None
    if curved:
        mask &= np.abs(columns - 49.5) < 0.4 * (rows - 10)
        probe = dare.Probe(face_px=(49.5, 40), apex_px=(49.5, 10))
    frames = np.random.default_rng(0).integers(60, 120, (9, 120, 100), np.uint8)
    frames[:, [60, 90], 50] = 255
    poses = straight_poses(np.linspace(-1, 1, 9))
    with serving(exam_of(dare.Sweep(frames, poses, mask=mask, probe=probe))) as console:
        user.open(console.address)
        shown = user.colours()[..., 0]
        assert (shown == (frames[4] * mask)[40:110, 15:85]).all()
        size_mm = np.array(shown.shape[::-1]) * PIXEL_MM
        user.tap("KeyM")
        wires = [on_screen(user, *(pixel[::-1] + 0.5) * PIXEL_MM, size_mm) for pixel in np.argwhere(shown == 255)]
        user.drag_between(*wires)
        expect_reading(user, "9.0 mm")
