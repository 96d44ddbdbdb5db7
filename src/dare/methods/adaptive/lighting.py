"""Shadows and enhancement as the asked probe would have them: sound is followed down each of its own beams."""

from dare.arrays import Array
from dare.kernels.access import gather, item, scatter
from dare.kernels.compile import step
from dare.kernels.grid import THREADS
from dare.kernels.lanes import Lanes, any_lane, larger, smaller, to_float, to_int, where
from dare.kernels.ramps import clamped, mixed, ramp
from dare.methods.adaptive.echoes import LEAST_TRANSMISSION
from dare.methods.adaptive.entry import NODE
from dare.methods.adaptive.looks import LOOK, beam_place, pixel_at
from dare.methods.adaptive.survey import doubt_of_shade

_MOST_TRANSMISSION = 1.6


@step
def _interpolated(
    table: Array, first: int, step: int, columns: int, rows: int, x: Lanes, y: Lanes, wanted: Lanes
) -> Lanes:
    """Read a grid whose numbers lie `step` apart."""
    x, y = clamped(x, 0.0, to_float(columns) - 1.001), clamped(y, 0.0, to_float(rows) - 1.001)
    at, across, down = (
        (to_int(y) * columns + to_int(x)) * step + first,
        x - to_float(to_int(x)),
        y - to_float(to_int(y)),
    )
    upper = mixed(gather(table, at, wanted), gather(table, at + step, wanted), across)
    at = at + columns * step
    return mixed(upper, mixed(gather(table, at, wanted), gather(table, at + step, wanted), across), down)


@step
def trace_beams(block: int, thread: Lanes, rows: int, columns: int, own: Array, nodes: Array, sound: Array) -> None:
    """A grid kernel with a block for each plane and a thread for each beam. `sound` is [plane][depth][beam]."""
    beams, depths, cell_px = to_int(item(own, LOOK.beams)), to_int(item(own, LOOK.depths)), item(own, LOOK.cell_px)
    if not any_lane(thread < beams):
        return
    first, left = block * rows * columns * NODE.size, to_float(thread * 0) + 1.0
    was_known = thread < 0
    for depth in range(depths):
        u, v = pixel_at(own, 0, to_float(thread), item(own, LOOK.first_depth) + to_float(depth) * cell_px)
        x, y = u * (1.0 / cell_px), v * (1.0 / cell_px)
        inside = (thread < beams) & (x > -0.5) & (x < to_float(columns) - 0.5) & (y > -0.5) & (y < to_float(rows) - 0.5)
        nearest = (to_int(y + 0.5) * columns + to_int(x + 0.5)) * NODE.size + first
        reached = gather(nodes, nearest + NODE.reached, inside)
        # A beam that comes out of the unknown has no more sound left than the frames had there.
        known = reached > 0.0
        left = where(known, where(was_known, left, smaller(left, reached)), left)
        passed = _interpolated(nodes, first + NODE.passed, NODE.size, columns, rows, x, y, inside)
        # What fades inside a frame's shadow says nothing to a beam that has much more sound left.
        passed = mixed(1.0, where(inside, passed, 1.0), where(known, ramp(reached / left, 0.55, 0.85), 1.0))
        # Where a frame's shadow ends, sound comes back, but only an enhancement takes it past 1.
        most = larger(larger(left, 1.0), reached * passed)
        left, was_known = clamped(smaller(left * passed, most), LEAST_TRANSMISSION, _MOST_TRANSMISSION), known
        scatter(sound, thread + (block * depths + depth) * beams, left, thread < beams)


@step
def light_nodes(block: int, thread: Lanes, rows: int, columns: int, own: Array, nodes: Array, sound: Array) -> None:
    """A grid kernel with a thread for each node, which takes the sound of its beam into its gain and its doubt."""
    beams, depths, cell_px = to_int(item(own, LOOK.beams)), to_int(item(own, LOOK.depths)), item(own, LOOK.cell_px)
    blocks_per_plane = (rows * columns + THREADS - 1) // THREADS
    plane, number = block // blocks_per_plane, thread + block % blocks_per_plane * THREADS
    node = (number + plane * rows * columns) * NODE.size
    relight = gather(nodes, node + NODE.relight, number < rows * columns)
    wanted = relight > 0.0
    if not any_lane(wanted):
        return
    row = to_int((to_float(number) + 0.5) / to_float(columns))
    beam, depth, _along_u, _along_v = beam_place(
        own, 0, to_float(number - row * columns) * cell_px, to_float(row) * cell_px
    )
    depth = (depth - item(own, LOOK.first_depth)) * (1.0 / cell_px)
    left = _interpolated(sound, plane * depths * beams, 1, beams, depths, beam, depth, wanted)
    scatter(nodes, node + NODE.gain, gather(nodes, node + NODE.gain, wanted) * mixed(1.0, left, relight), wanted)
    # A new shadow is least sure at its edges.
    doubt = relight * doubt_of_shade(left) * ramp(left, 0.22, 0.45)
    scatter(nodes, node + NODE.doubt, gather(nodes, node + NODE.doubt, wanted) + doubt, wanted)
