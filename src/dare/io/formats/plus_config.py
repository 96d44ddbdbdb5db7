"""The PLUS device-set XML: fixed transforms, and which part of the image counts."""

import math
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from dare.arrays import Mask, Shape
from dare.errors import DareError
from dare.io.limits import MAX_SETTINGS_BYTES, read_bytes
from dare.methods.plus.clip import clip_mask
from dare.output import PathLike
from dare.picture.fan import Fan
from dare.tracking.transforms import OK, Link, Track, capitalised, name_of


@dataclass(frozen=True, kw_only=True)
class PlusConfig:
    path: Path
    root: ElementTree.Element
    transforms: dict[Link, Track]
    """The fixed transforms of CoordinateDefinitions."""
    image_frame: str | None
    reference_frame: str | None
    clip_px: tuple[int, int, int, int] | None
    """The clip rectangle's column, row, width and height."""
    fan: Fan | None

    def mask(self, shape: Shape) -> Mask | None:
        """The pixels inside both the clip rectangle and the fan, or None if that is all of them."""
        fan = (*self.fan.angles_deg, *self.fan.apex_px, *self.fan.radii_px) if self.fan else None
        mask = clip_mask(shape, self.clip_px, fan)
        return None if mask.all() else mask


def read_config(path: PathLike) -> PlusConfig:
    path = Path(path)
    try:
        root = ElementTree.fromstring(read_bytes(path, "config", MAX_SETTINGS_BYTES).lstrip())
    except DareError:
        raise
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise DareError(
            f"{path.name} is not well-formed XML: {error}.\n--config takes a PLUS device-set file, saved as UTF-8."
        ) from error
    if root.tag != "PlusConfiguration":
        raise DareError(f"{path.name} is not a PLUS device-set file: its root is {root.tag}, not PlusConfiguration.")
    volume = next(root.iter("VolumeReconstruction"), ElementTree.Element("VolumeReconstruction"))
    return PlusConfig(
        path=path,
        root=root,
        transforms=_fixed_transforms(path, root),
        image_frame=capitalised(volume.get("ImageCoordinateFrame", "").strip()) or None,
        reference_frame=capitalised(volume.get("ReferenceCoordinateFrame", "").strip()) or None,
        clip_px=_clip(path, volume),
        fan=_fan(path, volume),
    )


def numbers(path: Path, element: ElementTree.Element, name: str, count: int) -> list[float] | None:
    """The `count` numbers of an attribute, or None if the element lacks it."""
    if (text := element.get(name)) is None:
        return None
    try:
        values = [float(word) for word in text.split()]
    except ValueError:
        values = []
    if len(values) != count or not all(map(math.isfinite, values)):
        raise DareError(
            f"In {path.name}, {name} of {element.tag} is {' '.join(text.split())[:200]!r}.\n"
            f"It must be {count} finite number{'s' * (count > 1)}, with decimal points, set apart by spaces."
        )
    return values


def _fixed_transforms(path: Path, root: ElementTree.Element) -> dict[Link, Track]:
    transforms: dict[Link, Track] = {}
    for element in root.iterfind("CoordinateDefinitions/Transform"):
        link = capitalised(element.get("From", "").strip()), capitalised(element.get("To", "").strip())
        matrix = numbers(path, element, "Matrix", 16)
        if not all(link) or matrix is None:
            raise DareError(
                f"In {path.name}, each Transform needs From, To and Matrix. One has {list(element.attrib)}."
            )
        track = Track(np.reshape(matrix, (1, 4, 4)), np.array([element.get("Status", OK).strip().upper()]))
        if link in transforms and not np.array_equal(transforms[link].matrices, track.matrices):
            raise DareError(f"{path.name} defines {name_of(link)} twice, with different matrices.\nRemove one.")
        if link[0] != link[1]:
            transforms[link] = track
    return transforms


def _clip(path: Path, volume: ElementTree.Element) -> tuple[int, int, int, int] | None:
    left, top = numbers(path, volume, "ClipRectangleOrigin", 2) or (0, 0)
    width, height = numbers(path, volume, "ClipRectangleSize", 2) or (0, 0)
    return (int(left), int(top), int(width), int(height)) if width > 0 and height > 0 else None


def _fan(path: Path, volume: ElementTree.Element) -> Fan | None:
    # The old name FanAngles is left out: PLUS accepts it, and then clips no fan.
    low, high = sorted(numbers(path, volume, "FanAnglesDeg", 2) or (0, 0))
    if low == high == 0:
        return None
    x, y = numbers(path, volume, "FanOriginPixel", 2) or numbers(path, volume, "FanOrigin", 2) or (0, 0)
    (start,) = numbers(path, volume, "FanRadiusStartPixel", 1) or (0,)
    (stop,) = numbers(path, volume, "FanRadiusStopPixel", 1) or numbers(path, volume, "FanDepth", 1) or (500,)
    return Fan(apex_px=(x, y), angles_deg=(low, high), radii_px=(start, stop))
