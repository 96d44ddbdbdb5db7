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
