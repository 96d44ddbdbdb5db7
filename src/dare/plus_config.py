"""The one reader of PLUS's device-set XML. Recordings, streams, calibration and method `plus` all ask it."""

import copy
import math
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from xml.etree import ElementTree

import numpy as np

from dare.arrays import Floats, Mask, Shape
from dare.errors import DareError
from dare.memory import describe_bytes
from dare.output import PathLike
from dare.picture.clip import clip_mask
from dare.picture.fan import Fan
from dare.tracking.transforms import OK, Link, Track, capitalised, name_of

MAX_CONFIG_BYTES = 10**7

T = TypeVar("T")


@dataclass(frozen=True)
class ConfigElement:
    """One XML element. Each way to read an attribute checks it, and names the file and the attribute if it is wrong."""

    path: Path
    xml: ElementTree.Element

    def children(self, query: str) -> list["ConfigElement"]:
        """The elements that an XPath such as "Geometry/Pattern" or ".//TransformNames/*" finds."""
        return [ConfigElement(self.path, each) for each in self.xml.iterfind(query) if isinstance(each.tag, str)]

    def child(self, query: str) -> "ConfigElement":
        """The first that `query` finds. If there is none, an element whose attributes all take their defaults."""
        return next(iter(self.children(query)), ConfigElement(self.path, ElementTree.Element(query.split("/")[-1])))

    def has(self, name: str) -> bool:
        return name in self.xml.attrib

    def text(self, name: str, default: str | None = None) -> str:
        if (text := self.xml.get(name, default)) is None:
            raise DareError(f"In {self.path.name}, {self.xml.tag} has no {name}, which is needed.")
        return text.strip()

    def coordinate_frame(self, name: str, default: str | None = None) -> str:
        return capitalised(self.text(name, default))

    def choice(self, name: str, meanings: dict[str, T], default: T | None = None) -> T:
        """What one of the upper-case words in `meanings` stands for. The config may write it in any case."""
        if default is not None and not self.has(name):
            return default
        if (word := self.text(name).upper()) not in meanings:
            raise self.fault(name, f"It must be {' or '.join(meanings)}.")
        return meanings[word]

    def numbers(self, name: str, count: int, default: list[float] | None = None) -> list[float]:
        if default is not None and not self.has(name):
            return default
        words = self.text(name).replace(";", " ").split()
        try:
            values = [float(word) for word in words]
        except ValueError:
            values = []
        if len(values) != count or not all(map(math.isfinite, values)):
            advice = f"It must be {count} finite number{'s' * (count > 1)}, with decimal points, set apart by spaces."
            raise self.fault(name, advice)
        return values

    def number(self, name: str, default: float | None = None) -> float:
        return self.numbers(name, 1, None if default is None else [default])[0]

    def clip_px(self) -> tuple[int, int, int, int] | None:
        """The column, row, width and height of its clip rectangle."""
        left, top = map(int, self.numbers("ClipRectangleOrigin", 2, [0, 0]))
        width, height = map(int, self.numbers("ClipRectangleSize", 2, [0, 0]))
        return (left, top, width, height) if width > 0 and height > 0 else None

    def fault(self, name: str, advice: str) -> DareError:
        value = " ".join(self.text(name).split())[:200]
        return DareError(f"In {self.path.name}, {name} of {self.xml.tag} is {value!r}.\n{advice}")


@dataclass(frozen=True, kw_only=True)
class PlusConfig:
    path: Path
    top: ConfigElement
    """PlusConfiguration, for the sections that only one command needs."""
    transforms: dict[Link, Track]
    """The fixed transforms of CoordinateDefinitions."""
    image_frame: str | None
    reference_frame: str | None
    clip_px: tuple[int, int, int, int] | None
    """The clip rectangle's column, row, width and height."""
    fan: Fan | None

    def mask(self, shape: Shape) -> Mask | None:
        """The pixels inside both the clip rectangle and the fan, or None if that is all of them."""
        mask = clip_mask(shape, self.clip_px, self.fan)
        return None if mask.all() else mask

    def write_copy(self, path: Path, link: Link, matrix: Floats, *, replacing: set[str], **attributes: str) -> None:
        """Write the config, comments and all, with a new transform in place of one between the frames `replacing`."""
        root = copy.deepcopy(self.top.xml)
        if (definitions := root.find("CoordinateDefinitions")) is None:
            definitions = ElementTree.SubElement(root, "CoordinateDefinitions")
        for element in ConfigElement(self.path, definitions).children("Transform"):
            if set(_link(element)) == replacing:
                definitions.remove(element.xml)
        rows = "   ".join(" ".join(f"{number:.10g}" for number in row) for row in matrix)
        ElementTree.SubElement(definitions, "Transform", {"From": link[0], "To": link[1], "Matrix": rows} | attributes)
        ElementTree.indent(definitions, level=1)
        ElementTree.ElementTree(root).write(path, encoding="utf-8")


def read_config(path: PathLike) -> PlusConfig:
    path = Path(path)
    top = ConfigElement(path, _parse(path))
    volume = top.child(".//VolumeReconstruction")
    return PlusConfig(
        path=path,
        top=top,
        transforms=_fixed_transforms(top),
        image_frame=volume.coordinate_frame("ImageCoordinateFrame", "") or None,
        reference_frame=volume.coordinate_frame("ReferenceCoordinateFrame", "") or None,
        clip_px=volume.clip_px(),
        fan=_fan(volume),
    )


def _parse(path: Path) -> ElementTree.Element:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise DareError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > MAX_CONFIG_BYTES:
        raise DareError(
            f"{path.name} holds more than {describe_bytes(MAX_CONFIG_BYTES)}, the limit for a config.\n"
            "Is it the right file?"
        )
    try:
        parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
        root = ElementTree.fromstring(data.lstrip(), parser)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise DareError(
            f"{path.name} is not well-formed XML: {error}.\n--config takes a PLUS device-set file, saved as UTF-8."
        ) from error
    if root.tag != "PlusConfiguration":
        raise DareError(f"{path.name} is not a PLUS device-set file: its root is {root.tag}, not PlusConfiguration.")
    return root


def _link(transform: ConfigElement) -> Link:
    for end in ("From", "To"):
        if not transform.text(end):
            raise transform.fault(end, "It must name a coordinate frame.")
    return transform.coordinate_frame("From"), transform.coordinate_frame("To")


def _fixed_transforms(top: ConfigElement) -> dict[Link, Track]:
    transforms: dict[Link, Track] = {}
    for element in top.children("CoordinateDefinitions/Transform"):
        link = _link(element)
        matrix = np.reshape(element.numbers("Matrix", 16), (1, 4, 4))
        if link in transforms and not np.array_equal(transforms[link].matrices, matrix):
            raise DareError(f"{top.path.name} defines {name_of(link)} twice, with different matrices.\nRemove one.")
        if link[0] != link[1]:
            transforms[link] = Track(matrix, np.array([element.text("Status", OK).upper()]))
    return transforms


def _fan(volume: ConfigElement) -> Fan | None:
    # The old name FanAngles is left out: PLUS accepts it, and then clips no fan.
    low, high = sorted(volume.numbers("FanAnglesDeg", 2, [0, 0]))
    if low == high == 0:
        return None
    x, y = volume.numbers("FanOriginPixel", 2, volume.numbers("FanOrigin", 2, [0, 0]))
    start = volume.number("FanRadiusStartPixel", 0)
    stop = volume.number("FanRadiusStopPixel", volume.number("FanDepth", 500))
    return Fan(apex_px=(x, y), angles_deg=(low, high), radii_px=(start, stop))
