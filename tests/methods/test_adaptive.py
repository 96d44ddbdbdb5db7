import numpy as np
import pytest

import dare
from dare.evaluation.metrics import ncc
from dare.geometry import moved
from dare.methods.adaptive.revisits import REPLACED
from tests.methods import adaptive_oracle
from tests.scenes import flat, freehand, pose, rigid_move, scanned, straight, texture, world_points

FACE = (31.5, 0)


@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_its_plain_twin(device, seed):
    rng = np.random.default_rng(seed)
    sweeps = [
        freehand(rng, 25, tuple(rng.integers(20, 60, 2)), rng.choice([0.05, 0.3, 2]), rng.choice([0.1, 3]))
        for _ in range(rng.integers(1, 4))
    ]
    options = {"k_beam": rng.uniform(0, 20), "k_normal": rng.uniform(0, 5)}
    volume = dare.reconstruct(sweeps, device=device, **options, **adaptive_oracle.UNCORRECTED)
    for spread_deg in (3, 15, 90):
        plane, shape = pose((2, 2, 0.7), rng.normal(0, spread_deg, 3), 0.17, (15, 15)), tuple(rng.integers(30, 70, 2))
        view, (image, covered) = volume.reslice(plane, shape), adaptive_oracle.reslice(sweeps, plane, shape, **options)
        assert covered.any()
        assert (view.covered != covered).sum() <= 1
        assert (abs(view.image - image) > 0.6).sum() <= 2
        assert (view.confidence <= 1).all()


@pytest.mark.parametrize(("gap_mm", "wobble_deg"), [(0.3, 0), (0.3, 3), (0.02, 0.02), (3, 1)])
def test_reslicing_at_a_recorded_pose_returns_that_frame(device, gap_mm, wobble_deg):
    rng = np.random.default_rng(1)
    sweep = freehand(rng, gap_mm=gap_mm, wobble_deg=wobble_deg)
    skew = np.array([[1.1, 0.06, 0, 0], [0, 0.9, 0, 0], [0, 0, 0, 0], [0, 0, 0, 1]])
    sweep = dare.Sweep(sweep.frames, rigid_move(rng) @ sweep.image_to_world @ skew)
    views = dare.reconstruct(sweep, device=device).reslice_many(sweep.image_to_world)
    assert abs(views.image.astype(int) - sweep.frames).max() <= 1
    assert views.confidence.min() > 0.99


def test_a_probe_that_only_slides_in_its_plane_gives_its_frames_and_has_a_thickness():
    frames, poses = texture(np.random.default_rng(0), 20), np.array([pose((0.7 * i, 0, 0)) for i in range(20)])
    volume = dare.reconstruct(dare.Sweep(frames, poses))
    np.testing.assert_array_equal(volume.reslice(poses[7]).image, frames[7])
    assert volume.reslice(pose((0.1, 0, 0.1)), (48, 125)).covered.all()


@pytest.mark.parametrize("seed", range(4))
def test_a_rigid_move_of_everything_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    probe = dare.Probe(face_px=FACE, apex_px=(31.5, -40)) if seed % 2 else None
    sweep, move, plane = freehand(rng, probe=probe), rigid_move(rng), pose((1, 0, 4), rng.normal(0, 10, 3))
    here = dare.reconstruct(sweep).reslice(plane)
    there = dare.reconstruct(dare.Sweep(sweep.frames, move @ sweep.image_to_world, probe=probe)).reslice(move @ plane)
    assert here.covered.mean() > 0.5
    assert abs(here.image.astype(int) - there.image).max() <= 1
    np.testing.assert_allclose(here.confidence, there.confidence, atol=1e-3)


@pytest.mark.parametrize("turn_deg", [45, 90, 180])
def test_turning_about_the_beam_still_gives_the_picture(device, turn_deg):
    def field(points):
        return 128 + 30 * np.sin(points * (0.9, 0.7, 0.8)).sum(axis=-1)

    poses = straight(70, 0.25)
    plane = moved(poses[35], FACE, turn_deg=(0, turn_deg, 0))
    view = dare.reconstruct(scanned(field, poses), device=device).reslice(plane)
    assert view.confidence.min() > 0.5
    assert abs(view.image - field(world_points(plane, (48, 64)))).max() < 3


