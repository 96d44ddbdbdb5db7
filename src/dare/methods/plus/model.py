"""Method `plus`: paste, fill holes, and interpolate planes from the result."""

from functools import partial
from typing import Self

import numpy as np

from dare.arrays import Floats, Mask, Pixels
from dare.methods.base import Model
from dare.methods.plus import reslice
from dare.methods.plus.cubes import fill_from_cubes
from dare.methods.plus.grid import Grid
from dare.methods.plus.paste import SUMS_BYTES, TILE, paste
from dare.methods.plus.settings import PlusSettings
from dare.methods.plus.sticks import fill_from_sticks
from dare.methods.plus.tiles import Tiling, frame_corners_mm
from dare.picture.clip import clip_mask
from dare.probe import Plane
from dare.store.snapshot import Segment, Snapshot
from dare.view import View


class PlusModel(Model[PlusSettings]):
    """One grey level for each voxel. PLUS's grid depends on every frame, so each `add` builds it anew."""

    DEFAULTS = PlusSettings()
    HAS_VOXELS = True

    def __init__(self, snapshot: Snapshot, settings: PlusSettings, device: str, earlier: Self | None) -> None:
        self.grid, corners_mm = _grid(snapshot, settings)
        self.grid.require_room(_bytes(self.grid, settings), corners_mm)
        self._voxels = reslice.new_voxels(self.grid)
        if len(snapshot):
            self._compound(snapshot.select(slice(None, None, settings.skip_interval)), settings)

    def _compound(self, snapshot: Snapshot, settings: PlusSettings) -> None:
        image_to_voxel = self.grid.image_to_voxel(snapshot.image_to_world)
        if settings.rounding == "plus":
            image_to_voxel = _in_fixed_point(image_to_voxel)
        tiling = Tiling(snapshot, self.grid, image_to_voxel, TILE, partial(_pasted, settings))
        accumulation = np.zeros(self._voxels.shape if _needs_accumulation(settings) else (0, 0, 0), np.uint16)
        paste(snapshot, tiling, self.grid, settings, self._voxels, accumulation)
        for filler in settings.hole_fillers:
            if filler.kind == "stick":
                fill_from_sticks(tiling, filler, self._voxels)
            else:
                fill_from_cubes(tiling, filler, self._voxels, accumulation)

    @classmethod
    def estimate_bytes(cls, snapshot: Snapshot, settings: PlusSettings) -> int:
        return _bytes(_grid(snapshot, settings)[0], settings)

    @property
    def nbytes(self) -> int:
        return self._voxels.nbytes

    @property
    def levels(self) -> Pixels:
        """The volume, (z, y, x), 0 in holes."""
        return self._voxels.astype(np.uint8)

    def voxels(self) -> tuple[Pixels, Floats]:
        return self.levels, self.grid.voxel_to_world

    def reslice(self, plane: Plane, settings: PlusSettings) -> View:
        return reslice.reslice(self.grid, self._voxels, plane)


def _grid(snapshot: Snapshot, settings: PlusSettings) -> tuple[Grid, Floats]:
    corners_mm = frame_corners_mm(snapshot, settings.clip_px)
    return Grid.around(corners_mm, settings.voxel_mm, on_lattice=settings.grid == "lattice"), corners_mm


def _in_fixed_point(image_to_voxel: Floats) -> Floats:
    """Frames whose pixel steps would lose their length or direction stay exact."""
    fits = np.linalg.norm(image_to_voxel[..., :2], axis=1).min(axis=1) > 2**-9
    return np.where(fits[:, None, None], np.round(image_to_voxel * 2**14) / 2**14, image_to_voxel)


def _needs_accumulation(settings: PlusSettings) -> bool:
    return any(filler.kind == "gaussian_accumulation" for filler in settings.hole_fillers)


def _bytes(grid: Grid, settings: PlusSettings) -> int:
    return (4 if _needs_accumulation(settings) else 2) * grid.size + SUMS_BYTES


def _pasted(settings: PlusSettings, segment: Segment) -> Mask:
    inside = clip_mask(segment.shape, settings.clip_px, settings.clip_fan)
    return inside & segment.mask if settings.clip_px is None and segment.mask is not None else inside
