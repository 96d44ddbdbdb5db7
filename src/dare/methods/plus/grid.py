"""A box of voxels on world axes, and the refusal of one that cannot fit."""

import math
from dataclasses import dataclass

import numpy as np

from dare.arrays import Array, Floats
from dare.memory import require_memory

ON_BOUNDARY = 2.0**-17
"""PLUS takes a position this many voxels short of a boundary to be on it."""


@dataclass(frozen=True)
class Grid:
    """Each field is in the order x, y, z."""

    origin_mm: Floats
    """The centre of the first voxel."""
    spacing_mm: Floats
    counts: Array

    @classmethod
    def around(cls, corners_mm: Floats, voxel_mm: float | tuple[float, ...], *, on_lattice: bool) -> "Grid":
        """The grid for frames with these (N, 4, 3) corners.

        PLUS starts at the lowest corner. On the lattice, voxel centres are multiples of `voxel_mm`.
        """
        spacing_mm = np.full(3, voxel_mm, np.float64)
        points = corners_mm.reshape(-1, 3) if len(corners_mm) else np.zeros((1, 3))
        low, high = points.min(axis=0), points.max(axis=0)
        if on_lattice:
            low, high = np.floor(low / spacing_mm) * spacing_mm, np.ceil(high / spacing_mm) * spacing_mm
        return cls(low, spacing_mm, np.floor((high - low) / spacing_mm + 0.5 + ON_BOUNDARY).astype(np.int64) + 1)

    @property
    def size(self) -> int:
        return math.prod(self.counts.tolist())

    @property
    def voxel_to_world(self) -> Floats:
        matrix = np.diag([*self.spacing_mm, 1.0])
        matrix[:3, 3] = self.origin_mm
        return matrix

    def image_to_voxel(self, image_to_world: Floats) -> Floats:
        """(..., 3, 3) matrices that take (column, row, 1) to voxel coordinates."""
        matrix = image_to_world[..., :3, [0, 1, 3]]
        matrix[..., 2] -= self.origin_mm
        return np.ascontiguousarray(matrix / self.spacing_mm[:, None])

    def require_room(self, needed_bytes: float, corners_mm: Floats) -> None:
        """Refuse the grid if it cannot fit, with the likely cause."""
        if len(corners_mm):
            extent = " x ".join(f"{side:,.0f}" for side in self.counts * self.spacing_mm)
            voxels = " x ".join(f"{count:,}" for count in self.counts)
            require_memory(needed_bytes, f"A volume of {extent} mm ({voxels} voxels)", self._likely_cause(corners_mm))

    def _likely_cause(self, corners_mm: Floats) -> str:
        frame_mm = np.linalg.norm(corners_mm[:, 2] - corners_mm[:, 0], axis=1).max()
        centres = corners_mm.mean(axis=1)
        away_mm = np.linalg.norm(centres - np.median(centres, axis=0), axis=1)
        if frame_mm > 600:
            return f"A frame is {frame_mm:,.0f} mm across: does the calibration hold the pixel size, in mm?"
        if away_mm.max() > 5 * max(np.median(away_mm), frame_mm):
            return (
                f"Frame {away_mm.argmax()} lies {away_mm.max():,.0f} mm from the rest: "
                "check its tracking, and that all sweeps share one reference."
            )
        if away_mm.max() > 1000:
            return f"The probe moves over {2 * away_mm.max():,.0f} mm: check the poses' units and the transform chain."
        enough_mm = max(float(np.prod(self.counts * self.spacing_mm) / 1e8) ** (1 / 3), 1.5 * self.spacing_mm.min())
        return f"The voxels are too fine for this sweep: try voxel_mm={enough_mm:.2g} (OutputSpacing in a PLUS config)."
