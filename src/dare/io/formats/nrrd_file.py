"""NRRD files (.nrrd, .nhdr) that hold sequences. pynrrd can neither stream nor read gzip members in a row."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from dare.arrays import Pixels
from dare.errors import DareError
from dare.io.formats.raster import GZIP, Raster, axis_kinds, header_lines, whole_numbers, write_data
from dare.io.limits import readable

_TYPES = {
    **dict.fromkeys(("uint8", "uchar", "unsigned char"), "u1"),
    **dict.fromkeys(("int8", "signed char"), "i1"),
    **dict.fromkeys(("uint16", "ushort", "unsigned short"), "u2"),
    **dict.fromkeys(("int16", "short", "signed short"), "i2"),
    **dict.fromkeys(("uint32", "uint", "unsigned int"), "u4"),
    **dict.fromkeys(("int32", "int", "signed int"), "i4"),
    **{"float": "f4", "double": "f8"},
}
_FIELD = re.compile(r"([^#:][^:]*):=?\s*(.*)")


def open_nrrd(path: Path) -> Raster:
    fields, offset = _read_header(path)
    sizes = whole_numbers(path, fields, "sizes")
    if (element := fields.get("type", "").removesuffix("_t")) not in _TYPES:
        raise DareError(f"{path.name} has the type {element!r}. Integers of 8 to 32 bits and floats can be read.")
    if (encoding := fields.get("encoding", "").lower()) not in ("raw", "gz", "gzip"):
        raise DareError(f"{path.name} has the encoding {encoding!r}.\nSave it as raw or gzip, as PLUS does.")
    data_file = fields.get("data file", fields.get("datafile"))
    return Raster(
        path=path,
        fields=fields,
        shape=tuple(reversed(sizes)),
        kinds=tuple(reversed(axis_kinds(path, fields.get("kinds", "").split(), len(sizes)))),
        dtype=np.dtype((">" if fields.get("endian") == "big" else "<") + _TYPES[element]),
        data_path=path.parent / data_file if data_file else path,
        offset=(0 if data_file else offset) + whole_numbers(path, fields, "byte skip", "0")[0],
        compressed=encoding != "raw",
    )


def _read_header(path: Path) -> tuple[dict[str, str], int]:
    fields: dict[str, str] = {}
    with readable(path), path.open("rb") as file:
        lines = header_lines(path, file)
        if not next(lines, "").startswith("NRRD"):
            raise DareError(f"{path.name} is not a NRRD file: it does not start with NRRD.")
        for line in lines:
            if not line:
                break
            if field := _FIELD.match(line):
                fields[field[1].rstrip()] = field[2]
        return fields, file.tell()


def write_nrrd_sequence(
    path: Path,
    shape: tuple[int, int, int],
    chunks: Iterable[Pixels],
    fields: Iterable[tuple[str, str]],
    *,
    compress: bool = True,
) -> None:
    """Write (N, rows, columns) frames with the axes that PLUS gives them. `path` is written directly."""
    with path.open("wb") as file:
        file.write(
            f"NRRD0004\ntype: uint8\ndimension: 3\nsizes: {shape[2]} {shape[1]} {shape[0]}\n"
            f"kinds: domain domain list\nencoding: {'gz' if compress else 'raw'}\nendian: little\n"
            "space dimension: 2\nspace directions: (1,0) (0,1) none\nspace origin: (0,0)\n".encode()
        )
        file.writelines(f"{key}:={value}\n".encode() for key, value in fields)
        file.write(b"\n")
        write_data(file, chunks, GZIP if compress else None)
