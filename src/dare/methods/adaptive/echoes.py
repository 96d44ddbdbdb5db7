"""A frame's echo map: what in its picture belongs to the probe that took it, in a coarse grid along its beams.

Grey levels are taken as (depth gain) x (transmission) x (texture), less a pedestal. A vessel has echoes beneath it and
a shadow has none, so transmission at a point is the brightest that the beam gets from there on. An enhancement is the
same with the darkest. The map also has, for each beam, where the skin begins and from where on nothing can move.

    bytes = [depth][beam](transmission, texture), then [beam](anchor, skin), then [depth] gain
"""

import numpy as np

from dare.arrays import Array
from dare.kernels.access import bytes_at, item, store_run, word_at
from dare.kernels.compile import allocating_kernel, kernel, step
from dare.kernels.lanes import WIDTH, Lanes, lane_numbers, to_float, to_int, where
from dare.kernels.ramps import clamped, mixed, ramp
from dare.kernels.threads import jobs
from dare.methods.adaptive.deformation import RING_MM
from dare.methods.adaptive.looks import LOOK, Look, pixel_at

PEDESTAL = 16.0
"""Added to grey levels before they are multiplied, as a log-compressed picture's black is not silence."""
LEAST_TRANSMISSION = 0.12
DEEPEST_ANCHOR_MM = 50.0
"""Tissue this far under the face does not move with it, even with no bone."""
# What one step of a byte stands for.
SHARE_UNIT, ANCHOR_UNIT_MM, SKIN_UNIT_MM = 1 / 128, 0.2, 0.05

_GAIN_SMOOTH_MM = 3.0
_LEAST_GAIN = 0.33
"""Of the brightest depth's. What is darker than that across the whole picture is a shadow."""
_PLAIN = 0.88, 1.08
"""Transmission between these is the unevenness of tissue, and counts as 1."""
_LAST_BLOCK = 0.12
"""A shadow must last for at least this share of its beam."""
_ANCHOR_SLOPE = 1.5
"""Tissue beside bone is held too: the anchor falls away from it no more steeply than this."""
_DEEPEST_SKIN_MM = 8.0
_SPECKLE_MM = 0.3


@step
def map_bytes(look: Look) -> int:
    return int(2 * look.beams * (look.depths + 1) + look.depths)


