"""An array that grows at its end while earlier views of it stay valid."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dare.arrays import Array


class Growing:
    def __init__(self, dtype: DTypeLike, *item_shape: int) -> None:
        self._room: Array = np.zeros((0, *item_shape), dtype)
        self.items: Array = self._room

    def extend(self, items: ArrayLike) -> Array:
        """Append, in amortised constant time, and return all items."""
        new = np.asarray(items)
        start, stop = len(self.items), len(self.items) + len(new)
        if stop > len(self._room):
            self._room = np.zeros((max(stop, 2 * start), *self._room.shape[1:]), self._room.dtype)
            self._room[:start] = self.items
        self._room[start:stop] = new
        self.items = self._room[:stop]
        return self.items
