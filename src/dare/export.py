"""One grey level for each voxel, for programs that know no direction."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from dare import progress
from dare.arrays import Floats, Pixels
from dare.errors import DareError
from dare.geometry import MAX_SIDE_PX, checked_vector, image_axes, pixel_size_mm, unit
from dare.io.formats.volume_files import SWAP_RAS_AND_LPS, volume_writer
from dare.methods.plus.grid import Grid
from dare.methods.plus.model import PlusModel
from dare.methods.plus.tiles import frame_corners_mm
from dare.output import PathLike, new_file
from dare.store.snapshot import Snapshot
from dare.volume import Volume

_DEFAULT_VOXELS = 50e6
"""Unless told a size, voxels are as large as pixels, or larger if there would be more than this many."""


@dataclass(frozen=True)
class ScalarVolume:
    voxels: Pixels
    """(z, y, x), 0 where nothing is known."""
    voxel_to_world: Floats
    """Takes (x, y, z, 1) indexes to mm."""
    beam: Floats | None = None
    """The direction that it is seen from, if the method knows direction."""

    def save(self, path: PathLike, *, lps: bool = False, overwrite: bool = False) -> None:
        """Write .nrrd, .mha or .nii.gz. The world is taken to be RAS, as 3D Slicer takes it, unless `lps`."""
        write = volume_writer(Path(path))
        with new_file(path, overwrite=overwrite) as draft:
            write(draft, self.voxels, SWAP_RAS_AND_LPS @ self.voxel_to_world if lps else self.voxel_to_world)


def scalar_volume(
    volume: Volume, *, voxel_mm: float | None = None, frame: int | None = None, beam: ArrayLike | None = None
) -> ScalarVolume:
    """Method `plus` gives its own voxels. Others give a stack of previews, each turned as a probe would be.

    That probe is turned as it was in `frame`, or has its beam along `beam`; by default, as in the most typical frame.
    """
    snapshot = volume.snapshot
    if len(snapshot) == 0:
        raise DareError("The exam has no frame to export.")
    if isinstance(volume.model, PlusModel):
        if voxel_mm is not None or frame is not None or beam is not None:
            raise DareError("Method plus has its own voxels, and looks the same from every direction.")
        return ScalarVolume(volume.model.levels, volume.model.grid.voxel_to_world)

    stack_to_world, seen_along = _viewpoint(snapshot, frame, beam)
    corners_mm = frame_corners_mm(snapshot)
    grid = _stack(snapshot, corners_mm @ stack_to_world[:3, :3], voxel_mm)
    voxel_to_world = stack_to_world @ grid.voxel_to_world
    # The layers are not where a probe was held, so tissue is not moved to follow one.
    options = {"follow_tissue": False} if "follow_tissue" in volume.settings.PER_RESLICE else {}
    voxels = np.empty(grid.counts[::-1], np.uint8)
    for index in progress.track(range(len(voxels)), "Reslicing", len(voxels)):
        plane = voxel_to_world.copy()
        plane[:, 3] += index * plane[:, 2]
        voxels[index] = volume.reslice(plane, voxels[index].shape, **options).image
    return ScalarVolume(voxels, voxel_to_world, seen_along)


def _viewpoint(snapshot: Snapshot, frame: int | None, beam: ArrayLike | None) -> tuple[Floats, Floats]:
    """The rotation from the stack's axes to the world's, and the beam."""
    from scipy.spatial.transform import Rotation

    axes = image_axes(snapshot.image_to_world)
    upward = np.array([segment.probe.upward for segment in snapshot.segments])[snapshot.segment_of]
    beams = axes[:, :, 1] * np.where(upward, -1, 1)[:, None]
    if frame is not None and not 0 <= frame < len(snapshot):
        raise DareError(f"There is no frame {frame}: they are numbered 0 to {len(snapshot) - 1}.")
    if beam is None:
        frame = int(np.argmax(beams @ beams.mean(axis=0))) if frame is None else frame
        wanted = beams[frame]
    else:
        wanted = checked_vector(beam, "beam")
        if not 0 < wanted @ wanted < np.inf:
            raise DareError(f"The beam must be a direction, three numbers that are not all 0, not {beam}.")
        frame = int(np.argmax(beams @ wanted)) if frame is None else frame
    rotation = np.eye(4)
    rotation[:3, :3] = Rotation.align_vectors(unit(wanted), beams[frame])[0].as_matrix() @ axes[frame]
    return rotation, unit(wanted)


def _stack(snapshot: Snapshot, corners_mm: Floats, voxel_mm: float | None) -> Grid:
    if voxel_mm is None:
        extent_mm, pixel_mm = np.ptp(corners_mm, axis=(0, 1)), pixel_size_mm(snapshot.image_to_world).min()
        least_mm = max(pixel_mm, (extent_mm.prod() / _DEFAULT_VOXELS) ** (1 / 3), 2 * extent_mm.max() / MAX_SIDE_PX)
        voxel_mm = float(f"{least_mm:.2g}")
    elif not (math.isfinite(voxel_mm) and 0.001 <= voxel_mm <= 100):
        raise DareError(f"voxel_mm must be a number from 0.001 to 100, not {voxel_mm}.")
    grid = Grid.around(corners_mm, voxel_mm, on_lattice=False)
    grid.require_room(2 * grid.size, corners_mm)
    return grid
