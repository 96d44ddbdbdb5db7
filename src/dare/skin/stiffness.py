"""Stiffness and the resting skin, from the force that was recorded.

Around each patch, the depth of the recorded faces under the skin that the pictures gave is fitted as a smooth shape
plus compliance times force. The shape is then where the skin rests. Where the force hardly varied, the compliance is
that of the whole exam.
"""

from dataclasses import dataclass, field

import numpy as np

from dare.arrays import Array, Floats
from dare.skin.contact import HEIGHT, press
from dare.skin.face import CONTACT_POINTS, MIDDLE
from dare.skin.field import SkinField
from dare.skin.patches import CHANGE_REACH_MM, Patches
from dare.skin.regression import REACH_MM, SHAPE_TERMS, axes_about, moments
from dare.skin.tree import morton_order, near

DEFAULT_STIFFNESS_N_MM = 0.5
_STIFFNESS_RANGE_N_MM = (0.05, 20.0)
_BEARING_MM, _CLEAR_MM = 0.5, 4.0
"""Points of a face that are within the first of its deepest carry most of its force, and beyond the second none."""
_BLEND_REACH_MM = 25.0
"""A patch that is further from a face on the skin has no part in its depth."""
_NOISE_MM = 0.2
_ANY_SHAPE = np.array([30.0, 1.0, 1.0, 0.1, 0.1, 0.1])
_CORRECTION = np.array([3.0, 0.1, 0.1, 0.01, 0.01, 0.01])
"""How large each shape term may be expected to be: of a skin, and of its difference from what the pictures gave."""
_LOCAL_SPREAD = 0.25
"""How much compliance may be expected to differ from place to place, as a share."""

_PRESS = np.dtype(
    [
        ("face_mm", float, (CONTACT_POINTS, 3)),
        ("force_n", float),
        # Against the pictured skin: the face's depth, how much each point bears, and each moved to that depth.
        ("depth_mm", float),
        ("bears", float, CONTACT_POINTS),
        ("sunk_mm", float, (CONTACT_POINTS, 3)),
    ]
)
_FIT = np.dtype(
    [
        # With the shape fitted out: the sums of force times force, and of force times depth.
        ("force_force", float),
        ("force_depth", float),
        # What the shape alone makes of force and of depth, at the patch, with its two slopes.
        ("force_shape", float, 3),
        ("depth_shape", float, 3),
    ]
)


@dataclass(frozen=True)
class Presses:
    """The frames that carry force, and a fit for each patch."""

    presses: Array = field(default_factory=lambda: np.zeros(0, _PRESS))
    keys: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    fits: Array = field(default_factory=lambda: np.zeros(0, _FIT))

    def with_more(self, new: list[Array], patches: Patches, evidence_mm: Floats) -> "Presses":
        """Take in new presses, and the change that new evidence has made to `patches`."""
        presses = np.concatenate([self.presses, *new])
        if len(presses) == 0 or len(patches.keys) == 0:
            return Presses(presses)
        centres_mm, normals = patches.centres_mm, patches.normals
        changed_mm = np.concatenate([evidence_mm, presses["face_mm"][len(self.presses) :].reshape(-1, 3)])
        stale = _near_presses(presses, changed_mm, CHANGE_REACH_MM + _BLEND_REACH_MM)
        presses[stale] = _sunk(presses[stale], SkinField(centres_mm, normals, np.ones(len(normals))))

        fits = np.zeros(len(patches.keys), _FIT)
        fits[np.searchsorted(patches.keys, self.keys)] = self.fits
        changed_mm = np.concatenate([evidence_mm, presses["face_mm"][stale].reshape(-1, 3)])
        refit = near(centres_mm, changed_mm, REACH_MM + _CLEAR_MM)
        nearby = _near_presses(presses, centres_mm[refit], REACH_MM + _CLEAR_MM)
        fits[refit] = _fitted(presses[nearby], centres_mm[refit], normals[refit])
        return Presses(presses, patches.keys, fits)

    def resting(self, patches: Patches) -> SkinField:
        """The skin with nothing on it."""
        centres_mm, normals, fits = patches.centres_mm, patches.normals, self.fits
        if len(fits) == 0:
            return SkinField(centres_mm, normals, np.full(len(normals), DEFAULT_STIFFNESS_N_MM))
        overall = _compliance(fits["force_force"].sum(), fits["force_depth"].sum(), 1 / DEFAULT_STIFFNESS_N_MM)
        compliance = _compliance(fits["force_force"], fits["force_depth"], overall)
        sunk_mm, slope_a, slope_b = (fits["depth_shape"] - compliance[:, None] * fits["force_shape"]).T
        axes = axes_about(normals)
        tilted = normals + slope_a[:, None] * axes[:, 0] + slope_b[:, None] * axes[:, 1]
        tilted /= np.linalg.norm(tilted, axis=1, keepdims=True)
        return SkinField(centres_mm - sunk_mm[:, None] * normals, tilted, 1 / compliance)


