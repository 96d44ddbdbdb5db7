"""Method `dare`: its settings, equations 1 and 2, and an index that can grow."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from dare import progress
from dare.arrays import Array, Floats
from dare.errors import DareError
from dare.geometry import image_axes
from dare.kernels.device import device_named
from dare.methods.base import Model, Settings
from dare.methods.paper.directory import directory_bytes
from dare.methods.paper.index import Footprints, Part, build_part
from dare.methods.paper.lattice import BRICK, MAX_FRAMES
from dare.methods.paper.slab import Slab
from dare.probe import Plane
from dare.store.frames import FrameStore
from dare.store.pages import Pages
from dare.store.snapshot import Snapshot
from dare.view import View

MAX_RADIUS_VOXELS = 32
_MAX_PART_PIXELS = 2**31 - 1
_LEAST_HALVED_PX = 64
_LEAST_WEIGHT = 1e-18
"""Relative to the best frame's. It keeps a pixel with any sample covered in float32."""


@dataclass(frozen=True, kw_only=True)
class PaperSettings(Settings):
    """The paper's parameters (section 2.1.2)."""

    PER_RESLICE: ClassVar[frozenset[str]] = frozenset(
        {"radius_mm", "k_normal", "k_inplane", "k_distance", "max_normal_deg", "max_inplane_deg"}
    )

    voxel_mm: float = 0.125
    radius_mm: float = 0.125
    k_normal: float = 10.0
    k_inplane: float = 5.0
    k_distance: float = 0.0
    max_normal_deg: float = 25.0
    max_inplane_deg: float = 15.0

    def __post_init__(self) -> None:
        self.check_number("voxel_mm", 0.005, 50)
        self.check_number("radius_mm", 0, 50)
        for name in ("k_normal", "k_inplane", "k_distance"):
            self.check_number(name, 0, 1000)
        for name in ("max_normal_deg", "max_inplane_deg"):
            self.check_number(name, 0, 180)
        if self.radius > MAX_RADIUS_VOXELS:
            raise DareError(f"radius_mm spans {self.radius} voxels, and the limit is {MAX_RADIUS_VOXELS}.")

    @property
    def radius(self) -> int:
        """In voxels."""
        return round(self.radius_mm / self.voxel_mm)


