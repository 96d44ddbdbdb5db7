"""A folder of numbered images. With `images/` and `poses.npy` it is an Ultra-NeRF sweep."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from dare.arrays import Array, Floats, Pixels
from dare.errors import DareError
from dare.io.footage import Footage
from dare.io.formats.image_file import frame_pixels, is_stack, open_image, stacked
from dare.io.frames import grey_frames, pieces
from dare.io.limits import readable
from dare.io.tables.pose_writer import write_pose_table
from dare.workers import in_parallel

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm")
SUBFOLDERS = ("images", "frames")


def image_names(folder: Path) -> list[str]:
    """The folder's images in natural order, 2 before 10, without hidden files and a mask.png."""
    with readable(folder):
        found = [entry for entry in folder.iterdir() if entry.suffix.lower() in SUFFIXES]
    names = [entry.name for entry in found if not entry.name.startswith(".") and entry.stem.lower() != "mask"]
    return sorted(names, key=_natural_order)


def _natural_order(name: str) -> list[str | tuple[int, float]]:
    # A name that holds one decimal number is a time, in which .5 comes after .25.
    stem = Path(name).stem.lower()
    parts = re.split(r"(\d+\.\d+)" if re.fullmatch(r"\D*\d+\.\d+\D*", stem) else r"(\d+)", stem)
    return [(int(part.split(".")[0]), float(part)) if index % 2 else part for index, part in enumerate(parts)]


def read_image_folder(path: Path) -> Footage:
    subfolders = [path / name for name in SUBFOLDERS if (path / name).is_dir()]
    folder = max([path, *subfolders], key=lambda each: len(image_names(each)))
    if not (names := image_names(folder)):
        raise DareError(f"{path} holds no image ({', '.join(SUFFIXES)}).\nName the folder of frames, or a recording.")
    typical = names[len(names) // 2]
    model = _read_frame(folder / typical)

    def read(part: Array) -> Array:
        return stacked(((names[index], _read_frame(folder / names[index])) for index in part), typical, model)

    def decode(wanted: Array) -> Iterator[Array]:
        return in_parallel(read, pieces(wanted, 4 * model.nbytes))

    ultra_nerf = folder.name == "images" and folder != path and (path / "poses.npy").is_file()
    return Footage(
        path=path,
        kind="Ultra-NeRF sweep" if ultra_nerf else "image folder",
        frames=grey_frames(path, (len(names), model.shape[0], model.shape[1]), model.dtype, decode),
        count=len(names),
        names=names,
        centred=ultra_nerf,
        beside=(path, folder),
    )


def _read_frame(path: Path) -> Array:
    with open_image(path) as image:
        if is_stack(image):
            raise DareError(f"{path.name} has a page for each frame, so it is a recording of its own.\nName that file.")
        return frame_pixels(image)


def frame_names(count: int) -> list[str]:
    """The names that `write_images` gives."""
    return [f"{index:0{max(4, len(str(count - 1)))}d}.png" for index in range(count)]


def write_images(files: Iterable[tuple[Path, Array]]) -> None:
    """Write (path, uint8 or bool image) pairs as PNG, on every core, making folders as needed."""

    def write(file: tuple[Path, Array]) -> None:
        path, image = file
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image * np.uint8(255) if image.dtype == bool else image).save(path, "PNG", compress_level=1)

    for _ in in_parallel(write, files):
        pass


def write_image_folder(
    folder: Path, images: Iterable[Pixels], image_to_world: Floats, timestamps_s: Floats | None = None
) -> None:
    """Write frames and their poses.csv straight into `folder`, which is usually a draft from `new_folder`."""
    names = frame_names(len(image_to_world))
    write_images((folder / name, image) for name, image in zip(names, images, strict=True))
    write_pose_table(folder / "poses.csv", image_to_world, timestamps_s, names)
