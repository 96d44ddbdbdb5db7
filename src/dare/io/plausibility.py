"""Refusing poses that cannot be those of a real sweep, with every reason at once."""

from collections.abc import Callable, Iterator

import numpy as np

from dare.arrays import Floats, Shape
from dare.errors import DareError
from dare.geometry import corners_mm, pixel_size_mm, pose_fault
from dare.io.placing import Tracking
from dare.io.poses import MIN_PIXEL_MM, PROBE_TO_TRACKER, is_rigid
from dare.io.tables.pose_table import SKIP_ADVICE
from dare.tracking.transforms import Chain, Track, name_of

MAX_PIXEL_MM = 10.0
MAX_IMAGE_MM = 1000.0
MAX_SWEEP_MM = 3000.0
_MAX_UNSCALED_MM = 400.0
"""An image of 1 mm pixels that is larger than this lacks its pixel size."""
_MAX_GUESSED_MM = 128.0
"""So does one larger than this, if it is a calibration that makes them 1 mm and the user has not said so."""
_MAX_TRAVEL_CM = 15.0
_MIN_AXIS_ANGLE_DEG = 60.0


def checked_track(
    chain: Chain, tracking: Tracking, count: int, shape: Shape, label: Callable[[int], str], skip_bad: bool
) -> Track:
    """Each frame's `image_to_world`. Faulty frames are refused or, with `skip_bad`, made invalid."""
    product = chain.track
    track = product.take(np.arange(count) if len(product) == count else np.zeros(count, int))
    scale_is_given = tracking.places_pixels or chain.frames[0] == "Pixel" or len(chain.links) == 1
    with np.errstate(all="ignore"):
        reasons = list(_calibration_faults(chain, shape, _MAX_UNSCALED_MM if scale_is_given else _MAX_GUESSED_MM))
        faults = _frame_faults(chain, track, judge_product=not reasons)
    if faults and (reasons or not skip_bad):
        first, others = min(faults), f" {len(faults) - 1} more are faulty." * (len(faults) > 1)
        reasons.append(f"The pose of {label(first)} {faults[first]}.{others}")
        if len(reasons) == 1:
            raise DareError(f"{reasons[0]}\n{SKIP_ADVICE}")
    if reasons:
        raise DareError("\n".join([*reasons, "Check the matrices' rows, columns and units, or calibrate again."]))
    track = track.without(np.isin(np.arange(count), list(faults)), "FAULTY")
    if track.valid.any():
        _check_size(chain, track.matrices[track.valid], shape)
    return track


def _axis_angle_deg(matrices: Floats) -> Floats:
    cosine = np.sum(matrices[..., :3, 0] * matrices[..., :3, 1], axis=-1) / pixel_size_mm(matrices).prod(axis=-1)
    angles: Floats = np.degrees(np.arccos(np.clip(np.abs(cosine), 0, 1)))
    return angles


def _calibration_faults(chain: Chain, shape: Shape, max_unscaled_mm: float) -> Iterator[str]:
    """What is wrong with the image's size and shape in all frames. Only the first two columns count."""
    for link, track in chain.links.items():
        if (
            len(track) == 1
            and track.valid[0]
            and not np.allclose(track.matrices[0, 3, [0, 1, 3]], (0, 0, 1), atol=1e-4)
        ):
            yield f"{name_of(link)} does not end in the row 0 0 0 1 (is it transposed?)."
    product = chain.track
    matrices = product.matrices[product.valid & np.isfinite(product.matrices).all(axis=(1, 2))]
    if not len(matrices):
        return
    pixel_mm = np.median(pixel_size_mm(matrices), axis=0)
    size_mm = pixel_mm * shape[::-1]
    sizes = f"a pixel {pixel_mm[0]:.4g} x {pixel_mm[1]:.4g} mm and the image {size_mm[0]:.4g} x {size_mm[1]:.4g} mm"
    if pixel_mm.min() == 0:
        yield "The calibration is singular: an image axis has no length."
    elif pixel_mm.min() < MIN_PIXEL_MM:
        yield f"The calibration makes {sizes}. Its units seem to be metres, not mm (--length-unit m)."
    elif is_rigid(matrices) and size_mm.max() > max_unscaled_mm:
        yield f"The calibration has no scale: it makes {sizes}. Give the pixel size with --pixel-mm."
    elif pixel_mm.max() > MAX_PIXEL_MM or size_mm.max() > MAX_IMAGE_MM:
        yield f"The calibration makes {sizes}, which no probe gives. Is it inverted, or in other units than mm?"
    if (angle_deg := np.median(_axis_angle_deg(matrices))) < _MIN_AXIS_ANGLE_DEG:
        yield f"The calibration's image axes are {angle_deg:.1f} degrees apart, not about 90."


