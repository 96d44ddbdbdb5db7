import csv
import json

import numpy as np
import pytest
from scipy.stats import pearsonr, wilcoxon
from skimage.metrics import structural_similarity

import dare
from dare.cli.main import main
from dare.evaluation.compare import Comparison, entries
from dare.evaluation.report import write_report
from dare.evaluation.trial import Trial
from tests.evaluation.conftest import ODD_NAME, SHAPE, slab_sweep

NAMES = ["adaptive", "dare", "plus", "tensor", "plus 0.25 mm", "plus 0.5 mm", "plus 0.8 mm"]


@pytest.fixture(scope="module")
def report(exams, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate") / "report"
    with pytest.raises(SystemExit) as stopped:
        main(["evaluate", str(exams[0]), "--truth", str(exams[1]), "-o", str(folder)])
    assert not stopped.value.code
    return folder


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


def test_the_report_stands_alone_and_names_stay_text(report, open_page):
    assert set(column(report, "plus", "sweep")) == {f"'{ODD_NAME}truth"}
    page = open_page(report / "report.html")
    assert ODD_NAME + "sweep" in page.inner_text("header")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [SHAPE[1]] * 3 * (1 + len(NAMES))
    median = json.loads((report / "results.json").read_text())["methods"]["adaptive"]["whole"]["ncc"]["median"]
    assert page.locator("#whole td").first.inner_text().startswith(f"{median:.3f}")
    assert page.locator("svg").count() == 7
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_no_method_can_show_a_held_out_frame():
    sweep = slab_sweep(range(9))
    sweep.frames[:] = 10
    sweep.frames[4] = 250
    trial = Trial.held_out([sweep], [4])
    comparison = Comparison(trial, entries(trial), timed_poses=1)
    assert [comparison.preview(run, 0)[0].max() for run in comparison.runs] == [10] * len(NAMES)


def test_a_truth_that_nothing_covers_gives_defined_scores(tmp_path):
    trial = Trial.second_sweep([slab_sweep(range(3))], [slab_sweep([90, 99])])
    figures = write_report(tmp_path, Comparison(trial, entries(trial, ["plus", "tensor"]), timed_poses=1))
    assert figures["common_frames"] == 0 and {test["p"] for test in figures["tests"]} == {1}
    assert figures["methods"]["plus"]["whole"]["ncc"]["median"] == 0
    assert "nan" not in (tmp_path / "frames.csv").read_text()


def test_only_the_truth_s_picture_is_scored():
    sweep, mask = slab_sweep(range(6)), np.tri(*SHAPE, dtype=bool)
    truth = dare.Sweep(slab_sweep([3]).frames + 1, sweep.image_to_world[3:4], mask=mask)
    trial = Trial.second_sweep([sweep], [truth])
    comparison = Comparison(trial, entries(trial, ["adaptive"]), timed_poses=1)
    assert comparison.scores[0, 0] == pytest.approx(np.ones((2, 4)), abs=0.02)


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
    assert outcome.code == 0 and all(name in outcome.out for name in NAMES)
    assert outcome.out.rstrip().endswith("report.html") and earlier.read_text() == "mine"
    made = {path.name for path in (tmp_path / "dare-demo-2").iterdir()}
    assert made == {"report.html", "results.json", "frames.csv", "comparison.png", "exam.dare"}
    assert dare.load(tmp_path / "dare-demo-2" / "exam.dare").method == "adaptive"
