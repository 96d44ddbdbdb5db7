"""In Chromium: every way of moving the probe leads to the right pose, and to that pose's image."""

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.spatial.transform import Rotation

import dare
from tests.console.helpers import (
    FACE_PX,
    PIXEL_MM,
    SHAPE,
    exam_of,
    seen_at,
    serving,
    straight_poses,
    sweep_through,
)

START = straight_poses([0])[0]


def expected(offset_mm=(0, 0, 0), turn_deg=(0, 0, 0)):
    """The start pose is upright with its face at the origin, so the probe's axes are the world's."""
    move = np.eye(4)
    move[:3, :3], move[:3, 3] = Rotation.from_rotvec(turn_deg, degrees=True).as_matrix(), offset_mm
    return move @ START


def assert_shows(user, pose):
    np.testing.assert_allclose(user.pose(), pose, atol=1e-3)
    red, _, blue = np.moveaxis(user.colours(), -1, 0)
    trusted = red == blue
    assert trusted.mean() > 0.6
    assert np.percentile(np.abs(red - seen_at(pose))[trusted], 95) < 4
    assert np.abs(red - seen_at(START))[trusted].mean() > 4 or np.allclose(pose, START)


def px_per_mm(user):
    return user.page.locator("#panes .pixels").first.bounding_box()["width"] / (SHAPE[1] * PIXEL_MM[0])


def test_it_starts_on_a_recorded_frame_and_each_key_moves_its_own_way(user, console):
    user.open(console.address)
    assert_shows(user, START)
    for raising, lowering, presses, offset_mm, turn_deg in [
        ("KeyD", "KeyA", 3, (1.5, 0, 0), (0, 0, 0)),
        ("KeyW", "KeyS", 3, (0, 0, 1.5), (0, 0, 0)),
        ("KeyF", "KeyR", 3, (0, 1.5, 0), (0, 0, 0)),
        ("ArrowRight", "ArrowLeft", 6, (0, 0, 0), (0, 0, -6)),
        ("ArrowUp", "ArrowDown", 6, (0, 0, 0), (6, 0, 0)),
        ("KeyE", "KeyQ", 8, (0, 0, 0), (0, 8, 0)),
    ]:
        user.tap(raising, presses)
        assert_shows(user, expected(offset_mm, turn_deg))
        user.tap(lowering, presses)
    assert_shows(user, START)


def test_a_held_key_glides_also_after_a_click_on_a_slider(user, console):
    user.open(console.address)
    user.page.click("input[name=gain_db]")
    user.page.keyboard.down("ArrowUp")
    user.page.wait_for_function("() => asked.image_to_world[2][1] > 0.3 * Math.sin(0.05)")
    user.page.keyboard.up("ArrowUp")
    expect(user.page.locator("input[name=gain_db]")).to_have_value("0")
    assert user.pose()[:3, 0] == pytest.approx(START[:3, 0])


def test_dragging_moves_the_tissue_with_the_pointer(user, console):
    user.open(console.address)
    scale = px_per_mm(user)
    user.drag(60, -45)
    assert_shows(user, expected((-60 / scale, 0, 45 / scale)))
    user.tap("Home")
    user.page.keyboard.down("Shift")
    user.drag(50, 0)
    user.page.keyboard.up("Shift")
    assert_shows(user, expected(turn_deg=(0, 0, 6)))
    user.tap("Home")
    user.drag(25, -30, button="right")
    assert_shows(user, expected((0, 30 / scale, 0), (0, 6, 0)))


def test_snap_and_the_slider_land_on_recorded_frames(user, console):
    user.open(console.address)
    user.tap("KeyW", 4)
    user.tap("KeyD")
    user.tap("KeyE", 3)
    user.page.click("#snap")
    assert_shows(user, expected((0, 0, 2)))
    expect(user.page.locator("#along-text")).to_have_text("On frame 48 · pass 0")
    user.set_slider("#along", 20)
    assert_shows(user, expected((0, 0, -5)))


def test_a_skewed_upward_probe_far_from_the_origin_is_shown_face_up_and_steered_in_its_own_axes(user):
    place = np.eye(4)
    place[:3, :3], place[:3, 3] = Rotation.from_rotvec((0.5, -2, 1)).as_matrix(), (900, -1200, 400)
    poses = straight_poses(np.linspace(-10, 10, 81))
    poses[:, 0, 1] = 0.02
    probe = dare.Probe(face_px=(FACE_PX[0], SHAPE[0] - 1), upward=True)
    with serving(exam_of(sweep_through(place @ poses, probe=probe))) as console:
        user.open(console.address)
        np.testing.assert_allclose(user.pose()[:, [0, 1, 3]], (place @ poses[40])[:, [0, 1, 3]], atol=1e-6)
        assert user.page.locator("#panes .pixels").first.evaluate("c => new DOMMatrix(c.style.transform).d") < 0
        user.tap("KeyF", 2)
        assert np.linalg.inv(place) @ user.pose()[:, 3] == pytest.approx(poses[40, :, 3] - (0, 1, 0, 0), abs=1e-6)


