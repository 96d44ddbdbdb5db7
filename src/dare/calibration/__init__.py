"""Probe calibration on an N-wire phantom, and the time offset between images and tracker."""

from dare.calibration.nwires import NWires
from dare.calibration.probe import ProbeCalibration, Sightings, calibrate_probe, sight_wires
from dare.calibration.recordings import read_tank, read_wires
from dare.calibration.spots import find_spots, find_wires
from dare.calibration.time_offset import TankRecording, TimeCalibration, calibrate_time

__all__ = [
    "NWires",
    "ProbeCalibration",
    "Sightings",
    "TankRecording",
    "TimeCalibration",
    "calibrate_probe",
    "calibrate_time",
    "find_spots",
    "find_wires",
    "read_tank",
    "read_wires",
    "sight_wires",
]
