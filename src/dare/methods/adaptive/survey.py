"""The survey: a coarse first look at a plane, through the echo maps of the frames near it.

Whatever changes slowly across the image is worked out here, once for each node, and not for each pixel: how far tissue
moves, the depth gain, what dims the sound, and whether passes agree.
"""

from dare.arrays import Array
from dare.kernels.access import item, scatter
from dare.kernels.compile import step
from dare.kernels.lanes import WIDTH, Lanes, any_lane, first_lane, larger, smaller, sqrt, to_float, where
from dare.kernels.ramps import clamped, mixed, ramp
from dare.methods.adaptive.deformation import lift_mm, met_share, place_in_frame, tissue_shift
from dare.methods.adaptive.echo_maps import anchor_and_skin_mm, cell_at, gain_at
from dare.methods.adaptive.entry import ADDRESSES, ECHO_MAP, ENTRY, NODE, TILE, VIEWER
from dare.methods.adaptive.looks import LOOK, beam_place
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

MARGIN_CELLS = 1.5
"""A frame counts this far outside its picture, so that every pixel that it covers has it at all four nodes."""
_SAME_BEAM_RAD, _OTHER_BEAM_RAD = 0.03, 0.1
_AGREE, _DISAGREE = 0.12, 0.24
"""The standard deviation of texture over the frames at a node."""
_HALF_CONFIDENCE_SHIFT_MM, _HALF_CONFIDENCE_UNMET_MM = 10.0, 4.0
_HALF_CONFIDENCE_SHADE = 0.5
_DOUBT_OF_CONFLICT = 1.5
_NEWEST_SPREADS = 1.3
"""The newest visit that counts lies about this many standard deviations after the mean of all."""


@step
def seeing(transmission: Lanes) -> Lanes:
    """A factor on presence, so that a frame that sees into a place beats one that is shadowed there."""
    share = smaller(transmission, 1.0)
    return (share * share) * (share * share)


@step
def doubt_of_shade(transmission: Lanes) -> Lanes:
    """A shadow that is seen from another direction, or cast anew, is a guess."""
    shade = larger(1.0 - transmission, 0.0) * (1 / _HALF_CONFIDENCE_SHADE)
    return shade * shade


@step
def _inside_px(looks: Array, look: int, beam: Lanes, depth_px: Lanes, air_px: float) -> Lanes:
    """How far a point lies inside a frame's picture, or the air above it."""
    cell_px, deep = item(looks, look + LOOK.cell_px), depth_px - item(looks, look + LOOK.first_depth)
    beside = smaller(beam, item(looks, look + LOOK.last_beam) - beam) * cell_px
    return smaller(beside, smaller(deep + air_px, item(looks, look + LOOK.last_depth) - depth_px))


