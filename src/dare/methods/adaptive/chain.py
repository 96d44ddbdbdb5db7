"""What is known of each frame before any plane is asked for: its place, and its neighbours in its pass.

A frame that lies within a pixel of the last key frame adds no new ground, so only key frames are chained. The others
show only when their own pose is asked for. This is what keeps a slow or lingering probe cheap.
"""

import math

from dare.arrays import Array
from dare.kernels.compile import kernel, step
from dare.kernels.records import Record
from dare.kernels.vectors import Pose, Vector, dot, duals, length, minus, point_at, pose_of, put, vector
from dare.methods.adaptive.looks import Look, Looks
from dare.store.growing import Growing
from dare.store.snapshot import Snapshot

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
BETWEEN_PASSES_MM = 100.0
"""What the step from one pass to the next counts for along the exam's path."""


class ChainedFrame(Record):
    origin: Vector
    """The first pixel, in the world."""
    to_u: Vector
    """With `to_v` and `normal`, it measures an offset from `origin` in columns, in rows and in mm off the plane."""
    to_v: Vector
    normal: Vector
    pixel_u_mm: float
    pixel_v_mm: float
    look: int
    pass_rank: int
    """How many passes came before its own."""
    last_key: int
    """The frame itself, if it is a key frame."""
    previous: int
    """The neighbouring key frames, or -1."""
    next: int
    gap_mm: float
    """The widest distance to the previous one."""
    travel_mm: float
    """How far the face has moved since that one."""
    path_mm: float
    """How far the picture has moved since the exam began."""
    stretch_start: int
    """The first frame of its stretch: the part of a pass between two dropouts."""
    stretch_end_mm: float
    """On the first frame of a stretch that has ended: `path_mm` of the last."""


class FrameBounds(Record):
    """The little that the first sieve reads of every frame. It is a table of its own to stay in the cache."""

    centre: Vector
    normal: Vector
    radius_mm: float
    reach_mm: float
    is_key: bool


class FrameChain:
    """The tables for one snapshot. They share memory with `earlier`'s, whose rows change in no way it can see."""

    def __init__(self, snapshot: Snapshot, looks: Looks, earlier: "FrameChain | None") -> None:
        if earlier and len(earlier._frames.items) == len(earlier.frames):
            self._frames: Growing = earlier._frames
            self._bounds: Growing = earlier._bounds
        else:
            self._frames, self._bounds = Growing(ChainedFrame.dtype), Growing(FrameBounds.dtype)
        known = len(self._frames.items)
        self.frames: Array = self._frames.extend(ChainedFrame.zeros(len(snapshot) - known))
        self.bounds: Array = self._bounds.extend(FrameBounds.zeros(len(snapshot) - known))
        for segment, start, stop in snapshot.runs(known):
            same_pass = start > 0 and snapshot.segment(start - 1).pass_id == segment.pass_id
            self.frames["look"][start:stop] = looks.of_segment[snapshot.segment_of[start]]
            self.frames["pass_rank"][start:stop] = self.frames["pass_rank"][start - 1] + (not same_pass) if start else 0
        _link(snapshot.image_to_world, looks.table, self.frames, self.bounds, known)


@step
def apart(pose: Pose, look: Look, other: Pose, other_normal: Vector) -> tuple[float, float]:
    """Over the picture's corners: the furthest that one has moved from `other`, and the furthest off its plane."""
    moved = off_plane = 0.0
    for corner in range(4):
        u, v = look.right if corner % 2 else look.left, look.bottom if corner // 2 else look.top
        shift = minus(point_at(pose, u, v), point_at(other, u, v))
        moved, off_plane = max(moved, length(shift)), max(off_plane, abs(dot(shift, other_normal)))
    return moved, off_plane


@step
def _place(frame: ChainedFrame, bounds: FrameBounds, pose: Pose, look: Look) -> None:
    to_u, to_v, normal = duals(pose)
    put(frame.origin, pose[0])
    put(frame.to_u, to_u)
    put(frame.to_v, to_v)
    put(frame.normal, normal)
    frame.pixel_u_mm, frame.pixel_v_mm = length(pose[1]), length(pose[2])
    put(bounds.centre, point_at(pose, (look.left + look.right) / 2, (look.top + look.bottom) / 2))
    put(bounds.normal, normal)
    width_mm, height_mm = (
        (look.right - look.left + 1) * frame.pixel_u_mm,
        (look.bottom - look.top + 1) * frame.pixel_v_mm,
    )
    bounds.radius_mm = 0.7 * (width_mm + height_mm)
    bounds.reach_mm = max(END_REACH_MM, min(frame.pixel_u_mm, frame.pixel_v_mm))


@kernel
def _link(poses: Array, looks: Array, frames: Array, bounds: Array, start: int) -> None:
    for index in range(start, len(frames)):
        pose, frame = pose_of(poses[index]), frames[index]
        look = looks[frame.look]
        _place(frame, bounds[index], pose, look)
        frame.last_key, frame.stretch_start, frame.previous, frame.next = index, index, -1, -1
        bounds[index].is_key = True
        if index == 0:
            continue

        before = frames[index - 1]
        key, key_pose = frames[before.last_key], pose_of(poses[before.last_key])
        moved, gap = apart(pose, look, key_pose, vector(key.normal))
        same_pass = key.pass_rank == frame.pass_rank
        frame.path_mm = key.path_mm + (moved if same_pass else BETWEEN_PASSES_MM)
        if same_pass and key.look == frame.look and moved < NEW_GROUND_PX * min(frame.pixel_u_mm, frame.pixel_v_mm):
            frame.last_key, frame.stretch_start = before.last_key, before.stretch_start
            bounds[index].is_key = False
        elif same_pass and dot(vector(frame.normal), vector(key.normal)) >= MAX_TURN:
            frame.gap_mm = min(1.07 * gap, MAX_REACH_MM / SUPPORT)  # Within MAX_TURN, the other normal gives no more.
            face = point_at(pose, look.face_u, look.face_v)
            frame.travel_mm = length(minus(face, point_at(key_pose, look.face_u, look.face_v)))
            # An earlier snapshot ignores a `next` past its end, and a wider sieve costs it nothing but time.
            frame.previous, key.next = before.last_key, index
            own, other = bounds[index], bounds[before.last_key]
            own.reach_mm, other.reach_mm = max(own.reach_mm, frame.gap_mm), max(other.reach_mm, frame.gap_mm)
            if abs(dot(minus(vector(own.centre), vector(other.centre)), vector(key.normal))) < MAX_REACH_MM / SUPPORT:
                frame.stretch_start = before.stretch_start
        if frame.stretch_start == index:
            frames[before.stretch_start].stretch_end_mm = before.path_mm
