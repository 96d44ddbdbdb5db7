"""Which transforms lead from a frame's pixels to the world."""

from dataclasses import dataclass, replace

import numpy as np

from dare.errors import DareError
from dare.tracking.given import Images, Measured, Setup
from dare.tracking.names import IMAGE_TO_WORLD, WORLDS, is_calibration, is_on_probe, is_other_tool, places_probe
from dare.tracking.pixel_size import asked_pixel_mm, scaled
from dare.tracking.transforms import ABSENT, Chain, Link, Track, capitalised, find_chain, name_of, routes_from
from dare.tracking.units import calibration_in_mm

Links = dict[Link, Track]

MOVING_MM = 1.0
"""A tool that travels further than this is not merely jittering."""


@dataclass(frozen=True)
class ChosenChain:
    chain: Chain
    """From pixels to the world."""
    links: Links
    """All that it was chosen from."""
    measured: set[Link]
    """Which of those are the tracker's."""
    notes: tuple[str, ...]
    """What was assumed, each with the way to say otherwise."""

    @property
    def marker(self) -> Link:
        """The link of the chain that follows the probe. It can stick while the patient's marker jitters on."""
        measured = [link for link in self.chain.links if link in self.measured]
        return next(filter(places_probe, measured), measured[0])


def place(images: Images, measured: Measured, setup: Setup) -> ChosenChain:
    """A calibration in the options wins over a measured transform, and that over the config's.

    A missing link is never taken as identity.
    """
    bypasses = _bypasses(measured, setup)
    notes = [_bypass_note(link) for link in bypasses]
    measured = replace(measured, transforms=_without(measured.transforms, bypasses))
    links = merged = _with_tool(_merged(_without(setup.fixed, bypasses), measured.transforms), measured, setup)
    image = _image_frame(measured, setup)
    if measured.named or not (IMAGE_TO_WORLD in links or ("Image", "Tracker") in links):
        links = _calibrated(links, image, images, measured, setup, notes)
    elif setup.calibration is not None:
        raise DareError(
            f"The poses of {measured.name} are not rigid: they carry a pixel size, so they are calibrated already.\n"
            "Leave out --calibration, or pass the tracker's own poses. A matrix is read by rows: m00, m01, m02, x, ..."
        )
    chain = _chain_to_world(links, image, measured, setup)
    in_use = {link for link in measured.transforms if link in merged and links.get(link) is merged[link]}
    if chain is None or not in_use & chain.links.keys():
        unused = "".join(
            f"{name_of(link)} never changes, so it would put all frames at one place.\n" for link in bypasses
        )
        raise DareError(unused + _missing_link(links, image, images, measured, setup))
    chain = scaled(chain, images, measured, setup, notes)
    return ChosenChain(chain, links, in_use, tuple(notes))


def _without(links: Links, unwanted: list[Link]) -> Links:
    return {link: track for link, track in links.items() if link not in unwanted}


def _bypasses(measured: Measured, setup: Setup) -> list[Link]:
    """The transforms that hold the image still in the world although the probe is tracked.

    PLUS's configs for a scanner alone have such an ImageToReference, and it is easily left in when a tracker is added.
    """

    def ties_probe_to_world(link: Link) -> bool:
        return any(map(is_on_probe, link)) and any(frame in WORLDS for frame in link)

    travel_mm = {link: _travel_mm(track) for link, track in measured.transforms.items() if places_probe(link)}
    still = [link for link, travel in travel_mm.items() if travel == 0 and "Image" in link[0]]
    tracked = [link for link in travel_mm if link not in still]
    probe_moves = any(is_on_probe(link[0]) and (travel_mm[link] or 0) > MOVING_MM for link in tracked)
    # PlusServer sends a config's fixed transform inside each image, as if it had been measured.
    fixed = [link for link in setup.fixed if link not in tracked] if tracked else []
    return list(filter(ties_probe_to_world, dict.fromkeys(fixed + (still if probe_moves else []))))


