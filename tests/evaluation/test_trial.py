import numpy as np
import pytest
from PIL import Image

import dare
from dare.evaluation.frame_list import frames_listed
from dare.evaluation.trial import Trial
from dare.store.snapshot import Snapshot
from dare.sweep import UNUSABLE, Unusable
from tests.evaluation.conftest import slab_sweep


def layers_of(snapshot):
    return (10 * snapshot.image_to_world[:, 2, 3]).round().tolist()


def test_held_out_frames_leave_the_exam_and_passes_stay():
    sweeps = [slab_sweep(range(5)), slab_sweep(range(10, 13)), slab_sweep([20])]
    trial = Trial.held_out(sweeps, [6, 1, 8])
    assert layers_of(trial.exam.snapshot) == [0, 2, 3, 4, 10, 12]
    assert trial.exam.snapshot.pass_of.tolist() == [0, 0, 0, 0, 1, 1]
    assert layers_of(trial.truth) == [1, 11, 20] and trial.numbers.tolist() == [1, 1, 0]
    np.testing.assert_array_equal(trial.truth.frame(1), sweeps[1].frames[1])
    assert len(trial.exam.snapshot.store.sizes()) == 6


def test_unusable_frames_are_neither_built_from_nor_scored_and_still_count_in_the_numbering():
    sweep = slab_sweep(range(6)).changed(values={UNUSABLE: [0, Unusable.FROZEN, Unusable.FROZEN, 0, 0, 0]})
    trial = Trial.held_out(sweep, [2, 4])
    assert layers_of(trial.exam.snapshot) == [0, 3, 5] and layers_of(trial.truth) == trial.numbers.tolist() == [4]
    assert Trial.second_sweep(slab_sweep([9]), sweep).numbers.tolist() == [0, 3, 4, 5]


def test_a_truth_frame_is_left_out_wherever_it_appears():
    sweep = slab_sweep(range(6))
    assert layers_of(Trial.second_sweep([sweep], [slab_sweep([2, 3, 9])]).exam.snapshot) == [0, 1, 4, 5]
    assert 2 not in layers_of(Trial.held_out([sweep, sweep], [2]).exam.snapshot)
    with pytest.raises(dare.DareError, match="also ground truth"):
        Trial.second_sweep([sweep], [sweep])


def test_a_picture_that_a_grabber_repeated_is_left_out_at_its_other_pose_too():
    grabbed = dare.Sweep(slab_sweep([0, 0, 2, 2, 4, 4]).frames, slab_sweep(range(6)).image_to_world)
    assert layers_of(Trial.held_out(grabbed, [3]).exam.snapshot) == [0, 1, 4, 5]


def test_a_featureless_sweep_loses_only_the_frames_at_the_truth_s_pose():
    poses = slab_sweep([*range(10), 3]).image_to_world
    trial = Trial.held_out(dare.Sweep(slab_sweep([0] * 11).frames, poses), [3])
    assert layers_of(trial.exam.snapshot) == [0, 1, 2, 4, 5, 6, 7, 8, 9]


def test_a_probe_that_stands_still_has_each_frame_read_once(monkeypatch):
    frames, reads, frame = slab_sweep(range(100)).frames, [], Snapshot.frame
    monkeypatch.setattr(Snapshot, "frame", lambda self, index: reads.append(index) or frame(self, index))
    trial = Trial.held_out(dare.Sweep(frames, slab_sweep([0] * 100).image_to_world), range(0, 100, 10))
    assert (len(trial.exam.snapshot), len(reads)) == (90, 110)


def test_a_robot_may_repeat_its_poses():
    sweep = slab_sweep(range(6))
    again = dare.Sweep(sweep.frames + 1, sweep.image_to_world)
    assert len(Trial.second_sweep([sweep], [again]).exam.snapshot) == 6


@pytest.mark.parametrize(("frames", "cause"), [([], "score"), ([0, 1], "build from"), ([2], "0 to 1")])
def test_a_split_that_cannot_be_scored_is_refused(frames, cause):
    with pytest.raises(dare.DareError, match=cause):
        Trial.held_out([slab_sweep(range(2))], frames)


def test_a_list_names_frames_by_number_or_by_image(tmp_path):
    sweep, listing = slab_sweep(range(6)), tmp_path / "list.txt"
    snapshot = dare.reconstruct(sweep, "plus").snapshot
    (tmp_path / "pass").mkdir()
    for name, image in (("a", sweep.frames[4]), ("b", sweep.frames[1]), ("c", sweep.frames[0] + 1)):
        Image.fromarray(image).save(tmp_path / "pass" / f"{name}.png")
    listing.write_bytes(b"\xef\xbb\xbf2\r\n\r\n# note\r\npass\\a.png \r\nb.png")
    assert frames_listed(listing, snapshot, [tmp_path / "pass"]) == [2, 4, 1]
    for line, cause in (("pass/c.png", "no input has it"), ("d.png", "neither")):
        listing.write_text(line)
        with pytest.raises(dare.DareError, match=cause):
            frames_listed(listing, snapshot, [])
