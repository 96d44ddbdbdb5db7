"""Method `tensor`: each voxel holds a grey level that varies with the beam's direction."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dare.arrays import Array, Floats, Mask, Pixels
from dare.geometry import pixel_size_mm
from dare.kernels.compile import kernel
from dare.kernels.threads import jobs, run
from dare.methods.base import Model, Settings
from dare.methods.plus.grid import Grid
from dare.methods.plus.tiles import GROUP_TILES, Tiling, frame_corners_mm
from dare.methods.tensor.fit import SUMS, TILE, accumulate, solve, terms
from dare.probe import Plane
from dare.store.snapshot import Segment, Snapshot
from dare.view import View

_LEAST_WEIGHT = 0.01
"""A pixel is covered when fitted voxels have this share of its interpolation."""


@dataclass(frozen=True, kw_only=True)
class TensorSettings(Settings):
    voxel_mm: float = 0.8
    regularisation: float = 0.01
    """How strongly a tensor is pulled towards its voxel's mean."""

    def __post_init__(self) -> None:
        self.check_number("voxel_mm", 0.001, 100)
        self.check_number("regularisation", 1e-6, 1e6)


class TensorModel(Model[TensorSettings]):
    """Voxels hold a tensor's 6 numbers, then 1 if they were fitted. Each `add` builds them anew."""

    DEFAULTS = TensorSettings()

    def __init__(self, snapshot: Snapshot, settings: TensorSettings, device: str, earlier: Self | None) -> None:
        self.grid, corners_mm = _grid(snapshot, settings)
        self.grid.require_room(_bytes(self.grid), corners_mm)
        self._snapshot = snapshot
        self._voxels = np.zeros((*self.grid.counts[::-1], 7), np.float32)
        tiling = Tiling(snapshot, self.grid, self.grid.image_to_voxel(snapshot.image_to_world), TILE, _pasted)
        for tiles, frames in tiling.groups(1, "Fitting tensors"):
            sums = np.zeros((len(tiles), TILE**3, SUMS))
            for segment, batch in tiling.batches(frames):
                beams = _beams(snapshot.image_to_world[batch], segment.probe.apex_px)
                tiling.paste(tiles, segment, batch, accumulate, beams, sums)
            for first, tile in zip(tiles, sums, strict=True):
                seen = np.flatnonzero(tile[:, [6, 12, 17]].any(axis=1))
                place = tuple(first[::-1, None] + np.unravel_index(seen, (TILE,) * 3))
                self._voxels[place] = np.column_stack([solve(tile[seen], settings.regularisation), np.ones(len(seen))])

    @classmethod
    def estimate_bytes(cls, snapshot: Snapshot, settings: TensorSettings) -> int:
        return _bytes(_grid(snapshot, settings)[0])

    @property
    def nbytes(self) -> int:
        return self._voxels.nbytes

    def reslice(self, plane: Plane, settings: TensorSettings) -> View:
        image, confidence = np.zeros(plane.shape, np.uint8), np.zeros(plane.shape, np.float32)
        if len(self._snapshot):
            beam = _beams(plane.image_to_world, self._apex_px(plane))
            run(_reslice, self._voxels, self.grid.image_to_voxel(plane.image_to_world), beam, image, confidence)
        return View(image, confidence)

    def _apex_px(self, plane: Plane) -> Floats | None:
        """A plain cut is looked at by the newest frame's probe, with its face at the same part of the image."""
        if plane.probe:
            return None if plane.probe.apex_px is None else np.array(plane.probe.apex_px)
        segment = self._snapshot.segment(-1)
        if segment.probe.apex_px is None:
            return None
        face_px = np.array(segment.probe.face_px)
        stretch = (np.array(plane.shape[::-1]) - 1) / np.maximum(np.array(segment.shape[::-1]) - 1, 1)
        zoom = pixel_size_mm(plane.image_to_world) / pixel_size_mm(self._snapshot.image_to_world[-1])
        apex_px: Floats = face_px * stretch + (np.array(segment.probe.apex_px) - face_px) / zoom
        return apex_px


def _grid(snapshot: Snapshot, settings: TensorSettings) -> tuple[Grid, Floats]:
    corners_mm = frame_corners_mm(snapshot)
    return Grid.around(corners_mm, settings.voxel_mm, on_lattice=True), corners_mm


def _bytes(grid: Grid) -> int:
    return 28 * grid.size + 8 * GROUP_TILES * TILE**3 * SUMS


def _pasted(segment: Segment) -> Mask:
    """Always writable: for a read-only mask, the kernel would be compiled again."""
    return np.ones(segment.shape, bool) if segment.mask is None else segment.mask.copy()


def _beams(image_to_world: Floats, apex_px: Floats | tuple[float, float] | None) -> Floats:
    """(..., 3, 3) matrices that take (column, row, 1) to a vector along the beam. Its sign does not matter."""
    if apex_px is None:
        in_image = np.array([[0.0, 0, 0], [0, 0, 1]])
    else:
        in_image = np.array([[1, 0, -apex_px[0]], [0, 1, -apex_px[1]]])
    beams: Floats = image_to_world[..., :3, :2] @ in_image
    return beams


@kernel
def _reslice(tickets: Array, voxels: Array, m: Floats, beam: Floats, image: Pixels, confidence: Array) -> None:
    nz, ny, nx = voxels.shape[:3]
    for row in jobs(tickets, image.shape[0]):
        for column in range(image.shape[1]):
            x = m[0, 0] * column + m[0, 1] * row + m[0, 2]
            y = m[1, 0] * column + m[1, 1] * row + m[1, 2]
            z = m[2, 0] * column + m[2, 1] * row + m[2, 2]
            if not (-1 < x < nx and -1 < y < ny and -1 < z < nz):
                continue
            term, level, known = terms(beam, column, row), 0.0, 0.0
            for corner in range(8):
                i, j, k = int(x + 1) - (corner & 1), int(y + 1) - (corner >> 1 & 1), int(z + 1) - (corner >> 2)
                if 0 <= i < nx and 0 <= j < ny and 0 <= k < nz:
                    share = (1 - abs(x - i)) * (1 - abs(y - j)) * (1 - abs(z - k))
                    known += share * voxels[k, j, i, 6]
                    for index in range(6):
                        level += share * voxels[k, j, i, index] * term[index]
            if known > _LEAST_WEIGHT:
                image[row, column] = min(max(level / known, 0.0), 255.0) + 0.5
                confidence[row, column] = min(known, 1.0)