def _travel_mm(track: Track) -> float | None:
    """How far its entries spread. None if there are too few to tell."""
    with np.errstate(invalid="ignore"):
        return float(np.ptp(track.matrices[track.valid], axis=0).max()) if track.valid.sum() > 1 else None


def _bypass_note(link: Link) -> str:
    return (
        f"{name_of(link)} never changes, so it is taken as a leftover, and the tracker is followed. If not, check it."
    )


def _merged(fixed: Links, measured: Links) -> Links:
    """A frame's transform wins over the config's, and a calibration stays until a frame states another."""
    links = dict(measured)
    for link, track in measured.items():
        if is_held(link, fixed):
            latest = np.maximum.accumulate(np.where(track.status == ABSENT, -1, np.arange(len(track))))
            start = fixed.get(link, Track.of(np.eye(4), False))
            both = Track(np.concatenate([start.matrices, track.matrices]), np.append(start.status, track.status))
            links[link] = both.take(latest + 1)
    return links | {link: track for link, track in fixed.items() if link not in links}


def _with_tool(links: Links, measured: Measured, setup: Setup) -> Links:
    """A config calibrates the image for Probe. The tool that the user names is that, whatever else has the name."""
    tool = setup.tool
    if not (tool and measured.named and setup.calibration is None) or tool == "Probe":
        return links
    if not any(tool == source for source, _ in measured.transforms) or ("Probe", tool) in links:
        return links
    others = [link for link in measured.transforms if link[0] == "Probe" and places_probe(link)]
    return _without(links, others) | {("Probe", tool): Track.of(np.eye(4))}


def is_held(link: Link, fixed: Links) -> bool:
    """Whether it is a calibration or a registration, which changes in steps and may be stated only once."""
    return is_calibration(link) or (link in fixed and "Tracker" not in link and not any(map(is_on_probe, link)))


def _image_frame(measured: Measured, setup: Setup) -> str:
    if setup.image_frame:
        return setup.image_frame
    image = (measured.named and setup.config_image_frame) or "Image"
    crop = measured.transforms.get(("Image", "CroppedImage"))
    if crop is None or image != "Image" or np.allclose(crop.matrices, np.eye(4)):
        return image
    if setup.config_name is None and setup.calibration is None:
        return "CroppedImage"
    # A config that was written for the cropped frames undoes the crop itself.
    for (source, target), track in setup.fixed.items():
        undo = track if source == "Image" else track.inverse()
        if "Image" in (source, target) and np.allclose((undo @ crop).matrices[crop.valid], np.eye(4), atol=1e-3):
            return image
    raise DareError(
        f"{measured.name} was cropped after it was recorded (it has ImageToCroppedImage).\nPass --image-frame "
        "CroppedImage if the calibration is for the full image, or --image-frame Image if it is for the cropped one."
    )


def _is_tracked(links: Links, image: str, measured: Measured) -> bool:
    """Whether the image is joined to something that a tracker measured."""
    reached = routes_from(links, image)
    return any(link[0] in reached and not is_calibration(link) for link in measured.transforms)


def _calibrated(links: Links, image: str, images: Images, measured: Measured, setup: Setup, notes: list[str]) -> Links:
    """The links with the calibration that the options or the files beside the frames give."""
    matrix = setup.calibration
    if matrix is None and _is_tracked(links, image, measured):
        return links
    stated_place = measured.places_pixels or asked_pixel_mm(images, setup) is not None
    if matrix is None and asked_pixel_mm(images, setup) is None:
        matrix = images.own_calibration()
    if matrix is None and not stated_place:
        # The Probe of PLUS and Slicer is a marker, so a header's spacing is no reason to think it the first pixel.
        if images.pixel_mm is None and (images.pixel_to_image is None or measured.named):
            return links
        notes.append("The poses are taken to place each frame's first pixel. If not, pass --calibration.")
    image = "Image" if image == "CroppedImage" else image
    kept = {link: track for link, track in links.items() if image not in link or "CroppedImage" in link}
    calibration = np.eye(4) if matrix is None else calibration_in_mm(matrix, measured.unit_mm)
    return {(image, _probe_frame(kept, measured, setup)): Track.of(calibration), **kept}


