from pathlib import Path

import numpy as np
import pytest

import dare
from dare.geometry import image_to_probe, moved, probe_to_world, to_world
from dare.sweep import FORCE_N, UNUSABLE, FrameStream, Unusable
from tests.scenes import pose, straight

FRAMES, POSES = np.zeros((3, 4, 5), np.uint8), straight(3)


def with_pose(matrix):
    return np.array([POSES[0], matrix, POSES[2]])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((FRAMES[:0], POSES[:0]), "at least one valid frame"),
        ((FRAMES[0], POSES), r"\(N, rows, columns\)"),
        ((FRAMES * 1.0, POSES), "uint8, not float64"),
        (([FRAMES[0], FRAMES[0, 1:]], POSES), "same size"),
        ((FRAMES, POSES[:2]), "3 frames and 2 poses"),
        ((FRAMES, with_pose(POSES[1] * np.nan)), "Pose 1 holds NaN"),
        ((FRAMES, with_pose(POSES[1][:, [0, 0, 2, 3]])), "Pose 1 is singular"),
        ((FRAMES, POSES, [0, 1]), "one finite time"),
        ((FRAMES, POSES, None, np.ones((5, 4))), "mask has the shape"),
        ((FRAMES, POSES, None, [[1, 1], [1]]), "mask must be an array of numbers"),
        ((FRAMES, POSES, None, np.zeros((4, 5))), "hides every pixel"),
    ],
)
def test_a_bad_sweep_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(dare.DareError, match=cause):
        dare.Sweep(*arguments)


def test_frames_are_selected_by_index_slice_or_flag_and_others_are_refused():
    sweep = dare.Sweep(FRAMES, POSES)
    for keep in ([2, 0], slice(0, None, 2), [True, False, True]):
        np.testing.assert_array_equal(sweep.select(keep).image_to_world, POSES[[0, 2]])
    for keep in ([], [3], [0.5], [True]):
        with pytest.raises(dare.DareError, match="Cannot select"):
            sweep.select(keep)


def test_a_path_serves_as_a_name(tmp_path):
    dare.reconstruct(dare.Sweep(FRAMES, POSES, name=Path("scan.mha"))).save(tmp_path / "a.dare")
    assert dare.load(tmp_path / "a.dare").snapshot.segment(0).name == "scan.mha"


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        (lambda: dare.Sweep(FRAMES, POSES, probe="linear"), "must be a dare.Probe"),
        (lambda: dare.reconstruct(FRAMES, POSES), r"dare.Sweep\(frames, image_to_world\)"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(slip, cause):
    with pytest.raises(dare.DareError, match=cause):
        slip()


@pytest.mark.parametrize("method", ["adaptive", "dare", "plus", "tensor"])
@pytest.mark.parametrize("filler", [0, np.nan, -7])
def test_the_third_column_is_ignored(method, filler):
    poses = POSES.copy()
    poses[:, :, 2] = filler
    assert (dare.reconstruct(dare.Sweep(FRAMES + 9, poses), method).reslice(poses[1]).image[1:3, 1:4] == 9).all()


def test_a_stream_that_ends_early_is_refused_and_leaves_no_trace():
    volume = dare.reconstruct([])
    with pytest.raises(dare.DareError, match="ends after 2 frames"):
        volume.add(dare.Sweep(FrameStream((3, 4, 5), lambda: iter([FRAMES[:2]])), POSES))
    assert len(volume.exam.snapshot) == 0


def test_the_probe_pose_is_rigid_at_the_face_and_moves_along_the_images_axes():
    image, face = pose((5, 6, 7), (10, 20, 30)) @ np.diag([1, 1.5, 1, 1]), (20, 3)
    rigid = probe_to_world(image, face)
    np.testing.assert_allclose(rigid[:3, :3] @ rigid[:3, :3].T, np.eye(3), atol=1e-12)
    np.testing.assert_allclose((rigid @ image_to_probe(image, face))[:, [0, 1, 3]], image[:, [0, 1, 3]], atol=1e-12)
    shifted = moved(image, face, (0, 0.6, 0), (15, 25, 35))
    np.testing.assert_allclose(to_world(shifted, [face]), to_world(image, [(20, 5)]))


def test_values_and_notes_follow_the_selected_frames():
    sweep = dare.Sweep(FRAMES, POSES, values={FORCE_N: [1, np.nan, 3], UNUSABLE: [0, 0, Unusable.FROZEN]}, notes=["a"])
    part = sweep.select([1, 2])
    np.testing.assert_array_equal(part.values[FORCE_N], [np.nan, 3])
    assert (part.usable.tolist(), part.notes) == ([True, False], ("a",))


@pytest.mark.parametrize("values", [{"a": [1, 2]}, {"a": [1, 2, np.inf]}, {"a": "abc"}, {1: [1, 2, 3]}, [1, 2, 3]])
def test_values_must_be_one_number_for_each_frame(values):
    with pytest.raises(dare.DareError, match="values"):
        dare.Sweep(FRAMES, POSES, values=values)


def test_a_recording_splits_at_a_long_pause_and_where_the_clock_goes_back():
    frames = np.arange(7, dtype=np.uint8).reshape(7, 1, 1)
    passes = dare.Sweep(frames, straight(7), [0, 2.9, 2.8, 6, 6.1, 1, 1.1]).split()
    assert [each.frames.ravel().tolist() for each in passes] == [[0, 1, 2], [3, 4], [5, 6]]
    assert len(dare.Sweep(frames, straight(7)).split()) == 1


def test_the_probe_stands_at_the_middle_of_its_face():
    sweep = dare.Sweep(FRAMES[:1], [[[0, 0.2, 0, 1], [0.5, 0, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]]])
    np.testing.assert_allclose(sweep.probe_to_world, [[[0, 1, 0, 1], [1, 0, 0, 3], [0, 0, -1, 3], [0, 0, 0, 1]]])
