"""One frame as one plane sees it: the entry that `blend` reads, and the frame's cost."""

import math
from typing import NamedTuple

from dare.arrays import Array
from dare.kernels import vectors as vec
from dare.kernels.compile import step
from dare.kernels.vectors import Pose, Vector, dot, minus, normalised, put, vector
from dare.methods.adaptive import chain, retire, yielding
from dare.methods.adaptive import entry as field
from dare.methods.adaptive.blend import HALF_CONFIDENCE_RAD, SOFT_ANGLE_SQUARED

OWN_POSE_PX, OWN_POSE_GAIN = 0.75, 8.0
"""This near a frame's own pose its cost falls, by up to this much, so that its pose gives that frame alone."""
COST_PER_OFFSET_MM = 1 / 25
"""Of two frames with the same direction, the one whose probe stood nearer has the truer shadows and pressure."""
COST_OF_AGE = 0.2
"""Between the oldest frame and the newest. It breaks ties in favour of the newer."""
HALF_CONFIDENCE_NORMAL_RAD = 1.6
LEAST_SHARE = 0.02


class Tables(NamedTuple):
    """All that is known of an exam's frames."""

    segment_of: Array
    layouts: Array
    rows: Array
    sieve: Array
    passes: Array
    retirements: Array
    tissue: Array


class Request(NamedTuple):
    """What is asked, apart from the pose."""

    rows: int
    columns: int
    radius_mm: float
    k_beam: float
    k_normal: float
    k_newer: float
    follows: float
    like: int
    """The newest segment with this shape, or else the newest: its probe is taken to be the asked one."""
    like_pixel_u_mm: float
    like_pixel_v_mm: float


@step
def state_of(tables: Tables, index: int) -> int:
    if tables.rows[index, chain.IS_KEY] == 0:
        return retire.RETIRED
    return int(tables.retirements[index]) if index < len(tables.retirements) else retire.STAYS


@step
def _world(row: Array, u: float, v: float) -> Vector:
    """Where a frame's pixel is."""
    to_u, to_v, normal = vector(row, chain.TO_U), vector(row, chain.TO_V), vector(row, chain.NORMAL)
    offset = vec.cross(minus(vec.scaled(to_v, u), vec.scaled(to_u, v)), normal)
    return minus(vector(row, chain.ORIGIN), vec.scaled(offset, -1 / dot(vec.cross(to_u, to_v), normal)))


@step
def _largest(value: Vector, request: Request) -> float:
    """The largest size of an affine value over the image."""
    across, down = value[1] * (request.columns - 1) / 2, value[2] * (request.rows - 1) / 2
    return abs(value[0] + across + down) + abs(across) + abs(down)


@step
def _asked_face(plane: Pose, request: Request, layout: Array, tables: Tables) -> Vector:
    """(1, column, row) of the asked probe's face. An image of a new shape is a crop or a resampling of the newest."""
    like = tables.layouts[request.like]
    for known in (layout, like):
        if known[chain.ROWS] == request.rows and known[chain.COLUMNS] == request.columns:
            return 1.0, known[chain.FACE_U], known[chain.FACE_V]
    u_mm, v_mm = like[chain.FACE_U] * request.like_pixel_u_mm, like[chain.FACE_V] * request.like_pixel_v_mm
    return 1.0, u_mm / vec.length(plane[1]), v_mm / vec.length(plane[2])


@step
def _reach(
    entry: Array, plane: Pose, distance: Vector, index: int, neighbours: tuple[int, int], tables: Tables
) -> tuple[float, float]:
    """Fill in the gaps to the neighbours. Returns the most and the least that the frame reaches."""
    row, gap_mm, travel_mm = tables.rows[index], 0.0, 0.0
    for side in range(2):
        gap = (0.0, 0.0, 0.0)
        if neighbours[side] >= 0:
            other = tables.rows[neighbours[side]]
            gap = minus(distance, vec.affine(vector(other, chain.NORMAL), vector(other, chain.ORIGIN), plane))
            link = row if side else other
            gap_mm, travel_mm = max(gap_mm, link[chain.PREVIOUS_GAP]), max(travel_mm, link[chain.TRAVEL])
        put(entry, field.GAP_PREVIOUS if side else field.GAP_NEXT, gap)
    pixel_mm = min(row[chain.PIXEL_U], row[chain.PIXEL_V])
    if min(neighbours) < 0:
        return chain.SUPPORT * gap_mm, max(chain.END_REACH_MM, pixel_mm)
    # A probe that slides within its own plane leaves no gaps, and its frames still have a thickness.
    return chain.SUPPORT * gap_mm, chain.SUPPORT * min(max(travel_mm, pixel_mm / 4), chain.END_REACH_MM)


