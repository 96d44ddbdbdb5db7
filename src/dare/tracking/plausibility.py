"""Refusing poses that cannot be those of a real sweep, with every reason at once."""

from collections.abc import Callable, Iterator

import numpy as np

from dare.arrays import Floats, Mask, Shape
from dare.errors import DareError
from dare.geometry import corners_mm, pixel_size_mm, pose_fault
from dare.tracking.given import Images, Measured
from dare.tracking.pixel_size import PIXEL
from dare.tracking.placing import ChosenChain
from dare.tracking.transforms import Chain, Link, Track, find_chain, name_of, routes_from
from dare.tracking.units import MIN_PIXEL_MM, is_rigid, refuse_centimetres, refuse_metres

SKIP_ADVICE = "Correct it, or pass --skip-bad to leave such frames out."
MAX_PIXEL_MM = 10.0
MAX_IMAGE_MM = 1000.0
MAX_SWEEP_MM = 3000.0
_MAX_UNSCALED_MM = 400.0
"""An image of 1 mm pixels that is larger than this lacks its pixel size."""
_MAX_GUESSED_MM = 128.0
"""So does one larger than this, if it is a calibration that makes them 1 mm and the user has not said so."""
_MIN_AXIS_ANGLE_DEG = 60.0
_AGREEMENT_MM = 0.5
_CALIBRATION_ADVICE = "Check the matrices' rows, columns and units, or calibrate again."

Loop = tuple[Chain, Chain]


def checked_track(
    placement: ChosenChain, images: Images, measured: Measured, asked: Mask, label: Callable[[int], str], skip_bad: bool
) -> Track:
    """Each frame's `image_to_world`, valid only for frames that were `asked` for.

    Faulty frames are refused or, with `skip_bad`, made invalid.
    """
    chain, count = placement.chain, images.count
    for loop in loops_of(placement):
        refuse_open_loop(loop, images.shape)
    product = chain.track
    track = product.take(np.where(asked, np.arange(count) if len(product) == count else 0, -1))
    reasons = _calibration_faults(chain, images.shape, measured)
    faults = _frame_faults(chain, track, judge_product=not reasons)
    if faults and (reasons or not skip_bad):
        first, others = min(faults), f" {len(faults) - 1} more are faulty." * (len(faults) > 1)
        reasons.append(f"The pose of {label(first)} {faults[first]}.{others}")
        if len(reasons) == 1:
            raise DareError(f"{reasons[0]}\n{SKIP_ADVICE}")
    _refuse_for(reasons)
    track = track.without(np.isin(np.arange(count), list(faults)), "FAULTY")
    if track.valid.any():
        Extent().add(track.matrices[track.valid], images.shape)
        _refuse_placeholders(chain)
        refuse_metres(chain.links)
        refuse_centimetres(chain, measured, track.matrices[track.valid], images.shape)
    return track


def refuse_calibration(chain: Chain, shape: Shape, measured: Measured) -> None:
    """The part of `checked_track` that one frame is enough for."""
    _refuse_for(_calibration_faults(chain, shape, measured))


def _refuse_for(reasons: list[str]) -> None:
    if reasons:
        raise DareError("\n".join([*reasons, _CALIBRATION_ADVICE]))


def loops_of(placement: ChosenChain) -> list[Loop]:
    """The chosen way from the image to the world, with each other way that the transforms offer."""
    frames = [frame for frame in placement.chain.frames if frame != PIXEL]
    chain, loops = find_chain(placement.links, frames[0], frames[-1]), {}
    for left_out in chain.links:
        others = {link: track for link, track in placement.links.items() if link != left_out}
        if frames[-1] in routes_from(others, frames[0]):
            second = find_chain(others, frames[0], frames[-1])
            loops[str(second)] = chain, second
    return list(loops.values())


def refuse_open_loop(loop: Loop, shape: Shape) -> None:
    """Both ways must agree, or the result would depend on which is taken."""
    one, other = (chain.track for chain in loop)
    corners = np.array([[0, 0, 0, 1], [shape[1], 0, 0, 1], [0, shape[0], 0, 1]]).T
    apart_mm = np.linalg.norm((one.matrices - other.matrices) @ corners, axis=1)[one.valid & other.valid]
    if (apart_mm > _AGREEMENT_MM).any():
        raise DareError(
            f"The transforms form a loop: {loop[0]} and {loop[1]} place the image up to "
            f"{np.nanmax(apart_mm):.3g} mm apart.\nRemove one link, or pass the right --calibration."
        )


