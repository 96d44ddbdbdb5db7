"""PLUS and Slicer sequence files: frames, with transforms and a time for each. No calibration is needed here."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from dare.arrays import Array, Floats
from dare.errors import DareError
from dare.io.footage import Footage
from dare.io.formats.metaimage import open_metaimage
from dare.io.formats.nrrd_file import open_nrrd
from dare.io.formats.raster import Raster, numbers_by_frame
from dare.io.formats.sequence_geometry import pixel_to_image
from dare.io.formats.sequence_picture import NOMINAL_TIMES, parse_picture
from dare.io.frames import Frames, grey_frames, pieces
from dare.io.limits import check_size
from dare.memory import require_memory
from dare.output import PathLike
from dare.tracking.transforms import ABSENT, OK, Link, Track, link_of

SUFFIXES = (".mha", ".mhd", ".nrrd", ".nhdr")
NAMELESS = ("", "")
"""The link of a tracker file's only transform, if its name gives no two coordinate frames."""
_FRAME_FIELD = re.compile(r"Seq_Frame(\d{1,18})_(.+)")

PerFrame = dict[str, dict[int, str]]
"""For each field's name, its text in each frame that has it."""


def read_sequence(path: PathLike, orientation: str | None = None, *, pixels: bool = True) -> Footage:
    """Read the header, leaving the frames to be decoded on demand, flipped to MF as PLUS does.

    `orientation` stands in for the header's. Without `pixels`, only transforms and times are taken.
    """
    path = Path(path)
    raster = open_nrrd(path) if path.suffix.lower() in (".nrrd", ".nhdr") else open_metaimage(path)
    count, rows, columns, channels = _sizes(raster)
    check_size(path, count, rows, columns)
    fields = _per_frame(raster, count)
    frames = None
    doubts: tuple[str, ...] = ()
    if pixels and rows * columns > 1:
        _require_b_mode(raster, bool(fields))
        raster.check_data()
        code, doubts = _orientation(raster, orientation, bool(fields))
        frames = oriented(_frames(raster, count, rows, columns, channels), code)
    region, probe = parse_picture(raster.fields, (rows, columns)) if orientation is None else (None, None)
    image_valid = np.ones(count, bool)
    for index, status in (fields.get("ImageStatus") or fields.get("Status", {})).items():
        image_valid[index] = status.upper() == OK
    return Footage(
        path=path,
        kind="PLUS sequence" if fields else "image stack",
        frames=frames,
        count=count,
        timestamps_s=_times(raster, fields, count),
        image_valid=image_valid,
        transforms=_transforms(path, fields, count, lone=not pixels),
        frame_fields=fields,
        pixel_to_image=None if frames is None else pixel_to_image(raster, fields.get("ElementSpacing", {}), count),
        region=region,
        probe=probe,
        colour=channels > 1,
        doubts=doubts,
    )


def oriented(frames: Frames, code: str) -> Frames:
    """Frames stored as `code`, as MF: UF reverses columns, MN rows, and UN both."""
    return frames.mapped(lambda piece: flipped(piece, code))


def flipped(images: Array, code: str) -> Array:
    return images[..., :: -1 if code[1] == "N" else 1, :: -1 if code[0] == "U" else 1]


def _sizes(raster: Raster) -> tuple[int, int, int, int]:
    """(frames, rows, columns, channels)"""
    sizes = {kind: [n for n, k in zip(raster.shape, raster.kinds, strict=True) if k == kind] for kind in raster.kinds}
    space, channels = sizes.get("space", []), math.prod(sizes.get("colour", []))
    if len(space) > 2 and math.prod(space[:-2]) > 1:
        raise _volume(raster, space)
    if len(space) < 2 or channels > 4 or (channels > 1 and raster.kinds[-1] != "colour"):
        raise DareError(f"{raster.path.name} is not a series of 2D images: its axes are {raster.kinds[::-1]}.")
    return math.prod(sizes.get("frames", [])), space[-2], space[-1], channels


def _volume(raster: Raster, sizes: list[int]) -> DareError:
    return DareError(
        f"{raster.path.name} is a 3D volume of {' x '.join(map(str, reversed(sizes)))} voxels, reconstructed or from a "
        "3D probe, and not a sweep of tracked 2D frames.\nPass the recording that it was made from."
    )


def _header(raster: Raster, key: str) -> str:
    """A field by its NRRD name, which MetaImage writes as one word."""
    return raster.fields.get(key, raster.fields.get(key.title().replace(" ", ""), "")).upper()


