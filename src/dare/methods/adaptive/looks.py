"""A probe's picture as kernels see it: its bounds, and a coarse grid of cells that runs along its beams."""

import math
from collections.abc import Hashable
from functools import lru_cache
from weakref import WeakValueDictionary

import numpy as np

from dare.arrays import Array, Mask, Pixels, Shape
from dare.kernels.access import item
from dare.kernels.compile import step
from dare.kernels.device import Device
from dare.kernels.lanes import Lanes, sqrt
from dare.kernels.records import Record
from dare.probe import Probe, picture_bounds
from dare.store.pages import SLACK_BYTES
from dare.store.segment import Segment

_CELLS_ALONG_A_SIDE = 64
_MOST_CELLS = 250
"""So that a block of threads has one for each beam."""
_WIDEST_BEAM = 1.5
"""As `beam_place` measures it: 113 degrees from the central beam."""


class Look(Record, number=np.float32):
    """In the picture's own pixels: u counts columns and v rows."""

    top: float
    bottom: float
    left: float
    right: float
    columns: float
    face_u: float
    face_v: float
    beam_sign: float
    """1 if the central beam runs down the rows, and -1 if up."""
    curved: float
    origin_u: float
    """Where beams are measured from: a curved probe's apex, or a linear one's face."""
    origin_v: float
    face_radius: float
    cell_px: float
    per_cell: float
    first_beam: float
    per_beam: float
    last_beam: float
    """In cells, as `beam_place` gives it."""
    beams: float
    first_depth: float
    last_depth: float
    depths: float


LOOK = Look.offsets()


def cell_px_of(shape: Shape) -> int:
    """A multiple of 4, so that a square of 16 lanes never straddles two cells."""
    return 4 * max(1, round(max(shape) / (4 * _CELLS_ALONG_A_SIDE)))


def look_of(shape: Shape, probe: Probe, mask: Mask | None) -> Array:
    top, bottom, left, right = picture_bounds(shape, mask)
    cell_px, sign = cell_px_of(shape), -1 if probe.upward else 1
    origin = probe.apex_px or probe.face_px
    radius = math.dist(origin, probe.face_px)
    if probe.apex_px is None:
        across, depth = np.array([left, right]) - origin[0], sign * (np.array([top, bottom]) - origin[1])
        beam_step, first_depth = float(cell_px), depth.min()
    else:
        rows, columns = _outline(np.ones(shape, bool) if mask is None else mask)
        x, y = columns - origin[0], sign * (rows - origin[1])
        across = np.clip(np.tan(np.arctan2(x, y) / 2), -_WIDEST_BEAM, _WIDEST_BEAM)
        depth = np.hypot(x, y) - radius
        apex_in_picture = top <= origin[1] <= bottom and left <= origin[0] <= right
        first_depth = 0 if apex_in_picture else max(depth.min(), 0)
        beam_step = cell_px / max(2 * radius + first_depth + depth.max(), cell_px)  # A cell wide, half way down.
    beam_step = max(beam_step, np.ptp(across) / _MOST_CELLS)
    return Look.of(
        top=top,
        bottom=bottom,
        left=left,
        right=right,
        columns=shape[1],
        face_u=probe.face_px[0],
        face_v=probe.face_px[1],
        beam_sign=sign,
        curved=probe.apex_px is not None,
        origin_u=origin[0],
        origin_v=origin[1],
        face_radius=radius,
        cell_px=cell_px,
        per_cell=1 / cell_px,
        first_beam=across.min(),
        per_beam=1 / beam_step,
        last_beam=np.ptp(across) / beam_step,
        beams=np.ptp(across) // beam_step + 2,
        first_depth=first_depth,
        last_depth=depth.max(),
        depths=max(depth.max() - first_depth, 0) // cell_px + 2,
    )


@lru_cache(maxsize=32)
def asked_look(shape: Shape, probe: Probe | None) -> Array:
    """The look of a whole image. A plain cut gets that of a linear probe on its top row."""
    return look_of(shape, probe or Probe.linear(shape), None)


