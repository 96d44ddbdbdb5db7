"""Reading a frame between its pixels.

Interpolation is cubic (Catmull-Rom), which passes through every pixel and keeps speckle that linear interpolation
would smooth away. At the picture's edge, where there are too few pixels for that, it is linear.
"""

from dare.kernels.access import word_at
from dare.kernels.compile import step
from dare.kernels.lanes import Lanes, any_lane, larger, lowest, smaller, to_float, where
from dare.kernels.patches import PATCH_PX, has_patches, load_patch, pick_bytes, prefetch_rows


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
