"""Poses that a tracker calls valid, and that the frames around them give away as wrong.

Both finders take frames one at a time, so that a stream and a file are judged alike.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Generic, TypeVar

import numpy as np
from PIL import Image

from dare.arrays import Array, Floats, Pixels, Shape
from dare.geometry import corners_mm

SPIKE = "a pose that jumps off the path"
STUCK = "a pose that stuck while the picture moved"

UNTIMED_PERIOD_S = 0.1
"""Frames without times are taken as this far apart. A slow rate errs towards believing a long step."""

T = TypeVar("T")

_LONGEST_SPIKE = 3
"""In frames. Interpolation spreads one wrong sample of a tracker over two."""
_SMALLEST_SPIKE_MM = 2.0
_SPIKE_STEPS = 3.0
"""A spike is this many usual steps from the path."""
_FIRST_FRAMES = 6
"""So many tell the usual step at the start."""
_LEAP_MM, _LEAP_MM_PER_S = 20.0, 1000.0
"""A step that is both longer and faster was made by no hand that holds a probe on the skin."""
_SAME_POSE = 1e-6
_YARDSTICK_MM = 1.0
_YARDSTICK_SHARE, _LEAST_SHARE = 0.7, 0.45
"""How much of the yardstick's change counts as movement: for the shortest yardstick, and for any."""
_TELLING_SHARE = 0.25
"""A depth whose picture changes less than this, beside the liveliest, is empty."""
_REMEMBERED_POSES = 64
_THUMBNAIL_SHRINK = 4
_FAINTEST_CHANGE = 1.0
"""In grey levels."""


@dataclass(frozen=True, slots=True)
class Waypoint(Generic[T]):
    frame: T
    """Whatever the caller knows the frame by."""
    time_s: float
    corners_mm: list[float]

    def distance_mm(self, other: "Waypoint[T]") -> float:
        """The root mean square over the image's four corners, so that a turn counts too."""
        return math.dist(self.corners_mm, other.corners_mm) / 2


def flat_corners_mm(image_to_world: Floats, shape: Shape) -> Floats:
    """(..., 12), for a `Waypoint`."""
    return corners_mm(image_to_world, shape).reshape(*image_to_world.shape[:-2], 12)


class SpikeFinder(Generic[T]):
    """Finds a few frames that lie far off a path that goes on without them.

    Each method yields (frame, whether it is a spike) for the frames that it has decided, in order. A frame waits only
    at the start, or after a jump until the next ones show whether the probe stays there.
    """

    def __init__(self) -> None:
        self.waiting: list[Waypoint[T]] = []
        self._last: Waypoint[T] | None = None
        self._steps: deque[tuple[float, float]] = deque(maxlen=8)
        """The length and duration of the latest steps along the path."""

    def add(self, point: Waypoint[T]) -> Iterator[tuple[T, bool]]:
        if self._last is None:
            self.waiting.append(point)
            if len(self.waiting) >= _FIRST_FRAMES:
                yield from self._start()
            return
        if self.waiting and self._is_back(point, self._last):
            yield from ((spike.frame, True) for spike in self._take_waiting())
            yield self._follow(point)
        elif not self.waiting and not self._is_jump(self._last, point):
            yield self._follow(point)
        else:
            self.waiting.append(point)
            if len(self.waiting) > _LONGEST_SPIKE:
                yield from self._stay()

    def give_up_waiting(self) -> Iterator[tuple[T, bool]]:
        while self.waiting:
            yield from self._start() if self._last is None else self._stay()

    def finish(self) -> Iterator[tuple[T, bool]]:
        """At the end of a recording. Its last frame has no path after it, so only a leap gives it away."""
        if self._last is None and self.waiting:
            yield from self._start()
        if self._last and len(self.waiting) == 1 and len(self._steps) > 1 and _is_leap(self._last, self.waiting[0]):
            yield self.waiting.pop().frame, True
        yield from self.give_up_waiting()

    def _take_waiting(self) -> list[Waypoint[T]]:
        waiting, self.waiting = self.waiting, []
        return waiting

    def _start(self) -> Iterator[tuple[T, bool]]:
        first, *rest = self._take_waiting()
        # The first frame has no path before it, so only a leap gives it away.
        alone = len(rest) > 1 and first.distance_mm(rest[0]) > _SPIKE_STEPS * rest[0].distance_mm(rest[1])
        if alone and _is_leap(first, rest[0]):
            yield first.frame, True
            first, *rest = rest
        steps = [(one.distance_mm(other), other.time_s - one.time_s) for one, other in pairwise([first, *rest])]
        self._steps.extend(sorted(steps, reverse=True))
        self._last = first
        yield first.frame, False
        for point in rest:
            yield from self.add(point)

    def _stay(self) -> Iterator[tuple[T, bool]]:
        """The oldest jump was real."""
        first, *rest = self._take_waiting()
        yield self._follow(first)
        for point in rest:
            yield from self.add(point)

    def _follow(self, point: Waypoint[T]) -> tuple[T, bool]:
        assert self._last
        self._steps.append((self._last.distance_mm(point), point.time_s - self._last.time_s))
        self._last = point
        return point.frame, False

    def _is_jump(self, start: Waypoint[T], end: Waypoint[T]) -> bool:
        if (distance_mm := start.distance_mm(end)) <= _SMALLEST_SPIKE_MM or not self._steps:
            return False
        lengths_mm, durations_s = zip(*self._steps, strict=True)
        period_s = median(durations_s)

        def periods(duration_s: float) -> float:
            """The probe goes further while frames are missing."""
            return max(1, duration_s / period_s) if period_s > 0 else 1

        # A probe that has just sped up is likely to go on so.
        reach_mm = max(_SPIKE_STEPS * median(lengths_mm), 1.5 * lengths_mm[-1] / periods(durations_s[-1]))
        return bool(distance_mm > reach_mm * periods(end.time_s - start.time_s))

    def _is_back(self, point: Waypoint[T], last: Waypoint[T]) -> bool:
        near_again = 2 * last.distance_mm(point) < min(map(last.distance_mm, self.waiting))
        return near_again and self._is_jump(self.waiting[-1], point)


