"""The skin of one snapshot, as users and volumes ask for it."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from dare.arrays import Floats
from dare.errors import DareError
from dare.geometry import MAX_COORDINATE_MM, as_floats, checked_probe_pose
from dare.output import PathLike, new_file
from dare.probe import Plane
from dare.skin.contact import HEIGHT, Contact, Firmness, ramp, touching
from dare.skin.face import MIDDLE, Face, face_in_world
from dare.skin.field import SkinField
from dare.skin.mesh import Mesh, mesh_encoder, mesh_of
from dare.skin.placement import Placement
from dare.skin.survey import SAMPLE_STEP_MM, Survey
from dare.skin.tree import boxes_around, distances_mm, morton_order
from dare.store.snapshot import Snapshot

_LIFT_MM = (4.5, 8.0)
_DEPTH_MM = (10.0, 16.0)
_FROM_RECORDED_MM = (2 * SAMPLE_STEP_MM, 6.0)
"""Each: where doubt begins, and where it is whole."""
_LEAST_PLAUSIBILITY = 0.2
_NO_FACE = Face(np.eye(2, 3), 0.0, 0.0, 0.0, 1.0)
"""A point, for an exam that has no frame yet."""


class Skin:
    """The patient's skin at rest. It never changes, so any thread may ask it; a growing exam gets a new one.

    `earlier` is the skin of a snapshot that this one extends, and saves work.
    """

    def __init__(self, snapshot: Snapshot, firmness: Firmness | None = None, earlier: "Skin | None" = None) -> None:
        self.firmness = firmness or Firmness()
        self._survey: Survey = (earlier._survey if earlier else Survey()).continued(snapshot)
        self._field: SkinField
        if earlier and earlier._survey.sampled is self._survey.sampled and earlier.firmness == self.firmness:
            self._field = earlier._field
        else:
            self._field = self._survey.presses.resting(self._survey.patches)
            if self.firmness.stiffness_n_mm is not None:
                self._field.stiffness_n_mm.fill(self.firmness.stiffness_n_mm)

    @property
    def found(self) -> bool:
        """Whether any frame showed skin. None does in a water bath."""
        return len(self._field.centres_mm) > 0

    @property
    def fitted_to_force(self) -> bool:
        return len(self._survey.presses.fits) > 0

    def same_as(self, other: "Skin | None") -> bool:
        """Whether no frame between the two changed the surface."""
        return other is not None and other._field is self._field

    def contact(self, probe_to_world: ArrayLike) -> Contact:
        """What the face of the exam's newest probe meets at a rigid pose."""
        face_mm = face_in_world(self._face.points_mm, checked_probe_pose(probe_to_world), 0.0, 0.0, 1.0)
        return self._field.contact(face_mm, float(self.firmness.max_force_n))

    def placement(self, plane: Plane) -> Placement:
        if plane.probe is None or not self.found:
            return Placement()
        flip = self._face.forward * (-1.0 if plane.probe.upward else 1.0)
        face_mm = face_in_world(self._face.points_mm, plane.image_to_world, *plane.probe.face_px, flip)
        samples = self._field.sample(face_mm)
        lift_mm = float(samples["value"][MIDDLE, HEIGHT])
        doubt = ramp(lift_mm, *_LIFT_MM) + ramp(-lift_mm, *_DEPTH_MM)
        if doubt > 0:  # A probe can be wherever one was, as on a thick pad of gel.
            from_recorded_mm = distances_mm(*self._recorded, face_mm, _FROM_RECORDED_MM[1])[MIDDLE]
            doubt *= ramp(float(from_recorded_mm), *_FROM_RECORDED_MM)
        return Placement(touching(samples), max(lift_mm, 0.0), 1 - (1 - _LEAST_PLAUSIBILITY) * doubt)

    def placements(self, planes: Sequence[Plane]) -> Placement:
        return Placement(*np.array([self.placement(plane) for plane in planes]).T)

    def nearest(self, points_mm: ArrayLike) -> tuple[Floats, Floats, Floats]:
        """For (N, 3) points: the nearest points of the skin, its outward normals there, and how well it is known."""
        points = _checked_points(points_mm)
        samples = self._field.sample(points)
        return points - samples["value"][:, HEIGHT, None] * samples["normal"], samples["normal"], samples["known"]

    def heights(self, points_mm: ArrayLike) -> tuple[Floats, Floats]:
        """For (N, 3) points: their height in mm above the skin, and how well it is known there."""
        samples = self._field.sample(_checked_points(points_mm))
        return samples["value"][:, HEIGHT], samples["known"]

    def mesh(self) -> Mesh:
        """The known part, as some thousands of triangles."""
        return mesh_of(self._field)

    def save(self, path: PathLike, *, lps: bool = False, overwrite: bool = False) -> Mesh:
        """Write the mesh as .stl or .ply. The header calls the world RAS, as 3D Slicer takes poses, unless `lps`."""
        encode, mesh = mesh_encoder(Path(path)), self.mesh()
        if len(mesh.triangles) == 0:
            raise DareError("No frame of this exam shows skin, so there is no surface to write.")
        with new_file(path, overwrite=overwrite) as draft:
            draft.write_bytes(encode(mesh, "LPS" if lps else "RAS"))
        return mesh

    @property
    def _face(self) -> Face:
        return self._survey.finder.face if self._survey.finder else _NO_FACE

    @cached_property
    def _recorded(self) -> tuple[Floats, Floats]:
        middles_mm = self._survey.middles_mm[morton_order(self._survey.middles_mm)]
        return middles_mm, boxes_around(middles_mm)


def _checked_points(points_mm: ArrayLike) -> Floats:
    points = as_floats(points_mm, "points_mm")
    if points.ndim != 2 or points.shape[1] != 3 or not (np.abs(points) < 2 * MAX_COORDINATE_MM).all():
        raise DareError(f"points_mm must be finite and have the shape (N, 3), not {points.shape}.")
    return points
