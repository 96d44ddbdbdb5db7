"""Appending records to an exam's file."""

import os
import shutil
import threading
from io import FileIO
from itertools import count
from pathlib import Path

from dare.arrays import Array
from dare.store.file import HEADER_BYTES, LostFile, head_of, header_for
from dare.store.pixel_file import PixelFile

_SYNC_EVERY_S = 0.5
_SEAL_BYTES = 16
_DELETED = "{} was deleted or replaced while it was being recorded."


class Writer:
    """Appends records from any thread, and has them on the disk within a second without making the caller wait.

    A claim does not stop another program from deleting the file or copying over it, so every write checks for that.
    """

    def __init__(self, claimed: FileIO, end: int) -> None:
        claimed.truncate(end)
        os.fsync(claimed.fileno())
        self._file, self._path = PixelFile(claimed), Path(os.path.realpath(claimed.name))
        self._end = self._synced = end
        self._header = self._file.bytes_at(0, HEADER_BYTES)
        self._last_head_end, self._seal = end, b""
        """The seal is the end of the last record's head, which holds checksums."""
        self._failure: OSError | LostFile | None = None
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._syncer = threading.Thread(target=self._keep_syncing, name="dare-sync", daemon=True)
        self._syncer.start()

    def append(self, kind: bytes, description: bytes, pixels: Array | None = None) -> int:
        """Write one record and return the offset of its pixels."""
        pixel_bytes = 0 if pixels is None else pixels.nbytes
        head = head_of(kind, description, pixel_bytes)
        with self._lock:
            if self._closing.is_set():
                raise OSError("the recording has ended")
            self._require_unchanged()
            if self._is_deleted():
                raise LostFile(_DELETED.format(self._path))
            if self._failure:
                raise self._failure
            if not self._seal:  # The version rises first: an older DARE would skip new kinds of record unseen.
                self._write_header(self._synced)
            try:
                self._file.write(head, self._end)
                if pixel_bytes and pixels is not None:
                    self._file.write(pixels.data, self._end + len(head))
            except BaseException:
                self._file.file.truncate(self._end)
                raise
            self._last_head_end, self._seal = self._end + len(head), head[-_SEAL_BYTES:]
            self._end += len(head) + pixel_bytes
            return self._last_head_end

    def close(self) -> None:
        self._closing.set()
        self._syncer.join()
        with self._file.file:
            with self._lock:
                self._require_unchanged()
                if self._is_deleted():
                    raise self._rescue()
            self._sync()
            if not self._has_its_name():
                raise LostFile(f"{self._path} was moved while it was being recorded.\nThe moved file has every frame.")

    def _keep_syncing(self) -> None:
        try:
            while not self._closing.wait(_SYNC_EVERY_S):
                self._sync()
        except (OSError, LostFile) as error:
            self._failure = error

    def _sync(self) -> None:
        # The header promises only bytes that have reached the disk, so a power cut cannot make it lie.
        if (end := self._end) != self._synced:
            os.fsync(self._file.file.fileno())
            with self._lock:
                self._require_unchanged()
                self._write_header(end)
            self._synced = end

    def _write_header(self, length: int) -> None:
        self._file.write(header := header_for(length), 0)
        self._header = header

    def _read_seal(self) -> bytes:
        return self._file.bytes_at(self._last_head_end - len(self._seal), len(self._seal))

    def _require_unchanged(self) -> None:
        size, header = os.fstat(self._file.file.fileno()).st_size, self._file.bytes_at(0, HEADER_BYTES)
        if (size, header, self._read_seal()) != (self._end, self._header, self._seal):
            raise LostFile(
                f"Another program wrote over {self._path} while it was being recorded, so its frames are lost.\n"
                "Record again, under another name."
            )

    def _has_its_name(self) -> bool:
        return self._path.exists() and os.path.samestat(self._path.stat(), os.fstat(self._file.file.fileno()))

    def _is_deleted(self) -> bool:
        # Some network file systems count no links at all.
        return os.fstat(self._file.file.fileno()).st_nlink == 0 and not self._has_its_name()

    def _rescue(self) -> LostFile:
        """A deleted file lasts as long as it is open, so its frames can still be copied out."""
        what = _DELETED.format(self._path)
        if self._end == HEADER_BYTES:
            return LostFile(what)
        copies = (self._path.with_name(f"{self._path.stem}-rescued-{number}.dare") for number in count(1))
        copy = next(path for path in copies if not path.exists())
        try:
            self._write_header(self._end)
            self._file.file.seek(0)
            copy.touch(os.fstat(self._file.file.fileno()).st_mode & 0o777, exist_ok=False)
            with copy.open("wb") as target:
                shutil.copyfileobj(self._file.file, target)
        except OSError as error:
            return LostFile(f"{what}\nIts frames are lost, as {copy} could not be written: {error.strerror}.")
        return LostFile(f"{what}\nThe frames recorded until then are in {copy}.")
