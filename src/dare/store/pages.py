"""Frames held in slabs of host or GPU memory, within an allowance, for kernels to read by address."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from dare.arrays import Array
from dare.store.growing import Growing

SLACK_BYTES = 64
"""Kernels read whole words, and so may look a few bytes past a frame."""
_SLAB_BYTES = 1 << 25


class Pages:
    """A cache of frames. When it is full, the slab that was used longest ago is given up."""

    def __init__(
        self,
        allowance_bytes: int,
        sizes: Callable[[], Array],
        allocate: Callable[[int], tuple[Any, int]],
        fill: Callable[[Any, Array], None],
    ) -> None:
        """`allocate` gives a byte array and its address; `fill` writes frames, end to end, into part of one."""
        self.allowance_bytes = allowance_bytes
        self._sizes, self._allocate, self._fill = sizes, allocate, fill
        self._slab_bytes = min(_SLAB_BYTES, allowance_bytes // 16)
        self._lock = threading.Lock()
        self._address, self._slab_of = Growing(np.int64), Growing(np.int64)
        self._slabs: dict[int, tuple[Any, int]] = {}
        self._last_used = Growing(np.int64)
        self._clock = self._filled = self.nbytes = 0

    @property
    def batch_bytes(self) -> int:
        """The most that should be held at once."""
        return self.allowance_bytes // 2

    @contextmanager
    def holding(self, ids: Array, load: bool = True) -> Iterator[Array]:
        """Yield the addresses of frames, which stay in place until the block ends. Without `load`, some may be 0."""
        with self._lock:
            sizes = self._sizes()
            if unseen := len(sizes) - len(self._address.items):
                self._address.extend(np.zeros(unseen))
                self._slab_of.extend(np.zeros(unseen))
            self._clock += 1
            addresses = self._address.items[ids]
            if load and not addresses.all():
                self._load(self._make_room(np.unique(ids), sizes), sizes)
                addresses = self._address.items[ids]
            self._last_used.items[self._slab_of.items[ids[addresses != 0]]] = self._clock
            yield addresses

    def preload(self, ids: Array) -> None:
        """Load frames now, if all that there are can be held together."""
        if len(ids) and self._sizes().sum() <= self.batch_bytes:
            with self.holding(ids):
                pass

    def limit(self, allowance_bytes: int) -> None:
        """Change the allowance, and give up what no longer fits."""
        self.allowance_bytes = allowance_bytes
        if self.nbytes > allowance_bytes:
            with self._lock:
                while self.nbytes > allowance_bytes:
                    self._give_up_oldest()

    def keep_only(self, ids: Array) -> None:
        """Give up the slabs that hold none of these frames."""
        with self._lock:
            seen = ids[ids < len(self._address.items)]
            needed = set(self._slab_of.items[seen[self._address.items[seen] != 0]].tolist())
            for slab in self._slabs.keys() - needed:
                self._give_up(slab)

    def _give_up_oldest(self) -> None:
        self._give_up(min(self._slabs, key=self._last_used.items.__getitem__))

    def _give_up(self, slab: int) -> None:
        self.nbytes -= len(self._slabs.pop(slab)[0])
        self._address.items[self._slab_of.items == slab] = 0

    def _make_room(self, ids: Array, sizes: Array) -> Array:
        """Give up slabs until the missing frames fit, and return those frames."""
        address, slab_of, last_used = self._address.items, self._slab_of.items, self._last_used.items
        last_used[slab_of[ids[address[ids] != 0]]] = self._clock
        while True:
            missing: Array = ids[address[ids] == 0]
            if not self._slabs or self.nbytes + 1.1 * sizes[missing].sum() + self._slab_bytes <= self.allowance_bytes:
                return missing
            self._give_up_oldest()

    def _load(self, ids: Array, sizes: Array) -> None:
        while len(ids):
            newest = len(self._last_used.items) - 1
            room = len(self._slabs[newest][0]) - SLACK_BYTES - self._filled if newest in self._slabs else 0
            ends = np.cumsum(sizes[ids])
            count = int(np.searchsorted(ends, room, side="right"))
            if count == 0:
                size = int(sizes[ids[0]])
                self._slabs[newest + 1] = self._allocate(size * max(1, self._slab_bytes // size) + SLACK_BYTES)
                self._last_used.extend([self._clock])
                self.nbytes += len(self._slabs[newest + 1][0])
                self._filled = 0
                continue
            (slab, address), fitting, ids = self._slabs[newest], ids[:count], ids[count:]
            self._fill(slab[self._filled : self._filled + int(ends[count - 1])], fitting)
            self._address.items[fitting] = address + self._filled + ends[:count] - sizes[fitting]
            self._slab_of.items[fitting] = newest
            self._filled += int(ends[count - 1])
