"""From entries to pixels. The same steps run on 16 pixels at a time on the CPU, and on one in each GPU thread.

Each frame has a cost, its mismatch in direction, and a presence at each pixel, which falls from 1 on its plane to 0 on
its neighbours'. Picture water rising over the frames, cheapest first: a frame weighs its presence times its depth
under the final level. The more presence is under water, the sooner the rise stops. So weights change continuously with
the pose, yet all but the best two or three crossings of a point weigh exactly nothing, and are never read.
"""

from dare.arrays import Array
from dare.kernels.access import item, word_at
from dare.kernels.compile import step
from dare.kernels.lanes import Lanes, any_lane, larger, smaller, sqrt, to_float, to_int, where
from dare.methods.adaptive import entry as field
from dare.methods.adaptive.chain import SUPPORT
from dare.methods.adaptive.sample import bilinear, cubic, four_rows, is_picture
from dare.methods.adaptive.yielding import softness, yielded

FULL_PRESENCE = 2.5
"""Presence at which the level stops rising. One crossing of a point by the probe has a presence of 1."""
LEAST_RISE = 0.01
SOFT_ANGLE_SQUARED = 0.05**2
"""Beams within about 3 degrees cost nearly the same, so that the hand's tremor does not favour one neighbour."""
HALF_CONFIDENCE_MM, HALF_CONFIDENCE_RAD = 1.5, 0.26
SPARSE_MM = 5.0
"""Presence fades with the gap that it bridges, so that a denser pass can show there."""
NEVER = 1e30


@step
def at_pixel(entries: Array, at: int, x: Lanes, y: Lanes) -> Lanes:
    return item(entries, at) + x * item(entries, at + 1) + y * item(entries, at + 2)


@step
def beam_angle_squared(entries: Array, at: int, x: Lanes, y: Lanes) -> Lanes:
    """The squared chord between the frame's beam and the asked probe's, each running from its own apex."""
    x_mm = x * item(entries, at + field.X_PER_COLUMN) + y * item(entries, at + field.X_PER_ROW)
    y_mm = y * item(entries, at + field.Y_PER_ROW)
    ax, ay = x_mm - item(entries, at + field.APEX_X), y_mm - item(entries, at + field.APEX_Y)
    bx, by = x_mm - item(entries, at + field.OWN_APEX_X), y_mm - item(entries, at + field.OWN_APEX_Y)
    squares = (ax * ax + ay * ay + item(entries, at + field.APEX_OFF_SQUARED)) * (bx * bx + by * by)
    return larger(2.0 - 2.0 * (ax * bx + ay * by) / sqrt(squares + 1e-12), 0.0)


@step
def gap_on_this_side(entries: Array, at: int, x: Lanes, y: Lanes, distance: Lanes) -> tuple[Lanes, Lanes]:
    """The gap to whichever neighbour lies on the pixel's side of the frame, and whether that is the next one."""
    side = where(distance < 0.0, -1.0, 1.0)
    gap_next = side * at_pixel(entries, at + field.GAP_NEXT, x, y)
    gap_previous = side * at_pixel(entries, at + field.GAP_PREVIOUS, x, y)
    return larger(larger(gap_next, gap_previous), 0.0), gap_next > gap_previous


@step
def tent(phase: Lanes, gap: Lanes) -> Lanes:
    """An eased tent: a pair of neighbours sums to 1, and the nearer keeps more of its own speckle."""
    near = smaller((1.0 - phase) * (SUPPORT / (2 * SUPPORT - 1)), 1.0)
    return near * near * (3.0 - 2.0 * near) / (1.0 + gap * gap * SPARSE_MM**-2)


@step
def followed(entries: Array, at: int, offset: Lanes, ahead: Lanes, travelled: Lanes, depth: Lanes) -> Lanes:
    """How far, on one axis, the picture moves with the probe instead of staying where the tracker put it."""
    # Between two frames, interpolate along the probe's path; then the offset from that path is what remains.
    shift = travelled * where(ahead, item(entries, at + field.STILL_NEXT), item(entries, at + field.STILL_PREVIOUS))
    if item(entries, at + field.JITTER) > 0:
        path = travelled * where(ahead, item(entries, at + field.STEP_NEXT), item(entries, at + field.STEP_PREVIOUS))
        small = yielded(offset - path, item(entries, at + field.PER_JITTER_RANGE))
        shift = shift + small * item(entries, at + field.JITTER)
    if item(entries, at + field.SURFACE) > 0:
        soft = softness(depth, item(entries, at + field.SURFACE))
        shift = shift + soft * yielded(offset - shift, item(entries, at + field.PER_TISSUE_RANGE))
    return shift


@step
def place_in_frame(entries: Array, at: int, x: Lanes, y: Lanes, ahead: Lanes, travelled: Lanes) -> tuple[Lanes, Lanes]:
    u, v = at_pixel(entries, at + field.U, x, y), at_pixel(entries, at + field.V, x, y)
    if item(entries, at + field.FOLLOWS) > 0:
        depth = v * item(entries, at + field.DEPTH_PER_ROW) + item(entries, at + field.DEPTH_AT_ROW_0)
        depth = smaller(larger(depth, 0.0), 1.0)
        offset_u = at_pixel(entries, at + field.OFFSET_U, x, y)
        offset_v = at_pixel(entries, at + field.OFFSET_V, x, y)
        u = u + followed(entries, at + field.SIDEWAYS, offset_u, ahead, travelled, depth)
        v = v + followed(entries, at + field.DOWNWARDS, offset_v, ahead, travelled, depth)
    return u, v


