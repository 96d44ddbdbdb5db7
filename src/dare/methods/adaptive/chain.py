"""What is known of each frame before any plane is asked for: its place, and its neighbours in its pass.

A frame that lies within a pixel of the last key frame adds no new ground, so only key frames are chained. The others
show only when their own pose is asked for. This is what keeps a slow or lingering probe cheap.
"""

import math
import zlib

import numpy as np

from dare.arrays import Array
from dare.kernels.compile import kernel, step
from dare.kernels.vectors import Pose, dot, duals, length, minus, point_at, pose_of, put, vector
from dare.probe import picture_bounds
from dare.store.growing import Growing
from dare.store.snapshot import Segment, Snapshot

SUPPORT = 0.84
"""The share of the way to its neighbour that a frame reaches."""
MAX_REACH_MM = 5.0
"""The furthest that a frame reaches towards its neighbour, so that a tracking dropout is not bridged."""
MAX_TURN = math.cos(math.radians(20))
"""Frames that are turned further apart than this are not neighbours."""
NEW_GROUND_PX = 0.87
"""Just under a pixel, and no round number, so that rounding cannot decide for a sweep of even steps."""
END_REACH_MM = 0.25
"""How far a frame reaches where it has no neighbour: about half the thickness of an ultrasound slice."""

# A segment's layout, in its own pixels. The first four bound the picture. LOOK is the same for segments that
# have the same shape, mask and probe.
TOP, BOTTOM, LEFT, RIGHT, ROWS, COLUMNS, FACE_U, FACE_V, APEX_U, APEX_V, CURVED, BEAM_SIGN, PASS, LOOK = range(14)

# What changes for a segment as the exam grows: the ARC of its pass's last frame, and how many passes are newer.
PASS_LENGTH, PASSES_AGO = range(2)

# A frame's row. TO_U, TO_V and NORMAL measure an offset from its first pixel; PREVIOUS_GAP is the widest distance
# to that neighbour, TRAVEL how far the face has moved since it, and ARC how far the picture has since the pass began.
TO_U, TO_V, NORMAL, ORIGIN = 0, 3, 6, 9
IS_KEY, LAST_KEY, PREVIOUS, NEXT, PREVIOUS_GAP, PIXEL_U, PIXEL_V, TRAVEL, ARC, FIELDS = range(12, 22)

# The little that the first sieve reads of every frame. It is a table of its own to stay in the cache.
SIEVE_CENTRE, SIEVE_NORMAL, SIEVE_RADIUS, SIEVE_REACH, SIEVE_FIELDS = 0, 3, 6, 7, 8


def layout_of(segment: Segment) -> list[float]:
    probe = segment.probe
    apex = (*(probe.apex_px or (0, 0)), probe.apex_px is not None)
    bounds = picture_bounds(segment.shape, segment.mask)
    layout = [*bounds, *segment.shape, *probe.face_px, *apex, -1 if probe.upward else 1]
    look = zlib.crc32(b"" if segment.mask is None else segment.mask.data, zlib.crc32(repr(layout).encode()))
    return [*layout, segment.pass_id, look]


class Chain:
    """The tables for one snapshot. They share memory with `earlier`'s, whose rows change in no way it can see."""

    def __init__(self, snapshot: Snapshot, earlier: "Chain | None") -> None:
        if earlier and len(earlier._rows.items) == len(earlier.rows):
            self._rows: Growing = earlier._rows
            self._sieve: Growing = earlier._sieve
            self._layouts: Growing = earlier._layouts
        else:
            self._rows, self._sieve = Growing(np.float64, FIELDS), Growing(np.float64, SIEVE_FIELDS)
            self._layouts = Growing(np.float64, LOOK + 1)
        for segment in snapshot.segments[len(self._layouts.items) :]:
            self._layouts.extend([layout_of(segment)])
        known = len(self._rows.items)
        self.layouts = self._layouts.items
        self.rows: Array = self._rows.extend(np.zeros((len(snapshot) - known, FIELDS)))
        self.sieve = self._sieve.extend(np.zeros((len(snapshot) - known, SIEVE_FIELDS)))
        _link(snapshot.image_to_world, snapshot.segment_of, self.layouts, self.rows, self.sieve, known)
        self.passes: Array = np.zeros((len(self.layouts), PASSES_AGO + 1))
        if len(snapshot):
            last_segments = np.searchsorted(self.layouts[:, PASS], self.layouts[:, PASS], side="right") - 1
            last_frames = np.searchsorted(snapshot.segment_of, last_segments.astype(np.int32), side="right") - 1
            self.passes[:, PASS_LENGTH] = self.rows[last_frames, ARC]
            # Dropped passes keep their segments and their numbers until the exam is saved, and must not count.
            kept = np.unique(self.layouts[np.diff(last_frames, prepend=-1) > 0, PASS])
            self.passes[:, PASSES_AGO] = len(kept) - 1 - np.searchsorted(kept, self.layouts[:, PASS])


