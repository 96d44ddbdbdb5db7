import numpy as np
import pytest
import vtk
from vtk.util.numpy_support import vtk_to_numpy

import dare
from dare.probe import Plane
from dare.simulation import CURVED, LIMB_LINEAR, LINEAR, Hand, Scanner, Tissue, limb, scan, simulate
from dare.skin.tree import boxes_around, distances_mm, morton_order
from tests.skin.scenes import (
    IMAGE_TO_PROBE,
    SHAPE,
    at,
    face_distances_mm,
    flat_sweep,
    simulated_errors,
    skin_of,
    touching_sweep,
    trusted_share,
)


@pytest.fixture(scope="module", params=["leg", "leg2"])
def passes(request, data):
    return [dare.read_sweep(data / request.param / f"pass{index}") for index in range(3)]


@pytest.fixture(scope="module")
def pressed():
    return simulate(frames=400, truth_frames=30, tissue=Tissue(pressure=True), force=True)


@pytest.mark.parametrize("transducer", [LINEAR, CURVED], ids=["linear", "curved"])
def test_the_phantoms_surface_is_found_though_the_face_is_always_inside_it(transducer):
    off_mm, off_deg, _ = simulated_errors(simulate(frames=300, truth_frames=30, transducer=transducer))
    assert off_mm.max() < 0.5 and off_deg.max() < 5


def test_force_gives_the_resting_surface_of_soft_gelatin_and_predicts_another_sweeps_force(pressed):
    off_mm, off_deg, force_ratio = simulated_errors(pressed)
    assert off_mm.max() < 0.5 and off_deg.max() < 5
    assert np.abs(force_ratio - 1).max() < 0.15


def test_stiffness_is_fitted_place_by_place():
    along_mm = np.linspace(-50, 50, 600)
    depth_mm = 3 + 2 * np.sin(along_mm * 1.3)
    poses = [at(0, y, z) for y, z in zip(depth_mm, along_mm, strict=True)]
    skin = skin_of(touching_sweep(poses, np.where(along_mm < 0, 0.4, 1.5) * depth_mm))
    assert skin.fitted_to_force
    for z, stiffness in ((-30, 0.4), (30, 1.5)):
        contact = skin.contact(at(0, 4, z))
        assert contact.depth_mm == pytest.approx(4, abs=0.3)
        assert contact.force_n == pytest.approx([0, -4 * stiffness, 0], abs=0.3 * stiffness)


def test_a_steady_force_is_given_back_at_the_recorded_depth():
    skin = skin_of(touching_sweep([at(0, 0, z) for z in range(-30, 30)], np.full(60, 3.0)))
    assert skin.contact(at()).force_n == pytest.approx([0, -3, 0], abs=0.15)


def test_two_passes_of_a_leg_give_the_skin_under_the_third(passes):
    apart_mm = [face_distances_mm(passes, left_out) for left_out in range(3)]
    assert all(np.nanmedian(each[:, 4]) < 4 for each in apart_mm)  # the middles of the faces
    assert np.nanmedian(apart_mm[1]) < 4 and np.nanmedian(np.concatenate(apart_mm)) < 4


def test_another_pass_of_a_leg_is_not_doubted_for_where_it_lies(passes):
    for index, sweep in enumerate(passes):
        planes = [Plane(pose, sweep.shape, sweep.probe) for pose in sweep.image_to_world]
        assert skin_of(*passes[:index], *passes[index + 1 :]).placements(planes).plausibility.min() > 0.9


def test_a_probe_in_the_air_or_in_the_bone_is_doubted_and_a_recorded_one_is_not(passes):
    volume, poses = dare.reconstruct(passes), np.concatenate([sweep.probe_to_world[::5] for sweep in passes])
    assert trusted_share(volume, poses, -15) < 0.02
    assert trusted_share(volume, poses, 20) < 0.02
    for sweep in passes:
        planes = [Plane(pose, sweep.shape, sweep.probe) for pose in sweep.image_to_world]
        assert (volume.skin.placements(planes).plausibility == 1).all()


@pytest.mark.parametrize("method", ["adaptive", "plus"])
def test_a_view_says_how_it_lies_on_the_skin_alone_or_in_a_stack(method):
    volume = dare.reconstruct(flat_sweep(), method)
    poses = [at(), at(y=-15), at(y=17), at(y=-7.5, turn_deg=(0, 0, 30))]
    views, stack = [volume.preview(pose) for pose in poses], volume.reslice_many(np.array(poses) @ IMAGE_TO_PROBE)
    assert [view.lift_mm for view in views] == pytest.approx([0, 15, 0, 7.5], abs=0.05) == stack.lift_mm
    assert [view.touching for view in views] == pytest.approx([1, 0, 1, 0.27], abs=0.05) == stack.touching
    assert np.allclose(stack.confidence, [view.confidence for view in views], atol=1e-3)
    assert np.median(views[0].confidence) > 0.9
    assert all(view.confidence.max() < 0.5 for view in views[1:3])


