"""Method `adaptive`: its settings, and the path from a plane to a preview."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from dare.arrays import Array, Floats, Shape
from dare.errors import DareError
from dare.kernels.device import device_named
from dare.methods.adaptive import chain
from dare.methods.adaptive.describe import Request, Tables
from dare.methods.adaptive.draw import draw_tiles
from dare.methods.adaptive.edges import edge_map
from dare.methods.adaptive.plan import Plan, make_plan
from dare.methods.adaptive.retire import retirements
from dare.methods.adaptive.tissue import TissueEstimate
from dare.methods.base import Model, Settings
from dare.probe import Plane
from dare.store.frames import FrameStore
from dare.store.pages import Pages
from dare.store.snapshot import Snapshot
from dare.view import View

_PIXELS_PER_PLAN = 1 << 25
"""A batch is planned and drawn this much at a time."""


@dataclass(frozen=True, kw_only=True)
class AdaptiveSettings(Settings):
    PER_RESLICE: ClassVar[frozenset[str]] = frozenset({"radius_mm", "k_beam", "k_normal", "k_newer", "follow_tissue"})

    radius_mm: float = 0.0
    """The least that a frame reaches off its plane. At 0 its reach follows the gaps in its pass alone."""
    k_beam: float = 7.0
    """Cost per radian between a frame's beam and the asked one. A frame that costs 0.6 more than another is hidden."""
    k_normal: float = 1.75
    """Cost per radian between their planes."""
    k_newer: float = 0.0
    """Cost per pass of age, for anatomy that has moved. At 10 the newest pass shows wherever it has data."""
    follow_tissue: bool = True
    """Whether to correct for tracker jitter and for tissue that moves with the probe."""

    def __post_init__(self) -> None:
        self.check_number("radius_mm", 0, 10)
        for name in ("k_beam", "k_normal", "k_newer"):
            self.check_number(name, 0, 100)
        if self.follow_tissue not in (True, False):
            raise DareError(f"follow_tissue must be true or false, not {self.follow_tissue!r}.")
        object.__setattr__(self, "follow_tissue", bool(self.follow_tissue))


