"""A probe's face against the skin.

A point's height above the skin is a blend of its heights above the patches, weighted by a Gaussian of its distance from
each. That is smooth everywhere. The force is the slope of the energy of a spring, so a probe that comes back to where
it started has gained none, wherever the skin's height, stiffness or certainty changed on the way.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dare.arrays import Array, Floats
from dare.errors import DareError
from dare.kernels.compile import allocating_kernel, kernel, step
from dare.skin.tree import MOST_FOUND, gather

Triple = tuple[float, float, float]

BLEND_MM = 3.5
_MARGIN = 14 * BLEND_MM**2
"""A patch whose squared distance passes the nearest's by this weighs under a thousandth of it, and is left out."""
_KNOWN_MM, _UNKNOWN_MM = 6.0, 18.0
"""The skin fades between these distances from its patches, measured along it as a root mean square."""
_TOUCHING_MM, _CLEAR_MM = 2.5, 5.0
"""Gel bridges a gap up to the first, and none bridges the second."""
_TIE_MM = 0.15
"""Points of the face whose depths differ by about this share the contact."""
_UNKNOWN_HANDICAP_MM = 8.0
"""A point over unknown skin must be this much deeper than one over known skin to take the contact."""
_NUDGE_MM = 1e-4

HEIGHT, SPREAD, STIFFNESS = range(3)
"""What is blended at a point. SPREAD is the squared distance to the patches, along the skin."""
SAMPLE = np.dtype([("value", float, 3), ("gradient", float, (3, 3)), ("normal", float, 3), ("known", float)])


@dataclass(frozen=True, kw_only=True)
class Firmness:
    """How the skin pushes back."""

    stiffness_n_mm: float | None = None
    """With None, as fitted to the recorded force, or 0.5 if none was recorded."""
    max_force_n: float = 20.0

    def __post_init__(self) -> None:
        for name, value, most in (("stiffness_n_mm", self.stiffness_n_mm, 50), ("max_force_n", self.max_force_n, 200)):
            if value is not None and not 0 < value <= most:
                raise DareError(f"{name} must be above 0 and at most {most}, not {value}.")


class Contact(NamedTuple):
    """Where the face is deepest in the skin, or nearest to it. Vectors are in the world."""

    depth_mm: float
    """Of the face below the resting skin. Negative above it."""
    point: Floats
    """On the resting skin."""
    normal: Floats
    """Out of the skin."""
    force_n: Floats
    """On the probe."""
    stiffness_n_mm: float
    known: float
    """1 where the skin was scanned. It fades to 0 beside that, and the force with it."""


@step
def ramp(value: float, start: float, end: float) -> float:
    """0 up to `start` and 1 from `end`, with no kink."""
    share = min(max((value - start) / (end - start), 0.0), 1.0)
    return share * share * (3 - 2 * share)


@step
def _known(spread: float) -> float:
    return 1 - ramp(math.sqrt(max(spread, 0.0)), _KNOWN_MM, _UNKNOWN_MM)


@step
def _plus(total: Triple, scale: float, more: Triple) -> Triple:
    return total[0] + scale * more[0], total[1] + scale * more[1], total[2] + scale * more[2]


@step
def _dot(one: Triple, other: Triple) -> float:
    return one[0] * other[0] + one[1] * other[1] + one[2] * other[2]


@allocating_kernel
def sample_skin(centres_mm: Floats, boxes: Floats, normals: Floats, stiffness: Floats, points_mm: Floats) -> Array:
    """A SAMPLE for each point. There must be a patch."""
    samples, found = np.empty(len(points_mm), SAMPLE), np.empty(MOST_FOUND, np.int64)
    for index in range(len(points_mm)):
        x, y, z = points_mm[index, 0], points_mm[index, 1], points_mm[index, 2]
        count, nearest = gather(centres_mm, boxes, x, y, z, math.inf, _MARGIN, found)
        # Weighted sums over the patches: of the way to each, its normal, its values, and each value times the way.
        total = 0.0
        ways = outward = values = height_ways = spread_ways = stiffness_ways = (0.0, 0.0, 0.0)
        for patch in found[:count]:
            way = centres_mm[patch, 0] - x, centres_mm[patch, 1] - y, centres_mm[patch, 2] - z
            squared = _dot(way, way)
            if squared < nearest + _MARGIN:
                weight = math.exp((nearest - squared) * (0.5 / BLEND_MM**2))
                normal = normals[patch, 0], normals[patch, 1], normals[patch, 2]
                height = -_dot(way, normal)
                total, ways, outward = total + weight, _plus(ways, weight, way), _plus(outward, weight, normal)
                values = _plus(values, weight, (height, squared, stiffness[patch]))
                height_ways = _plus(height_ways, weight * height, way)
                spread_ways = _plus(spread_ways, weight * squared, way)
                stiffness_ways = _plus(stiffness_ways, weight * stiffness[patch], way)
        mean, gradient = samples[index]["value"], samples[index]["gradient"]
        value_ways, length = (height_ways, spread_ways, stiffness_ways), math.sqrt(_dot(outward, outward)) + 1e-30
        for row in range(3):
            mean[row] = values[row] / total
            for axis in range(3):  # Moving shifts weight to the patches ahead.
                gradient[row, axis] = (value_ways[row][axis] - mean[row] * ways[axis]) / (total * BLEND_MM**2)
        # A little more than the height comes off the distance, as far from the skin a slight tilt is a long way aside.
        mean[SPREAD] -= 1.05 * mean[HEIGHT] ** 2
        for axis in range(3):
            gradient[HEIGHT, axis] += outward[axis] / total
            gradient[SPREAD, axis] -= 2 * (ways[axis] / total + 1.05 * mean[HEIGHT] * gradient[HEIGHT, axis])
            samples[index]["normal"][axis] = outward[axis] / length
        samples[index]["known"] = _known(mean[SPREAD])
    return samples


