"""DICOM cines. Only pixels, times and the ultrasound regions are read: no patient field is ever looked at."""

import math
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydicom
from pydicom.tag import Tag
from pydicom.uid import EnhancedUSVolumeStorage

from dare.arrays import Floats, Mask, Shape
from dare.errors import DareError
from dare.io.footage import Footage
from dare.io.formats.dicom_pixels import FAULTS, cine_frames, frame_count
from dare.io.formats.sequence import flipped
from dare.io.limits import readable
from dare.io.masking import drawn_mask
from dare.io.options import ReadOptions
from dare.probe import picture_bounds

_TWO_DIMENSIONAL, _TISSUE, _CENTIMETRES = 1, 1, 3
"""Codes of RegionSpatialFormat, RegionDataType and PhysicalUnits."""
_MAX_REGIONS = 64
_RESIZED = (
    "The file's ultrasound regions overrun its frames, so these were resized and its pixel size is not used. "
    "If not, pass that size with --pixel-mm."
)


class _Region(NamedTuple):
    area: Mask
    pixel_mm: tuple[float, float]


def read_dicom(path: Path, options: ReadOptions) -> Footage:
    with readable(path, *FAULTS), warnings.catch_warnings(action="ignore"):
        if pydicom.filereader.read_file_meta_info(path).TransferSyntaxUID.is_deflated:
            raise DareError(f"{path.name} is deflated as a whole, and cannot be streamed.\nExport it uncompressed.")
        header = pydicom.dcmread(path, stop_before_pixels=True)
        _require_cine(path, header)
        frames = cine_frames(path, header)
        resized = _was_resized(header, frames.shape[1:])
        region = None if resized else _chosen(path, _regions(header, frames.shape[1:]), options)
        spacing, aspect = header.get("PixelSpacing"), header.get("PixelAspectRatio")
        spacing_mm = (float(spacing[1]), float(spacing[0])) if spacing and not resized else None
        return Footage(
            path=path,
            kind="DICOM cine",
            frames=frames,
            count=len(frames),
            timestamps_s=_times_s(header),
            own_clock=True,
            pixel_mm=region.pixel_mm if region else spacing_mm,
            pixel_aspect=aspect[1] / aspect[0] if aspect and min(aspect) > 0 and aspect[0] != aspect[1] else None,
            region=region.area if region else None,
            colour=header.PhotometricInterpretation not in ("MONOCHROME1", "MONOCHROME2"),
            doubts=(_RESIZED,) * resized,
        )


def _require_cine(path: Path, header: pydicom.Dataset) -> None:
    if "Rows" not in header:
        raise DareError(f"{path.name} is a DICOM file without images.")
    if (
        header.get("SOPClassUID") == EnhancedUSVolumeStorage
        or str(header.get("DimensionOrganizationType")).startswith("3D")
        or _steps_by(header, "SliceLocationVector")
    ):
        raise DareError(
            f"{path.name} is a 3D volume: its {frame_count(header):,} frames are slices through space, not a cine.\n"
            "Export the 2D cine that was recorded with the tracker."
        )


def _steps_by(header: pydicom.Dataset, keyword: str) -> bool:
    """Whether FrameIncrementPointer names this field as what sets one frame apart from the next."""
    return Tag(keyword) in np.ravel(header.get("FrameIncrementPointer") or []).tolist()


def _was_resized(header: pydicom.Dataset, shape: Shape) -> bool:
    """Programs that shrink a cine leave its regions as they were. Scanners themselves overrun by a pixel or so."""
    return any(
        item.get("RegionLocationMaxX1", 0) > 1.05 * shape[1] and item.get("RegionLocationMaxY1", 0) > 1.05 * shape[0]
        for item in header.get("SequenceOfUltrasoundRegions", [])
    )


def _regions(header: pydicom.Dataset, shape: Shape) -> list[_Region]:
    """The separate 2D pictures on the screen. A colour box, or a region listed twice, is no picture of its own."""
    items = [
        item
        for item in header.get("SequenceOfUltrasoundRegions", [])[:_MAX_REGIONS]
        if item.get("RegionSpatialFormat", _TWO_DIMENSIONAL) == _TWO_DIMENSIONAL
        and item.get("PhysicalUnitsXDirection") == item.get("PhysicalUnitsYDirection") == _CENTIMETRES
    ]
    listed = [
        _region(item, shape) for item in [each for each in items if each.get("RegionDataType") == _TISSUE] or items
    ]
    regions: list[_Region] = []
    for region in sorted(listed, key=lambda each: -each.area.sum()):
        if region.area.any() and not any(_is_part(region, larger) for larger in regions):
            regions.append(region)
    return regions


def _region(item: pydicom.Dataset, shape: Shape) -> _Region:
    area = np.zeros(shape, bool)
    rows = slice(item.get("RegionLocationMinY0", 0), item.get("RegionLocationMaxY1", shape[0]) + 1)
    area[rows, item.get("RegionLocationMinX0", 0) : item.get("RegionLocationMaxX1", shape[1]) + 1] = True
    return _Region(area, (10 * abs(item.PhysicalDeltaX), 10 * abs(item.PhysicalDeltaY)))


def _is_part(region: _Region, larger: _Region) -> bool:
    return bool(larger.area[region.area].mean() > 0.9) and np.allclose(region.pixel_mm, larger.pixel_mm, rtol=0.005)


def _chosen(path: Path, regions: list[_Region], options: ReadOptions) -> _Region | None:
    """The only picture or, on a split screen, the one that the user's mask fits best."""
    if len(regions) < 2:
        return regions[0] if regions else None
    areas = [flipped(region.area, options.orientation or "MF") for region in regions]
    if (mask := drawn_mask(options.mask, regions[0].area.shape)) is not None:
        return regions[int(np.argmax([(area & mask).sum() / (area | mask).sum() for area in areas]))]
    choices = []
    for region, area in zip(regions, areas, strict=True):
        top, bottom, left, right = picture_bounds(area.shape, area)
        rectangle = f"{left},{top},{right - left + 1},{bottom - top + 1}"
        choices.append(f"--mask {rectangle} (pixels of {region.pixel_mm[0]:.3g} mm)")
    raise DareError(
        f"{path.name} shows {len(regions)} regions of tissue, as a split screen or a zoomed inset does.\n"
        f"Choose the one that was tracked: {' or '.join(choices)}."
    )


def _times_s(header: pydicom.Dataset) -> Floats | None:
    """From the field that FrameIncrementPointer names. Where it holds no rising times, from another that does."""
    count = frame_count(header)
    listed_ms = np.ravel(header.get("FrameTimeVector") or []).astype(np.float64)
    # The list starts with a 0 for the first frame, which some writers leave out.
    listed_ms = listed_ms[1:] if len(listed_ms) == count else listed_ms
    even_ms = np.full(count - 1, float(header.get("FrameTime") or 0))
    by_rate_ms = np.full(count - 1, 1000 / float(header.get("CineRate") or math.inf))
    for steps_ms in (*((even_ms, listed_ms) if _steps_by(header, "FrameTime") else (listed_ms, even_ms)), by_rate_ms):
        if len(steps_ms) == count - 1 and (steps_ms >= 0).all() and 0 < steps_ms.sum() < math.inf:
            return np.concatenate([[0], np.cumsum(steps_ms) / 1000])
    return None
