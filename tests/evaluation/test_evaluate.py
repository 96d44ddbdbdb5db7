import csv
import json

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.stats import pearsonr, wilcoxon
from skimage.metrics import structural_similarity

import dare
from dare.evaluation.compare import Comparison, entries
from dare.evaluation.frame_list import frames_listed
from dare.evaluation.report import write_report
from dare.evaluation.trial import Trial, medians, pass_to_predict
from tests.evaluation.conftest import ODD_NAME, SHAPE, slab_sweep

NAMES = ["adaptive", "dare", "plus", "plus 0.25 mm", "plus 0.5 mm", "plus 0.8 mm", "tensor"]
BASELINES = ["mean frame", "blurred mean frame", "even grey", "nearest frame", "mean of neighbours"]


def column(report, method, name):
    with (report / "frames.csv").open(encoding="utf-8") as file:
        return [row[name] for row in csv.DictReader(file) if row["method"] == method]


def test_each_frame_s_scores_are_those_of_scipy_and_scikit_image(report, exams):
    volume, truth = dare.load(exams[0], "dare"), dare.load(exams[1]).snapshot
    pairs = [(volume.reslice(truth.image_to_world[i]).image, truth.frame(i)) for i in range(len(truth))]
    nccs = [pearsonr(image.ravel() * 1.0, frame.ravel() * 1.0).statistic for image, frame in pairs]
    ssims = [structural_similarity(*pair, data_range=255) for pair in pairs]
    np.testing.assert_allclose(np.array(column(report, "dare", "ncc"), float), nccs, atol=1e-6)
    np.testing.assert_allclose(np.array(column(report, "dare", "ssim"), float), ssims, atol=1e-6)


def test_the_summary_follows_from_the_frames(report):
    figures = json.loads((report / "results.json").read_text())
    assert list(figures["methods"]) == NAMES and figures["frames"] == 20
    first, second = (np.array(column(report, name, "ssim"), float) for name in ("dare", "plus"))
    spread = figures["methods"]["dare"]["whole"]["ssim"]
    assert [spread[name] for name in ("q1", "median", "q3")] == pytest.approx(np.percentile(first, [25, 50, 75]), 1e-5)
    (test,) = (test for test in figures["tests"] if list(test.values())[:4] == ["dare", "plus", "whole", "ssim"])
    assert test["p"] == pytest.approx(wilcoxon(first, second).pvalue) and test["higher"] == (first > second).sum()
    assert list(figures["methods"]["dare"]["reslice_ms_by_radius"]) == ["0.125", "0.25", "0.5"]
    plus, paper = (figures["methods"][name]["settings"] for name in ("plus", "dare"))
    assert (plus["voxel_mm"], plus["grid"], paper["voxel_mm"]) == (0.125, "lattice", 0.125)


def test_a_deep_sweep_gets_coarser_voxels():
    sweep = slab_sweep([0, 50, 99])
    deep = dare.Sweep(sweep.frames, np.diag([40, 40, 20, 1]) @ sweep.image_to_world)
    assert entries(Trial.held_out([deep], [1]), ["dare"])[0].options == {"voxel_mm": 0.25, "radius_mm": 0.25}


