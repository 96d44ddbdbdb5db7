"""The probe's calibration, ImageToProbe, from a file."""

import re
from pathlib import Path

import numpy as np

from dare.arrays import Floats
from dare.errors import DareError
from dare.io.formats.numpy_files import read_array
from dare.io.limits import MAX_SETTINGS_BYTES
from dare.io.poses import square_matrices
from dare.io.tables.pose_table import finite_numbers
from dare.io.tables.table import Table, is_number, read_text, split_rows
from dare.output import PathLike
from dare.plus_config import read_config
from dare.tracking.transforms import find_chain

_COUNT_FROM_ONE = np.array([[1, 0, 0, 1], [0, 1, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]])
"""TUS-REC's calibration takes the first pixel as (1, 1)."""


def read_calibration(path: PathLike) -> Floats:
    """The 4x4 in a text file, a .npy or a PLUS config. TUS-REC's scale and rigid matrices are multiplied."""
    path = Path(path)
    if path.suffix.lower() == ".xml":
        return np.array(find_chain(read_config(path).transforms, "Image", "Probe").track.matrices[0])
    text = "" if path.suffix.lower() == ".npy" else read_text(path, "calibration", MAX_SETTINGS_BYTES)
    if text.startswith("#Insight Transform File"):
        raise DareError(
            f"{path.name} is an ITK transform file, which Slicer saves inverted and in LPS.\n"
            "Copy the matrix from Slicer's Transforms module into a text file, and pass that."
        )
    values = read_array(path).ravel() if path.suffix.lower() == ".npy" else _numbers(path, text)
    if len(values) not in (12, 16, 32):
        raise DareError(
            f"{path.name} holds {len(values)} numbers, and a calibration is a 4x4 matrix: 16 numbers, row by row, "
            "that take (column, row, 0, 1) to mm on the probe."
        )
    if len(values) == 12 and np.array_equal(values[8:], (0, 0, 0, 1)):
        raise DareError(f"{path.name} has only two rows of numbers before the row 0 0 0 1. A calibration has three.")
    matrices = square_matrices(values.reshape(-1, min(len(values), 16)), path.name)
    if len(matrices) == 1:
        return np.array(matrices[0])
    for scale, rigid in (matrices, matrices[::-1]):
        if np.array_equal(scale, np.diag(np.diag(scale))) and not np.allclose(np.abs(np.diag(scale)), 1):
            return np.array(rigid @ scale @ (_COUNT_FROM_ONE if "scaling_from_pixel_to_mm" in text else np.eye(4)))
    raise DareError(f"{path.name} holds two matrices, and neither is a pixel-to-mm scale.\nKeep only ImageToProbe.")


def _numbers(path: Path, text: str) -> Floats:
    """The rows of numbers, without titles, comments, labels, and the brackets that NumPy or MATLAB print."""
    text = re.sub(r"#.*|^\s*%.*", "", text, flags=re.MULTILINE)
    if printed := re.search(r"\[[\s\[]*[-+.\d][^a-df-z]*\]", text):
        text = " ".join(re.split(r"[][,;\s]+", printed[0]))
    lines, rows = [], []
    for line, cells in split_rows(path, text):
        row = [cell for cell in cells if is_number(cell)]
        if len(row) < 3 or row in (list("0123"), list("1234")):
            continue
        if len(row) % 4:
            raise DareError(
                f"In {path.name}, line {line} has {len(row)} numbers, and each row of a 4x4 calibration has 4: "
                f"{' '.join(cells)[:200]}"
            )
        lines += [line] * len(row)
        rows += [[cell] for cell in row]
    return finite_numbers(Table(path, ["an entry"], lines, rows), 0) if rows else np.empty(0)
