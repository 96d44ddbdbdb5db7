"""The kernels that gather echoes on a probe's grid of samples and lines, before the point-spread function.

`echo` is (samples, 2, lines): the in-phase and quadrature parts. Points are in probe coordinates, either *at rest* or
*displaced* by the probe. A `warp` table turns the one into the other by place: `warp[column, row]` holds what to add to
x, y and z at y = WARP_TOP_MM + row * WARP_STEP_MM. Its columns are WARP_COLUMN_MM apart, about x = 0.
"""

import math
from typing import NamedTuple

import numpy as np

from dare.arrays import Array, Floats
from dare.kernels.compile import kernel, step

WARP_TOP_MM = -12.0
WARP_STEP_MM = 0.25
WARP_COLUMN_MM = 0.5
MOST_STRAIN = 0.75
"""Tissue is never squeezed by more than this share of its thickness."""
SCATTERERS_PER_CELL = 8
SLICE_REACH = 2.8
"""The beam's elevational profile ends this many standard deviations from the plane."""

_MOST_GAIN = 6.0
"""Time-gain compensation stops here, as it would otherwise turn a long path through water white."""
_LENS_MRAYL = 1.25
_LENS_RETURNS = 0.7
"""The share of a bounce in the lens that the array sends out again."""
_PHASES = 256
_CARRIER = np.exp(2j * np.pi * np.arange(_PHASES) / _PHASES).view(np.float64).reshape(-1, 2)


class Optics(NamedTuple):
    """The probe's geometry in true mm, which the speed of sound sets apart from the mm on the screen."""

    sample_mm: float
    line_mm: float
    radius_mm: float
    """0 for a linear probe."""
    wavelength_mm: float
    slice_mm: float
    """The standard deviation of the elevational profile."""
    half_width_mm: float
    top_mm: float
    bottom_mm: float
    lens_mm: float


@step
def _transformed(matrix: Floats, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3],
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3],
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3],
    )


@step
def _warped(warp: Floats, x: float, y: float, z: float) -> tuple[float, float, float]:
    column = min(max(int(x / WARP_COLUMN_MM + len(warp) / 2), 0), len(warp) - 1)
    place = min(max((y - WARP_TOP_MM) / WARP_STEP_MM, 0.0), warp.shape[1] - 1.001)
    i = int(place)
    share = place - i
    return (
        x + warp[column, i, 0] + share * (warp[column, i + 1, 0] - warp[column, i, 0]),
        y + warp[column, i, 1] + share * (warp[column, i + 1, 1] - warp[column, i, 1]),
        z + warp[column, i, 2] + share * (warp[column, i + 1, 2] - warp[column, i, 2]),
    )


@step
def _surroundings(cylinders: Floats, x: float, y: float, z: float, beam: Floats) -> tuple[int, float, float]:
    """The medium at a point, the distance to the nearest surface, and the cosine at which the beam meets that.

    A row of `cylinders` is a point on the axis, its direction (zeros for a ball) and the radius. Medium 0 is outside.
    """
    medium, clearance, cosine = 0, math.inf, 1.0
    for i in range(len(cylinders)):
        dx, dy, dz = x - cylinders[i, 0], y - cylinders[i, 1], z - cylinders[i, 2]
        along = dx * cylinders[i, 3] + dy * cylinders[i, 4] + dz * cylinders[i, 5]
        dx, dy, dz = dx - along * cylinders[i, 3], dy - along * cylinders[i, 4], dz - along * cylinders[i, 5]
        distance = math.sqrt(dx * dx + dy * dy + dz * dz) + 1e-12
        if distance < cylinders[i, 6]:
            medium = i + 1
        if abs(distance - cylinders[i, 6]) < clearance:
            clearance, cosine = abs(distance - cylinders[i, 6]), abs(dx * beam[2] + dy * beam[3]) / distance
    return medium, clearance, cosine


