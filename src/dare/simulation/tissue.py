"""How gelatin gives way to the probe.

The face is a rigid punch on an elastic layer that is stuck to the floor. Under a punch of radius a, displacement
fades with depth d as atan(a / d), which is shifted here to vanish at the floor. Pressure sets the displacement along
the beam and friction the one across it: the surface sticks to the face until it is `drag_mm` from rest, then slips.
"""

from dataclasses import dataclass

import numpy as np

from dare.arrays import Floats
from dare.simulation.limits import require_within
from dare.simulation.phantom import RADIUS_MM


@dataclass(frozen=True, kw_only=True)
class Tissue:
    """Rigid by default: the probe passes through the gelatin and moves nothing."""

    pressure: bool = False
    """Whether the probe pushes the surface down to its face."""
    drag_mm: float = 0.0
    """How far the surface follows the probe before it slips."""
    contact_mm: float = 10.0
    """The punch's radius: the larger, the deeper tissue moves."""

    def __post_init__(self) -> None:
        require_within(0, 5, drag_mm=self.drag_mm)
        require_within(3, 100, contact_mm=self.contact_mm)

    def follows(self, depth_mm: Floats) -> Floats:
        """The share of the surface's displacement that is left at each depth below it, at rest."""
        floor = np.arctan2(self.contact_mm, RADIUS_MM)
        share: Floats = (np.arctan2(self.contact_mm, np.clip(depth_mm, 0, RADIUS_MM)) - floor) / (np.pi / 2 - floor)
        return share

    def pushed_mm(self, depth_inside_mm: float) -> float:
        """How far the surface is pushed down by a face that far inside it. The limit keeps layers from crossing."""
        return min(max(depth_inside_mm, 0.0), self.contact_mm / 2, RADIUS_MM / 3) if self.pressure else 0.0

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
