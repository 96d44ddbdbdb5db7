"""The frames of a DICOM cine as grey B-mode, whatever their compression and colours."""

import io
import os
import struct
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image
from pydicom.encaps import encapsulate, generate_frames
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import as_pixel_options, pixel_array
from pydicom.uid import JPEGBaseline8Bit, MPEGTransferSyntaxes

from dare.arrays import Array, Pixels
from dare.errors import DareError
from dare.io.frames import Frames, grey_frames, pieces
from dare.io.limits import check_size, readable
from dare.picture.colour import image_to_grey
from dare.workers import in_parallel

FAULTS = (
    *(InvalidDicomError, BytesLengthException, struct.error, zlib.error, StopIteration),
    *(AttributeError, EOFError, LookupError, RuntimeError, TypeError, ValueError),
)
_ELEMENT_HEADER_BYTES = 12


def frame_count(header: pydicom.Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def cine_frames(path: Path, header: pydicom.Dataset) -> Frames:
    shape = (frame_count(header), int(header.Rows), int(header.Columns))
    check_size(path, *shape)
    _check_data(path, header)
    palette = _palette(header) if header.PhotometricInterpretation == "PALETTE COLOR" else None

    def decode(wanted: Array) -> Iterator[Array]:
        frames = _decoded(path, header, palette, wanted)
        return (np.array([next(frames) for _ in part]) for part in pieces(wanted, shape[1] * shape[2]))

    return grey_frames(path, shape, next(decode(np.arange(1))).dtype, decode)


def _check_data(path: Path, header: pydicom.Dataset) -> None:
    count = frame_count(header)
    if header.file_meta.TransferSyntaxUID.is_compressed:
        least = 16 * count
    else:
        samples = 2 if header.PhotometricInterpretation == "YBR_FULL_422" else header.SamplesPerPixel
        least = count * header.Rows * header.Columns * samples * header.BitsAllocated // 8
    if (size := path.stat().st_size) < least:
        raise DareError(f"{path.name} is truncated: its {count:,} frames need {least:,} bytes, and it holds {size:,}.")


def _palette(header: pydicom.Dataset) -> Pixels:
    """The RGB colour of each stored value."""
    table = apply_color_lut(np.arange(1 << min(header.BitsAllocated, 16)), header)[:, :3]
    # pydicom minds the file's byte order only in segmented tables.
    if "RedPaletteColorLookupTableData" in header and not header.file_meta.TransferSyntaxUID.is_little_endian:
        table = table.byteswap()
    # Entries of 16 bits often hold only 8.
    return np.asarray(table >> 8 if table.max() > 255 else table, np.uint8)


def _decoded(path: Path, header: pydicom.Dataset, palette: Pixels | None, wanted: Array) -> Iterator[Array]:
    """The wanted frames one by one, in grey or RGB."""
    with readable(path, *FAULTS):
        if header.file_meta.TransferSyntaxUID.is_compressed:
            frames = in_parallel(partial(_decompressed, path, header), _compressed_frames(path, header, wanted))
        else:
            # One call for each: pydicom's iterator takes YBR_FULL_422 as unpacked from its second frame on.
            frames = (pixel_array(path, index=index, raw=True) for index in wanted.tolist())
        for frame in frames:
            yield _grey_or_rgb(frame, header) if palette is None else palette[frame]


def _compressed_frames(path: Path, header: pydicom.Dataset, wanted: Array) -> Iterator[bytes]:
    """In one pass over the file. Asking pydicom for a frame by number would walk past all that precede it."""
    with path.open("rb") as file:
        pydicom.dcmread(file, stop_before_pixels=True, specific_tags=["Rows"])
        file.seek(_ELEMENT_HEADER_BYTES, os.SEEK_CUR)
        frames = enumerate(generate_frames(file, number_of_frames=frame_count(header)))
        for index in wanted.tolist():
            if (data := next((data for number, data in frames if number == index), None)) is None:
                raise DareError(f"{path.name} is truncated: it ends before frame {index}.")
            yield data


def _decompressed(path: Path, header: pydicom.Dataset, data: bytes) -> Array:
    syntax = header.file_meta.TransferSyntaxUID
    if syntax == JPEGBaseline8Bit and header.PhotometricInterpretation != "RGB":
        with Image.open(io.BytesIO(data), formats=["JPEG"]) as image:
            if image.size != (header.Columns, header.Rows):
                raise ValueError("a frame is not of the size that its header gives.")
            image.draft("YCbCr", None)
            return image_to_grey(image)
    if syntax.is_private or syntax in MPEGTransferSyntaxes or not get_decoder(syntax).is_available:
        raise DareError(
            f"{path.name} is compressed as {syntax.name}, for which no decoder is installed.\n"
            "Export it as baseline JPEG or uncompressed. For lossless JPEG, `pip install python-gdcm` adds one."
        )
    options = as_pixel_options(header, number_of_frames=1, extended_offsets=None)
    return get_decoder(syntax).as_array(encapsulate([data]), raw=True, **options)[0]


def _grey_or_rgb(frame: Array, header: pydicom.Dataset) -> Array:
    colours = header.PhotometricInterpretation
    if colours.startswith("YBR_FULL") and frame.ndim == 3:
        if frame.dtype != np.uint8:
            return frame[..., 0]
        return image_to_grey(Image.frombytes("YCbCr", frame.shape[1::-1], frame.tobytes()))
    return (1 << header.BitsStored) - 1 - frame if colours == "MONOCHROME1" else frame
