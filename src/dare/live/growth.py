"""Keeping a volume up with an exam that frames are arriving in."""

import threading
from collections.abc import Callable

from dare.live.network import Running, log, spawn
from dare.volume import Volume


class Grower(Running):
    """Refreshes `volume` on a thread of its own: a method may be slow to take in frames, and the disk must not wait."""

    def __init__(self, volume: Volume, on_growth: Callable[[], None]) -> None:
        self.error: Exception | None = None
        self._stored, self._closing = threading.Event(), threading.Event()
        self._thread = spawn("grow", self._grow, volume, on_growth)

    def wake(self) -> None:
        """Say that the exam has changed."""
        self._stored.set()

    def close(self) -> None:
        """Stop, once the volume shows all of the exam."""
        self._closing.set()
        self._stored.set()
        self._thread.join()

    def _grow(self, volume: Volume, on_growth: Callable[[], None]) -> None:
        closing = False
        try:
            while not closing:
                self._stored.wait()
                self._stored.clear()
                closing = self._closing.is_set()
                volume.refresh()
                on_growth()
        except Exception as error:
            log.error("The previews no longer grow, though the recording goes on: %s", error)
            self.error = error
