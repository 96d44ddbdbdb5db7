"""Reading a frame between its pixels.

Interpolation is cubic (Catmull-Rom), which passes through every pixel and keeps speckle that linear interpolation
would smooth away. At the picture's edge, where there are too few pixels for that, it is linear.
"""

from dare.kernels.access import word_at
from dare.kernels.compile import step
from dare.kernels.lanes import Lanes, smaller, to_float, where


@step
def cubic_weights(fraction: Lanes, cubic: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The weights of four pixels in a line, at a point `fraction` of the way from the second to the third."""
    rest = 1.0 - fraction
    bend = where(cubic, fraction * rest * -0.5, 0.0)
    first, last = bend * rest, bend * fraction
    return first, rest - 2.0 * first + last, fraction - 2.0 * last + first, last


@step
def weigh_bytes(word: Lanes, w0: Lanes, w1: Lanes, w2: Lanes, w3: Lanes) -> Lanes:
    outer = to_float(word & 255) * w0 + to_float((word >> 24) & 255) * w3
    return outer + to_float((word >> 8) & 255) * w1 + to_float((word >> 16) & 255) * w2


@step
def grey_at(
    pixels: int, index: Lanes, columns: int, across: Lanes, down: Lanes, cubic_u: Lanes, cubic_v: Lanes, wanted: Lanes
) -> Lanes:
    """The grey level a fraction across and down from pixel `index` of the frame at the address `pixels`."""
    u0, u1, u2, u3 = cubic_weights(across, cubic_u)
    v0, v1, v2, v3 = cubic_weights(down, cubic_v)
    # A word starts one pixel to the left, unless there may be no such pixel.
    start, shift = where(cubic_u, index - 1, index), where(cubic_u, 0, 8)
    grey = v1 * weigh_bytes(word_at(pixels, start, wanted) << shift, u0, u1, u2, u3)
    grey = grey + v2 * weigh_bytes(word_at(pixels, start + columns, wanted & (down > 0.0)) << shift, u0, u1, u2, u3)
    grey = grey + v0 * weigh_bytes(word_at(pixels, start - columns, wanted & cubic_v) << shift, u0, u1, u2, u3)
    return grey + v3 * weigh_bytes(word_at(pixels, start + 2 * columns, wanted & cubic_v) << shift, u0, u1, u2, u3)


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
