"""Previews of a patient who breathes: the wall from frames as they lie, and the organs from frames moved to rest."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from dare.alignment.breathing import FoundBreathing
from dare.alignment.shadows import shadow_in
from dare.alignment.thumbnails import SIDE, places_of, spread
from dare.geometry import to_world, unit
from dare.methods.base import Model
from dare.probe import Plane
from dare.store.snapshot import Snapshot
from dare.view import View

_BLEND_MM = 1.5
_DOUBT_OF_HIDDEN = 0.9
_LANDMARKS = 256


class SlidingOrgans:
    """A second model of an exam, in which every frame has been moved back by how far the organs had slid."""

    def __init__(self, breathing: FoundBreathing, build: Callable[[Snapshot], Model[Any]]) -> None:
        self.breathing, snapshot = breathing, breathing.snapshot
        at_rest = snapshot.image_to_world.copy()
        at_rest[:, :3, 3] -= breathing.slid_mm
        self.model = build(replace(snapshot, image_to_world=at_rest, lineage=object(), recorded=None))
        places = places_of(snapshot.select(breathing.frames[spread(len(breathing.frames), _LANDMARKS)]))
        self._tops_mm, self._beams = to_world(places, [(SIDE / 2, 0)])[:, 0], unit(places[:, :3, 1])

    def under(self, wall: View, plane: Plane, settings: Any, phase: float) -> View:
        """`wall`, with what lies below the wall replaced by the organs at a phase of the breath."""
        pose = plane.image_to_world.copy()
        pose[:3, 3] -= self.breathing.usual.slid_mm(np.array(phase))
        # A plain cut: to a method that follows the probe's face, the slide would look like pressure.
        organs = self.model.reslice(Plane(pose, plane.shape), settings)
        share = self._share_of_organs(plane)
        if plane.probe is not None:
            # Ribs do not slide. Their shadows stay where they fall, and tissue that they hid was never seen.
            falls = shadow_in(wall, plane.probe) * wall.covered
            share *= 1 - falls
            organs.confidence *= 1 - _DOUBT_OF_HIDDEN * shadow_in(organs, plane.probe)
        from_organs, from_wall = share * organs.covered, (1 - share) * wall.covered
        image = (from_organs * organs.image + from_wall * wall.image) / (from_organs + from_wall + np.float32(1e-6))
        return View(np.rint(image).astype(np.uint8), share * organs.confidence + (1 - share) * wall.confidence)

    def _share_of_organs(self, plane: Plane) -> Any:
        """0 in the wall, and 1 below it. Depth is measured from the nearest place that the probe was at."""
        rows, columns = plane.shape
        middle_mm = to_world(plane.image_to_world, [(columns / 2, rows / 2)])
        nearest = np.linalg.norm(np.cross(middle_mm - self._tops_mm, self._beams), axis=1).argmin()
        per_column, per_row, _, first = (self._beams[nearest] @ plane.image_to_world[:3] / _BLEND_MM).tolist()
        first -= (self._beams[nearest] @ self._tops_mm[nearest] + self.breathing.wall_mm) / _BLEND_MM - 0.5
        down, across = (first + per_row * np.arange(rows)).astype(np.float32), per_column * np.arange(columns)
        return np.clip(down[:, None] + across.astype(np.float32), 0, 1)
