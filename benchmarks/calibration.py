"""How close calibration comes to PLUS on its own recordings, and to the truth on simulated ones."""

import numpy as np

from benchmarks.table import Row
from dare.calibration import NWires, TankRecording, calibrate_probe, calibrate_time, read_tank, read_wires, sight_wires
from dare.geometry import corners_mm
from dare.simulation import simulate_tank, simulate_wires
from dare.simulation.rigs import TRANSDUCER, WIRES_MM
from dare.tracking.transforms import Track
from tests.calibration.test_probe import PLUS_IMAGE_TO_PROBE
from tests.conftest import DATA


def corner_error_mm(seed):
    rig = simulate_wires(seed)
    phantom_to_probe = np.linalg.inv(rig.probe_to_tracker) @ rig.reference_to_tracker @ rig.phantom_to_reference
    found = calibrate_probe(sight_wires(rig.frames, phantom_to_probe, NWires(WIRES_MM))).image_to_probe
    return np.linalg.norm(corners_mm(found - rig.image_to_probe, TRANSDUCER.shape), axis=1).max()


def offset_error_ms(seed):
    rig = simulate_tank(seed, time_offset_s=-0.08)
    tank = TankRecording(
        frames=rig.frames,
        frame_times_s=rig.frame_times_s,
        probe_to_tank=Track.of(rig.probe_to_tracker),
        tracker_times_s=rig.tracker_times_s,
    )
    return 1e3 * abs(calibrate_time(tank).time_offset_s + 0.08)


def rows(seeds=range(10, 20)):
    folder = DATA / "plus"
    config = folder / "PlusDeviceSet_fCal_Sim_SpatialCalibration_2.0.xml"
    seen = {
        name: read_wires(folder / f"fCal_Test_{name}_3NWires_fCal2.0.igs.mha", config)
        for name in ("Calibration", "Validation")
    }
    matrix = calibrate_probe(seen["Calibration"]).image_to_probe
    for name, sightings in seen.items():
        ours, plus = (sightings.errors_mm(m).mean() for m in (matrix, PLUS_IMAGE_TO_PROBE))
        note = f"{len(sightings)} of {sightings.searched} frames; the target is PLUS's matrix"
        yield Row(f"fCal 2.0 {name.lower()}, mean 3D error", ours, "mm", at_most=round(plus, 3), note=note)
    video, tracker = (
        folder / f"WaterTankBottomTranslation{name}.igs.mha" for name in ("VideoBuffer", "TrackerBuffer-trimmed")
    )
    offset_ms = 1e3 * calibrate_time(read_tank(video, poses=tracker)).time_offset_s
    yield Row("Water tank, difference from PLUS", abs(offset_ms + 64.8), "ms", at_most=10, note=f"{offset_ms:.1f} ms")
    yield Row("Simulated wires, worst image corner", max(map(corner_error_mm, seeds)), "mm")
    yield Row("Simulated tank, worst error", max(map(offset_error_ms, seeds)), "ms")


if __name__ == "__main__":
    print(*rows(), sep="\n")
