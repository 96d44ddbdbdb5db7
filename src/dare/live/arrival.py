"""A streamed image before it is placed, and whether the pose inside it is valid.

PlusServer sends an IMAGE whether or not that pose is valid, and nothing in the IMAGE's content tells which.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse

import numpy as np

from dare.arrays import Floats, Pixels
from dare.geometry import corners_mm
from dare.live.contents import is_ok
from dare.live.history import History
from dare.live.tracking import Tracking
from dare.tracking.names import is_calibration, is_on_probe, is_other_tool
from dare.tracking.transforms import Link, capitalised, link_of, name_of

PLACED_FIELD = "DarePlaced"
"""Marks an IMAGE of `dare replay`, whose pose is final. The transform beside it is of the face, not of a marker."""
_STATUS_KEY = re.compile("(.*?)(?:Transform)?Status")
_NEAR_MM, _NEAR_MM_PER_S = 5.0, 100.0


@dataclass
class Arrival:
    name: str
    pixels: Pixels
    colour: Pixels | None
    embedded: Floats
    """The matrix in the IMAGE."""
    fields: Mapping[str, str]
    timestamp_s: float
    arrived_s: float
    witness: "Arrival | None" = None
    """For a frame that left before the server had our greeting: the first that has statuses."""
    fault: str | None = None
    """Why `embedded` is not valid, once that has been judged."""

    @cached_property
    def statuses(self) -> dict[str, str]:
        """By transform. The image's own is under "" or "Image"."""
        return {found[1]: status for key, status in self.fields.items() if (found := _STATUS_KEY.fullmatch(key))}

    @property
    def bad_status(self) -> str | None:
        """The image's own status, unless that is OK."""
        return next(filterfalse(is_ok, (self.statuses.get(key, "OK") for key in ("", "Image"))), None)

    @property
    def placed_in(self) -> str:
        """The coordinate frame of `embedded`, where the name tells it, as in Image_Reference."""
        return capitalised(self.name.rpartition("_")[2]) if "_" in self.name else ""


def embedded_link(frame: Arrival, tracking: Tracking) -> Link | None:
    """The transform that the IMAGE's matrix is. None if it is at most a pixel spacing."""
    placed_in, setup = frame.placed_in, tracking.setup
    named = placed_in in tracking.known_frames or is_on_probe(placed_in)
    (_, bx, _, _), (ay, _, _, _), (az, bz, _, z), _ = frame.embedded.tolist()
    # A plain video source states at most its pixel size: its image lies square in the plane z = 0.
    calibrated = setup.fixed or setup.calibration is not None or setup.pixel_mm or setup.probe_size_mm
    plain = calibrated and not named and not any((bx, ay, az, bz, z))
    if plain or placed_in == tracking.image_frame or np.array_equal(frame.embedded, np.eye(4)):
        return None
    if not named or PLACED_FIELD in frame.fields:
        placed_in = capitalised(setup.reference or "Reference")
    return tracking.image_frame, placed_in


def awaits_transform(frame: Arrival, history: History, tracking: Tracking) -> bool:
    """Whether a transform that comes with each frame, and is all that can tell of its validity, has yet to come."""
    if _stated(frame, tracking):
        return False
    links = _on_the_way(history.links, frame.placed_in, tracking)
    return any(history.links[link].paired and not history.reaches(link, frame.timestamp_s) for link in links)


def embedded_fault(frame: Arrival, history: History, tracking: Tracking) -> str | None:
    """By the frame's own statuses, or else by the transforms that came with it, or else by its witness."""
    if stated := _stated(frame, tracking):
        return status_fault(stated)
    links = _on_the_way(history.links, frame.placed_in, tracking)
    for link in links:
        if not history.valid_with_frame(link, frame.timestamp_s):
            return f"{name_of(link)} was missing, invalid or the identity at its time"
    witness = frame.witness
    if witness is None or any(history.links[link].paired for link in links):
        return None
    if witness.bad_status is not None or status_fault(_stated(witness, tracking)) or not _is_near(frame, witness):
        return "it came before the server sent statuses, and the next frame does not bear it out"
    return None


def link_statuses(frame: Arrival, tracking: Tracking) -> dict[Link, str]:
    return {tracking.link_named(name): status for name, status in frame.statuses.items() if link_of(name)}


def status_fault(statuses: Mapping[Link, str]) -> str | None:
    faults = (f"{name_of(link)} has the status {status!r}" for link, status in statuses.items() if not is_ok(status))
    return next(faults, None)


def _stated(frame: Arrival, tracking: Tracking) -> dict[Link, str]:
    statuses = link_statuses(frame, tracking)
    return {link: statuses[link] for link in _on_the_way(statuses, frame.placed_in, tracking)}


def _is_near(one: Arrival, other: Arrival) -> bool:
    apart = corners_mm(one.embedded, one.pixels.shape) - corners_mm(other.embedded, other.pixels.shape)
    reach_mm = _NEAR_MM + _NEAR_MM_PER_S * abs(other.timestamp_s - one.timestamp_s)
    return bool(np.linalg.norm(apart, axis=1).max() <= reach_mm)


def _on_the_way(links: Collection[Link], world: str, tracking: Tracking) -> list[Link]:
    """The transforms that can be part of the way from the image to `world`. That of a stylus, say, cannot."""
    if is_on_probe(world):
        return list(filter(is_calibration, links))
    landmarks = {world, "Tracker", "Tracker" if world == "Tracker" else "Reference"}
    tools = {end for link in links for end in link} - landmarks
    probes = {tool for tool in tools if is_on_probe(tool) or tool == tracking.setup.tool}
    # Where no tool is called a probe, any may be it.
    probes = probes or {tool for tool in tools if not is_other_tool(tool)}
    return [link for link in links if set(link) <= landmarks | probes]