def test_each_direction_keeps_its_own_appearance(device):
    def from_side(turn_deg):
        return np.array([pose((0, 0, 0.4 * i), (0, 0, turn_deg), about_px=(32, 24)) for i in range(30)])

    volume = dare.reconstruct([flat(50, from_side(-10)), flat(200, from_side(10))], device=device)

    def centre(turn_deg):
        view = volume.reslice(pose((0, 0, 6.1), (0, 0, turn_deg), about_px=(32, 24)))
        return int(view.image[24, 32]), view.confidence[24, 32]

    assert [centre(turn)[0] for turn in (-30, -8, 8, 30)] == [50, 50, 200, 200]
    assert centre(10)[1] > 0.95 > 0.5 > centre(40)[1] > 0.05 > centre(180)[1] > 0
    assert abs(np.diff([centre(turn)[0] for turn in np.arange(-10, 10, 0.02)])).max() <= 6


def test_a_curved_probe_is_compared_by_its_beam_at_each_pixel(device):
    # Two probes side by side. The asked one stands at the first, but is rocked to lie like the second.
    probe, shape = dare.Probe(face_px=(100, 0), apex_px=(100, -50)), (150, 201)

    def standing(x_mm, turn_deg):
        return np.array([pose((x_mm, 0, 0.5 * i), (0, 0, turn_deg), 0.4, (100, -50)) for i in range(20)])

    passes = [flat(50, standing(0, 0), shape, probe=probe), flat(200, standing(25, 15), shape, probe=probe)]
    view = dare.reconstruct(passes, device=device).reslice(standing(0, 15)[10] @ pose((0, 0, 0.3), pixel_mm=1))
    assert (view.image[60:90, 100:140] == 50).all()
    assert view.confidence[60:90, 100:140].min() > 0.9


def test_nothing_appears_beyond_the_sweep_or_across_a_dropout(device):
    poses = np.concatenate([straight(10), pose((0, 0, 20), pixel_mm=1) @ straight(10)])
    volume = dare.reconstruct([flat(99, poses), flat(99, pose((0, 0, 27), pixel_mm=1) @ straight(3))], device=device)
    covered = {z: volume.reslice(pose((0, 0, z))).covered.any() for z in (-0.3, 2.2, 10, 14.9, 22.2, 25.5, 28.3)}
    assert [z for z in covered if covered[z]] == [2.2, 22.2]
    wider = volume.reslice(pose((-2, -2, 2.2)), (70, 90))
    np.testing.assert_array_equal(wider.image, np.pad(np.full((48, 64), 99), ((10, 12), (10, 16))))


@pytest.mark.parametrize("seed", range(4))
def test_masked_pixels_never_show(device, seed):
    rng = np.random.default_rng(seed)
    rows, columns = np.indices((48, 64))
    mask = [
        np.hypot(rows - 20, columns - 30) < 25,
        (rows > 5) & (columns < 50),
        rng.random((48, 64)) > 0.2,
        rows > columns,
    ][seed]
    sweep = dare.Sweep(
        np.tile(np.where(mask, 100, 255).astype(np.uint8), (30, 1, 1)), freehand(rng).image_to_world, mask=mask
    )
    volume = dare.reconstruct(sweep, device=device)
    view = volume.reslice(pose((0, 0, 4), rng.normal(0, 15, 3), 0.07), (150, 190))
    assert view.covered.any()
    np.testing.assert_array_equal(view.image, 100 * view.covered)
    single = dare.reconstruct(sweep.select([0]), device=device).reslice(sweep.image_to_world[0])
    np.testing.assert_array_equal(single.covered, mask)


@pytest.mark.parametrize("gap_mm", [0.01, 0.2, 1.5, 4.5])
def test_any_frame_spacing_leaves_no_hole(gap_mm):
    volume = dare.reconstruct(flat(77, straight(int(9 / gap_mm) + 2, gap_mm)))
    assert (volume.reslice(pose((3, 0, 8.5), (0, 80, 0)), (40, 40)).image == 77).all()


def test_the_edge_of_a_pass_leaves_no_seam_on_another():
    passes = [flat(60, straight(40), (100, 200)), flat(160, pose((15, 0, 0), pixel_mm=1) @ straight(40), (100, 200))]
    row = dare.reconstruct(passes).reslice(pose((7.5, 0, 10.2)), (100, 200)).image[50].astype(int)
    assert (row[0], row[-1]) == (60, 160)
    assert abs(np.diff(row)).max() <= 12


@pytest.mark.parametrize("dropped", [0, 1, 2])
def test_a_dropped_pass_does_not_age_the_others(dropped):
    passes = [flat(grey, straight()) for grey in (40, 120, 200)]
    volume = dare.reconstruct(passes, k_newer=0.2)
    volume.drop_pass(dropped)
    never_had = dare.reconstruct(passes[:dropped] + passes[dropped + 1 :], k_newer=0.2)
    np.testing.assert_array_equal(*(each.reslice(pose((0, 0, 5.2))).image for each in (volume, never_had)))


