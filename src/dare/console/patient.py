"""The patient as the 3D view and the coverage map know her: which way she lies, and her skin."""

from dataclasses import dataclass, field, replace

import numpy as np

from dare.arrays import Array, Floats
from dare.geometry import image_axes, to_world, unit
from dare.skin.surface import Skin
from dare.store.snapshot import Snapshot


@dataclass(frozen=True, kw_only=True, eq=False)
class Patient:
    snapshot: Snapshot
    to_world: Floats
    """The probe's mean pose: x across the probe, y into the body, z along the sweep."""
    skin: Skin | None = None
    skin_mm: Floats = field(default_factory=lambda: np.zeros((0, 3)))
    """(N, 3) points of the resting skin, where it is known."""
    outward: Floats = field(default_factory=lambda: np.zeros((0, 3)))
    """(N, 3): the skin's normal at each."""
    triangles: Array = field(default_factory=lambda: np.zeros((0, 3), np.int32))


def patient_of(snapshot: Snapshot, skin: Skin | None, earlier: Patient | None = None) -> Patient:
    """An `earlier` one saves meshing a skin that has not changed."""
    patient = Patient(snapshot=snapshot, to_world=mean_probe_to_world(snapshot), skin=skin)
    if skin is None or not skin.found:
        return patient
    if earlier and skin.same_as(earlier.skin):
        return replace(patient, skin_mm=earlier.skin_mm, outward=earlier.outward, triangles=earlier.triangles)
    skin_mm, triangles = skin.mesh()
    return replace(patient, skin_mm=skin_mm, outward=skin.nearest(skin_mm)[1], triangles=triangles)


def mean_probe_to_world(snapshot: Snapshot) -> Floats:
    faces, axes = [], []
    for segment, start, stop in snapshot.runs():
        poses = snapshot.image_to_world[start:stop]
        faces.append(to_world(poses, [segment.probe.face_px])[:, 0])
        axes.append(image_axes(poses) * ((1, -1, -1) if segment.probe.upward else 1))
    across, beams, _ = np.concatenate(axes).transpose(2, 0, 1)
    return mean_pose(np.concatenate(faces), across, beams)


def mean_pose(points: Floats, across: Floats, inward: Floats) -> Floats:
    """A rigid frame amid the points, with y along the mean of `inward` and x most nearly along all of `across`."""
    # A probe that went right round a limb has no mean beam, and one turned end for end no mean x.
    y = unit(inward.mean(axis=0)) if np.linalg.norm(inward.mean(axis=0)) > 0.2 else inward[0]
    across = across - np.outer(across @ y, y)
    x = np.linalg.eigh(across.T @ across)[1][:, -1]
    x *= np.copysign(1, x @ across[0])
    frame = np.eye(4)
    frame[:3] = np.column_stack([x, y, np.cross(x, y), points.mean(axis=0)])
    return frame
