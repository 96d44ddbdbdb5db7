"""What holds for every method."""

import threading

import numpy as np
import pytest

import dare
from dare.kernels.device import cuda_fault
from dare.methods import METHODS
from tests.scenes import flat, freehand, pose, straight

PLANE = pose((0.3, 0.2, 4), (5, 8, 3))
ANY_DIRECTION = {"adaptive": {}, "dare": {"max_normal_deg": 180, "max_inplane_deg": 90}}


def assert_same(first, second):
    assert first.covered.any()
    np.testing.assert_array_equal(first.image, second.image)
    np.testing.assert_array_equal(first.confidence, second.confidence)


@pytest.fixture
def sweeps():
    rng = np.random.default_rng(0)
    return [freehand(rng, 40, gap_mm=0.2), freehand(rng, 20, (40, 50), mask=np.tri(40, 50, 20))]


@pytest.mark.parametrize("method", METHODS)
def test_adding_in_any_batches_equals_building_at_once(method, briefly, sweeps):
    volume = dare.reconstruct([], method, **briefly)
    assert not volume.reslice(PLANE, (5, 5)).covered.any()
    for sweep in sweeps:
        for batch in np.split(np.arange(len(sweep)), [1, 13, 17, 18]):
            volume.add(sweep.select(batch), continues=batch[0] > 0)
    assert_same(volume.reslice(PLANE), dare.reconstruct(sweeps, method, **briefly).reslice(PLANE))


@pytest.mark.parametrize("method", METHODS)
def test_an_exam_keeps_its_method_and_opens_with_any_other(method, briefly, sweeps, tmp_path):
    built = dare.reconstruct(sweeps, "dare", radius_mm=0.25)
    built.save(tmp_path / "exam.dare")
    assert_same(dare.load(tmp_path / "exam.dare").reslice(PLANE), built.reslice(PLANE))
    fresh = dare.reconstruct(sweeps, method, **({"radius_mm": 0.25} if method == "dare" else briefly))
    assert_same(dare.load(tmp_path / "exam.dare", method=method, **briefly).reslice(PLANE), fresh.reslice(PLANE))


@pytest.mark.parametrize("method", METHODS)
def test_a_batch_equals_its_single_reslices(method, briefly, sweeps):
    volume = dare.reconstruct(sweeps, method, **briefly)
    poses = sweeps[0].image_to_world[5:12] @ pose((3, 1, 1), (2, 2, 2), 1)
    many = volume.reslice_many(poses, (33, 21))
    for index, plane in enumerate(poses):
        assert_same(volume.reslice(plane, (33, 21)), dare.View(many.image[index], many.confidence[index]))


@pytest.mark.parametrize("method", ["adaptive", "dare"])
def test_each_reslice_beside_add_sees_one_snapshot(method):
    sweep = freehand(np.random.default_rng(3), 40, gap_mm=0.2)
    batches = [sweep.select(part) for part in np.split(np.arange(40), 10)]
    stepwise, possible = dare.reconstruct([], method), set()
    for batch in batches:
        stepwise.add(batch, continues=True)
        possible.add(stepwise.reslice(PLANE).image.tobytes())
    volume, seen, done = dare.reconstruct(batches[0], method), set(), threading.Event()

    def look():
        while not done.is_set():
            seen.add(volume.reslice(PLANE).image.tobytes())

    lookers = [threading.Thread(target=look) for _ in range(3)]
    for looker in lookers:
        looker.start()
    for batch in batches[1:]:
        volume.add(batch, continues=True)
    done.set()
    for looker in lookers:
        looker.join()
    assert seen
    assert seen <= possible


def test_a_dropped_pass_is_as_if_never_added(sweeps):
    volume = dare.reconstruct([sweeps[0], flat(255, straight()), sweeps[1]])
    volume.drop_pass(1)
    assert_same(volume.reslice(PLANE), dare.reconstruct(sweeps).reslice(PLANE))


def test_changing_the_callers_arrays_later_changes_nothing(sweeps):
    volume = dare.reconstruct(sweeps)
    before = volume.reslice(PLANE)
    sweeps[0].frames[:], sweeps[0].image_to_world[:], sweeps[1].mask[:] = 0, 0, False
    assert_same(volume.reslice(PLANE), before)


