"""A user's list of the frames to hold out."""

from pathlib import Path

import numpy as np

from dare.arrays import Pixels
from dare.errors import DareError
from dare.evaluation.trial import picture_digest
from dare.store.snapshot import Snapshot


def frames_listed(path: Path, snapshot: Snapshot, folders: list[Path]) -> list[int]:
    """The frames that a text file names, one on each line: a number, or an image beside the list or in `folders`."""
    from dare.io.formats.image_file import read_image

    numbers: list[int] = []
    images: dict[str, Pixels] = {}
    for line in filter(None, map(str.strip, path.read_text("utf-8-sig", "replace").splitlines())):
        if line.isdecimal():
            numbers.append(int(line))
        elif not line.startswith("#"):
            places = [folder / line.replace("\\", "/") for folder in (path.parent, *folders)]
            if not (found := {place.resolve() for place in places if place.is_file()}):
                raise DareError(f"{path.name} lists {line[:80]!r}, which is neither a frame's number nor an image.")
            if len(found) > 1:
                raise DareError(f"{path.name} lists {line!r}, which is in {len(found)} folders.\nAdd the folder.")
            images[line] = read_image(found.pop())
    return numbers + _frames_showing(images, snapshot.as_recorded)


def _frames_showing(images: dict[str, Pixels], snapshot: Snapshot) -> list[int]:
    # A sweep keeps no file names and drops untracked frames, so an image is known by its pixels.
    frames: dict[str, list[int]] = {name: [] for name in images}
    for segment, start, stop in snapshot.runs() if images else []:
        shown: dict[bytes, list[int]] = {}
        for index in range(start, stop):
            shown.setdefault(picture_digest(snapshot.frame(index), None), []).append(index)
        for name, image in images.items():
            if image.shape == segment.shape and image.dtype == np.uint8:
                frames[name] += shown.get(picture_digest(image, segment.mask), [])
    if missing := [name for name, found in frames.items() if not found]:
        raise DareError(f"{missing[0]} is to be held out, but no input has it as a tracked frame.\nList it by number.")
    return [index for found in frames.values() for index in found]
