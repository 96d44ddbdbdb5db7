"""Method `neural`, trained for a few steps on small scenes whose right picture is known."""

import json
import subprocess
import sys

import numpy as np
import pytest

import dare
from dare import progress
from dare.evaluation.metrics import ncc
from dare.methods.neural import beams
from dare.methods.neural.model import NeuralSettings
from tests.scenes import pose, scanned, straight, world_points

SHAPE = (48, 64)
BETWEEN_FRAMES = pose((0, 0, 4.25))


def tissue(points_mm):
    x, y, z = np.moveaxis(points_mm, -1, 0)
    return 120 + 40 * np.sin(x + z / 2) + 40 * np.sin(1.5 * y + x / 3)


@pytest.fixture(scope="module")
def sweep():
    return scanned(tissue, straight())


@pytest.fixture(scope="module")
def volume(torch, sweep):
    return dare.reconstruct(sweep, "neural", steps=100)


@pytest.mark.parametrize(
    ("plane", "shape"),
    [(BETWEEN_FRAMES, SHAPE), (pose((6, 1, 9), (0, 90, 0)), (40, 42))],
    ids=["the probe's view", "a plain cut across the frames"],
)
def test_it_shows_the_tissue_between_the_frames(volume, plane, shape):
    view = volume.reslice(plane, shape)
    assert view.covered.all()
    assert np.abs(view.image - tissue(world_points(plane, shape))).mean() < 6


def test_it_is_covered_only_near_the_frames_and_less_sure_from_another_direction(volume):
    plane, shape = pose((6, 4, 20), (0, 90, 0)), (1, 150)
    view, z_mm = volume.reslice(plane, shape), world_points(plane, shape)[..., 2]
    assert view.covered[(z_mm > -1) & (z_mm < 10.5)].all()
    far = (z_mm < -3) | (z_mm > 12.5)
    assert not view.covered[far].any() and not view.image[far].any()
    assert not volume.reslice(pose((0, 0, 9e5))).covered.any()
    straight_on, rocked = (volume.reslice(pose((6, 5, 4), (0, 0, deg), about_px=(32, 24))) for deg in (0, 60))
    assert straight_on.confidence[24, 32] > 0.95 and rocked.confidence[24, 32] == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize("upward", [False, True])
def test_a_fan_in_an_exam_of_two_probes_is_followed_along_its_beams(torch, sweep, upward):
    flip = (lambda row: 59 - row) if upward else (lambda row: row)
    rows, columns = np.indices((60, 70))
    down, right = flip(rows) + 20, columns - 35
    mask = (np.hypot(down, right) > 22) & (np.hypot(down, right) < 78) & (abs(right) < 0.5 * down)
    probe = dare.Probe(face_px=(35, flip(2)), apex_px=(35, flip(-20)), upward=upward)
    shift = pose((0, 0, 15), pixel_mm=1)
    fan = scanned(tissue, shift @ straight(10), mask.shape, mask=mask, probe=probe)
    plane = shift @ pose((0, 0, 2.25))
    view = dare.reconstruct([sweep, fan], "neural", steps=60).reslice(plane)
    np.testing.assert_array_equal(view.covered, mask)
    assert ncc(view.image, tissue(world_points(plane, mask.shape)), mask) > 0.95