@step
def _mirror(impedance: float, other: float) -> float:
    return abs(impedance - other) / (impedance + other)


@step
def _ring_down(echo: Array, optics: Optics, line: int, impedance: float) -> None:
    """Add the bounces between the array and the front of the lens, beyond which lies `impedance`."""
    strength, range_mm = 1.0, optics.lens_mm
    while range_mm > 0 and range_mm < (len(echo) - 1) * optics.sample_mm and strength > 1e-4:
        strength *= _LENS_RETURNS * _mirror(impedance, _LENS_MRAYL)
        echo[int(range_mm / optics.sample_mm), 1, line] += strength
        range_mm += optics.lens_mm


@kernel
def trace_beams(
    echo: Array, gains: Array, optics: Optics, beams: Floats, to_rest: Floats, cylinders: Floats, media: Floats
) -> None:
    """Follow each beam through the solids: add the echoes of their surfaces, and fill `gains` for the scatterers.

    `gains` is (samples, lines, 3): what is left of the beam, that times the medium's backscatter, and whether the
    medium breathes. A row of `media` is its backscatter, the share of the beam that survives one sample of it, its
    impedance, and whether it breathes.
    """
    for line in range(len(beams)):
        beam = beams[line]
        medium, left, clearance = 0, 1.0, 0.0
        for sample in range(len(echo)):
            # Compressed tissue passes faster than the samples do.
            clearance -= optics.sample_mm / (1 - MOST_STRAIN)
            if clearance <= 0:
                range_mm = sample * optics.sample_mm
                x, y, z = _warped(to_rest, beam[0] + range_mm * beam[2], beam[1] + range_mm * beam[3], 0.0)
                entered, clearance, cosine = _surroundings(cylinders, x, y, z, beam)
                if sample == 0:
                    _ring_down(echo, optics, line, media[entered, 2])
                elif entered != medium:
                    mirror = _mirror(media[entered, 2], media[medium, 2])
                    # A glint where the surface faces the beam, and a dull echo from its roughness.
                    strength = left * mirror * (cosine**12 + 0.1 * cosine)
                    before = min(clearance / (cosine * optics.sample_mm + 1e-12), 1.0)
                    echo[sample - 1, 0, line] += strength * before
                    echo[sample, 0, line] += strength * (1 - before)
                    # At a grazing angle, much of the beam is turned aside.
                    left *= (1 - mirror * mirror) * (1 - 2 * min(mirror, 0.4) * (1 - cosine) ** 2)
                medium = entered
            left = min(left * media[medium, 1], _MOST_GAIN)
            gains[sample, line, 0] = left
            gains[sample, line, 1] = left * media[medium, 0]
            gains[sample, line, 2] = media[medium, 3]


@step
def _on_grid(optics: Optics, lines: int, x: float, y: float, z: float) -> tuple[float, float, float]:
    """The sample and line of a displaced point, and the beam's strength that far from the plane."""
    if optics.radius_mm > 0:
        y += optics.radius_mm
        x, y = optics.radius_mm * math.atan2(x, y), math.sqrt(x * x + y * y) - optics.radius_mm
    bell = max(1 - (z * (1 / (SLICE_REACH * optics.slice_mm))) ** 2, 0.0)  # Cubed, it is close to a Gaussian.
    return y * (1 / optics.sample_mm), x * (1 / optics.line_mm) + (lines - 1) / 2, bell * bell * bell


@step
def _deposit(echo: Array, sample: float, line: float, part: int, value: float) -> None:
    i, j = int(sample), int(line)
    lower, right = value * (sample - i), line - j
    echo[i, part, j] += (value - lower) * (1 - right)
    echo[i, part, j + 1] += (value - lower) * right
    echo[i + 1, part, j] += lower * (1 - right)
    echo[i + 1, part, j + 1] += lower * right


