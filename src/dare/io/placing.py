"""From transforms and a calibration to each frame's `image_to_world`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dare.arrays import Floats, Shape
from dare.errors import DareError
from dare.geometry import as_floats, pixel_size_mm
from dare.io.calibration_file import read_calibration
from dare.io.footage import Footage
from dare.io.options import ReadOptions
from dare.io.poses import IMAGE_TO_WORLD, MIN_PIXEL_MM, PROBE_TO_TRACKER, is_rigid, square_matrices
from dare.io.readers import file_beside
from dare.plus_config import PlusConfig
from dare.tracking.timing import nearest_rotation
from dare.tracking.transforms import ABSENT, Chain, Link, Track, capitalised, find_chain, name_of, routes_from

_CALIBRATION_NAMES = ("image_to_probe.txt", "calibration.txt", "calibration.csv", "calib_matrix.csv")
_USUAL_REFERENCES = ("Reference", "Tracker", "World", "Ras", "RAS")
_AGREEMENT_MM = 0.5


@dataclass(frozen=True, kw_only=True)
class Tracking:
    """The transforms that were recorded, one entry for each frame."""

    name: str
    transforms: dict[Link, Track]
    named: bool
    """Whether the source names its coordinate frames, as PLUS does and a table does not."""
    places_pixels: bool = False
    """Whether even matrices without a scale are known to be `image_to_world`."""
    unit_mm: float | None = 1.0
    """None if nothing states the unit, and mm is assumed."""


def image_chain(footage: Footage, tracking: Tracking, config: PlusConfig | None, options: ReadOptions) -> Chain:
    """The chain from pixels to the world. A missing link is never taken as identity."""
    links = _merged(config, tracking)
    image = _image_frame(tracking, config, options)
    if tracking.named or not (IMAGE_TO_WORLD in links or ("Image", "Tracker") in links):
        links = _calibrated(links, image, footage, tracking, options)
    elif options.calibration is not None:
        raise DareError(
            f"The poses of {tracking.name} are not rigid: they carry a pixel size, so they are calibrated already.\n"
            "Leave out --calibration, or pass the tracker's own poses. A matrix is read by rows: m00, m01, m02, x, ..."
        )
    reference = _reference(links, image, footage, tracking, config, options)
    chain = find_chain(links, image, reference)
    _refuse_second_way(links, chain, footage)
    return _scaled(chain, footage, options)


def _shape(footage: Footage) -> Shape:
    return footage.frames.shape[1:] if footage.frames else (1, 1)


def _merged(config: PlusConfig | None, tracking: Tracking) -> dict[Link, Track]:
    """A frame's transform wins over the config's, and a calibration stays until a frame states another."""
    fixed = config.transforms if config else {}
    links = dict(tracking.transforms)
    for link, track in tracking.transforms.items():
        if link == ("Image", "Probe") or (link in fixed and link[1] != "Tracker"):
            latest = np.maximum.accumulate(np.where(track.status == ABSENT, -1, np.arange(len(track))))
            start = fixed.get(link, Track.of(np.eye(4), False))
            both = Track(np.concatenate([start.matrices, track.matrices]), np.append(start.status, track.status))
            links[link] = both.take(latest + 1)
    return links | {link: track for link, track in fixed.items() if link not in links}


def _image_frame(tracking: Tracking, config: PlusConfig | None, options: ReadOptions) -> str:
    if options.image_frame:
        return capitalised(options.image_frame)
    image = (config and tracking.named and config.image_frame) or "Image"
    crop = tracking.transforms.get(("Image", "CroppedImage"))
    if crop is None or image != "Image" or np.allclose(crop.matrices, np.eye(4)):
        return image
    if config is None and options.calibration is None:
        return "CroppedImage"
    # A config that was written for the cropped frames undoes the crop itself.
    for (source, target), track in (config.transforms if config else {}).items():
        undo = track if source == "Image" else track.inverse()
        if "Image" in (source, target) and np.allclose((undo @ crop).matrices[crop.valid], np.eye(4), atol=1e-3):
            return image
    raise DareError(
        f"{tracking.name} was cropped after it was recorded (it has ImageToCroppedImage).\nPass --image-frame "
        "CroppedImage if the calibration is for the full image, or --image-frame Image if it is for the cropped one."
    )


def _is_tracked(links: dict[Link, Track], image: str, tracking: Tracking) -> bool:
    """Whether the image is joined to something that a tracker measured."""
    reached = routes_from(links, image)
    return any(source in reached and not _is_calibration((source, target)) for source, target in tracking.transforms)


def _is_calibration(link: Link) -> bool:
    return all("Image" in frame or frame == "Probe" for frame in link)


def _calibrated(
    links: dict[Link, Track], image: str, footage: Footage, tracking: Tracking, options: ReadOptions
) -> dict[Link, Track]:
    """The links with the calibration that the options or the files beside the frames give."""
    source = options.calibration
    if source is None and _is_tracked(links, image, tracking):
        return links
    if source is None and options.pixel_mm is None and options.probe_width_mm is None:
        source = file_beside(footage, _CALIBRATION_NAMES) if footage.names else footage.calibration
    if source is None and not (tracking.places_pixels or _pixel_mm(footage, options)):
        return links
    if isinstance(source, Path):
        matrix = read_calibration(source)
    else:
        matrix = (
            np.eye(4) if source is None else square_matrices(as_floats(source, "calibration")[None], "calibration")[0]
        )
    in_metres = (
        np.abs(matrix[:3, 3]).max() < 1 if is_rigid(matrix[None]) else pixel_size_mm(matrix).max() < MIN_PIXEL_MM
    )
    if tracking.unit_mm == 1000 and in_metres:
        matrix[:3, 3 if is_rigid(matrix[None]) else slice(None)] *= 1000
    image = "Image" if image == "CroppedImage" else image
    kept = {link: track for link, track in links.items() if image not in link or "CroppedImage" in link}
    return {(image, _probe_frame(kept, tracking, options)): Track.of(matrix), **kept}


def _probe_frame(links: dict[Link, Track], tracking: Tracking, options: ReadOptions) -> str:
    """The coordinate frame that a calibration leads to."""
    frames = {frame for link in links for frame in link}
    tools = [source for source, _ in tracking.transforms if (source, _) in links and source != "Reference"]
    wanted = capitalised(options.tool) if options.tool and tracking.named else "Probe"
    if wanted in frames:
        return wanted
    if not tools:
        raise DareError(f"The poses of {tracking.name} place the image already.\nLeave out --calibration.")
    if len(tools) == 1 and wanted == "Probe" and not tools[0].startswith(("Stylus", "Needle")):
        return tools[0]
    raise DareError(
        f"{tracking.name} has {_listed(tracking.transforms)}, and no tool called {wanted}.\n"
        "Say with --tool which of them is on the probe."
    )


def _listed(links: dict[Link, Track]) -> str:
    *others, last = map(name_of, links)
    return f"{', '.join(others)} and {last}" if others else last


def _reference(
    links: dict[Link, Track],
    image: str,
    footage: Footage,
    tracking: Tracking,
    config: PlusConfig | None,
    options: ReadOptions,
) -> str:
    if not _is_tracked(links, image, tracking):
        raise _missing_link(links, image, footage, tracking, config)
    reached = routes_from(links, image)
    wanted = options.reference or (config and config.reference_frame) if tracking.named else None
    if wanted and capitalised(wanted) not in reached:
        raise DareError(
            f"Nothing links {image} to {wanted} in {tracking.name}, which has {_listed(tracking.transforms)}.\n"
            f"Choose another with --reference: {', '.join(list(reached)[1:])}."
        )
    if wanted:
        return capitalised(wanted)
    ends = [target for _, target in tracking.transforms if target in reached and not _is_calibration((image, target))]
    return next(frame for frame in (*_USUAL_REFERENCES, *ends, *reversed(reached)) if frame in reached)


def _missing_link(
    links: dict[Link, Track], image: str, footage: Footage, tracking: Tracking, config: PlusConfig | None
) -> DareError:
    if footage.centred:
        return DareError(
            f"{footage.path.name} is an Ultra-NeRF sweep, which does not say how large its images are.\n"
            "Pass --probe-width-mm and --probe-depth-mm."
        )
    if not tracking.named:
        return DareError(
            "".join(f"{doubt}\n" for doubt in footage.doubts)
            + f"The poses of {tracking.name} carry no pixel size, and no calibration links Image to Probe.\n"
            "Pass the 4x4 ImageToProbe with --calibration or, if the poses place each first pixel, --pixel-mm."
        )
    has = f"{tracking.name} has {_listed(tracking.transforms)}"
    if all(source.startswith(("Reference", "Stylus", "Needle")) for source, _ in tracking.transforms):
        frames = "its one frame is" if footage.count == 1 else "its frames are"
        return DareError(
            f"{has}, but no pose of the probe: {frames} untracked.\nA sweep needs ProbeToTracker in each frame."
        )
    if "Probe" in routes_from(links, image):
        return DareError(
            f"{has}, but nothing links Probe, for which the image is calibrated, to any of them.\n"
            "Is it the config of this recording?"
        )
    tool = "Probe" if any("Probe" in link for link in links) else next(iter(tracking.transforms))[0]
    advice = "PLUS keeps that calibration in the device-set XML: pass it with --config, or a 4x4 with --calibration."
    if config:
        advice = f"{config.path.name} lacks it too. Pass it with --calibration, or run `dare calibrate probe`."
    return DareError(f"{has}, but nothing links {image} to {tool} ({name_of((image, tool))}).\n{advice}")


def _refuse_second_way(links: dict[Link, Track], chain: Chain, footage: Footage) -> None:
    """Transforms that form a loop must agree, or the result would depend on which way round is taken."""
    rows, columns = _shape(footage)
    corners = np.array([[0, 0, 0, 1], [columns, 0, 0, 1], [0, rows, 0, 1]]).T
    for left_out in chain.links:
        others = {link: track for link, track in links.items() if link != left_out}
        if chain.frames[-1] in routes_from(others, chain.frames[0]):
            second = find_chain(others, chain.frames[0], chain.frames[-1])
            one, other = chain.track, second.track
            apart_mm = np.linalg.norm((one.matrices - other.matrices) @ corners, axis=1)[one.valid & other.valid]
            if (apart_mm > _AGREEMENT_MM).any():
                raise DareError(
                    f"The transforms form a loop: {chain} and {second} place the image up to "
                    f"{np.nanmax(apart_mm):.3g} mm apart.\nRemove one link, or pass the right --calibration."
                )


def _pixel_mm(footage: Footage, options: ReadOptions) -> tuple[float, float] | None:
    rows, columns = _shape(footage)
    if options.probe_width_mm and options.probe_depth_mm:
        return options.probe_width_mm / columns, options.probe_depth_mm / rows
    return (options.pixel_mm[0], options.pixel_mm[-1]) if options.pixel_mm else footage.pixel_mm


def _scaled(chain: Chain, footage: Footage, options: ReadOptions) -> Chain:
    """The chain with the pixel size put in front, if it has none of its own."""
    pixel_mm, track = _pixel_mm(footage, options), chain.track
    if not track.valid.any():
        return chain
    if pixel_mm is None:
        own = footage.pixel_to_image
        return chain if own is None or not is_rigid(track.matrices[track.valid]) else _from_pixels(chain, own)
    if not is_rigid(track.matrices[track.valid]):
        carried = np.nanmedian(pixel_size_mm(track.matrices[track.valid]), axis=0)
        if (options.pixel_mm or options.probe_width_mm) and not np.allclose(carried, pixel_mm, rtol=0.01):
            raise DareError(
                f"The poses or the calibration already make a pixel {carried[0]:.4g} mm wide, and the options make "
                f"it {pixel_mm[0]:.4g} mm.\nLeave out the option."
            )
        return chain
    scale: Floats = np.diag([*pixel_mm, np.mean(pixel_mm), 1])
    links = dict(chain.links)
    if footage.centred or options.probe_width_mm:
        scale[0, 3] = -pixel_mm[0] * (_shape(footage)[1] - 1) / 2
        if PROBE_TO_TRACKER in links:
            links[PROBE_TO_TRACKER] = _squared_up(links[PROBE_TO_TRACKER])
    return _from_pixels(Chain(chain.frames, links), scale)


def _from_pixels(chain: Chain, pixel_to_image: Floats) -> Chain:
    return Chain(["Pixel", *chain.frames], {("Pixel", chain.frames[0]): Track.of(pixel_to_image), **chain.links})


def _squared_up(track: Track) -> Track:
    """Ultra-NeRF's rotations are up to 1% off, which would change the pixel size from frame to frame."""
    matrices = track.matrices.copy()
    with np.errstate(invalid="ignore"):
        near = np.abs(np.linalg.det(matrices) - 1) < 0.1
    matrices[near, :3, :3] = nearest_rotation(matrices[near, :3, :3])
    return Track(matrices, track.status)
