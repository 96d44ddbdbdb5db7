import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import dare
from dare.console.coverage import DIRECTIONS, coverage_at, patient_to_world
from tests.console.helpers import FACE_PX, exam_of, straight_poses, sweep_through


def turned(poses, turn_deg):
    """Each probe turned about its own face."""
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_rotvec(turn_deg, degrees=True).as_matrix()
    result = turn @ straight_poses(0 * poses[:, 2, 3])
    result[:, 2, 3] += poses[:, 2, 3]
    return result


def directions_at(found, x_mm, z_mm):
    column, row = ((np.array([x_mm, z_mm]) - found.corner_mm) // found.cell_mm).astype(int)
    return {name for bit, name in enumerate(DIRECTIONS) if found.cells[row, column] >> bit & 1}


def test_each_place_lists_the_directions_it_was_seen_from_and_a_dropout_stays_a_hole():
    straight = straight_poses(np.r_[np.arange(0, 20, 0.5), np.arange(26, 40, 0.5)])
    fanned, rocked = turned(straight[:10], (30, 0, 0)), turned(straight[-10:], (0, 0, 30))
    snapshot = exam_of(*map(sweep_through, (straight, fanned, rocked))).snapshot
    found = coverage_at(snapshot, np.eye(4), 10)
    assert directions_at(found, 0, 2) == {"straight"}
    assert directions_at(found, 0, 2 + 10 * np.tan(np.radians(30))) == {"straight", "towards +z"}
    assert directions_at(found, 0, 23) == set()
    assert directions_at(found, -5, 37) == {"straight", "towards -x"}
    assert directions_at(found, -13, 37) == {"towards -x"}
    assert not coverage_at(snapshot, np.eye(4), 30).cells.any()


def test_a_curved_probe_sees_each_side_from_its_own_direction():
    probe = dare.Probe(face_px=FACE_PX, apex_px=(FACE_PX[0], -20))
    snapshot = exam_of(sweep_through(straight_poses(np.arange(10.0)), probe=probe)).snapshot
    found = coverage_at(snapshot, np.eye(4), 10)
    assert [directions_at(found, x, 5) for x in (-7, 0, 7)] == [{"towards -x"}, {"straight"}, {"towards +x"}]


@pytest.mark.parametrize("seed", range(5))
def test_the_patients_axes_follow_the_probe_wherever_the_tracker_stands(seed):
    place = np.eye(4)
    place[:3, :3], place[:3, 3] = Rotation.random(random_state=seed).as_matrix(), (500, -80, 1200)
    poses = straight_poses(np.linspace(-5, 5, 5))
    there_and_back = place @ poses, place @ turned(poses, (0, 180, 0))
    np.testing.assert_allclose(
        patient_to_world(exam_of(*map(sweep_through, there_and_back)).snapshot), place, atol=1e-9
    )
