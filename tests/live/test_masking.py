import numpy as np
import pytest
from PIL import Image, ImageDraw

import dare
from dare import DareError
from dare.live import Recorder, Tracking
from dare.store.exam import Exam
from dare.sweep import UNUSABLE
from tests.live.peers import IMAGE_TO_PROBE, PATIENCE_S, frame_at, image, posed_frame, probe_at, time_at

PICTURE = np.s_[50:230, 80:260]


def screen(step, area=PICTURE):
    """A frame grabber's view: echoes in `area`, and a name above them."""
    canvas = Image.new("L", (320, 240))
    ImageDraw.Draw(canvas).text((70, 10), "PATIENT NAME 1970-01-01", fill=255, font_size=14)
    pixels = np.array(canvas)
    pixels[area] = frame_at(step, pixels[area].shape)
    return pixels


def grabbed(step, area=PICTURE, zoom=1):
    return image(screen(step, area), probe_at(step) @ IMAGE_TO_PROBE @ np.diag([zoom, zoom, 1, 1]), time_at(step))


@pytest.fixture
def record(scanner, tmp_path):
    def run(messages, **options):
        with Recorder(scanner.address, tmp_path / "a.dare", reconnect=False, **options) as recorder:
            scanner.play(*messages)
            assert recorder.wait(PATIENCE_S)
        return Exam.open(tmp_path / "a.dare").snapshot

    return run


def assert_holds_just(snapshot, areas):
    assert len(snapshot) == len(areas)
    for step, area in enumerate(areas):
        expected = np.zeros((240, 320), np.uint8)
        expected[area] = screen(step, area)[area]
        assert np.array_equal(snapshot.frame(step), expected)


@pytest.mark.parametrize("count", [1, 40])
def test_a_burnt_in_name_is_in_no_frame_not_even_the_first(record, count):
    snapshot = record(map(grabbed, range(count)))
    assert_holds_just(snapshot, [PICTURE] * count)
    (segment,) = snapshot.segments
    assert segment.probe.face_px == (169.5, 50)


@pytest.mark.parametrize("in_air", [np.s_[50:70, 80:260], np.s_[:0]], ids=["ring-down", "black"])
def test_a_scan_that_starts_with_the_probe_in_the_air_loses_no_echo(record, in_air):
    areas = [in_air] * 20 + [PICTURE] * 30
    snapshot = record(grabbed(step, area) for step, area in enumerate(areas)).as_recorded
    assert_holds_just(snapshot, areas)
    assert snapshot.segment(20).mask.sum() == 180 * 180
    assert set(snapshot.pass_of) == {0}
    assert not snapshot.values[UNUSABLE][20:].any()


def test_a_new_depth_gets_a_mask_of_its_own(record):
    narrow = np.s_[50:230, 125:215]
    snapshot = record([*map(grabbed, range(20)), *(grabbed(step, narrow, zoom=2) for step in range(20, 40))])
    assert [segment.mask.sum() for segment in snapshot.segments] == [180 * 180, 180 * 90]


def test_the_configs_clip_rectangle_is_used(record, config):
    (segment,) = record([posed_frame(0)], tracking=Tracking(config=config), mask="config").segments
    assert np.argwhere(segment.mask)[[0, -1]].tolist() == [[2, 4], [32, 34]]


def test_a_given_mask_must_fit_at_first_but_a_later_change_of_size_ends_nothing(record, sweep, tmp_path):
    with pytest.raises(DareError, match="must agree"):
        record([grabbed(0)], mask=sweep.mask)
    assert not (tmp_path / "a.dare").exists()
    snapshot = record([posed_frame(0), grabbed(1)], mask=sweep.mask)
    assert np.array_equal(snapshot.segment(0).mask, sweep.mask)
    assert snapshot.segment(1).mask.sum() == 180 * 180


@pytest.mark.parametrize("mask", ["atuo", "config", "10,10,0,20"])
def test_a_mistyped_mask_is_refused_before_any_frame_arrives(scanner, tmp_path, mask):
    with pytest.raises(DareError, match="mask"):
        Recorder(scanner.address, tmp_path / "a.dare", tracking=Tracking(mask=mask))
    assert not list(tmp_path.iterdir())


def test_a_stream_and_its_file_have_the_same_frames_marked_unusable(record, tmp_path):
    frames = np.array([screen(step) for step in [40] * 12 + list(range(12, 24)) + [23] * 12 + list(range(36, 48))])
    frames[38:42, *PICTURE] = 0
    poses = np.array([probe_at(step) @ IMAGE_TO_PROBE for step in range(48)])
    np.savez(tmp_path / "a.npz", frames=frames, image_to_world=poses)
    expected = [1] * 12 + [0] * 12 + [1] * 12 + [0, 0, 2, 2, 2, 2] + [0] * 6
    assert dare.read_sweep(tmp_path / "a.npz").values[UNUSABLE].tolist() == expected
    snapshot = record(image(frames[step], poses[step], time_at(step)) for step in range(48))
    assert snapshot.as_recorded.values[UNUSABLE].tolist() == expected
