"""MetaImage files (.mha, .mhd): sequences and volumes."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from dare.arrays import Array
from dare.errors import DareError
from dare.io.formats.raster import ZLIB, Raster, axis_kinds, data_file, header_lines, skip_of, whole_numbers, write_data
from dare.io.limits import readable
from dare.output import PathLike

_TYPES = {
    **{"MET_UCHAR": "u1", "MET_CHAR": "i1", "MET_USHORT": "u2", "MET_SHORT": "i2", "MET_UINT": "u4"},
    **{"MET_INT": "i4", "MET_FLOAT": "f4", "MET_DOUBLE": "f8", "MET_OTHER": "u1"},
    **{"MET_LONG": "i4", "MET_ULONG": "u4", "MET_LONG_LONG": "i8", "MET_ULONG_LONG": "u8"},
}
_SIZE_DIGITS = 20


def open_metaimage(path: PathLike) -> Raster:
    """Read the header. `.fields` holds its text, and `.read()` gives the array, slowest axis first."""
    path = Path(path)
    fields, offset = _read_header(path)
    sizes = whole_numbers(path, fields, "DimSize")
    kinds = axis_kinds(path, fields.get("Kinds", "").split(), len(sizes))
    if (channels := whole_numbers(path, fields, "ElementNumberOfChannels", "1")[0]) > 1:
        sizes, kinds = [channels, *sizes], ["colour", *kinds]
    if (element := fields.get("ElementType", "").upper().removesuffix("_ARRAY")) not in _TYPES:
        raise DareError(f"{path.name} has the ElementType {element!r}. These can be read: {', '.join(_TYPES)}.")
    big_endian = _is_true(fields, "BinaryDataByteOrderMSB") or _is_true(fields, "ElementByteOrderMSB")
    local = fields["ElementDataFile"].upper() == "LOCAL"
    skip = skip_of(path, fields, "HeaderSize")
    raster = Raster(
        path=path,
        fields=fields,
        shape=tuple(reversed(sizes)),
        kinds=tuple(reversed(kinds)),
        dtype=np.dtype((">" if big_endian else "<") + _TYPES[element]),
        data_path=path if local else data_file(path, fields["ElementDataFile"]),
        offset=max(offset if local else 0, skip),  # HeaderSize counts from the start of the file.
        compressed=_is_true(fields, "CompressedData"),
    )
    return raster.at_end() if skip < 0 else raster


def _is_true(fields: dict[str, str], key: str) -> bool:
    return fields.get(key, "").lower() in ("true", "t", "1")


def _read_header(path: Path) -> tuple[dict[str, str], int]:
    fields: dict[str, str] = {}
    with readable(path), path.open("rb") as file:
        for line in header_lines(path, file):
            key, equals, value = line.partition("=")
            if equals:
                fields[key := key.rstrip()] = value.lstrip()
                if key == "ElementDataFile":
                    return fields, file.tell()
            elif "\0" in line or (line and not fields and not line.startswith("#")):
                break
    if not fields:
        raise DareError(f"{path.name} is not a MetaImage file: it does not start with lines of `key = value`.")
    raise DareError(f"{path.name} is truncated: its header ends before ElementDataFile.\nCopy or export it again.")


def write_metaimage(
    path: Path,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    chunks: Iterable[Array],
    fields: Mapping[str, str] | Iterable[tuple[str, str]] = (),
    *,
    compress: bool = True,
) -> None:
    """Write a .mha of `shape`, slowest axis first, from `chunks` along that axis. `path` is written directly.

    `fields` are further header lines, such as ElementSpacing and Offset.
    """
    element = next(name for name, code in _TYPES.items() if np.dtype(code) == np.dtype(dtype))
    with path.open("wb") as file:
        file.write(
            f"ObjectType = Image\nNDims = {len(shape)}\nBinaryData = True\nBinaryDataByteOrderMSB = False\n"
            f"CompressedData = {compress}\n".encode()
        )
        if compress:
            file.write(b"CompressedDataSize = ")
            size_at = file.tell()
            file.write(b" " * _SIZE_DIGITS + b"\n")
        file.write(f"DimSize = {' '.join(map(str, reversed(shape)))}\nElementType = {element}\n".encode())
        lines = fields.items() if isinstance(fields, Mapping) else fields
        file.writelines(f"{key} = {value}\n".encode() for key, value in lines)
        file.write(b"ElementDataFile = LOCAL\n")
        size = write_data(file, chunks, ZLIB if compress else None)
        if compress:
            file.seek(size_at)
            file.write(str(size).encode())
