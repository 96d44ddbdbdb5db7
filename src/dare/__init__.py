"""Real-time, direction-aware reslicing of tracked ultrasound sweeps."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dare.errors import DareError

if TYPE_CHECKING:
    from dare.io import read_sweep
    from dare.probe import Probe
    from dare.skin.contact import Firmness
    from dare.sweep import Sweep
    from dare.view import View
    from dare.volume import Volume, load, reconstruct

__all__ = ["DareError", "Firmness", "Probe", "Sweep", "View", "Volume", "load", "read_sweep", "reconstruct"]

# Names load on first use, so that `dare --help` does not wait for NumPy.
_HOMES = {
    "Firmness": "dare.skin.contact",
    "Probe": "dare.probe",
    "Sweep": "dare.sweep",
    "View": "dare.view",
    "Volume": "dare.volume",
    "load": "dare.volume",
    "read_sweep": "dare.io",
    "reconstruct": "dare.volume",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("dare-ultrasound")
    if name not in _HOMES:
        raise AttributeError(f"module 'dare' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
