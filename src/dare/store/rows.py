"""What is known of each frame beside its pixels, as columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dare.arrays import Array, Floats
from dare.store.growing import Growing

_COLUMNS = ("image_to_world", "timestamps_s", "segment_of", "stored_as", "rank")


@dataclass(frozen=True, kw_only=True, eq=False)
class FrameRows:
    image_to_world: Floats
    timestamps_s: Floats
    segment_of: Array
    stored_as: Array
    rank: Array
    """Frames are ordered by this: see `rank_of`."""
    values: Mapping[str, Floats]

    def __len__(self) -> int:
        return len(self.rank)

    def __getitem__(self, keep: Array | slice) -> "FrameRows":
        values = {name: numbers[keep] for name, numbers in self.values.items()}
        return FrameRows(values=values, **{name: getattr(self, name)[keep] for name in _COLUMNS})


def rank_of(pass_id: int, places: Array) -> Array:
    """Numbers that order frames by pass, and then by their place in it."""
    return (pass_id << 32) + places.astype(np.int64)


def pass_of_rank(rank: Array) -> Array:
    return rank >> 32


class GrowingRows:
    """Rows that grow at their end, while earlier `items` stay valid. A value that a frame lacks is NaN."""

    def __init__(self, parts: Sequence[FrameRows] = ()) -> None:
        types = Growing(np.float64, 4, 4), Growing(np.float64), Growing(np.int32), Growing(np.int32), Growing(np.int64)
        self._columns = dict(zip(_COLUMNS, types, strict=True))
        self._values: dict[str, Growing] = {}
        for rows in parts:
            self.extend(rows)

    def __len__(self) -> int:
        return len(self._columns["rank"].items)

    @property
    def items(self) -> FrameRows:
        values = {name: column.items for name, column in self._values.items()}
        return FrameRows(values=values, **{name: column.items for name, column in self._columns.items()})

    def extend(self, rows: FrameRows) -> None:
        for name in rows.values:
            if name not in self._values:
                self._values[name] = Growing(np.float64)
                self._values[name].extend(np.full(len(self), np.nan))
        for name, column in self._values.items():
            column.extend(rows.values[name] if name in rows.values else np.full(len(rows), np.nan))
        for name, column in self._columns.items():
            column.extend(getattr(rows, name))
