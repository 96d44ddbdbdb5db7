"""Reading a frame between its pixels.

Interpolation is cubic (Catmull-Rom), which passes through every pixel and keeps speckle that linear interpolation
would smooth away. At the picture's edge, where there are too few pixels for that, it is linear.
"""

from dare.arrays import Array
from dare.kernels.access import item, word_at
from dare.kernels.compile import step
from dare.kernels.lanes import Lanes, any_lane, larger, lowest, smaller, to_float, to_int, where
from dare.kernels.patches import (
    PATCH_PX,
    STRIP_COLUMNS,
    STRIP_ROWS,
    has_patches,
    has_strips,
    load_patch,
    load_strip,
    pick_bytes,
    prefetch_rows,
)
from dare.kernels.ramps import clamped
from dare.methods.adaptive.entry import ENTRY
from dare.methods.adaptive.looks import LOOK

_CUBIC_ROOM_PX = 3
"""A pixel that lies more than this inside a mask has all of its 4 x 4 neighbours there."""


@step
def cubic_weights(fraction: Lanes, has_room: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The weights of four pixels in a line, at a point `fraction` of the way from the second to the third."""
    rest = 1.0 - fraction
    bend = where(has_room, fraction * rest * -0.5, 0.0)
    first, last = bend * rest, bend * fraction
    return first, rest - 2.0 * first + last, fraction - 2.0 * last + first, last


@step
def weigh_bytes(word: Lanes, w0: Lanes, w1: Lanes, w2: Lanes, w3: Lanes) -> Lanes:
    outer = to_float(word & 255) * w0 + to_float((word >> 24) & 255) * w3
    return outer + to_float((word >> 8) & 255) * w1 + to_float((word >> 16) & 255) * w2


@step
def _from_strips(strips: tuple[Lanes, Lanes, Lanes], row: Lanes, column: Lanes) -> Lanes:
    """Four pixels of a row, from three strips that lie one under the other."""
    places = (((row << 4) + column) & 63) * 0x01010101 + 0x03020100
    lower = where(row < 2 * STRIP_ROWS, pick_bytes(strips[1], places), pick_bytes(strips[2], places))
    return where(row < STRIP_ROWS, pick_bytes(strips[0], places), lower)


@step
def four_rows(
    pixels: int,
    columns: int,
    bottom: int,
    u: Lanes,
    v: Lanes,
    down: Lanes,
    cubic_u: Lanes,
    cubic_v: Lanes,
    wanted: Lanes,
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The 4 x 4 pixels from (u - 1, v - 1), a word for each row. Those that will weigh nothing may hold anything."""
    if has_patches(u):
        left, top = larger(lowest(u) - 1, 0), larger(smaller(lowest(v) - 1, bottom + 1 - PATCH_PX), 0)
        outside = (u + 2 >= left + PATCH_PX) | (smaller(v + 2, bottom) >= top + PATCH_PX)
        if bottom >= PATCH_PX and not any_lane(wanted & outside):
            start = pixels + top * columns + left
            patch = load_patch(u, start, columns)
            prefetch_rows(u, start + PATCH_PX * columns, columns)
            places = ((((v - top - 1) << 3) + u - left - 1) & 63) * 0x01010101 + 0x03020100
            first, second = pick_bytes(patch, places), pick_bytes(patch, places + 0x08080808)
            return first, second, pick_bytes(patch, places + 0x10101010), pick_bytes(patch, places + 0x18181818)
    if has_strips(u):
        rows = 3 * STRIP_ROWS
        left, top = larger(lowest(u) - 1, 0), larger(smaller(lowest(v) - 1, bottom + 1 - rows), 0)
        outside = (u + 2 >= left + STRIP_COLUMNS) | (smaller(v + 2, bottom) >= top + rows)
        if bottom >= rows and not any_lane(wanted & outside):
            start, apart = pixels + top * columns + left, STRIP_ROWS * columns
            strips = (
                load_strip(u, start, columns),
                load_strip(u, start + apart, columns),
                load_strip(u, start + 2 * apart, columns),
            )
            row, column = v - top, u - left - 1
            first, second = _from_strips(strips, row - 1, column), _from_strips(strips, row, column)
            return first, second, _from_strips(strips, row + 1, column), _from_strips(strips, row + 2, column)
    at, shift = v * columns + where(cubic_u, u - 1, u), where(cubic_u, 0, 8)
    return (
        word_at(pixels, at - columns, wanted & cubic_v) << shift,
        word_at(pixels, at, wanted) << shift,
        word_at(pixels, at + columns, wanted & (down > 0.0)) << shift,
        word_at(pixels, at + 2 * columns, wanted & cubic_v) << shift,
    )


@step
def cubic(
    first: Lanes, second: Lanes, third: Lanes, last: Lanes, across: Lanes, down: Lanes, cubic_u: Lanes, cubic_v: Lanes
) -> Lanes:
    u0, u1, u2, u3 = cubic_weights(across, cubic_u)
    v0, v1, v2, v3 = cubic_weights(down, cubic_v)
    outer = v0 * weigh_bytes(first, u0, u1, u2, u3) + v3 * weigh_bytes(last, u0, u1, u2, u3)
    return outer + v1 * weigh_bytes(second, u0, u1, u2, u3) + v2 * weigh_bytes(third, u0, u1, u2, u3)


@step
def bilinear(upper: Lanes, lower: Lanes, across: Lanes, down: Lanes) -> Lanes:
    """Interpolate the first two bytes of two words."""
    left = to_float(upper & 255) * (1.0 - down) + to_float(lower & 255) * down
    right = to_float((upper >> 8) & 255) * (1.0 - down) + to_float((lower >> 8) & 255) * down
    return left + across * (right - left)


@step
def is_picture(word: Lanes) -> Lanes:
    """A word of an edge map, with 1 in each of its first two bytes that is not 0."""
    return smaller(word & 255, 1) | (smaller((word >> 8) & 255, 1) << 8)


@step
def read_frame(
    entries: Array, at: int, looks: Array, look: int, pixels: int, edges: int, u: Lanes, v: Lanes, wanted: Lanes
) -> tuple[Lanes, Lanes]:
    """The grey level at (u, v), and a feather that rises from 0 at the picture's edge to 1. An address may be 0."""
    left, right = item(looks, look + LOOK.left), item(looks, look + LOOK.right)
    top, bottom = item(looks, look + LOOK.top), item(looks, look + LOOK.bottom)
    inside_u, below_top, above_bottom = smaller(u - left, right - u), v - top, bottom - v
    feather = smaller((inside_u + 0.5) * item(entries, at + ENTRY.feather_u), 1.0)
    feather = smaller(feather, (below_top + 0.5) * item(entries, at + ENTRY.feather_top))
    feather = smaller(feather, (above_bottom + 0.5) * item(entries, at + ENTRY.feather_bottom))
    wanted = wanted & (feather > 0.0)
    u, v = clamped(u, left, right), clamped(v, top, bottom)
    column, row, columns = to_int(u), to_int(v), to_int(item(looks, look + LOOK.columns))
    across, down = u - to_float(column), v - to_float(row)
    cubic_u, cubic_v, gain = inside_u > 1.0, smaller(below_top, above_bottom) > 1.0, across * 0.0 + 1.0
    if edges != 0:
        upper = word_at(edges, row * columns + column, wanted)
        inside_mask, clear = to_float(upper & 255), (upper & 255) > _CUBIC_ROOM_PX
        if any_lane(wanted & ((upper & 255) <= _CUBIC_ROOM_PX)):
            # Masked pixels are stored as 0, so dividing by the unmasked share leaves them out exactly.
            lower = word_at(edges, (row + 1) * columns + column, wanted & (down > 0.0))
            unmasked = bilinear(is_picture(upper), is_picture(lower), across, down)
            wanted, cubic_u, cubic_v = wanted & (unmasked > 0.5), cubic_u & clear, cubic_v & clear
            inside_mask = where(clear, inside_mask, bilinear(upper, lower, across, down))
            gain = 1.0 / larger(unmasked, 0.5)
        feather = smaller(feather, inside_mask * item(entries, at + ENTRY.feather_mask))
    grey = across * 0.0
    if pixels != 0 and any_lane(wanted):
        r0, r1, r2, r3 = four_rows(pixels, columns, to_int(bottom), column, row, down, cubic_u, cubic_v, wanted)
        grey = gain * cubic(r0, r1, r2, r3, across, down, cubic_u, cubic_v)
    return grey, where(wanted, feather, 0.0)
