import json
import re

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

import dare
from tests.io import files, screens
from tests.io.files import COUNT, FRAMES


def straight_sweep(steps_mm, tilt_deg=0.0):
    turns = Rotation.from_euler("x", np.linspace(0, tilt_deg, COUNT)[:, None], degrees=True)
    return files.rigid(turns, np.outer(np.cumsum(np.r_[10, steps_mm]), [0, 0, 1])) @ files.SCALE


def report(cli, *arguments):
    return json.loads(cli("info", *arguments, "--json").out)


def test_the_figures_are_those_of_a_known_sweep(cli, tmp_path):
    poses = straight_sweep([0.5] * 5 + [8] + [0.5] * 5)
    fields = files.frame_fields(ProbeToTracker=poses @ np.linalg.inv(files.SCALE))
    scan = files.mha(tmp_path / "a.mha", fields | {"Seq_Frame0011_ProbeToTrackerTransformStatus": "OUT_OF_VIEW"})
    found = report(cli, scan, "--config", files.config(tmp_path / "c.xml", Image_to_Probe=files.SCALE))
    (facts,) = found["passes"]
    assert (facts["frames"], facts["invalid_reasons"]) == (11, {"ProbeToTracker OUT_OF_VIEW": 1})
    assert facts["chain"] == "ProbeToTracker * ImageToProbe" and facts["dropouts_after"] == [5]
    expected = {
        "rate_hz": 20,
        "pixel_mm": [0.25, 0.25],
        "extent_mm": [7.75, 5.75, 12.5],
        "median_gap_mm": 0.5,
        "largest_gap_mm": 8,
    }
    for name, value in expected.items():
        assert facts[name] == pytest.approx(value)
    assert found["frame_bytes"] == FRAMES[:11].size and set(found["method_bytes"]) == {
        "adaptive",
        "dare",
        "plus",
        "tensor",
        "neural",
    }
    assert [finding["grade"] for finding in found["findings"]] == ["warning", "warning", "note"]
    assert all(finding["fix"] for finding in found["findings"])


def test_a_sound_exam_has_no_finding(cli, tmp_path):
    dare.reconstruct([dare.Sweep(FRAMES, straight_sweep([0.8] * 11, 25))]).save(tmp_path / "exam.dare")
    assert report(cli, tmp_path / "exam.dare")["beam_spread_deg"] == pytest.approx(25)
    assert "No problem found" in cli("info", tmp_path / "exam.dare").out


def test_what_cannot_be_placed_is_still_described(cli, tmp_path):
    scan = files.mha(tmp_path / "a.mha", files.frame_fields(ProbeToTracker=files.PROBE))
    outcome = cli("info", scan)
    assert outcome.code == 1 and "ProbeToTracker, 12 valid" in outcome.out and "--config" in outcome.err
    (finding,) = report(cli, scan)["findings"]
    assert finding["grade"] == "error" and "Image to Probe" in finding["problem"] and "--config" in finding["fix"]


def test_each_recording_takes_its_own_poses(cli, tmp_path):
    for name, step_mm in (("a", 0.4), ("b", 0.9)):
        np.save(tmp_path / f"{name}.npy", FRAMES)
        np.save(tmp_path / f"{name}_poses.npy", straight_sweep([step_mm] * 11))
    poses = "--poses", tmp_path / "a_poses.npy", "--poses", tmp_path / "b_poses.npy"
    passes = report(cli, tmp_path / "a.npy", tmp_path / "b.npy", *poses)["passes"]
    assert [facts["median_gap_mm"] for facts in passes] == pytest.approx([0.4, 0.9])


def test_the_mask_can_be_seen_and_given_back(cli, tmp_path):
    screen = screens.screen(screens.rectangle(), count=COUNT)
    np.savez(tmp_path / "a.npz", frames=screen.frames, poses=files.TRUTH)
    outcome = cli("info", tmp_path / "a.npz", "--picture", tmp_path / "p.png", "--save-mask", tmp_path / "m.png")
    assert "burnt-in text" in outcome.out
    assert (np.asarray(Image.open(tmp_path / "p.png"))[..., :3] == (150, 30, 30)).all(axis=2).mean() > 0.05
    np.testing.assert_array_equal(dare.read_sweep(tmp_path / "a.npz", mask=tmp_path / "m.png").mask, screen.area)


@pytest.mark.parametrize("shift_mm", [0, 6])
def test_passes_that_put_structures_in_different_places_are_reported(cli, tmp_path, shift_mm):
    blobs = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(160, 160)), 4)
    frames = np.tile(np.clip(128 + 600 * blobs, 0, 255).astype(np.uint8), (COUNT, 1, 1))
    poses = straight_sweep([0.9] * 11)
    np.savez(tmp_path / "a.npz", frames=frames, poses=poses)
    poses[:, 0, 3] += shift_mm
    np.savez(tmp_path / "b.npz", frames=frames, poses=poses)
    text = cli("info", tmp_path / "a.npz", tmp_path / "b.npz").out
    assert re.findall(r"Pass 1 shows structures (\S+) mm", text) == (["6.0"] if shift_mm else [])