def _is_leap(start: Waypoint[T], end: Waypoint[T]) -> bool:
    return start.distance_mm(end) > max(_LEAP_MM, _LEAP_MM_PER_S * abs(end.time_s - start.time_s))


@dataclass(frozen=True)
class Yardstick(Generic[T]):
    """Two frames that show how much this picture changes when the probe moves."""

    back: T
    """From some way back along the path."""
    stop: T
    """The first at the pose that repeats."""
    length_mm: float


class StuckFinder(Generic[T]):
    """Finds frames whose pose has stopped dead in mid-movement. Only their pictures tell whether the probe has too."""

    def __init__(self) -> None:
        self._path: deque[Waypoint[T]] = deque(maxlen=_REMEMBERED_POSES)
        """The first frame at each of the latest poses."""
        self._repeats: deque[int] = deque(maxlen=5)
        """How often each was repeated. A tracker that is slower than the scanner repeats them all."""
        self._marker_pose = [math.inf] * 16

    def yardstick(self, point: Waypoint[T], marker_pose: Floats) -> Yardstick[T] | None:
        """What to compare the frame's picture with, if it is a suspect. No measured pose repeats exactly."""
        earlier, self._marker_pose = self._marker_pose, marker_pose.ravel().tolist()
        if math.dist(earlier, self._marker_pose) > _SAME_POSE:
            self._path.append(point)
            self._repeats.append(0)
            return None
        self._repeats[-1] += 1
        *before, now = self._repeats
        if len(before) < 2 or now <= max(before):
            return None
        stop = self._path[-1]
        back = next((each for each in reversed(self._path) if each.distance_mm(stop) >= _YARDSTICK_MM), None)
        return None if back is None else Yardstick(back.frame, stop.frame, back.distance_mm(stop))


def thumbnail(pixels: Pixels) -> Array:
    """Small enough for noise to average out."""
    return np.asarray(Image.fromarray(pixels).reduce(_THUMBNAIL_SHRINK), np.float32)


def picture_moved(back: Array, stop: Array, now: Array, length_mm: float) -> bool:
    """Whether a thumbnail differs from that at the stop about as a millimetre of travel makes it, by a `Yardstick`.

    It must do so at every depth that shows anything. Under a resting probe a liver slides, but the wall stays.
    """
    bands = min(3, len(stop))
    yardstick, change = (
        np.sqrt([np.square(band).mean() for band in np.array_split(other - stop, bands)]) for other in (back, now)
    )
    # The change grows ever more slowly with distance.
    share = max(_LEAST_SHARE, _YARDSTICK_SHARE * math.sqrt(_YARDSTICK_MM / length_mm))
    telling = yardstick > max(_FAINTEST_CHANGE, _TELLING_SHARE * yardstick.max())
    return bool(telling.any() and (change >= share * yardstick)[telling].all())