@step
def read_frame(
    entries: Array, at: int, pixels: int, edges: int, u: Lanes, v: Lanes, wanted: Lanes
) -> tuple[Lanes, Lanes]:
    """The grey level at (u, v), and a feather that rises from 0 at the picture's edge to 1. An address may be 0."""
    left, right = item(entries, at + field.LEFT), item(entries, at + field.RIGHT)
    top, bottom = item(entries, at + field.TOP), item(entries, at + field.BOTTOM)
    inside_u, inside_v = smaller(u - left, right - u), smaller(v - top, bottom - v)
    feather = (inside_u + 0.5) * item(entries, at + field.FEATHER_U)
    feather = smaller(smaller(feather, (inside_v + 0.5) * item(entries, at + field.FEATHER_V)), 1.0)
    wanted = wanted & (feather > 0.0)
    u, v = smaller(larger(u, left), right), smaller(larger(v, top), bottom)
    column, row, columns = to_int(u), to_int(v), to_int(item(entries, at + field.COLUMNS))
    across, down = u - to_float(column), v - to_float(row)
    cubic_u, cubic_v, gain = inside_u > 1.0, inside_v > 1.0, across * 0.0 + 1.0
    if edges != 0:
        upper = word_at(edges, row * columns + column, wanted)
        if any_lane(wanted & ((upper & 255) < 255)):
            # Masked pixels are stored as 0, so dividing by the unmasked share leaves them out exactly.
            lower = word_at(edges, (row + 1) * columns + column, wanted & (down > 0.0))
            unmasked, clear = bilinear(is_picture(upper), is_picture(lower), across, down), (upper & 255) == 255
            wanted, cubic_u, cubic_v = wanted & (unmasked > 0.5), cubic_u & clear, cubic_v & clear
            feather = smaller(feather, bilinear(upper, lower, across, down) * item(entries, at + field.FEATHER_EDGE))
            gain = 1.0 / larger(unmasked, 0.5)
    grey = across * 0.0
    if pixels != 0 and any_lane(wanted):
        r0, r1, r2, r3 = four_rows(pixels, columns, to_int(bottom), column, row, down, cubic_u, cubic_v, wanted)
        grey = gain * cubic(r0, r1, r2, r3, across, down, cubic_u, cubic_v)
    return grey, where(wanted, feather, 0.0)


@step
def blend(
    column: Lanes, row: Lanes, tile: int, spans: Array, lists: Array, entries: Array, addresses: Array, used: Array
) -> tuple[Lanes, Lanes]:
    """Grey level and confidence at some pixels of a tile. Marks the entries that it reads, or would if in memory."""
    x, y = to_float(column), to_float(row)
    zero = x * 0.0
    level, final_level = zero - NEVER, zero + NEVER
    presence, presence_grey, presence_doubt = zero, zero, zero
    weight, weight_grey, weight_doubt = zero, zero, zero
    for place in range(item(spans, 2 * tile), item(spans, 2 * tile + 1)):
        index = item(lists, place)
        at = index * field.FIELDS
        cost = zero + item(entries, at + field.COST)
        if not any_lane(cost < final_level):
            break
        distance = at_pixel(entries, at + field.DISTANCE, x, y)
        if not any_lane(abs(distance) < item(entries, at + field.REACH)):
            continue
        gap, ahead = gap_on_this_side(entries, at, x, y, distance)
        reach = larger(smaller(gap * SUPPORT, item(entries, at + field.REACH)), item(entries, at + field.LEAST_REACH))
        wanted = (abs(distance) < reach) & (cost < final_level)
        if not any_lane(wanted):
            continue
        doubt = distance * distance * HALF_CONFIDENCE_MM**-2 + item(entries, at + field.MISMATCH)
        if item(entries, at + field.K_BEAM) > 0:
            angle_squared = beam_angle_squared(entries, at, x, y)
            cost = cost + sqrt(angle_squared + SOFT_ANGLE_SQUARED) * item(entries, at + field.K_BEAM)
            doubt = doubt + angle_squared * HALF_CONFIDENCE_RAD**-2
            wanted = wanted & (cost < final_level)
            if not any_lane(wanted):
                continue
        if item(used, index) == 0:
            used[index] = 1

        phase, travelled = abs(distance) / reach, abs(distance) * gap / (larger(gap, reach) * larger(gap, reach))
        u, v = place_in_frame(entries, at, x, y, ahead, travelled)
        grey, feather = read_frame(
            entries, at, item(addresses, 2 * index), item(addresses, 2 * index + 1), u, v, wanted
        )
        share = where(ahead, item(entries, at + field.SHARE_TO_NEXT), item(entries, at + field.SHARE_TO_PREVIOUS))
        here = tent(phase, gap) * feather * feather * (item(entries, at + field.SHARE) + travelled * share)
        wanted = feather > 0.0
        here = where(wanted, larger(here, 1e-9), 0.0)

        # Raise the level to this frame's cost. A curved probe's costs can come out of order, and start under water.
        new_level = where(wanted, larger(level, cost), level)
        rise, under = new_level - level, here * larger(new_level - cost, 0.0)
        weight = weight + rise * presence + under
        weight_grey = weight_grey + rise * presence_grey + under * grey
        weight_doubt = weight_doubt + rise * presence_doubt + under * doubt
        level, presence = new_level, presence + here
        presence_grey, presence_doubt = presence_grey + here * grey, presence_doubt + here * doubt
        room = larger(1.0 / presence - 1 / FULL_PRESENCE, LEAST_RISE)
        final_level = where(wanted, smaller(final_level, level + room), final_level)

    covered, rise = presence > 0.0, final_level - level
    weight = weight + rise * presence
    grey = (weight_grey + rise * presence_grey) / weight
    confidence = weight / (weight + weight_doubt + rise * presence_doubt)
    return to_int(where(covered, larger(smaller(grey + 0.5, 255.0), 0.0), 0.0)), where(covered, confidence, 0.0)
