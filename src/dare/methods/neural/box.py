"""The block of the world that the field fills, and how finely."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dare.arrays import Floats
from dare.geometry import image_axes, pixel_size_mm
from dare.methods.plus.tiles import frame_corners_mm
from dare.store.snapshot import Snapshot

REACH_MM = 2.0
"""A place is covered if a recorded beam passed about this near it."""
_CELL_SHAPE = np.array([1.5, 1.0, 3.0])
"""A scanner resolves best along its beam, less well across it, and worst out of its plane."""
_FINEST_MM = 0.12
_MOST_CELLS = 10_000_000


@dataclass(frozen=True, kw_only=True)
class Box:
    """It is turned like the most typical frame, so that its cells can have the shape of the scanner's resolution."""

    axes: Floats
    """Its three directions in the world, as columns."""
    middle_mm: Floats
    """Along `axes`, as is `size_mm`."""
    size_mm: Floats
    sample_mm: float
    """The step along a beam, which is also the shortest side of the finest cells."""
    gap_mm: float
    """No cell is thinner than this across the frames, or some between two frames would never be fitted."""

    @classmethod
    def around(cls, snapshot: Snapshot) -> "Box":
        frame_axes = image_axes(snapshot.image_to_world)
        moments = np.einsum("nia,nja->aij", frame_axes, frame_axes)
        axes = frame_axes[np.einsum("nia,aij,nja->n", frame_axes, moments, frame_axes).argmax()]
        corners_mm = frame_corners_mm(snapshot) @ axes
        gaps_mm = np.abs(np.diff(corners_mm[..., 2].mean(axis=1)))[np.diff(snapshot.pass_of) == 0]
        gap_mm = min(float(np.quantile(gaps_mm, 0.9)), 2 * REACH_MM) if gaps_mm.size else 0
        corners_mm = corners_mm.reshape(-1, 3)
        size_mm = np.ptp(corners_mm, axis=0) + 4 * REACH_MM
        affordable_mm = math.cbrt(np.prod(size_mm / _CELL_SHAPE) / _MOST_CELLS)
        if affordable_mm * _CELL_SHAPE[2] < gap_mm:
            affordable_mm *= math.sqrt(affordable_mm * _CELL_SHAPE[2] / gap_mm)
        sample_mm = max(_FINEST_MM, affordable_mm, float(pixel_size_mm(snapshot.image_to_world).min()))
        middle_mm = (corners_mm.min(axis=0) + corners_mm.max(axis=0)) / 2
        return cls(axes=axes, middle_mm=middle_mm, size_mm=size_mm, sample_mm=sample_mm, gap_mm=gap_mm)

    def cell_counts(self, finest_cells: ArrayLike = 1) -> tuple[int, ...]:
        """(z, y, x) of a grid whose cells are this many of the finest along x, y and z."""
        return self.counts_of(np.maximum(self.sample_mm * _CELL_SHAPE * np.asarray(finest_cells), (0, 0, self.gap_mm)))

    def counts_of(self, cell_mm: Floats | float) -> tuple[int, ...]:
        """(z, y, x) of a grid that has points on the box's faces, at most this far apart."""
        return tuple((np.ceil(self.size_mm / cell_mm).astype(int) + 1).tolist()[::-1])

    def place(self, points_mm: Floats) -> Floats:
        """(..., 3) points of the world, in coordinates that run from -1 to 1 across the box."""
        places: Floats = (points_mm @ self.axes - self.middle_mm) * (2 / self.size_mm)
        return places
