"""A grid of cells laid on the skin. It is wrapped round the cylinder that fits the skin best, so a limb unrolls."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from dare.arrays import Floats
from dare.console.crop import crop_of
from dare.console.patient import Patient, mean_pose
from dare.geometry import to_world
from dare.store.snapshot import Snapshot

_FINEST_CELL_MM = 1.5
_MOST_CELLS = 160
_FLAT_RADIUS_MM = 1e6
_X, _Y, _Z = np.eye(3)


@dataclass(frozen=True, eq=False)
class SkinMap:
    """Columns run along the patient's x, and rows along her z."""

    skin_mm: Floats
    """(rows, columns, 3): the middle of each cell, in the world."""
    axes: Floats
    """(rows, columns, 3, 3): as columns, the directions to the next column, into the body, and to the next row."""
    cell_mm: float

    @property
    def inward(self) -> Floats:
        return self.axes[..., 1]


@dataclass(frozen=True)
class _Cylinder:
    """In the patient's axes. A place on it is (x, depth, z) as it would be with the cylinder unrolled."""

    centre_mm: Floats
    radius_mm: float
    bending: Floats
    """The axis that curves round it: x or z."""

    @classmethod
    def fitted(cls, skin_mm: Floats, outward: Floats) -> "_Cylinder":
        """On a cylinder the normal changes with position by one over the radius. A hollow is taken as flat."""
        if len(skin_mm) == 0:
            return cls(_FLAT_RADIUS_MM * _Y, _FLAT_RADIUS_MM, _X)
        bending = _X if outward[:, 0].std() >= outward[:, 2].std() else _Z
        skin_mm, outward = skin_mm * (bending + _Y), outward * (bending + _Y)
        offsets_mm = skin_mm - skin_mm.mean(axis=0)
        curvature = np.sum(offsets_mm * outward) / max(np.sum(offsets_mm**2), 1e-9)
        radius_mm = 1 / max(curvature, 1 / _FLAT_RADIUS_MM)
        return cls(skin_mm.mean(axis=0) - radius_mm * outward.mean(axis=0), radius_mm, bending)

    @property
    def straight(self) -> Floats:
        straight: Floats = _X + _Z - self.bending
        return straight

    def unrolled(self, points_mm: Floats) -> Floats:
        offsets_mm = points_mm - self.centre_mm
        aside_mm, above_mm = offsets_mm @ self.bending, -offsets_mm @ _Y
        arc_mm = self.radius_mm * np.arctan2(aside_mm, above_mm)
        depth_mm = self.radius_mm - np.hypot(aside_mm, above_mm)
        places: Floats = arc_mm[..., None] * self.bending + depth_mm[..., None] * _Y + offsets_mm * self.straight
        return places

    def rolled(self, places_mm: Floats) -> tuple[Floats, Floats]:
        """The points, and the axes of the unrolled cylinder at each."""
        angle = (places_mm @ self.bending / self.radius_mm)[..., None]
        inward = np.cos(angle) * _Y - np.sin(angle) * self.bending
        onward = np.cos(angle) * self.bending + np.sin(angle) * _Y
        points_mm = self.centre_mm + (places_mm[..., 1:2] - self.radius_mm) * inward + places_mm * self.straight
        axes = onward[..., None] * self.bending + inward[..., None] * _Y + np.outer(self.straight, self.straight)
        return points_mm, axes


def skin_map(patient: Patient) -> SkinMap:
    """It reaches over all of the exam, whatever depth is looked at."""
    map_to_world = patient.to_world
    if len(patient.skin_mm):  # A hand leans, so the skin knows better which way is in.
        map_to_world = mean_pose(patient.skin_mm, patient.to_world[None, :3, 0], -patient.outward)
    rotation, origin_mm = map_to_world[:3, :3], map_to_world[:3, 3]
    skin_mm = (patient.skin_mm - origin_mm) @ rotation
    cylinder = _Cylinder.fitted(skin_mm, patient.outward @ rotation)

    sides_mm = cylinder.unrolled((_picture_sides_mm(patient.snapshot) - origin_mm) @ rotation)
    # What lies near the axis is under every part of the skin, so it says nothing about the map's size.
    shallow = sides_mm[:, 1] <= max(cylinder.radius_mm / 2, sides_mm[:, 1].min())
    low, high = sides_mm[shallow, ::2].min(axis=0), sides_mm[shallow, ::2].max(axis=0)
    cell_mm = max(_FINEST_CELL_MM, float((high - low).max()) / _MOST_CELLS)
    counts = np.maximum(np.ceil((high - low) / cell_mm), 2)
    x, z = np.meshgrid(
        *(middle + cell_mm * (np.arange(n) - (n - 1) / 2) for middle, n in zip((low + high) / 2, counts, strict=True))
    )
    places_mm = np.stack([x, np.zeros_like(x), z], axis=-1)
    if len(skin_mm):
        known_mm = cylinder.unrolled(skin_mm)
        places_mm[..., 1] = known_mm[KDTree(known_mm[:, ::2]).query(places_mm[..., ::2])[1], 1]
    points_mm, axes = cylinder.rolled(places_mm)
    return SkinMap(points_mm @ rotation.T + origin_mm, rotation @ axes, cell_mm)


def _picture_sides_mm(snapshot: Snapshot) -> Floats:
    """Points down both sides of every frame."""
    sides = []
    for segment, start, stop in snapshot.runs():
        top_left, bottom_left, top_right, bottom_right = crop_of(segment).corners_px
        pixels = np.linspace([top_left, top_right], [bottom_left, bottom_right], 5).reshape(-1, 2)
        sides.append(to_world(snapshot.image_to_world[start:stop], pixels).reshape(-1, 3))
    return np.concatenate(sides)