def test_attenuation_casts_its_shadow_along_the_asked_beam(torch, sweep):
    volume = dare.reconstruct(sweep, "neural", steps=1)
    field, planes = (
        volume.model.field._field,
        [pose((6.3, 4.7, 4.75), (0, 0, deg), about_px=(32, 24)) for deg in (0, 40)],
    )
    for weights in (*field.parameters(), field.scatterers):
        weights.zero_()
    field.attenuation.weight[0, 0] = 1
    height, width = field.tissue[0].shape[2:]
    field.tissue[0][0, :, height // 2 - 1 : height // 2 + 1, width // 2 - 1 : width // 2 + 1] = 20
    for image in volume.reslice_many(planes).image:
        assert image[10, 32] == image[10, 14] and image[38, 32] < 0.3 * min(image[38, 14], image[38, 50])


def test_the_scatterers_are_read_and_stepped_as_pytorch_would(torch):
    from dare.methods.neural.field import read
    from dare.methods.neural.scatterers import ScattererFit

    random = torch.Generator().manual_seed(0)
    grid, places = torch.rand(3, 9, 8, 7, generator=random), 2 * torch.rand(4, 5, 3, generator=random) - 1
    patterns, twin = torch.tensor([2, 0, 1, 2]), grid.clone().requires_grad_()
    expected = read(twin, places)[patterns, torch.arange(4)]
    values = (fit := ScattererFit(grid)).read(places, patterns)
    torch.testing.assert_close(values, expected)
    (values.sum() + expected.sum()).backward()
    fit.step()
    assert torch.equal((twin - grid).sign(), twin.grad.sign())


def test_the_seed_and_the_steps_settle_the_image(torch, sweep):
    images = [dare.reconstruct(sweep, "neural", steps=3, seed=seed).reslice(BETWEEN_FRAMES).image for seed in (1, 1, 2)]
    assert np.array_equal(images[0], images[1]) and not np.array_equal(images[0], images[2])


def test_time_bounds_the_training_which_shows_its_progress(torch, sweep):
    shares = []
    with progress.watching(lambda label, done, total: "Training" in label and shares.append(done / total)):
        volume = dare.reconstruct(sweep, "neural", train_s=0.05, steps=10**6)
    assert len(shares) == volume.model.field.steps < 1000 and shares == sorted(shares) and shares[-1] == 1
    assert NeuralSettings().bounds == (60, np.inf) and NeuralSettings(steps=5).bounds == (np.inf, 5)


def test_a_saved_exam_opens_with_no_training_until_its_frames_or_options_change(volume, sweep, tmp_path):
    volume.save(tmp_path / "exam.dare")
    labels = set()
    with progress.watching(lambda label, *_: labels.add(label)):
        loaded = dare.load(tmp_path / "exam.dare")
    assert not any("Training" in label for label in labels) and loaded.model.earlier_work_s > 0
    np.testing.assert_array_equal(loaded.reslice(BETWEEN_FRAMES).image, volume.reslice(BETWEEN_FRAMES).image)
    brief = dare.load(tmp_path / "exam.dare", steps=1)
    assert brief.model.field.steps == 1
    brief.add(scanned(tissue, [pose((0, 0, 13))]))
    assert brief.reslice(pose((0, 0, 13))).covered.all()


def test_a_large_exam_gives_only_some_of_its_beams_and_is_still_covered(torch, sweep, monkeypatch):
    monkeypatch.setattr(beams, "MOST_SAMPLES", 20_000)
    volume = dare.reconstruct(sweep, "neural", steps=1)
    kept = beams.RecordedBeams.of(volume.snapshot, beams.Box.around(volume.snapshot)).levels
    assert 10_000 < kept.size <= 20_000 and volume.reslice(BETWEEN_FRAMES).covered.all()


@pytest.mark.parametrize("option", [{"steps": 0}, {"steps": 1.5}, {"train_s": "long"}, {"train_s": 0}, {"seed": -1}])
def test_a_bad_option_is_named(option):
    with pytest.raises(dare.DareError, match=f"{next(iter(option))} must be"):
        NeuralSettings(**option)


def test_without_pytorch_the_error_names_the_install_command():
    script = "import sys; sys.modules['torch'] = None; import dare; dare.reconstruct([], 'neural')"
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "DareError" in said and 'pip install ".[neural]"' in said


def test_evaluate_scores_it_and_plots_it_against_its_build_time(volume, cli, tmp_path):
    volume.save(tmp_path / "exam.dare")
    options = "--methods", "tensor,neural", "--set", "neural.steps=60", "--json"
    figures = json.loads(cli("evaluate", tmp_path / "exam.dare", "-o", tmp_path / "report", *options).out)["methods"]
    assert figures["neural"]["whole"]["ncc"]["median"] > 0.95 and figures["neural"]["build_s"] > 0
    plot = (tmp_path / "report" / "report.html").read_text("utf-8").split("Anatomy against build time")[2]
    assert '<g class="neural">' in plot
