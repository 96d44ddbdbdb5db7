"""An exam: frames, what is known of each, and the file that they may be recorded to."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from io import FileIO
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from dare import progress
from dare.arrays import Array, Floats, Pixels
from dare.errors import DareError
from dare.memory import RESERVE_BYTES, available_bytes, checked_budget, resident_bytes
from dare.output import PathLike, new_file
from dare.store import corrections, records
from dare.store import file as layout
from dare.store.contents import Contents
from dare.store.derived import Arrays, DerivedData
from dare.store.frames import FrameStore, copy_masked
from dare.store.origins import MAX_NUMBER, Origin, Receipts
from dare.store.patient import PatientNow
from dare.store.pixel_file import NO_CHECKSUM, PixelFile, checksum_of
from dare.store.records import FrameBatch
from dare.store.rows import FrameRows, rank_of
from dare.store.segment import Segment
from dare.store.snapshot import Snapshot
from dare.store.writer import Writer
from dare.sweep import LOSSY, Sweep, checked_values

_MIN_ALLOWANCE_BYTES = 16_000_000
_FRAMES_SHARE = 0.8
"""Of what a budget leaves. The rest is for what is derived from the frames: echo maps, the skin, thumbnails."""
MAX_VALUE_NAMES = 256
_SETTLE_EVERY_S, _SETTLE_S_PER_FRAME = 1.0, 1e-4
"""Placing late frames makes every method rebuild, so the larger the exam, the longer they wait."""


class Exam:
    """Frames, poses and settings. One change at a time may run beside any number of readers of `snapshot`.

    `Exam()` starts empty, in memory. `memory_mb` is the budget for the process's peak memory; by default it may
    take half of what is free.
    """

    def __init__(self, memory_mb: float | None = None) -> None:
        self.settings: dict[str, Any] = {}
        """The method and its options, as last stored."""
        self.patient = PatientNow()
        self._contents = Contents(FrameStore(_allowance_bytes(memory_mb)), DerivedData())
        self._lock = threading.RLock()
        self._path: Path | None = None
        self._file: PixelFile | None = None
        self._writer: Writer | None = None
        self._segments: list[Segment] = []
        """In the order of their records."""
        self._value_names: set[str] = set()
        self._free_pass = 0
        self._continuable = False
        self._receipts: dict[str, Receipts] = defaultdict(Receipts)
        self._settled_s = time.monotonic()
        self._publish()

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
            exam._writer = Writer(claimed, exam._read(path))
            on_failure.pop_all()
        exam._contents.derived.write = partial(_write_derived, exam._writer)
        return exam

    def close(self) -> None:
        """Finish recording. The frames stay readable."""
        with self._lock, self._explaining(f"Cannot finish {self._path}"):
            self.settle(now=True)
            writer, self._writer, self._contents.derived.write = self._writer, None, None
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
        with self._changing(), self.all_or_nothing():
            extends = continues and self._continuable
            segment = self._segment_for(sweep, self._free_pass - extends, self._segments[-1:])
            for start, chunk in sweep.chunks():
                self._put(segment, _batch_of(sweep, slice(start, start + len(chunk))), chunk)
                progress.report("Storing frames", start + len(chunk), len(sweep))

    def append_all(self, snapshot: Snapshot) -> None:
        """Add the passes of another exam, with all that is known of their frames."""
        recorded, last_pass = snapshot.as_recorded, None
        with self._lock:
            for segment, start, stop in recorded.runs():
                self.append(recorded.sweep(start, stop), continues=segment.pass_id == last_pass)
                last_pass = segment.pass_id
            recorded.derived.copy_to(self._contents.derived)

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """If the block fails, forget the frames that it appended. Those that reached a file stay."""
        with self._lock:
            contents = self._contents
            segments, count = contents.segments, len(contents.rows)
            state = len(self._segments), self._free_pass, self._continuable
            try:
                yield
            except BaseException:
                if not self._writer:
                    known, self._free_pass, self._continuable = state
                    del self._segments[known:]
                    if len(contents.rows) > count:
                        contents.reset(segments, contents.rows[:count])
                        contents.free_the_rest()
                        self._publish()
                raise

    def receive(self, sweep: Sweep, origin: Origin) -> bool:
        """Add one frame that another site recorded, in its place, or in place of a more lossy copy.

        Returns False if the exam has as good a copy already. A frame that is not the newest shows after `settle`.
        """
        if len(sweep) != 1:
            raise DareError(f"An origin names one frame, and {sweep!r} has several.")
        with self._changing():
            receipts, batch = self._receipts[origin.source], _batch_of(sweep, slice(None))
            if not receipts.wants(origin, _loss_of(batch)):
                return False
            open_pass = None if self._free_pass - 1 in self._contents.dropped else self._free_pass - 1
            pass_id = receipts.pass_for(origin, open_pass, self._free_pass)
            correction = self._contents.correction_at(int(rank_of(pass_id, np.array(origin.number))))
            batch = replace(batch, values={**batch.values, **correction}, origin=origin)
            self._put(self._segment_for(sweep, pass_id, self._segments), batch, sweep.frames)
            self.settle()
            return True

    def received(self, source: str) -> dict[int, float]:
        """For each frame that has come from a source, also into a dropped pass: its `LOSSY` value."""
        with self._lock:
            return dict(self._receipts[source].lossy)

    def settle(self, *, now: bool = False) -> bool:
        """Put the late frames in their place, if it is time or `now`. Returns whether there is a new snapshot."""
        with self._lock:
            wait_s = _SETTLE_EVERY_S + _SETTLE_S_PER_FRAME * len(self.snapshot)
            if not (self._contents.late and (now or time.monotonic() >= self._settled_s + wait_s)):
                return False
            self._contents.settle()
            self._settled_s = time.monotonic()
            self._publish()
            return True

    def set_values(self, ids: Array, values: Mapping[str, ArrayLike]) -> None:
        """Give values to the frames whose `stored_as` is in `ids`. Every method then rebuilds."""
        checked = checked_values(values, len(ids))
        with self._changing():
            self._admit(checked)
            if self._writer:
                self._writer.append(records.VALUES, records.describe_values(ids, checked))
            self._contents.set_values(ids, checked)

    def correct(self, ids: Array, movement: Floats) -> None:
        """Show the frames whose `stored_as` is in `ids` moved by a rigid 4x4, or by one each. Their poses stay."""
        with self._lock:
            self.settle(now=True)
            rows = self._contents.rows
            _, here, given = np.intersect1d(rows.stored_as, ids, return_indices=True)
            earlier = corrections.corrections_in(rows[here].values, len(here))
            if len(here):
                moved = np.broadcast_to(movement, (len(ids), 4, 4))[given] @ earlier
                self.set_values(rows.stored_as[here], corrections.as_values(moved))

    def move(self, movement: Floats, stop: int | None = None) -> None:
        """Note that the patient has moved since all frames were recorded, or all before the one stored as `stop`."""
        with self._lock:
            self.settle(now=True)
            ids = self._contents.rows.stored_as
            if stop is not None and stop not in ids:
                raise DareError("The frame at which the patient moved is no longer in the exam.")
            self.correct(ids if stop is None else ids[: np.argmax(ids == stop)], movement)

    def drop_pass(self, pass_id: int, *, in_file: bool = True) -> None:
        """Leave a pass out from now on. Its pixels leave the disk when the exam is next saved.

        With `in_file=False`, the file that is being recorded keeps the pass for whoever opens it next.
        """
        with self._changing():
            present = self._present_passes()
            if np.ndim(pass_id) or pass_id not in present:
                raise DareError(f"The exam has no pass {pass_id}. Its passes are {present}.")
            if self._writer and in_file:
                self._writer.append(records.DROP, records.describe({"pass_id": int(pass_id)}))
            self._drop([int(pass_id)])

    def start_afresh(self) -> None:
        """Leave out every pass so far. A file that is being recorded keeps them."""
        with self._changing():
            self._drop(self._present_passes())
            self.patient.differs = False

    def store_settings(self, settings: dict[str, Any]) -> None:
        with self._lock, self._explaining(f"Cannot write {self._path}"):
            if self._writer and settings != self.settings:
                self._writer.append(records.SETTINGS, records.describe(settings))
            self.settings = settings

    def save(self, path: PathLike, settings: dict[str, Any], *, overwrite: bool = False) -> None:
        """Write the exam as it is now. The file appears whole or not at all."""
        self.settle(now=True)
        snapshot = self.snapshot
        with new_exam(path, overwrite=overwrite) as copy:
            copy.store_settings(settings)
            copy.append_all(snapshot)

    def _present_passes(self) -> list[int]:
        self.settle(now=True)
        passes: list[int] = np.unique(self.snapshot.as_recorded.pass_of).tolist()
        return passes

    def _admit(self, values: Mapping[str, Floats]) -> None:
        """Every name costs a number for every frame, so their count has a limit."""
        if len(names := self._value_names | values.keys()) > MAX_VALUE_NAMES:
            raise DareError(f"An exam's frames can have values of at most {MAX_VALUE_NAMES} names.")
        self._value_names = names

    def _segment_for(self, sweep: Sweep, pass_id: int, known: list[Segment]) -> Segment:
        """One of `known` that suits the sweep, or a new one."""
        for segment in reversed(known):
            if segment.pass_id == pass_id and segment.suits(sweep):
                return segment
        segment = Segment.of(sweep, pass_id)
        if self._writer:
            self._writer.append(records.SEGMENT, records.describe_segment(segment))
        self._segments.append(segment)
        return segment

    def _put(self, segment: Segment, batch: FrameBatch, frames: Pixels) -> None:
        self._admit(batch.values)
        store = self._contents.store
        if len(store.sizes()) + len(frames) > MAX_NUMBER:
            raise DareError(f"An exam holds at most {MAX_NUMBER:,} frames.")
        if not (self._writer and self._file):
            return self._enter(segment, batch, store.keep(frames, segment.mask))
        pixels = np.ascontiguousarray(frames) if segment.mask is None else copy_masked(frames, segment.mask)
        checksums = np.array([checksum_of(frame) for frame in pixels])
        description = records.describe_frames(self._segments.index(segment), batch, checksums)
        offset = self._writer.append(records.FRAMES, description, pixels)
        self._enter(segment, batch, store.refer(self._file, offset, len(frames), frames[0].size, checksums))

    def _enter(self, segment: Segment, batch: FrameBatch, ids: Array) -> None:
        """List frames whose pixels the store has."""
        if batch.origin:
            self._receipts[batch.origin.source].note(batch.origin, segment.pass_id, _loss_of(batch))
        self._free_pass = max(self._free_pass, segment.pass_id + 1)
        if segment.pass_id == self._free_pass - 1:
            self._continuable = batch.origin is None
        rows = FrameRows(
            image_to_world=batch.image_to_world,
            timestamps_s=batch.timestamps_s,
            segment_of=np.zeros(len(ids), np.int32),
            stored_as=ids,
            rank=rank_of(segment.pass_id, np.array([batch.origin.number]) if batch.origin else ids),
            values=batch.values,
        )
        self._contents.add(segment, rows)

    def _drop(self, passes: list[int]) -> None:
        self._continuable &= self._free_pass - 1 not in passes
        self._contents.drop(passes)

    def _read(self, path: Path) -> int:
        """Take in a file's records, and return where the last whole one ends."""
        end, unchecked_end = layout.HEADER_BYTES, 0
        with self._explaining(f"Cannot read {path}"):
            self._path, self._file = path, PixelFile(FileIO(str(path)))
            for record in layout.read_records(self._file.file):
                try:
                    if not self._take(record, self._file):
                        break
                except (DareError, LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
                    cause = str(error).partition("\n")[0]
                    raise DareError(f"{path} is damaged before byte {record.pixels_at:,}: {cause}") from error
                end = record.end
                unchecked_end = end if record.kind == records.FORMAT_1_FRAMES else unchecked_end
            if unchecked_end:
                self._file.take_landmarks(layout.HEADER_BYTES, unchecked_end)
        self._contents.settle()
        self._publish()
        return end

    def _take(self, record: layout.FileRecord, file: PixelFile) -> bool:
        """Returns False for a record that a power cut has torn."""
        match record.kind:
            case records.FRAMES | records.FORMAT_1_FRAMES:
                number, batch, checksums = records.parse_frames(record)
                self._admit(batch.values)
                segment = self._segments[number]
                size = segment.shape[0] * segment.shape[1]
                if size * len(batch) != record.pixel_bytes:
                    raise ValueError("its frames do not match their poses")
                if not (record.promised or _are_whole(file, record.pixels_at, size, checksums)):
                    return False
                self._enter(
                    segment, batch, self._contents.store.refer(file, record.pixels_at, len(batch), size, checksums)
                )
            case records.SEGMENT:
                self._segments.append(records.parse_segment(record.description))
            case records.SETTINGS:
                self.settings = records.parse_settings(record.description)
            case records.VALUES:
                ids, values = records.parse_values(record.description)
                self._admit(values)
                self._contents.set_values(ids, values)
            case records.DROP:
                self._drop([records.parse_drop(record.description)])
            case records.DERIVED:
                self._contents.derived.refer(*records.parse_derived(record, file))
        return True

    def _publish(self) -> None:
        self.snapshot = self._contents.snapshot()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Readers see what the block has done once it ends, however it ends."""
        with self._lock, self._explaining(f"Cannot write {self._path}"):
            try:
                yield
            finally:
                self._publish()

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


def _batch_of(sweep: Sweep, span: slice) -> FrameBatch:
    poses = sweep.image_to_world[span]
    times = np.full(len(poses), np.nan) if sweep.timestamps_s is None else sweep.timestamps_s[span]
    values = {name: numbers[span] for name, numbers in sweep.values.items()}
    return FrameBatch(image_to_world=poses, timestamps_s=times, values=values)


def _loss_of(batch: FrameBatch) -> float:
    return float(np.nan_to_num(batch.values[LOSSY][0])) if LOSSY in batch.values else 0.0


def _are_whole(file: PixelFile, offset: int, size: int, checksums: Array) -> bool:
    return all(
        checksum in (NO_CHECKSUM, checksum_of(file.bytes_at(offset + index * size, size)))
        for index, checksum in enumerate(checksums.tolist())
    )


def _write_derived(writer: Writer, name: str, key: str, arrays: Arrays) -> None:
    writer.append(records.DERIVED, *records.describe_derived(name, key, arrays))


def _allowance_bytes(memory_mb: float | None) -> int:
    """The part of a memory budget that frames may take."""
    if memory_mb is None:
        return max(available_bytes() // 2, _MIN_ALLOWANCE_BYTES)
    reserve = max(RESERVE_BYTES, resident_bytes() + RESERVE_BYTES // 3)
    return max(int(_FRAMES_SHARE * (checked_budget(memory_mb) - reserve)), _MIN_ALLOWANCE_BYTES)
