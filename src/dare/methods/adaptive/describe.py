"""One frame as one plane sees it: the entry that `blend` reads, and the frame's cost."""

import math

from dare.arrays import Array
from dare.kernels.compile import step
from dare.kernels.vectors import (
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
from dare.methods.adaptive import chain
from dare.methods.adaptive import entry as field
from dare.methods.adaptive.blend import HALF_CONFIDENCE_RAD, SOFT_ANGLE_SQUARED
from dare.methods.adaptive.yielding import (
    DRAG_RANGE_MM,
    JITTER,
    JITTER_RANGE_MM,
    PEAK,
    PRESS_RANGE_PER_DEPTH,
    SURFACE,
    yielded,
)

OWN_POSE_PX, OWN_POSE_GAIN = 0.75, 8.0
"""This near a frame's own pose its cost falls, by up to this much, so that its pose gives that frame alone."""
COST_PER_OFFSET_MM = 1 / 25
"""Of two frames with the same direction, the one whose probe stood nearer has the truer shadows and pressure."""
COST_OF_AGE = 0.2
"""Between the oldest frame and the newest. It breaks ties in favour of the newer."""
HALF_CONFIDENCE_NORMAL_RAD = 1.6
LEAST_SHARE = 0.02


@step
def _world(row: Array, u: float, v: float) -> Vector:
    """Where a frame's pixel is."""
    to_u, to_v, normal = vector(row, chain.TO_U), vector(row, chain.TO_V), vector(row, chain.NORMAL)
    offset = cross(minus(scaled(to_v, u), scaled(to_u, v)), normal)
    return minus(vector(row, chain.ORIGIN), scaled(offset, -1 / dot(cross(to_u, to_v), normal)))


@step
def _largest(value: Vector, rows: int, columns: int) -> float:
    """The largest size of an affine value over the image."""
    across, down = value[1] * (columns - 1) / 2, value[2] * (rows - 1) / 2
    return abs(value[0] + across + down) + abs(across) + abs(down)


@step
def _inside_pass(row: Array, pass_mm: float) -> float:
    """Fades towards the ends of a pass, so that they leave no seam on another pass."""
    inside: float = min(row[chain.ARC], pass_mm - row[chain.ARC]) / field.FEATHER_MM
    return min(1.0, LEAST_SHARE + max(inside, 0.0) ** 2)


@step
def _curved_beam(entry: Array, plane: Pose, apex: Vector, own_apex: Vector) -> None:
    x, normal = normalised(plane[1]), normalised(cross(plane[1], plane[2]))
    y = cross(normal, x)
    apex, own_apex = minus(apex, plane[0]), minus(own_apex, plane[0])
    put(entry, field.X_PER_COLUMN, (dot(plane[1], x), dot(plane[2], x), dot(plane[2], y)))
    put(entry, field.APEX_X, (dot(apex, x), dot(apex, y), dot(apex, normal) ** 2))
    entry[field.OWN_APEX_X], entry[field.OWN_APEX_Y] = dot(own_apex, x), dot(own_apex, y)


@step
def _tissue(
    entry: Array,
    row: Array,
    layout: Array,
    rows: Array,
    neighbours: tuple[int, int],
    tissue: Array,
    alike: float,
    in_plane_mm: float,
) -> None:
    depth = layout[chain.BEAM_SIGN] / (layout[chain.BOTTOM] - layout[chain.TOP] + 1)
    entry[field.DEPTH_PER_ROW], entry[field.DEPTH_AT_ROW_0] = depth, -depth * layout[chain.FACE_V]
    middle_u, middle_v = (layout[chain.LEFT] + layout[chain.RIGHT]) / 2, (layout[chain.TOP] + layout[chain.BOTTOM]) / 2
    middle = _world(row, middle_u, middle_v)
    # Jitter can only be told from a real move where the whole asked image lies about as near as the jitter reaches.
    on_path = 1 / (1 + (in_plane_mm / (tissue[0, JITTER_RANGE_MM] + tissue[1, JITTER_RANGE_MM] + 1e-9)) ** 4)
    for axis in range(2):
        at, estimate = field.DOWNWARDS if axis else field.SIDEWAYS, tissue[axis]
        pixel_mm = row[chain.PIXEL_U + axis]
        per_jitter_range = pixel_mm / max(estimate[JITTER_RANGE_MM], 1e-6)
        for side in range(2):
            path = 0.0
            if neighbours[side] >= 0:
                moved = minus(middle, _world(rows[neighbours[side]], middle_u, middle_v))
                path = dot(moved, vector(row, chain.TO_V if axis else chain.TO_U))
            entry[at + field.STEP_NEXT + side] = path
            entry[at + field.STILL_NEXT + side] = estimate[JITTER] * yielded(path, per_jitter_range)
        entry[at + field.JITTER], entry[at + field.PER_JITTER_RANGE] = on_path * estimate[JITTER], per_jitter_range
        entry[at + field.SURFACE] = alike * estimate[SURFACE]
        per_tissue_range = abs(depth) / PRESS_RANGE_PER_DEPTH if axis else pixel_mm / DRAG_RANGE_MM
        entry[at + field.PER_TISSUE_RANGE] = per_tissue_range
        most_px = 2 * estimate[JITTER] / per_jitter_range + estimate[SURFACE] / per_tissue_range
        entry[field.MOST_SHIFT_U + axis] = PEAK * most_px


@step
def describe(
    entry: Array,
    plane: Pose,
    rows: int,
    columns: int,
    index: int,
    segment_of: Array,
    layouts: Array,
    chain_rows: Array,
    pass_lengths: Array,
    tissue: Array,
    options: tuple[float, ...],
) -> float:
    """Fill `entry` and return its cost, or infinity if the frame plays no part."""
    radius_mm, k_beam, k_normal, k_newer, follow_tissue = options
    row, layout, count = chain_rows[index], layouts[segment_of[index]], len(chain_rows)
    origin, normal = vector(row, chain.ORIGIN), vector(row, chain.NORMAL)
    pixel_u, pixel_v = row[chain.PIXEL_U], row[chain.PIXEL_V]
    pixel_mm = min(pixel_u, pixel_v)
    distance = affine(normal, origin, plane)
    off_plane_mm = _largest(distance, rows, columns)
    if row[chain.IS_KEY] == 0 and off_plane_mm >= OWN_POSE_PX * pixel_mm:
        return math.inf
    u, v = affine(vector(row, chain.TO_U), origin, plane), affine(vector(row, chain.TO_V), origin, plane)

    # The asked probe is taken to be this frame's probe, with its face at the same part of the image.
    face_u, face_v = layout[chain.FACE_U], layout[chain.FACE_V]
    own_face_u = face_u * (columns - 1) / max(layout[chain.COLUMNS] - 1, 1)
    own_face_v = face_v * (rows - 1) / max(layout[chain.ROWS] - 1, 1)
    zoom_u, zoom_v = length(plane[1]) / pixel_u, length(plane[2]) / pixel_v
    offset_u = minus((face_u - own_face_u * zoom_u, zoom_u, 0.0), u)
    offset_v = minus((face_v - own_face_v * zoom_v, 0.0, zoom_v), v)
    in_plane_mm = _largest(offset_u, rows, columns) * pixel_u + _largest(offset_v, rows, columns) * pixel_v
    closeness = max(0.0, 1 - (off_plane_mm + in_plane_mm) / (OWN_POSE_PX * pixel_mm))
    if row[chain.IS_KEY] == 0 and closeness == 0:
        return math.inf

    neighbours = int(row[chain.NEXT]) if row[chain.NEXT] < count else -1, int(row[chain.PREVIOUS])
    gap_mm = travel_mm = 0.0
    for side in range(2):
        gap = (0.0, 0.0, 0.0)
        if neighbours[side] >= 0:
            other = chain_rows[neighbours[side]]
            gap = minus(distance, affine(vector(other, chain.NORMAL), vector(other, chain.ORIGIN), plane))
            link = row if side else other
            gap_mm, travel_mm = max(gap_mm, link[chain.PREVIOUS_GAP]), max(travel_mm, link[chain.TRAVEL])
        put(entry, field.GAP_PREVIOUS if side else field.GAP_NEXT, gap)
    least_reach = max(chain.END_REACH_MM, pixel_mm)
    if min(neighbours) >= 0:
        # A probe that slides within its own plane leaves no gaps, and its frames still have a thickness.
        least_reach = min(max(travel_mm, pixel_mm / 4), chain.END_REACH_MM)
    # With a wider radius many frames overlap, and together they must still count as one crossing.
    share = min(1.0, max(gap_mm, least_reach) / radius_mm) if radius_mm > 0 else 1.0
    least_reach = max(least_reach, radius_mm)

    across = normalised(plane[1])
    normal_angle_squared = 2 - 2 * min(1.0, abs(dot(normal, normalised(cross(plane[1], plane[2])))))
    cost = k_normal * math.sqrt(normal_angle_squared + SOFT_ANGLE_SQUARED)
    mismatch = normal_angle_squared / HALF_CONFIDENCE_NORMAL_RAD**2
    entry[field.K_BEAM] = layout[chain.CURVED] * max(k_beam, 1e-9)
    if layout[chain.CURVED]:
        apex_u, apex_v = layout[chain.APEX_U], layout[chain.APEX_V]
        own_apex = point_at(plane, own_face_u + (apex_u - face_u) / zoom_u, own_face_v + (apex_v - face_v) / zoom_v)
        _curved_beam(entry, plane, _world(row, apex_u, apex_v), own_apex)
    else:
        beam = normalised(cross(normal, vector(row, chain.TO_U)))
        beam_angle_squared = max(0.0, 2 - 2 * dot(beam, normalised(plane[2])))
        cost += k_beam * math.sqrt(beam_angle_squared + SOFT_ANGLE_SQUARED)
        mismatch += beam_angle_squared / HALF_CONFIDENCE_RAD**2
    own_face = (1.0, own_face_u, own_face_v)
    cost += COST_PER_OFFSET_MM * length((dot(offset_u, own_face) * pixel_u, dot(offset_v, own_face) * pixel_v, 1.0))
    age = (count - 1 - index) / max(count, 200)
    cost += COST_OF_AGE * age + k_newer * (age + layouts[segment_of[count - 1], chain.PASS] - layout[chain.PASS])
    cost -= OWN_POSE_GAIN * (share * closeness) ** 2

    put(entry, field.DISTANCE, distance)
    put(entry, field.U, u)
    put(entry, field.V, v)
    put(entry, field.COST, (cost, mismatch, max(gap_mm, least_reach)))
    entry[field.LEAST_REACH] = least_reach
    pass_mm = pass_lengths[segment_of[index]]
    own_share = max(_inside_pass(row, pass_mm), closeness) if row[chain.IS_KEY] else closeness
    entry[field.SHARE] = share * own_share
    for side in range(2):
        change = _inside_pass(chain_rows[neighbours[side]], pass_mm) - own_share if neighbours[side] >= 0 else 0.0
        entry[field.SHARE_TO_NEXT + side] = share * change
    entry[field.LEFT], entry[field.RIGHT] = layout[chain.LEFT], layout[chain.RIGHT]
    put(entry, field.TOP, (layout[chain.TOP], layout[chain.BOTTOM], layout[chain.COLUMNS]))
    # An edge can only leave a seam as far into the image as the two probes stand apart.
    feather_mm = min(field.FEATHER_MM, max(in_plane_mm + (1 - closeness) * pixel_mm, 1e-3 * pixel_mm))
    put(entry, field.FEATHER_U, (pixel_u / feather_mm, pixel_v / feather_mm, field.FEATHER_MM / (255 * feather_mm)))

    put(entry, field.FOLLOWS, (follow_tissue, 0.0, 0.0))
    if follow_tissue:
        put(entry, field.OFFSET_U, offset_u)
        put(entry, field.OFFSET_V, offset_v)
        # An offset only means something between probes that lie much the same way.
        alike = max(0.0, dot(across, normalised(vector(row, chain.TO_U)))) ** 2
        alike *= max(0.0, dot(normalised(plane[2]), normalised(vector(row, chain.TO_V)))) ** 2
        _tissue(entry, row, layout, chain_rows, neighbours, tissue, alike, in_plane_mm)
    return float(cost)
