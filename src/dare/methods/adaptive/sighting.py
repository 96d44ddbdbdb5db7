"""One frame as one plane sees it: its entry, with its cost."""

import math
from typing import NamedTuple

from dare.arrays import Array
from dare.kernels.compile import step
from dare.kernels.ramps import mixed, ramp
from dare.kernels.vectors import (
    Affine,
    Pose,
    Vector,
    affine,
    cross,
    dot,
    length,
    minus,
    normalised,
    point_at,
    put,
    scaled,
    vector,
)
from dare.methods.adaptive import revisits
from dare.methods.adaptive.chain import END_REACH_MM, SUPPORT, ChainedFrame
from dare.methods.adaptive.deformation import MOST_PRESS_MM, REST_MM, small_part
from dare.methods.adaptive.entry import Entry, Jitter, Viewer
from dare.methods.adaptive.looks import LOOK, Look
from dare.methods.adaptive.weights import SOFT_ANGLE_SQUARED

OWN_POSE_PX, OWN_POSE_GAIN = 0.75, 8.0
"""This near a frame's own pose its cost falls, by up to this much, so that its pose gives that frame alone."""
COST_PER_OFFSET_MM = 1 / 25
"""Of two frames with the same direction, the one whose probe stood nearer has the truer shadows and pressure."""
COST_OF_AGE = 0.2
"""Between the oldest frame and the newest. It breaks ties in favour of the newer."""
COST_OF_FILLER = 0.7
"""Enough to hide a filler behind the visit that replaced it, and too little for another direction to show instead."""
FEATHER_MM = 6.0
"""A frame's presence fades over up to this much of its border, and of its stretch, so that they leave no seam."""
HALF_CONFIDENCE_NORMAL_RAD = 1.6
LEAST_SHARE = 0.04


class ExamTables(NamedTuple):
    """All that is known of an exam's frames."""

    looks: Array
    frames: Array
    bounds: Array
    revisits: Array


class Asked(NamedTuple):
    """What is asked, apart from the pose. `Viewer` explains the corrections."""

    rows: int
    columns: int
    has_probe: bool
    radius_mm: float
    k_beam: float
    k_normal: float
    k_newer: float
    jitter_u: float
    """The share of small steps that the picture does not show, and the size of step up to which that holds."""
    jitter_u_mm: float
    jitter_v: float
    jitter_v_mm: float
    presses: float
    pulls: float
    fade: float
    air_mm: float
    relights: bool
    separates: bool


@step
def is_surveyed(asked: Asked) -> bool:
    return asked.presses > 0 or asked.air_mm > 0 or asked.relights or asked.separates


@step
def _plane_axes(plane: Pose) -> tuple[Vector, Vector, Vector]:
    x, normal = normalised(plane[1]), normalised(cross(plane[1], plane[2]))
    return x, cross(normal, x), normal


@step
def set_viewer(viewer: Viewer, plane: Pose, own: Look, asked: Asked) -> None:
    x, y, _ = _plane_axes(plane)
    viewer.x_per_column, viewer.x_per_row, viewer.y_per_row = dot(plane[1], x), dot(plane[2], x), dot(plane[2], y)
    viewer.pixel_v_mm, viewer.fans = length(plane[2]), own.curved
    apex = scaled(normalised(plane[2]), -own.beam_sign)
    if own.curved:
        apex = minus(point_at(plane, own.origin_u, own.origin_v), plane[0])
    viewer.apex_x, viewer.apex_y, viewer.k_beam = dot(apex, x), dot(apex, y), asked.k_beam
    viewer.presses, viewer.pulls, viewer.fade = asked.presses, asked.pulls, asked.fade
    viewer.air_mm, viewer.relights, viewer.separates = asked.air_mm, asked.relights, asked.separates
    viewer.surveyed = is_surveyed(asked)


@step
def state_of(tables: ExamTables, index: int) -> int:
    if not tables.bounds[index].is_key:
        return revisits.REPLACED
    return int(tables.revisits[index]) if index < len(tables.revisits) else revisits.STAYS


@step
def _world(frame: ChainedFrame, u: float, v: float) -> Vector:
    """Where a frame's pixel is."""
    to_u, to_v, normal = vector(frame.to_u), vector(frame.to_v), vector(frame.normal)
    offset = cross(minus(scaled(to_v, u), scaled(to_u, v)), normal)
    return minus(vector(frame.origin), scaled(offset, -1 / dot(cross(to_u, to_v), normal)))


