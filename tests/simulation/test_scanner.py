import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from dare import DareError
from dare.simulation import CURVED, LINEAR, Phantom, Scanner, Tissue, Transducer, Tube
from dare.simulation.display import DYNAMIC_RANGE_DB
from tests.simulation.scenes import ncc, patch, pixel_of, pose, seen_at_mm

PLAIN = Phantom(gelatin=True)
MIDDLE = np.s_[60:180, 40:150]
GREY_PER_DB = 255 / DYNAMIC_RANGE_DB


def test_a_frame_depends_on_the_seed_and_the_pose_alone():
    poses = [pose((0, 1.5, z)) for z in (0, 1, 2)]
    frames = Scanner(3, phantom=PLAIN).frames(poses)
    assert np.array_equal(frames[2], Scanner(3, phantom=PLAIN).frame(poses[2]))
    assert abs(ncc(frames[2][MIDDLE], Scanner(4, phantom=PLAIN).frame(poses[2])[MIDDLE])) < 0.15


def test_speckle_has_the_spread_of_a_rayleigh_envelope():
    decibels = Scanner(phantom=PLAIN).frames([pose((0, 1.5, z)) for z in range(0, 20, 2)])[:, *MIDDLE] / GREY_PER_DB
    assert decibels.std() == pytest.approx(5.57, rel=0.12)


def test_speckle_stays_where_it_is_when_the_probe_slides_in_its_plane():
    here, there = Scanner(phantom=PLAIN).frames([pose((0, 2, 0)), pose((1, 2.5, 0))])
    assert ncc(here[MIDDLE], np.roll(there, (4, 8), (0, 1))[MIDDLE]) > 0.85
    assert ncc(here[MIDDLE], there[MIDDLE]) < 0.15


def test_speckle_decorrelates_across_the_width_of_the_beam():
    first, *others = Scanner(phantom=PLAIN).frames([pose((0, 1.5, z)) for z in (0, 0.1, 0.4, 0.8, 2)])
    near, *_, far = likeness = [ncc(first[MIDDLE], other[MIDDLE]) for other in others]
    assert likeness == sorted(likeness, reverse=True)
    assert near > 0.85 and far < 0.15


def test_the_same_scatterers_give_other_speckle_from_another_angle():
    scanner, centre = Scanner(phantom=PLAIN), (0, 15, 0)
    points = np.mgrid[-5:5:0.125, 10:20:0.125].reshape(2, -1).T

    def seen_from(angle_deg):
        plane = pose((0, 1.5, 0), (0, 0, angle_deg), centre)
        pixels = np.linalg.solve(plane[:2, :2], (points - plane[:2, 3]).T)
        return map_coordinates(scanner.frame(plane).astype(float), pixels[::-1], order=1)

    assert ncc(seen_from(0), seen_from(2)) > 0.75
    assert ncc(seen_from(0), seen_from(20)) < 0.2


@pytest.mark.parametrize("transducer", [LINEAR, CURVED, Transducer(width_mm=38, pixel_mm=0.08, frequency_mhz=9)])
def test_a_point_target_lies_at_its_true_place_from_any_pose(transducer):
    rng = np.random.default_rng(0)
    target = np.array([1.0, 14.0, -2.0])
    scanner = Scanner(phantom=Phantom(gelatin=True, targets_mm=[target]), transducer=transducer)
    for _ in range(8):
        face = (rng.uniform(-3, 3), rng.uniform(0, 4), target[2])
        plane = pose(face, rng.uniform(-1, 1, 3) * (30, 180, 30), target, transducer)
        assert np.linalg.norm(seen_at_mm(scanner.frame(plane), plane, target) - target) < 0.1


@pytest.mark.parametrize("angle_deg", [-35, 0, 35])
def test_slow_sound_puts_a_target_further_along_the_beam(angle_deg):
    target = np.array([0, 16.0, 0])
    scanner = Scanner(phantom=Phantom(gelatin=True, targets_mm=[target], sound_speed_m_s=1400))
    plane = pose((0, 2, 0), (0, 0, angle_deg), target)
    expected = target + 14 * (1540 / 1400 - 1) * plane[:3, 1] / LINEAR.pixel_mm
    assert seen_at_mm(scanner.frame(plane), plane, target) == pytest.approx(expected, abs=0.08)


@pytest.fixture(scope="module")
def tube():
    return Scanner(phantom=Phantom(gelatin=True, tubes=(Tube(through_mm=(0, 12, 0), bore_mm=8, wall_mm=0.3),)))


def test_a_wall_is_bright_only_where_it_faces_the_beam(tube):
    def top_of_wall(turn_deg):
        plane = pose((0, 1.5, 0), turn_deg, (0, 7.8, 0))
        return patch(tube.frame(plane), pixel_of(plane, (0, 7.8, 0)), 2).max() / GREY_PER_DB

    assert top_of_wall((0, 0, 0)) > top_of_wall((0, 0, 45)) + 10
    assert top_of_wall((0, 0, 0)) > top_of_wall((45, 0, 0)) + 10


