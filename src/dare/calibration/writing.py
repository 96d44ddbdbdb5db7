"""Writing a probe calibration as a plain matrix, or into a copy of the PLUS config."""

import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from dare.calibration.probe import ProbeCalibration
from dare.calibration.recordings import FrameNames
from dare.errors import DareError
from dare.io.formats.plus_config import PlusConfig
from dare.tracking.transforms import capitalised, routes_from


def check_calibration_name(path: Path) -> None:
    if path.suffix.lower() not in (".txt", ".xml"):
        raise DareError(f"A calibration is named .txt (a plain 4x4) or .xml (a PLUS config), not {path.name}.")


def write_calibration(path: Path, result: ProbeCalibration, config: PlusConfig) -> None:
    """Write `path` directly, in the form that its suffix names."""
    check_calibration_name(path)
    if path.suffix.lower() == ".txt":
        np.savetxt(path, result.image_to_probe, "%.10g")
        return
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    root = ElementTree.fromstring(config.path.read_bytes().lstrip(), parser)
    definitions = root.find("CoordinateDefinitions")
    if definitions is None:
        definitions = ElementTree.SubElement(root, "CoordinateDefinitions")
    names = FrameNames.of(config)

    # PLUS rejects a second way between two frames, so the old one is cut where it reaches the probe.
    old_link = set(routes_from(config.transforms, names.image).get(names.probe, [])[-2:])
    for element in definitions.findall("Transform"):
        if {capitalised(element.get(end, "").strip()) for end in ("From", "To")} == old_link:
            definitions.remove(element)
    ElementTree.SubElement(
        definitions,
        "Transform",
        From=names.image,
        To=names.probe,
        Matrix="   ".join(" ".join(f"{number:.10g}" for number in row) for row in result.image_to_probe),
        Error=f"{result.errors_mm.mean():.6g}",
        Date=time.strftime("%m%d%y_%H%M%S"),
    )
    ElementTree.indent(definitions, level=1)
    ElementTree.ElementTree(root).write(path, encoding="utf-8")