def test_newer_frames_can_outweigh_older_ones_from_a_better_direction():
    turned = np.array([pose((6, 5, 0.5 * i), (0, 0, 15), about_px=(32, 24)) for i in range(20)])
    volume = dare.reconstruct([flat(50, straight()), flat(200, turned)])
    assert [volume.reslice(pose((0, 0, 5.2)), k_newer=k).image[24, 32] for k in (0, 10)] == [50, 200]


def test_a_wider_radius_averages_more_frames():
    frames = texture(np.random.default_rng(0), 80)
    volume, plane = dare.reconstruct(dare.Sweep(frames, straight(80, 0.2))), pose((0, 0, 8.1))
    assert volume.reslice(plane, radius_mm=2).image.std() < 0.6 * volume.reslice(plane).image.std()
    assert ncc(volume.reslice(plane, radius_mm=2).image, frames[36:46].mean(axis=0)) > 0.9


@pytest.mark.parametrize("shape", [(20, 30), (45, 61), (60, 90)])
def test_another_shape_at_a_recorded_pose_is_a_crop_of_that_frame(shape):
    sweep = freehand(np.random.default_rng(0))
    image = dare.reconstruct(sweep).reslice(sweep.image_to_world[9], shape).image
    np.testing.assert_array_equal(image[:48, :64], sweep.frames[9, : shape[0], : shape[1]])


@pytest.mark.parametrize("zoom", [0.3, 1, 2.5])
@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (7, 3), (9, 9), (33, 17)])
def test_small_frames_and_any_zoom_are_sampled_as_the_plain_twin_does(device, shape, zoom):
    sweep = freehand(np.random.default_rng(0), 8, shape, wobble_deg=0.5)
    plane = pose((-0.2, -0.2, 1), (1, 2, 3), 0.2 * zoom)
    image, _ = adaptive_oracle.reslice([sweep], plane, (37, 41))
    volume = dare.reconstruct(sweep, device=device, **adaptive_oracle.UNCORRECTED)
    assert abs(volume.reslice(plane, (37, 41)).image - image).max() < 0.6


def revisits(rng):
    """Paths that pass the same views again and again."""
    line = straight(100, 0.25)

    def shaken(poses, mm, deg):
        return np.array([pose(rng.normal(0, mm, 3), rng.normal(0, deg, 3), 1) @ each for each in poses])

    return {
        "the same pass ten times": [line] * 10,
        "nearly the same pass": [shaken(line, 0.1, 0.2) for _ in range(10)],
        "parts of the same pass": [line]
        + [shaken(line[start : start + 30], 0.1, 0.2) for start in rng.integers(0, 70, 30)],
        "to and fro": [np.concatenate([line, line[::-1]] * 5)],
        "lingering": [np.concatenate([line[:50], shaken([line[50]] * 900, 0.1, 0.2), line[50:]])],
    }


@pytest.mark.parametrize("path", revisits(np.random.default_rng(0)))
@pytest.mark.parametrize("seed", range(3))
def test_a_probe_that_returns_or_lingers_adds_little_work_and_opens_no_hole(path, seed):
    def field(points):
        return 128 + 30 * np.sin(0.5 * points).sum(axis=-1)

    sweeps = [scanned(field, poses) for poses in revisits(np.random.default_rng(seed))[path]]
    volume = dare.reconstruct(sweeps, follow_tissue=False)
    assert (volume.model._tables.revisits != REPLACED).sum() < 260
    for plane in (pose((x, 1, 23), (0, 90, 0), 0.05) for x in (1, 6, 11.5)):
        view = volume.reslice(plane, (150, 430))
        assert view.covered.all()
        assert abs(view.image - field(world_points(plane, (150, 430)))).max() < 8
    if path not in ("the same pass ten times", "to and fro"):
        np.testing.assert_array_equal(volume.reslice(sweeps[0].image_to_world[60]).image, sweeps[0].frames[60])


def test_retiring_does_not_depend_on_batching_and_keeps_the_newest():
    passes = [flat(20 * number + 20, straight(100, 0.25)) for number in range(6)]
    grown, plane = dare.reconstruct([]), pose((1, 0, 12), (5, 5, 0))
    for sweep in passes:
        for batch in np.split(np.arange(100), [7, 50]):
            grown.add(sweep.select(batch), continues=batch[0] > 0)
    view = dare.reconstruct(passes).reslice(plane)
    np.testing.assert_array_equal(grown.reslice(plane).image, view.image)
    assert view.image[view.covered].min() > 100
