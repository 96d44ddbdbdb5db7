"""The geometry of an N-wire phantom: in each N, a diagonal wire runs between two parallel ones."""

from dataclasses import dataclass

import numpy as np

from dare.arrays import Floats
from dare.errors import DareError
from dare.geometry import unit
from dare.plus_config import PlusConfig

MAX_PATTERNS = 8
_PARALLEL_SINE = 0.02


@dataclass(frozen=True, eq=False)
class NWires:
    ends_mm: Floats
    """(Ns, 3 wires, 2 ends, 3) in the phantom's frame. The diagonal is the middle wire."""

    def __post_init__(self) -> None:
        if not 1 <= len(self) <= MAX_PATTERNS:
            raise DareError(f"The phantom has {len(self)} NWire patterns, and calibration takes 1 to {MAX_PATTERNS}.")
        if not np.isfinite(self.ends_mm).all() or not np.diff(self.ends_mm, axis=2).any(axis=-1).all():
            raise DareError("Each wire of the phantom needs two different, finite end points.")
        sines = np.linalg.norm(np.cross(self.directions, self.directions[0, 0]), axis=-1)
        if sines[:, ::2].max() > _PARALLEL_SINE or sines[:, 1].min() < _PARALLEL_SINE or self.widths_mm.min() < 1:
            raise DareError(
                "The phantom's wires do not form Ns.\n"
                "In each NWire pattern list a side wire, the diagonal, then the other side. All sides must be parallel."
            )

    @classmethod
    def from_config(cls, config: PlusConfig) -> "NWires":
        """The phantom of a PLUS device-set XML."""
        patterns = [
            pattern.children("Wire")
            for pattern in config.top.children("PhantomDefinition/Geometry/Pattern")
            if pattern.text("Type", "").lower() == "nwire"
        ]
        if not patterns:
            raise DareError(
                'The config defines no N-wire phantom: no <Pattern Type="NWire"> in PhantomDefinition/Geometry.\n'
                "Use the config that you would give to fCal."
            )
        ends = ("EndPointFront", "EndPointBack")
        try:
            points = [[[wire.numbers(end, 3) for end in ends] for wire in wires] for wires in patterns]
            ends_mm = np.reshape(points, (len(patterns), 3, 2, 3))
        except ValueError as error:
            raise DareError(
                "Each NWire pattern needs three Wire elements, with three numbers in EndPointFront and EndPointBack."
            ) from error
        return cls(ends_mm)

    def __len__(self) -> int:
        return len(self.ends_mm)

    @property
    def directions(self) -> Floats:
        return unit(self.ends_mm[:, :, 1] - self.ends_mm[:, :, 0])

    @property
    def sides_mm(self) -> Floats:
        """(Ns, 2, 2): the side wires, seen end on. Any image shows them through an affine map of this."""
        across = np.linalg.svd(self.directions[0, :1])[2][1:]
        sides: Floats = self.ends_mm[:, ::2, 0] @ across.T
        return sides

    @property
    def widths_mm(self) -> Floats:
        widths: Floats = np.linalg.norm(self.sides_mm[:, 1] - self.sides_mm[:, 0], axis=-1)
        return widths

    def middle_points_mm(self, pixels: Floats) -> Floats:
        """(..., Ns, 3): where an image cuts each diagonal, from the (..., Ns, 3, 2) pixels of all wires.

        A plane cuts an N along a line, and the diagonal divides that line as it divides the N's width.
        """
        first, middle, last = np.moveaxis(pixels, -2, 0)
        share = np.vecdot(middle - first, last - first) / np.vecdot(last - first, last - first)
        along, across = self.directions[:, 0], self.ends_mm[:, 2, 0] - self.ends_mm[:, 0, 0]
        across = across - np.vecdot(across, along)[:, None] * along
        start, diagonal = self.ends_mm[:, 1, 0], self.directions[:, 1]
        wanted = share * np.vecdot(across, across) - np.vecdot(start - self.ends_mm[:, 0, 0], across)
        points: Floats = start + (wanted / np.vecdot(diagonal, across))[..., None] * diagonal
        return points