@kernel
def add_targets(echo: Array, gains: Array, optics: Optics, displace: Floats, targets: Floats, strength: float) -> None:
    samples, _, lines = echo.shape
    for i in range(len(targets)):
        x, y, z = _warped(displace, targets[i, 0], targets[i, 1], targets[i, 2])
        sample, line, weight = _on_grid(optics, lines, x, y, z)
        if 0 <= sample < samples - 1 and 0 <= line < lines - 1:
            _deposit(echo, sample, line, 0, strength * weight * gains[int(sample), int(line), 0])


@step
def _scrambled(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(32))


@step
def _byte(bits: np.uint64, index: int) -> int:
    return int(np.int64((bits >> np.uint64(8 * index)) & np.uint64(255)))


@step
def _mottling(i: int, j: int, k: int, cell_mm: float, seed: int) -> float:
    """Gelatin sets unevenly: its backscatter drifts over a few mm."""
    x, y, z = i * cell_mm + seed % 997, j * cell_mm, k * cell_mm
    return 1 + 0.35 * math.sin(0.55 * x + 0.3 * y - 0.35 * z) * math.sin(0.2 * x - 0.7 * y - 0.45 * z)


@kernel
def add_speckle(
    echo: Array,
    gains: Array,
    optics: Optics,
    displace: Floats,
    cell_to_probe: Floats,
    cells: Array,
    cell_mm: float,
    reach_mm: float,
    seed: int,
) -> None:
    """Add the echo of each scatterer within `reach_mm` of the plane, from the cells in the box `cells`.

    The world is cut into cubic cells, and the places of a cell's scatterers are a hash of its index. So they are fixed
    in space and take no memory. An echo's phase follows its range, which is why speckle changes with the beam's angle.
    """
    samples, _, lines = echo.shape
    turns_per_sample = 2 * optics.sample_mm / optics.wavelength_mm
    for i in range(cells[0, 0], cells[1, 0]):
        for j in range(cells[0, 1], cells[1, 1]):
            # Distance from the plane is affine in k, so the cells within reach form one span.
            offset, slope = _transformed(cell_to_probe, i + 0.5, j + 0.5, 0.5)[2], cell_to_probe[2, 2]
            slope = math.copysign(max(abs(slope), 1e-9), slope)
            middle, half = -offset / slope, reach_mm / abs(slope)
            for k in range(max(cells[0, 2], math.ceil(middle - half)), min(cells[1, 2], math.floor(middle + half) + 1)):
                x, y, z = _transformed(cell_to_probe, i + 0.5, j + 0.5, k + 0.5)
                x, y, z = _warped(displace, x, y, z)
                if (
                    abs(x) > optics.half_width_mm + cell_mm
                    or not optics.top_mm - cell_mm < y < optics.bottom_mm + cell_mm
                ):
                    continue
                strength = _mottling(i, j, k, cell_mm, seed)
                cell = _scrambled(np.uint64(((seed * 1000003 + i) * 1000003 + j) * 1000003 + k))
                for scatterer in range(SCATTERERS_PER_CELL):
                    bits = _scrambled(cell + np.uint64(scatterer))
                    x, y, z = i + _byte(bits, 0) / 256, j + _byte(bits, 1) / 256, k + _byte(bits, 2) / 256
                    x, y, z = _transformed(cell_to_probe, x, y, z)
                    x, y, z = _warped(displace, x, y, z)
                    sample, line, weight = _on_grid(optics, lines, x, y, z)
                    if weight > 0 and 0 <= sample < samples - 1 and 0 <= line < lines - 1:
                        weight *= strength * gains[int(sample + 0.5), int(line + 0.5), 1]
                        phase = (int(sample * turns_per_sample * _PHASES) + _byte(bits, 3)) & (_PHASES - 1)
                        _deposit(echo, sample, line, 0, weight * _CARRIER[phase, 0])
                        _deposit(echo, sample, line, 1, weight * _CARRIER[phase, 1])
