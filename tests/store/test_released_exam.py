"""Exams that DARE 0.1.0 and 0.2.0 recorded. They are never made again, and must open in every later release."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import dare
from dare.methods import METHODS
from dare.store.exam import Exam

EXAM = Path(__file__).with_name("format_1.bin")
FAN = np.abs(np.arange(21) - 10) <= 3 + np.arange(15)[:, None] // 2


def sweep(number, shape, count, **keywords):
    frame, row, column = np.indices((count, *shape))
    poses = np.tile([[0.25, 0, 0, 1.5], [0, 0.375, 0, -2], [0, 0, 0.25, 0], [0, 0, 0, 1]], (count, 1, 1))
    poses[:, 2, 3] = 20 * number + 0.5 * np.arange(count)
    return dare.Sweep((1 + 50 * number + 7 * frame + 2 * row + column).astype(np.uint8), poses, **keywords)


def recorded():
    """What went in, each with its pass. Pass 0 changed its depth, and pass 1 was then dropped."""
    curved, upward = dare.Probe(face_px=(10, 0.5), apex_px=(10, -6)), dare.Probe(face_px=(4.5, 7), upward=True)
    return [
        (0, sweep(0, (12, 10), 3, timestamps_s=[1.5, 1.55, 1.6], name="shallow")),
        (0, sweep(1, (16, 10), 2, timestamps_s=[1.7, 1.75], name="deep")),
        (1, sweep(2, (12, 10), 2, name="slipped")),
        (2, sweep(3, FAN.shape, 4, mask=FAN, probe=curved, name="Leber, Müller 肝")),
        (3, sweep(4, (8, 10), 2, probe=upward)),
    ]


KEPT = [each for pass_id, each in recorded() if pass_id != 1]
LATER = sweep(2, (9, 9), 1, values={"force_n": [3]})


@pytest.mark.parametrize("name", ["format_1.bin", "format_1_by_0_2_0.bin"])
@pytest.mark.parametrize("appended", [0, 1])
def test_it_opens_whole_and_can_be_appended_to(name, appended, tmp_path):
    path, added = shutil.copy(EXAM.with_name(name), tmp_path / "exam.dare"), [LATER] * appended
    with Exam.record(path, append=True) as exam:
        for each in added:
            exam.append(each)
    assert path.read_bytes()[8] == 1 + appended
    volume = dare.load(path)
    assert [each.values for each in volume.sweeps] == [{}] * 4 + [{"force_n": 3}] * appended
    assert volume.stored_settings() == {"method": "dare", "options": {"voxel_mm": 0.25, "k_normal": 4}}
    assert volume.snapshot.pass_of.tolist() == [0] * 5 + [2] * 4 + [3] * 2 + [4] * appended
    for before, after in zip(KEPT + added, volume.snapshot.sweeps(), strict=True):
        np.testing.assert_array_equal(after.frames, before.frames * (1 if before.mask is None else before.mask))
        for name in ("image_to_world", "timestamps_s", "mask", "probe", "name"):
            np.testing.assert_array_equal(getattr(after, name), getattr(before, name))


@pytest.mark.parametrize("method", METHODS)
def test_every_method_shows_its_frames_and_not_the_dropped_pass(method, briefly):
    options = briefly and {"steps": 150}
    volume, fan, dropped = dare.load(EXAM, method, **options), KEPT[2], recorded()[2][1]
    view = volume.reslice(fan.image_to_world[1], fan.shape)
    assert view.image[8, 10] == pytest.approx(1 + 150 + 7 + 16 + 10, abs=3)
    assert not view.covered[0, 0]
    assert not volume.reslice(dropped.image_to_world[0], dropped.shape).covered.any()