@step
def _inside_pass(tables: Tables, index: int) -> float:
    """Fades towards the ends of a pass, so that they leave no seam on another pass."""
    arc_mm = tables.rows[index, chain.ARC]
    inside: float = min(arc_mm, tables.passes[tables.segment_of[index], chain.PASS_LENGTH] - arc_mm) / field.FEATHER_MM
    return min(1.0, LEAST_SHARE + max(inside, 0.0) ** 2)


@step
def _direction(entry: Array, plane: Pose, face: Vector, row: Array, layout: Array, request: Request) -> float:
    """Fill in the mismatch in direction, and return the part of its cost that is the same at every pixel."""
    normal, own_normal = vector(row, chain.NORMAL), normalised(vec.cross(plane[1], plane[2]))
    angle_squared = 2 - 2 * min(1.0, abs(dot(normal, own_normal)))
    cost = request.k_normal * math.sqrt(angle_squared + SOFT_ANGLE_SQUARED)
    entry[field.MISMATCH] = angle_squared / HALF_CONFIDENCE_NORMAL_RAD**2
    entry[field.K_BEAM] = layout[chain.CURVED] * max(request.k_beam, 1e-9)
    if not layout[chain.CURVED]:
        beam = normalised(vec.cross(normal, vector(row, chain.TO_U)))
        angle_squared = max(0.0, 2 - 2 * dot(beam, normalised(plane[2])))
        entry[field.MISMATCH] += angle_squared / HALF_CONFIDENCE_RAD**2
        return cost + request.k_beam * math.sqrt(angle_squared + SOFT_ANGLE_SQUARED)
    own_u = face[1] + (layout[chain.APEX_U] - layout[chain.FACE_U]) * row[chain.PIXEL_U] / vec.length(plane[1])
    own_v = face[2] + (layout[chain.APEX_V] - layout[chain.FACE_V]) * row[chain.PIXEL_V] / vec.length(plane[2])
    own_apex = minus(vec.point_at(plane, own_u, own_v), plane[0])
    apex = minus(_world(row, layout[chain.APEX_U], layout[chain.APEX_V]), plane[0])
    x = normalised(plane[1])
    y = vec.cross(own_normal, x)
    put(entry, field.X_PER_COLUMN, (dot(plane[1], x), dot(plane[2], x), dot(plane[2], y)))
    put(entry, field.APEX_X, (dot(apex, x), dot(apex, y), dot(apex, own_normal) ** 2))
    entry[field.OWN_APEX_X], entry[field.OWN_APEX_Y] = dot(own_apex, x), dot(own_apex, y)
    return float(cost)


@step
def _tissue(
    entry: Array, plane: Pose, index: int, neighbours: tuple[int, int], in_plane_mm: float, tables: Tables
) -> None:
    row, layout = tables.rows[index], tables.layouts[tables.segment_of[index]]
    depth = layout[chain.BEAM_SIGN] / (layout[chain.BOTTOM] - layout[chain.TOP] + 1)
    entry[field.DEPTH_PER_ROW], entry[field.DEPTH_AT_ROW_0] = depth, -depth * layout[chain.FACE_V]
    # An offset only means something between probes that lie much the same way.
    alike = max(0.0, dot(normalised(plane[1]), normalised(vector(row, chain.TO_U)))) ** 2
    alike *= max(0.0, dot(normalised(plane[2]), normalised(vector(row, chain.TO_V)))) ** 2
    # Jitter can only be told from a real move where the whole asked image lies about as near as the jitter reaches.
    jitter_mm = tables.tissue[0, yielding.JITTER_RANGE_MM] + tables.tissue[1, yielding.JITTER_RANGE_MM]
    on_path = max(0.0, 1.01 / (1 + (in_plane_mm / (jitter_mm + 1e-9)) ** 4) - 0.01)
    middle_u, middle_v = (layout[chain.LEFT] + layout[chain.RIGHT]) / 2, (layout[chain.TOP] + layout[chain.BOTTOM]) / 2
    middle = _world(row, middle_u, middle_v)
    to_next = minus(middle, _world(tables.rows[neighbours[0] if neighbours[0] >= 0 else index], middle_u, middle_v))
    to_previous = minus(middle, _world(tables.rows[neighbours[1] if neighbours[1] >= 0 else index], middle_u, middle_v))
    for axis in range(2):
        at, measure = (field.DOWNWARDS, vector(row, chain.TO_V)) if axis else (field.SIDEWAYS, vector(row, chain.TO_U))
        jitter, range_mm, surface = vector(tables.tissue[axis], 0)
        per_jitter_range = row[chain.PIXEL_U + axis] / max(range_mm, 1e-6)
        per_tissue_range = (
            abs(depth) / yielding.PRESS_RANGE_PER_DEPTH if axis else row[chain.PIXEL_U] / yielding.DRAG_RANGE_MM
        )
        for side in range(2):
            path = dot(to_previous if side else to_next, measure)
            entry[at + field.STEP_NEXT + side] = path
            entry[at + field.STILL_NEXT + side] = jitter * yielding.yielded(path, per_jitter_range)
        entry[at + field.JITTER], entry[at + field.PER_JITTER_RANGE] = on_path * jitter, per_jitter_range
        entry[at + field.SURFACE], entry[at + field.PER_TISSUE_RANGE] = alike * surface, per_tissue_range
        entry[field.MOST_SHIFT_U + axis] = yielding.PEAK * (2 * jitter / per_jitter_range + surface / per_tissue_range)


