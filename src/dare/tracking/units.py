"""Lengths in mm, and the signs of poses that are in another unit."""

from collections.abc import Mapping

import numpy as np

from dare.arrays import Floats, Shape
from dare.errors import DareError
from dare.geometry import pixel_size_mm
from dare.tracking.given import Measured
from dare.tracking.names import PROBE_TO_TRACKER
from dare.tracking.transforms import Chain, Link, Track, name_of

MIN_PIXEL_MM = 0.002
"""Finer than any scanner. A pixel size below it is in metres."""
STILL_MM = 1e-4
"""Less travel than this is rounding."""
_METRE_MM = 1000.0
_MAX_TRAVEL_CM = 15.0


def is_rigid(matrices: Floats) -> bool:
    """Whether most of these have axes of length 1, and so carry no pixel size."""
    with np.errstate(over="ignore"):
        return bool(2 * np.sum((np.abs(pixel_size_mm(matrices) - 1) < 0.05).all(axis=-1)) >= len(matrices))


def in_mm(link: Link, track: Track, unit_mm: float | None) -> Track:
    """A transform from the image carries the pixel size, which is in that unit too."""
    if unit_mm is None:
        return track
    matrices = track.matrices.copy()
    matrices[:, :3, slice(None) if link[0] == "Image" else 3] *= unit_mm
    return Track(matrices, track.status)


def calibration_in_mm(calibration: Floats, unit_mm: float | None) -> Floats:
    """Beside poses in metres, a calibration may be in metres or in mm. Its size tells which."""
    matrix, rigid = calibration.copy(), is_rigid(calibration[None])
    in_metres = np.abs(matrix[:3, 3]).max() < 1 if rigid else pixel_size_mm(matrix).max() < MIN_PIXEL_MM
    if unit_mm == _METRE_MM and in_metres:
        matrix[:3, 3 if rigid else slice(None)] *= _METRE_MM
    return matrix


def _travel_and_step_mm(matrices: Floats) -> tuple[float, float]:
    positions = matrices[:, :3, 3]
    steps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    return float(np.linalg.norm(np.ptp(positions, axis=0))), float(np.median(steps))


def refuse_metres(links: Mapping[Link, Track]) -> None:
    for link, track in links.items():
        if link[0] == "Reference" or len(matrices := track.matrices[track.valid]) < 2:
            continue
        travel_mm, step_mm = _travel_and_step_mm(matrices)
        if STILL_MM < travel_mm < 1 and step_mm < 0.02 and np.abs(matrices[:, :3, 3]).max() < 5:
            raise DareError(
                f"The probe moves only {travel_mm:.3g} mm, within 5 mm of the tracker's origin: "
                f"the units of {name_of(link)} seem to be metres, not mm.\nPass --length-unit m."
            )


def refuse_centimetres(chain: Chain, measured: Measured, poses: Floats, shape: Shape) -> None:
    """Poses without a unit that make a sweep too small for a hand, but the right size in cm, could be either."""
    if measured.unit_mm is not None or measured.places_pixels:
        return
    pixel_mm = np.median(pixel_size_mm(poses), axis=0)
    found = None
    if (track := chain.links.get(PROBE_TO_TRACKER)) is None:
        if pixel_mm.max() < 0.04 and (side_mm := (pixel_mm * shape[::-1]).max()) < 25:
            found = f"the image is only {side_mm:.3g} mm across"
    elif len(matrices := track.matrices[track.valid]) >= 20:
        travel_mm, step_mm = _travel_and_step_mm(matrices)
        # A probe that is fanned about one place travels little too.
        turned = np.linalg.norm(matrices[:, :3, :3] - matrices[0, :3, :3], axis=1).max() > np.radians(15)
        if 1 < travel_mm < _MAX_TRAVEL_CM and step_mm < min(0.1, pixel_mm.min()) and not turned:
            found = f"the probe moves only {travel_mm:.3g} mm in {len(matrices):,} frames"
    if found:
        raise DareError(
            f"{measured.name} names no unit of length, and in mm {found}, so its poses may be in cm or inches.\n"
            "Say which with --length-unit mm, cm or in."
        )