@step
def _pressed(
    viewers: Array, viewer: int, asked_mm: Lanes, rigid_mm: Lanes, lift: Lanes, layers: tuple[Lanes, Lanes]
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """How one frame's tissue meets the asked face, at a point that lies at these depths under the two faces.

    Gives `Node.follows`, the shift in mm, the doubt that it costs, and how much of the frame's top is not to be shown.
    """
    anchor_mm, skin_mm = layers
    met = met_share(lift, item(viewers, viewer + VIEWER.presses), item(viewers, viewer + VIEWER.pulls))
    share, shift_mm = tissue_shift(rigid_mm, lift * met, skin_mm, anchor_mm, item(viewers, viewer + VIEWER.fade))
    unmet_mm = asked_mm - rigid_mm - lift
    doubt = shift_mm * shift_mm * _HALF_CONFIDENCE_SHIFT_MM**-2 + unmet_mm * unmet_mm * _HALF_CONFIDENCE_UNMET_MM**-2
    # The frame's lens and gel do not stay on skin that the asked face has left.
    return share * met, shift_mm, doubt, skin_mm * ramp(unmet_mm + lift * (1.0 - met), 0.5, 2.5)


@step
def survey_nodes(
    block: int,
    thread: Lanes,
    groups: int,
    node_rows: int,
    node_columns: int,
    viewers: Array,
    own: Array,
    looks: Array,
    tiles: Array,
    lists: Array,
    entries: Array,
    addresses: Array,
    nodes: Array,
) -> None:
    """A grid kernel with a thread for each node. Sixteen lanes form a square, a group, with its own list of entries."""
    group = block * WIDTH + (first_lane(thread) >> 4)
    if group >= groups:
        return
    tile, cell_px = group * TILE.size, item(own, LOOK.cell_px)
    plane = item(tiles, tile + TILE.plane)
    column, row = (thread & 3) + item(tiles, tile + TILE.left), ((thread >> 2) & 3) + item(tiles, tile + TILE.top)
    viewer, x, y = plane * VIEWER.size, to_float(column) * cell_px, to_float(row) * cell_px
    asked, pixel_mm = asked_beam(viewers, viewer, x, y), item(viewers, viewer + VIEWER.pixel_v_mm)
    asked_depth_mm, cell_mm = beam_place(own, 0, x, y)[1] * pixel_mm, cell_px * pixel_mm

    zero = x * 0.0
    limit, dearest, first_cost, first_mm, newest_mm = zero + NO_LIMIT, zero, zero, zero, zero - NO_LIMIT
    presence = (zero, zero)
    follows, extra_mm, depth_mm, gain, doubt = presence, presence, presence, presence, presence
    relight, shaded, level, reached, passed = presence, presence, presence, presence, presence
    texture, texture_squared, path_mm, path_squared = presence, presence, presence, presence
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

        look, echo_map = int(item(entries, at + ENTRY.look)), item(addresses, ADDRESSES * index + ECHO_MAP)
        per_mm = item(entries, at + ENTRY.per_pixel_v_mm)
        here, travelled = presence_at(entries, at, abs(distance), reach, gap, ahead)
        u, v = place_in_frame(entries, at, x, y, ahead, travelled)
        beam, depth, _along_u, _along_v = beam_place(looks, look, u, v)
        own_follows, own_extra_mm, own_doubt, hidden_mm = zero, zero, zero, zero
        if item(viewers, viewer + VIEWER.presses) > 0:
            layers = anchor_and_skin_mm(echo_map, looks, look, beam, wanted)
            rigid_mm = depth * item(entries, at + ENTRY.pixel_v_mm)
            lift = lift_mm(entries, at, asked_depth_mm, rigid_mm)
            own_follows, shift_mm, own_doubt, hidden_mm = _pressed(
                viewers, viewer, asked_depth_mm, rigid_mm, lift, layers
            )
            own_extra_mm, depth = shift_mm - own_follows * lift, depth + shift_mm * per_mm
        inside_px = _inside_px(looks, look, beam, depth, item(viewers, viewer + VIEWER.air_mm) * per_mm)
        margin_px, per_px = MARGIN_CELLS * cell_mm * per_mm, item(entries, at + ENTRY.feather_u)
        wanted = wanted & (inside_px > -margin_px)
        if not any_lane(wanted):
            continue
        # A wide feather fades as the pixels' does. A narrow one moves out to the margin, to keep the next node.
        feather = clamped(inside_px * per_px + larger(margin_px * per_px - 0.5, 0.0), 0.0, 1.0)

        transmission, own_texture = cell_at(echo_map, looks, look, beam, depth, wanted)
        turned = ramp(angle_squared, _SAME_BEAM_RAD**2, _OTHER_BEAM_RAD**2)
        own_doubt = own_doubt + turned * doubt_of_shade(transmission)
        own_gain, own_level, own_relight, own_reached = zero + 1.0, zero, zero, transmission
        if item(viewers, viewer + VIEWER.relights) > 0:
            own_level = larger(gain_at(echo_map, looks, look, depth, wanted), 1.0)
            own_gain = gain_at(echo_map, looks, look, asked_depth_mm * per_mm, wanted) / own_level
            own_relight = turned
            if any_lane(wanted & (transmission != 1.0)):
                own_reached = cell_at(echo_map, looks, look, beam, depth - cell_mm * per_mm, wanted)[0]
        here = here * feather * feather * seeing(mixed(1.0, own_reached, own_relight))
        here = where(wanted, larger(here, LEAST_PRESENCE), 0.0)

        # Costs and times are counted from each node's first frame's, as their sums would lose digits otherwise.
        first_cost = where(presence[0] > 0.0, first_cost, cost)
        first_mm = where(presence[0] > 0.0, first_mm, item(entries, at + ENTRY.path_mm))
        cost, when_mm = cost - first_cost, item(entries, at + ENTRY.path_mm) - first_mm
        costly = here * cost
        presence = added(presence, 1.0, here, costly)
        follows, extra_mm = added(follows, own_follows, here, costly), added(extra_mm, own_extra_mm, here, costly)
        doubt = added(doubt, own_doubt, here, costly)
        depth_mm = added(depth_mm, depth * item(entries, at + ENTRY.pixel_v_mm) - hidden_mm, here, costly)
        gain, relight = added(gain, own_gain, here, costly), added(relight, own_relight, here, costly)
        shaded = added(shaded, abs(transmission - 1.0), here, costly)
        reached = added(reached, own_reached, here, costly)
        level = added(level, own_level, here, costly)
        passed = added(passed, transmission / larger(own_reached, 0.01), here, costly)
        texture, path_mm = added(texture, own_texture, here, costly), added(path_mm, when_mm, here, costly)
        texture_squared = added(texture_squared, own_texture * own_texture, here, costly)
        path_squared = added(path_squared, when_mm * when_mm, here, costly)
        newest_mm = where(wanted, larger(newest_mm, when_mm), newest_mm)
        dearest = where(wanted, larger(dearest, cost), dearest)
        limit = lowered_limit(limit, dearest, presence[0], wanted)

    known = presence[0] > 0.0
    limit = where(known, limit, 0.0)
    per_weight = where(known, 1.0 / weighted(presence, limit), 0.0)
    mean, mean_mm = weighted(texture, limit) * per_weight, weighted(path_mm, limit) * per_weight
    spread = sqrt(larger(weighted(texture_squared, limit) * per_weight - mean * mean, 0.0))
    spread_mm = sqrt(larger(weighted(path_squared, limit) * per_weight - mean_mm * mean_mm, 0.0))
    conflict = ramp(spread, _AGREE, _DISAGREE) * ramp(spread_mm, 2.0, 5.0) * item(viewers, viewer + VIEWER.separates)
    newest_mm = smaller(mean_mm + _NEWEST_SPREADS * spread_mm, newest_mm)

    node = ((row + plane * node_rows) * node_columns + column) * NODE.size
    scatter(nodes, node + NODE.known, where(known, 1.0, 0.0), True)
    scatter(nodes, node + NODE.follows, weighted(follows, limit) * per_weight, True)
    scatter(nodes, node + NODE.extra_mm, weighted(extra_mm, limit) * per_weight, True)
    scatter(nodes, node + NODE.depth_mm, weighted(depth_mm, limit) * per_weight, True)
    scatter(nodes, node + NODE.gain, weighted(gain, limit) * per_weight, True)
    scatter(nodes, node + NODE.doubt, weighted(doubt, limit) * per_weight + conflict * _DOUBT_OF_CONFLICT, True)
    scatter(nodes, node + NODE.relight, weighted(relight, limit) * per_weight, True)
    scatter(nodes, node + NODE.shaded, weighted(shaded, limit) * per_weight, True)
    scatter(nodes, node + NODE.level, weighted(level, limit) * per_weight, True)
    scatter(nodes, node + NODE.conflict, conflict, True)
    scatter(nodes, node + NODE.newest_mm, where(known, first_mm + newest_mm, 0.0), True)
    scatter(nodes, node + NODE.reached, weighted(reached, limit) * per_weight, True)
    scatter(nodes, node + NODE.passed, where(known, weighted(passed, limit) * per_weight, 1.0), True)
