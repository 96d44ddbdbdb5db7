"""NRRD files (.nrrd, .nhdr) that hold sequences. pynrrd can neither stream nor read gzip members in a row."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from dare.arrays import Pixels
from dare.errors import DareError
from dare.io.formats.raster import GZIP, Raster, axis_kinds, data_file, header_lines, skip_of, whole_numbers, write_data
from dare.io.limits import readable

_TYPES = {
    **dict.fromkeys(("uint8", "uchar", "unsigned char"), "u1"),
    **dict.fromkeys(("int8", "signed char"), "i1"),
    **dict.fromkeys(("uint16", "ushort", "unsigned short", "unsigned short int"), "u2"),
    **dict.fromkeys(("int16", "short", "short int", "signed short", "signed short int"), "i2"),
    **dict.fromkeys(("uint32", "uint", "unsigned int"), "u4"),
    **dict.fromkeys(("int32", "int", "signed int"), "i4"),
    **dict.fromkeys(("uint64", "ulonglong", "unsigned long long", "unsigned long long int"), "u8"),
    **dict.fromkeys(
        ("int64", "longlong", "long long", "long long int", "signed long long", "signed long long int"), "i8"
    ),
    **{"float": "f4", "double": "f8"},
}
_BYTE_ORDERS = {"little": "<", "big": ">"}
_FIELD = re.compile(r"([^#:][^:]*):(=?)\s*(.*)")
_OLD_SPELLINGS = {"datafile": "data file", "byteskip": "byte skip", "lineskip": "line skip"}


def open_nrrd(path: Path) -> Raster:
    fields, header_bytes = _read_header(path)
    sizes = whole_numbers(path, fields, "sizes")
    if (encoding := fields.get("encoding", "").lower()) not in ("raw", "gz", "gzip"):
        raise DareError(f"{path.name} has the encoding {encoding!r}.\nSave it as raw or gzip, as PLUS does.")
    data_path, start = (data_file(path, fields["data file"]), 0) if "data file" in fields else (path, header_bytes)
    start = _after_lines(data_path, start, whole_numbers(path, fields, "line skip", "0")[0])
    skip, compressed = skip_of(path, fields, "byte skip"), encoding != "raw"
    raster = Raster(
        path=path,
        fields=fields,
        shape=tuple(reversed(sizes)),
        kinds=tuple(reversed(axis_kinds(path, fields.get("kinds", "").split(), len(sizes)))),
        dtype=_number_type(path, fields),
        data_path=data_path,
        offset=start,
        compressed=compressed,
    )
    if skip < 0:
        return raster.at_end()
    # Lines are skipped in the file, and bytes in what it inflates to.
    return replace(raster, lead_bytes=skip) if compressed else replace(raster, offset=start + skip)


def _number_type(path: Path, fields: dict[str, str]) -> np.dtype:
    if (element := " ".join(fields.get("type", "").lower().split()).removesuffix("_t")) not in _TYPES:
        raise DareError(f"{path.name} has the type {element!r}. Integers and floats can be read.")
    if (endian := fields.get("endian", "little").lower()) not in _BYTE_ORDERS:
        raise DareError(f"{path.name} has the endian {endian!r}. It must be little or big.")
    return np.dtype(_BYTE_ORDERS[endian] + _TYPES[element])


def _after_lines(path: Path, start: int, count: int) -> int:
    with readable(path), path.open("rb") as file:
        file.seek(start)
        for _ in zip(range(count), header_lines(path, file), strict=False):
            pass
        return file.tell()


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
                # The format's own fields may be written in any case. A program's, which have :=, keep theirs.
                key = field[1].rstrip() if field[2] or field[1].startswith("Seq_") else field[1].rstrip().lower()
                fields[_OLD_SPELLINGS.get(key, key)] = field[3]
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
