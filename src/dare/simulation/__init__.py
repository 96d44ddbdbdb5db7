"""A tracked ultrasound scanner and phantoms for it, so that there is always ground truth."""

from dare.simulation.body import Body, limb, liver
from dare.simulation.paths import Hand, Tracker
from dare.simulation.patient import Breathing, Shift
from dare.simulation.phantom import Phantom, Tube, gelatin_phantom
from dare.simulation.rigs import RigRecording, simulate_tank, simulate_wires
from dare.simulation.scanner import Scanner
from dare.simulation.sweeps import Simulation, scan, simulate
from dare.simulation.tissue import Tissue
from dare.simulation.transducer import CURVED, LIMB_LINEAR, LINEAR, LIVER_CURVED, LIVER_LINEAR, Transducer

__all__ = [
    "CURVED",
    "LIMB_LINEAR",
    "LINEAR",
    "LIVER_CURVED",
    "LIVER_LINEAR",
    "Body",
    "Breathing",
    "Hand",
    "Phantom",
    "RigRecording",
    "Scanner",
    "Shift",
    "Simulation",
    "Tissue",
    "Tracker",
    "Transducer",
    "Tube",
    "gelatin_phantom",
    "limb",
    "liver",
    "scan",
    "simulate",
    "simulate_tank",
    "simulate_wires",
]
