"""One grey level for each voxel, for programs that know no direction."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from dare import progress
from dare.arrays import Array, Floats, Mask, Pixels
from dare.errors import DareError
from dare.geometry import MAX_SIDE_PX, checked_vector, image_axes, pixel_size_mm, unit
from dare.io.formats.volume_files import SWAP_RAS_AND_LPS, volume_writer
from dare.methods.plus.grid import Grid
from dare.methods.plus.tiles import frame_corners_mm
from dare.output import PathLike, new_file
from dare.skin.surface import Skin
from dare.store.snapshot import Snapshot
from dare.view import View
from dare.volume import Volume

_DEFAULT_VOXELS = 50e6
"""Unless told a size, voxels are as large as pixels, or larger if there would be more than this many."""
_SKIN_STEP_MM = 2.0
_SKIN_MARGIN_MM = 0.5
"""What lies within this above the skin is kept, as the skin is known no better."""
_LEAST_KNOWN, _WELL_KNOWN = 0.1, 0.999
_SAME_DIRECTION_DEG = 10.0


@dataclass(frozen=True)
class ScalarVolume:
    voxels: Pixels
    """(z, y, x), 0 where nothing is known."""
    voxel_to_world: Floats
    """Takes (x, y, z, 1) indexes to mm."""
    beam: Floats | None = None
    """The direction that it is seen from, if the method knows direction."""
    confidence: Pixels | None = None
    """0 to 255 for each voxel, 0 where nothing is known. Kept only if it was asked for."""

    def save(self, path: PathLike, *, lps: bool = False, overwrite: bool = False) -> None:
        """Write .nrrd, .mha or .nii.gz. The world is taken to be RAS, as 3D Slicer takes it, unless `lps`."""
        write = volume_writer(Path(path))
        with new_file(path, overwrite=overwrite) as draft:
            write(draft, self.voxels, SWAP_RAS_AND_LPS @ self.voxel_to_world if lps else self.voxel_to_world)

    def confidence_volume(self) -> "ScalarVolume":
        if self.confidence is None:
            raise DareError("This volume was made without its confidence. Pass confidence=True to scalar_volume.")
        return ScalarVolume(self.confidence, self.voxel_to_world, self.beam)

    def coverage_volume(self) -> "ScalarVolume":
        """1 where any data stands behind a voxel, and 0 elsewhere."""
        return ScalarVolume(np.minimum(self.confidence_volume().voxels, 1), self.voxel_to_world, self.beam)


def scalar_volume(
    volume: Volume,
    *,
    voxel_mm: float | None = None,
    frame: int | None = None,
    beam: ArrayLike | None = None,
    confidence: bool = False,
) -> ScalarVolume:
    """A method that has voxels gives them. Others give a stack of cuts up to the skin, turned as a probe would be.

    That probe is turned as it was in `frame`, or has its beam along `beam`; by default, as in the most typical frame.
    """
    snapshot = volume.snapshot
    if len(snapshot) == 0:
        raise DareError("The exam has no frame to export.")
    if volume.model.HAS_VOXELS:
        if voxel_mm is not None or frame is not None or beam is not None:
            raise DareError(f"Method {volume.method} has its own voxels, and looks the same from every direction.")
        voxels, voxel_to_world = volume.model.voxels()
        cuts = _cuts(volume, voxel_to_world, voxels.shape)
        levels = np.array([cut.confidence_levels for cut in cuts]) if confidence else None
        return ScalarVolume(voxels, voxel_to_world, confidence=levels)

    stack_to_world, seen_along = _viewpoint(snapshot, frame, beam)
    corners_mm = frame_corners_mm(snapshot) @ stack_to_world[:3, :3]
    grid = _stack(snapshot, corners_mm, voxel_mm)
    grid.require_room((4 if confidence else 2) * grid.size, corners_mm)
    voxel_to_world, shape = stack_to_world @ grid.voxel_to_world, tuple(grid.counts[::-1].tolist())
    voxels, levels = np.empty(shape, np.uint8), np.empty(shape, np.uint8) if confidence else None
    # Passes dent the skin in their own ways, and those that look this way are the ones that show.
    angles_deg = np.degrees(np.arccos(np.clip(_beams(snapshot) @ seen_along, -1, 1)))
    dented = Skin(snapshot.select(angles_deg <= angles_deg.min() + _SAME_DIRECTION_DEG))
    under_skin = _under_skin(volume.skin, dented, voxel_to_world, shape)
    for index, cut in enumerate(_cuts(volume, voxel_to_world, shape)):
        cut.hide_outside(next(under_skin))
        voxels[index] = cut.image
        if levels is not None:
            levels[index] = cut.confidence_levels
    return ScalarVolume(voxels, voxel_to_world, seen_along, levels)


def _cuts(volume: Volume, voxel_to_world: Floats, shape: tuple[int, ...]) -> Iterator[View]:
    """Each layer as a plain cut. A recorded shape would be a probe's view, so it is made with rows to spare."""
    recorded = {segment.shape for segment in volume.snapshot.segments}
    rows = next(rows for rows in count(shape[1]) if (rows, shape[2]) not in recorded)
    for index in progress.track(range(shape[0]), "Reslicing", shape[0]):
        image_to_world = voxel_to_world.copy()
        image_to_world[:, 3] += index * image_to_world[:, 2]
        cut = volume.reslice(image_to_world, (rows, shape[2]))
        yield View(cut.image[: shape[1]], cut.confidence[: shape[1]])


def _under_skin(resting: Skin, dented: Skin, voxel_to_world: Floats, shape: tuple[int, ...]) -> Iterator[Mask]:
    """For each layer, the voxels not known to lie above the skin: the dented one, and beside that the resting one.

    A skin is smooth, so it is asked about few voxels.
    """
    from scipy.ndimage import affine_transform

    stride = math.ceil(_SKIN_STEP_MM / np.linalg.norm(voxel_to_world[:3, 0]))
    rows, columns = (stride * np.arange(side // stride + 2) for side in shape[1:])

    @lru_cache(2)
    def above_mm(layer: int) -> Array:
        voxels = np.stack(np.broadcast_arrays(columns, rows[:, None], layer, 1), axis=-1)
        points_mm = voxels.reshape(-1, 4) @ voxel_to_world[:3].T
        (heights_mm, known), (dented_mm, in_dent) = resting.heights(points_mm), dented.heights(points_mm)
        heights_mm = np.where(in_dent > _WELL_KNOWN, dented_mm, heights_mm)
        coarse = np.where(known > _LEAST_KNOWN, heights_mm - _SKIN_MARGIN_MM, -_SKIN_STEP_MM).reshape(len(rows), -1)
        fine: Array = affine_transform(coarse, [1 / stride] * 2, output_shape=shape[1:], output=np.float32, order=1)
        return fine

    for index in range(shape[0]):
        past = index % stride
        yield above_mm(index - past) * (stride - past) + above_mm(index - past + stride) * past <= 0


def _beams(snapshot: Snapshot) -> Floats:
    upward = np.array([segment.probe.upward for segment in snapshot.segments])[snapshot.segment_of]
    beams: Floats = image_axes(snapshot.image_to_world)[:, :, 1] * np.where(upward, -1, 1)[:, None]
    return beams


def _viewpoint(snapshot: Snapshot, frame: int | None, beam: ArrayLike | None) -> tuple[Floats, Floats]:
    """The rotation from the stack's axes to the world's, and the beam."""
    from scipy.spatial.transform import Rotation

    axes, beams = image_axes(snapshot.image_to_world), _beams(snapshot)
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
    return Grid.around(corners_mm, voxel_mm, on_lattice=False)
