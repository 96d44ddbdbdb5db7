"""A pixel size that a header states counts once, or the conflict is named."""

import numpy as np
import pytest

import dare
from tests.io import files
from tests.io.files import CALIBRATION, COUNT, FRAMES, MOUNT, PROBE, TIMES_S, assert_placed, refusal
from tests.io.test_sequence import slicer_images, tracker_file

FIELDS = files.frame_fields(ProbeToTracker=PROBE)


def scale(across_mm, down_mm=None):
    return np.diag([across_mm, down_mm or across_mm, 1, 1])


def test_a_headers_spacing_serves_alone_and_beside_a_calibration_without_scale(tmp_path):
    stack = files.mha(tmp_path / "stack.mha", {}, ElementSpacing="0.2 0.3 1")
    alone = dare.read_sweep(stack, poses=PROBE)
    assert_placed(alone, PROBE @ scale(0.2, 0.3))
    assert "first pixel" in alone.notes[0]
    assert_placed(dare.read_sweep(stack, poses=PROBE, calibration=MOUNT), PROBE @ MOUNT @ scale(0.2, 0.3))
    assert "nothing links Image to Probe" in refusal(files.mha(tmp_path / "a.mha", FIELDS, ElementSpacing="0.2 0.2 1"))


def test_pluss_calibration_starts_at_pixels_and_the_other_spacing_is_named(tmp_path):
    sweep = dare.read_sweep(files.mha(tmp_path / "a.mha", FIELDS, ElementSpacing="0.1 0.1 1"), calibration=CALIBRATION)
    assert_placed(sweep)
    assert "spacing of 0.1 mm" in sweep.notes[0]


def test_a_spacing_that_changes_between_frames_is_followed_or_refused(tmp_path):
    sizes_mm = [0.25] * 6 + [0.4] * 6
    spacings = {f"Seq_Frame{index:04d}_ElementSpacing": f"{size} {size} 1" for index, size in enumerate(sizes_mm)}
    path = files.mha(tmp_path / "a.mha", FIELDS | spacings)
    assert_placed(dare.read_sweep(path, calibration=MOUNT), PROBE @ MOUNT @ [scale(size) for size in sizes_mm])
    assert "spacing changes between frames" in refusal(path, calibration=CALIBRATION)


@pytest.mark.parametrize("factor", [0.9, 0.4])
def test_the_user_says_whether_a_calibration_scales_slicers_spacing_again(tmp_path, factor):
    geometry = {"space": "right-anterior-superior", "space directions": [*0.2 * np.eye(3), [np.nan] * 3]}
    images = slicer_images(tmp_path / "Image.seq.nrrd", **geometry)
    poses = tracker_file(tmp_path / "a.seq.mha", TIMES_S, ProbeToTracker=PROBE)
    options = {"poses": poses, "calibration": MOUNT @ scale(factor)}
    message = refusal(images, **options)
    for pixel_mm in (factor, 0.2 * factor):
        assert f"--pixel-mm {pixel_mm:.4g}" in message
        assert_placed(dare.read_sweep(images, pixel_mm=pixel_mm, **options), PROBE @ MOUNT @ scale(pixel_mm))


def test_a_calibration_for_another_depth_than_the_cines_is_refused(tmp_path):
    cine = files.dicom(tmp_path / "a.dcm", FRAMES)
    assert_placed(dare.read_sweep(cine, poses=PROBE, calibration=CALIBRATION))
    assert "calibrate at this depth" in refusal(cine, poses=PROBE, calibration=MOUNT @ scale(0.18))
    assert len(dare.read_sweep(cine, poses=PROBE, calibration=MOUNT @ scale(0.18), pixel_mm=0.18)) == COUNT