def test_a_plain_cut_is_not_doubted_for_starting_in_the_air():
    cut = dare.reconstruct(flat_sweep(), "plus").reslice(at(y=-15) @ IMAGE_TO_PROBE, (60, 50))
    assert cut.confidence[40:].min() > 0.9 and cut.lift_mm == 0


def test_a_water_bath_has_no_skin_and_no_doubt(data, tmp_path):
    config = data / "plus" / "PlusDeviceSet_NwirePhantomFreehand_vtkVolumeReconstructorTest2.xml"
    sweep = dare.read_sweep(data / "plus" / "NwirePhantomFreehand.igs.mha", config=config)
    skin = skin_of(sweep)
    assert not skin.found and not skin.contact(sweep.probe_to_world[5]).force_n.any()
    assert skin.placement(Plane(sweep.image_to_world[5], sweep.shape, sweep.probe)).plausibility == 1
    with pytest.raises(dare.DareError, match="No frame of this exam shows skin"):
        skin.save(tmp_path / "skin.stl")


def test_a_probe_on_a_thick_pad_of_gel_finds_the_skin_under_it_and_keeps_its_confidence():
    frames = np.zeros((30, *SHAPE), np.uint8)
    frames[:, 24:] = 120
    volume = dare.reconstruct(dare.Sweep(frames, [at(z=z) @ IMAGE_TO_PROBE for z in range(30)]), "plus")
    view = volume.preview(at(z=15))
    assert view.lift_mm == pytest.approx(11.75, abs=0.2)
    assert np.median(view.confidence) > 0.9


@pytest.mark.parametrize("upward", [False, True])
def test_a_curved_face_touches_by_its_middle_and_its_ends_stay_clear(upward):
    sign, face_px = (-1, (30, 35)) if upward else (1, (30, 4))
    probe = dare.Probe(face_px=face_px, apex_px=(30, face_px[1] - sign * 60), upward=upward)
    to_probe = IMAGE_TO_PROBE + np.outer([0, -0.5 * face_px[1], 0, 0], [0, 0, 0, 1])
    curved = dare.Sweep(np.zeros((1, *SHAPE), np.uint8), [at(z=500) @ to_probe], probe=probe)
    skin, held = skin_of(flat_sweep(), curved), at(turn_deg=(180 * upward, 0, 0))
    assert skin.contact(at(y=2) @ held).depth_mm == pytest.approx(2, abs=0.1)
    # Rocked about its face, a circle of radius 30 mm dips by 30 (1 - cos).
    assert skin.contact(at(turn_deg=(0, 0, 15)) @ held).depth_mm == pytest.approx(1.02, abs=0.15)


