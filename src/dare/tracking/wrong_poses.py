"""The frames of a recording whose poses stuck or spiked."""

import numpy as np

from dare.arrays import Array, Floats, Shape
from dare.sweep import Decode
from dare.tracking.motion import (
    SPIKE,
    STUCK,
    UNTIMED_PERIOD_S,
    SpikeFinder,
    StuckFinder,
    Waypoint,
    flat_corners_mm,
    picture_moved,
    thumbnail,
)


def wrong_poses(
    decode: Decode, shape: Shape, image_to_world: Floats, marker_poses: Floats, times_s: Floats | None
) -> dict[int, str]:
    """Why each wrong frame of a whole recording is wrong. `marker_poses` are what the tracker gave for the probe."""
    finder = WrongPoseFinder(shape)
    return finder.add(decode, np.arange(len(image_to_world)), image_to_world, marker_poses, times_s) | finder.finish()


class WrongPoseFinder:
    """Takes frames of one size in pieces, and decodes only those whose pose repeats and what they are compared with."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._stuck: StuckFinder[int] = StuckFinder()
        self._spikes: SpikeFinder[int] = SpikeFinder()

    def add(
        self, decode: Decode, numbers: Array, image_to_world: Floats, marker_poses: Floats, times_s: Floats | None
    ) -> dict[int, str]:
        """The reason for each frame, of this piece or an earlier one, that now proves wrong."""
        clock_s = UNTIMED_PERIOD_S * numbers if times_s is None else times_s
        corners = flat_corners_mm(image_to_world, self._shape)
        path = list(map(Waypoint, numbers.tolist(), clock_s.tolist(), corners.tolist()))
        stuck = self._stuck_among(decode, path, marker_poses)
        verdicts = (verdict for point in path if point.frame not in stuck for verdict in self._spikes.add(point))
        return stuck | {frame: SPIKE for frame, is_spike in verdicts if is_spike}

    def finish(self) -> dict[int, str]:
        return {frame: SPIKE for frame, is_spike in self._spikes.finish() if is_spike}

    def _stuck_among(self, decode: Decode, path: list[Waypoint[int]], marker_poses: Floats) -> dict[int, str]:
        suspects = {
            point.frame: yardstick
            for point, marker_pose in zip(path, marker_poses, strict=True)
            if (yardstick := self._stuck.yardstick(point, marker_pose))
        }
        if not suspects:
            return {}
        compared_with = {frame for each in suspects.values() for frame in (each.back, each.stop)}
        wanted = sorted(compared_with | suspects.keys())
        thumbnails = (thumbnail(pixels) for piece in decode(np.array(wanted)) for pixels in piece)
        seen: dict[int, Array] = {}
        stuck = {}
        for frame, small in zip(wanted, thumbnails, strict=False):
            if (yardstick := suspects.get(frame)) is None:
                seen[frame] = small
            elif picture_moved(seen[yardstick.back], seen[yardstick.stop], small, yardstick.length_mm):
                stuck[frame] = STUCK
        return stuck