def test_anatomy_and_the_baselines_are_those_of_plain_numpy(report, exams):
    built, truth = (dare.load(exam).sweeps[0] for exam in exams)
    mean_frame, volume = built.frames.mean(axis=0), dare.load(exams[0], "dare")

    def anatomy(image, frame):
        bands = [
            gaussian_filter(each - mean_frame, 5) - gaussian_filter(each - mean_frame, 40) for each in (image, frame)
        ]
        return pearsonr(bands[0].ravel(), bands[1].ravel()).statistic

    views = [volume.reslice(pose) for pose in truth.image_to_world]
    # Each truth frame lies half way between two of the others.
    expected = {
        "dare": [np.where(view.covered, view.image, mean_frame) for view in views],
        "blurred mean frame": [gaussian_filter(mean_frame, 20)] * len(truth),
        "even grey": [np.full(SHAPE, mean_frame.mean())] * len(truth),
        "mean of neighbours": [built.frames[index : index + 2].mean(axis=0) for index in range(5, 45, 2)],
    }
    for name, images in expected.items():
        anatomies = list(map(anatomy, images, truth.frames))
        np.testing.assert_allclose(np.array(column(report, name, "anatomy"), float), anatomies, atol=1e-6)
    nccs = [pearsonr(mean_frame.ravel(), frame.ravel() * 1.0).statistic for frame in truth.frames]
    np.testing.assert_allclose(np.array(column(report, "mean frame", "filled_ncc"), float), nccs, atol=1e-6)
    assert set(column(report, "mean frame", "anatomy")) == {"0.000000"}
    assert set(column(report, "plus", "sweep")) == {f"'{ODD_NAME}truth"}


@pytest.mark.parametrize(
    ("name", "mean_alone", "plus"),
    [("leg", (0.85, 0, 0.24), (0.66, 0.20, 0.25)), ("leg2", (0.83, 0, 0.24), (0.76, 0.49, 0.20))],
)
def test_the_scores_of_another_pass_are_those_of_an_independent_script(data, name, mean_alone, plus):
    passes = [dare.read_sweep(data / name / f"pass{number}") for number in range(3)]
    listed = frames_listed(data / name / "held_out.txt", dare.reconstruct(passes[1], "plus", voxel_mm=5).snapshot, [])
    assert pass_to_predict(dare.reconstruct(passes, "plus", voxel_mm=5).snapshot) is not None
    trial = Trial.second_sweep(passes[::2], passes[1].select(listed[::2]))
    scores = {
        mean_alone: medians([trial.baseline_scores("mean frame", frame) for frame in range(len(trial.truth))]),
        plus: trial.median_scores(dare.reconstruct(passes[::2], "plus", voxel_mm=0.8)),
    }
    for expected, found in scores.items():
        assert (found["filled_ncc"], found["anatomy"], found["sharpness"]) == pytest.approx(expected, abs=0.006)


def test_the_mean_frame_follows_a_change_of_depth_setting():
    depth_mm = np.arange(SHAPE[0])[:, None] * np.ones(SHAPE[1])
    shallow = dare.Sweep(np.uint8([depth_mm]), [np.diag([1.0, 1, 1, 1])])
    deep = dare.Sweep(np.uint8([2 * depth_mm]), [np.diag([2.0, 2, 2, 1])])
    truth = dare.Sweep(np.zeros((1, 20, 20), np.uint8), [np.diag([3.0, 3, 3, 1])])
    mean_frame = Trial.second_sweep([shallow, deep], truth).baselines.mean_frame(0)
    np.testing.assert_allclose(mean_frame[:, 10], 3 * np.arange(20), atol=0.5)


def test_overlapping_passes_are_predicted_from_each_other_by_default(cli, tmp_path):
    def protocol(passes, *options):
        dare.reconstruct(passes, "plus", voxel_mm=3).save(tmp_path / "exam.dare", overwrite=True)
        arguments = tmp_path / "exam.dare", "-o", tmp_path / "out", "--overwrite", "--methods", "adaptive", "--json"
        figures = json.loads(cli("evaluate", *arguments, *options).out)
        return figures["protocol"], [sweep["name"] for sweep in figures["truth"]]

    long, inside = slab_sweep(range(0, 100, 4), "long"), slab_sweep(range(41, 60, 4), "inside")
    assert protocol([long, inside]) == ("another pass", ["inside"])
    assert protocol([long, inside], "--hold-out-pass", 0) == ("another pass", ["long"])
    assert protocol([long, inside], "--hold-out-every", 10)[0] == "held-out frames"
    assert protocol([long, slab_sweep(range(41, 60, 4), layer_mm=1)])[0] == "held-out frames"