def test_the_skin_goes_right_round_a_limb():
    body = limb()
    scanner = Scanner(phantom=body, transducer=LIMB_LINEAR)
    around = [at(y=45) @ at(z=z, turn_deg=(0, 0, turn)) @ at(y=-44) for z in (-5, 0, 5) for turn in range(0, 360, 15)]
    skin = skin_of(scan(scanner, np.array(around)))
    for turn in range(7, 360, 30):
        contact = skin.contact(pose := at(y=45) @ at(turn_deg=(0, 0, turn)) @ at(y=-42))
        assert contact.depth_mm == pytest.approx(3, abs=0.5) and contact.known > 0.99
        assert contact.normal @ pose[:3, 1] < -np.cos(np.radians(5))
    vertices = skin.mesh().vertices
    assert len(set(np.degrees(np.arctan2(vertices[:, 0], vertices[:, 1] - 45)) // 10)) >= 36


@pytest.mark.parametrize("seed", range(2))
def test_the_skin_does_not_depend_on_how_frames_were_batched(seed):
    rng = np.random.default_rng(seed)
    scanner = Scanner(transducer=CURVED, tissue=Tissue(pressure=True))
    sweep = scan(scanner, Hand(length_mm=150, press_mm=1.4).stroke(70, rng), force=True)
    grown = dare.reconstruct([], "plus", voxel_mm=5)
    assert grown.skin.contact(at()).known == 0
    for part in np.split(np.arange(70), np.sort(rng.choice(np.arange(1, 70), 12, replace=False))):
        grown.add(sweep.select(part), continues=True)
    whole = skin_of(sweep)
    for pose in sweep.probe_to_world:
        assert np.hstack(grown.skin.contact(pose)) == pytest.approx(np.hstack(whole.contact(pose)), abs=1e-6)


def test_a_resting_probe_adds_nothing_and_a_dropped_pass_takes_its_skin_along():
    volume = dare.reconstruct(flat_sweep(), "plus", voxel_mm=2)
    before = volume.skin
    volume.add(touching_sweep([at(z=0.1)] * 5), continues=True)
    assert volume.skin.same_as(before)
    volume.add(flat_sweep(x=80))
    assert volume.skin.contact(at(x=80)).known > 0.99 and before.contact(at(x=80)).known == 0
    volume.drop_pass(1)
    assert volume.skin.contact(at(x=80)).known == 0


@pytest.mark.parametrize(("name", "reader"), [("skin.stl", vtk.vtkSTLReader), ("skin.PLY", vtk.vtkPLYReader)])
def test_vtk_reads_the_mesh_in_place_and_facing_outward(cli, pressed, tmp_path, name, reader):
    dare.reconstruct(pressed.sweep).save(tmp_path / "exam.dare")
    assert cli("export", tmp_path / "exam.dare", "-o", tmp_path / name).code == 0
    assert b"SPACE=RAS" in (tmp_path / name).read_bytes()[:80]
    (read := reader()).SetFileName(str(tmp_path / name))
    read.Update()
    points = vtk_to_numpy(read.GetOutput().GetPoints().GetData()).astype(float)
    a, b, c = points[vtk_to_numpy(read.GetOutput().GetPolys().GetConnectivityArray()).reshape(-1, 3).T]
    assert np.median(np.abs(pressed.scanner.phantom.depth_inside_mm(points))) < 0.5
    assert np.ptp(points[:, 0]) > 45 and np.ptp(points[:, 2]) > 15
    assert (np.vecdot(np.cross(b - a, c - a), pressed.scanner.phantom.skin_normal(a)) > 0).all()


@pytest.mark.parametrize("count", [0, 1, 32, 33, 2000])
def test_the_tree_finds_the_nearest_point_as_a_full_search_does(count):
    rng = np.random.default_rng(count)
    points, places = rng.normal(0, 40, (count, 3)), rng.normal(0, 60, (200, 3))
    points = points[morton_order(points)]
    expected = np.linalg.norm(places[:, None] - points, axis=2).min(axis=1, initial=70)
    assert distances_mm(points, boxes_around(points), places, 70.0) == pytest.approx(expected)


def test_a_change_of_pixel_size_within_a_pass_changes_the_face():
    wide = dare.Sweep(flat_sweep().frames[:1], [at(x=-45, z=200) @ np.diag([1.5, 1.5, 1.5, 1])])
    volume = dare.reconstruct(flat_sweep(), "plus", voxel_mm=4)
    volume.add(wide, continues=True)
    assert volume.skin.heights([(40, 0, 200)])[1] > 0.99


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(30))
def test_any_frames_probe_and_pose_give_a_finite_contact_within_the_cap(seed):
    rng = np.random.default_rng(seed)
    shape, count = tuple(rng.choice([1, 2, 30, 90], 2)), rng.integers(1, 30)
    face_px = tuple(rng.uniform(-20, 100, 2))
    apex_px = [None, face_px, tuple(rng.uniform(-200, 200, 2))][seed % 3]
    mask = rng.random(shape) < rng.choice([0.01, 2])
    mask[-1, -1] = True
    poses = np.array([at(*rng.normal(0, 10 ** (seed % 5), 3), rng.normal(0, 90, 3)) for _ in range(count)])
    sweep = dare.Sweep(
        rng.integers(0, 256, (count, *shape), np.uint8),
        poses @ np.diag([*10 ** rng.uniform(-2, 1) * rng.uniform(0.5, 1, 2), 1, 1]),
        mask=mask,
        probe=dare.Probe(face_px=face_px, apex_px=apex_px, upward=seed % 2),
        values={"force_n": rng.choice([np.nan, -3, 0, 1, 4, 1e30], count)},
    )
    skin = skin_of(sweep)
    for pose in [*sweep.probe_to_world, at(y=9e5)]:
        contact = skin.contact(pose)
        assert np.isfinite(np.hstack(contact)).all() and np.linalg.norm(contact.force_n) <= 20.001
    assert np.isfinite(skin.mesh().vertices).all()
