"""Away from the recorded path: skin, shadows, bone and doubt."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, label, map_coordinates

import dare
from benchmarks.workload import planes_near, poses_at
from dare.evaluation.metrics import anatomy, filled, ncc, sharpness
from dare.geometry import moved, pixel_size_mm
from dare.simulation import LIMB_LINEAR, LIVER_CURVED, LIVER_LINEAR, limb
from tests.methods import fidelity, off_path
from tests.scenes import flat, freehand, pose, scanned, straight, world_points


@pytest.fixture(scope="module", params=["leg", "leg2"])
def leg(request, data):
    return request.param, *fidelity.leg(data, request.param)


@pytest.fixture(scope="module")
def whole_leg(data):
    passes, _ = fidelity.leg(data)
    return passes[1], dare.reconstruct(passes)


def speckle(seed=0):
    """A fixed field of fine texture, as a function of world points."""
    block = gaussian_filter(np.random.default_rng(seed).normal(size=(64, 64, 64)), 0.7, mode="wrap")
    return lambda points: (
        1 + 0.2 / block.std() * map_coordinates(block, 4 * np.moveaxis(points, -1, 0), order=1, mode="grid-wrap")
    )


def test_a_whole_pass_is_predicted_from_the_other_two(leg):
    name, passes, held_out = leg
    volume, mean = dare.reconstruct(passes[::2]), np.concatenate([each.frames for each in passes[::2]]).mean(axis=0)
    scores = []
    for at, truth in zip(passes[1].image_to_world[held_out], passes[1].frames[held_out], strict=True):
        view = volume.reslice(at)
        whole = filled(view.image, view.covered, mean)
        found = ncc(whole, truth), anatomy(whole, truth, mean, pixel_size_mm(at))
        scores.append((*found, sharpness(view.image, truth, view.covered)))
    assert (np.median(scores, axis=0) >= {"leg": (0.79, 0.29, 0.78), "leg2": (0.815, 0.41, 0.78)}[name]).all()
    assert np.median(scores, axis=0)[2] <= 1.05


def test_the_fibula_stays_where_it_was_recorded(leg, data):
    name, passes, held_out = leg
    shifts = off_path.bone_shifts_mm(passes, 1, held_out, off_path.fibula(data, name))
    # Passes disagree among themselves on where the bone is, which no correction may add to.
    shifts["predicts another pass"] -= shifts.pop("predicts it with no correction")
    assert max(map(abs, shifts.values())) <= 0.5, shifts


def test_bone_5_mm_deep_stays():
    passes, surface = off_path.shallow_bone()
    assert dare.reconstruct(passes).model.tissue.softness == 1
    shifts = off_path.bone_shifts_mm(passes, 2, [10, 15, 20], surface)
    assert max(map(abs, shifts.values())) <= 0.5, shifts


@pytest.mark.parametrize("transducer", [LIVER_LINEAR, LIVER_CURVED], ids=["linear", "curved"])
def test_a_rib_shadow_from_another_direction_is_no_lesion(transducer):
    falsely_dark, trusted, vessels = off_path.under_ribs(transducer)
    assert falsely_dark < 0.005
    assert trusted > 0.5
    assert vessels < 0.35


@pytest.mark.parametrize("pressure", [True, False])
def test_softness_is_found_where_passes_overlap_and_nowhere_else(pressure):
    _, passes = off_path.passes_over(limb(), LIMB_LINEAR, [(0, -12), (0, 12)], pressure=pressure)
    assert dare.reconstruct(passes).model.tissue.softness == pressure


def test_the_skin_stays_under_a_rocked_face(whole_leg):
    sweep, volume = whole_leg
    for index in (30, 60, 80):
        rocked = moved(sweep.image_to_world[index], sweep.probe.face_px, turn_deg=(0, 0, 10))
        images = [sweep.frames[index], *(volume.reslice(rocked, follow_tissue=on).image for on in (True, False))]
        recorded, follows, rigid = (gaussian_filter(1.0 * image, 6)[:130] for image in images)
        assert ncc(follows, recorded) > max(0.85, ncc(rigid, recorded) + 0.1)


@pytest.mark.parametrize("offset_mm", [-15, 20])
def test_a_probe_in_the_air_or_in_the_bone_is_not_trusted(whole_leg, offset_mm):
    sweep, volume = whole_leg
    view = volume.reslice(moved(sweep.image_to_world[60], sweep.probe.face_px, (0, offset_mm, 0)))
    assert view.covered.mean() > 0.3
    assert (view.confidence > 0.5).mean() < 0.02
    assert offset_mm > 0 or not view.image[:70, 150:-150].any()


def test_a_plain_cut_shows_no_second_skin_above_the_first(whole_leg):
    sweep, volume = whole_leg
    taller = sweep.image_to_world[70] @ pose((0, -150, 3), pixel_mm=1)
    assert volume.reslice(taller, (500, 475), follow_tissue=False).covered[:125, 100:300].mean() > 0.1
    view = volume.reslice(taller, (500, 475))
    assert not view.covered[:125, 100:300].any()
    assert view.covered[160:, 100:300].all()


def test_a_crop_is_not_read_as_pressure(whole_leg):
    sweep, volume = whole_leg
    crop = sweep.image_to_world[60] @ pose((25, 40, 0), pixel_mm=1)
    for probe in (None, dare.Probe(face_px=(237 - 25, -40))):
        np.testing.assert_array_equal(
            volume.reslice(crop, (300, 400), probe=probe).image, sweep.frames[60, 40:340, 25:425]
        )


def test_a_crop_with_its_probe_is_that_part_of_the_preview(whole_leg):
    sweep, volume = whole_leg
    pressed = moved(sweep.image_to_world[60], sweep.probe.face_px, (1, 2, 0.2))
    crop = volume.reslice(
        pressed @ pose((24, 40, 0), pixel_mm=1), (300, 400), probe=dare.Probe(face_px=(237 - 24, -40))
    )
    assert ncc(crop.image, volume.reslice(pressed).image[40:340, 24:424]) > 0.99


def test_an_upward_probe_gives_the_same_picture_upside_down(data):
    passes, held_out = fidelity.leg(data, "leg2")
    flip = np.array([[1, 0, 0, 0], [0, -1, 0, 404], [0, 0, 1, 0], [0, 0, 0, 1]])
    probe = dare.Probe(face_px=(237, 404), upward=True)
    flipped = [dare.Sweep(each.frames[:, ::-1], each.image_to_world @ flip, probe=probe) for each in passes[::2]]
    at, usual = passes[1].image_to_world[held_out[4]], dare.reconstruct(passes[::2])
    expected = usual.reslice(at)
    for view in dare.reconstruct(flipped).reslice(at @ flip), usual.reslice(at @ flip, probe=probe):
        assert ncc(view.image[::-1], expected.image) > 0.97
        assert abs(view.confidence[::-1] - expected.confidence).mean() < 0.02


@pytest.mark.parametrize("waves", [np.diag([1.05, 0.45, 0.7]), [[0.8, 0.3, 0.5], [0.1, 0.4, 0.2], [0.4, -0.3, 0.5]]])
def test_a_rigid_smooth_scene_comes_out_undeformed(waves):
    def field(points):
        return 128 + 35 * np.sin(points @ np.transpose(waves)).sum(axis=-1)

    shape = (160, 160)
    poses = poses_at(np.linspace(0, 1, 400), shape, 0.25)
    volume, errors = dare.reconstruct(scanned(field, poses, shape)), []
    for plane in planes_near(poses, 10, shape=shape):
        view = volume.reslice(plane)
        errors.append(abs(view.image - field(world_points(plane, shape)))[view.covered].mean())
    assert np.median(errors) < 0.7


def test_depth_gain_shadow_and_enhancement_follow_the_asked_beam(device):
    shape, texture = (200, 200), speckle()

    def picture(at):
        """Two rods along z, of which the left one casts a shadow and the right one, of fluid, enhances."""
        points = world_points(at, shape)
        rods = [np.hypot(points[..., 0] - x, points[..., 1] - 12) < 2.5 for x in (-8, 8)]
        sound = np.where(rods[0].cumsum(axis=0) > 0, 0.25, 1) * np.where(rods[1].cumsum(axis=0) > 0, 1.45, 1)
        gain = np.linspace(150, 70, shape[0])[:, None]
        return np.clip(gain * sound * texture(points) * np.where(rods[1], 0.1, 1), 0, 255).astype(np.uint8)

    poses = np.array([pose((0, 0, 0.4 * step), (0, 0, 15), about_px=(99.5, 0)) for step in range(12)])
    volume = dare.reconstruct(dare.Sweep([picture(at) for at in poses], poses), device=device)
    asked = pose((0, 3, 2.2), about_px=(99.5, 0))
    truth = gaussian_filter(1.0 * picture(asked), 4)

    def errors(**options):
        image = gaussian_filter(1.0 * volume.reslice(asked, **options).image, 4)
        places = [(140, 60), (140, 33), (130, 140), (130, 114), (20, 100)]  # New and old shadow, the same, plain.
        return np.array([abs(image[place] / truth[place] - 1) for place in places])

    assert (errors() < (0.6, 0.2, 0.15, 0.15, 0.015)).all(), errors()
    assert (errors(follow_beam=False) > (1, 0.5, 0.2, 0.2, 0.015)).all(), errors(follow_beam=False)


def test_depths_at_which_no_beam_finds_tissue_stay_dark(data):
    config = data / "plus" / "PlusDeviceSet_SpinePhantomFreehandReconstructionOnly.xml"
    sweep = dare.read_sweep(data / "plus" / "SpinePhantomFreehand.igs.mha", config=config)
    rocked = moved(sweep.image_to_world[10], sweep.probe.face_px, turn_deg=(0, 0, 15))
    assert gaussian_filter(dare.reconstruct(sweep).reslice(rocked).image[400:], 10).max() < 25


def test_where_passes_disagree_one_shows_and_is_doubted(device):
    def with_vessel(x_mm):
        return lambda p: 130 * speckle()(p) * np.where(np.hypot(p[..., 0] - x_mm, p[..., 1] - 10) < 2, 0.1, 1)

    shape, poses = (100, 150), straight(30, 0.4)
    passes = [scanned(with_vessel(x_mm), poses, shape) for x_mm in (10, 10, 20)]
    view = dare.reconstruct(passes, device=device).reslice(pose((0, 0, 6.2), (2, 0, 0)))
    smooth = gaussian_filter(1.0 * view.image, 3)[5:-5, 5:-5]
    assert label(smooth < 100)[1] == 1
    assert view.image[45:55, 95:105].mean() < 25
    assert max(view.confidence[50, 50], view.confidence[50, 100]) < 0.5
    assert view.confidence[85, 75] > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_no_other_pass_flashes_through_where_a_path_doubles_back(seed):
    rng = np.random.default_rng(seed)
    steps = np.repeat(rng.uniform(0.1, 0.5, 9) * np.tile([1, -0.6, 1], 3), rng.integers(15, 40, 9))
    path = np.array([pose(rng.normal((0, 0, z), 0.03), rng.normal(0, 0.2, 3)) for z in np.cumsum(steps)])
    other = np.array([pose((5, 4, z), (0, 0, 15), about_px=(40, 32)) for z in np.arange(-20, 80, 0.5)])
    volume = dare.reconstruct([flat(200, other, (80, 90)), flat(60, path)])
    first, last = path[0, 2, 3] + 2, path[-1, 2, 3] - 2
    images = volume.reslice_many([pose((0, 0, z)) for z in np.arange(first, last, 0.05)]).image
    assert images[:, 20:28, 28:36].max() <= 62


def test_a_preview_keeps_the_fan_and_a_recorded_pose_gives_its_frame(device):
    rows, columns = np.indices((48, 64))
    fan = (abs(np.arctan2(columns - 31.5, rows + 20)) < 0.45) & (np.hypot(columns - 31.5, rows + 20) > 22)
    sweep = freehand(np.random.default_rng(0), mask=fan, probe=dare.Probe(face_px=(31.5, 2), apex_px=(31.5, -20)))
    volume = dare.reconstruct(sweep, device=device)
    np.testing.assert_array_equal(volume.preview(sweep.probe_to_world[9]).image, sweep.frames[9] * fan)
    view = volume.preview(sweep.probe_to_world[9] @ pose((1, 0.5, 0.1), (0, 0, 6), 1))
    assert view.covered[fan].mean() > 0.7
    assert not view.covered[~fan].any()
    assert not view.image[~fan].any()
    with pytest.raises(dare.DareError, match="must be rigid"):
        volume.preview(sweep.image_to_world[9])