def test_water_is_dark_with_enhancement_behind_it_and_shadows_at_its_edges(tube):
    mean_db = tube.frames([pose((0, 1.5, z)) for z in range(12)]).mean(axis=0) / GREY_PER_DB
    inside, behind, edge, beside = (
        patch(mean_db, pixel_of(pose((0, 1.5, 0)), (x, y, 0)), reach).mean()
        for x, y, reach in [(0, 12, 10), (0, 21, 10), (4.1, 21, 1), (8, 21, 10)]
    )
    assert inside < beside - 15
    assert behind > beside + 2
    assert edge < beside - 4


def test_a_curved_probe_draws_a_fan_about_its_apex():
    scanner = Scanner(transducer=CURVED)
    frame = scanner.frame(pose((0, 1.5, 0), transducer=CURVED))
    assert not frame[~scanner.mask].any() and (frame[scanner.mask] > 0).mean() > 0.9
    offsets = np.argwhere(scanner.mask)[:, ::-1] - scanner.probe.apex_px
    ranges_mm = np.linalg.norm(offsets, axis=1) * CURVED.pixel_mm
    assert (ranges_mm.min(), ranges_mm.max()) == pytest.approx((22, 52), abs=0.2)


@pytest.mark.parametrize("face_mm", [(0, -500, 0), (0, 500, 0), (9e5, 0, 0)])
def test_a_probe_far_from_the_phantom_shows_little_but_noise(face_mm):
    assert Scanner(tissue=Tissue(pressure=True)).frame(pose(face_mm, (90, 0, 0)))[120:].mean() < 30


def test_a_pose_with_another_pixel_size_is_refused():
    with pytest.raises(DareError, match="pixels of 1 mm"):
        Scanner().frame(np.eye(4))


TARGETS = np.array([(-6.0, 7, 0), (0, 14, 0), (6, 24, 0)])


def displacements_mm(tissue, faces_mm):
    """How far each of a shallow, a middle and a deep target is from rest at the end of a path."""
    poses = [pose(face) for face in faces_mm]
    frame = Scanner(phantom=Phantom(gelatin=True, targets_mm=TARGETS), tissue=tissue).frames(poses)[-1]
    return np.array([seen_at_mm(frame, poses[-1], target) for target in TARGETS]) - TARGETS


def punch(depth_mm):
    return (np.arctan(10 / depth_mm) - np.arctan(10 / 30)) / (np.pi / 2 - np.arctan(10 / 30))


def test_the_default_phantom_is_rigid():
    assert np.abs(displacements_mm(Tissue(), [(-2, 1, 0), (0, 3, 0)])).max() < 0.06


def test_pressure_pushes_near_tissue_down_and_leaves_deep_tissue():
    moved = displacements_mm(Tissue(pressure=True), [(0, 3, 0)])
    assert moved[:, 1] == pytest.approx(3 * punch(TARGETS[:, 1]), abs=0.06)


@pytest.mark.parametrize(
    ("path_mm", "surface_mm"), [([-0.6, 0], 0.6), ([-3, -2, -1, 0], 1), ([-3, 0.4, 0], 0.6), ([3, 0], -1)]
)
def test_tissue_sticks_to_the_probe_until_it_slips(path_mm, surface_mm):
    moved = displacements_mm(Tissue(drag_mm=1), [(x, 0.5, 0) for x in path_mm])
    assert moved[:, 0] == pytest.approx(surface_mm * punch(TARGETS[:, 1]), abs=0.08)


def test_lifting_the_probe_lets_the_tissue_go():
    assert np.abs(displacements_mm(Tissue(drag_mm=1), [(-3, 1, 0), (0, 1, 0), (0, -2, 0), (0, 1, 0)])).max() < 0.06


def test_speckle_near_the_face_travels_with_a_dragging_probe():
    def likeness(tissue):
        before, after = Scanner(phantom=PLAIN, tissue=tissue).frames([pose((0, 2, 0)), pose((0.6, 2, 0))])
        return ncc(before[4:20, 50:140], after[4:20, 50:140])

    assert likeness(Tissue(drag_mm=1)) > 0.75 > 0.4 > likeness(Tissue())


def test_walls_move_with_the_tissue_around_them():
    phantom = Phantom(gelatin=True, tubes=(Tube(through_mm=(0, 12, 0), bore_mm=8, wall_mm=0.1),))
    frame = Scanner(phantom=phantom, tissue=Tissue(pressure=True)).frame(pose((0, 3, 0)))
    wall_mm = 3 + frame[:80, 90:102].mean(axis=1).argmax() * LINEAR.pixel_mm
    assert wall_mm == pytest.approx(7.95 + 3 * punch(7.95), abs=0.13)
