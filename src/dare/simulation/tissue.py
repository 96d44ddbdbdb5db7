"""How tissue gives way to the probe, and how hard it pushes back.

In gelatin the face is a rigid punch on an elastic layer that is stuck to the floor. Under a punch of radius a,
displacement fades with depth d as atan(a / d), which is shifted here to vanish at the floor.

In a body the skin takes the shape of the face wherever that would be inside it. Each point below moves by a share of
that: its distance to the nearest bone, over the sum of that distance and its depth. So strain is even from skin to
bone, and tissue bulges down between ribs.

In both, pressure sets the displacement along the probe and friction the one across it: the skin sticks to the face
until it is `drag_mm` from rest, then slips.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from dare.arrays import Floats
from dare.simulation.body import Body
from dare.simulation.echoes import MOST_STRAIN, WARP_COLUMN_MM, WARP_STEP_MM, WARP_TOP_MM
from dare.simulation.limits import require_within
from dare.simulation.subject import RADIUS_MM, Subject
from dare.simulation.transducer import Transducer

_SUPPORT_MM = 40.0
"""With no bone above it, tissue this deep stays in place."""
_SHOULDER_MM = 6.0
"""Beside the face, the dent fades over this distance."""


class Warps(NamedTuple):
    """The tables that take a point from rest to where the probe holds it, and back. See `echoes`."""

    displace: Floats
    to_rest: Floats


@dataclass(frozen=True, kw_only=True)
class Tissue:
    """Rigid by default: the probe passes through the skin and moves nothing."""

    pressure: bool = False
    """Whether the probe pushes the surface down to its face."""
    drag_mm: float = 0.0
    """How far the surface follows the probe before it slips."""
    contact_mm: float = 10.0
    """The punch's radius: the larger, the deeper gelatin moves and the harder tissue pushes back."""
    modulus_kpa: float = 20.0
    """Young's modulus."""

    def __post_init__(self) -> None:
        require_within(0, 5, drag_mm=self.drag_mm)
        require_within(3, 100, contact_mm=self.contact_mm)
        require_within(0.1, 1000, modulus_kpa=self.modulus_kpa)

    def force_n(self, subject: Subject, transducer: Transducer, probe_to_world: Floats) -> Floats:
        """(N, 3): the force on a probe at (N, 4, 4) poses, in the world. It is the same whether `pressure` is drawn.

        A punch on incompressible tissue meets 8/3 E a for each mm. A layer over something rigid is stiffer the thinner
        it is, and stiffens as it is squeezed.
        """
        face_mm = transducer.beams[:, :2] @ probe_to_world[:, :3, :2].mT + probe_to_world[:, None, :3, 3]
        deepest_mm = face_mm[np.arange(len(face_mm)), subject.depth_inside_mm(face_mm).argmax(axis=1)]
        depth_mm, outward = np.maximum(subject.depth_inside_mm(deepest_mm), 0), subject.skin_normal(deepest_mm)
        thickness_mm = np.maximum(_to_rigid_mm(subject, deepest_mm + depth_mm[:, None] * outward), 1.0)
        n_per_mm = 8 / 3 * self.modulus_kpa / 1000 * self.contact_mm * (1 + self.contact_mm / thickness_mm)
        strain = np.minimum(depth_mm / thickness_mm, MOST_STRAIN)
        force: Floats = (n_per_mm * depth_mm / (1 - strain))[:, None] * outward
        return force

    def dragged_mm(self, probe_to_world: Floats, touching: list[bool]) -> Floats:
        """(N, 3): the world displacement of the surface along a path of rigid probe poses, starting from rest."""
        dragged = np.zeros((len(probe_to_world), 3))
        if self.drag_mm == 0:
            return dragged
        for index, step in enumerate(np.diff(probe_to_world[:, :3, 3], axis=0), 1):
            if touching[index - 1] and touching[index]:
                beam, pulled = probe_to_world[index, :3, 1], dragged[index - 1] + step
                pulled -= (pulled @ beam) * beam
                dragged[index] = pulled * self.drag_mm / max(float(np.linalg.norm(pulled)), self.drag_mm)
        return dragged

    def warps(self, subject: Subject, transducer: Transducer, probe_to_world: Floats, dragged_mm: Floats) -> Warps:
        """How tissue lies under a probe that has dragged the skin by `dragged_mm`, in the world."""
        if not (self.pressure or self.drag_mm):
            return Warps(np.zeros((1, 2, 3)), np.zeros((1, 2, 3)))
        if isinstance(subject, Body):
            pushed_mm, follows = self._flattened(subject, transducer, probe_to_world)
        else:
            pushed_mm, follows = self._punched(float(subject.depth_inside_mm(probe_to_world[:3, 3])))
        sideways_mm = dragged_mm @ probe_to_world[:3, :3]
        displace = np.stack([follows * sideways_mm[0], follows * pushed_mm, follows * sideways_mm[2]], axis=-1)
        rows_mm = WARP_TOP_MM + WARP_STEP_MM * np.arange(follows.shape[1])
        to_rest = np.zeros_like(displace)
        for column, moved in enumerate(displace):
            for axis in np.flatnonzero(moved.any(axis=0)):
                to_rest[column, :, axis] = -np.interp(rows_mm, rows_mm + moved[:, 1], moved[:, axis])
        return Warps(displace, to_rest)

    def _punched(self, depth_inside_mm: float) -> tuple[Floats, Floats]:
        """For one column of gelatin: how far its surface is pushed, and the share of that left at each row."""
        # The limit keeps layers from crossing.
        pushed_mm = min(max(depth_inside_mm, 0.0), self.contact_mm / 2, RADIUS_MM / 3) if self.pressure else 0.0
        depths_mm = np.clip(np.arange(WARP_TOP_MM, RADIUS_MM + 1, WARP_STEP_MM) + pushed_mm, 0, RADIUS_MM)
        floor = np.arctan2(self.contact_mm, RADIUS_MM)
        return np.array([[pushed_mm]]), (np.arctan2(self.contact_mm, depths_mm[None]) - floor) / (np.pi / 2 - floor)

    def _flattened(self, body: Body, transducer: Transducer, probe_to_world: Floats) -> tuple[Floats, Floats]:
        """For each column and row of a body: how far the skin above is pushed, and the share of that left there."""
        face_x, face_y = transducer.beams[:, :2].T
        reach = int(min(transducer.extent_mm(_SUPPORT_MM)[0], face_x[-1] + 4 * _SHOULDER_MM) / WARP_COLUMN_MM) + 2
        x, y = WARP_COLUMN_MM * np.arange(-reach, reach + 1), np.arange(WARP_TOP_MM, _SUPPORT_MM + 12, WARP_STEP_MM)
        points_mm = np.stack(np.broadcast_arrays(x[:, None], y), axis=-1) @ probe_to_world[:3, :2].T
        points_mm += probe_to_world[:3, 3]
        depth_mm = body.depth_inside_mm(points_mm)
        to_rigid_mm = np.maximum(_to_rigid_mm(body, points_mm), 0)
        thickness_mm = to_rigid_mm + np.maximum(depth_mm, 0) + 1e-9
        follows = to_rigid_mm / thickness_mm

        skin_y = [np.interp(0, column, y) for column in np.maximum.accumulate(depth_mm, axis=1)]
        under_face_mm = np.maximum(face_y - np.interp(face_x, x, skin_y), 0) * self.pressure
        dent_mm = np.interp(x, face_x, under_face_mm) * np.exp(-np.maximum(np.abs(x) - face_x[-1], 0) / _SHOULDER_MM)
        dent_mm = np.minimum(dent_mm, MOST_STRAIN * thickness_mm.min(axis=1))
        # With depth the load spreads sideways, so the dent's outline fades.
        spread_mm = gaussian_filter1d(dent_mm, _SHOULDER_MM / WARP_COLUMN_MM)
        spread = np.clip(depth_mm / _SUPPORT_MM * 2, 0, 1)
        return dent_mm[:, None] + spread * (spread_mm - dent_mm)[:, None], follows


def _to_rigid_mm(subject: Subject, points_mm: Floats) -> Floats:
    """The distance from (..., 3) points to the nearest thing that stays in place."""
    distances = [solid.distance_mm(points_mm) for solid in subject.solids() if solid.medium.rigid]
    nearest: Floats = np.min([_SUPPORT_MM - subject.depth_inside_mm(points_mm), *distances], axis=0)
    return nearest
