"""PLUS's own message, TRACKEDFRAME: one image with the transforms and statuses that a sequence file would give it."""

import struct
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np

from dare.arrays import Floats, Pixels
from dare.live.codec import MAX_SMALL_BODY_BYTES, BadMessage, Message
from dare.live.contents import Pose, pixels_of

# The last 64 bytes are a matrix. It is passed over, because the message does not say which frame it leads to.
_HEADER = struct.Struct(">HHH3HIIH64x")  # scalar type, channels, image type, size, pixel bytes, XML bytes, orientation
_MF = 5
_TRANSFORM = "Transform"


@dataclass(frozen=True, slots=True)
class TrackedFrame:
    pixels: Pixels
    poses: list[Pose]
    fields: dict[str, str]


def tracked_frame_of(message: Message) -> TrackedFrame:
    if len(message.content) < _HEADER.size:
        raise BadMessage("TRACKEDFRAME is too short to hold an image")
    scalar_type, channels, _, columns, rows, slices, _, xml_bytes, orientation = _HEADER.unpack_from(message.content)
    if slices != 1:
        raise BadMessage(f"TRACKEDFRAME is not one 2D frame (it holds {[columns, rows, slices]} pixels)")
    if xml_bytes > MAX_SMALL_BODY_BYTES:
        raise BadMessage(f"TRACKEDFRAME has {xml_bytes:,} bytes of fields, and the limit is {MAX_SMALL_BODY_BYTES:,}")
    rest = memoryview(message.content)[_HEADER.size :]
    pixels = pixels_of(rest[xml_bytes:], (rows, columns), channels, scalar_type, "TRACKEDFRAME")
    if orientation != _MF:
        raise BadMessage(f"TRACKEDFRAME is no B-mode picture in the orientation MF (its code is {orientation})")
    try:
        root = ElementTree.fromstring(bytes(rest[:xml_bytes]))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise BadMessage(f"the fields of TRACKEDFRAME are not well-formed XML ({error})") from error
    fields = {field.get("Name", ""): field.get("Value", "") for field in root.iterfind("FrameField")}
    poses = [
        Pose(name.removesuffix(_TRANSFORM), _matrix(text), message.timestamp_s, fields.get(f"{name}Status"))
        for name, text in fields.items()
        if name.endswith(_TRANSFORM)
    ]
    return TrackedFrame(pixels, poses, fields)


def _matrix(text: str) -> Floats:
    """One that cannot be read is NaN, so that it costs the frame only if the frame depends on it."""
    try:
        return np.array(text.replace(";", " ").split(), np.float64).reshape(4, 4)
    except ValueError:
        return np.full((4, 4), np.nan)
