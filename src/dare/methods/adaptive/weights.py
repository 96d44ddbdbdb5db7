"""How much each frame counts at a pixel. The same steps serve the survey's nodes and the image's pixels.

A frame has a cost c, its mismatch in direction, and a presence p, which falls from 1 on its plane to 0 on its
neighbours'. It weighs p (limit - c), or nothing if it costs more than the limit. Frames are taken cheapest first, and
after each the limit falls to at most c + 1 / P - 1 / FULL_PRESENCE, where P is the presence so far. So weights change
continuously with the pose, yet all but the best two or three crossings of a point weigh nothing, and are never read.
"""

from dare.arrays import Array
from dare.kernels.access import item
from dare.kernels.compile import step
from dare.kernels.lanes import Lanes, larger, smaller, sqrt, where
from dare.methods.adaptive.chain import SUPPORT
from dare.methods.adaptive.entry import ENTRY, VIEWER

FULL_PRESENCE = 2.5
"""Presence at which no dearer frame counts. One crossing of a point by the probe has a presence of 1."""
LEAST_MARGIN = 0.01
SOFT_ANGLE_SQUARED = 0.05**2
"""Beams within about 3 degrees cost nearly the same, so that the hand's tremor does not favour one neighbour."""
SPARSE_MM = 5.0
"""Presence fades with the gap that it bridges, so that a denser pass can show there."""
LEAST_PRESENCE = 1e-9
NO_LIMIT = 1e30

Sum = tuple[Lanes, Lanes]
"""Of some value x over frames: the sums of p x and of p c x. They give the weighted sum once the limit is known."""


@step
def at_pixel(entries: Array, at: int, x: Lanes, y: Lanes) -> Lanes:
    """An affine field of an entry."""
    return item(entries, at) + x * item(entries, at + 1) + y * item(entries, at + 2)


@step
def reach_at(entries: Array, at: int, x: Lanes, y: Lanes, distance: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """How far a frame reaches on a pixel's side; the gap to the neighbour there; and whether that is the next one."""
    side = where(distance < 0.0, -1.0, 1.0)
    gap_next = side * at_pixel(entries, at + ENTRY.gap_next, x, y)
    gap_previous = side * at_pixel(entries, at + ENTRY.gap_previous, x, y)
    gap = larger(larger(gap_next, gap_previous), 0.0)
    least = larger(item(entries, at + ENTRY.lone_reach_mm) - 2.0 * gap, item(entries, at + ENTRY.least_reach_mm))
    return larger(smaller(gap * SUPPORT, item(entries, at + ENTRY.reach_mm)), least), gap, gap_next > gap_previous


@step
def presence_at(entries: Array, at: int, size: Lanes, reach: Lanes, gap: Lanes, ahead: Lanes) -> tuple[Lanes, Lanes]:
    """A frame's presence at a distance of this size, within its reach; and the share of the way to its neighbour."""
    travelled = size * gap / (larger(gap, reach) * larger(gap, reach))
    share = where(ahead, item(entries, at + ENTRY.share_to_next), item(entries, at + ENTRY.share_to_previous))
    share = item(entries, at + ENTRY.share) + travelled * share
    # An eased tent: a pair of neighbours sums to 1, and the nearer keeps more of its own speckle.
    near = smaller((1.0 - size / reach) * (SUPPORT / (2 * SUPPORT - 1)), 1.0)
    tent = near * near * (3.0 - 2.0 * near) / (1.0 + smaller(gap * smaller(gap, 4.0 * size) * SPARSE_MM**-2, 1.0))
    return tent * share, travelled


@step
def asked_beam(viewers: Array, at: int, x: Lanes, y: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """A pixel's place in mm along the plane's axes, and the direction of the asked beam there."""
    x_mm = x * item(viewers, at + VIEWER.x_per_column) + y * item(viewers, at + VIEWER.x_per_row)
    y_mm, fans = y * item(viewers, at + VIEWER.y_per_row), item(viewers, at + VIEWER.fans)
    beam_x, beam_y = x_mm * fans - item(viewers, at + VIEWER.apex_x), y_mm * fans - item(viewers, at + VIEWER.apex_y)
    if fans > 0:
        per_length = 1.0 / sqrt(beam_x * beam_x + beam_y * beam_y + 1e-12)
        beam_x, beam_y = beam_x * per_length, beam_y * per_length
    return x_mm, y_mm, beam_x, beam_y


@step
def cost_at(entries: Array, at: int, asked: tuple[Lanes, Lanes, Lanes, Lanes], k_beam: float) -> tuple[Lanes, Lanes]:
    """A frame's cost, and the squared chord between its beam and the one from `asked_beam`."""
    x_mm, y_mm, beam_x, beam_y = asked
    cost = x_mm * 0.0 + item(entries, at + ENTRY.cost)
    angle_squared = x_mm * 0.0 + item(entries, at + ENTRY.beam_angle_squared)
    if item(entries, at + ENTRY.beam_varies) > 0:
        fans = item(entries, at + ENTRY.fans)
        own_x, own_y = x_mm * fans - item(entries, at + ENTRY.apex_x), y_mm * fans - item(entries, at + ENTRY.apex_y)
        length = sqrt(own_x * own_x + own_y * own_y + item(entries, at + ENTRY.apex_off_squared))
        angle_squared = larger(2.0 - 2.0 * (own_x * beam_x + own_y * beam_y) / length, 0.0)
        cost = cost + sqrt(angle_squared + SOFT_ANGLE_SQUARED) * k_beam
    return cost, angle_squared


@step
def added(total: Sum, value: Lanes, presence: Lanes, costly: Lanes) -> Sum:
    """`costly` is the presence times the cost."""
    return total[0] + presence * value, total[1] + costly * value


@step
def weighted(total: Sum, limit: Lanes) -> Lanes:
    return limit * total[0] - total[1]


@step
def lowered_limit(limit: Lanes, dearest: Lanes, presence: Lanes, counted: Lanes) -> Lanes:
    """The limit once one more frame is `counted`. A curved probe's costs can come out of order, hence `dearest`."""
    margin = larger(1.0 / presence - 1 / FULL_PRESENCE, LEAST_MARGIN)
    return where(counted, smaller(limit, dearest + margin), limit)