def test_a_gamepad_steers_and_snaps(user, console):
    user.page.add_init_script("""
        window.pad = { mapping: "standard", axes: [0.05, 0, 0, 0], buttons: [...Array(8)].map(() => ({ value: 0 })) };
        navigator.getGamepads = () => [null, pad];
    """)
    user.open(console.address)
    user.page.evaluate("pad.axes[1] = -0.4")
    user.page.wait_for_function("() => asked.image_to_world[2][3] > 1 && !(pad.axes[1] = 0)")
    assert_shows(user, expected((0, 0, user.pose()[2, 3])))
    user.page.evaluate("pad.buttons[0].value = 1")
    expect(user.page.locator("#along-text")).to_contain_text("On frame")
    assert_shows(user, expected((0, 0, round(4 * user.pose()[2, 3]) / 4)))


def test_readings_scales_and_keys_agree_after_a_quarter_turn_and_far_from_the_start(user, console):
    def turn_scale(name, right):
        box = user.page.locator(f".scale:has([name={name}])").bounding_box()
        user.drag_between((box["x"] + 5, box["y"] + 5), (box["x"] + 5 + right, box["y"] + 5))

    user.open(console.address)
    user.page.get_by_role("button", name="Quarter turn").click()
    np.testing.assert_allclose(user.pose(), expected(turn_deg=(0, 90, 0)), atol=1e-9)
    user.tap("KeyW", 4)
    user.expect_readings(sweep="+2.0", rotate="+90.0")
    turn_scale("sweep", 10)
    user.expect_readings(sweep="+3.0", rotate="+90.0")
    assert_shows(user, expected((3, 0, 0), (0, 90, 0)))
    user.type_reading("Slide", "\N{MINUS SIGN}1,5 mm")
    user.type_reading("Fan", "a lot")
    user.expect_readings(slide="\N{MINUS SIGN}1.5", sweep="+3.0", rotate="+90.0")
    np.testing.assert_allclose(user.pose(), expected((3, 0, 1.5), (0, 90, 0)), atol=1e-3)

    user.tap("Home")
    user.type_reading("Sweep", 60)
    turn_scale("sweep", 0)
    turn_scale("sweep", -1)
    turn_scale("rotate", 2)
    user.expect_readings(sweep="+59.9", rotate="+0.5")


def test_a_long_axis_view_is_carried_along_the_sweep_and_moves_can_be_marked_and_undone(user, console):
    user.open(console.address)
    user.tap("KeyD", 2)
    user.tap("KeyT")
    user.page.get_by_role("button", name="Mark pose").click()
    user.set_slider("#along", 48)
    np.testing.assert_allclose(user.pose(), expected((1, 0, 2), (0, 90, 0)), atol=1e-3)
    user.page.get_by_role("button", name="First pose").click()
    user.drag(40, 30)
    user.page.get_by_label("Go to pose 1").click()
    np.testing.assert_allclose(user.pose(), expected((1, 0, 0), (0, 90, 0)), atol=1e-3)
    user.page.click("#undo")
    user.page.keyboard.press("Control+z")
    assert_shows(user, START)
    user.page.click("#undo")
    np.testing.assert_allclose(user.pose(), expected((1, 0, 2), (0, 90, 0)), atol=1e-3)
    user.page.get_by_label("Remove pose 1").click()
    expect(user.page.get_by_label("Go to pose 1")).to_be_hidden()


def test_it_can_be_steered_in_firefox(firefox, console):
    def pose():
        firefox.wait_for("preview.upToDate")
        return np.array(firefox.evaluate("probe.asRequest().image_to_world"), float)

    firefox.open(console.address)
    firefox.evaluate("import(`${location.href}main.js`).then((parts) => void Object.assign(window, parts))")
    firefox.wait_for("preview.screens[0].plane")
    np.testing.assert_allclose(pose(), START, atol=1e-9)
    scale = firefox.evaluate("preview.screens[0].pixels.getBoundingClientRect().width") / (SHAPE[1] * PIXEL_MM[0])
    firefox.drag("#panes .field", 60, -45)
    np.testing.assert_allclose(pose(), expected((-60 / scale, 0, 45 / scale)), atol=1e-3)
    firefox.click("#home")
    firefox.press("t")
    firefox.drag("#panes .field", -25, 0, button=2)
    np.testing.assert_allclose(pose(), expected(turn_deg=(0, 84, 0)), atol=1e-3)
    levels = firefox.evaluate("[...preview.screens[0].pixels.getContext('2d').getImageData(0, 0, 80, 60).data]")
    red, _, blue, _ = np.reshape(levels, (*SHAPE, 4)).transpose(2, 0, 1)
    assert np.percentile(np.abs(red - seen_at(pose()))[red == blue], 95) < 4
    firefox.press("ArrowUp")
    assert pose()[0, 1] > 0
