"""Least squares around a place on the skin, for the shape of the skin and for its stiffness alike."""

import math

import numpy as np

from dare.arrays import Floats
from dare.geometry import unit
from dare.kernels.compile import allocating_kernel
from dare.skin.tree import MOST_FOUND, boxes_around, gather

REACH_MM = 15.0
"""Samples further from a place have no part in its fit."""
SHAPE_TERMS = 6
"""1, a, b, a a, b b and a b, where a and b are mm along the skin."""
_SPREAD_MM = 5.0


def axes_about(outward: Floats) -> Floats:
    """(N, 3, 3): as rows, two directions along the skin, and then the outward one."""
    across = unit(np.cross(outward, np.eye(3)[np.abs(outward).argmin(axis=1)]))
    return np.stack([across, np.cross(outward, across), outward], axis=1)


def moments(places_mm: Floats, axes: Floats, samples_mm: Floats, weights: Floats, values: Floats) -> Floats:
    """For each place, the weighted sum of x x^T over the samples near it, which are in Morton order.

    x is the shape terms, then the sample's height along the place's outward axis, then its row of `values`.
    """
    upper = _moments(places_mm, axes, samples_mm, boxes_around(samples_mm), weights, values)
    return upper + np.triu(upper, 1).mT


@allocating_kernel
def _moments(
    places_mm: Floats, axes: Floats, samples_mm: Floats, boxes: Floats, weights: Floats, values: Floats
) -> Floats:
    size = SHAPE_TERMS + 1 + values.shape[1]
    sums, terms, found = (
        np.zeros((len(places_mm), size, size)),
        np.ones(size),
        np.empty(len(samples_mm) + MOST_FOUND, np.int64),
    )
    for place in range(len(places_mm)):
        x, y, z = places_mm[place, 0], places_mm[place, 1], places_mm[place, 2]
        for sample in found[: gather(samples_mm, boxes, x, y, z, 0.0, REACH_MM**2, found)[0]]:
            dx, dy, dz = samples_mm[sample, 0] - x, samples_mm[sample, 1] - y, samples_mm[sample, 2] - z
            a = dx * axes[place, 0, 0] + dy * axes[place, 0, 1] + dz * axes[place, 0, 2]
            b = dx * axes[place, 1, 0] + dy * axes[place, 1, 1] + dz * axes[place, 1, 2]
            height = dx * axes[place, 2, 0] + dy * axes[place, 2, 1] + dz * axes[place, 2, 2]
            terms[1], terms[2], terms[3], terms[4], terms[5], terms[6] = a, b, a * a, b * b, a * b, height
            for column in range(values.shape[1]):
                terms[SHAPE_TERMS + 1 + column] = values[sample, column]
            # Height hardly counts, so that passes that disagree meet in one surface.
            weight = weights[sample] * math.exp(-(a * a + b * b + 0.1 * height * height) / (2 * _SPREAD_MM**2))
            for row in range(size):
                for column in range(row, size):
                    sums[place, row, column] += weight * terms[row] * terms[column]
    return sums
