import re

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.spatial.transform import Rotation

import dare
from dare.console.coverage import DIRECTIONS, coverage_at
from dare.console.patient import Patient, mean_probe_to_world, patient_of
from dare.console.skin_map import skin_map
from dare.geometry import with_normal
from dare.store.exam import Exam
from tests.console.helpers import FACE_PX, SHAPE, exam_of, serving, straight_poses, sweep_through
from tests.live.peers import rigid


def turned(poses, turn_deg):
    """Each probe turned about its own face."""
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_rotvec(turn_deg, degrees=True).as_matrix()
    result = turn @ straight_poses(0 * poses[:, 2, 3])
    result[:, 2, 3] += poses[:, 2, 3]
    return result


def flat_map(snapshot, depth_mm):
    """Returns the function that lists the directions at (x, z), for skin that is the plane y = 0."""
    cells = skin_map(Patient(snapshot=snapshot, to_world=np.eye(4)))
    bits = coverage_at(snapshot, cells, depth_mm)

    def directions_at(x_mm, z_mm):
        nearest = np.linalg.norm(cells.skin_mm - (x_mm, 0, z_mm), axis=-1).argmin()
        return {name for bit, name in enumerate(DIRECTIONS) if bits.flat[nearest] >> bit & 1}

    return directions_at


def test_each_place_lists_the_directions_it_was_seen_from_and_a_dropout_stays_a_hole():
    straight = straight_poses(np.r_[np.arange(0, 20, 0.5), np.arange(26, 40, 0.5)])
    fanned, rocked = turned(straight[:10], (30, 0, 0)), turned(straight[-10:], (0, 0, 30))
    snapshot = exam_of(*map(sweep_through, (straight, fanned, rocked))).snapshot
    directions_at = flat_map(snapshot, 10)
    assert directions_at(0, 2) == {"straight"}
    assert directions_at(0, 2 + 10 * np.tan(np.radians(30))) == {"straight", "towards +z"}
    assert directions_at(0, 23) == set()
    assert directions_at(-5, 37) == {"straight", "towards -x"}
    assert directions_at(-13, 37) == {"towards -x"}
    assert not coverage_at(snapshot, skin_map(patient_of(snapshot, None)), 30).any()


def test_a_curved_probe_sees_each_side_from_its_own_direction():
    probe = dare.Probe(face_px=FACE_PX, apex_px=(FACE_PX[0], -20))
    snapshot = exam_of(sweep_through(straight_poses(np.arange(10.0)), probe=probe)).snapshot
    directions_at = flat_map(snapshot, 10)
    assert [directions_at(x, 5) for x in (-7, 0, 7)] == [{"towards -x"}, {"straight"}, {"towards +x"}]


@pytest.mark.parametrize("seed", range(5))
def test_the_patients_axes_follow_the_probe_wherever_the_tracker_stands(seed):
    place = np.eye(4)
    place[:3, :3], place[:3, 3] = Rotation.random(random_state=seed).as_matrix(), (500, -80, 1200)
    poses = straight_poses(np.linspace(-5, 5, 5))
    there_and_back = place @ poses, place @ turned(poses, (0, 180, 0))
    np.testing.assert_allclose(
        mean_probe_to_world(exam_of(*map(sweep_through, there_and_back)).snapshot), place, atol=1e-9
    )


@pytest.mark.parametrize("turn_deg", [0, 90])
def test_the_map_unrolls_a_limb_that_was_scanned_right_round(turn_deg):
    radius_mm, place = 30, rigid((20, -70, 40), (500, -80, 1200))
    rolls = [place @ rigid((0, 0, roll)) @ rigid(at_mm=(0, -radius_mm, 0)) for roll in range(0, 360, 2)]
    poses = np.array([roll @ rigid((0, turn_deg, 0), (0, 0, z)) for z in range(-6, 7) for roll in rolls])
    snapshot = exam_of(dare.Sweep(np.zeros((len(poses), *SHAPE), np.uint8), poses @ straight_poses([0]))).snapshot
    skin = {"skin_mm": poses[:, :3, 3], "outward": -poses[:, :3, 1]}
    cells = skin_map(Patient(snapshot=snapshot, to_world=mean_probe_to_world(snapshot), **skin))
    on_limb_mm = (cells.skin_mm - place[:3, 3]) @ place[:3, :3]
    np.testing.assert_allclose(np.hypot(on_limb_mm[..., 0], on_limb_mm[..., 1]), radius_mm, atol=0.05)
    assert max(cells.skin_mm.shape[:2]) * cells.cell_mm == pytest.approx(2 * np.pi * radius_mm, abs=4)
    assert (coverage_at(snapshot, cells, 10)[np.abs(on_limb_mm[..., 2]) < 6] & 1).all()


