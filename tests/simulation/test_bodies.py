import numpy as np
import pytest

import dare
from dare.simulation import (
    LIMB_LINEAR,
    LIVER_CURVED,
    LIVER_LINEAR,
    Breathing,
    Hand,
    Scanner,
    Shift,
    Tissue,
    Transducer,
    limb,
    liver,
    scan,
)
from dare.simulation.display import DYNAMIC_RANGE_DB
from tests.simulation.scenes import ncc, patch, pixel_of, pose

SOFT = Tissue(pressure=True)


def mean_frame(scanner, face_mm, turn_deg=(0, 0, 0)):
    """(the mean of a few neighbouring frames, where the first lies)"""
    poses = [pose(np.add(face_mm, (0, 0, z)), turn_deg, transducer=scanner.transducer) for z in (0, -2, -1, 1, 2)]
    return scanner.frames(poses).mean(axis=0), poses[0]


@pytest.mark.parametrize("transducer", [LIVER_LINEAR, LIVER_CURVED], ids=["linear", "curved"])
@pytest.mark.parametrize("rock_deg", [0, 13])
def test_a_ribs_shadow_runs_along_the_beam(transducer, rock_deg):
    frame, plane = mean_frame(Scanner(phantom=liver(), transducer=transducer), (0, 3, -20), (0, 0, rock_deg))
    down, rib = plane[:3, 1] / transducer.pixel_mm, np.array([-16, 13.5, -20])
    beam = down if transducer.radius_mm is None else rib - ((0, 3, -20) - transducer.radius_mm * down)
    behind = rib + 14 * beam / np.linalg.norm(beam)
    shadow, beside = (patch(frame, pixel_of(plane, behind + np.array([x, 0, 0])), 3).mean() for x in (0, 11))
    assert shadow < 0.3 * beside


def test_vessels_and_cysts_are_dark():
    frame, plane = mean_frame(Scanner(phantom=liver(rib_spacing_mm=None), transducer=LIVER_LINEAR), (0, 2, -3))
    cyst, vessel, clear = (patch(frame, pixel_of(plane, (*at, -3)), 4).mean() for at in [(4, 34), (-5, 47), (-14, 30)])
    assert max(cyst, vessel) < 0.35 * clear


@pytest.mark.parametrize(("press_mm", "rock_deg"), [(0, 0), (3, 0), (2, 10), (-2, 0)])
def test_bone_stays_while_the_tissue_over_it_yields(press_mm, rock_deg):
    def brightest_mm(scanner, x, depths_mm):
        frame, plane = mean_frame(scanner, (0, press_mm, 0), (0, 0, rock_deg))
        return depths_mm[np.argmax([patch(frame, pixel_of(plane, (x, y, 0)), 1).mean() for y in depths_mm])]

    shallow, deep = (Scanner(phantom=limb(mm), transducer=LIMB_LINEAR, tissue=SOFT) for mm in (5, 20))
    assert brightest_mm(shallow, 0, np.arange(4.5, 8, 0.05)) == pytest.approx(5, abs=0.3)
    # The fascia rests 3.25 mm down, and so moves by 84% of the skin's way over a bone at 20 mm.
    fascia_mm = brightest_mm(deep, 0, np.arange(max(press_mm, 0) + 1.8, 9, 0.05))
    assert fascia_mm == pytest.approx(3.25 + 0.84 * max(press_mm, 0), abs=0.4)


def test_a_probe_in_the_air_shows_the_same_ladder_wherever_it_is():
    here, there = Scanner(phantom=limb(), transducer=LIMB_LINEAR).frames(
        [pose(face, transducer=LIMB_LINEAR) for face in [(0, -10, 0), (9, -30, 4)]]
    )
    assert ncc(here[:60], there[:60]) > 0.95 and here[:30].mean() > 100 and here[120:].mean() < 25


