"""Named transforms with statuses, and the chains that they form."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from dare.arrays import Array, Floats, Mask
from dare.errors import DareError

OK = "OK"
ABSENT = "ABSENT"
"""The status of a transform in a frame that does not state it."""

Link = tuple[str, str]
"""The coordinate frames that a transform maps (from, to)."""


@dataclass(frozen=True)
class Track:
    """One transform over time: (N, 4, 4) matrices, each with its status. A fixed transform has N = 1."""

    matrices: Floats
    status: Array
    """Upper-case words. Only "OK" is valid."""

    def __len__(self) -> int:
        return len(self.matrices)

    @classmethod
    def of(cls, matrices: ArrayLike, valid: ArrayLike = True) -> "Track":
        """From one 4x4 or from (N, 4, 4), with a flag for each or for all."""
        stack = np.asarray(matrices, np.float64).reshape(-1, 4, 4)
        return cls(stack, np.where(np.broadcast_to(np.asarray(valid, bool), len(stack)), OK, "INVALID"))

    @property
    def valid(self) -> Mask:
        flags: Mask = self.status == OK
        return flags

    def take(self, indices: Array) -> "Track":
        """The entries at `indices`. An index of -1 gives an absent one."""
        return Track(self.matrices[indices], np.where(indices < 0, ABSENT, self.status[indices]))

    def without(self, faulty: Mask, status: str) -> "Track":
        return Track(self.matrices, np.where(faulty, status, self.status))

    def inverse(self) -> "Track":
        """A general inverse, since a link may carry scale. What cannot be inverted becomes NaN."""
        with np.errstate(invalid="ignore", over="ignore"):
            invertible = (np.abs(np.linalg.det(self.matrices)) > 1e-30)[:, None, None]
        return Track(
            np.where(invertible, np.linalg.inv(np.where(invertible, self.matrices, np.eye(4))), np.nan), self.status
        )

    def __matmul__(self, other: "Track") -> "Track":
        with np.errstate(invalid="ignore", over="ignore"):
            return Track(self.matrices @ other.matrices, np.where(other.valid, self.status, other.status))


def name_of(link: Link) -> str:
    return f"{link[0]}To{link[1]}"


def capitalised(frame: str) -> str:
    return frame[:1].upper() + frame[1:]


def link_of(name: str) -> Link | None:
    """("Tool", "Tracker") for ToolToTracker or ToolToTrackerTransform. None if it does not name two frames."""
    # Slicer names a transform after its node, which it may have called ProbeToTracker-Sequence.
    parts = re.split(r"To(?![a-z])", re.sub(r"([-_ ]Sequence)?(Transform)?$", "", name))
    if len(parts) != 2 or not all(parts) or parts[0] == parts[1]:
        return None
    return capitalised(parts[0]), capitalised(parts[1])


def routes_from(links: Mapping[Link, Track], source: str) -> dict[str, list[str]]:
    """For each frame that `source` is joined to, the frames on the shortest way there. Links run both ways."""
    neighbours: dict[str, list[str]] = {}
    for one, other in links:
        neighbours.setdefault(one, []).append(other)
        neighbours.setdefault(other, []).append(one)
    routes, queue = {source: [source]}, [source]
    for frame in queue:
        for neighbour in neighbours.get(frame, []):
            if neighbour not in routes:
                routes[neighbour] = [*routes[frame], neighbour]
                queue.append(neighbour)
    return routes


@dataclass(frozen=True)
class Chain:
    """The way from one coordinate frame to another."""

    frames: list[str]
    links: dict[Link, Track]
    """The links on the way, in order, each as it was given."""

    @property
    def track(self) -> Track:
        """Their product. It is valid where every link is."""
        product = Track.of(np.eye(4))
        for frame, (link, track) in zip(self.frames, self.links.items(), strict=False):
            product = (track if link[0] == frame else track.inverse()) @ product
        return product

    def __str__(self) -> str:
        steps = zip(self.frames, self.links, strict=False)
        return " * ".join(
            reversed([name_of(link) if link[0] == at else f"inverse({name_of(link)})" for at, link in steps])
        )


def find_chain(links: Mapping[Link, Track], source: str, target: str) -> Chain:
    """The chain from `source` to `target`: `find_chain(links, "Probe", "Reference").track` is ProbeToReference."""
    frames = routes_from(links, source).get(target)
    if frames is None:
        known = ", ".join(map(name_of, links)) or "none"
        raise DareError(f"Nothing links {source} to {target}. The transforms at hand are: {known}.")
    steps = [step if step in links else (step[1], step[0]) for step in pairwise(frames)]
    return Chain(frames, {link: links[link] for link in steps})
