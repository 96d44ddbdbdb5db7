"""Which picture area a recording gets: the user's, the config's, the file's, or the one found in the frames."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from dare.arrays import Mask, Shape
from dare.errors import DareError
from dare.geometry import as_floats
from dare.io.footage import Footage
from dare.io.formats.image_folder import read_image
from dare.io.frames import Frames
from dare.io.options import is_path
from dare.picture.area import SAMPLE_FRAMES, Picture, find_picture
from dare.picture.fan import fit_fan
from dare.plus_config import PlusConfig


def choose_picture(frames: Frames, footage: Footage, config: PlusConfig | None, choice: Any) -> Picture:
    shape = frames.shape[1:]
    word = choice.strip().lower() if isinstance(choice, str) else None
    if choice is None or choice is False or word == "none":
        return Picture.of(np.ones(shape, bool), "whole image", footage.probe)
    if word not in ("auto", "config") and choice is not True:
        mask = _given_mask(choice, shape)
        if fan := fit_fan(mask):
            return Picture.of(mask, "given fan", fan.probe())
        # A rectangle that cuts off a name does not make a curved probe linear.
        probe = choose_picture(frames, footage, config, "auto").probe
        return Picture.of(mask, "given mask", probe if probe.apex_px or probe.upward else None)
    if word == "config" and config is None:
        raise DareError("--mask config takes the clip rectangle and fan of a PLUS config.\nPass one with --config.")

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


def _given_mask(choice: Any, shape: Shape) -> Mask:
    if isinstance(choice, str) and re.fullmatch(r"\s*\d+([\s,]+\d+){3}\s*", choice):
        left, top, width, height = map(int, re.findall(r"\d+", choice))
        mask = np.zeros(shape, bool)
        mask[top : top + height, left : left + width] = True
    elif is_path(choice):
        if not Path(choice).is_file():
            raise DareError(
                f"--mask takes auto, config, none, LEFT,TOP,WIDTH,HEIGHT or an image, and there is no file {choice}."
            )
        image = read_image(Path(choice))
        mask = image > image.max() / 2
    else:
        mask = as_floats(choice, "The mask") != 0
    if mask.shape != shape:
        raise DareError(
            f"The mask has the shape {mask.shape} (rows, columns), and the frames {shape}. They must agree."
        )
    if not mask.any():
        raise DareError("The mask hides every pixel. It must be white, or true, where there is picture.")
    return mask
