"""A folder of previews. It is an image folder, so it can be read back as a sweep."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from dare import progress
from dare.arrays import Array
from dare.io.formats.image_folder import frame_names, write_images
from dare.io.tables.pose_writer import write_pose_table
from dare.probe import Plane
from dare.view import View

PREVIEW_FILES = [f"{folder}{'[0-9]' * digits}.png" for folder in ("", "covered/", "confidence/") for digits in (4, 5)]
"""Patterns for the images that `write_previews` makes."""


def write_previews(folder: Path, views: Iterable[View], planes: Sequence[Plane]) -> list[float]:
    """Write images, `covered/`, `confidence/` and poses.csv. Returns the share of each image that is covered."""
    names, covered = frame_names(len(planes)), []

    def files() -> Iterator[tuple[Path, Array]]:
        for name, view in zip(names, progress.track(views, "Reslicing", len(planes)), strict=True):
            covered.append(float(view.covered.mean()))
            yield folder / name, view.image
            yield folder / "covered" / name, view.covered
            yield folder / "confidence" / name, np.ceil(255 * view.confidence).astype(np.uint8)

    write_images(files())
    write_pose_table(folder / "poses.csv", np.array([plane.image_to_world for plane in planes]), None, names)
    return covered