def _axis_angle_deg(matrices: Floats) -> Floats:
    cosine = np.sum(matrices[..., :3, 0] * matrices[..., :3, 1], axis=-1) / pixel_size_mm(matrices).prod(axis=-1)
    angles: Floats = np.degrees(np.arccos(np.clip(np.abs(cosine), 0, 1)))
    return angles


def _calibration_faults(chain: Chain, shape: Shape, measured: Measured) -> list[str]:
    scale_is_given = measured.places_pixels or chain.frames[0] == PIXEL or len(chain.links) == 1
    with np.errstate(all="ignore"):
        return list(_size_faults(chain, shape, _MAX_UNSCALED_MM if scale_is_given else _MAX_GUESSED_MM))


def _size_faults(chain: Chain, shape: Shape, max_unscaled_mm: float) -> Iterator[str]:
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


def rigid_links(chain: Chain) -> list[Link]:
    """The links whose entries should all be rigid. One from the image carries the pixel size instead."""
    return [
        link
        for link, track in chain.links.items()
        if "Image" not in link[0] + link[1] and is_rigid(track.matrices[track.valid])
    ]


def rigidity_faults(link: Link, matrices: Floats) -> dict[int, str]:
    """Which of these are no rotation and shift, and why."""
    with np.errstate(all="ignore"):
        determinants = np.linalg.det(matrices[:, :3, :3])
        faulty = (np.abs(determinants - 1) > 0.15) | (_axis_angle_deg(matrices) < 85)
    faults = {}
    for index in np.flatnonzero(faulty).tolist():
        value = determinants[index]
        kind = "is singular" if abs(value) < 1e-6 else "is a mirror image" if value < 0 else "is not rigid"
        faults[index] = f"{kind}: {name_of(link)} has the determinant {value:.3g}, and a rotation has 1"
    return faults


def _frame_faults(chain: Chain, track: Track, judge_product: bool) -> dict[int, str]:
    faults: dict[int, str] = {}
    for link in rigid_links(chain):
        if len(chain.links[link]) == len(track):
            faults = rigidity_faults(link, chain.links[link].matrices) | faults
    valid = track.valid
    faults = {index: fault for index, fault in faults.items() if valid[index]}
    for index in np.flatnonzero(valid).tolist() if judge_product else []:
        if not track.matrices[index, :3, :2].any():
            faults.setdefault(index, "is singular: its image axes have no length")
        elif index not in faults and (fault := pose_fault(track.matrices[index])):
            faults[index] = fault
    return faults


class Extent:
    """The box around a recording's frames."""

    def __init__(self) -> None:
        self._ends_mm = np.empty((0, 3))

    def add(self, image_to_world: Floats, shape: Shape) -> None:
        """Take in one pose or many, unless the box would pass its limit."""
        points_mm = np.concatenate([self._ends_mm, corners_mm(image_to_world, shape).reshape(-1, 3)])
        low, high = ends_mm = np.array([points_mm.min(axis=0), points_mm.max(axis=0)])
        if (high - low).max() > MAX_SWEEP_MM:
            raise DareError(
                f"The sweep spans {' x '.join(f'{side:,.0f}' for side in high - low)} mm, and the limit is "
                f"{MAX_SWEEP_MM:,.0f} mm.\nThe likely cause is a wrong transform, a stray pose, or other units than "
                "mm (--length-unit)."
            )
        self._ends_mm = ends_mm


def _refuse_placeholders(chain: Chain) -> None:
    measured = {link: track.matrices[track.valid] for link, track in chain.links.items() if track.valid.sum() > 1}
    if measured and all((matrices == np.eye(4)).all() for matrices in measured.values()):
        raise DareError(
            f"{', '.join(map(name_of, measured))} is the identity in every frame: a placeholder, not a pose.\n"
            "Pass the tracker's own recording with --poses."
        )
