"""Simulations as the files that PLUS would have recorded."""

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import SubElement

import numpy as np

from dare.arrays import Floats
from dare.io.formats.sequence_writer import write_sequence, write_sweep
from dare.io.tables.pose_writer import write_pose_table
from dare.simulation.rigs import WIRES_MM, RigRecording
from dare.simulation.sweeps import Simulation
from dare.tracking.transforms import Link, Track


def write_sweeps(folder: Path, simulation: Simulation) -> None:
    for name, sweep, exact in (
        ("sweep", simulation.sweep, simulation.exact_sweep_poses),
        ("truth", simulation.truth, simulation.exact_truth_poses),
    ):
        write_sweep(folder / f"{name}.igs.mha", sweep, compress=False)  # Speckle hardly shrinks.
        write_pose_table(folder / f"{name}_exact_poses.csv", exact, timestamps_s=sweep.timestamps_s)
        if (breathing := simulation.breathing) and (times_s := sweep.timestamps_s) is not None:
            table = np.column_stack([times_s, breathing.phase(times_s), breathing.organs_mm(times_s)])
            header = "timestamp_s,breathing_phase,organs_x_mm,organs_y_mm,organs_z_mm"
            np.savetxt(folder / f"{name}_exact_breathing.csv", table, "%.6f", ",", header=header, comments="")


def write_wires(folder: Path, recording: RigRecording) -> None:
    write_sequence(folder / "wires.igs.mha", recording.frames, _markers(recording), recording.frame_times_s)
    np.savetxt(folder / "wires_exact_calibration.txt", recording.image_to_probe, "%.10g")
    root = ElementTree.Element("PlusConfiguration", version="2.1")
    definitions = SubElement(root, "CoordinateDefinitions")
    SubElement(definitions, "Transform", From="Phantom", To="Reference", Matrix=_words(recording.phantom_to_reference))
    geometry = SubElement(SubElement(root, "PhantomDefinition"), "Geometry")
    for wires in WIRES_MM:
        pattern = SubElement(geometry, "Pattern", Type="NWire")
        for front, back in wires:
            SubElement(pattern, "Wire", EndPointFront=_words(front), EndPointBack=_words(back))
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(folder / "wires.xml")


def write_tank(folder: Path, recording: RigRecording) -> None:
    write_sequence(folder / "tank_video.igs.mha", recording.frames, {}, recording.frame_times_s)
    write_sequence(folder / "tank_tracker.igs.mha", None, _markers(recording), recording.tracker_times_s)


def _markers(recording: RigRecording) -> dict[Link, Track]:
    return {
        ("Probe", "Tracker"): Track.of(recording.probe_to_tracker),
        ("Reference", "Tracker"): Track.of(recording.reference_to_tracker),
    }


def _words(numbers: Floats) -> str:
    return " ".join(f"{number:.10g}" for number in numbers.ravel())