@step
def _spread(value: Affine, asked: Asked) -> float:
    """How far an affine value differs over the image from that in its middle."""
    return (abs(value[1]) * (asked.columns - 1) + abs(value[2]) * (asked.rows - 1)) / 2


@step
def _largest(value: Affine, asked: Asked) -> float:
    return abs(dot(value, (1.0, (asked.columns - 1) / 2, (asked.rows - 1) / 2))) + _spread(value, asked)


@step
def _set_reach(
    entry: Entry, plane: Pose, distance: Affine, frame: ChainedFrame, neighbours: tuple[int, int], frames: Array
) -> tuple[float, float]:
    """Fill in the gaps to the neighbours. Returns the most and the least that the frame reaches."""
    gap_mm = travel_mm = 0.0
    for side in range(2):
        gap = (0.0, 0.0, 0.0)
        if neighbours[side] >= 0:
            other = frames[neighbours[side]]
            gap = minus(distance, affine(vector(other.normal), vector(other.origin), plane))
            later = frame if side else other
            gap_mm, travel_mm = max(gap_mm, later.gap_mm), max(travel_mm, later.travel_mm)
        put(entry.gap_previous if side else entry.gap_next, gap)
    pixel_mm = min(frame.pixel_u_mm, frame.pixel_v_mm)
    # A probe that slides within its own plane leaves no gaps, and its frames still have a thickness.
    entry.lone_reach_mm = SUPPORT * min(travel_mm, END_REACH_MM)
    if min(neighbours) < 0:
        return SUPPORT * gap_mm, max(END_REACH_MM, pixel_mm)
    return SUPPORT * gap_mm, SUPPORT * min(pixel_mm / 4, END_REACH_MM)


@step
def _inside_stretch(frames: Array, index: int, fade_mm: float) -> float:
    """Fades towards the ends of a pass and towards its dropouts."""
    frame, newest = frames[index], frames[len(frames) - 1]
    first = frames[frame.stretch_start]
    end_mm = newest.path_mm if newest.stretch_start == frame.stretch_start else first.stretch_end_mm
    inside: float = min(frame.path_mm - first.path_mm, end_mm - frame.path_mm) / fade_mm
    return min(1.0, LEAST_SHARE + max(inside, 0.0) ** 2)


@step
def _set_direction(entry: Entry, plane: Pose, own: Look, frame: ChainedFrame, look: Look, asked: Asked) -> float:
    """Fill in the mismatch in direction, and return the part of its cost that is the same at every pixel."""
    normal, (x, y, own_normal) = vector(frame.normal), _plane_axes(plane)
    angle_squared = 2 - 2 * min(1.0, abs(dot(normal, own_normal)))
    cost = asked.k_normal * math.sqrt(angle_squared + SOFT_ANGLE_SQUARED)
    entry.mismatch = angle_squared / HALF_CONFIDENCE_NORMAL_RAD**2
    beam = scaled(normalised(cross(normal, vector(frame.to_u))), look.beam_sign)
    # A plain cut is taken to be the same way up as the frame.
    asked_beam = scaled(normalised(plane[2]), own.beam_sign if asked.has_probe else look.beam_sign)
    angle_squared = max(0.0, 2 - 2 * dot(beam, asked_beam))
    entry.beam_angle_squared, entry.fans = angle_squared, look.curved
    entry.beam_varies = asked.has_probe and (look.curved > 0 or own.curved > 0)
    if not entry.beam_varies:
        return cost + asked.k_beam * math.sqrt(angle_squared + SOFT_ANGLE_SQUARED)
    apex = minus(_world(frame, look.origin_u, look.origin_v), plane[0]) if look.curved else scaled(beam, -1.0)
    entry.apex_x, entry.apex_y, entry.apex_off_squared = dot(apex, x), dot(apex, y), dot(apex, own_normal) ** 2 + 1e-12
    return cost


@step
def _least_beam_cost(entry: Entry, plane: Pose, asked: Asked) -> float:
    """Where the angle between the beams varies, it is at least that at which the frame's beams cross the plane."""
    if not entry.beam_varies:
        return 0.0
    x_mm, y_mm = entry.fans * asked.columns * length(plane[1]), entry.fans * asked.rows * length(plane[2])
    furthest = max(entry.apex_x**2, (x_mm - entry.apex_x) ** 2) + max(entry.apex_y**2, (y_mm - entry.apex_y) ** 2)
    return asked.k_beam * math.sqrt(entry.apex_off_squared / (furthest + entry.apex_off_squared) + SOFT_ANGLE_SQUARED)