def _frame_faults(chain: Chain, track: Track, judge_product: bool) -> dict[int, str]:
    faults: dict[int, str] = {}
    for link, measured in chain.links.items():
        # A link from the image carries the pixel size, and its third column means nothing.
        if len(measured) != len(track) or "Image" in link[0] + link[1] or not is_rigid(measured.matrices[track.valid]):
            continue
        determinants = np.linalg.det(measured.matrices[:, :3, :3])
        skewed = _axis_angle_deg(measured.matrices) < 85
        for index in np.flatnonzero(track.valid & ((np.abs(determinants - 1) > 0.15) | skewed)).tolist():
            value = determinants[index]
            kind = "is singular" if abs(value) < 1e-6 else "is a mirror image" if value < 0 else "is not rigid"
            faults.setdefault(index, f"{kind}: {name_of(link)} has the determinant {value:.3g}, and a rotation has 1")
    for index in np.flatnonzero(track.valid).tolist() if judge_product else []:
        if not track.matrices[index, :3, :2].any():
            faults.setdefault(index, "is singular: its image axes have no length")
        elif index not in faults and (fault := pose_fault(track.matrices[index])):
            faults[index] = fault
    return faults


def _check_size(chain: Chain, poses: Floats, shape: Shape) -> None:
    extent_mm = np.ptp(corners_mm(poses, shape).reshape(-1, 3), axis=0)
    if extent_mm.max() > MAX_SWEEP_MM:
        raise DareError(
            f"The sweep spans {' x '.join(f'{side:,.0f}' for side in extent_mm)} mm, and the limit is "
            f"{MAX_SWEEP_MM:,.0f} mm.\nThe likely cause is a wrong transform, a stray pose, or other units than mm "
            "(--length-unit)."
        )
    measured = {link: track.matrices[track.valid] for link, track in chain.links.items() if track.valid.sum() > 1}
    if measured and all((matrices == np.eye(4)).all() for matrices in measured.values()):
        raise DareError(
            f"{', '.join(map(name_of, measured))} is the identity in every frame: a placeholder, not a pose.\n"
            "Pass the tracker's own recording with --poses."
        )
    for link, matrices in measured.items():
        positions = matrices[:, :3, 3]
        travel = np.linalg.norm(np.ptp(positions, axis=0))
        step = np.median(np.linalg.norm(np.diff(positions, axis=0), axis=1))
        if link[0] != "Reference" and 1e-4 < travel < 1 and step < 0.02 and np.abs(positions).max() < 5:
            raise DareError(
                f"The probe moves only {travel:.3g} mm in the whole sweep, within 5 mm of the tracker's origin: "
                f"the units of {name_of(link)} seem to be metres, not mm.\nPass --length-unit m."
            )


def refuse_centimetres(chain: Chain, tracking: Tracking, poses: Floats, shape: Shape) -> None:
    """Poses without a unit that make a sweep too small for a hand, but the right size in cm, could be either."""
    if tracking.unit_mm is not None or tracking.places_pixels:
        return
    pixel_mm = np.median(pixel_size_mm(poses), axis=0)
    found = None
    if (track := chain.links.get(PROBE_TO_TRACKER)) is None:
        if pixel_mm.max() < 0.04 and (side_mm := (pixel_mm * shape[::-1]).max()) < 25:
            found = f"the image is only {side_mm:.3g} mm across"
    elif len(matrices := track.matrices[track.valid]) >= 20:
        positions = matrices[:, :3, 3]
        travel_mm = np.linalg.norm(np.ptp(positions, axis=0))
        step_mm = np.median(np.linalg.norm(np.diff(positions, axis=0), axis=1))
        # A probe that is fanned about one place travels little too.
        turned = np.linalg.norm(matrices[:, :3, :3] - matrices[0, :3, :3], axis=1).max() > np.radians(15)
        if 1 < travel_mm < _MAX_TRAVEL_CM and step_mm < min(0.1, pixel_mm.min()) and not turned:
            found = f"the probe moves only {travel_mm:.3g} mm in {len(positions):,} frames"
    if found:
        raise DareError(
            f"{tracking.name} names no unit of length, and in mm {found}, so its poses may be in cm or inches.\n"
            "Say which with --length-unit mm, cm or in."
        )