@step
def describe(entry: Array, plane: Pose, index: int, request: Request, tables: Tables) -> float:
    """Fill `entry` and return its cost, or infinity if the frame plays no part."""
    row, layout, count = tables.rows[index], tables.layouts[tables.segment_of[index]], len(tables.rows)
    origin, pixel_u, pixel_v = vector(row, chain.ORIGIN), row[chain.PIXEL_U], row[chain.PIXEL_V]
    pixel_mm, state = min(pixel_u, pixel_v), state_of(tables, index)
    distance = vec.affine(vector(row, chain.NORMAL), origin, plane)
    if state == retire.RETIRED and _largest(distance, request) >= OWN_POSE_PX * pixel_mm:
        return math.inf
    u, v = vec.affine(vector(row, chain.TO_U), origin, plane), vec.affine(vector(row, chain.TO_V), origin, plane)

    # Where a pixel would be if the picture moved with the probe, less where the tracker puts it.
    face = _asked_face(plane, request, layout, tables)
    zoom_u, zoom_v = vec.length(plane[1]) / pixel_u, vec.length(plane[2]) / pixel_v
    offset_u = minus((layout[chain.FACE_U] - face[1] * zoom_u, zoom_u, 0.0), u)
    offset_v = minus((layout[chain.FACE_V] - face[2] * zoom_v, 0.0, zoom_v), v)
    in_plane_mm = _largest(offset_u, request) * pixel_u + _largest(offset_v, request) * pixel_v
    closeness = max(0.0, 1 - (_largest(distance, request) + in_plane_mm) / (OWN_POSE_PX * pixel_mm))
    if state == retire.RETIRED and closeness == 0:
        return math.inf
    put(entry, field.DISTANCE, distance)
    put(entry, field.U, u)
    put(entry, field.V, v)

    neighbours = int(row[chain.NEXT]) if row[chain.NEXT] < count else -1, int(row[chain.PREVIOUS])
    gap_mm, least_reach = _reach(entry, plane, distance, index, neighbours, tables)
    # With a wider radius many frames overlap, and together they must still count as one crossing.
    thinning = min(1.0, max(gap_mm, least_reach) / request.radius_mm) if request.radius_mm > 0 else 1.0
    least_reach = max(least_reach, max(request.radius_mm, retire.SAME_VIEW_MM if state == retire.SKIRT else 0.0))
    entry[field.REACH], entry[field.LEAST_REACH] = max(gap_mm, least_reach), least_reach
    share = max(
        closeness, _inside_pass(tables, index) if state == retire.STAYS else LEAST_SHARE * (state == retire.SKIRT)
    )
    entry[field.SHARE] = thinning * share
    for side in range(2):
        changes = neighbours[side] >= 0 and state == retire.STAYS
        entry[field.SHARE_TO_NEXT + side] = (
            thinning * (_inside_pass(tables, neighbours[side]) - share) if changes else 0
        )

    entry[field.LEFT], entry[field.RIGHT] = layout[chain.LEFT], layout[chain.RIGHT]
    put(entry, field.TOP, (layout[chain.TOP], layout[chain.BOTTOM], layout[chain.COLUMNS]))
    # An edge can only leave a seam as far into the image as the two probes stand apart.
    feather_mm = min(field.FEATHER_MM, max(in_plane_mm + (1 - closeness) * pixel_mm, 1e-3 * pixel_mm))
    put(entry, field.FEATHER_U, (pixel_u / feather_mm, pixel_v / feather_mm, field.FEATHER_MM / (255 * feather_mm)))
    put(entry, field.FOLLOWS, (request.follows, 0.0, 0.0))
    if request.follows:
        put(entry, field.OFFSET_U, offset_u)
        put(entry, field.OFFSET_V, offset_v)
        _tissue(entry, plane, index, neighbours, in_plane_mm, tables)

    cost = _direction(entry, plane, face, row, layout, request)
    cost += COST_PER_OFFSET_MM * vec.length((dot(offset_u, face) * pixel_u, dot(offset_v, face) * pixel_v, 1.0))
    age = (count - 1 - index) / max(count, 200)
    passes_ago = tables.passes[tables.segment_of[index], chain.PASSES_AGO]
    cost += COST_OF_AGE * age + request.k_newer * (age + passes_ago) - OWN_POSE_GAIN * (thinning * closeness) ** 2
    entry[field.COST] = cost
    return float(cost)
