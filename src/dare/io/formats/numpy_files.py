"""NumPy's .npy and .npz, streamed, and never unpickled."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from dare.arrays import Array, Floats
from dare.errors import DareError
from dare.io.footage import Footage
from dare.io.frames import Frames, grey_frames, pieces
from dare.io.limits import MAX_DEFLATE_RATIO, readable
from dare.io.options import TIMES_S, ReadOptions
from dare.io.poses import Poses, poses_from_array
from dare.io.tables.pose_table import likely_time_unit
from dare.memory import require_memory

FRAME_KEYS = ("frames", "images", "imgs", "video")
POSE_KEYS = ("image_to_world", "poses", "tforms", "transforms")
TIME_KEYS = ("timestamps_s", "timestamps", "times")
_FAULTS = (ValueError, EOFError, TokenError, RuntimeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class _Stored:
    """An array in a .npy, or one `member` of a .npz. It is read by rising indices of its first axis."""

    path: Path
    member: str | None
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype
    offset: int

    def read(self) -> Array:
        require_memory(math.prod(self.shape) * self.dtype.itemsize, f"Reading {self.path.name}", "Save it in C order.")
        with _opened(self.path, self.member) as (file, _):
            return np.asarray(npy.read_array(file, allow_pickle=False))

    def slabs(self, wanted: Array) -> Iterator[Array]:
        size = math.prod(self.shape[1:]) * self.dtype.itemsize
        if self.fortran:
            whole = self.read()
            yield from (whole[part] for part in pieces(wanted, size))
            return
        with _opened(self.path, self.member) as (file, _):
            for part in pieces(wanted, size):
                slab = np.empty((len(part), *self.shape[1:]), self.dtype)
                for index, entry in zip(part.tolist(), slab, strict=True):
                    file.seek(self.offset + index * size)
                    entry[...] = np.frombuffer(file.read(size), self.dtype).reshape(entry.shape)
                yield slab


@contextmanager
def _opened(path: Path, member: str | None) -> Iterator[tuple[IO[bytes], int]]:
    """The array's bytes, and the most that there can be of them."""
    with readable(path, *_FAULTS):
        if member is None:
            with path.open("rb") as file:
                yield file, path.stat().st_size
        else:
            with zipfile.ZipFile(path) as archive, archive.open(member) as entry:
                yield entry, min(archive.getinfo(member).file_size, path.stat().st_size * MAX_DEFLATE_RATIO)


def _stored(path: Path, member: str | None = None) -> _Stored:
    with _opened(path, member) as (file, size):
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        stored = _Stored(path, member, *read_header(file), file.tell())
    if stored.dtype.hasobject:
        raise DareError(f"{path.name} holds pickled objects, which are never loaded.\nSave plain arrays of numbers.")
    if (needed := math.prod(stored.shape) * stored.dtype.itemsize) > size - stored.offset:
        raise DareError(
            f"{path.name} is truncated: it describes an array of {stored.shape}, {needed:,} bytes, "
            f"and holds at most {size - stored.offset:,}."
        )
    return stored


def _members(path: Path) -> dict[str, str]:
    with readable(path, *_FAULTS), zipfile.ZipFile(path) as archive:
        return {name.removesuffix(".npy").lower(): name for name in archive.namelist() if name.endswith(".npy")}


def _find(path: Path, keys: tuple[str, ...]) -> _Stored | None:
    members = _members(path)
    return next((_stored(path, members[key]) for key in keys if key in members), None)


def _only_array(path: Path, keys: tuple[str, ...]) -> _Stored:
    if path.suffix.lower() == ".npy":
        return _stored(path)
    members = _members(path)
    if found := _find(path, tuple(members) if len(members) == 1 else keys):
        return found
    raise DareError(f"{path.name} has no array named {' or '.join(keys)}. It has: {', '.join(members) or 'none'}.")


def read_array(path: Path) -> Array:
    return _stored(path).read()


def stacked_frames(path: Path, array: Any, slabs: Any) -> Frames:
    """Frames from anything with a `shape` and a `dtype`: (N, rows, columns), or with a last axis of colours."""
    shape = tuple(array.shape)
    if shape[1:] == (4, 4):
        raise DareError(f"{path.name} holds poses, not frames.\nName the frames, and pass this file with --poses.")
    if not (len(shape) == 3 or (len(shape) == 4 and 0 < shape[3] <= 4)):
        raise DareError(f"The frames in {path.name} must be (N, rows, columns) or (N, rows, columns, 3), not {shape}.")
    return grey_frames(path, (shape[0], shape[1], shape[2]), array.dtype, slabs)


def read_numpy_poses(path: Path, options: ReadOptions) -> Poses:
    values = _only_array(path, POSE_KEYS).read()
    return poses_from_array(values, path.name, options.length_unit, _times_s(path, options))


def _times_s(path: Path, options: ReadOptions) -> Floats | None:
    if path.suffix.lower() == ".npy" or (stored := _find(path, TIME_KEYS)) is None:
        return None
    if stored.dtype.kind not in "uif":
        raise DareError(f"The times in {path.name} must be numbers, not {stored.dtype}.")
    stamps = stored.read().astype(np.float64).ravel()
    unit = "s" if stored.member == "timestamps_s.npy" else options.time_unit or likely_time_unit(stamps)
    return stamps * TIMES_S[unit]


def read_numpy(path: Path, options: ReadOptions) -> Footage:
    stored = _only_array(path, FRAME_KEYS)
    frames = stacked_frames(path, stored, stored.slabs)
    times_s = _times_s(path, options)
    poses = _find(path, POSE_KEYS) if stored.member else None
    mask = _find(path, ("mask",)) if stored.member else None
    return Footage(
        path=path,
        kind="NumPy array",
        frames=frames,
        count=len(frames),
        timestamps_s=times_s if times_s is not None and len(times_s) == len(frames) else None,
        poses=read_numpy_poses(path, options) if poses else None,
        places_pixels=poses is not None and poses.member == "image_to_world.npy",
        region=mask.read().astype(bool) if mask and mask.shape == frames.shape[1:] else None,
        colour=len(stored.shape) == 4,
    )