def _require_b_mode(raster: Raster, has_frame_fields: bool) -> None:
    if (kind := _header(raster, "ultrasound image type")).startswith("RF"):
        raise DareError(
            f"{raster.path.name} holds RF data ({kind}), not B-mode images.\n"
            "Convert it to brightness and scan-convert it first, for instance with PLUS's RfProcessor."
        )
    # PLUS has written volumes whose last axis claims to be frames. Their place in space gives them away.
    placed = any(word.strip("+-0.") for word in raster.fields.get("Offset", "").split())
    if placed and not has_frame_fields and len(raster.shape) == 3:
        raise _volume(raster, list(raster.shape))


def _orientation(raster: Raster, given: str | None, is_plus: bool) -> tuple[str, tuple[str, ...]]:
    code = given or _header(raster, "ultrasound image orientation")
    if code in ("", "??"):
        doubt = "The file does not say how its images lie, so they are taken as MF. If not, pass --orientation."
        return "MF", (doubt,) if is_plus else ()
    if code[:2] in ("FM", "FU", "NM", "NU"):
        raise DareError(
            f"{raster.path.name} holds one scanline in each row (orientation {code}), not a picture.\n"
            "Scan-convert it first, for instance with PLUS's ScanConvert."
        )
    if not re.fullmatch("[MU][FN][AD]?", code):
        raise DareError(
            f"{raster.path.name} has the unknown image orientation {code!r}.\n"
            "Say how its images lie with --orientation MF, UF, MN or UN."
        )
    return code, ()


def _frames(raster: Raster, count: int, rows: int, columns: int, channels: int) -> Frames:
    shape = (count, rows, columns, channels)
    if count == 1 or raster.kinds[0] == "frames":
        return grey_frames(raster.path, shape[:3], raster.dtype, lambda wanted: raster.slabs(wanted, shape))

    # Older Slicer files interleave the frames, pixel by pixel, so they cannot be streamed.
    whole = np.moveaxis(raster.read(), raster.kinds.index("frames"), 0).reshape(shape)

    def decode(wanted: Array) -> Iterator[Array]:
        return (whole[part] for part in pieces(wanted, whole[0].nbytes))

    return grey_frames(raster.path, shape[:3], raster.dtype, decode)


def _per_frame(raster: Raster, count: int) -> PerFrame:
    fields: PerFrame = {}
    for key, text in raster.fields.items():
        if (match := _FRAME_FIELD.fullmatch(key)) and (index := int(match[1])) < count:
            fields.setdefault(match[2], {})[index] = text
    return fields


def _times(raster: Raster, fields: PerFrame, count: int) -> Floats | None:
    if NOMINAL_TIMES in raster.fields:
        return None
    if stamps := fields.get("Timestamp") or fields.get("UnfilteredTimestamp"):
        times = np.full(count, np.nan)
        times[list(stamps)] = numbers_by_frame(raster.path, "Timestamp", stamps, 1)[:, 0]
        return np.where(np.isfinite(times), times, np.nan) if np.isfinite(times).any() else None
    for axis in range(len(raster.shape)):
        words = raster.fields.get(f"axis {axis} index values", "").split()
        if len(words) == count:
            try:
                return np.array([unquote(word) for word in words], np.float64)
            except ValueError:  # Slicer's index may be text, and is then no time.
                return None
    return None


def _transforms(path: Path, fields: PerFrame, count: int, lone: bool) -> dict[Link, Track]:
    """With `lone`, a file's only transform counts whatever its name, as Slicer names it after a node."""
    names = [name for name in fields if name.endswith("Transform")]
    links = {name: link for name in names if (link := link_of(name) or (lone and len(names) == 1 and NAMELESS))}
    require_memory(len(links) * count * 256, f"Reading the transforms of {path.name}", "Split the recording.")
    transforms = {}
    for name, link in links.items():
        stated = fields.get(f"{name}Status", {})
        words = {index: stated.get(index, OK).upper()[:20] for index in fields[name]}
        # What stands in the place of an invalid matrix is of no account, and need not even be numbers.
        texts = {index: text for index, text in fields[name].items() if words[index] == OK}
        matrices = np.tile(np.eye(4), (count, 1, 1))
        matrices[list(texts)] = numbers_by_frame(path, name, texts, 16).reshape(-1, 4, 4)
        transforms[link] = Track(matrices, np.array([words.get(index, ABSENT) for index in range(count)]))
    return transforms
