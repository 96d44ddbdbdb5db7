"""Patches, ready to be asked about points and faces."""

import numpy as np

from dare.arrays import Array, Floats
from dare.skin.contact import HEIGHT, SAMPLE, Contact, press, sample_skin
from dare.skin.face import MIDDLE
from dare.skin.tree import boxes_around

FAR_MM = 1e6
"""The height of every point above a skin of which nothing is known."""


class SkinField:
    """Patches in Morton order: (N, 3) centres, (N, 3) normals and (N,) stiffness in N/mm."""

    def __init__(self, centres_mm: Floats, normals: Floats, stiffness_n_mm: Floats) -> None:
        self.centres_mm, self.normals, self.stiffness_n_mm = centres_mm, normals, stiffness_n_mm
        self._boxes = boxes_around(centres_mm)

    def sample(self, points_mm: Floats) -> Array:
        """A SAMPLE for each of (N, 3) contiguous points."""
        if len(self.centres_mm) == 0:
            nothing = np.zeros(len(points_mm), SAMPLE)
            nothing["value"][:, HEIGHT] = FAR_MM
            return nothing
        return sample_skin(self.centres_mm, self._boxes, self.normals, self.stiffness_n_mm, points_mm)

    def contact(self, face_mm: Floats, max_force_n: float) -> Contact:
        """For the (K, 3) points of a face."""
        if len(self.centres_mm) == 0:
            return Contact(-FAR_MM, face_mm[MIDDLE], np.array([0.0, 0, 1]), np.zeros(3), 0.0, 0.0)
        vectors, depth_mm, stiffness_n_mm, known = press(self.sample(face_mm), face_mm, max_force_n)
        return Contact(depth_mm, vectors[0], vectors[1], vectors[2], stiffness_n_mm, known)
