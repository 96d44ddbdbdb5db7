"""Writing a probe calibration as a plain matrix, or into a copy of the PLUS config."""

import time
from pathlib import Path

import numpy as np

from dare.calibration.probe import ProbeCalibration
from dare.calibration.recordings import FrameNames
from dare.errors import DareError
from dare.plus_config import PlusConfig
from dare.tracking.transforms import routes_from


def check_calibration_name(path: Path) -> None:
    if path.suffix.lower() not in (".txt", ".xml"):
        raise DareError(f"A calibration is named .txt (a plain 4x4) or .xml (a PLUS config), not {path.name}.")


def write_calibration(path: Path, result: ProbeCalibration, config: PlusConfig) -> None:
    """Write `path` directly, in the form that its suffix names."""
    check_calibration_name(path)
    if path.suffix.lower() == ".txt":
        np.savetxt(path, result.image_to_probe, "%.10g")
        return
    names = FrameNames.of(config)
    # PLUS rejects a second way between two frames, so the old one is cut where it reaches the probe.
    old_link = set(routes_from(config.transforms, names.image).get(names.probe, [])[-2:])
    config.write_copy(
        path,
        (names.image, names.probe),
        result.image_to_probe,
        replacing=old_link,
        Error=f"{result.errors_mm.mean():.6g}",
        Date=time.strftime("%m%d%y_%H%M%S"),
    )