def test_no_method_can_show_a_held_out_frame():
    sweep = slab_sweep(range(9))
    sweep.frames[:] = 10
    sweep.frames[4] = 250
    trial = Trial.held_out([sweep], [4])
    comparison = Comparison(trial, entries(trial), timed_poses=1)
    assert [comparison.preview(run, 0)[0].max() for run in comparison.runs] == [10] * len(NAMES)
    assert [trial.baselines.image(name, 0).max() for name in BASELINES] == pytest.approx([10] * len(BASELINES))


def test_a_truth_that_nothing_covers_gives_defined_scores(tmp_path):
    trial = Trial.second_sweep([slab_sweep(range(3))], [slab_sweep([90, 99])])
    figures = write_report(tmp_path, Comparison(trial, entries(trial, ["plus", "tensor"]), timed_poses=1))
    assert figures["common_frames"] == 0 and {
        test["p"] for test in figures["tests"] if test["second"] not in BASELINES
    } == {1}
    assert "No method did best" in (tmp_path / "report.html").read_text("utf-8")
    assert figures["methods"]["plus"]["whole"]["ncc"]["median"] == 0
    assert "nan" not in (tmp_path / "frames.csv").read_text()


def test_only_the_truth_s_picture_is_scored():
    sweep, mask = slab_sweep(range(6)), np.tri(*SHAPE, dtype=bool)
    truth = dare.Sweep(slab_sweep([3]).frames + 1, sweep.image_to_world[3:4], mask=mask)
    trial = Trial.second_sweep([sweep], [truth])
    comparison = Comparison(trial, entries(trial, ["adaptive"]), timed_poses=1)
    for scores in (comparison.runs[0].scores[0], comparison.common_scores[0, 0]):
        assert scores == pytest.approx(np.ones(6), abs=0.02)


def test_a_method_that_cannot_fit_is_named_and_the_rest_run(cli, exams, tmp_path):
    options = "--methods", "adaptive,tensor", "--set", "tensor.voxel_mm=0.001", "--json"
    figures = json.loads(cli("evaluate", exams[0], "-o", tmp_path / "out", *options).out)
    assert list(figures["methods"]) == ["adaptive"] and "too fine" in figures["not_run"]["tensor"]
    assert (figures["protocol"], figures["frames"]) == ("held-out frames", 5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--methods", "plush"], "no method 'plush'"),
        (["--set", "radius_mm=1"], "dare.radius_mm"),
        (["--set", "plus.voxel_mm=1"], "share one grid"),
        (["--hold-out-every", "4", "--truth", "x.dare"], "only one"),
        (["--hold-out-pass", "0", "--truth", "x.dare"], "only one"),
        (["--hold-out-pass", "0"], "nothing to build from"),
        (["--hold-out-pass", "1"], "no pass 1"),
    ],
)
def test_a_bad_request_is_refused_and_leaves_nothing(cli, exams, tmp_path, options, cause):
    outcome = cli("evaluate", exams[0], "-o", tmp_path / "out", *options)
    assert outcome.code == 1 and cause in outcome.err and not any(tmp_path.iterdir())


def test_the_demo_ends_in_a_report_and_never_replaces_one(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    earlier = tmp_path / "dare-demo" / "report.html"
    earlier.parent.mkdir()
    earlier.write_text("mine")
    outcome = cli("demo")
    assert outcome.code == 0 and all(name in outcome.out for name in [*NAMES, *BASELINES, "anatomy"])
    assert outcome.out.rstrip().endswith("report.html") and earlier.read_text() == "mine"
    made = {path.name for path in (tmp_path / "dare-demo-2").iterdir()}
    assert made == {"report.html", "results.json", "frames.csv", "comparison.png", "exam.dare"}
    assert dare.load(tmp_path / "dare-demo-2" / "exam.dare").method == "adaptive"
