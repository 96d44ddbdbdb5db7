"""What methods derive from frames and would rather not derive again. Whatever is missing or damaged is made anew."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from dare.arrays import Array
from dare.errors import DareError

Arrays = Mapping[str, Array]
Loader = Callable[[], Arrays | None]
"""Gives cached arrays, or None if they are damaged."""
STACK = "frames"
"""The name of the one array that holds something for each of several frames."""


@dataclass(frozen=True, kw_only=True)
class CacheLabel:
    """What some arrays were derived from: the whole exam, or single frames."""

    name: str
    key: str = ""
    """For the whole exam: all that the arrays depend on. A name keeps only its last key."""
    frames: tuple[int, ...] = ()
    """For single frames: their ids in the store."""


class DerivedData:
    """The cache of one exam. Any thread may use it."""

    def __init__(self) -> None:
        self.write: Callable[[CacheLabel, Arrays], None] | None = None
        """While the exam is being recorded, this puts arrays in its file."""
        self._lock = threading.Lock()
        self._whole: dict[str, tuple[str, Loader]] = {}
        self._of_frames: dict[str, dict[int, tuple[Loader, int]]] = {}

    def get(self, name: str, key: str) -> Arrays | None:
        """The arrays that were put under this name and key. Do not write to them."""
        known_key, load = self._whole.get(name, (None, None))
        return load() if load and known_key == key else None

    def put(self, name: str, key: str, arrays: Arrays) -> None:
        """Keep arrays of numbers that were derived from the whole exam, in place of those with the same name."""
        self._add(CacheLabel(name=name, key=key), dict(arrays))

    def of_frames(self, name: str, ids: Array, stack: Array, derive: Callable[[int, int], None]) -> None:
        """Fill `stack`, which has an item for each frame. `derive(start, stop)` fills in a run that is not cached.

        The cache then refers to `stack` itself, so that nothing is held twice.
        """
        found = self._fetch(name, ids, stack)
        for start, stop in np.flatnonzero(np.diff(~found, prepend=False, append=False)).reshape(-1, 2).tolist():
            derive(start, stop)
            self._write(CacheLabel(name=name, frames=tuple(ids[start:stop].tolist())), {STACK: stack[start:stop]})
        self.refer(CacheLabel(name=name, frames=tuple(ids.tolist())), lambda: {STACK: stack})

    def refer(self, label: CacheLabel, load: Loader) -> None:
        """Note where some arrays can be had."""
        with self._lock:
            if label.frames:
                entries = self._of_frames.setdefault(label.name, {})
                entries.update({frame: (load, index) for index, frame in enumerate(label.frames)})
            else:
                self._whole[label.name] = label.key, load

    def keep_only(self, ids: Array) -> None:
        kept = set(ids.tolist())
        with self._lock:
            for name, entries in self._of_frames.items():
                self._of_frames[name] = {frame: entry for frame, entry in entries.items() if frame in kept}

    def copy_to(self, other: "DerivedData", ids: Array, other_ids: Array) -> None:
        """Pass on all that concerns the frames `ids`, which `other` knows as `other_ids`."""
        for name, (key, load) in self._whole.copy().items():
            if arrays := load():
                other.put(name, key, arrays)
        for name in list(self._of_frames):
            for load, (places, indices) in self._grouped(name, ids).items():
                if (stack := (load() or {}).get(STACK)) is not None:
                    other._add(CacheLabel(name=name, frames=tuple(other_ids[places].tolist())), {STACK: stack[indices]})

    def _add(self, label: CacheLabel, arrays: Arrays) -> None:
        self._write(label, arrays)
        self.refer(label, lambda: arrays)

    def _write(self, label: CacheLabel, arrays: Arrays) -> None:
        if write := self.write:
            with suppress(OSError, DareError):  # A full disk is reported with the next frame, which does matter.
                write(label, arrays)

    def _fetch(self, name: str, ids: Array, stack: Array) -> Array:
        """Copy in what is cached, and return for which frames that is."""
        found = np.zeros(len(ids), bool)
        for load, (places, indices) in self._grouped(name, ids).items():
            cached = (load() or {}).get(STACK)
            if cached is not None and (cached.shape[1:], cached.dtype) == (stack.shape[1:], stack.dtype):
                stack[places], found[places] = cached[indices], True
        return found

    def _grouped(self, name: str, ids: Array) -> dict[Loader, tuple[list[int], list[int]]]:
        """For each cached stack that has some of these frames: their places in `ids`, and in that stack."""
        groups: dict[Loader, tuple[list[int], list[int]]] = {}
        with self._lock:
            entries = self._of_frames.get(name, {})
            for place, frame in enumerate(ids.tolist()):
                if entry := entries.get(frame):
                    places, indices = groups.setdefault(entry[0], ([], []))
                    places.append(place)
                    indices.append(entry[1])
        return groups
