"""One volume for each method, built and kept up to date in the background."""

import itertools
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from dare import progress
from dare.console.controls import sliders, voxel_size_mm
from dare.console.failures import reason_for
from dare.console.messages import Json
from dare.methods import model_of
from dare.store.exam import Exam
from dare.store.snapshot import Snapshot
from dare.volume import Volume

_REST_RATIO = 2
"""After a rebuild, a method rests this many times as long, so that a growing exam leaves cores for previews."""
_versions = itertools.count()
"""A build takes the next whenever its previews may have changed."""


class _Abandoned(Exception):
    pass


class Build:
    """A method's volume. The last finished one stays in use while a newer is made."""

    def __init__(
        self, exam: Exam, method: str, device: str, options: dict[str, Any], changed: Callable[[], None]
    ) -> None:
        self.volume: Volume | None = None
        self.error: str | None = None
        self.settled = threading.Event()
        """Set once there is a volume or an error."""
        self.options = options
        self._exam, self._changed = exam, changed
        self._settings = model_of(method).DEFAULTS.changed(options)
        self._make = partial(Volume, exam, method, device, **options)
        self._progress: Json | None = None
        self.version = next(_versions)
        self._asked: Snapshot | None = None
        self._due, self._closed = threading.Event(), threading.Event()
        threading.Thread(target=self._work, name=f"dare-build-{method}", daemon=True).start()

    def catch_up(self) -> None:
        """Start on the exam's newest frames, and return at once."""
        if self._asked is not self._exam.snapshot:
            self._asked = self._exam.snapshot
            self._due.set()

    def close(self) -> None:
        self._closed.set()
        self._due.set()

    def status(self) -> Json:
        volume = self.volume
        settings = volume.settings if volume else self._settings
        return {
            "progress": self._progress,
            "error": self.error,
            "version": self.version,
            "frames": volume and len(volume.snapshot),
            "device": volume and volume.device,
            "sliders": volume and sliders(settings),
            "voxel_mm": voxel_size_mm(settings),
        }

    def _work(self) -> None:
        while self._due.wait() and not self._closed.is_set():
            self._due.clear()
            started = time.monotonic()
            rest_ratio = _REST_RATIO if self.volume else 0
            try:
                with progress.watching(self._watch):
                    self._build()
                self.error = None
            except _Abandoned:
                return
            except Exception as error:  # One method's failure must not take the others with it.
                self.error = reason_for(error)
            self._progress, self.version = None, next(_versions)
            self.settled.set()
            self._changed()
            self._closed.wait(rest_ratio * (time.monotonic() - started))

    def _build(self) -> None:
        if self.volume:
            self.volume.refresh()
        else:
            volume = self._make()
            volume.warm_up()
            _ = volume.skin  # It is found when first asked for, and the first preview must not wait for that.
            self.volume = volume

    def _watch(self, label: str, done: float, total: float) -> None:
        if self._closed.is_set():
            raise _Abandoned
        state = {"label": label, "percent": int(100 * done / max(total, 1))}
        if state != self._progress:
            self._progress = state
            self._changed()
