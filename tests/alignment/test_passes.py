import re

import numpy as np
import pytest

import dare
from dare.alignment.passes import find_misfits
from dare.store.exam import Exam
from tests.alignment.patients import apart_mm, leg, limb_stroke, moved, movement


def misfits_of(sweeps):
    exam = Exam()
    for sweep in sweeps:
        exam.append(sweep)
    return find_misfits(exam.snapshot)


def sideways(sweep, shift_mm):
    matrix = np.eye(4)
    matrix[:3, 3] = shift_mm * sweep.probe_to_world[0, :3, 0]
    return moved(sweep, matrix)


def mirrored(sweep):
    return sweep.changed(frames=sweep.frames[..., ::-1])


@pytest.mark.parametrize(
    ("harm", "expected"),
    [
        (lambda sweep: sweep, []),
        (lambda sweep: sideways(sweep, 5), [("moved", 1, pytest.approx(5, abs=1.5))]),
        (mirrored, [("mirrored", 1, 0)]),
    ],
)
def test_a_pass_of_the_leg_from_another_side_is_found_only_if_it_is_out_of_place(data, harm, expected):
    passes, _ = leg(data / "leg")
    found = misfits_of([passes[0], harm(passes[1])])
    assert [(misfit.kind, misfit.pass_id, misfit.shift_mm) for misfit in found] == expected


def test_the_first_pass_is_blamed_if_all_others_agree_against_it():
    (found,) = misfits_of([sideways(limb_stroke(40, 20), 15), limb_stroke(30, 12, seed=2), limb_stroke(5, 6, seed=1)])
    assert (found.kind, found.pass_id, found.shift_mm) == ("moved", 0, pytest.approx(15, abs=0.5))


def jumping(sweep):
    return sweep.changed(
        image_to_world=np.concatenate([sweep.image_to_world[:17], sideways(sweep, 5).image_to_world[17:]])
    )


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        (lambda sweep: moved(sweep, movement(np.random.default_rng(3), np.zeros(3), 6, 8)), "turned by [78]"),
        (jumping, r"Pass 1 jumps by [45]\.\d mm at its frame 17\. Corrected"),
        (mirrored, "Pass 1 is mirrored"),
    ],
)
def test_align_corrects_a_pass_says_by_how_much_and_keeps_its_recorded_poses(cli, tmp_path, harm, said):
    true = limb_stroke(30, 12, seed=2)
    dare.reconstruct([limb_stroke(40, 20), harmed := harm(true)]).save(tmp_path / "exam.dare")
    assert re.search(said, cli("reconstruct", tmp_path / "exam.dare", "--align", "-o", tmp_path / "aligned.dare").out)
    aligned = dare.load(tmp_path / "aligned.dare")
    np.testing.assert_array_equal(aligned.sweeps[1].image_to_world, harmed.image_to_world)
    shown = aligned.snapshot.image_to_world[40:].copy()
    if harm is mirrored:  # The last column of a mirrored frame is the first of the true one.
        shown[:, :, 3] += (true.shape[1] - 1) * shown[:, :, 0]
        shown[:, :, 0] *= -1
    assert apart_mm(shown, true.image_to_world, true.shape).max() < 0.7
    assert find_misfits(aligned.snapshot) == []
