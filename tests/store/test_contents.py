"""Values, unusable frames, late frames, corrections, the cache, and memory."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest

import dare
from dare.methods import METHODS
from dare.store.exam import Exam
from dare.store.origins import Origin
from dare.sweep import FORCE_N, LOSSY, UNUSABLE, Unusable
from tests.scenes import flat, freehand, pose, rigid_move, straight


def test_values_and_unusable_frames_are_kept_and_methods_see_only_the_usable(tmp_path):
    marks = {UNUSABLE: [0, Unusable.FROZEN, 0], FORCE_N: [1, 2, np.nan]}
    volume = dare.reconstruct([flat(1, straight(2)), flat(2, straight(3), values=marks, notes=["assumed"])])
    volume.exam.set_values(volume.snapshot.stored_as[:1], {UNUSABLE: [Unusable.OFF_SKIN]})
    volume.save(tmp_path / "exam.dare")
    loaded = dare.load(tmp_path / "exam.dare")
    np.testing.assert_array_equal(loaded.snapshot.values[FORCE_N], [np.nan, 1, np.nan])
    assert [sweep.usable.tolist() for sweep in loaded.sweeps] == [[False, True], [True, False, True]]
    assert (list(loaded.sweeps[0].values), loaded.sweeps[1].notes) == ([UNUSABLE], ("assumed",))
    np.testing.assert_array_equal(loaded.sweeps[1].values[FORCE_N], marks[FORCE_N])


def site_frame(number, lossy=False):
    """The site made 4 passes of 6 frames, and changed its depth for two frames of each."""
    shape = (5, 4) if number % 6 in (2, 3) else (3, 4)
    sweep = flat(number + 100 * lossy, [pose((0, 0, number))], shape, values={LOSSY: [lossy]})
    return sweep, Origin(source="site", pass_number=number // 6, number=number)


def greys(exam):
    return [int(exam.snapshot.frame(index)[0, 0]) for index in range(len(exam.snapshot))]


@pytest.mark.parametrize("seed", range(8))
def test_frames_in_any_order_with_repeats_and_restarts_give_the_sites_exam(seed, tmp_path):
    rng, path = np.random.default_rng(seed), tmp_path / "exam.dare"
    arrivals = [(number, lossy) for number in range(24) for lossy in (2, 1, number < 4)]
    with Exam.record(path) as exam:
        exam.append(flat(77, straight(1)))
    for part in np.array_split(rng.permutation(arrivals), 3):
        with Exam.record(path, append=True) as exam:
            for number, lossy in part.tolist():
                wanted = exam.received("site").get(number, 3) > lossy
                assert exam.receive(*site_frame(number, lossy)) == wanted
                exam.settle(now=rng.random() < 0.2)
    for each in (exam, Exam.open(path)):
        assert greys(each) == [77, 100, 101, 102, 103, *range(4, 24)]
        assert each.snapshot.pass_of.tolist() == [0, *(1 + number // 6 for number in range(24))]
        assert (np.diff(each.snapshot.segment_of) >= 0).all()
        assert each.received("site") == {number: number < 4 for number in range(24)}


def test_late_frames_are_placed_together_while_new_ones_only_extend_the_exam(monkeypatch):
    monkeypatch.setattr("dare.store.exam._SETTLE_EVERY_S", 1e9)
    exam = Exam()
    exam.receive(*site_frame(12))
    first = exam.snapshot
    for number in range(11):
        exam.receive(*site_frame(number))
        exam.receive(*site_frame(13 + number))
    assert exam.snapshot.extends(first) and greys(exam) == list(range(12, 24))
    monkeypatch.setattr("dare.store.exam._SETTLE_EVERY_S", -1)
    assert exam.settle() and not exam.settle()
    assert greys(exam) == [*range(11), *range(12, 24)]


def test_after_starting_afresh_late_frames_stay_out_and_new_ones_start_a_pass(tmp_path):
    with Exam.record(tmp_path / "exam.dare") as exam:
        for number in (0, 2):
            exam.receive(*site_frame(number))
        exam.start_afresh()
        for number in (5, 1, 4, 6):
            exam.receive(*site_frame(number))
    assert (greys(exam), exam.snapshot.pass_of.tolist()) == ([4, 5, 6], [1, 1, 2])
    assert greys(Exam.open(tmp_path / "exam.dare")) == [0, 1, 2, 4, 5, 6]


def test_a_move_corrects_earlier_frames_and_late_ones_among_them_but_no_recorded_pose(tmp_path):
    first, second = (rigid_move(np.random.default_rng(seed)) for seed in (0, 1))
    with Exam.record(tmp_path / "exam.dare") as exam:
        for number in (1, 2):
            exam.receive(*site_frame(number))
        exam.move(first, stop=int(exam.snapshot.stored_as[1]))
        exam.move(second)
        for number in (3, 0):
            exam.receive(*site_frame(number))
    exam.save(tmp_path / "copy.dare", {})
    recorded = straight(4, 1)
    for each in (exam, Exam.open(tmp_path / "exam.dare"), Exam.open(tmp_path / "copy.dare")):
        np.testing.assert_array_equal(each.snapshot.as_recorded.image_to_world, recorded)
        expected = np.array([second @ first, second @ first, second, np.eye(4)]) @ recorded
        np.testing.assert_allclose(each.snapshot.image_to_world, expected, atol=1e-9)


def test_weights_are_cached_for_the_very_frames_that_they_came_from(tmp_path):
    exam, weights = Exam(), {"w": np.arange(6, dtype=">f4").reshape(2, 3).T, "steps": np.array(7)}
    exam.append(flat(3, straight(2), mask=np.tri(48, 64)))
    exam.snapshot.derived.put("net", exam.snapshot.fingerprint(), weights)
    exam.save(tmp_path / "exam.dare", {})
    loaded = Exam.open(tmp_path / "exam.dare")
    np.testing.assert_equal(loaded.snapshot.derived.get("net", loaded.snapshot.fingerprint()), weights)
    (tmp_path / "damaged.dare").write_bytes((tmp_path / "exam.dare").read_bytes()[:-1] + b"?")
    assert Exam.open(tmp_path / "damaged.dare").snapshot.derived.get("net", loaded.snapshot.fingerprint()) is None
    loaded.append(flat(3, straight(1)))
    assert loaded.snapshot.derived.get("net", loaded.snapshot.fingerprint()) is None


@pytest.mark.parametrize("method", [name for name in METHODS if name != "neural"])
def test_frames_are_freed_at_once_with_their_pass_or_their_volume(method):
    rng = np.random.default_rng(0)
    dare.reconstruct(freehand(rng, 3), method, "cpu").reslice(pose())  # The compiler's own cycles hold its callers.
    volume = dare.reconstruct([freehand(rng, 3), freehand(rng, 3)], method, "cpu")
    gc.disable()
    try:
        volume.reslice(pose())
        first, second = (weakref.ref(volume.snapshot.frame(index).base) for index in (0, 3))
        earlier, held = volume.snapshot, volume.snapshot.store.nbytes
        volume.drop_pass(0)
        assert volume.snapshot.store.nbytes == held / 2 and earlier.frame(0).base is first()
        del earlier
        assert first() is None and second() is not None
        del volume
        assert second() is None
    finally:
        gc.enable()


def test_masks_take_little_memory_even_if_each_pass_has_its_own():
    exam, frame = Exam(), np.zeros((1, 300, 400), np.uint8)
    tracemalloc.start()
    for index in range(200):
        exam.append(dare.Sweep(frame, straight(1), mask=np.tri(300, 400, index, dtype=bool)))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1.15 * exam.snapshot.store.nbytes
    np.testing.assert_array_equal(exam.snapshot.segment(7).mask, np.tri(300, 400, 7))