class AdaptiveModel(Model[AdaptiveSettings]):
    DEFAULTS = AdaptiveSettings()
    RUNS_ON_CUDA = True

    def __init__(self, snapshot: Snapshot, settings: AdaptiveSettings, device: str, earlier: Self | None) -> None:
        self._snapshot = snapshot
        self._chain: chain.Chain = chain.Chain(snapshot, earlier._chain if earlier else None)
        self.tissue: TissueEstimate = TissueEstimate(snapshot, self._chain, earlier.tissue if earlier else None)
        links, retired = (
            self._chain,
            retirements(snapshot, self._chain, earlier._tables.retirements if earlier else None),
        )
        self._tables: Tables = Tables(
            snapshot.segment_of, links.layouts, links.rows, links.sieve, links.passes, retired, self.tissue.table
        )
        self._has_give = bool(self.tissue.table.any())
        self._device = device_named(device)
        self._frames: FrameStore | Pages = earlier._frames if earlier else self._device.frames(snapshot.store)
        known = len(earlier._snapshot) if earlier else 0
        self._device.preload(self._frames, snapshot.stored_as[known:])

        self._edge_maps: dict[int, Array] = dict(earlier._edge_maps) if earlier else {}
        self._newest: dict[Shape | None, tuple[int, float, float]] = dict(earlier._newest) if earlier else {}
        """The newest frame of each shape, and of any: its segment and its pixel size."""
        for segment, start, stop in snapshot.runs(known):
            pixel_u_mm, pixel_v_mm = links.rows[stop - 1, chain.PIXEL_U : chain.PIXEL_V + 1].tolist()
            self._newest[segment.shape] = self._newest[None] = int(snapshot.segment_of[start]), pixel_u_mm, pixel_v_mm
            if start == 0 or snapshot.segment(start - 1) is not segment:
                edges = edge_map(segment, self._chain.rows[start, chain.PIXEL_U])
                if edges is not None:
                    self._edge_maps[int(snapshot.segment_of[start])] = self._device.xp.asarray(edges)
        self._edge_addresses = np.zeros(len(snapshot.segments), np.int64)
        self._edge_addresses[list(self._edge_maps)] = [
            self._device.address(edges) for edges in self._edge_maps.values()
        ]

    @classmethod
    def estimate_bytes(cls, snapshot: Snapshot, settings: AdaptiveSettings) -> int:
        masks = sum(segment.mask.size for segment, _, _ in snapshot.runs() if segment.mask is not None)
        return 8 * (chain.FIELDS + chain.SIEVE_FIELDS) * len(snapshot) + masks

    @property
    def nbytes(self) -> int:
        edges = sum(map(len, self._edge_maps.values()))
        return self._chain.rows.nbytes + self._chain.sieve.nbytes + edges

    def reslice(self, plane: Plane, settings: AdaptiveSettings) -> View:
        image, confidence = self._render(plane.image_to_world[None], plane.shape, settings)
        return View(self._device.to_host(image)[0], confidence[0])

    def reslice_many(self, planes: Sequence[Plane], settings: AdaptiveSettings, on_device: bool) -> View:
        image, confidence = self._render(
            np.array([plane.image_to_world for plane in planes]), planes[0].shape, settings
        )
        return View(image if on_device else self._device.to_host(image), confidence)

    def _render(self, poses: Floats, shape: Shape, settings: AdaptiveSettings) -> tuple[Array, Array]:
        image, confidence = self._device.blank_stack(len(poses), shape)
        request = self._request(shape, settings)
        step = max(1, min(_PIXELS_PER_PLAN // (shape[0] * shape[1]), 256))
        for start in range(0, len(poses), step):
            part = slice(start, start + step)
            plan = make_plan(poses[part], request, self._tables)
            self._draw(plan, np.arange(len(plan.spans), dtype=np.int32), image[part], confidence[part])
        return image, confidence

    def _request(self, shape: Shape, settings: AdaptiveSettings) -> Request:
        like = self._newest.get(shape) or self._newest.get(None, (0, 1.0, 1.0))
        follows = float(settings.follow_tissue and self._has_give)
        return Request(
            *(*shape, settings.radius_mm, settings.k_beam, settings.k_normal, settings.k_newer, follows, *like)
        )

    def _draw(self, plan: Plan, tiles: Array, image: Array, confidence: Array) -> None:
        """Draw with the frames at hand. If one that matters was missing, page in those that matter and draw again."""
        device, frames, ids = self._device, self._frames, self._snapshot.stored_as[plan.frames]
        addresses = np.empty((len(ids), 2), np.int64)
        addresses[:, 1] = self._edge_addresses[self._snapshot.segment_of[plan.frames]]

        def draw(used: Array) -> None:
            tables = (plan.spans, plan.lists, plan.entries, addresses, used)
            device.run(draw_tiles, len(tiles), tiles, *image.shape[1:], *tables, image, confidence)

        with frames.holding(ids, load=False) as addresses[:, 0]:
            if addresses[:, 0].all():
                return draw(np.ones(len(ids), np.int32))
            draw(used := device.xp.zeros(len(ids), np.int32))
        needed = np.flatnonzero(device.to_host(used))
        if addresses[needed, 0].all():
            return
        if len(tiles) > 1 and self._snapshot.store.sizes()[np.unique(ids[needed])].sum() > frames.batch_bytes:
            # Too many to hold at once. Tiles whose best frames are close in time share most of theirs.
            best = plan.frames[plan.lists[np.minimum(plan.spans[tiles, 0], len(plan.lists) - 1)]]
            for half in np.array_split(tiles[np.argsort(best, kind="stable")], 2):
                self._draw(plan, half, image, confidence)
            return
        addresses[:, 0] = 0
        with frames.holding(ids[needed]) as addresses[needed, 0]:
            draw(used)
