"""Which picture area a recording gets: the user's, the config's, the file's, or the one found in the frames."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from dare.arrays import Mask
from dare.errors import DareError
from dare.geometry import as_floats
from dare.io.footage import Footage
from dare.io.formats.image_file import read_image
from dare.io.frames import Frames
from dare.io.options import is_path
from dare.picture.area import SAMPLE_FRAMES, Picture, find_picture
from dare.picture.fan import fit_fan
from dare.plus_config import PlusConfig


def choose_picture(frames: Frames, footage: Footage, config: PlusConfig | None, choice: Any) -> Picture:
    check_mask_choice(choice, config)
    shape, word = frames.shape[1:], _word(choice)
    if word == "none":
        return Picture.of(np.ones(shape, bool), "whole image", footage.probe)
    if (mask := drawn_mask(choice, shape)) is not None:
        if fan := fit_fan(mask):
            return Picture.of(mask, "given fan", fan.probe())
        # A rectangle that cuts off a name does not make a curved probe linear.
        probe = choose_picture(frames, footage, config, "auto").probe
        return Picture.of(mask, "given mask", probe if probe.apex_px or probe.upward else None)

    clip = config.mask(shape) if config else None
    if config and config.fan and clip is not None:
        return Picture.of(clip, "config's fan", config.fan.probe())
    bounds = np.ones(shape, bool) if clip is None else clip
    if word == "config":
        return Picture.of(bounds, "config's rectangle", footage.probe)
    if footage.region is not None and (bounds & footage.region).any():
        bounds = bounds & footage.region
    if footage.probe is not None:
        return Picture.of(bounds, "file's own mask", footage.probe)
    return find_picture(frames.sample(SAMPLE_FRAMES).read(), bounds)


def check_mask_choice(choice: Any, config: PlusConfig | None) -> None:
    """Refuse what is wrong whatever the size of the frames, so that a stream need not wait for its first."""
    if (word := _word(choice)) == "config" and config is None:
        raise DareError("--mask config takes the clip rectangle and fan of a PLUS config.\nPass one with --config.")
    if word is None:
        _require_picture(all(sides[2:]) if (sides := _rectangle(choice)) else _drawing(choice).any())


def finds_picture(choice: Any, config: PlusConfig | None) -> bool:
    """Whether the picture area of a stream depends on its pixels."""
    return _word(choice) == "auto" and not (config and config.fan)


def drawn_mask(choice: Any, shape: tuple[int, ...]) -> Mask | None:
    """The mask that a rectangle, an image or an array gives. None for the words auto, config and none."""
    if _word(choice):
        return None
    if sides := _rectangle(choice):
        left, top, width, height = sides
        mask = np.zeros(shape, bool)
        mask[top : top + height, left : left + width] = True
    elif (mask := _drawing(choice)).shape != shape:
        raise DareError(
            f"The mask has the shape {mask.shape} (rows, columns), and the frames {shape}. They must agree."
        )
    _require_picture(mask.any())
    return mask


def _word(choice: Any) -> str | None:
    if choice is None or isinstance(choice, bool):
        return "auto" if choice else "none"
    word = choice.strip().lower() if isinstance(choice, str) else None
    return word if word in ("auto", "config", "none") else None


def _rectangle(choice: Any) -> list[int]:
    """Left, top, width and height, or nothing if `choice` is no rectangle."""
    is_rectangle = isinstance(choice, str) and re.fullmatch(r"\s*\d{1,9}([\s,]+\d{1,9}){3}\s*", choice)
    return [int(side) for side in re.findall(r"\d+", choice)] if is_rectangle else []


def _drawing(choice: Any) -> Mask:
    if not is_path(choice):
        return np.asarray(as_floats(choice, "The mask") != 0)
    if not Path(choice).is_file():
        raise DareError(
            f"--mask takes auto, config, none, LEFT,TOP,WIDTH,HEIGHT or an image, and there is no file {choice}."
        )
    image = read_image(Path(choice))
    return np.asarray(image > image.max() / 2)


def _require_picture(has_picture: bool | np.bool_) -> None:
    if not has_picture:
        raise DareError("The mask hides every pixel. It must be white, or true, where there is picture.")
