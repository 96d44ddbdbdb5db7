"""Force and breathing, from a recording to an exam and back."""

import numpy as np
import pytest

import dare
from dare.sweep import BREATHING_PHASE, FORCE_N
from tests.io import files
from tests.io.files import CALIBRATION, COUNT, PROBE, TIMES_S, assert_placed

POSE_NAMES = ["x", "y", "z", "qw", "qx", "qy", "qz"]
FORCE = np.linspace(2, 9, COUNT)
VECTORS = np.outer(FORCE, [0.36, 0.48, -0.8])
PHASE = (0.7 + 0.06 * np.arange(COUNT)) % 1


@pytest.fixture
def read(tmp_path):
    def run(names, columns, times_s=TIMES_S, **options):
        rows = np.c_[times_s, files.quaternion_rows(files.probe_at(times_s)), columns]
        table = files.table(tmp_path / "t.csv", ["time_s", *POSE_NAMES, *names.split(",")], rows)
        scan = files.mha(tmp_path / "a.mha", files.frame_fields())
        return dare.read_sweep(scan, poses=table, calibration=CALIBRATION, **options)

    return run


@pytest.mark.parametrize(
    ("names", "columns"),
    [
        ("force_n", FORCE),
        ("Force (mN)", 1000 * FORCE),
        ("contactForce", FORCE),
        ("Fz [N]", -FORCE),
        ("fx,fy,fz", VECTORS),
        ("wrench.force.x,wrench.force.y,wrench.force.z,wrench.torque.x", np.c_[VECTORS, FORCE]),
        ("target_force,ForceX,ForceY,ForceZ", np.c_[2 * FORCE, VECTORS]),
    ],
)
def test_a_tables_force_is_kept_by_its_size_in_newtons(read, names, columns):
    sweep = read(names, columns)
    assert_placed(sweep)
    np.testing.assert_allclose(sweep.values[FORCE_N], FORCE)


@pytest.mark.parametrize(
    ("name", "turn"), [("breathing_phase", 1), ("Resp Phase (%)", 100), ("breath_phase_rad", 2 * np.pi)]
)
def test_a_phase_is_kept_as_a_share_of_a_breath(read, name, turn):
    np.testing.assert_allclose(read(name, PHASE * turn).values[BREATHING_PHASE], PHASE, atol=1e-9)


def test_a_phase_in_an_unnamed_unit_is_left_out_with_a_note(read):
    sweep = read("breathing_phase", 100 * PHASE)
    assert BREATHING_PHASE not in sweep.values and "breathing_phase" in sweep.notes[0]


def test_values_at_another_rate_are_interpolated_and_a_phase_goes_round(read):
    times_s = np.arange(99.91, 101, 1 / 13)
    sweep = read("force,breathing_phase", np.c_[times_s - 99, (0.75 + times_s) % 1], times_s)
    np.testing.assert_allclose(sweep.values[FORCE_N], TIMES_S - 99)
    np.testing.assert_allclose(
        np.exp(2j * np.pi * sweep.values[BREATHING_PHASE]), np.exp(2j * np.pi * (0.75 + TIMES_S))
    )


@pytest.mark.parametrize("name", ["out.igs.mha", "out.igs.nrrd"])
def test_pluss_force_fields_survive_convert_and_an_exam(cli, tmp_path, name):
    fields = files.frame_fields(ImageToReference=PROBE @ CALIBRATION)
    for index in range(1, COUNT):
        fields[f"Seq_Frame{index:04d}_ForceTorque"] = files.words([*VECTORS[index], 7, 8, 9])
        fields[f"Seq_Frame{index:04d}_BreathingPhase"] = PHASE[index]
    scan = files.mha(tmp_path / "a.mha", fields)
    assert cli("reconstruct", scan, "-o", tmp_path / "a.dare", "--method", "plus").code == 0
    assert cli("convert", tmp_path / "a.dare", "-o", tmp_path / name).code == 0
    values = dare.read_sweep(tmp_path / name).values
    np.testing.assert_allclose(values[FORCE_N], [np.nan, *FORCE[1:]], rtol=1e-6)
    np.testing.assert_allclose(values[BREATHING_PHASE], [np.nan, *PHASE[1:]], rtol=1e-6)
