"""An exam: an append-only list of segments and their frames."""

import json
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import FileIO
from pathlib import Path
from typing import Any, Self

import numpy as np

from dare import progress
from dare.arrays import Array, Floats, Pixels
from dare.errors import DareError
from dare.memory import RESERVE_BYTES, available_bytes, checked_budget, resident_bytes
from dare.output import PathLike, new_file
from dare.store import file as layout
from dare.store.frames import FrameStore, PixelFile, copy_masked
from dare.store.growing import Growing
from dare.store.snapshot import Segment, Snapshot
from dare.sweep import Sweep

MAX_FRAMES = 2**31 - 1
_MIN_ALLOWANCE_BYTES = 16_000_000


class Exam:
    """Frames, poses and settings. `append` may run beside any number of readers of `snapshot`.

    `Exam()` starts empty, in memory. `memory_mb` is the budget for the process's peak memory; by default it may
    take half of what is free.
    """

    def __init__(self, memory_mb: float | None = None) -> None:
        self.settings: dict[str, Any] = {}
        """The method and its options, as last stored."""
        self._store = FrameStore(_allowance_bytes(memory_mb))
        self._lock = threading.RLock()
        self._path: Path | None = None
        self._file: PixelFile | None = None
        self._writer: layout.Writer | None = None
        self._segments: tuple[Segment, ...] = ()
        self._continuable = False
        self._restart()

    @classmethod
    def open(cls, path: PathLike, memory_mb: float | None = None) -> Self:
        """Read an exam's poses, leaving its frames on disk. What is added later stays out of the file."""
        exam = cls(memory_mb)
        exam._read(Path(path))
        return exam

    @classmethod
    def record(
        cls, path: PathLike, *, append: bool = False, overwrite: bool = False, memory_mb: float | None = None
    ) -> Self:
        """An exam whose every change goes straight to its file, until `close`. A second writer is refused."""
        exam, path = cls(memory_mb), Path(path)
        if overwrite or not (append and path.exists()):
            with _replacing(path, overwrite) as draft:
                layout.start_file(draft)
        with exam._explaining(f"Cannot write {path}"), ExitStack() as on_failure:
            claimed = on_failure.enter_context(layout.claim(path))
            exam._writer = layout.Writer(claimed, *exam._read(path))
            on_failure.pop_all()
        return exam

    def close(self) -> None:
        """Finish recording. The frames stay readable."""
        with self._lock, self._explaining(f"Cannot finish {self._path}"):
            writer, self._writer = self._writer, None
            if writer:
                writer.close()

    def discard(self) -> None:
        """Finish recording, and delete the file."""
        with self._lock, self._explaining(f"Cannot remove {self._path}"):
            if self._writer and self._file and self._path:
                self.close()
                self._file.file.close()  # Windows cannot delete an open file.
                self._path.unlink(missing_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def append(self, sweep: Sweep, *, continues: bool = False) -> None:
        """Add a new pass, or extend the last. Readers see none of the sweep until they see all of it."""
        with self._lock, self._explaining(f"Cannot write {self._path}"):
            if len(self._store.sizes()) + len(sweep) > MAX_FRAMES:
                raise DareError(f"An exam holds at most {MAX_FRAMES:,} frames.")
            segment = self._segment_for(sweep, continues and self._continuable)
            times = np.full(len(sweep), np.nan) if sweep.timestamps_s is None else sweep.timestamps_s
            ids: list[Array] = []
            try:
                for start, chunk in sweep.chunks():
                    span = slice(start, start + len(chunk))
                    ids.append(self._put(segment, chunk, sweep.image_to_world[span], times[span]))
                    progress.report("Storing frames", span.stop, len(sweep))
            except BaseException:
                # What has reached the file is part of the exam. Otherwise a failed sweep leaves no trace.
                ids = ids if self._writer else []
                raise
            finally:
                if ids:
                    stored = np.concatenate(ids)
                    self._extend(segment, sweep.image_to_world[: len(stored)], times[: len(stored)], stored)
                    self._publish()

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """If the block fails, forget the frames that it appended. Those that reached a file stay."""
        with self._lock:
            before, continuable = self.snapshot, self._continuable
            try:
                yield
            except BaseException:
                if not self._writer and self.snapshot is not before:
                    self._segments, self._continuable = before.segments, continuable
                    self._restart([column.items[: len(before)] for column in self._columns])
                raise

    def append_all(self, snapshot: Snapshot) -> None:
        """Add the passes of another exam."""
        last_pass = None
        for (segment, _, _), sweep in zip(snapshot.runs(), snapshot.sweeps(), strict=True):
            self.append(sweep, continues=segment.pass_id == last_pass)
            last_pass = segment.pass_id

    def drop_pass(self, pass_id: int, *, in_file: bool = True) -> None:
        """Leave a pass out from now on. Its pixels leave the disk when the exam is next saved.

        With `in_file=False`, the file that is being recorded keeps the pass for whoever opens it next.
        """
        with self._lock, self._explaining(f"Cannot write {self._path}"):
            present = np.unique(self.snapshot.pass_of).tolist()
            if np.ndim(pass_id) or pass_id not in present:
                raise DareError(f"The exam has no pass {pass_id}. Its passes are {present}.")
            if self._writer and in_file:
                self._writer.append(layout.DROP, layout.describe({"pass_id": int(pass_id)}))
            self._drop(pass_id)

    def store_settings(self, settings: dict[str, Any]) -> None:
        with self._lock, self._explaining(f"Cannot write {self._path}"):
            if self._writer and settings != self.settings:
                self._writer.append(layout.SETTINGS, layout.describe(settings))
            self.settings = settings

    def save(self, path: PathLike, settings: dict[str, Any], *, overwrite: bool = False) -> None:
        """Write the exam as it is now. The file appears whole or not at all."""
        snapshot = self.snapshot
        with new_exam(path, overwrite=overwrite) as copy:
            copy.store_settings(settings)
            copy.append_all(snapshot)

    def _segment_for(self, sweep: Sweep, continues: bool) -> Segment:
        last = self._segments[-1] if self._segments else None
        if last and continues and last.suits(sweep):
            return last
        pass_id = last.pass_id + (not continues) if last else 0
        mask = None if sweep.mask is None else sweep.mask.copy()
        segment = Segment(pass_id=pass_id, shape=sweep.shape, mask=mask, probe=sweep.probe, name=sweep.name)
        if self._writer:
            self._writer.append(layout.SEGMENT, layout.describe_segment(segment))
            self._begin(segment)
        return segment

    def _put(self, segment: Segment, frames: Pixels, image_to_world: Floats, timestamps_s: Floats) -> Array:
        if not (self._writer and self._file):
            return self._store.keep(frames, segment.mask)
        pixels = np.ascontiguousarray(frames) if segment.mask is None else copy_masked(frames, segment.mask)
        offset = self._writer.append(layout.FRAMES, layout.describe_frames(image_to_world, timestamps_s), pixels)
        return self._store.refer(self._file, offset, len(frames), frames[0].size)

    def _read(self, path: Path) -> list[int]:
        """Take in a file's records. Returns where the last one ends, if there is one."""
        end: list[int] = []
        with self._explaining(f"Cannot read {path}"):
            self._path, self._file = path, PixelFile(FileIO(str(path)))
            for record in layout.read_records(self._file.file):
                try:
                    self._take(record, self._file)
                except (LookupError, TypeError, ValueError) as error:
                    raise DareError(f"{path} is damaged before byte {record.pixels_at:,}: {error}") from error
                end = [record.pixels_at + record.pixel_bytes]
        self._publish()
        return end

    def _take(self, record: layout.Record, file: PixelFile) -> None:
        if record.kind == layout.FRAMES:
            segment = self._segments[-1]
            poses, times = layout.parse_frames(record.description)
            size = segment.shape[0] * segment.shape[1]
            if size * len(poses) != record.pixel_bytes:
                raise ValueError("its frames do not match their poses")
            self._extend(segment, poses, times, self._store.refer(file, record.pixels_at, len(poses), size))
        elif record.kind == layout.SEGMENT:
            self._begin(layout.parse_segment(record.description))
        elif record.kind == layout.SETTINGS:
            self.settings = dict(json.loads(record.description))
        elif record.kind == layout.DROP:
            self._publish()
            self._drop(json.loads(record.description)["pass_id"])

    def _begin(self, segment: Segment) -> None:
        if not self._segments or self._segments[-1] is not segment:
            self._segments += (segment,)
        self._continuable = True

    def _extend(self, segment: Segment, image_to_world: Floats, timestamps_s: Floats, ids: Array) -> None:
        self._begin(segment)
        segment_of = np.full(len(ids), len(self._segments) - 1)
        for column, items in zip(self._columns, (image_to_world, timestamps_s, segment_of, ids), strict=True):
            column.extend(items)

    def _drop(self, pass_id: int) -> None:
        kept = self.snapshot.pass_of != pass_id
        self._continuable &= self._segments[-1].pass_id != pass_id
        self._restart([column.items[kept] for column in self._columns])

    def _restart(self, columns: list[Array] | None = None) -> None:
        self._lineage = object()
        self._columns = (Growing(np.float64, 4, 4), Growing(np.float64), Growing(np.int32), Growing(np.int32))
        for column, items in zip(self._columns, columns or [], strict=False):
            column.extend(items)
        self._publish()

    def _publish(self) -> None:
        poses, times, segment_of, stored_as = (column.items for column in self._columns)
        self.snapshot = Snapshot(
            segments=self._segments,
            image_to_world=poses,
            timestamps_s=times,
            segment_of=segment_of,
            stored_as=stored_as,
            store=self._store,
            lineage=self._lineage,
        )

    @staticmethod
    @contextmanager
    def _explaining(what: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DareError(f"{what}: {error.strerror or error}.") from error


@contextmanager
def new_exam(path: PathLike, *, overwrite: bool = False, memory_mb: float | None = None) -> Iterator[Exam]:
    """An exam that is written straight to disk, and takes the name `path` only if the block succeeds."""
    with _replacing(Path(path), overwrite) as draft, Exam.record(draft, memory_mb=memory_mb) as exam:
        exam._path = Path(path)
        yield exam
        exam.close()
        assert exam._file
        exam._file.file.close()  # Windows cannot rename an open file.


@contextmanager
def _replacing(path: Path, overwrite: bool) -> Iterator[Path]:
    with new_file(path, overwrite=overwrite) as draft:
        if path.exists():
            layout.claim(path).close()
        yield draft


def is_exam(path: PathLike) -> bool:
    """Whether `path` names an exam rather than a recording."""
    if not Path(path).is_file() or Path(path).suffix.lower() == ".dare":
        return Path(path).suffix.lower() == ".dare"
    with Path(path).open("rb") as file:
        return file.read(len(layout.MAGIC)) == layout.MAGIC


def _allowance_bytes(memory_mb: float | None) -> int:
    """The part of a memory budget that frames may take."""
    if memory_mb is None:
        return max(available_bytes() // 2, _MIN_ALLOWANCE_BYTES)
    reserve = max(RESERVE_BYTES, resident_bytes() + RESERVE_BYTES // 3)
    return max(checked_budget(memory_mb) - reserve, _MIN_ALLOWANCE_BYTES)
