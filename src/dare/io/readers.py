"""Which reader takes which file. A new format is one file and one line here."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import cast

import numpy as np

from dare.arrays import Floats
from dare.errors import DareError
from dare.io.footage import Footage
from dare.io.formats import image_folder, sequence
from dare.io.formats.image_file import is_stack, open_image
from dare.io.formats.numpy_files import read_numpy, read_numpy_poses
from dare.io.formats.tiff_stack import TIFF_SUFFIXES, read_tiff_stack
from dare.io.limits import readable
from dare.io.options import ReadOptions
from dare.io.poses import Poses, poses_from_array, tool_transforms
from dare.io.tables.pose_table import read_pose_table

_BAGS = ".mcap .db3 .bag"
# Readers that need a large library are imported when they are used.
_READERS: dict[str, Callable[[Path, ReadOptions], Footage]] = {
    " ".join(sequence.SUFFIXES): lambda path, options: sequence.read_sequence(path, options.orientation),
    ".npy .npz": read_numpy,
    ".h5 .hdf5": lambda path, options: import_module("dare.io.formats.tus_rec").read_tus_rec(path, options),
    ".dcm .dicom": lambda path, options: import_module("dare.io.formats.dicom").read_dicom(path, options),
    _BAGS: lambda path, options: import_module("dare.io.formats.ros").read_bag(path, options),
    " ".join(TIFF_SUFFIXES): lambda path, _: read_tiff_stack(path),
    ".mp4 .m4v .mov .avi .mpg .mpeg .mkv .webm .wmv .ts .mts": lambda path, _: import_module(
        "dare.io.formats.video"
    ).read_video(path),
}
_NOT_RECORDINGS = {
    ".xml": "a config. Name the recording, and pass this file with --config",
    ".csv .tsv .txt": "a table. Name the frames, and pass this file with --poses or --calibration",
    ".dare": "a saved exam. Open it with dare.load",
    " ".join(image_folder.SUFFIXES): "one image. Name the folder that holds all of the frames",
}


def _kind_of(path: Path, kinds: dict[str, object]) -> str | None:
    return next((suffixes for suffixes in kinds if path.suffix.lower() in suffixes.split()), None)


def open_footage(path: Path, options: ReadOptions) -> Footage:
    if not path.exists():
        raise DareError(f"{path} does not exist.")
    if path.is_dir():
        return _oriented(_open_folder(path, options), options)
    with readable(path), path.open("rb") as file:
        start = file.read(132)
    if not start:
        raise DareError(f"{path.name} is empty.")
    # Scanners give DICOM files any name.
    if kind := ".dcm .dicom" if start[128:] == b"DICM" else _kind_of(path, dict(_READERS)):
        footage = _READERS[kind](path, options)
        if len(siblings := _recordings_in(path.parent)) != 1 or siblings[0].name != path.name:
            return _oriented(footage, options)
        return _oriented(replace(footage, beside=(path.parent,)), options)
    if kind := _kind_of(path, dict(_NOT_RECORDINGS)):
        raise DareError(f"{path.name} is not a recording but {_NOT_RECORDINGS[kind]}.")
    raise DareError(f"{path.name} is of no known format. A recording is a folder of images, or {' '.join(_READERS)}.")


def _recordings_in(folder: Path) -> list[Path]:
    with readable(folder):
        found = [entry for entry in folder.iterdir() if _kind_of(entry, dict(_READERS))]
    named = [entry for entry in found if entry.stem.lower() != "poses" and not entry.name.startswith(".")]
    return [entry for entry in named if entry.suffix.lower() not in TIFF_SUFFIXES or _has_pages(entry)]


def _has_pages(path: Path) -> bool:
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return False
    with suppress(DareError), open_image(path) as image:
        return is_stack(image)
    return False


def _is_bag(path: Path) -> bool:
    if path.is_dir():
        return (path / "metadata.yaml").is_file() and any(
            map(Path.is_file, [*path.glob("*.mcap*"), *path.glob("*.db3*")])
        )
    return path.suffix.lower() in _BAGS.split()


def _open_folder(folder: Path, options: ReadOptions) -> Footage:
    """The ROS 2 bag that it is, or its images, or else the one recording in it."""
    if _is_bag(folder):
        return _READERS[_BAGS](folder, options)
    has_images = any(not _has_pages(folder / name) for name in image_folder.image_names(folder)) or any(
        (folder / name).is_dir() for name in image_folder.SUBFOLDERS
    )
    if not has_images and len(recordings := _recordings_in(folder)) == 1 and recordings[0].is_file():
        return open_footage(recordings[0], replace(options, orientation=None))
    return image_folder.read_image_folder(folder)


def _oriented(footage: Footage, options: ReadOptions) -> Footage:
    if options.orientation is None or footage.frames is None or footage.path.suffix.lower() in sequence.SUFFIXES:
        return footage
    region = None if footage.region is None else sequence.flipped(footage.region, options.orientation)
    return replace(footage, frames=sequence.oriented(footage.frames, options.orientation), region=region)


def open_poses(source: Path | Floats, options: ReadOptions) -> Poses:
    """Poses from a table, an array, a ROS bag, or a PLUS or Slicer tracker file."""
    if not isinstance(source, Path):
        return poses_from_array(source, "the array", options.length_unit)
    suffix = source.suffix.lower()
    if suffix in sequence.SUFFIXES:
        tracker = sequence.read_sequence(source, pixels=False)
        if not tracker.transforms:
            raise DareError(f"{source.name} holds no transform, so it is no tracker file.")
        timed = (
            np.arange(tracker.count)
            if tracker.timestamps_s is None
            else np.flatnonzero(np.isfinite(tracker.timestamps_s))
        )
        transforms = {link: track.take(timed) for link, track in tracker.transforms.items()}
        nameless = transforms.get(sequence.NAMELESS)
        return Poses(
            name=source.name,
            transforms=transforms if nameless is None else tool_transforms(nameless, options.unit_mm or 1.0),
            timestamps_s=None if tracker.timestamps_s is None else tracker.timestamps_s[timed],
            named=nameless is None,
        )
    if suffix in (".h5", ".hdf5"):
        return cast(Poses, import_module("dare.io.formats.tus_rec").read_tus_rec_poses(source, options))
    if _is_bag(source):
        return cast(Poses, import_module("dare.io.formats.ros").read_bag_poses(source, options))
    return read_numpy_poses(source, options) if suffix in (".npy", ".npz") else read_pose_table(source, options)


def file_beside(footage: Footage, names: tuple[str, ...]) -> Path | None:
    """The first file of these names, in any letter case, that belongs to the footage."""
    for folder in footage.beside:
        with readable(folder):
            present = {entry.name.lower(): entry for entry in folder.iterdir()}
        if name := next((name for name in names if name in present), None):
            return present[name]
    return None
