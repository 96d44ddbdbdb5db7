"""Finding the wires of an N-wire phantom in one image. No pixel size is needed: the pattern is matched by shape."""

import itertools

import numpy as np
from scipy import ndimage

from dare.arrays import Array, Floats, Pixels
from dare.calibration.nwires import NWires

_SPARE_SPOTS = 12
"""How many spots are tried, beyond one for each wire."""
# Tolerances, as shares of an N's width in the image.
_OFF_LINE = 0.03
_NEAR_SIDE = 0.04
_OFF_PATTERN = 0.025
_STRETCH = 0.25
"""How far a tilted probe or oblong pixels may stretch the pattern, as a share of the distance across it."""


def find_spots(image: Pixels, most: int) -> tuple[Floats, Floats]:
    """The (column, row) centres of the brightest small spots, and how far each rises above its surroundings."""
    reach = max(4, round(max(image.shape) / 25))
    smooth = ndimage.gaussian_filter(image, reach / 20, output=np.float32)
    # Whatever is wider than a spot in either direction, such as a wall or the floor, counts as surroundings.
    wide, tall = (ndimage.grey_opening(smooth, size) for size in ((1, 4 * reach + 1), (4 * reach + 1, 1)))
    rise = smooth - np.maximum(wide, tall)
    peaks = np.argwhere((rise == ndimage.maximum_filter(rise, reach // 2 | 1)) & (rise > 0.06 * rise.max()))
    peaks = peaks[np.argsort(-rise[tuple(peaks.T)], kind="stable")]
    if len(peaks) > 4 * most:  # Most of these are noise, so they give its level.
        peaks = peaks[rise[tuple(peaks.T)] > 2 * np.median(rise[tuple(peaks.T)])]

    centres: list[tuple[float, float]] = []
    heights, taken = [], np.zeros(image.shape, bool)
    for row, column in peaks[: 4 * most]:
        top, left = max(row - reach, 0), max(column - 2 * reach, 0)
        window = np.s_[top : row + reach + 1, left : column + 2 * reach + 1]
        above_half = rise[window] - rise[row, column] / 2
        parts, _ = ndimage.label(above_half > 0)
        spot = parts == parts[row - top, column - left]
        if not taken[window][spot].any() and len(centres) < most:
            centre_row, centre_column = ndimage.center_of_mass(above_half * spot)
            centres.append((left + centre_column, top + centre_row))
            heights.append(rise[row, column])
            taken[window] |= spot
    return np.reshape(centres, (-1, 2)), np.array(heights, np.float64)


def find_wires(image: Pixels, wires: NWires) -> Floats | None:
    """The (column, row) of each wire as (Ns, 3, 2), in the phantom's order, or None unless all are seen.

    Where the phantom looks the same mirrored, PLUS's order is taken: the first N on top, its first wire on the right.
    """
    spots, heights = find_spots(image, 3 * len(wires) + _SPARE_SPOTS)
    rows = _rows_of_three(spots)
    best, best_score = None, -np.inf
    for chosen in _patterns(spots, rows, wires):
        found = spots[chosen]
        misfit = _misfit(found, wires)
        if misfit < _OFF_PATTERN and len(np.unique(chosen)) == chosen.size:
            as_plus = int(found[0, 0, 0] > found[0, 2, 0]) + int(found[0, 1, 1] <= found[-1, 1, 1])
            score = np.log(heights[chosen]).mean() - 0.5 * misfit / _OFF_PATTERN + 1e-3 * as_plus
            if score > best_score:
                best, best_score = found, score
    return best


def _complex(points: Floats) -> Array:
    return points[..., 0] + 1j * points[..., 1]


def _rows_of_three(spots: Floats) -> Array:
    """(K, 3) indices of spots that lie on a line, in order along it, each row both ways round."""
    triples = np.array(list(itertools.permutations(range(len(spots)), 3)), np.intp).reshape(-1, 3)
    first, middle, last = _complex(spots)[triples].T
    place = (middle - first) / (last - first)
    rows: Array = triples[(np.abs(place.imag) < _OFF_LINE) & (np.abs(place.real - 0.5) < 0.5 - _NEAR_SIDE)]
    return rows


def _patterns(spots: Floats, rows: Array, wires: NWires) -> list[Array]:
    """Ways to give each N a row. Taking a row for the first N says about where the others must be."""
    ends, sides = _complex(spots)[rows[:, ::2]], _complex(wires.sides_mm)
    layout = (sides[1:] - sides[0, 0]) / (sides[0, 1] - sides[0, 0])
    patterns: list[Array] = []
    for row, (start, end) in zip(rows, ends, strict=True):
        for others in (layout, layout.conj()):
            misses = np.abs((ends - start) / (end - start) - others[:, None]).max(axis=-1)
            allowed = _NEAR_SIDE + _STRETCH * np.abs(others.imag).max(axis=-1, keepdims=True)
            # Rows are in order of brightness, and the cap bounds the work in a cluttered image.
            choices = itertools.product(*(rows[near] for near in misses < allowed))
            patterns += [np.array([row, *choice]) for choice in itertools.islice(choices, 32)]
    return patterns


def _misfit(found: Floats, wires: NWires) -> float:
    """How far the side wires are from an affine image of the phantom, as a share of an N's width."""
    seen = found[:, ::2].reshape(-1, 2)
    layout = np.column_stack([wires.sides_mm.reshape(-1, 2), np.ones(len(seen))])
    misses = layout @ np.linalg.lstsq(layout, seen)[0] - seen
    return float(np.linalg.norm(misses, axis=1).max() / np.linalg.norm(seen[1] - seen[0]))