def new_presses(faces_mm: Floats, forces_n: Floats) -> Array:
    presses = np.zeros(len(faces_mm), _PRESS)
    presses["face_mm"], presses["force_n"] = faces_mm, forces_n
    return presses


def _near_presses(presses: Array, points_mm: Floats, reach_mm: float) -> Array:
    """The indexes of those that have any part of their face within reach of a point, and of a few more."""
    ends_mm, middles_mm = presses["face_mm"][:, 0], np.ascontiguousarray(presses["face_mm"][:, MIDDLE])
    return near(middles_mm, points_mm, reach_mm + np.linalg.norm(ends_mm - middles_mm, axis=1).max())


def _sunk(presses: Array, pictured: SkinField) -> Array:
    """Fill in how each lies against the pictured skin."""
    faces_mm = np.ascontiguousarray(presses["face_mm"])
    samples = pictured.sample(faces_mm.reshape(-1, 3)).reshape(-1, CONTACT_POINTS)
    presses["depth_mm"] = [press(each, face_mm, 1.0)[1] for each, face_mm in zip(samples, faces_mm, strict=True)]
    above_deepest_mm = samples["value"][..., HEIGHT] + presses["depth_mm"][:, None]
    presses["bears"] = (np.abs(above_deepest_mm) < _CLEAR_MM) / (1 + (above_deepest_mm / _BEARING_MM) ** 4)
    presses["sunk_mm"] = faces_mm - above_deepest_mm[..., None] * samples["normal"]
    return presses


def _fitted(presses: Array, centres_mm: Floats, normals: Floats) -> Array:
    frame, point = np.nonzero(presses["bears"])
    order = morton_order(presses["sunk_mm"][frame, point])
    frame, point = frame[order], point[order]
    values = np.stack([presses["force_n"], presses["depth_mm"]], axis=1)[frame]
    sums = moments(
        centres_mm, axes_about(normals), presses["sunk_mm"][frame, point], presses["bears"][frame, point], values
    )
    height, force, depth = range(3)
    shape, with_shape = sums[:, :SHAPE_TERMS, :SHAPE_TERMS], sums[:, :SHAPE_TERMS, SHAPE_TERMS:]
    fits = np.zeros(len(sums), _FIT)
    # The pictured skin partly follows the faces, so compliance is judged by their height, which does not rest on it.
    any_shape = np.linalg.solve(shape + np.diag(_NOISE_MM / _ANY_SHAPE) ** 2, with_shape)
    unexplained = sums[:, SHAPE_TERMS:, SHAPE_TERMS:] - with_shape.mT @ any_shape
    fits["force_force"], fits["force_depth"] = unexplained[:, force, force], -unexplained[:, force, height]
    correction = np.linalg.solve(shape + np.diag(_NOISE_MM / _CORRECTION) ** 2, with_shape)
    fits["force_shape"], fits["depth_shape"] = correction[:, :3, force], correction[:, :3, depth]
    return fits


def _compliance(force_force: Floats, force_depth: Floats, expected: Floats | float) -> Floats:
    """In mm/N: what the sums say, drawn towards what is expected as far as they say little."""
    pull = (_NOISE_MM / (_LOCAL_SPREAD * expected)) ** 2
    softest, hardest = _STIFFNESS_RANGE_N_MM
    compliance: Floats = np.clip((force_depth + pull * expected) / (force_force + pull), 1 / hardest, 1 / softest)
    return compliance
