"""The frames of a recording whose poses stuck or spiked."""

import numpy as np

from dare.arrays import Array, Floats, Mask
from dare.io.frames import Frames
from dare.tracking.motion import (
    SPIKE,
    STUCK,
    UNTIMED_PERIOD_S,
    SpikeFinder,
    StuckFinder,
    Waypoint,
    flat_corners_mm,
    picture_moved,
    repeats,
    thumbnail,
)


def wrong_poses(frames: Frames, image_to_world: Floats, probe: Floats, times_s: Floats | None) -> dict[str, list[int]]:
    """The frames that are wrong, by reason. `probe` has the poses of the probe's marker."""
    clock_s = UNTIMED_PERIOD_S * np.arange(len(frames)) if times_s is None else times_s
    corners = flat_corners_mm(image_to_world, frames.shape[1:])
    path = [Waypoint(index, *each) for index, each in enumerate(zip(clock_s.tolist(), corners.tolist(), strict=True))]
    stuck = _stuck(frames, path, np.append(False, repeats(probe)))
    finder: SpikeFinder[int] = SpikeFinder()
    verdicts = [verdict for point in path if point.frame not in stuck for verdict in finder.add(point)]
    return {STUCK: sorted(stuck), SPIKE: [index for index, is_spike in [*verdicts, *finder.finish()] if is_spike]}


def _stuck(frames: Frames, path: list[Waypoint[int]], repeated: Mask) -> set[int]:
    if not repeated.any():
        return set()
    finder: StuckFinder[int] = StuckFinder()
    suspects = {
        point.frame: yardstick
        for point, is_repeat in zip(path, repeated.tolist(), strict=True)
        if (yardstick := finder.yardstick(point, is_repeat))
    }
    if not suspects:
        return set()
    compared_with = {index for each in suspects.values() for index in (each.back, each.stop)}
    wanted = sorted(compared_with | suspects.keys())
    decoded = (pixels for piece in frames.decode(np.array(wanted)) for pixels in piece)
    seen: dict[int, Array] = {}
    stuck = set()
    for index, small in zip(wanted, map(thumbnail, decoded), strict=False):
        if (yardstick := suspects.get(index)) is None:
            seen[index] = small
        elif picture_moved(seen[yardstick.back], seen[yardstick.stop], small, yardstick.length_mm):
            stuck.add(index)
    return stuck
