"""Poses from any source, before they are matched to frames."""

from dataclasses import dataclass, field

import numpy as np

from dare.arrays import Array, Floats
from dare.errors import DareError
from dare.io.options import LENGTHS_MM
from dare.tracking.names import IMAGE_TO_WORLD, PROBE_TO_TRACKER
from dare.tracking.transforms import Link, Track
from dare.tracking.units import is_rigid


@dataclass(frozen=True, kw_only=True)
class Poses:
    name: str
    transforms: dict[Link, Track]
    """Of equal length, in mm."""
    named: bool = False
    """Whether the source names its coordinate frames, as PLUS does and a table does not."""
    as_matrices: bool = False
    timestamps_s: Floats | None = None
    own_clock: bool = False
    """Whether the times count from the first pose, and not on a clock shared with the frames."""
    stamps: Floats | None = None
    """The times as they were written, which may be the names of images."""
    files: list[str] | None = None
    frame_numbers: Floats | None = None
    unit_mm: float | None = 1.0
    """The unit that they were written in. None if nothing states it, and mm is assumed."""
    values: dict[str, Floats] = field(default_factory=dict)
    """What else each row holds, under the names of `Sweep.values`."""
    doubts: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(next(iter(self.transforms.values())))

    @property
    def is_matrix_list(self) -> bool:
        """Whether it names each image beside a matrix, as the tables that DARE writes do."""
        return self.as_matrices and self.files is not None


def square_matrices(values: Array, name: str) -> Floats:
    """(N, 4, 4) from 16 or 12 entries each."""
    if values.dtype.kind not in "uif" or values.shape[1:] not in ((4, 4), (3, 4), (16,), (12,)) or not len(values):
        raise DareError(
            f"The poses in {name} must be numbers of the shape (N, 4, 4), not {values.dtype} {values.shape}."
        )
    rows = values.reshape(len(values), -1, 4)
    matrices = np.tile(np.eye(4), (len(values), 1, 1))
    matrices[:, : rows.shape[1]] = rows
    # Only a matrix that was written by columns has its position in the last row and nothing in the last column.
    by_columns = not np.nan_to_num(matrices[:, :3, 3]).any() and np.nan_to_num(matrices[:, 3, :3]).any()
    return matrices.swapaxes(1, 2).copy() if by_columns else matrices


def tool_transforms(track: Track, unit_mm: float | None) -> dict[Link, Track]:
    """Name poses for what they are, in mm: a probe's if they are rigid, and the image's if they carry a pixel size."""
    matrices, unit_mm = track.matrices.copy(), unit_mm or 1.0
    with np.errstate(over="ignore", invalid="ignore"):
        matrices[:, :3, 3] *= unit_mm
        if is_rigid(matrices[track.valid]):
            flat = ~matrices[:, :3, 2].any(axis=1)
            matrices[flat, :3, 2] = np.cross(matrices[flat, :3, 0], matrices[flat, :3, 1])
            return {PROBE_TO_TRACKER: Track(matrices, track.status)}
        matrices[:, :3, :3] *= unit_mm
    return {IMAGE_TO_WORLD: Track(matrices, track.status)}


def poses_from_array(values: Array, name: str, length_unit: str | None, timestamps_s: Floats | None = None) -> Poses:
    unit_mm = LENGTHS_MM.get(length_unit or "")
    transforms = tool_transforms(Track.of(square_matrices(values, name)), unit_mm)
    if timestamps_s is not None and (timestamps_s.shape != (len(values),) or not np.isfinite(timestamps_s).all()):
        raise DareError(f"{name} must hold one finite time for each of its {len(values)} poses.")
    return Poses(name=name, transforms=transforms, timestamps_s=timestamps_s, unit_mm=unit_mm)


def without_placeholders(transforms: dict[Link, Track]) -> dict[Link, Track]:
    """Loggers write the identity for a lost tool, and Slicer then marks it OK. It lies far off the tool's path."""

    def cleared(track: Track) -> Track:
        identity = track.valid & (track.matrices == np.eye(4)).all(axis=(1, 2))
        positions = track.matrices[track.valid & ~identity, :3, 3]
        if not identity.any() or len(positions) < 2:
            return track
        step_mm = np.median(np.linalg.norm(np.diff(positions, axis=0), axis=1))
        far = np.linalg.norm(positions, axis=1).min() > max(20, 10 * step_mm)
        return track.without(identity & far, "MISSING")

    return {link: cleared(track) for link, track in transforms.items()}
