"""TUS-REC scans: HDF5 with `frames` and `tforms`, and the data set's calib_matrix.csv."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from dare.arrays import Array
from dare.errors import DareError
from dare.io.footage import Footage
from dare.io.formats.numpy_files import stacked_frames
from dare.io.frames import pieces
from dare.io.limits import MAX_FRAMES, readable
from dare.io.options import ReadOptions
from dare.io.poses import Poses, poses_from_array

_FAULTS = (KeyError, RuntimeError, ValueError)


def read_tus_rec(path: Path, options: ReadOptions) -> Footage:
    def decode(wanted: Array) -> Iterator[Array]:
        with readable(path, *_FAULTS), h5py.File(path, "r") as file:
            data = file["frames"]
            for part in pieces(wanted, data.nbytes // len(data)):
                yield data[part[0] : part[-1] + 1] if part[-1] - part[0] < len(part) else data[part]

    with readable(path, *_FAULTS), h5py.File(path, "r") as file:
        frames = stacked_frames(path, _dataset(path, file, "frames"), decode)
        tracked = path if "tforms" in file else None
    # The data set keeps one calibration, up to two folders above its scans, and may keep the poses apart.
    folders = path.resolve().parents[:3]
    calibrations = (folder / "calib_matrix.csv" for folder in folders)
    apart = folders[-1] / "transfs" / folders[0].name / path.name
    tracked = tracked or (apart if apart.is_file() else None)
    return Footage(
        path=path,
        kind="TUS-REC scan",
        frames=frames,
        count=len(frames),
        poses=read_tus_rec_poses(tracked, options) if tracked else None,
        calibration=next(filter(Path.is_file, calibrations), None),
    )


def read_tus_rec_poses(path: Path, options: ReadOptions) -> Poses:
    with readable(path, *_FAULTS), h5py.File(path, "r") as file:
        tforms = _dataset(path, file, "tforms")
        if tforms.size > 16 * MAX_FRAMES:
            raise DareError(f"{path.name} claims poses of the shape {tforms.shape}. The limit is {MAX_FRAMES:,} poses.")
        return poses_from_array(np.asarray(tforms), path.name, options.length_unit)


def _dataset(path: Path, file: h5py.File, name: str) -> h5py.Dataset:
    data = file.get(name)
    if not isinstance(data, h5py.Dataset) or not data.shape:
        raise DareError(
            f"{path.name} has no array `{name}`, as a TUS-REC scan does. It has: {', '.join(file) or 'none'}."
        )
    # HDF5 gives zeros for what was never written, so a small file can claim any size.
    if data.chunks:
        complete = data.id.get_num_chunks() >= np.prod(np.ceil(np.divide(data.shape, data.chunks)))
    else:
        complete = data.id.get_storage_size() >= data.nbytes
    if not complete:
        raise DareError(f"{path.name} is incomplete: it claims `{name}` of {data.shape}, and does not hold all of it.")
    return data
