"""Where, and from which directions, the tissue at one depth has been seen."""

from dataclasses import dataclass

import numpy as np

from dare.arrays import Floats, Pixels
from dare.console.picture import picture_of
from dare.geometry import image_axes, pixel_size_mm, to_world, unit
from dare.store.snapshot import Segment, Snapshot

DIRECTIONS = ("straight", "towards +x", "towards -x", "towards +z", "towards -z")
"""A cell's bits, lowest first: how the beam leant, in the patient's axes."""
STRAIGHT_WITHIN_DEG = 8.0
_FINEST_CELL_MM = 1.5
_MOST_CELLS = 160
_FRAMES_AT_ONCE = 2048


@dataclass(frozen=True)
class Coverage:
    cells: Pixels
    """(z, x): one bit for each of `DIRECTIONS`."""
    corner_mm: tuple[float, float]
    """The (x, z) at which the first cell starts."""
    cell_mm: float


def patient_to_world(snapshot: Snapshot) -> Floats:
    """A rigid frame on the skin, from the probe's mean pose: x across the probe, y into the body, z along the sweep."""
    faces, axes = [], []
    for segment, start, stop in snapshot.runs():
        poses = snapshot.image_to_world[start:stop]
        faces.append(to_world(poses, [segment.probe.face_px])[:, 0])
        axes.append(image_axes(poses) * ((1, -1, -1) if segment.probe.upward else 1))
    across, beams, _ = np.concatenate(axes).transpose(2, 0, 1)
    # A probe that went right round a limb has no mean beam, and one turned end for end no mean x.
    y = unit(beams.mean(axis=0)) if np.linalg.norm(beams.mean(axis=0)) > 0.2 else beams[0]
    across = across - np.outer(across @ y, y)
    x = np.linalg.eigh(across.T @ across)[1][:, -1]
    x *= np.copysign(1, x @ across[0])
    frame = np.eye(4)
    frame[:3] = np.column_stack([x, y, np.cross(x, y), np.concatenate(faces).mean(axis=0)])
    return frame


def coverage_at(snapshot: Snapshot, patient: Floats, depth_mm: float) -> Coverage:
    """The map of the level `depth_mm` under the skin. Its extent is the whole exam's, whatever the depth."""
    poses = np.linalg.inv(patient) @ snapshot.image_to_world
    runs = list(snapshot.runs())
    outlines = [to_world(poses[start:stop], _corners_px(segment))[..., ::2] for segment, start, stop in runs]
    low = np.min([points.min(axis=(0, 1)) for points in outlines], axis=0)
    high = np.max([points.max(axis=(0, 1)) for points in outlines], axis=0)
    cell_mm = max(_FINEST_CELL_MM, float((high - low).max()) / _MOST_CELLS)
    cells = np.zeros(((high - low) // cell_mm).astype(int)[::-1] + 1, np.uint8)
    for segment, start, stop in runs:
        for first in range(start, stop, _FRAMES_AT_ONCE):
            points, beams = _crossings(segment, poses[first : min(first + _FRAMES_AT_ONCE, stop)], depth_mm, cell_mm)
            x, z = ((points[:, ::2] - low) / cell_mm).astype(int).T
            np.bitwise_or.at(cells, (z.clip(0, len(cells) - 1), x.clip(0, cells.shape[1] - 1)), _direction_bits(beams))
    return Coverage(cells, (float(low[0]), float(low[1])), cell_mm)


def _corners_px(segment: Segment) -> list[tuple[int, int]]:
    picture = picture_of(segment)
    return [(picture.left + i * picture.shape[1], picture.top + j * picture.shape[0]) for i in (0, 1) for j in (0, 1)]


def _crossings(segment: Segment, poses: Floats, depth_mm: float, cell_mm: float) -> tuple[Floats, Floats]:
    """Points along the line where each frame meets the level, and the beam at each."""
    picture = picture_of(segment)
    rows, columns = picture.shape
    count = int(2 * columns * pixel_size_mm(poses)[:, 0].max() / cell_mm) + 2
    column = np.linspace(0, columns - 1, count)
    across, down, origin = poses[:, :3, 0], poses[:, :3, 1], to_world(poses, [(picture.left, picture.top)])[:, 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        row = (depth_mm - origin[:, 1:2] - across[:, 1:2] * column) / down[:, 1:2]
    frame, sample = np.nonzero((row >= 0) & (row <= rows - 1))
    row, column = row[frame, sample], column[sample]
    seen = picture.inside[row.round().astype(int), column.round().astype(int)] > 0
    frame, row, column = frame[seen], row[seen, None], column[seen, None]
    points = origin[frame] + across[frame] * column + down[frame] * row
    if segment.probe.apex_px is None:
        return points, -down[frame] if segment.probe.upward else down[frame]
    return points, points - to_world(poses, [segment.probe.apex_px])[frame, 0]


def _direction_bits(beams: Floats) -> Pixels:
    x, y, z = beams.T
    leaning = np.where(np.abs(x) >= np.abs(z), 1 + (x < 0), 3 + (z < 0))
    straight = np.hypot(x, z) <= y * np.tan(np.radians(STRAIGHT_WITHIN_DEG))
    bits: Pixels = (1 << np.where(straight, 0, leaning)).astype(np.uint8)
    return bits
