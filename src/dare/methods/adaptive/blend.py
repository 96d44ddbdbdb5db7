"""From entries to pixels. The same steps run on 16 pixels at a time on the CPU, and on one in each GPU thread."""

from dare.arrays import Array
from dare.kernels.access import item
from dare.kernels.compile import step
from dare.kernels.lanes import Lanes, any_lane, first_lane, larger, smaller, to_float, to_int, where
from dare.kernels.ramps import clamped, mixed, ramp
from dare.methods.adaptive.deformation import lift_mm, place_in_frame
from dare.methods.adaptive.echo_maps import cell_at
from dare.methods.adaptive.echoes import PEDESTAL
from dare.methods.adaptive.entry import ADDRESSES, ECHO_MAP, EDGE_MAP, ENTRY, NODE, PIXELS, TILE, VIEWER
from dare.methods.adaptive.looks import LOOK, beam_place
from dare.methods.adaptive.sample import read_frame
from dare.methods.adaptive.survey import seeing
from dare.methods.adaptive.weights import (
    LEAST_PRESENCE,
    NO_LIMIT,
    added,
    asked_beam,
    at_pixel,
    cost_at,
    lowered_limit,
    presence_at,
    reach_at,
    weighted,
)

HALF_CONFIDENCE_MM, HALF_CONFIDENCE_RAD = 1.5, 0.35
_SKIN_MARGIN_MM = 0.4
_SAME_VISIT_MM, _OTHER_VISIT_MM = 4.0, 10.0
"""Along the exam's path."""

Corners = tuple[int, int, Lanes, Lanes, Lanes, Lanes]
"""Where the nodes above and below some pixels start, and the weights of the four."""


@step
def _corners(nodes: Array, first_node: int, node_columns: int, per_cell: float, x: Lanes, y: Lanes) -> Corners:
    across, down = x * per_cell + 1e-4, y * per_cell + 1e-4
    left, top = to_int(first_lane(across)), to_int(first_lane(down))
    upper = to_int((first_node + top * node_columns + left) * NODE.size)
    lower = to_int(upper + node_columns * NODE.size)
    across, down = across - to_float(left), down - to_float(top)
    w0, w1 = (1.0 - across) * (1.0 - down) * item(nodes, upper), across * (1.0 - down) * item(nodes, upper + NODE.size)
    w2, w3 = (1.0 - across) * down * item(nodes, lower), across * down * item(nodes, lower + NODE.size)
    per_total = 1.0 / (w0 + w1 + w2 + w3 + 1e-30)
    return upper, lower, w0 * per_total, w1 * per_total, w2 * per_total, w3 * per_total


@step
def _surveyed(nodes: Array, corners: Corners, field: int) -> Lanes:
    """A field of the survey at some pixels. It is 0 where no node is known."""
    upper, lower, w0, w1, w2, w3 = corners
    above = w0 * item(nodes, upper + field) + w1 * item(nodes, upper + NODE.size + field)
    return above + w2 * item(nodes, lower + field) + w3 * item(nodes, lower + NODE.size + field)


@step
def _out_of_shadow(grey: Lanes, transmission: Lanes, level: Lanes) -> Lanes:
    """The deeper a shadow, the less it says: what is lifted out of it is kept near the level of plain tissue."""
    darkest = smaller(2.0 * (1.0 - transmission), 0.85)
    return clamped(grey / transmission, level * darkest, level * 1.15 + 300.0 * seeing(transmission))


