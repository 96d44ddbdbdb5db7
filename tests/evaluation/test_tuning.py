import numpy as np
import pytest

from dare.evaluation.compare import Comparison, entries
from dare.evaluation.entries import Contender
from dare.evaluation.standings import Standings, as_text
from dare.evaluation.summary import summarise
from dare.evaluation.trial import Trial
from dare.evaluation.tuning import try_coarser_voxels
from tests.evaluation.conftest import slab_sweep


@pytest.mark.parametrize(("peaks_mm", "last_mm"), [([0.1], 0.8), ([0.8], 1.6), ([0.25, 3.2], 6.4), ([1000], 25.6)])
def test_voxels_grow_until_every_score_has_fallen(peaks_mm, last_mm):
    plus, tried = Contender("plus", "plus", {"voxel_mm": 0.125}), []

    def scores_of(entry):
        tried.append(entry.options["voxel_mm"])
        return -np.abs(np.log(tried[-1] / np.array(peaks_mm)))

    try_coarser_voxels(plus, scores_of, scores_of(plus))
    assert tried == [size for size in (0.125, 0.25, 0.5, 0.8, 1.6, 3.2, 6.4, 12.8, 25.6) if size <= last_mm]


def test_on_a_sparse_sweep_dare_gets_a_radius_that_spans_the_gaps_and_plus_is_tried_past_its_best():
    trial = Trial.second_sweep(slab_sweep(range(0, 100, 4), layer_mm=1), slab_sweep(range(10, 90, 4), layer_mm=1))
    figures = summarise(Comparison(trial, entries(trial, ["dare", "plus"]), timed_poses=1))
    standings, (paper, wider, *sizes) = Standings(figures), figures["methods"]
    assert standings.median(paper, "coverage") == 0 and standings.median(wider, "coverage") == 1
    assert 2 <= figures["methods"][wider]["settings"]["radius_mm"] <= 4
    assert all(standings.best(metric, sizes) != sizes[-1] for metric in ("anatomy", "ncc", "ssim"))
    assert "The median preview of dare is blank" in as_text(figures)


def test_dare_says_so_where_no_radius_helps():
    sweep, turned = slab_sweep(range(10)), slab_sweep([50])
    turned = turned.changed(image_to_world=np.eye(4)[[2, 1, 0, 3]] @ sweep.image_to_world[:1])
    trial = Trial.second_sweep(sweep, turned)
    assert list(Comparison(trial, entries(trial, ["dare"]), timed_poses=1).not_run) == ["dare at a wider radius"]