class PaperModel(Model[PaperSettings]):
    DEFAULTS = PaperSettings()
    RUNS_ON_CUDA = True

    def __init__(self, snapshot: Snapshot, settings: PaperSettings, device: str, earlier: Self | None) -> None:
        self._device = device_named(device)
        self._frames: FrameStore | Pages = earlier._frames if earlier else self._device.frames(snapshot.store)
        self._parts: list[Part] = list(earlier._parts) if earlier else []
        start = self._parts[-1].stop if self._parts else 0
        known: Floats = earlier.quaternions if earlier else np.zeros((0, 4))
        self.quaternions: Floats = np.concatenate([known, _quaternions(snapshot.image_to_world[start:])])
        """Each frame's orientation, (x, y, z, w)."""
        self._normals, self._x_axes = _normals_and_x_axes(self.quaternions)

        # Parts that are small beside what is added are built again with it, so there are few, at O(n log n) in all.
        while self._parts and self._parts[-1].stop - self._parts[-1].start <= 2 * (len(snapshot) - start):
            start = self._parts.pop().start
        while start < len(snapshot):
            progress.report("Indexing voxels", start, len(snapshot))
            ids = snapshot.stored_as[start : start + MAX_FRAMES]
            most = min(_MAX_PART_PIXELS, self._frames.batch_bytes)
            ids = ids[: max(1, np.searchsorted(np.cumsum(snapshot.store.sizes()[ids]), most))]
            with self._frames.holding(ids) as pixels:
                self._parts.append(
                    build_part(snapshot, start, start + len(ids), settings.voxel_mm, self._device, pixels)
                )
            start += len(ids)
            progress.report("Indexing voxels", start, len(snapshot))
        bounds = np.array([part.bounds for part in self._parts] or [np.zeros((2, 3), int)])
        self._bounds = np.array([bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)])

    @classmethod
    def estimate_bytes(cls, snapshot: Snapshot, settings: PaperSettings) -> int:
        if len(snapshot) == 0:
            return 0
        footprints = Footprints(snapshot, 0, len(snapshot), settings.voxel_mm)
        listable = footprints.most_pairs < 2e7
        bricks = len(np.unique(footprints.pairs()[0])) if listable else footprints.voxels_crossed.sum() / BRICK**3
        return int(4 * footprints.samples + directory_bytes(bricks, footprints.samples))

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self._parts) + self.quaternions.nbytes

    def reslice(self, plane: Plane, settings: PaperSettings) -> View:
        image, confidence = self._render(plane, settings)
        return View(self._device.to_host(image), confidence)

    def reslice_many(self, planes: Sequence[Plane], settings: PaperSettings, on_device: bool) -> View:
        image, confidence = self._device.blank_stack(len(planes), planes[0].shape)
        for index, plane in enumerate(planes):
            image[index], confidence[index] = self._render(plane, settings)
        return View(image if on_device else self._device.to_host(image), confidence)

    def _render(self, plane: Plane, settings: PaperSettings) -> tuple[Array, Array]:
        exponents = self._exponents(plane.image_to_world, settings)
        best = exponents.max(initial=-math.inf)
        if best == -math.inf:
            return self._blank(plane)
        weights = (np.exp(exponents - best) + _LEAST_WEIGHT * (exponents > -math.inf)).astype(np.float32)
        decay = settings.k_distance * settings.voxel_mm / settings.radius_mm if settings.radius else 0.0
        return self._in_pieces(plane, settings, weights, decay, math.exp(best))

    def _in_pieces(
        self, plane: Plane, settings: PaperSettings, weights: Array, decay: float, scale: float
    ) -> tuple[Array, Array]:
        """Halve a plane until its slab is small, so that the memory it needs does not grow with the field of view."""
        slab, device = Slab(plane, settings.voxel_mm, settings.radius, self._bounds), self._device
        if slab.is_empty:
            return self._blank(plane)
        if 4 * slab.cells <= device.scratch_bytes or max(plane.shape) <= _LEAST_HALVED_PX:
            return slab.render(device, self._parts, weights, decay, scale)
        axis = int(plane.shape[1] > plane.shape[0])
        images, confidences = zip(
            *(self._in_pieces(half, settings, weights, decay, scale) for half in _halves(plane, axis)), strict=True
        )
        return device.xp.concatenate(images, axis), device.xp.concatenate(confidences, axis)

    def _blank(self, plane: Plane) -> tuple[Array, Array]:
        return self._device.xp.zeros(plane.shape, np.uint8), self._device.xp.zeros(plane.shape, np.float32)

    def _exponents(self, image_to_world: Floats, settings: PaperSettings) -> Array:
        """The logarithm of each frame's weight, or minus infinity where a gate shuts it out."""
        (ux, vx), (uy, vy), (uz, vz) = image_to_world[:3, :2].tolist()
        normal = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        d_normal = self._normals @ normal / math.hypot(*normal)  # Equation 1.
        d_inplane = np.abs(self._x_axes @ (ux, uy, uz)) / math.hypot(ux, uy, uz)
        least_normal, least_inplane = (
            math.cos(math.radians(a)) - 1e-12 for a in (settings.max_normal_deg, settings.max_inplane_deg)
        )
        exponents = settings.k_normal * (d_normal - 1) + settings.k_inplane * (d_inplane - 1)  # Equation 2.
        return np.where((d_normal >= least_normal) & (d_inplane >= least_inplane), exponents, -math.inf)


def _halves(plane: Plane, axis: int) -> Iterator[Plane]:
    length = plane.shape[axis]
    for start, stop in ((0, length // 2), (length // 2, length)):
        pose = plane.image_to_world.copy()
        pose[:, 3] += start * pose[:, 1 - axis]
        yield Plane(pose, (plane.shape[0], stop - start) if axis else (stop - start, plane.shape[1]))


def _quaternions(image_to_world: Floats) -> Floats:
    from scipy.spatial.transform import Rotation

    return Rotation.from_matrix(image_axes(image_to_world)).as_quat() if len(image_to_world) else np.zeros((0, 4))


def _normals_and_x_axes(quaternions: Floats) -> tuple[Floats, Floats]:
    x, y, z, w = quaternions.T
    normals = np.column_stack([2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)])
    return normals, np.column_stack([1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)])