def test_depth_gain_adds_its_decibels_by_range():
    plain, gained = (
        Scanner(transducer=Transducer(depth_gain_db=sliders)).frame(pose((0, 1.5, 0)))[:, 110:130].mean(axis=1)
        for sliders in [(0,), (6, -6)]
    )
    assert (gained - plain)[[20, 60]] * DYNAMIC_RANGE_DB / 255 == pytest.approx([5, 3], abs=0.3)


def test_force_rises_with_depth_and_is_greater_over_shallow_bone():
    poses = [pose((0, y, 0), transducer=LIMB_LINEAR) for y in (-1, 0.01, 1, 2)]
    shallow, deep = (Scanner(phantom=limb(mm), transducer=LIMB_LINEAR).force_n(poses) for mm in (5, 20))
    assert deep[0] == pytest.approx(0) and deep[1] == pytest.approx([0, -0.01 * 8 / 3 * 0.02 * 10 * 1.5, 0], abs=1e-4)
    assert shallow[3, 1] < 2 * shallow[2, 1] < 2 * deep[2, 1]


def test_organs_slide_with_their_speckle_under_a_still_wall():
    scanner, plane = Scanner(phantom=liver(rib_spacing_mm=None), transducer=LIVER_LINEAR), pose(transducer=LIVER_LINEAR)
    out, inhaled = scanner.frame(plane), scanner.frame(plane, (30 * LIVER_LINEAR.pixel_mm, 0, 0))
    assert ncc(out[:55], inhaled[:55]) > 0.99
    assert ncc(out[80:, 10:-40], inhaled[80:, 40:-10]) > 0.9 > 0.3 > ncc(out[80:], inhaled[80:])


def test_breaths_differ_and_rest_at_the_end_of_breathing_out():
    breathing, times_s = Breathing(size_mm=10, period_s=4, irregularity=0.2), np.arange(0, 200, 0.02)
    phase, moved_mm = breathing.phase(times_s), breathing.organs_mm(times_s)[:, 0]
    starts = np.flatnonzero(np.diff(phase) < 0) + 1
    lengths_s, sizes_mm = np.diff(times_s[starts]), np.maximum.reduceat(moved_mm, starts)[:-1]
    assert lengths_s.mean() == pytest.approx(4, abs=0.2) and lengths_s.std() > 0.3
    assert sizes_mm.mean() == pytest.approx(10, abs=0.5) and sizes_mm.std() > 0.8
    assert moved_mm[starts].max() < 1e-3
    assert np.array_equal(breathing.organs_mm(times_s[:300])[:, 0], moved_mm[:300])


def test_after_a_shift_the_same_frames_come_from_moved_poses():
    scanner, path = Scanner(), Hand().stroke(20, np.random.default_rng(0))
    still, shifted = scan(scanner, path), scan(scanner, path, shift=Shift(at_s=0.1, offset_mm=(6, 0, 0)))
    assert np.array_equal(still.frames, shifted.frames)
    assert (shifted.image_to_world - still.image_to_world)[[0, 3, 19], 0, 3] == pytest.approx([0, 0, 6])


@pytest.mark.parametrize("scene", [["limb", "--bone-depth-mm", 5], ["liver", "--curved", "--breathing-mm", 8]])
def test_the_command_scans_a_body_with_force_and_a_shift(cli, tmp_path, scene):
    options = "--frames", 30, "--truth-frames", 3, "--pressure", "--force", "--shift-mm", 0, 40, 0
    assert cli("simulate", "-o", tmp_path, "--scene", *scene, *options).code == 0
    sweep, truth = (dare.read_sweep(tmp_path / f"{name}.igs.mha") for name in ("sweep", "truth"))
    assert len(sweep) == 30 and sweep.values["force_n"].min() > 0.3
    assert (sweep.probe_to_world[:, 1, 3].mean(), truth.probe_to_world[1, 1, 3]) == pytest.approx((3, 43), abs=3)
    assert (tmp_path / "sweep_exact_breathing.csv").exists() == ("liver" in scene)
