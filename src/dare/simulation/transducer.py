"""The probe: its beams, its resolution, and where its picture lies.

Probe coordinates are mm from the middle of the face: x along the array, y down the central beam, z out of the plane.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dare.arrays import Floats, Mask, Shape
from dare.probe import Probe
from dare.simulation.limits import require_within
from dare.simulation.subject import ASSUMED_SPEED_M_S

# Standard deviations of the point-spread function at the focus, in wavelengths.
AXIAL_WIDTH = 0.4
LATERAL_WIDTH = 0.8
ELEVATIONAL_WIDTH = 1.6


@dataclass(frozen=True, kw_only=True)
class Transducer:
    """A linear array, or with `radius_mm` a curved one. Echoes are gathered on a grid of samples by lines."""

    width_mm: float = 24.0
    """Measured along the face."""
    depth_mm: float = 30.0
    pixel_mm: float = 0.125
    frequency_mhz: float = 6.0
    radius_mm: float | None = None
    lens_mm: float = 0.0
    """Sound bounces to and fro in a lens this thick: a bright line under the face, and in air a ladder of them."""
    depth_gain_db: tuple[float, ...] = (0.0,)
    """The gain sliders, evenly spaced from the face to the bottom, on top of the compensation for attenuation."""

    def __post_init__(self) -> None:
        require_within(4, 200, width_mm=self.width_mm, depth_mm=self.depth_mm)
        require_within(0.04, 2, pixel_mm=self.pixel_mm)
        require_within(1, 15, frequency_mhz=self.frequency_mhz)
        require_within(0, 5, lens_mm=self.lens_mm)
        require_within(1, 100, the_number_of_depth_gains=len(self.depth_gain_db))
        for gain_db in self.depth_gain_db:
            require_within(-60, 60, depth_gain_db=gain_db)
        if self.radius_mm is not None:
            require_within(self.width_mm / 2.5, 1000, radius_mm=self.radius_mm)

    @property
    def wavelength_mm(self) -> float:
        return ASSUMED_SPEED_M_S / self.frequency_mhz / 1000

    @cached_property
    def grid(self) -> Shape:
        """(samples, lines): a little finer than the point-spread function."""
        samples = self.depth_mm / (0.9 * AXIAL_WIDTH * self.wavelength_mm)
        lines = self.width_mm / (0.8 * LATERAL_WIDTH * self.wavelength_mm)
        return math.ceil(samples) + 1, math.ceil(lines) + 1

    @property
    def sample_mm(self) -> float:
        return self.depth_mm / (self.grid[0] - 1)

    @property
    def line_mm(self) -> float:
        """The distance between lines, on the face."""
        return self.width_mm / (self.grid[1] - 1)

    @cached_property
    def beams(self) -> Floats:
        """(lines, 4): the x and y where each beam starts, and its direction."""
        along = np.linspace(-self.width_mm / 2, self.width_mm / 2, self.grid[1])
        if self.radius_mm is None:
            return np.stack(np.broadcast_arrays(along, 0.0, 0.0, 1.0), axis=1)
        sine, cosine = np.sin(along / self.radius_mm), np.cos(along / self.radius_mm)
        return np.stack([self.radius_mm * sine, self.radius_mm * (cosine - 1), sine, cosine], axis=1)

    def extent_mm(self, range_mm: float) -> tuple[float, float, float]:
        """(half width, least y, greatest y) of what the beams cross within a range."""
        x, y, sine, _ = self.beams[-1].tolist()
        return x + range_mm * sine, y, range_mm

    @cached_property
    def shape(self) -> Shape:
        half_width, top, bottom = self.extent_mm(self.depth_mm)
        return round((bottom - top) / self.pixel_mm), round(2 * half_width / self.pixel_mm)

    @cached_property
    def probe(self) -> Probe:
        column, row = (self.shape[1] - 1) / 2, -self.extent_mm(self.depth_mm)[1] / self.pixel_mm + 0.0
        apex_px = None if self.radius_mm is None else (column, row - self.radius_mm / self.pixel_mm)
        return Probe(face_px=(column, row), apex_px=apex_px)

    @cached_property
    def image_to_probe(self) -> Floats:
        matrix = np.diag([self.pixel_mm, self.pixel_mm, self.pixel_mm, 1.0])
        matrix[:2, 3] = -self.pixel_mm * np.array(self.probe.face_px)
        return matrix

    @cached_property
    def pixels_on_grid(self) -> Floats:
        """(rows, columns, 2): the sample and the line that each pixel shows."""
        rows, columns = np.indices(self.shape)
        along = (columns - self.probe.face_px[0]) * self.pixel_mm
        range_mm = (rows - self.probe.face_px[1]) * self.pixel_mm
        if (radius := self.radius_mm) is not None:
            along, range_mm = radius * np.arctan2(along, range_mm + radius), np.hypot(along, range_mm + radius) - radius
        return np.stack([range_mm / self.sample_mm, (along + self.width_mm / 2) / self.line_mm], axis=-1)

    @cached_property
    def mask(self) -> Mask | None:
        """The fan of a curved probe."""
        inside = (self.pixels_on_grid >= 0) & (self.pixels_on_grid < np.array(self.grid) - 1)
        return None if self.radius_mm is None else np.asarray(inside.all(axis=-1))


LINEAR = Transducer()
CURVED = Transducer(width_mm=22.0, depth_mm=30.0, pixel_mm=0.18, frequency_mhz=5.0, radius_mm=22.0)

_CLINICAL = Transducer(lens_mm=0.8, depth_gain_db=(-2.0, 4.0, 2.0, -3.0, -8.0))
LIMB_LINEAR = replace(_CLINICAL, width_mm=38.0, depth_mm=35.0, pixel_mm=0.15, frequency_mhz=5.0)
LIVER_LINEAR = replace(_CLINICAL, width_mm=56.0, depth_mm=75.0, pixel_mm=0.3, frequency_mhz=3.0)
LIVER_CURVED = replace(_CLINICAL, width_mm=50.0, depth_mm=85.0, pixel_mm=0.4, frequency_mhz=2.5, radius_mm=55.0)
