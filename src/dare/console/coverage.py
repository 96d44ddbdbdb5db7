"""Where, and from which directions, the tissue at one depth under the skin has been seen."""

import numpy as np

from dare.arrays import Array, Floats, Pixels
from dare.console.crop import crop_of
from dare.console.skin_map import SkinMap
from dare.geometry import image_axes, to_world, with_normal
from dare.store.snapshot import Segment, Snapshot

DIRECTIONS = ("straight", "towards +x", "towards -x", "towards +z", "towards -z")
"""A cell's bits, lowest first: how the beam leant, in the map's axes there."""
STRAIGHT_WITHIN_DEG = 8.0
_FRAMES_AT_ONCE = 64


def coverage_at(snapshot: Snapshot, cells: SkinMap, depth_mm: float) -> Pixels:
    """(rows, columns): for the point `depth_mm` under each cell, one bit for each of `DIRECTIONS`."""
    points_mm = (cells.skin_mm + depth_mm * cells.inward).reshape(-1, 3)
    axes = cells.axes.reshape(-1, 3, 3)
    bits = np.zeros(len(points_mm), np.uint8)
    for segment, start, stop in snapshot.runs():
        for first in range(start, stop, _FRAMES_AT_ONCE):
            poses = snapshot.image_to_world[first : min(first + _FRAMES_AT_ONCE, stop)]
            seen, beams = _sightings(segment, poses, points_mm, cells.cell_mm / 2)
            np.bitwise_or.at(bits, seen, _direction_bits(np.einsum("ni,nij->nj", beams, axes[seen])))
    return bits.reshape(cells.skin_mm.shape[:2])


def _sightings(segment: Segment, poses: Floats, points_mm: Floats, reach_mm: float) -> tuple[Array, Floats]:
    """For each time that a picture passes within reach of a point: that point's index, and the beam there."""
    crop, probe, normals = crop_of(segment), segment.probe, image_axes(poses)[..., 2]
    corners_mm = to_world(poses, crop.corners_px)
    spread_mm = np.abs((corners_mm - corners_mm[0, 0]) @ normals[0]).max()
    nearby = np.flatnonzero(np.abs((points_mm - corners_mm[0, 0]) @ normals[0]) <= spread_mm + reach_mm)
    off_plane_mm = points_mm[nearby] @ normals.T - np.vecdot(corners_mm[:, 0], normals)
    point, frame = np.nonzero(np.abs(off_plane_mm) <= reach_mm)
    point = nearby[point]

    world_to_pixel = np.linalg.inv(with_normal(poses))[frame, :2]
    pixels = np.vecdot(world_to_pixel[..., :3], points_mm[point, None]) + world_to_pixel[..., 3]
    inside = crop.holds(pixels)
    point, frame, pixels = point[inside], frame[inside], pixels[inside]
    beams_px = (0, -1 if probe.upward else 1) if probe.apex_px is None else (pixels - probe.apex_px)[:, None]
    return point, np.vecdot(poses[frame, :3, :2], beams_px)


def _direction_bits(beams: Floats) -> Pixels:
    x, y, z = beams.T
    leaning = np.where(np.abs(x) >= np.abs(z), 1 + (x < 0), 3 + (z < 0))
    straight = np.hypot(x, z) <= y * np.tan(np.radians(STRAIGHT_WITHIN_DEG))
    bits: Pixels = (1 << np.where(straight, 0, leaning)).astype(np.uint8)
    return bits
