"""DICOM cines. Only pixels, times and the ultrasound regions are read: no patient field is ever looked at."""

import struct
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pydicom
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import iter_pixels

from dare.arrays import Array, Floats, Mask, Shape
from dare.errors import DareError
from dare.io.footage import Footage
from dare.io.frames import grey_frames, in_parallel, pieces
from dare.io.limits import check_size, readable

_FAULTS = (
    *(InvalidDicomError, BytesLengthException, struct.error, zlib.error, StopIteration),
    *(AttributeError, EOFError, LookupError, RuntimeError, TypeError, ValueError),
)
_TWO_DIMENSIONAL, _TISSUE, _CENTIMETRES = 1, 1, 3
"""Codes of RegionSpatialFormat, RegionDataType and PhysicalUnits."""


def is_dicom(path: Path) -> bool:
    with readable(path), path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def read_dicom(path: Path) -> Footage:
    if not is_dicom(path):
        raise DareError(f"{path.name} is not a DICOM file: it lacks the mark DICM.")
    with readable(path, *_FAULTS), warnings.catch_warnings(action="ignore"):
        if pydicom.filereader.read_file_meta_info(path).TransferSyntaxUID.is_deflated:
            raise DareError(f"{path.name} is deflated as a whole, and cannot be streamed.\nExport it uncompressed.")
        header = pydicom.dcmread(path, stop_before_pixels=True)
        if "Rows" not in header:
            raise DareError(f"{path.name} is a DICOM file without images.")
        count, shape = int(header.get("NumberOfFrames") or 1), (int(header.Rows), int(header.Columns))
        check_size(path, count, *shape)
        _check_data(path, header, count)
        pixel_mm, region = _region(header, shape)
        times_s = _times_s(header, count)
        dtype = _decoded(path, header, np.arange(1)).dtype

    def decode(wanted: Array) -> Iterator[Array]:
        return in_parallel(lambda part: _decoded(path, header, part), pieces(wanted, shape[0] * shape[1]))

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
    )


def _check_data(path: Path, header: pydicom.Dataset, count: int) -> None:
    if header.file_meta.TransferSyntaxUID.is_compressed:
        least = 16 * count
    else:
        samples = 2 if header.PhotometricInterpretation == "YBR_FULL_422" else header.SamplesPerPixel
        least = count * header.Rows * header.Columns * samples * header.BitsAllocated // 8
    if (size := path.stat().st_size) < least:
        raise DareError(f"{path.name} is truncated: its {count:,} frames need {least:,} bytes, and it holds {size:,}.")


def _decoded(path: Path, header: pydicom.Dataset, indices: Array) -> Array:
    """Some frames in grey, or in RGB."""
    colours = header.PhotometricInterpretation
    with readable(path, *_FAULTS):
        try:
            # Luma is the grey level, so YBR is left as it is.
            frames = np.stack(list(iter_pixels(path, indices=indices.tolist(), raw=colours.startswith("YBR_FULL"))))
        except (RuntimeError, NotImplementedError) as error:
            if "missing dependencies" not in str(error) and not isinstance(error, NotImplementedError):
                raise
            raise DareError(
                f"{path.name} is compressed as {header.file_meta.TransferSyntaxUID.name}, for which no decoder is "
                "installed.\nTry `pip install python-gdcm`, or export it as JPEG or uncompressed."
            ) from error
    if colours.startswith("YBR_FULL"):
        return frames[..., 0]
    if colours == "PALETTE COLOR":
        rgb = apply_color_lut(frames, header)
        return (rgb >> 8 if rgb.dtype.itemsize == 2 else rgb).astype(np.uint8)
    return (1 << header.BitsStored) - 1 - frames if colours == "MONOCHROME1" else frames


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
        return np.cumsum(steps_ms / 1000, dtype=np.float64)
    if frame_ms := header.get("FrameTime"):
        return np.arange(count) * (float(frame_ms) / 1000)
    return np.arange(count) / float(header.CineRate) if header.get("CineRate") else None
