"""The pixel size counts once, whether the options, the images or the calibration give it."""

import numpy as np

from dare.arrays import Floats
from dare.errors import DareError
from dare.geometry import pixel_size_mm
from dare.tracking.given import Images, Measured, Setup
from dare.tracking.names import PROBE_TO_TRACKER
from dare.tracking.timing import nearest_rotation
from dare.tracking.transforms import Chain, Track
from dare.tracking.units import is_rigid

PIXEL = "Pixel"
"""The coordinate frame at the start of a chain that had no pixel size of its own."""
_TYPED_WITHIN = 0.01
_CALIBRATED_WITHIN = 0.1
"""As shares. A calibration finds the pixel size to a few percent, and the next depth setting differs by more."""


def asked_pixel_mm(images: Images, setup: Setup) -> tuple[float, float] | None:
    """The pixel size that the options give."""
    if setup.probe_size_mm:
        return setup.probe_size_mm[0] / images.shape[1], setup.probe_size_mm[1] / images.shape[0]
    if setup.pixel_mm and len(setup.pixel_mm) == 1 and images.pixel_aspect:
        raise DareError(
            f"The pixels of {images.name} are not square: each is {images.pixel_aspect:.4g} times as wide as it is "
            "high.\nGive --pixel-mm both sizes, across and down, as in "
            f"{setup.pixel_mm[0] * images.pixel_aspect:.4g},{setup.pixel_mm[0]:.4g}."
        )
    return (setup.pixel_mm[0], setup.pixel_mm[-1]) if setup.pixel_mm else None


def scaled(chain: Chain, images: Images, measured: Measured, setup: Setup, notes: list[str]) -> Chain:
    """The chain with the pixel size put in front, if it has none of its own. What was assumed is added to `notes`."""
    track, asked_mm = chain.track, asked_pixel_mm(images, setup)
    if not track.valid.any():
        return chain
    if not is_rigid(track.matrices[track.valid]):
        carried_mm = np.nanmedian(pixel_size_mm(track.matrices[track.valid]), axis=0)
        if asked_mm:
            return _chosen_by_option(chain, images, carried_mm, asked_mm)
        notes += _compare_with_images(track, images, carried_mm, _starts_at_pixels(measured, setup))
        return chain
    if (pixel_mm := asked_mm or images.pixel_mm) is None:
        return chain if images.pixel_to_image is None else _from_pixels(chain, images.pixel_to_image)
    scale: Floats = np.diag([*pixel_mm, np.mean(pixel_mm), 1])
    links = dict(chain.links)
    if images.centred or setup.probe_size_mm:
        scale[0, 3] = -pixel_mm[0] * (images.shape[1] - 1) / 2
        if PROBE_TO_TRACKER in links:
            links[PROBE_TO_TRACKER] = _squared_up(links[PROBE_TO_TRACKER])
    return _from_pixels(Chain(chain.frames, links), scale)


def _starts_at_pixels(measured: Measured, setup: Setup) -> bool:
    """PLUS's transforms do. One that was made in Slicer starts at the mm of the images' spacing."""
    return measured.with_frames or (setup.config_name is not None and setup.calibration is None)


def _stated_mm(images: Images) -> Floats | None:
    """(N, 2), with N = 1 if all frames state the same."""
    if images.pixel_to_image is not None:
        return pixel_size_mm(images.pixel_to_image).reshape(-1, 2)
    return None if images.pixel_mm is None else np.array([images.pixel_mm])


def _chosen_by_option(chain: Chain, images: Images, carried_mm: Floats, asked_mm: tuple[float, float]) -> Chain:
    """A chain with a scale gives the pixel size alone, or times the images' spacing. The option says which."""
    if np.allclose(carried_mm, asked_mm, rtol=_TYPED_WITHIN):
        return chain
    own = images.pixel_to_image
    if own is not None and np.allclose(carried_mm * pixel_size_mm(own), asked_mm, rtol=_TYPED_WITHIN):
        return _from_pixels(chain, own)
    raise DareError(
        f"The poses or the calibration already make a pixel {carried_mm[0]:.4g} mm wide, and the options make "
        f"it {asked_mm[0]:.4g} mm.\nLeave out the option."
    )


def _compare_with_images(track: Track, images: Images, carried_mm: Floats, starts_at_pixels: bool) -> list[str]:
    """Refuse a chain whose scale is not the images' spacing, unless that spacing is known not to count."""
    if (stated_mm := _stated_mm(images)) is None:
        return []
    own_mm = pixel_size_mm(track.matrices) if len(stated_mm) == len(track) else carried_mm[None]
    differs = np.abs(own_mm.mean(axis=1) / stated_mm.mean(axis=1) - 1) > _CALIBRATED_WITHIN
    if not (differs := differs & (track.valid if len(differs) == len(track) else True)).any():
        return []
    spacing_mm = stated_mm[differs.argmax()]
    conflict = (
        f"{images.name} states a pixel spacing of {_typed(spacing_mm)} mm, and the poses or the calibration scale by "
        f"{_typed(carried_mm)}"
    )
    if len(stated_mm) > 1:
        raise DareError(
            f"{conflict}: the spacing changes between frames, and the calibration does not.\n"
            "Pass a calibration without a scale, or take one depth setting with --frame-range and --pixel-mm."
        )
    if starts_at_pixels and images.pixel_mm is None:
        return [f"{conflict}, which is taken as the pixel size, as PLUS does. If not, pass --pixel-mm."]
    otherwise = "Otherwise calibrate at this depth setting."
    if images.pixel_to_image is not None:
        otherwise = f"If it scales that spacing again, as in Slicer, pass --pixel-mm {_typed(carried_mm * spacing_mm)}."
    raise DareError(f"{conflict}.\nIf that is the pixel size, pass --pixel-mm {_typed(carried_mm)}. {otherwise}")


def _typed(sizes_mm: Floats) -> str:
    return ",".join(dict.fromkeys(f"{size:.4g}" for size in sizes_mm))


def _from_pixels(chain: Chain, pixel_to_image: Floats) -> Chain:
    return Chain([PIXEL, *chain.frames], {(PIXEL, chain.frames[0]): Track.of(pixel_to_image), **chain.links})


def _squared_up(track: Track) -> Track:
    """Ultra-NeRF's rotations are up to 1% off, which would change the pixel size from frame to frame."""
    matrices = track.matrices.copy()
    with np.errstate(invalid="ignore"):
        near = np.abs(np.linalg.det(matrices) - 1) < 0.1
    matrices[near, :3, :3] = nearest_rotation(matrices[near, :3, :3])
    return Track(matrices, track.status)
