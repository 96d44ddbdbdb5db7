"""Method `adaptive`: its settings, and the path from a plane to a preview."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import ClassVar, Self

import numpy as np

from dare.arrays import Array
from dare.errors import DareError
from dare.kernels.device import device_named
from dare.kernels.grid import THREADS
from dare.kernels.lanes import WIDTH
from dare.kernels.records import flat
from dare.methods.adaptive.chain import ChainedFrame, FrameBounds, FrameChain
from dare.methods.adaptive.draw import draw_tiles
from dare.methods.adaptive.echo_maps import EchoMaps
from dare.methods.adaptive.echoes import map_bytes
from dare.methods.adaptive.entry import ADDRESSES, ECHO_MAP, EDGE_MAP, NODE, PIXELS
from dare.methods.adaptive.lighting import light_nodes, trace_beams
from dare.methods.adaptive.looks import Looks, asked_look, look_of
from dare.methods.adaptive.plan import Plan, groups_of, make_plan, skip_outside
from dare.methods.adaptive.revisits import revisits
from dare.methods.adaptive.sighting import Asked, ExamTables, is_surveyed
from dare.methods.adaptive.survey import survey_nodes
from dare.methods.adaptive.tissue import TissueEstimate
from dare.methods.base import Model, Settings
from dare.probe import Plane
from dare.store.frames import FrameStore
from dare.store.pages import Pages
from dare.store.snapshot import Snapshot
from dare.view import View

_PIXELS_PER_PLAN = 1 << 25
"""A batch is planned and drawn this much at a time."""
_AIR_MM = 15.0
_SWITCHES = ("follow_tissue", "follow_beam", "one_pass_in_conflict")


@dataclass(frozen=True, kw_only=True)
class AdaptiveSettings(Settings):
    PER_RESLICE: ClassVar[frozenset[str]] = frozenset({"radius_mm", "k_beam", "k_normal", "k_newer", *_SWITCHES})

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
    follow_beam: bool = True
    """Whether shadows, enhancement and depth gain are those of the asked probe."""
    one_pass_in_conflict: bool = True
    """Whether the newest pass alone shows where passes disagree."""

    def __post_init__(self) -> None:
        self.check_number("radius_mm", 0, 10)
        for name in ("k_beam", "k_normal", "k_newer"):
            self.check_number(name, 0, 100)
        for name in _SWITCHES:
            if getattr(self, name) not in (True, False):
                raise DareError(f"{name} must be true or false, not {getattr(self, name)!r}.")
            object.__setattr__(self, name, bool(getattr(self, name)))


class AdaptiveModel(Model[AdaptiveSettings]):
    DEFAULTS = AdaptiveSettings()
    RUNS_ON_CUDA = True

    def __init__(self, snapshot: Snapshot, settings: AdaptiveSettings, device: str, earlier: Self | None) -> None:
        self._snapshot, self._device = snapshot, device_named(device)
        self._looks: Looks = Looks(snapshot.segments, self._device, earlier._looks if earlier else None)
        self._chain: FrameChain = FrameChain(snapshot, self._looks, earlier._chain if earlier else None)
        self.tissue: TissueEstimate = TissueEstimate(
            snapshot, self._looks, self._chain, earlier.tissue if earlier else None
        )
        states = revisits(snapshot, self._chain, self._looks.table, earlier._tables.revisits if earlier else None)
        self._tables: ExamTables = ExamTables(self._looks.table, self._chain.frames, self._chain.bounds, states)
        self._frames: FrameStore | Pages = earlier._frames if earlier else self._device.frames(snapshot.store)
        self._echo_maps: EchoMaps = earlier._echo_maps if earlier else EchoMaps.of_exam(snapshot, self._device)
        self._paged_in: int = earlier._paged_in if earlier else 0

        added = np.arange(len(earlier._snapshot) if earlier else 0, len(snapshot))
        self._device.preload(self._frames, snapshot.stored_as[added])
        with snapshot.store.holding(snapshot.stored_as[added], load=False) as addresses:
            at_hand = added[(addresses != 0) & self._chain.bounds["is_key"][added]]
        self._echo_maps.addresses(snapshot, self._looks, at_hand)

    @classmethod
    def estimate_bytes(cls, snapshot: Snapshot, settings: AdaptiveSettings) -> int:
        total = (ChainedFrame.dtype.itemsize + FrameBounds.dtype.itemsize) * len(snapshot)
        sizes = {}
        for segment, start, stop in snapshot.runs():
            if segment.look not in sizes:
                sizes[segment.look] = map_bytes(look_of(segment.shape, segment.probe, segment.mask)[0])
                total += 0 if segment.mask is None else segment.mask.size
            total += (stop - start) * sizes[segment.look]
        return total

    @property
    def nbytes(self) -> int:
        return self._chain.frames.nbytes + self._chain.bounds.nbytes + self._looks.nbytes + self._echo_maps.nbytes

    def page_in(self) -> None:
        snapshot, store = self._snapshot, self._snapshot.store
        if store.sizes().sum() <= store.batch_bytes:
            unread, self._paged_in = np.arange(self._paged_in, len(snapshot)), len(snapshot)
            with self._frames.holding(snapshot.stored_as[unread]):
                pass
            self._echo_maps.addresses(snapshot, self._looks, unread)

    def reslice(self, plane: Plane, settings: AdaptiveSettings) -> View:
        image, confidence = self._device.blank_stack(1, plane.shape)
        self._render([plane], settings, image, confidence)
        return View(self._device.to_host(image)[0], confidence[0])

    def reslice_many(self, planes: Sequence[Plane], settings: AdaptiveSettings, on_device: bool) -> View:
        shape = planes[0].shape
        image, confidence = self._device.blank_stack(len(planes), shape)
        at_once = max(1, min(_PIXELS_PER_PLAN // (shape[0] * shape[1]), 256))
        for _, batch in groupby(range(len(planes)), lambda index: (index // at_once, planes[index].probe)):
            indices = list(batch)
            part = slice(indices[0], indices[-1] + 1)
            self._render(planes[part], settings, image[part], confidence[part])
        return View(image if on_device else self._device.to_host(image), confidence)

    def _render(self, planes: Sequence[Plane], settings: AdaptiveSettings, image: Array, confidence: Array) -> None:
        like, poses = planes[0], np.array([plane.image_to_world for plane in planes])
        asked, own = self._asked(like, settings), asked_look(like.shape, like.probe)
        plan = make_plan(poses, own, asked, self._tables)
        for index, plane in enumerate(planes):
            if plane.mask is not None:
                skip_outside(plan, index, plane.mask)
        addresses = np.empty((len(plan.frames), ADDRESSES), np.int64)
        addresses[:, EDGE_MAP] = self._looks.edge_addresses[self._chain.frames["look"][plan.frames]]
        groups = groups_of(like.shape)
        node_shape, nodes = (4 * groups[0], 4 * groups[1]), self._device.xp.empty(1, np.float32)
        shared = flat(plan.viewers), flat(own), flat(self._looks.table)
        if is_surveyed(asked):
            addresses[:, ECHO_MAP], _held = self._echo_maps.addresses(self._snapshot, self._looks, plan.frames)
            count = len(plan.groups)
            nodes = self._device.xp.empty(count * WIDTH * NODE.size, np.float32)
            lists = flat(plan.groups, np.int32), plan.lists, flat(plan.entries), addresses
            self._device.run(survey_nodes, -(-count // WIDTH), count, *node_shape, *shared, *lists, nodes, effort=16)
        if asked.relights:
            sound = self._device.xp.empty(len(poses) * int(own["beams"][0] * own["depths"][0]), np.float32)
            self._device.run(trace_beams, len(poses), *node_shape, shared[1], nodes, sound, effort=16)
            blocks = len(poses) * -(-node_shape[0] * node_shape[1] // THREADS)
            self._device.run(light_nodes, blocks, *node_shape, shared[1], nodes, sound)

        def draw(tiles: Array, used: Array) -> None:
            lists = flat(plan.tiles, np.int32), plan.lists, flat(plan.entries), addresses, used
            sizes = *like.shape, *node_shape
            self._device.run(draw_tiles, len(tiles), tiles, *sizes, *shared, *lists, nodes, image, confidence)

        self._draw_paged(plan, np.arange(len(plan.tiles), dtype=np.int32), addresses[:, PIXELS], draw)

    def _asked(self, plane: Plane, settings: AdaptiveSettings) -> Asked:
        has_probe, tissue = plane.probe is not None, self.tissue
        follows, (sideways, downwards) = float(settings.follow_tissue and has_probe), tissue.axes
        return Asked(
            rows=plane.shape[0],
            columns=plane.shape[1],
            has_probe=has_probe,
            radius_mm=settings.radius_mm,
            k_beam=settings.k_beam,
            k_normal=settings.k_normal,
            k_newer=settings.k_newer,
            jitter_u=follows * sideways.jitter,
            jitter_u_mm=follows * sideways.jitter_range_mm,
            jitter_v=follows * downwards.jitter,
            jitter_v_mm=follows * downwards.jitter_range_mm,
            presses=follows * tissue.softness,
            pulls=tissue.give.pulls,
            fade=tissue.give.fade,
            air_mm=_AIR_MM if settings.follow_tissue and tissue.softness > 0 else 0.0,
            relights=settings.follow_beam and has_probe,
            separates=settings.one_pass_in_conflict,
        )

    def _draw_paged(self, plan: Plan, tiles: Array, pixels: Array, draw: Callable[[Array, Array], None]) -> None:
        """Draw with the frames at hand. If one that matters was missing, page in those that matter and draw again.

        `pixels` takes the frames' addresses. `draw(tiles, used)` marks the entries that matter.
        """
        device, frames, ids = self._device, self._frames, self._snapshot.stored_as[plan.frames]
        with frames.holding(ids, load=False) as pixels[:]:
            if pixels.all():
                return draw(tiles, np.ones(len(ids), np.int32))
            draw(tiles, used := device.xp.zeros(len(ids), np.int32))
        needed = np.flatnonzero(device.to_host(used))
        if pixels[needed].all():
            return
        if len(tiles) > 1 and self._snapshot.store.sizes()[np.unique(ids[needed])].sum() > frames.batch_bytes:
            # Too many to hold at once. Tiles whose best frames are close in time share most of theirs.
            best = plan.frames[plan.lists[np.minimum(plan.tiles["start"][tiles], len(plan.lists) - 1)]]
            for half in np.array_split(tiles[np.argsort(best, kind="stable")], 2):
                self._draw_paged(plan, half, pixels, draw)
            return
        pixels[:] = 0
        with frames.holding(ids[needed]) as pixels[needed]:
            draw(tiles, used)
