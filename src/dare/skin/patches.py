"""The shape of the skin: evidence is summed in cubic cells, and each cell gets a small flat patch."""

from dataclasses import dataclass, field

import numpy as np

from dare.arrays import Array, Floats
from dare.geometry import unit
from dare.skin.contact import BLEND_MM
from dare.skin.pictures import Evidence
from dare.skin.regression import REACH_MM, SHAPE_TERMS, axes_about, moments
from dare.skin.tree import CELL_MM, cell_keys, near

CHANGE_REACH_MM = REACH_MM + 2 * CELL_MM
"""New evidence changes no patch whose cell is further from it."""
_CELL = np.dtype(
    [
        ("weight", float),
        ("best_weight", float),
        ("point_sum", float, 3),
        ("outward_sum", float, 3),
        ("centre_mm", float, 3),
        ("normal", float, 3),
    ]
)
_ENOUGH_POINTS = 8
"""A cell never weighs more than this many of its best points, however long the probe stayed in it."""
_STRAIGHTENING = np.diag([0, 1, 1, 200, 200, 200])
"""Where evidence is thin, the skin is flat and square to the beams. Per unit of the evidence's weight."""


@dataclass(frozen=True)
class Patches:
    """The cells that hold evidence, in Morton order."""

    keys: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    cells: Array = field(default_factory=lambda: np.zeros(0, _CELL))

    @property
    def centres_mm(self) -> Floats:
        return np.ascontiguousarray(self.cells["centre_mm"])

    @property
    def normals(self) -> Floats:
        return np.ascontiguousarray(self.cells["normal"])

    def with_evidence(self, evidence: Evidence) -> "Patches":
        new_keys = cell_keys(evidence.points_mm)
        unseen = np.unique(new_keys)
        unseen = unseen[np.searchsorted(self.keys, unseen) == np.searchsorted(self.keys, unseen, side="right")]
        places = np.searchsorted(self.keys, unseen)
        keys, cells = np.insert(self.keys, places, unseen), np.insert(self.cells, places, np.zeros((), _CELL))
        rows = np.searchsorted(keys, new_keys)
        np.add.at(cells["weight"], rows, evidence.weights)
        np.maximum.at(cells["best_weight"], rows, evidence.weights)
        np.add.at(cells["point_sum"], rows, evidence.weights[:, None] * evidence.points_mm)
        np.add.at(cells["outward_sum"], rows, evidence.weights[:, None] * evidence.outward)

        means_mm = cells["point_sum"] / cells["weight"][:, None]
        changed = near(means_mm, evidence.points_mm, CHANGE_REACH_MM)
        # The nudge gives a direction to a cell whose beams cancel.
        axes = axes_about(unit(cells["outward_sum"][changed] + 1e-9))
        weights = 1 / (1 / cells["weight"] + 1 / (_ENOUGH_POINTS * cells["best_weight"]))
        sums = moments(means_mm[changed], axes, means_mm, weights, np.zeros((len(cells), 0)))
        shape = sums[:, :SHAPE_TERMS, :SHAPE_TERMS] + _STRAIGHTENING * sums[:, :1, :1]
        height_mm, slope_a, slope_b, bend_a, bend_b, _ = np.linalg.solve(shape, sums[:, :SHAPE_TERMS, -1:])[..., 0].T
        # Flat patches that are blended over a curve lie outside it, so each is set back by as much.
        height_mm = height_mm + (bend_a + bend_b) * BLEND_MM**2
        cells["centre_mm"][changed] = means_mm[changed] + height_mm[:, None] * axes[:, 2]
        cells["normal"][changed] = unit(axes[:, 2] - slope_a[:, None] * axes[:, 0] - slope_b[:, None] * axes[:, 1])
        return Patches(keys, cells)