def _probe_frame(links: Links, measured: Measured, setup: Setup) -> str:
    """The coordinate frame that a calibration leads to."""
    tools = [link[0] for link in measured.transforms if link in links and link[0] != "Reference"]
    wanted = setup.tool if setup.tool and measured.named else "Probe"
    if any(wanted in link for link in links):
        return wanted
    if not tools and any(map(places_probe, measured.transforms)):
        raise DareError(f"The poses of {measured.name} place the image already.\nLeave out --calibration.")
    if not tools:
        raise DareError(_untracked(measured))
    if len(tools) == 1 and wanted == "Probe" and not is_other_tool(tools[0]):
        return tools[0]
    raise DareError(f"{_has(measured)}, and no tool called {wanted}.\nSay with --tool which of them is on the probe.")


def _has(measured: Measured) -> str:
    *others, last = [*map(name_of, measured.transforms)] or ["no transform"]
    return f"{measured.name} has " + (f"{', '.join(others)} and {last}" if others else last)


def _chain_to_world(links: Links, image: str, measured: Measured, setup: Setup) -> Chain | None:
    """None if the image is not joined to anything that was measured."""
    if not _is_tracked(links, image, measured):
        return None
    reached = routes_from(links, image)
    world = capitalised(setup.reference) if setup.reference and measured.named else None
    if world and world not in reached:
        raise DareError(
            f"Nothing links {image} to {setup.reference}: {_has(measured)}.\n"
            f"Choose another with --reference: {', '.join(list(reached)[1:])}."
        )
    ends = [target for _, target in measured.transforms if not is_on_probe(target)]
    world = world or next(frame for frame in (*WORLDS, *ends, *reversed(reached)) if frame in reached)
    return find_chain(links, image, world)


def _untracked(measured: Measured, count: int | None = None) -> str:
    frames = "its one frame is" if count == 1 else "its frames are"
    has = f"{_has(measured)}, but" if measured.transforms else f"{measured.name} has"
    return f"{has} no pose of the probe: {frames} untracked.\nA sweep needs ProbeToTracker in each frame."


def _missing_link(links: Links, image: str, images: Images, measured: Measured, setup: Setup) -> str:
    if images.centred:
        return (
            f"{images.name} is an Ultra-NeRF sweep, which does not say how large its images are.\n"
            "Pass --probe-width-mm and --probe-depth-mm."
        )
    if not measured.named:
        return (
            "".join(f"{doubt}\n" for doubt in images.doubts)
            + f"The poses of {measured.name} carry no pixel size, and no calibration links Image to Probe.\n"
            "Pass the 4x4 ImageToProbe with --calibration or, if the poses place each first pixel, --pixel-mm."
        )
    if not (tools := [link[0] for link in measured.transforms if places_probe(link)]):
        return _untracked(measured, images.count)
    if "Probe" in routes_from(links, image):
        return (
            f"{_has(measured)}, but nothing links Probe, for which the image is calibrated, to any of them.\n"
            "Is it the config of this recording? If the probe's marker has another name, give that with --tool."
        )
    tool = "Probe" if any("Probe" in link for link in links) else tools[0]
    advice = "PLUS keeps that calibration in the device-set XML: pass it with --config, or a 4x4 with --calibration."
    if setup.config_name:
        advice = f"{setup.config_name} lacks it too. Pass it with --calibration, or run `dare calibrate probe`."
    return f"{_has(measured)}, but nothing links {image} to {tool} ({name_of((image, tool))}).\n{advice}"
