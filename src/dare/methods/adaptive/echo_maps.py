"""Keeping frames' echo maps on the device, and reading them in kernels."""

import threading
from weakref import WeakKeyDictionary

import numpy as np

from dare.arrays import Array
from dare.kernels import threads
from dare.kernels.access import item, word_at
from dare.kernels.compile import step
from dare.kernels.device import Device
from dare.kernels.lanes import Lanes, to_float, to_int
from dare.kernels.ramps import clamped, mixed
from dare.kernels.records import flat
from dare.methods.adaptive.echoes import ANCHOR_UNIT_MM, SHARE_UNIT, SKIN_UNIT_MM, make_maps, map_bytes
from dare.methods.adaptive.looks import LOOK, Looks
from dare.store.growing import Growing
from dare.store.pages import SLACK_BYTES
from dare.store.snapshot import Snapshot
from dare.sweep import CHUNK_BYTES

_SHARE_OF_BUDGET = 0.25
"""Of the frames that may be held at once. Past that, all maps are given up, and made again as they are needed."""
_FRAMES_PER_THREAD = 4


def host_maps(snapshot: Snapshot, looks: Looks, frames: Array) -> Array:
    """The maps of frames that share a look, end to end."""
    number = looks.of_segment[snapshot.segment_of[frames[0]]]
    look, edges = looks.table[number : number + 1], looks.edge_maps[number]
    maps = np.zeros(len(frames) * map_bytes(look[0]) + SLACK_BYTES, np.uint8)
    pixels_mm = np.linalg.norm(snapshot.image_to_world[frames, :3, 1], axis=1)
    with snapshot.store.holding(snapshot.stored_as[frames]) as pixels:
        known = pixels, 0 if edges is None else edges.ctypes.data, pixels_mm, look, flat(look)
        rows = maps[:-SLACK_BYTES].reshape(len(frames), -1)
        threads.run(make_maps, *known, rows, most_threads=1 + len(frames) // _FRAMES_PER_THREAD)
    return maps


class _Shelf:
    """Maps by the ids of their frames. It only grows, so whoever holds it may read the maps that it had."""

    def __init__(self) -> None:
        self.address = Growing(np.int64)
        self.batches: list[tuple[Array, Array]] = []
        """Some ids, and their maps."""
        self.nbytes = 0

    def addresses(self, ids: Array, id_count: int) -> Array:
        if id_count > len(self.address.items):
            self.address.extend(np.zeros(id_count - len(self.address.items)))
        found: Array = self.address.items[ids]
        return found

    def add(self, ids: Array, maps: Array, address: int) -> None:
        self.address.items[ids] = address + (len(maps) - SLACK_BYTES) // len(ids) * np.arange(len(ids))
        self.batches.append((ids, maps))
        self.nbytes += len(maps)


class EchoMaps:
    """The maps of one exam. Each is made when a plane first comes near its frame, so opening an exam reads none."""

    def __init__(self, device: Device) -> None:
        self._device, self._shelf, self._lock = device, _Shelf(), threading.Lock()

    @classmethod
    def of_exam(cls, snapshot: Snapshot, device: Device) -> "EchoMaps":
        """A map depends on its frame alone, so it outlives any change to poses and passes."""
        maps = _by_exam.setdefault(snapshot.derived, {}).setdefault(device, cls(device))
        maps._keep_only(snapshot)
        return maps

    @property
    def nbytes(self) -> int:
        return self._shelf.nbytes

    def addresses(self, snapshot: Snapshot, looks: Looks, frames: Array) -> tuple[Array, object]:
        """Where these frames' maps lie, and an object to hold for as long as they are read."""
        ids, id_count = snapshot.stored_as[frames], len(snapshot.store.sizes())
        with self._lock:
            found = self._shelf.addresses(ids, id_count)
            if not found.all():
                if self._shelf.nbytes > _SHARE_OF_BUDGET * snapshot.store.batch_bytes:
                    self._shelf = _Shelf()
                missing = np.unique(frames[self._shelf.addresses(ids, id_count) == 0])
                numbers = looks.of_segment[snapshot.segment_of[missing]]
                for number in np.unique(numbers).tolist():
                    self._make(snapshot, looks, missing[numbers == number])
                found = self._shelf.addresses(ids, id_count)
            return found, self._shelf

    def _make(self, snapshot: Snapshot, looks: Looks, frames: Array) -> None:
        rows, columns = snapshot.segment(frames[0]).shape
        at_once = max(1, int(min(4 * CHUNK_BYTES, snapshot.store.batch_bytes)) // (rows * columns))
        for start in range(0, len(frames), at_once):
            maps = self._device.xp.asarray(host_maps(snapshot, looks, frames[start : start + at_once]))
            self._shelf.add(snapshot.stored_as[frames[start : start + at_once]], maps, self._device.address(maps))

    def _keep_only(self, snapshot: Snapshot) -> None:
        with self._lock:
            id_count = max(len(snapshot.store.sizes()), len(self._shelf.address.items))
            in_use = np.zeros(id_count, bool)
            in_use[snapshot.stored_as] = True
            kept = [batch for batch in self._shelf.batches if in_use[batch[0]].any()]
            if len(kept) < len(self._shelf.batches):
                self._shelf = _Shelf()
                for ids, maps in kept:
                    self._shelf.addresses(ids, id_count)
                    self._shelf.add(ids, maps, self._device.address(maps))


_by_exam: WeakKeyDictionary[object, dict[Device, EchoMaps]] = WeakKeyDictionary()


@step
def _between(cell: Lanes, count: float) -> tuple[Lanes, Lanes]:
    """The cell before a place, and how far past it that place is."""
    inside = clamped(cell, 0.0, count - 1.001)
    return to_int(inside), inside - to_float(to_int(inside))


@step
def _depth_cell(looks: Array, at: int, depth_px: Lanes) -> tuple[Lanes, Lanes]:
    cell = (depth_px - item(looks, at + LOOK.first_depth)) * item(looks, at + LOOK.per_cell)
    return _between(cell, item(looks, at + LOOK.depths))


@step
def _pair(word: Lanes, shift: int, share: Lanes) -> Lanes:
    """Interpolate between two bytes of a word that lie two apart."""
    return mixed(to_float((word >> shift) & 255), to_float((word >> (shift + 16)) & 255), share)


@step
def cell_at(address: int, looks: Array, at: int, beam: Lanes, depth_px: Lanes, wanted: Lanes) -> tuple[Lanes, Lanes]:
    """Transmission and texture, each about 1 in plain tissue."""
    beams = to_int(item(looks, at + LOOK.beams))
    column, across = _between(beam, item(looks, at + LOOK.beams))
    row, down = _depth_cell(looks, at, depth_px)
    place = 2 * (row * beams + column)
    upper, lower = word_at(address, place, wanted), word_at(address, place + 2 * beams, wanted)
    transmission = mixed(_pair(upper, 0, across), _pair(lower, 0, across), down)
    return transmission * SHARE_UNIT, mixed(_pair(upper, 8, across), _pair(lower, 8, across), down) * SHARE_UNIT


@step
def anchor_and_skin_mm(address: int, looks: Array, at: int, beam: Lanes, wanted: Lanes) -> tuple[Lanes, Lanes]:
    column, across = _between(beam, item(looks, at + LOOK.beams))
    cells = to_int(item(looks, at + LOOK.beams) * item(looks, at + LOOK.depths))
    word = word_at(address, 2 * (column + cells), wanted)
    return _pair(word, 0, across) * ANCHOR_UNIT_MM, _pair(word, 8, across) * SKIN_UNIT_MM


@step
def gain_at(address: int, looks: Array, at: int, depth_px: Lanes, wanted: Lanes) -> Lanes:
    row, down = _depth_cell(looks, at, depth_px)
    start = to_int(2.0 * item(looks, at + LOOK.beams) * (item(looks, at + LOOK.depths) + 1.0))
    word = word_at(address, row + start, wanted)
    return mixed(to_float(word & 255), to_float((word >> 8) & 255), down)