def test_a_sweep_that_a_method_refuses_leaves_the_volume_as_it_was(sweeps):
    volume = dare.reconstruct(sweeps[0], "dare")
    with pytest.raises(dare.DareError, match="memory"):
        volume.add(flat(1, straight(3, 100, pixel_mm=200), (500, 500)))
    volume.add(sweeps[1])
    assert_same(volume.reslice(PLANE), dare.reconstruct(sweeps, "dare").reslice(PLANE))


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda v: v.reslice(np.full((4, 4), np.nan)), "NaN"),
        (lambda v: v.reslice(np.diag([1, 0, 1, 1])), "singular"),
        (lambda v: v.reslice(PLANE.T), "transposed"),
        (lambda v: v.reslice(np.eye(3)), r"shape \(4, 4\)"),
        (lambda v: v.reslice(PLANE, (10**6, 10**6)), "each side must be"),
        (lambda v: v.reslice(PLANE, (1.5, 2)), "whole numbers"),
        (lambda v: v.reslice(PLANE, radius=1), "no option 'radius'.*radius_mm"),
        (lambda v: v.reslice(PLANE, radius_mm=-1), "radius_mm must be"),
        (lambda v: v.reslice_many([PLANE] * 10**4, (8000, 8000)), "memory"),
        (lambda v: v.add("scan.mha"), "read_sweep"),
        (lambda v: v.drop_pass(7), "no pass 7"),
        (lambda _: dare.reconstruct("scan.mha"), "read_sweep"),
        (lambda _: dare.reconstruct([], method="magic"), "adaptive, dare"),
        (lambda _: dare.reconstruct([], device="tpu"), "auto, cpu, cuda"),
        (lambda _: dare.reconstruct([], "dare").reslice(PLANE, (2, 2), voxel_mm=1), "fixed once"),
    ],
)
def test_bad_requests_name_their_cause(act, cause):
    with pytest.raises(dare.DareError, match=cause):
        act(dare.reconstruct(flat(1, straight(2))))


def test_auto_takes_a_gpu_if_one_works_and_cuda_otherwise_says_what_to_install():
    assert dare.reconstruct([]).device == ("cpu" if cuda_fault() else "cuda")
    if cuda_fault():
        with pytest.raises(dare.DareError, match="pip install 'cupy-cuda13x"):
            dare.reconstruct([], device="cuda")


@pytest.mark.parametrize("method", ["adaptive", "dare"])
def test_every_device_grows_batches_and_agrees_with_the_cpu(device, method, sweeps):
    volume, poses = dare.reconstruct(sweeps[0], method, device), np.array([PLANE, pose((0, 0, 99)), pose((1, 1, 2))])
    volume.add(sweeps[1])
    expected = dare.reconstruct(sweeps, method, "cpu").reslice_many(poses)
    left = volume.reslice_many(poses, on_device=True)
    fetched = [array.get() if device == "cuda" else array for array in (left.image, left.confidence)]
    for view in (volume.reslice_many(poses), dare.View(*fetched)):
        assert abs(view.image.astype(int) - expected.image).max() <= 1
        np.testing.assert_allclose(view.confidence, expected.confidence, atol=1e-3)


@pytest.mark.parametrize("method", ["adaptive", "dare"])
def test_an_exam_larger_than_the_gpus_allowance_gives_the_same_images(device, method, monkeypatch):
    sweep, plane = freehand(np.random.default_rng(0), 300, gap_mm=0.2), pose((5, 0, 58), (0, 88, 0))
    expected = dare.reconstruct(sweep, method, "cpu").reslice(plane, (48, 280), **ANY_DIRECTION[method])
    if device == "cuda":
        monkeypatch.setattr("dare.kernels.cuda._free_bytes", lambda: 500_000)
    view = dare.reconstruct(sweep, method, device).reslice(plane, (48, 280), **ANY_DIRECTION[method])
    assert expected.covered.mean() > 0.8
    assert abs(view.image.astype(int) - expected.image).max() <= 1