@kernel
def touching(samples: Array) -> float:
    """0 to 1: how much of a face is on the skin, from the samples at its points."""
    total = 0.0
    for index in range(len(samples)):
        total += samples[index]["known"] * (1 - ramp(samples[index]["value"][HEIGHT], _TOUCHING_MM, _CLEAR_MM))
    return total / len(samples)


@step
def _spring(samples: Array, axis: int, moved_mm: float, shares: Floats) -> tuple[float, float, float]:
    """The depth, stiffness and certainty under a face that has moved a little. Fills each point's share of that."""
    best, known_sum, known_weight = -math.inf, 0.0, 1e-30
    for index in range(len(samples)):
        value, gradient = samples[index]["value"], samples[index]["gradient"]
        known = _known(value[SPREAD] + moved_mm * gradient[SPREAD, axis])
        known_sum, known_weight = known_sum + known**5, known_weight + known**4  # Close to the largest, and smooth.
        shares[index] = _UNKNOWN_HANDICAP_MM * known - value[HEIGHT] - moved_mm * gradient[HEIGHT, axis]
        best = max(best, shares[index])
    total = depth_mm = stiffness = 0.0
    for index in range(len(samples)):
        shares[index] = math.exp((shares[index] - best) / _TIE_MM)
        total += shares[index]
    for index in range(len(samples)):
        value, gradient = samples[index]["value"], samples[index]["gradient"]
        shares[index] /= total
        depth_mm -= shares[index] * (value[HEIGHT] + moved_mm * gradient[HEIGHT, axis])
        stiffness += shares[index] * (value[STIFFNESS] + moved_mm * gradient[STIFFNESS, axis])
    return depth_mm, stiffness, known_sum / known_weight


@step
def _energy(spring: Triple, max_force_n: float) -> float:
    depth_mm, stiffness, known = spring
    force_n = min(stiffness * max(depth_mm, 0.0), max_force_n)
    return known * force_n * (depth_mm - force_n / (2 * stiffness))


@allocating_kernel
def press(samples: Array, points_mm: Floats, max_force_n: float) -> tuple[Floats, float, float, float]:
    """From the samples at a face's points: (point, normal and force), depth, stiffness and certainty."""
    vectors, shares = np.zeros((3, 3)), np.empty(len(samples))
    point, normal, force = vectors[0], vectors[1], vectors[2]
    depth_mm, stiffness, known = _spring(samples, 0, 0.0, shares)
    for index in range(len(samples)):
        for axis in range(3):
            point[axis] += shares[index] * points_mm[index, axis]
            normal[axis] += shares[index] * samples[index]["normal"][axis]
    if depth_mm > 0:
        energy = _energy((depth_mm, stiffness, known), max_force_n)
        for axis in range(3):
            force[axis] = (energy - _energy(_spring(samples, axis, _NUDGE_MM, shares), max_force_n)) / _NUDGE_MM
    length = math.sqrt(normal[0] ** 2 + normal[1] ** 2 + normal[2] ** 2) + 1e-30
    excess = max(math.sqrt(force[0] ** 2 + force[1] ** 2 + force[2] ** 2) / max_force_n, 1.0)
    for axis in range(3):
        normal[axis] /= length
        point[axis] += depth_mm * normal[axis]
        force[axis] /= excess
    return vectors, depth_mm, stiffness, known
