"""Where a sequence file itself puts its pixels. PLUS leaves that to the calibration, but Slicer and ITK do not."""

import re

import numpy as np

from dare.arrays import Floats
from dare.errors import DareError
from dare.io.formats.raster import Raster, numbers_by_frame
from dare.io.options import LENGTHS_MM

_VECTOR = re.compile(r"\(([^()]*)\)")


def pixel_to_image(raster: Raster, frame_spacings: dict[int, str], count: int) -> Floats | None:
    """(4, 4) in mm, or one for each frame if their spacings differ. None if it is the identity, which says nothing."""
    if (spacings := _spacings_by_frame(raster, frame_spacings, count)) is not None:
        matrices = _scalings(raster, spacings[0] if (spacings == spacings[0]).all() else spacings)
    elif (geometry := _slicer_geometry(raster)) is not None:
        matrices = geometry
    else:
        matrices = _scalings(raster, _header_spacing(raster))
    return None if np.allclose(matrices, np.eye(4)) else matrices


def _scalings(raster: Raster, spacings: Floats) -> Floats:
    """(..., 4, 4) from (..., 2)."""
    if not (np.isfinite(spacings).all() and (spacings > 0).all()):
        raise DareError(f"{raster.path.name} gives a pixel spacing that is not above 0.\nCorrect or remove it.")
    mean = spacings.mean(axis=-1, keepdims=True)
    return np.concatenate([spacings, mean, np.ones_like(mean)], axis=-1)[..., None] * np.eye(4)


def _spacings_by_frame(raster: Raster, texts: dict[int, str], count: int) -> Floats | None:
    """(count, 2). A frame that states none has that of the last frame that did."""
    stated = {index: " ".join(texts[index].split()[:2]) for index in sorted(texts)}
    spacings = numbers_by_frame(raster.path, "ElementSpacing", stated, 2)
    if (spacings == 1).all():
        return None
    return np.asarray(spacings[np.maximum(np.searchsorted(list(stated), np.arange(count), "right") - 1, 0)])


def _header_spacing(raster: Raster) -> Floats:
    """The step to the next column and to the next row, from MetaImage's or NRRD's fields."""
    fields = raster.fields
    try:
        if vectors := _VECTOR.findall(fields.get("space directions", "")):
            steps = [float(np.linalg.norm(np.array(vector.split(","), float))) for vector in vectors]
        elif "spacings" in fields:
            axes = zip(fields["spacings"].split(), reversed(raster.kinds), strict=False)
            steps = [float(step) for step, kind in axes if kind == "space" and step.lower() != "nan"]
        else:
            steps = [float(step) for step in fields.get("ElementSpacing", fields.get("ElementSize", "")).split()]
    except ValueError as error:
        raise DareError(f"The pixel spacing in the header of {raster.path.name} is not made of numbers.") from error
    return np.array(steps[:2]) * _unit_mm(raster) if len(steps) >= 2 else np.ones(2)


def _unit_mm(raster: Raster) -> float:
    """NRRD may name a unit for each axis. Any that is no length, such as "pixel" or "s", changes nothing."""
    units = re.findall(r"\w+", raster.fields.get("space units", raster.fields.get("units", "")).lower())
    return next((LENGTHS_MM[unit] for unit in units if unit in LENGTHS_MM), 1.0)


def _slicer_geometry(raster: Raster) -> Floats | None:
    """The IJKToRAS that the frames of a Slicer sequence share."""
    if not any(key.endswith("index values") for key in raster.fields):
        return None
    text = raster.fields.get("space directions", "") + raster.fields.get("space origin", "(0,0,0)")
    vectors = {index: text.replace(",", " ") for index, text in enumerate(_VECTOR.findall(text))}
    if len(vectors) != 4:
        return None
    matrix = np.eye(4)
    matrix[:3] = numbers_by_frame(raster.path, "a vector of space", vectors, 3).T * _unit_mm(raster)
    if raster.fields.get("space", "").lower() in ("left-posterior-superior", "lps"):
        matrix[:2] *= -1
    return matrix
