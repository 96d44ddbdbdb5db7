"""The OpenIGTLink messages that carry poses and images."""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dare.arrays import Floats, Pixels, Shape
from dare.geometry import MAX_SIDE_PX, with_normal
from dare.live.codec import NAME_BYTES, BadMessage, Message, text_of

POSE_KINDS = frozenset({"TRANSFORM", "POSITION", "TDATA"})

_MATRIX = struct.Struct(">12f")  # by columns: x axis, y axis, z axis, translation
_TOOL = struct.Struct(">20sxx12f")
_IMAGE = struct.Struct(">HBBBB3H12f3H3H")  # version, channels, type, byte order, axes, size, matrix, sub-volume
_STATUS = struct.Struct(">Hq20sx")  # code, subcode, name, and an empty text
_START_TRACKING = struct.Struct(">I32s")  # interval in ms, coordinate frame
_UINT8, _LITTLE_ENDIAN, _RAS, _OK, _NOT_READY = 3, 2, 1, 1, 13
_IDENTITY = np.eye(4).tolist()


@dataclass(frozen=True, slots=True)
class Pose:
    name: str
    matrix: Floats
    """4x4, in mm. It may hold NaN."""
    timestamp_s: float
    status: str | None
    """As PLUS reports it in version 2 metadata."""

    @property
    def fault(self) -> str | None:
        if not np.isfinite(self.matrix).all():
            return "holds NaN or infinity"
        return None if self.status is None or is_ok(self.status) else f"has the status {self.status!r}"

    @property
    def tracked(self) -> bool:
        """Whether a tracker measured this. With no status to say so, PLUS marks a lost tool by the identity."""
        return self.fault is None and (self.status is not None or self.matrix.tolist() != _IDENTITY)


def is_ok(status: str) -> bool:
    return status.strip().upper() == "OK"


def poses_of(message: Message) -> list[Pose]:
    """The poses in a TRANSFORM, POSITION or TDATA."""
    content, metadata, size = message.content, message.metadata, len(message.content)
    if size == 0:  # the protocol's way to say that there is no data
        return []
    if message.kind == "TDATA" and size % _TOOL.size == 0:
        tools = [
            (_whole_name(text_of(name), metadata), _matrix(numbers)) for name, *numbers in _TOOL.iter_unpack(content)
        ]
        return [Pose(name, matrix, message.timestamp_s, metadata.get(f"{name}Status")) for name, matrix in tools]
    if message.kind == "TRANSFORM" and size == _MATRIX.size:
        matrix = _matrix(_MATRIX.unpack(content))
    elif message.kind == "POSITION" and size in (12, 24, 28):
        matrix = _position(*struct.unpack(f">{size // 4}f", content))
    else:
        raise BadMessage(f"{message.kind} {message.name!r} cannot have {size} bytes of content")
    name = metadata.get("IGTL_DEVICE_NAME", message.name)
    return [Pose(name, matrix, message.timestamp_s, metadata.get("TransformStatus", metadata.get("Status")))]


def _whole_name(name: str, metadata: Mapping[str, str]) -> str:
    """TDATA cuts a long name short, and the key of its status has all of it. Of several, one that is lost counts."""
    if len(name) < NAME_BYTES or f"{name}Status" in metadata:
        return name
    keys = [key for key in metadata if key.startswith(name) and key.endswith("Status")]
    return min(keys, key=lambda key: is_ok(metadata[key]), default=name).removesuffix("Status")


def _matrix(columns: Sequence[float]) -> Floats:
    return np.array([columns[0::3], columns[1::3], columns[2::3], (0, 0, 0, 1)], np.float64)


def _position(
    px: float, py: float, pz: float, x: float = 0, y: float = 0, z: float = 0, w: float | None = None
) -> Floats:
    squares = x * x + y * y + z * z
    w = math.sqrt(max(0, 1 - squares)) if w is None else w
    s = 2 / (squares + w * w) if squares or w else math.nan
    return np.array(
        [
            (1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w), px),
            (s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w), py),
            (s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y), pz),
            (0, 0, 0, 1),
        ]
    )


def image_of(message: Message) -> tuple[Pixels, Floats]:
    """The pixels of an IMAGE, as `pixels_of` gives them, and its `image_to_world`.

    Like PLUS and Slicer, this takes the numbers as they are, whether they are labelled RAS or LPS.
    """
    what = f"IMAGE {message.name!r}"
    if len(message.content) < _IMAGE.size:
        raise BadMessage(f"{what} is too short to hold an image")
    _, channels, scalar_type, _, _, *numbers = _IMAGE.unpack_from(message.content)
    size, matrix, part_size = numbers[:3], _matrix(numbers[3:15]), numbers[18:]
    if min(size) != 1 or part_size != size:
        raise BadMessage(f"{what} is not one whole 2D frame (it holds {part_size} of {size} pixels)")
    # PLUS sends (width, height, 1), and pyigtl sends a 2D array as (1, width, height).
    normal = 2 - size[::-1].index(1)
    across, down = (axis for axis in range(3) if axis != normal)
    columns, rows = size[across], size[down]
    image_to_world = matrix[:, [across, down, normal, 3]]
    if np.isfinite(image_to_world).all():
        image_to_world[:3, 3] -= _to_centre(image_to_world, rows, columns)
    data = memoryview(message.content)[_IMAGE.size :]
    return pixels_of(data, (rows, columns), channels, scalar_type, what), image_to_world


def pixels_of(data: memoryview, shape: Shape, channels: int, scalar_type: int, what: str) -> Pixels:
    """(rows, columns) grey or (rows, columns, 3) RGB, from the data of the message that `what` names."""
    if scalar_type != _UINT8 or channels not in (1, 3, 4):
        raise BadMessage(f"{what} is not 8-bit grey or colour (scalar type {scalar_type}, {channels} channels)")
    if not 0 < min(shape) <= max(shape) <= MAX_SIDE_PX:
        raise BadMessage(f"{what} has {shape[1]} x {shape[0]} pixels, and each side must be 1 to {MAX_SIDE_PX}")
    if len(data) != channels * math.prod(shape):
        raise BadMessage(f"{what} does not hold the {shape[1]} x {shape[0]} pixels that it declares")
    pixels = np.frombuffer(data, np.uint8).reshape(*shape, channels)
    return pixels[..., 0] if channels == 1 else pixels[..., :3]


def _to_centre(image_to_world: Floats, rows: int, columns: int) -> Floats:
    """The protocol places an image by its centre, and we by its first pixel."""
    return image_to_world[:3, :2] @ ((columns - 1) / 2, (rows - 1) / 2)


def image_content(pixels: Pixels, image_to_world: Floats) -> bytes:
    rows, columns = pixels.shape
    matrix = with_normal(image_to_world)  # Slicer divides by the length of the third axis.
    matrix[:3, 3] += _to_centre(matrix, rows, columns)
    size, numbers = (columns, rows, 1), matrix[:3].T.ravel().tolist()
    head = _IMAGE.pack(1, 1, _UINT8, _LITTLE_ENDIAN, _RAS, *size, *numbers, 0, 0, 0, *size)
    return head + np.ascontiguousarray(pixels).data


def transform_content(matrix: Floats) -> bytes:
    return _MATRIX.pack(*matrix[:3].T.ravel().tolist())


STATUS_OK = _STATUS.pack(_OK, 0, b"")
STATUS_NOT_READY = _STATUS.pack(_NOT_READY, 0, b"")
START_TRACKING = _START_TRACKING.pack(0, b"")
"""The content of STT_TDATA. The interval is 0 because PLUS compares it with seconds."""