def _outline(mask: Mask) -> tuple[Array, Array]:
    """The rows and columns of the first and last picture pixel in each row and in each column."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    tops, bottoms = mask.argmax(axis=0), mask.shape[0] - 1 - mask[::-1].argmax(axis=0)
    lefts, rights = mask.argmax(axis=1), mask.shape[1] - 1 - mask[:, ::-1].argmax(axis=1)
    return np.r_[tops[columns], bottoms[columns], rows, rows], np.r_[columns, columns, lefts[rows], rights[rows]]


@step
def beam_place(looks: Array, at: int, u: Lanes, v: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """A point's beam, counted in cells; its depth under the face in pixels; and that beam's direction in (u, v).

    A curved probe's beams are spaced evenly in the tangent of half their angle, which needs no trigonometry.
    """
    sign = item(looks, at + LOOK.beam_sign)
    across, down = u - item(looks, at + LOOK.origin_u), v - item(looks, at + LOOK.origin_v)
    depth, along_u, along_v = down * sign, across * 0.0, across * 0.0 + sign
    if item(looks, at + LOOK.curved) > 0:
        radius = sqrt(across * across + down * down + 1e-6)
        per_radius = 1.0 / radius
        along_u, along_v = across * per_radius, down * per_radius
        across, depth = across / (radius + depth + 1e-3), radius - item(looks, at + LOOK.face_radius)
    return (across - item(looks, at + LOOK.first_beam)) * item(looks, at + LOOK.per_beam), depth, along_u, along_v


@step
def pixel_at(looks: Array, at: int, beam: Lanes, depth: Lanes) -> tuple[Lanes, Lanes]:
    """The inverse of `beam_place`."""
    across = beam / item(looks, at + LOOK.per_beam) + item(looks, at + LOOK.first_beam)
    down = across * 0.0 + depth
    if item(looks, at + LOOK.curved) > 0:
        reach = (down + item(looks, at + LOOK.face_radius)) / (1.0 + across * across)
        across, down = 2.0 * across * reach, (1.0 - across * across) * reach
    u = across + item(looks, at + LOOK.origin_u)
    return u, down * item(looks, at + LOOK.beam_sign) + item(looks, at + LOOK.origin_v)


class Looks:
    """The different looks of an exam's segments. It shares what it can with `earlier`, and never changes."""

    def __init__(self, segments: tuple[Segment, ...], device: Device, earlier: "Looks | None") -> None:
        self.table: Array = earlier.table if earlier else Look.zeros(0)
        self.edge_maps: list[Pixels | None] = list(earlier.edge_maps) if earlier else []
        self._on_device: list[Array | None] = list(earlier._on_device) if earlier else []
        self._numbers: dict[Hashable, int] = dict(earlier._numbers) if earlier else {}
        known = earlier.of_segment if earlier else np.zeros(0, np.int64)
        numbers = [self._number_of(segment, device) for segment in segments[len(known) :]]
        self.of_segment: Array = np.concatenate([known, np.array(numbers, np.int64)])
        """Each segment's row in `table`."""
        self.edge_addresses = np.array(
            [0 if edges is None else device.address(edges) for edges in self._on_device], int
        )
        """For each look, where its edge map lies on the device, or 0."""

    @property
    def nbytes(self) -> int:
        return sum(len(edges) for edges in self.edge_maps if edges is not None)

    def _number_of(self, segment: Segment, device: Device) -> int:
        if segment.look not in self._numbers:
            self._numbers[segment.look] = len(self.table)
            self.table = np.append(self.table, look_of(segment.shape, segment.probe, segment.mask)).view(Look.dtype)
            self.edge_maps.append(edges := _edge_map(segment))
            self._on_device.append(None if edges is None else device.xp.asarray(edges))
        return self._numbers[segment.look]


_edge_maps: WeakValueDictionary[Hashable, Pixels] = WeakValueDictionary()


def _edge_map(segment: Segment) -> Pixels | None:
    """Flat: 0 where masked, and else how many pixels inside the mask, up to 255. None for a rectangle."""
    top, bottom, left, right = picture_bounds(segment.shape, mask := segment.mask)
    if mask is None or mask[top : bottom + 1, left : right + 1].all():
        return None
    if (edges := _edge_maps.get(segment.look)) is None:
        from scipy.ndimage import distance_transform_edt

        inside = np.minimum(distance_transform_edt(mask), 255).astype(np.uint8)
        edges = _edge_maps[segment.look] = np.concatenate([inside.ravel(), np.zeros(SLACK_BYTES, np.uint8)])
    return edges
