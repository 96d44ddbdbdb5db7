"""Which frames an exam holds, and in what order."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain

import numpy as np

from dare.arrays import Array, Floats
from dare.store.corrections import CORRECTION, corrected
from dare.store.derived import DerivedData
from dare.store.frames import FrameStore
from dare.store.rows import FrameRows, GrowingRows, pass_of_rank
from dare.store.segment import Segment
from dare.store.snapshot import Snapshot
from dare.sweep import is_usable


class Contents:
    """Adding at the end is cheap, and keeps the lineage. Any other change goes through all rows, and starts a new one.

    So frames that belong further back wait until `settle` places them together.
    """

    def __init__(self, store: FrameStore, derived: DerivedData) -> None:
        self.store, self.derived = store, derived
        self.dropped: set[int] = set()
        self.late: list[tuple[Segment, FrameRows]] = []
        self.reset((), GrowingRows().items)

    @property
    def rows(self) -> FrameRows:
        """Unusable frames too, with their recorded poses."""
        return self._recorded.items

    def add(self, segment: Segment, rows: FrameRows) -> None:
        """The rows' `segment_of` is filled in here."""
        if segment.pass_id in self.dropped:
            return
        is_in_last_pass = not self.segments or segment.pass_id >= self.segments[-1].pass_id
        if not (is_in_last_pass and rows.rank[0] > self._last_rank):
            self.late.append((segment, rows))
            return
        if not self.segments or self.segments[-1] is not segment:
            self.segments += (segment,)
        self._extend(replace(rows, segment_of=np.full(len(rows), len(self.segments) - 1)))

    def settle(self) -> None:
        """Put late frames in their place. Of two with one rank, the later to arrive stays."""
        if not self.late:
            return
        segments = list(dict.fromkeys(chain(self.segments, (segment for segment, _ in self.late))))
        index_of = {segment: index for index, segment in enumerate(segments)}
        renumbered = np.array([index_of[segment] for segment in self.segments], np.int32)[self.rows.segment_of]
        late = [replace(rows, segment_of=np.full(len(rows), index_of[segment])) for segment, rows in self.late]
        rows = GrowingRows([replace(self.rows, segment_of=renumbered), *late]).items
        _, from_the_end = np.unique(rows.rank[::-1], return_index=True)
        self.late = []
        self.reset(*_in_runs(segments, rows[len(rows) - 1 - from_the_end]))
        if len(from_the_end) < len(rows):
            self.free_the_rest()

    def drop(self, passes: list[int]) -> None:
        self.settle()
        self.dropped.update(passes)
        self.reset(self.segments, self.rows[~np.isin(pass_of_rank(self.rows.rank), passes)])
        self.free_the_rest()

    def set_values(self, ids: Array, values: Mapping[str, Floats]) -> None:
        """Give new values to those of the frames `ids` that are still here."""
        self.settle()
        rows = self.rows
        _, here, given = np.intersect1d(rows.stored_as, ids, return_indices=True)
        changed = {name: rows.values.get(name, np.full(len(rows), np.nan)).copy() for name in values}
        for name, numbers in values.items():
            changed[name][here] = numbers[given]
        self.reset(self.segments, replace(rows, values={**rows.values, **changed}))

    def correction_at(self, rank: int) -> dict[str, Floats]:
        """The correction of the frame that a late one replaces or comes before: the patient lay the same for both."""
        rows = self.rows
        index = int(np.searchsorted(rows.rank, rank))
        names = [name for name in CORRECTION if name in rows.values and index < len(rows)]
        return {name: rows.values[name][index : index + 1] for name in names}

    def reset(self, segments: tuple[Segment, ...], rows: FrameRows) -> None:
        self.segments = segments
        self._recorded, self._shown = GrowingRows(), GrowingRows()
        self._lineage, self._recorded_lineage = object(), object()
        self._last_rank = -1
        self._snapshot: Snapshot | None = None
        if len(rows):
            self._extend(rows)

    def free_the_rest(self) -> None:
        """Let go of the memory of frames that are no longer here. Call it just after `reset`."""
        ids = np.concatenate([self.rows.stored_as, *(rows.stored_as for _, rows in self.late)])
        self.store = self.store.keeping(ids)

    def snapshot(self) -> Snapshot:
        """The same object for as long as nothing changes."""
        if self._snapshot is None:
            recorded = self._snapshot_of(self.rows, self._recorded_lineage, None)
            self._snapshot = self._snapshot_of(self._shown.items, self._lineage, recorded)
        return self._snapshot

    def _extend(self, rows: FrameRows) -> None:
        self._snapshot = None
        self._recorded.extend(rows)
        self._last_rank = int(rows.rank[-1])
        values = {name: numbers for name, numbers in rows.values.items() if name not in CORRECTION}
        shown = replace(rows, image_to_world=corrected(rows.image_to_world, rows.values), values=values)
        self._shown.extend(shown[is_usable(rows.values, len(rows))])

    def _snapshot_of(self, rows: FrameRows, lineage: object, recorded: Snapshot | None) -> Snapshot:
        return Snapshot(
            segments=self.segments,
            image_to_world=rows.image_to_world,
            timestamps_s=rows.timestamps_s,
            segment_of=rows.segment_of,
            stored_as=rows.stored_as,
            values=rows.values,
            store=self.store,
            derived=self.derived,
            lineage=lineage,
            recorded=recorded,
        )


def _in_runs(segments: list[Segment], rows: FrameRows) -> tuple[tuple[Segment, ...], FrameRows]:
    """List a segment once for each run of its frames, so that `segment_of` never falls. One with none stays listed."""
    is_first = np.diff(rows.segment_of, prepend=-1) != 0
    used = rows.segment_of[is_first].tolist()
    unused = sorted(set(range(len(segments))) - set(used))
    listed = [segments[index] for index in used + unused]
    order = np.argsort([segment.pass_id for segment in listed], kind="stable")
    segment_of = np.argsort(order)[np.cumsum(is_first) - 1]
    return tuple(listed[index] for index in order), replace(rows, segment_of=segment_of)
