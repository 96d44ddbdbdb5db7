"""Writing a scalar volume as NRRD, MetaImage or NIfTI.

3D Slicer shows tracked data with its numbers unchanged, as RAS. So the world is RAS here, and each format is told so
in its own way: NRRD and NIfTI can say it, and MetaImage, which is always read as LPS, gets x and y negated.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from dare.arrays import Floats, Pixels
from dare.errors import DareError
from dare.io.formats.metaimage import write_metaimage

SWAP_RAS_AND_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])

Writer = Callable[[Path, Pixels, Floats], None]
"""Writes (z, y, x) voxels straight to a path. The matrix takes (x, y, z, 1) indexes to RAS mm."""


def _write_nrrd(path: Path, voxels: Pixels, voxel_to_ras: Floats) -> None:
    import nrrd

    header = {
        "space": "right-anterior-superior",
        "space directions": voxel_to_ras[:3, :3].T,
        "space origin": voxel_to_ras[:3, 3],
        "space units": ["mm"] * 3,
        "kinds": ["domain"] * 3,
    }
    with path.open("wb") as file:
        nrrd.write(file, voxels, header, index_order="C", compression_level=1)


def _write_mha(path: Path, voxels: Pixels, voxel_to_ras: Floats) -> None:
    to_lps = SWAP_RAS_AND_LPS @ voxel_to_ras
    spacing_mm = np.linalg.norm(to_lps[:3, :3], axis=0)
    placement = {
        "TransformMatrix": (to_lps[:3, :3] / spacing_mm).T,
        "Offset": to_lps[:3, 3],
        "ElementSpacing": spacing_mm,
    }
    fields = {name: " ".join(f"{value + 0:.12g}" for value in values.flat) for name, values in placement.items()}
    write_metaimage(path, voxels.shape, np.uint8, np.array_split(voxels, -(-len(voxels) // 16)), fields)


def _write_nifti(path: Path, voxels: Pixels, voxel_to_ras: Floats) -> None:
    from nibabel.nifti1 import Nifti1Image

    image = Nifti1Image(voxels.T, voxel_to_ras)
    image.set_qform(voxel_to_ras, "scanner")
    image.set_sform(voxel_to_ras, "scanner")
    image.header.set_xyzt_units("mm")
    image.to_filename(path)


_WRITERS: dict[str, Writer] = {".nrrd": _write_nrrd, ".mha": _write_mha, ".nii.gz": _write_nifti, ".nii": _write_nifti}


def volume_writer(path: Path) -> Writer:
    """The writer for a file of this name."""
    for suffix, writer in _WRITERS.items():
        if path.name.lower().endswith(suffix):
            return writer
    raise DareError(f"{path.name} names no volume format.\nEnd it in {', '.join(_WRITERS)}.")