@step
def apart(pose: Pose, layout: Array, other: Pose, other_row: Array) -> tuple[float, float]:
    """Over the picture's corners: the furthest that one has moved from `other`, and the furthest off its plane."""
    moved = off_plane = 0.0
    for corner in range(4):
        u, v = layout[LEFT + corner % 2], layout[TOP + corner // 2]
        shift = minus(point_at(pose, u, v), point_at(other, u, v))
        moved, off_plane = max(moved, length(shift)), max(off_plane, abs(dot(shift, vector(other_row, NORMAL))))
    return moved, off_plane


@kernel
def _link(poses: Array, segment_of: Array, layouts: Array, rows: Array, sieve: Array, start: int) -> None:
    for index in range(start, len(rows)):
        pose, row, layout = pose_of(poses[index]), rows[index], layouts[segment_of[index]]
        to_u, to_v, normal = duals(pose)
        put(row, TO_U, to_u)
        put(row, TO_V, to_v)
        put(row, NORMAL, normal)
        put(row, ORIGIN, pose[0])
        row[PIXEL_U], row[PIXEL_V] = length(pose[1]), length(pose[2])
        row[IS_KEY], row[LAST_KEY], row[PREVIOUS], row[NEXT] = 1, index, -1, -1
        pixel_mm = min(row[PIXEL_U], row[PIXEL_V])
        centre = point_at(pose, (layout[LEFT] + layout[RIGHT]) / 2, (layout[TOP] + layout[BOTTOM]) / 2)
        put(sieve[index], SIEVE_CENTRE, centre)
        put(sieve[index], SIEVE_NORMAL, normal)
        width, height = layout[RIGHT] - layout[LEFT] + 1, layout[BOTTOM] - layout[TOP] + 1
        # Wider than the picture, by more than the tissue model can shift it.
        sieve[index, SIEVE_RADIUS] = 0.7 * (width * row[PIXEL_U] + height * row[PIXEL_V]) + MAX_REACH_MM
        sieve[index, SIEVE_REACH] = max(END_REACH_MM, pixel_mm)
        if index == 0 or layouts[segment_of[index - 1], PASS] != layout[PASS]:
            continue

        key = int(rows[index - 1, LAST_KEY])
        key_pose, key_row = pose_of(poses[key]), rows[key]
        moved, gap = apart(pose, layout, key_pose, key_row)
        row[ARC] = key_row[ARC] + moved
        if moved < NEW_GROUND_PX * pixel_mm and segment_of[key] == segment_of[index]:
            row[IS_KEY], row[LAST_KEY] = 0, key
        elif dot(normal, vector(key_row, NORMAL)) >= MAX_TURN:
            gap = min(1.07 * gap, MAX_REACH_MM / SUPPORT)  # Within MAX_TURN, the other normal gives no more.
            face = point_at(pose, layout[FACE_U], layout[FACE_V])
            row[TRAVEL] = length(minus(face, point_at(key_pose, layout[FACE_U], layout[FACE_V])))
            row[PREVIOUS], row[PREVIOUS_GAP] = key, gap
            # An earlier snapshot ignores a NEXT past its end, and a wider sieve costs it nothing but time.
            key_row[NEXT] = index
            sieve[index, SIEVE_REACH] = max(sieve[index, SIEVE_REACH], gap)
            sieve[key, SIEVE_REACH] = max(sieve[key, SIEVE_REACH], gap)
