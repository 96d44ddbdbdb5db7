"""DICOM cines. Only pixels, times and the ultrasound regions are read: no patient field is ever looked at."""

import io
import os
import struct
import warnings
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
from pydicom.pixels.utils import as_pixel_options, iter_pixels
from pydicom.uid import JPEGBaseline8Bit, MPEGTransferSyntaxes

from dare.arrays import Array, Floats, Mask, Shape
from dare.errors import DareError
from dare.io.footage import Footage
from dare.io.frames import grey_frames, pieces
from dare.io.limits import check_size, readable
from dare.workers import in_parallel

_FAULTS = (
    *(InvalidDicomError, BytesLengthException, struct.error, zlib.error, StopIteration),
    *(AttributeError, EOFError, LookupError, RuntimeError, TypeError, ValueError),
)
_ELEMENT_HEADER_BYTES = 12
_TWO_DIMENSIONAL, _TISSUE, _CENTIMETRES = 1, 1, 3
"""Codes of RegionSpatialFormat, RegionDataType and PhysicalUnits."""
_RESIZED = (
    "The file's ultrasound regions overrun its frames, so these were resized and its pixel size is not used. "
    "If not, pass that size with --pixel-mm."
)


def read_dicom(path: Path) -> Footage:
    with readable(path, *_FAULTS), warnings.catch_warnings(action="ignore"):
        if pydicom.filereader.read_file_meta_info(path).TransferSyntaxUID.is_deflated:
            raise DareError(f"{path.name} is deflated as a whole, and cannot be streamed.\nExport it uncompressed.")
        header = pydicom.dcmread(path, stop_before_pixels=True)
        if "Rows" not in header:
            raise DareError(f"{path.name} is a DICOM file without images.")
        count, shape = int(header.get("NumberOfFrames") or 1), (int(header.Rows), int(header.Columns))
        check_size(path, count, *shape)
        _check_data(path, header, count)
        resized = _was_resized(header, shape)
        pixel_mm, region = (None, None) if resized else _region(header, shape)
        times_s = _times_s(header, count)
        dtype = next(_decoded(path, header, np.arange(1))).dtype

    def decode(wanted: Array) -> Iterator[Array]:
        frames = _decoded(path, header, wanted)
        return (np.concatenate([next(frames) for _ in part]) for part in pieces(wanted, shape[0] * shape[1]))

    return Footage(
        path=path,
        kind="DICOM cine",
        frames=grey_frames(path, (count, *shape), dtype, decode),
        count=count,
        timestamps_s=times_s,
        own_clock=True,
        pixel_mm=pixel_mm,
        region=region,
        colour=header.PhotometricInterpretation not in ("MONOCHROME1", "MONOCHROME2"),
        doubts=(_RESIZED,) * resized,
    )


def _check_data(path: Path, header: pydicom.Dataset, count: int) -> None:
    if header.file_meta.TransferSyntaxUID.is_compressed:
        least = 16 * count
    else:
        samples = 2 if header.PhotometricInterpretation == "YBR_FULL_422" else header.SamplesPerPixel
        least = count * header.Rows * header.Columns * samples * header.BitsAllocated // 8
    if (size := path.stat().st_size) < least:
        raise DareError(f"{path.name} is truncated: its {count:,} frames need {least:,} bytes, and it holds {size:,}.")


def _decoded(path: Path, header: pydicom.Dataset, wanted: Array) -> Iterator[Array]:
    """The wanted frames one by one, in grey or RGB."""
    with readable(path, *_FAULTS):
        if header.file_meta.TransferSyntaxUID.is_compressed:
            frames = in_parallel(partial(_decompressed, path, header), _compressed_frames(path, header, wanted))
        else:
            frames = iter_pixels(path, indices=wanted.tolist(), raw=True)
        for frame in frames:
            yield _grey_or_rgb(frame, header)[None]


def _compressed_frames(path: Path, header: pydicom.Dataset, wanted: Array) -> Iterator[bytes]:
    """In one pass over the file. Asking pydicom for a frame by number would walk past all that precede it."""
    with path.open("rb") as file:
        pydicom.dcmread(file, stop_before_pixels=True, specific_tags=["Rows"])
        file.seek(_ELEMENT_HEADER_BYTES, os.SEEK_CUR)
        frames = enumerate(generate_frames(file, number_of_frames=int(header.get("NumberOfFrames") or 1)))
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
            image.draft("L", None)  # Only luma is decoded.
            return np.asarray(image.convert("L"))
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
        return frame[..., 0]
    if colours == "PALETTE COLOR":
        rgb = apply_color_lut(frame, header)
        return (rgb >> 8 if rgb.dtype.itemsize == 2 else rgb).astype(np.uint8)
    return (1 << header.BitsStored) - 1 - frame if colours == "MONOCHROME1" else frame


def _was_resized(header: pydicom.Dataset, shape: Shape) -> bool:
    """Programs that shrink a cine leave its regions as they were. Scanners themselves overrun by a pixel or so."""
    return any(
        item.get("RegionLocationMaxX1", 0) > 1.05 * shape[1] and item.get("RegionLocationMaxY1", 0) > 1.05 * shape[0]
        for item in header.get("SequenceOfUltrasoundRegions", [])
    )


def _region(header: pydicom.Dataset, shape: Shape) -> tuple[tuple[float, float] | None, Mask | None]:
    """The pixel size and the bounds of the largest region of 2D tissue."""

    def box(item: pydicom.Dataset) -> Mask:
        mask = np.zeros(shape, bool)
        rows = slice(item.get("RegionLocationMinY0", 0), item.get("RegionLocationMaxY1", shape[0]) + 1)
        mask[rows, item.get("RegionLocationMinX0", 0) : item.get("RegionLocationMaxX1", shape[1]) + 1] = True
        return mask

    regions = [
        item
        for item in header.get("SequenceOfUltrasoundRegions", [])
        if item.get("RegionSpatialFormat", _TWO_DIMENSIONAL) == _TWO_DIMENSIONAL
        and item.get("PhysicalUnitsXDirection") == item.get("PhysicalUnitsYDirection") == _CENTIMETRES
    ]
    if not regions:
        spacing = header.get("PixelSpacing")
        return (float(spacing[1]), float(spacing[0])) if spacing else None, None
    best = max(regions, key=lambda item: (item.get("RegionDataType") == _TISSUE, box(item).sum()))
    return (10 * abs(best.PhysicalDeltaX), 10 * abs(best.PhysicalDeltaY)), box(best) if box(best).any() else None


def _times_s(header: pydicom.Dataset, count: int) -> Floats | None:
    steps_ms = np.ravel(header.get("FrameTimeVector") or []).astype(np.float64)
    if len(steps_ms) == count:
        return np.asarray(np.cumsum(steps_ms) / 1000, np.float64)
    if frame_ms := header.get("FrameTime"):
        return np.arange(count, dtype=np.float64) * (float(frame_ms) / 1000)
    return np.arange(count, dtype=np.float64) / float(header.CineRate) if header.get("CineRate") else None
