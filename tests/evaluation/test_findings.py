"""The paper's findings, on the simulated phantom. docs/evaluation.md says which of them hold."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, label

from dare.evaluation.compare import Comparison, entries
from dare.evaluation.summary import summarise
from dare.evaluation.trial import Trial
from dare.geometry import with_normal
from dare.simulation import simulate


@pytest.fixture(scope="module")
def simulation():
    return simulate(0)


@pytest.fixture(scope="module")
def comparison(simulation):
    trial = Trial.second_sweep([simulation.sweep], [simulation.truth])
    return Comparison(trial, entries(trial, ["adaptive", "dare", "plus"]), timed_poses=1, search=False)


def lumens(image, pose, phantom):
    """How many dark spots lie around the deepest tube: its bore, once for each time that it is shown."""
    tube, to_image = phantom.tubes[-1], np.linalg.inv(with_normal(pose))
    point, along = (to_image @ (*tube.through_mm, 1))[:3], (to_image @ (*tube.direction, 0))[:3]
    column, row, _ = point - along * point[2] / along[2]
    column, row = round(column), round(row * 1540 / phantom.sound_speed_m_s)
    around = gaussian_filter(image.astype(float), 2)[row - 16 : row + 16, column - 24 : column + 24]
    return label(around < around.min() + 0.25 * (np.median(around) - around.min()))[1]


def from_above(simulation):
    """The truth frames whose beam is within 20 degrees of straight down, between the two flanks."""
    beams = simulation.exact_truth_poses[:, :3, 1]
    return np.flatnonzero(beams[:, 1] > np.cos(np.radians(20)) * np.linalg.norm(beams, axis=1))


@pytest.mark.parametrize("method", ["dare", "adaptive"])
def test_knowing_direction_beats_compounding(comparison, method):
    tests = summarise(comparison)["tests"]
    tests = [test for test in tests if (test["first"], test["second"]) == (method, "plus")]
    tests = [test for test in tests if test["metric"] in ("ncc", "ssim")]
    assert len(tests) == 4
    assert all(test["median_difference"] > 0 and test["p"] < 0.001 for test in tests)


def test_a_tube_that_plus_shows_twice_is_single_when_direction_counts(simulation, comparison):
    frames, poses, phantom = from_above(simulation), simulation.exact_truth_poses, simulation.scanner.phantom
    assert {lumens(simulation.truth.frames[frame], poses[frame], phantom) for frame in frames} == {1}
    counts = {
        run.entry.name: [lumens(comparison.preview(run, frame)[0], poses[frame], phantom) for frame in frames]
        for run in comparison.runs
    }
    assert counts["plus"].count(2) >= len(frames) / 3
    assert set(counts["dare"]) == {1} and counts["adaptive"].count(1) >= 0.9 * len(frames)