def map_on_screen(user):
    """Returns the function that gives the window's point over the cell nearest to a point of the world."""
    expect(user.page.locator("#directions b").first).to_contain_text("%")
    find = """async ([x, y, z]) => {
      const { coverage: { map, toField } } = await import("./main.js");
      const places = [...map.bits.keys()].map((cell) => ({ x: cell % map.columns, y: Math.floor(cell / map.columns) }));
      const apart = (place, { target } = map.spotAt(place)) => Math.hypot(target.x - x, target.y - y, target.z - z);
      const best = places.reduce((a, b) => (apart(a) < apart(b) ? a : b));
      const box = document.querySelector("#coverage .field").getBoundingClientRect();
      const at = toField.transformPoint(best);
      return [box.x + at.x, box.y + at.y];
    }"""
    return lambda *point_mm: user.page.evaluate(find, point_mm)


def test_a_click_on_the_map_leans_and_places_the_probe_to_see_that_cell(user, console):
    def assert_sees_the_cell_with(beam):
        pose = with_normal(user.pose())
        column, row, off_plane, _ = np.linalg.solve(pose, (*cell_mm, 1))
        assert (column - FACE_PX[0], off_plane) == pytest.approx((0, 0), abs=3.5) and 0 < row < SHAPE[0]
        assert (pose @ (*FACE_PX, 0, 1))[1] == pytest.approx(0, abs=1e-3)
        assert pose[:3, 1] / pose[1, 1] == pytest.approx(beam, abs=1e-3)

    user.open(console.address)
    expect(user.page.locator("#directions b")).to_have_text(["100%", "0%", "0%", "0%", "0%"])
    expect(user.page.locator("#coverage")).to_contain_text(re.compile("never seen.*your plane.*Click", re.DOTALL))
    cell_mm = 3, 9, 5
    over_cell = map_on_screen(user)(*cell_mm)
    user.type_reading("Fan", 20)
    user.page.mouse.click(*over_cell)
    assert_sees_the_cell_with((0, 1, np.tan(np.radians(20))))
    lean = np.tan(np.radians(15))
    for direction, beam in {"Leaning ←": (-lean, 1, 0), "Leaning ↓": (0, 1, -lean), "Straight": (0, 1, 0)}.items():
        user.page.get_by_role("button", name=direction).click()
        user.page.mouse.click(*over_cell)
        assert_sees_the_cell_with(beam)


def test_the_map_holds_still_under_a_pointer_while_the_exam_grows_and_reaches_the_deepest_frame(user):
    exam = exam_of(sweep_through(straight_poses(np.linspace(-10, 10, 41))))
    with serving(exam) as console:
        user.open(console.address)
        x, y = map_on_screen(user)(0, 9, 10)
        user.page.mouse.move(x, y)
        user.page.mouse.down()
        user.page.mouse.move(x, y - 100)
        at_edge = user.pose()
        assert at_edge[2, 3] == pytest.approx(10, abs=1.5)
        shallow = turned(straight_poses(np.arange(0, 60, 0.5)), (0, 0, 30)) @ np.diag([1, 0.8, 1, 1])
        exam.append(sweep_through(shallow))
        expect(user.page.locator("#directions b").nth(2)).not_to_have_text("0%")
        user.page.mouse.move(x, y - 101)
        np.testing.assert_allclose(user.pose()[:3, 3], at_edge[:3, 3], atol=0.5)
        user.page.mouse.up()
        expect(user.page.locator("#depth")).to_have_attribute("max", "18")

        expect(user.page.locator("#scene .key")).to_contain_text(re.compile("pass 0.*pass 1"))
        assert (
            len(set(user.page.locator("#scene .key i").evaluate_all("(all) => all.map((i) => i.style.background)"))) > 2
        )
        user.type_reading("Slide", 300)
        expect(user.page.locator("#scene .field")).to_have_attribute("aria-label", re.compile(r"Probe, 2\d\d mm from"))


def test_coverage_is_the_same_whether_the_frames_arrived_live_or_were_saved(user):
    poses = straight_poses(np.linspace(-8, 8, 33))
    sweeps = [sweep_through(turned(poses, (fan_deg, 0, 0))) for fan_deg in (-15, 0, 15)]
    growing = Exam()
    with serving(growing) as console:
        user.page.goto(console.address)
        for sweep in sweeps:
            growing.append(sweep)
            expect(user.page.locator("#exam-size")).to_contain_text(f"{len(growing.snapshot)} frames")
        saved = dare.Volume(exam_of(*sweeps))
        bits = coverage_at(saved.snapshot, skin_map(patient_of(saved.snapshot, saved.skin)), 9)
        shares = [f"{int(100 * (bits[bits > 0] >> bit & 1).mean() + 0.5)}%" for bit in range(5)]
        assert shares[1:3] == ["0%", "0%"] and "0%" not in (shares[0], *shares[3:])
        expect(user.page.locator("#directions b")).to_have_text(shares)
