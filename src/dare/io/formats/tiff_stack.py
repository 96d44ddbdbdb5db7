"""A TIFF file with a page for each frame, as ImageJ and MATLAB write."""

from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from dare.arrays import Array
from dare.errors import DareError
from dare.io.footage import Footage
from dare.io.formats.image_file import frame_pixels, open_image, stacked
from dare.io.frames import grey_frames, pieces

TIFF_SUFFIXES = (".tif", ".tiff")


def read_tiff_stack(path: Path) -> Footage:
    with open_image(path) as image:
        model, count = frame_pixels(image), getattr(image, "n_frames", 1)
    if count < 2:
        raise DareError(f"{path.name} is not a recording but one image. Name the folder that holds all of the frames.")

    def page(image: Image.Image, index: int) -> tuple[str, Array]:
        image.seek(index)
        return f"Page {index + 1} of {path.name}", frame_pixels(image)

    def decode(wanted: Array) -> Iterator[Array]:
        with open_image(path) as image:
            for part in pieces(wanted, model.nbytes):
                yield stacked((page(image, index) for index in part.tolist()), "its first page", model)

    frames = grey_frames(path, (count, model.shape[0], model.shape[1]), model.dtype, decode)
    return Footage(path=path, kind="multi-page TIFF", frames=frames, count=count)