@step
def _set_jitter(jitter: Jitter, steps_px: tuple[float, float], share: float, on_path: float, per_range: float) -> None:
    jitter.step_next, jitter.step_previous, jitter.share, jitter.per_range = *steps_px, on_path * share, per_range
    jitter.still_next = share * small_part(steps_px[0], per_range)
    jitter.still_previous = share * small_part(steps_px[1], per_range)


@step
def _set_jitters(
    entry: Entry, index: int, neighbours: tuple[int, int], in_plane_mm: float, tables: ExamTables, asked: Asked
) -> None:
    frame = tables.frames[index]
    look = tables.looks[frame.look]
    # Jitter can only be told from a real move where the whole asked image lies about as near as the jitter reaches.
    on_path = float(ramp(in_plane_mm / (asked.jitter_u_mm + asked.jitter_v_mm), 1.5, 0.5))
    u, v = (look.left + look.right) / 2, (look.top + look.bottom) / 2
    middle, to_u, to_v = _world(frame, u, v), vector(frame.to_u), vector(frame.to_v)
    ahead = minus(middle, _world(tables.frames[neighbours[0] if neighbours[0] >= 0 else index], u, v))
    behind = minus(middle, _world(tables.frames[neighbours[1] if neighbours[1] >= 0 else index], u, v))
    per_range_u = frame.pixel_u_mm / max(asked.jitter_u_mm, 1e-6)
    _set_jitter(entry.sideways, (dot(ahead, to_u), dot(behind, to_u)), asked.jitter_u, on_path, per_range_u)
    per_range_v = frame.pixel_v_mm / max(asked.jitter_v_mm, 1e-6)
    _set_jitter(entry.downwards, (dot(ahead, to_v), dot(behind, to_v)), asked.jitter_v, on_path, per_range_v)


@step
def _most_pull_mm(u: Affine, v: Affine, own: Look, look: Look, pixel_mm: float) -> float:
    """Skin follows the raised end of a face that still touches it, but not a face that has left it."""
    half_px = 0.4 * own.face_radius if own.curved else (own.right - own.left) / 2
    rise_px = own.beam_sign * own.curved * 0.08 * own.face_radius
    clearance_px = math.inf
    for end in range(-1, 2):
        point = 1.0, own.face_u + end * half_px, own.face_v - abs(end) * rise_px
        across, down = dot(u, point) - look.origin_u, dot(v, point) - look.origin_v
        depth_px = math.hypot(across, down) - look.face_radius if look.curved else down * look.beam_sign
        clearance_px = min(clearance_px, -depth_px)
    return float(mixed(MOST_PRESS_MM, REST_MM, ramp(clearance_px * pixel_mm, 1.0, REST_MM + 1.0)))


@step
def _set_feathers(entry: Entry, frame: ChainedFrame, look: Look, feather_mm: float, asked: Asked) -> None:
    entry.feather_u, feather_v = frame.pixel_u_mm / feather_mm, frame.pixel_v_mm / feather_mm
    entry.feather_mask = max(feather_v, 1 / 255)
    # Above soft tissue there is only air, so no other pass can meet a frame at its face.
    at_face = 2.0 if asked.air_mm > 0 else feather_v
    entry.feather_top, entry.feather_bottom = (at_face, feather_v) if look.beam_sign > 0 else (feather_v, at_face)