@kernel
def speckle(address: int, columns: int, top: int, bottom: int, left: int, right: int, pixel_mm: float) -> float:
    """From 0 to 1: how much a frame looks like echoes, which bend as sharply along the beam as they rise.

    A smooth picture, such as a drawn or computed one, has no shadows, and cannot show how tissue moves.
    """
    pixels, lag, bends, slopes = bytes_at(address), max(2, round(_SPECKLE_MM / pixel_mm)), 0.0, 0.0
    for row in range(top + lag, bottom + 1 - lag, max(1, (bottom - top) // 24)):
        for column in range(left, right + 1, max(1, (right - left) // 24)):
            at = row * columns + column
            above, here, below = float(pixels[at - lag * columns]), float(pixels[at]), float(pixels[at + lag * columns])
            if min(above, here, below) > 0:
                bends, slopes = bends + abs(above + below - 2 * here), slopes + abs(below - above) + 1
    return float(ramp(bends / max(slopes, 1.0), 0.4, 0.7))


@step
def _four_pixels(pixels: int, edges: int, looks: Array, at: int, u: Lanes, v: Lanes) -> tuple[Lanes, Lanes]:
    """The sum of four pixels of a row about each point, and their count: 4, or 0 if any is no picture."""
    u, v = u - 1.0, v + 0.5
    inside = (u >= item(looks, at + LOOK.left)) & (u < item(looks, at + LOOK.right) - 2.0)
    inside = inside & (v >= item(looks, at + LOOK.top)) & (v < item(looks, at + LOOK.bottom) + 1.0)
    place = to_int(v) * to_int(item(looks, at + LOOK.columns)) + to_int(u)
    if edges != 0:
        clear = word_at(edges, place, inside)
        inside = ((clear & 255) != 0) & ((clear >> 24) != 0)
    word = word_at(pixels, place, inside)
    pairs = (word & 0x00FF00FF) + ((word >> 8) & 0x00FF00FF)
    return to_float((pairs & 0xFFFF) + (pairs >> 16)), where(inside, 4.0, 0.0)


@step
def _sample(
    pixels: int,
    edges: int,
    looks: Array,
    at: int,
    first_px: float,
    step_px: float,
    rows: int,
    sums: Array,
    counts: Array,
) -> None:
    """Sum the pixels of each cell, from `rows` rows in it. The cells' depths start at `first_px`."""
    for depth in range(sums.shape[0]):
        for first_beam in range(0, sums.shape[1], WIDTH):
            beam = lane_numbers() + first_beam
            total, count = to_float(beam * 0), to_float(beam * 0)
            for part in range(2 * rows):
                down = first_px + step_px * (depth + (part // 2 + 0.5) / rows - 0.5)
                u, v = pixel_at(looks, at, to_float(beam) + (part % 2 - 0.5) / 2, down)
                four, found = _four_pixels(pixels, edges, looks, at, u, v)
                total, count = total + four, count + found
            store_run(sums, beam + depth * sums.shape[1], total)
            store_run(counts, beam + depth * sums.shape[1], count)


@step
def _smooth(cells: Array, spare: Array) -> None:
    """Weigh each cell 2 to its neighbours' 1, on both axes."""
    depths, beams = cells.shape
    for depth in range(depths):
        above, here, below = cells[max(depth - 1, 0)], cells[depth], cells[min(depth + 1, depths - 1)]
        for beam in range(beams):
            spare[depth, beam] = above[beam] + here[beam] + here[beam] + below[beam]
    for depth in range(depths):
        row, out = spare[depth], cells[depth]
        out[0], out[beams - 1] = 3 * row[0] + row[1], 3 * row[beams - 1] + row[beams - 2]
        for beam in range(beams - 2):
            out[beam + 1] = row[beam] + row[beam + 1] + row[beam + 1] + row[beam + 2]


@step
def _tissue_level(greys: Array) -> float:
    """The mean of a row of cells without its shadows and vessels. Cells of 0 are no picture."""
    level = 1.0
    for _ in range(3):
        total = count = 0.0
        for grey in greys:
            bright = grey > 0.8 * level
            total, count = total + (grey if bright else 0.0), count + bright
        level = total / max(count, 1.0)
        if count == 0:
            break
    return level


@step
def _depth_gain(greys: Array, cell_mm: float, levels: Array, gain: Array) -> None:
    """The level of plain tissue at each depth. The gel or water above the first tissue takes that tissue's."""
    brightest = PEDESTAL
    for depth in range(len(levels)):
        levels[depth] = _tissue_level(greys[depth])
        brightest = max(brightest, levels[depth])
    first = 0
    while first < len(levels) - 1 and levels[first] < 0.6 * brightest:
        first += 1
    span, peak = 2.5 * max(_GAIN_SMOOTH_MM / cell_mm, 1.0), PEDESTAL
    for depth in range(len(levels)):
        total = count = 1e-9
        middle = max(depth, first)
        for other in range(max(first, middle - int(span)), min(len(levels), middle + int(span) + 1)):
            weight = (1 - abs(other - middle) / span) * (levels[other] > 0)
            total, count = total + weight * levels[other], count + weight
        peak = max(peak, total / count)
        gain[depth] = max(
            total / count if count > 1e-6 or depth == 0 else gain[depth - 1], _LEAST_GAIN * peak, PEDESTAL
        )


@step
def _transmission(brightest: float, darkest: float) -> float:
    bright = darkest * mixed(1 / _PLAIN[1], _PLAIN[1], ramp(darkest, _PLAIN[1], 1.3))
    shadow = brightest * mixed(1.0, 1 / _PLAIN[0], ramp(brightest, 0.6, _PLAIN[0]))
    return float(clamped(shadow if brightest < _PLAIN[0] else max(bright, 1.0), LEAST_TRANSMISSION, 1.9))


@step
def _trace_beam(shares: Array, gain: Array, lifts: Array, cells: Array) -> float:
    """Fill one beam's cells from its grey levels over the depth gain. Returns where it meets bone, in cells.

    `lifts` says for each depth, from 0 to 1, how far its transmission is believed.
    """
    last = len(shares) - 1
    while last > 0 and shares[last] == 0:
        last -= 1
    brightest = total = count = 0.0
    for depth in range(int(last * (1 - _LAST_BLOCK)), last + 1):
        if shares[depth] > 0:
            brightest, total, count = max(brightest, shares[depth]), total + shares[depth], count + 1
    brightest, darkest = (brightest, total / count) if count else (1.0, 1.0)
    typical = darkest
    unshadowed, shadow_at, reflector_at, grey_below = float(ramp(brightest, 0.45, 0.65)), 0.0, np.inf, 0.0
    for depth in range(len(shares) - 1, -1, -1):
        share = shares[depth]
        if share > 0:
            if brightest < 0.8 <= share:  # The last good echo: the surface of whatever casts the shadow.
                shadow_at = depth + (share - 0.8) / (share - brightest)
            if depth + 3 <= last:
                grey_below = max(grey_below, shares[depth + 3] * gain[depth + 3])
            # In a dark picture a shadow is hardly darker, and bone shows as a bright echo with none like it beneath.
            if reflector_at == np.inf and share > 1.4 and share * gain[depth] > 1.8 * grey_below > 0:
                reflector_at = depth + 0.5
            typical = min(0.7 * typical + 0.3 * share, share / 0.75)  # Without speckle's dips, but with a cyst's.
            brightest, darkest = max(brightest, share), min(darkest, typical)
        transmission = _transmission(brightest, darkest)
        cells[depth, 0] = int(mixed(1.0, transmission, lifts[depth]) / SHARE_UNIT + 0.5)
        cells[depth, 1] = int(min(share / transmission if share > 0 else 1.0, 1.5) / SHARE_UNIT + 0.5)
    return min(shadow_at + unshadowed * 2 * len(shares) if unshadowed < 1 else np.inf, reflector_at)


@step
def _skin_steps(sums: Array, counts: Array, beam: int, dark: float) -> float:
    """How many steps of gel lie under the lens: the run from there that is, on the whole, dark."""
    run = best = steps = 0.0
    for depth in range(len(sums)):
        if counts[depth, beam] > 0:
            darkness = float(ramp(sums[depth, beam] / counts[depth, beam], 1.5 * dark, 0.5 * dark))
            run += 1.5 * darkness - 0.5
            if run > best:
                best, steps = run, depth + darkness
    return steps


@step
def _hold_beside_bone(anchors_mm: Array, cell_mm: float) -> None:
    for beam in range(1, len(anchors_mm)):
        anchors_mm[beam] = min(anchors_mm[beam], anchors_mm[beam - 1] + _ANCHOR_SLOPE * cell_mm)
    for beam in range(len(anchors_mm) - 2, -1, -1):
        anchors_mm[beam] = min(anchors_mm[beam], anchors_mm[beam + 1] + _ANCHOR_SLOPE * cell_mm)


@step
def _smoothed_byte(values: Array, index: int, unit: float) -> int:
    total = values[max(index - 1, 0)] + 2 * values[index] + values[min(index + 1, len(values) - 1)]
    return int(min(max(total / (4 * unit) + 0.5, 0), 255))


@allocating_kernel
def make_maps(
    tickets: Array, addresses: Array, edges: int, pixels_mm: Array, looks: Array, numbers: Array, maps: Array
) -> None:
    """Fill a row of `maps` for each frame. `looks` holds the one look of them all, and `numbers` the same, flat."""
    look = looks[0]
    beams, depths = int(look.beams), int(look.depths)
    shape = depths, -(-beams // WIDTH) * WIDTH
    greys, counts, spare = np.empty(shape, np.float32), np.empty(shape, np.float32), np.empty(shape, np.float32)
    levels, gain, anchors_mm, skins_mm = np.empty(depths), np.empty(depths), np.empty(beams), np.empty(beams)
    lifts = np.empty(depths)
    for job in jobs(tickets, len(addresses)):
        pixels, pixel_mm, out = addresses[job], pixels_mm[job], maps[job]
        cell_mm, first_mm = look.cell_px * pixel_mm, look.first_depth * pixel_mm
        bounds = int(look.top), int(look.bottom), int(look.left), int(look.right)
        echoes = speckle(pixels, int(look.columns), *bounds, pixel_mm)

        _sample(pixels, edges, numbers, 0, look.first_depth, look.cell_px, 3, greys, counts)
        _smooth(greys, spare)
        _smooth(counts, spare)
        for depth in range(depths):
            for beam in range(shape[1]):
                count = counts[depth, beam]
                greys[depth, beam] = greys[depth, beam] / count + np.float32(PEDESTAL) if count > 0 else np.float32(0)
        _depth_gain(greys, cell_mm, levels, gain)
        for depth in range(depths):
            out[2 * beams * (depths + 1) + depth] = int(min(mixed(gain[0], gain[depth], echoes) + 0.5, 255))
            # Where no beam finds tissue, nothing says that there is any, and a shadow must not be filled with it.
            lifts[depth] = echoes * ramp(levels[depth] / gain[depth], 0.5, 0.8)
            for beam in range(shape[1]):
                greys[depth, beam] *= np.float32(1 / gain[depth])
        for beam in range(beams):
            cells = out[2 * beam : 2 * beam + 2 * beams * depths].reshape(depths, 2 * beams)
            # The last echo is smeared by a cell, and lies half in the bone.
            anchor = _trace_beam(greys[:, beam], gain, lifts, cells) - 1.5
            anchors_mm[beam] = min(max(first_mm + anchor * cell_mm, RING_MM), DEEPEST_ANCHOR_MM)
        _hold_beside_bone(anchors_mm, cell_mm)

        step_mm = max(pixel_mm, _DEEPEST_SKIN_MM / 32)
        steps = min(int((_DEEPEST_SKIN_MM - RING_MM) / step_mm), depths)
        first_px = (RING_MM + step_mm / 2) / pixel_mm
        _sample(pixels, edges, numbers, 0, first_px, step_mm / pixel_mm, 1, greys[:steps], counts[:steps])
        for beam in range(beams):
            gel_steps = _skin_steps(greys[:steps], counts[:steps], beam, 0.3 * (gain[0] - PEDESTAL) + 0.1)
            seen = beam == 0 or counts[0, beam] > 0
            skins_mm[beam] = RING_MM + step_mm * gel_steps if seen else skins_mm[beam - 1]
        for beam in range(beams):
            out[2 * (beams * depths + beam)] = _smoothed_byte(anchors_mm, beam, ANCHOR_UNIT_MM)
            out[2 * (beams * depths + beam) + 1] = _smoothed_byte(skins_mm, beam, SKIN_UNIT_MM)