@step
def blend(
    column: Lanes,
    row: Lanes,
    tile: int,
    viewer: int,
    first_node: int,
    node_columns: int,
    viewers: Array,
    own: Array,
    looks: Array,
    tiles: Array,
    lists: Array,
    entries: Array,
    addresses: Array,
    used: Array,
    nodes: Array,
) -> tuple[Lanes, Lanes]:
    """Grey level and confidence at some pixels of a tile. Marks the entries that it reads, or would if in memory."""
    x, y = to_float(column), to_float(row)
    zero, asked = x * 0.0, asked_beam(viewers, viewer, x, y)
    presses, shaded, in_conflict = item(viewers, viewer + VIEWER.presses) > 0, False, False
    asked_depth_mm, follows, extra_mm, relight, conflict, newest_mm = zero, zero, zero, zero, zero, zero
    gain, level, surveyed_doubt, under_skin = zero + 1.0, zero, zero, zero == 0.0
    if item(viewers, viewer + VIEWER.surveyed) > 0:
        corners = _corners(nodes, first_node, node_columns, item(own, LOOK.per_cell), x, y)
        gain, surveyed_doubt = _surveyed(nodes, corners, NODE.gain), _surveyed(nodes, corners, NODE.doubt)
        gain = where(gain > 0.0, gain, 1.0)
        relight, conflict = _surveyed(nodes, corners, NODE.relight), _surveyed(nodes, corners, NODE.conflict)
        shaded, in_conflict = (
            any_lane(relight * _surveyed(nodes, corners, NODE.shaded) > 1e-3),
            any_lane(conflict > 0.0),
        )
        if shaded:
            level = _surveyed(nodes, corners, NODE.level)
        if in_conflict:
            newest_mm = _surveyed(nodes, corners, NODE.newest_mm)
        if item(viewers, viewer + VIEWER.air_mm) > 0:
            under_skin = _surveyed(nodes, corners, NODE.depth_mm) > -_SKIN_MARGIN_MM
        if presses:
            asked_depth_mm = beam_place(own, 0, x, y)[1] * item(viewers, viewer + VIEWER.pixel_v_mm)
            follows, extra_mm = _surveyed(nodes, corners, NODE.follows), _surveyed(nodes, corners, NODE.extra_mm)

    limit, dearest, first_cost = zero + NO_LIMIT, zero, zero
    presence = (zero, zero)
    grey, doubt = presence, presence
    for place in range(item(tiles, tile + TILE.start), item(tiles, tile + TILE.stop)):
        index = item(lists, place)
        at = index * ENTRY.size
        if not any_lane(first_cost + limit > item(entries, at + ENTRY.least_cost)):
            break
        distance = at_pixel(entries, at + ENTRY.distance, x, y)
        if not any_lane(abs(distance) < item(entries, at + ENTRY.reach_mm)):
            continue
        reach, gap, ahead = reach_at(entries, at, x, y, distance)
        cost, angle_squared = cost_at(entries, at, asked, item(viewers, viewer + VIEWER.k_beam))
        wanted = (abs(distance) < reach) & (cost < first_cost + limit)
        if not any_lane(wanted):
            continue
        if item(used, index) == 0:
            used[index] = 1

        look, bytes_of = int(item(entries, at + ENTRY.look)), ADDRESSES * index
        here, travelled = presence_at(entries, at, abs(distance), reach, gap, ahead)
        u, v = place_in_frame(entries, at, x, y, ahead, travelled)
        beam, depth = zero, zero
        if presses or shaded:
            beam, depth, along_u, along_v = beam_place(looks, look, u, v)
            lift = lift_mm(entries, at, asked_depth_mm, depth * item(entries, at + ENTRY.pixel_v_mm))
            shift = (follows * lift + extra_mm) * item(entries, at + ENTRY.per_pixel_v_mm)
            u, v, depth = u + shift * along_u, v + shift * along_v, depth + shift
        pixels, edges = item(addresses, bytes_of + PIXELS), item(addresses, bytes_of + EDGE_MAP)
        own_grey, feather = read_frame(entries, at, looks, look, pixels, edges, u, v, wanted)
        wanted, here, own_grey = feather > 0.0, here * feather * feather, own_grey + PEDESTAL
        if shaded:
            transmission = cell_at(item(addresses, bytes_of + ECHO_MAP), looks, look, beam, depth, wanted)[0]
            transmission = mixed(1.0, larger(transmission, 0.01), relight)
            own_grey, here = _out_of_shadow(own_grey, transmission, level), here * seeing(transmission)
        if in_conflict:
            older = ramp(newest_mm - item(entries, at + ENTRY.path_mm), _SAME_VISIT_MM, _OTHER_VISIT_MM)
            here = here * (1.0 - 0.99 * conflict * older)
        here = where(wanted, larger(here, LEAST_PRESENCE), 0.0)

        own_doubt = distance * distance * HALF_CONFIDENCE_MM**-2 + angle_squared * HALF_CONFIDENCE_RAD**-2
        first_cost = where(presence[0] > 0.0, first_cost, cost)
        cost = cost - first_cost
        presence, grey = added(presence, 1.0, here, here * cost), added(grey, own_grey, here, here * cost)
        doubt = added(doubt, own_doubt + item(entries, at + ENTRY.mismatch), here, here * cost)
        dearest = where(wanted, larger(dearest, cost), dearest)
        limit = lowered_limit(limit, dearest, presence[0], wanted)

    covered, per_weight = (presence[0] > 0.0) & under_skin, 1.0 / weighted(presence, limit)
    shown = clamped(weighted(grey, limit) * per_weight * gain - (PEDESTAL - 0.5), 0.0, 255.0)
    confidence = 1.0 / (1.0 + larger(weighted(doubt, limit) * per_weight + surveyed_doubt, 0.0))
    return to_int(where(covered, shown, 0.0)), where(covered, confidence, 0.0)
