"""A tracked ultrasound scanner and phantoms for it, so that there is always ground truth."""

from dare.simulation.paths import Hand, Tracker
from dare.simulation.phantom import Phantom, Tube, gelatin_phantom
from dare.simulation.rigs import RigRecording, simulate_tank, simulate_wires
from dare.simulation.scanner import Scanner
from dare.simulation.sweeps import Simulation, simulate
from dare.simulation.tissue import Tissue
from dare.simulation.transducer import CURVED, LINEAR, Transducer

__all__ = [
    "CURVED",
    "LINEAR",
    "Hand",
    "Phantom",
    "RigRecording",
    "Scanner",
    "Simulation",
    "Tissue",
    "Tracker",
    "Transducer",
    "Tube",
    "gelatin_phantom",
    "simulate",
    "simulate_tank",
    "simulate_wires",
]
