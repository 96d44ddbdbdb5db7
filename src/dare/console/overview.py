"""The messages behind a window's 3D view and coverage map. They read the whole exam, so a thread makes them."""

import numpy as np

from dare.console.coverage import coverage_at
from dare.console.hub import Hub
from dare.console.messages import pack
from dare.console.patient import Patient
from dare.console.skin_map import SkinMap, skin_map


class Overview:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._told: Patient | None = None
        self._map: SkinMap | None = None

    def changed_patient(self) -> bytes | None:
        """Her axes, then the skin's points and normals as float32, and its triangles as int32."""
        patient = self._hub.patient()
        if patient is None or patient is self._told:
            return None
        self._told = patient
        header = {
            "type": "patient",
            "patient_to_world": patient.to_world.tolist(),
        }
        sizes = {"points": len(patient.skin_mm), "triangles": len(patient.triangles)}
        return pack(
            header | sizes, np.array([patient.skin_mm, patient.outward], np.float32), patient.triangles.astype(np.int32)
        )

    def coverage(self, depth_mm: float, hold_still: bool) -> bytes | None:
        """Each cell's place on the skin and its inward direction as float32, then its bits.

        With `hold_still` the cells stay where they were, so that the map does not move under a pointer.
        """
        patient = self._hub.patient()
        if patient is None:
            return None
        if self._map is None or not hold_still:
            self._map = skin_map(patient)
        cells, bits = self._map, coverage_at(patient.snapshot, self._map, depth_mm)
        header = {"type": "coverage", "depth_mm": depth_mm, "shape": bits.shape, "cell_mm": cells.cell_mm}
        return pack(header | {"held_still": hold_still}, np.array([cells.skin_mm, cells.inward], np.float32), bits)
