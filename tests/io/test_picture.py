"""Finding the picture area, on made-up screens whose true area is known."""

import numpy as np
import pytest
from PIL import Image

import dare
from dare.picture.area import find_picture
from tests.io import files, screens
from tests.io.screens import SHAPE, fan, rectangle, screen

ROWS, COLUMNS = np.indices(SHAPE)
AREAS = {
    "rectangle": (rectangle(), dare.Probe(face_px=(204.5, 50))),
    "fan": (fan(), dare.Probe(face_px=(200, 60), apex_px=(200, -10))),
    "upward fan": (
        fan((200, 330), 28, (50, 285), True),
        dare.Probe(face_px=(200, 280), apex_px=(200, 330), upward=True),
    ),
    "sector": (fan((200, 45), 40, (0, 230)), dare.Probe(face_px=(200, 45), apex_px=(200, 45))),
    "wide fan": (fan((215, 60), 70, (25, 140)), dare.Probe(face_px=(215, 85), apex_px=(215, 60))),
}
SETTINGS = {
    "on black": {},
    "on grey, with a cyst at the edge": {"background": 40, "dark": np.hypot(ROWS - 170, COLUMNS - 110) < 45},
    "through a noisy grabber": {"background": 16, "noise": 1.5},
    "as JPEG": {},
    "in one frame": {"count": 1},
}


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("shape", AREAS)
def test_the_area_and_the_probe_are_found_among_menus(shape, setting):
    area, probe = AREAS[shape]
    shown = screen(area, **{"count": 8, "seed": 7, **SETTINGS[setting]})
    found = find_picture(np.array([screens.as_jpeg(f) for f in shown.frames]) if "JPEG" in setting else shown.frames)
    assert (found.mask & area).sum() / (found.mask | area).sum() > 0.97
    assert found.has_text and not found.mask[shown.writing].any()
    assert found.probe.upward == probe.upward
    np.testing.assert_allclose(found.probe.face_px, probe.face_px, atol=4)
    np.testing.assert_allclose(found.probe.apex_px or 0, probe.apex_px or 0, atol=3)


@pytest.mark.parametrize("shape", ["rectangle", "fan"])
@pytest.mark.parametrize("dark", [{"fade": True}, {"menus": False, "dark": ROWS < 130}], ids=["depth", "water"])
def test_black_water_and_black_depth_stay_in(shape, dark):
    shown = screen(AREAS[shape][0], count=8, **dark)
    mask = find_picture(shown.frames).mask
    assert mask[shown.area].mean() > 0.99 and not mask[shown.writing].any() and not mask[:, :40].any()


def test_a_name_written_over_the_tissue_is_masked():
    shown = screen(rectangle(), label=(165, 130))
    mask = find_picture(shown.frames).mask
    assert not mask[shown.writing].any() and mask[shown.area].mean() > 0.95


def test_a_ring_down_line_above_water_belongs_to_the_picture():
    shown = screen(rectangle(), dark=ROWS < 120, count=8)
    shown.frames[:, 50:54, 90:320] = 200
    np.testing.assert_array_equal(find_picture(shown.frames).mask, shown.area)


def test_frames_without_a_margin_stay_whole():
    wires = np.array([200 * (np.hypot(ROWS - 150 - n, COLUMNS % 130 - 60 - 3 * n) < 6) for n in range(8)], np.uint8)
    shadow = screen(np.ones(SHAPE, bool), menus=False, dark=(ROWS > 120) & (COLUMNS < 150), count=8).frames
    ball = np.array([180 * (np.hypot(ROWS - 150, COLUMNS - 200) < 15 * n) for n in range(8)], np.uint8)
    for frames in (wires, shadow, shadow[:1], ball, np.zeros_like(wires), np.full_like(wires, 90)):
        assert find_picture(frames).mask is None


def test_the_user_can_turn_the_mask_off_or_give_one(tmp_path):
    np.save(tmp_path / "a.npy", screen(rectangle(), count=files.COUNT).frames)

    def read(mask):
        return dare.read_sweep(tmp_path / "a.npy", poses=files.TRUTH, mask=mask)

    Image.fromarray(fan()).save(tmp_path / "mask.png")
    assert read(None).mask is None and read("none").mask is None
    np.testing.assert_array_equal(read("10,20,30,40").mask, rectangle(20, 60, 10, 40))
    for given in (tmp_path / "mask.png", fan()):
        np.testing.assert_array_equal(read(given).mask, fan())
        np.testing.assert_allclose(read(given).probe.apex_px, (200, -10), atol=1)
    with pytest.raises(dare.DareError, match="must agree"):
        read(fan()[1:])


def test_a_rectangular_mask_leaves_a_curved_probe_curved(tmp_path):
    np.save(tmp_path / "a.npy", screen(fan(), count=files.COUNT).frames)
    sweep = dare.read_sweep(tmp_path / "a.npy", poses=files.TRUTH, mask="150,100,100,80")
    np.testing.assert_array_equal(sweep.mask, rectangle(100, 180, 150, 250))
    np.testing.assert_allclose(sweep.probe.apex_px, (200, -10), atol=3)


def test_with_the_probe_in_the_air_everything_but_the_writing_is_picture():
    shown = screen(rectangle(), dark=rectangle(), count=8)
    mask = find_picture(shown.frames).mask
    assert mask[shown.area].all() and not mask[shown.writing].any()


def test_an_ecg_below_the_picture_stays_out():
    shown = screen(rectangle(50, 240))
    for index, frame in enumerate(shown.frames):
        frame[np.abs(ROWS - 275 - 12 * np.sin(COLUMNS / 9 + index) ** 5) < 1.5] = 200
    np.testing.assert_array_equal(find_picture(shown.frames).mask, shown.area)


@pytest.mark.parametrize("shape", ["fan", "upward fan", "wide fan"])
@pytest.mark.parametrize("noise", [0, 1.5])
def test_a_fan_with_dark_sides_is_found_by_its_ring_down(shape, noise):
    area, probe = AREAS[shape]
    radius = np.hypot(COLUMNS - probe.apex_px[0], ROWS - probe.apex_px[1])
    target = np.hypot(COLUMNS - 200, ROWS - 160) < 35
    shown = screen(area, dark=~target, background=16 * bool(noise), noise=noise, count=8)
    shown.frames[:, area & (radius < abs(probe.face_px[1] - probe.apex_px[1]) + 7)] = 210
    found = find_picture(shown.frames)
    assert found.mask[target & area].all() and not found.mask[shown.writing].any()
    assert found.probe.upward == probe.upward
    np.testing.assert_allclose([found.probe.face_px, found.probe.apex_px], [probe.face_px, probe.apex_px], atol=4)


def test_an_arc_beside_a_linear_picture_is_no_probe_face():
    shown = screen(rectangle(), count=8)
    shown.frames[:, fan((45, 170), 45, (35, 42))] = 210
    np.testing.assert_array_equal(find_picture(shown.frames).mask, shown.area)
