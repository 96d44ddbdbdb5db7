"""What each kind of record says, to and from bytes. A value that makes no sense is a ValueError or a DareError."""

import base64
import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from dare.arrays import Array, Floats, Pixels
from dare.errors import DareError
from dare.geometry import checked_poses, checked_shape
from dare.probe import Probe
from dare.store.derived import Arrays, Loader
from dare.store.file import FileRecord
from dare.store.origins import Origin, checked_number
from dare.store.pixel_file import NO_CHECKSUM, PixelFile, checksum_of
from dare.store.segment import Segment
from dare.sweep import checked_values

SETTINGS, SEGMENT, FRAMES, VALUES, DROP, DERIVED = b"SETS", b"SEGM", b"FRM2", b"VALS", b"DROP", b"DERV"
FORMAT_1_FRAMES = b"FRMS"
_TIME, _CHECKSUM, _FIRST_VALUE = 16, 17, 18
"""The columns that follow a frame's pose."""
_NUMBER_TYPES = {np.dtype(code).newbyteorder("<").str for code in "?bBhHiIqQefd"}


@dataclass(frozen=True, kw_only=True, eq=False)
class FrameBatch:
    """Some frames of one segment, without their pixels."""

    image_to_world: Floats
    timestamps_s: Floats
    values: Mapping[str, Floats]
    origin: Origin | None = None
    """For a single frame that another site recorded."""

    def __len__(self) -> int:
        return len(self.image_to_world)


def describe(fields: dict[str, Any], table: Floats | None = None) -> bytes:
    """A line of JSON, and then perhaps a table of float64."""
    return json.dumps(fields).encode() + (b"" if table is None else b"\n" + table.astype("<f8").tobytes())


def _with_table(description: bytes, first_value: int) -> tuple[dict[str, Any], Floats, dict[str, Floats]]:
    """The fields, the table, and the values in its last columns."""
    line, _, numbers = description.partition(b"\n")
    fields = json.loads(line)
    table = np.frombuffer(numbers, "<f8").reshape(-1, first_value + len(fields["values"]))
    return fields, table, checked_values(dict(zip(fields["values"], table.T[first_value:], strict=True)), len(table))


def parse_settings(description: bytes) -> dict[str, Any]:
    settings = dict(json.loads(description))
    if not (isinstance(settings.get("method", ""), str) and isinstance(settings.get("options", {}), dict)):
        raise ValueError("its method must be a name, and its options must have names")
    return settings


def parse_drop(description: bytes) -> int:
    return checked_number(json.loads(description)["pass_id"], "pass_id")


def describe_segment(segment: Segment) -> bytes:
    mask = None if segment.mask is None else base64.b64encode(np.packbits(segment.mask).data).decode()
    fields = {"pass_id": segment.pass_id, "shape": segment.shape, "probe": asdict(segment.probe), "name": segment.name}
    return describe({**fields, "notes": segment.notes, "mask": mask})


def parse_segment(description: bytes) -> Segment:
    fields = json.loads(description)
    rows, columns = shape = checked_shape(fields["shape"])
    mask = None
    if fields["mask"] is not None:
        bits = np.unpackbits(np.frombuffer(base64.b64decode(fields["mask"]), np.uint8))
        mask = bits[: rows * columns].reshape(shape).view(bool)
        if not mask.any():
            raise ValueError("its mask hides every pixel")
    return Segment(
        pass_id=checked_number(fields["pass_id"], "pass_id"),
        shape=shape,
        mask=mask,
        probe=Probe(**fields["probe"]),
        name=str(fields["name"]),
        notes=tuple(map(str, fields.get("notes", ()))),
    )


def describe_frames(segment_number: int, batch: FrameBatch, checksums: Array) -> bytes:
    fields = {"segment": segment_number, "values": list(batch.values), "origin": batch.origin and asdict(batch.origin)}
    columns = [batch.image_to_world.reshape(-1, 16), batch.timestamps_s, checksums, *batch.values.values()]
    return describe(fields, np.column_stack(columns))


def parse_frames(record: FileRecord) -> tuple[int, FrameBatch, Array]:
    """The number of the frames' segment (-1 for the last), the frames, and their checksums."""
    if record.kind == FORMAT_1_FRAMES:
        table = np.frombuffer(record.description, "<f8").reshape(-1, _TIME + 1)
        return -1, _batch_of(table, {}, None), np.full(len(table), NO_CHECKSUM)
    fields, table, values = _with_table(record.description, _FIRST_VALUE)
    batch = _batch_of(table, values, None if fields["origin"] is None else Origin(**fields["origin"]))
    return checked_number(fields["segment"], "segment"), batch, _whole_numbers(table[:, _CHECKSUM])


def _batch_of(table: Floats, values: dict[str, Floats], origin: Origin | None) -> FrameBatch:
    if len(table) == 0 or (origin and len(table) > 1):
        raise ValueError(f"a record cannot hold {len(table)} frames")
    if np.isinf(table[:, _TIME]).any():
        raise ValueError("a frame's time is infinite")
    poses = checked_poses(table[:, :_TIME].reshape(-1, 4, 4))
    return FrameBatch(image_to_world=poses, timestamps_s=table[:, _TIME], values=values, origin=origin)


def describe_values(ids: Array, values: Mapping[str, Floats]) -> bytes:
    return describe({"values": list(values)}, np.column_stack([ids, *values.values()]))


def parse_values(description: bytes) -> tuple[Array, dict[str, Floats]]:
    _, table, values = _with_table(description, 1)
    return _whole_numbers(table[:, 0]), values


def _whole_numbers(numbers: Floats) -> Array:
    if not ((numbers >= 0) & (numbers < 2**32)).all():
        raise ValueError("a frame's number or checksum is out of range")
    return numbers.astype(np.int64)


def describe_derived(name: str, key: str, arrays: Arrays) -> tuple[bytes, Pixels]:
    """The description, and the arrays' bytes end to end."""
    stored = {part: np.asarray(array, array.dtype.newbyteorder("<"), order="C") for part, array in arrays.items()}
    layouts = {part: {"type": array.dtype.str, "shape": array.shape} for part, array in stored.items()}
    payload = np.concatenate([np.empty(0, np.uint8), *(array.reshape(-1).view(np.uint8) for array in stored.values())])
    return describe({"name": name, "key": key, "arrays": layouts, "checksum": checksum_of(payload)}), payload


def parse_derived(record: FileRecord, file: PixelFile) -> tuple[str, str, Loader]:
    """The name, the key, and a way to the arrays, which stay in the file until they are asked for."""
    fields = json.loads(record.description)
    return str(fields["name"]), str(fields["key"]), partial(_load_derived, record, file, fields)


def _load_derived(record: FileRecord, file: PixelFile, fields: dict[str, Any]) -> Arrays | None:
    payload, arrays = np.empty(record.pixel_bytes, np.uint8), {}
    try:
        file.read_into(payload, record.pixels_at)
        if checksum_of(payload) != fields["checksum"]:
            return None
        for name, layout in dict(fields["arrays"]).items():
            if layout["type"] not in _NUMBER_TYPES:
                return None
            size = np.dtype(layout["type"]).itemsize * math.prod(layout["shape"])
            arrays[name], payload = payload[:size].view(layout["type"]).reshape(layout["shape"]), payload[size:]
        return arrays
    except (DareError, LookupError, TypeError, ValueError):
        return None