@step
def set_entry(entry: Entry, plane: Pose, own: Look, index: int, asked: Asked, tables: ExamTables) -> float:
    """Fill `entry` and return its least cost, or infinity if the frame plays no part."""
    frame, count, state = tables.frames[index], len(tables.frames), state_of(tables, index)
    look, origin = tables.looks[frame.look], vector(frame.origin)
    pixel_u, pixel_v, pixel_mm = frame.pixel_u_mm, frame.pixel_v_mm, min(frame.pixel_u_mm, frame.pixel_v_mm)
    distance = affine(vector(frame.normal), origin, plane)
    if state == revisits.REPLACED and _largest(distance, asked) >= OWN_POSE_PX * pixel_mm:
        return math.inf
    u, v = affine(vector(frame.to_u), origin, plane), affine(vector(frame.to_v), origin, plane)

    # Where a pixel would be if the picture moved with the probe, less where the tracker puts it.
    flip = own.beam_sign * look.beam_sign if asked.has_probe else 1.0
    zoom_u, zoom_v = length(plane[1]) / pixel_u, flip * length(plane[2]) / pixel_v
    offset_u = minus((look.face_u - own.face_u * zoom_u, zoom_u, 0.0), u)
    offset_v = minus((look.face_v - own.face_v * zoom_v, 0.0, zoom_v), v)
    face = 1.0, float(own.face_u), float(own.face_v)
    apart_mm = length((dot(offset_u, face) * pixel_u, dot(offset_v, face) * pixel_v, 1.0))
    in_plane_mm = _largest(offset_u, asked) * pixel_u + _largest(offset_v, asked) * pixel_v
    # A plain cut has no face, so it is at a frame's own pose if it is any crop of that frame.
    turned_mm = (
        in_plane_mm if asked.has_probe else _spread(offset_u, asked) * pixel_u + _spread(offset_v, asked) * pixel_v
    )
    closeness = max(0.0, 1 - (_largest(distance, asked) + turned_mm) / (OWN_POSE_PX * pixel_mm))
    if state == revisits.REPLACED and closeness == 0:
        return math.inf
    put(entry.distance, distance)
    put(entry.u, u)
    put(entry.v, v)
    entry.look, entry.pixel_v_mm, entry.per_pixel_v_mm = frame.look * LOOK.size, pixel_v, 1 / pixel_v
    entry.path_mm = frame.path_mm - tables.frames[count - 1].path_mm

    neighbours = frame.next if frame.next < count else -1, frame.previous
    gap_mm, least_reach = _set_reach(entry, plane, distance, frame, neighbours, tables.frames)
    # With a wider radius many frames overlap, and together they must still count as one crossing.
    thinning = min(1.0, max(gap_mm, least_reach) / asked.radius_mm) if asked.radius_mm > 0 else 1.0
    least_reach = max(least_reach, asked.radius_mm, revisits.SAME_VIEW_MM if state == revisits.FILLER else 0.0)
    entry.reach_mm, entry.least_reach_mm = max(gap_mm, least_reach, entry.lone_reach_mm), least_reach

    # An edge can only leave a seam as far into the image as the two probes stand apart, or their planes cross.
    feather_mm = min(FEATHER_MM, max((1 - closeness) * (in_plane_mm + pixel_mm), 1e-3 * pixel_mm))
    _set_feathers(entry, frame, look, feather_mm, asked)
    fade_mm = min(FEATHER_MM / 2, 1.0 + _spread(distance, asked))
    share = closeness if state == revisits.REPLACED else max(closeness, _inside_stretch(tables.frames, index, fade_mm))
    entry.share, entry.share_to_next, entry.share_to_previous = thinning * share, 0.0, 0.0
    if state == revisits.STAYS and neighbours[0] >= 0:
        entry.share_to_next = thinning * (_inside_stretch(tables.frames, neighbours[0], fade_mm) - share)
    if state == revisits.STAYS and neighbours[1] >= 0:
        entry.share_to_previous = thinning * (_inside_stretch(tables.frames, neighbours[1], fade_mm) - share)

    entry.most_pull_mm = _most_pull_mm(u, v, own, look, pixel_v) if asked.presses > 0 else 0.0
    entry.jitters = asked.jitter_u + asked.jitter_v
    if entry.jitters > 0:
        put(entry.sideways.offset, offset_u)
        put(entry.downwards.offset, offset_v)
        _set_jitters(entry, index, neighbours, in_plane_mm, tables, asked)

    cost = _set_direction(entry, plane, own, frame, look, asked) + COST_PER_OFFSET_MM * apart_mm
    age, passes_ago = (count - 1 - index) / max(count, 200), tables.frames[count - 1].pass_rank - frame.pass_rank
    cost += COST_OF_AGE * age + asked.k_newer * (age + passes_ago) + COST_OF_FILLER * (state == revisits.FILLER)
    entry.cost = cost - OWN_POSE_GAIN * (thinning * closeness) ** 2
    entry.least_cost = entry.cost + _least_beam_cost(entry, plane, asked)
    return float(entry.least_cost)
