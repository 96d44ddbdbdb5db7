"""Small print, rulers and symbols stay out of the picture, and real tissue stays in."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import dare
from dare.io.formats.sequence import read_sequence
from dare.picture.area import find_picture
from dare.probe import picture_bounds
from tests.io import screens
from tests.io.screens import SHAPE, fan, rectangle, screen

ROWS = np.indices(SHAPE)[0]


def small_marks(top):
    """Dim print of 8 pixels, a ruler with numbers, a body mark with its probe, and a filled dot, from row `top` on."""
    overlay = Image.new("L", SHAPE[::-1])
    draw, font = ImageDraw.Draw(overlay), ImageFont.load_default(8)
    draw.text((150, top + 40), "Doe J. 8675309", 150, font)
    for number, row in enumerate(range(top, top + 60, 15)):
        draw.line((262, row, 267, row), 220)
        draw.text((253, row - 5), str(number), 220, font)
    draw.ellipse((140, top, 165, top + 30), outline=230)
    draw.line((146, top + 12, 160, top + 12), 255, 3)
    draw.ellipse((205, top + 5, 219, top + 19), fill=240)
    return np.asarray(overlay)


def drawn_on(frames, ink):
    return np.where(ink > 30, ink, frames)


@pytest.mark.parametrize("area", [rectangle(), fan()], ids=["rectangle", "fan"])
@pytest.mark.parametrize("grabber", [{}, {"background": 16, "noise": 1.5}], ids=["digital", "analogue"])
@pytest.mark.parametrize("menus", [True, False])
@pytest.mark.parametrize("count", [1, 12])
def test_marks_in_the_dark_below_the_echoes_are_masked(area, grabber, menus, count):
    shown, ink = screen(area, fade=True, menus=menus, count=count, **grabber), small_marks(240)
    found = find_picture(drawn_on(shown.frames, ink))
    assert found.has_text and not found.mask[ink > 60].any()
    assert found.mask[area & (ROWS < 200)].mean() > 0.98


@pytest.mark.parametrize("lossy", [False, True])
def test_marks_over_moving_tissue_are_masked_and_leave_the_face_where_it_is(lossy):
    ink = small_marks(130)
    frames = drawn_on(screen(rectangle(), count=24).frames // 2, ink) | screen(rectangle(0, 0), count=24).frames
    found = find_picture(np.array([screens.as_jpeg(frame, 90) for frame in frames]) if lossy else frames)
    assert found.mask[ink > 100].mean() < 0.01 and found.mask[rectangle()].mean() > 0.9
    np.testing.assert_allclose(found.probe.face_px, (204.5, 50), atol=1)


@pytest.mark.parametrize("name", ["leg", "SpinePhantomFreehand", "BoneUltrasound_L14"])
def test_real_echoes_on_a_screen_are_not_taken_for_marks(data, name):
    if name == "leg":
        real = dare.read_sweep(data / "leg" / "pass1").frames[:, :300, 10:450]
    else:
        real = read_sequence(data / "plus" / f"{name}.igs.mha").frames.sample(21).read()[:, 12:612:2, 188:628]
    for frames in (real[::2], real[8:11], real[8:9]):
        grab = np.pad(frames, [(0, 0), (50, 10), (20, 20)])
        grab[:, :30, :400] = screen(rectangle(), count=1).frames[0, :30]
        assert find_picture(grab).mask[50:350, 20:460][frames.max(axis=0) > 40].mean() > 0.995


def test_the_ruler_on_a_real_screen_grab_is_masked(data):
    (path,) = (data / "plus").glob("SegmentationTest*")
    frames = read_sequence(path).frames.read()
    ticks = (frames[:, 250:310, 585:].min(axis=0) > 60) & (frames[:, 250:310, 585:].std(axis=0) < 2)
    mask = find_picture(frames).mask
    assert ticks.sum() > 6 and not mask[250:310, 585:][ticks].any()
    assert mask[404:412, 365:390].all(), "the ring-down is picture"


@pytest.mark.parametrize("side", [None, np.s_[164:224], np.s_[595:655]], ids=["neither", "left", "right"])
def test_black_margins_beside_wires_in_water_are_found_whichever_side_an_echo_touches(data, side):
    frames = read_sequence(data / "plus" / "fCal_Test_Calibration_3NWires_fCal2.0.igs.mha").frames.sample(48).read()
    if side:
        frames[:, 380:480, side] = np.random.default_rng(0).integers(40, 220, (48, 100, 60))
    found = find_picture(frames)
    assert picture_bounds(found.mask.shape, found.mask) == (0, 615, 164, 654) and found.probe.face_px == (409, 0)


def test_a_margin_is_mirrored_onto_dark_water():
    shown = screen(rectangle(150, 200, 80, 200), menus=False, count=8)
    shown.frames[:, :, 140:200] //= np.geomspace(1, 255, 60).astype(np.uint8)
    assert find_picture(shown.frames).probe.face_px[0] == pytest.approx(199.5, abs=0.5)


def test_info_draws_and_saves_the_mask_of_a_recording_that_it_cannot_place(cli, tmp_path):
    np.save(tmp_path / "a.npy", screen(rectangle(), count=4).frames)
    outcome = cli("info", tmp_path / "a.npy", "--picture", tmp_path / "p.png", "--save-mask", tmp_path / "m.png")
    assert outcome.code == 1 and "no poses" in outcome.err and (tmp_path / "p.png").exists()
    np.testing.assert_array_equal(np.asarray(Image.open(tmp_path / "m.png")) > 0, rectangle())
