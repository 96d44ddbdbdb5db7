"""Recording tracked frames into an exam, and growing a volume as they come."""

import threading
from collections.abc import Callable
from types import EllipsisType

from dare.live.destination import ExamFile
from dare.live.link import Address, AddressLike, Running, log, spawn
from dare.live.masking import MaskChoice, Masker
from dare.live.receiver import Counts, Frame, FrameReceiver
from dare.live.tracking import Tracking
from dare.output import PathLike
from dare.picture.area import Picture
from dare.store.exam import Exam
from dare.sweep import Sweep
from dare.volume import Volume


class Recorder(Running):
    """Records from a server such as PlusServer, from the moment it is made until it is closed.

    `into` is a path (an existing one needs `append` or `overwrite`), an `Exam`, or a `Volume`, which then grows as the
    frames come. `mask` replaces that of `tracking`. `on_frame` is called with each frame
    once it is stored, and `on_growth` once the volume shows it. A reconnection or a long gap starts a new pass.
    """

    def __init__(
        self,
        address: AddressLike,
        into: PathLike | Exam | Volume,
        *,
        tracking: Tracking | None = None,
        mask: MaskChoice | EllipsisType = ...,
        append: bool = False,
        overwrite: bool = False,
        reconnect: bool = True,
        on_frame: Callable[[Frame], None] = lambda _: None,
        on_growth: Callable[[], None] = lambda: None,
    ) -> None:
        self.address = Address.parse(address)
        self.recorded = 0
        """How many frames have been stored."""
        self.passes = 0
        tracking = tracking or Tracking()
        self._on_frame, self._on_growth = on_frame, on_growth
        self._masker = Masker(tracking.options.mask_choice if mask is ... else mask, tracking.config, self._store)
        self._volume = into if isinstance(into, Volume) else None
        self._into = into if isinstance(into, Exam | Volume) else ExamFile(into, append=append, overwrite=overwrite)
        self._error: Exception | None = None
        self._stored, self._closing = threading.Event(), threading.Event()
        # A method may be slow to take in frames, and the disk must not wait for it.
        self._grower = spawn("grow", self._grow, self._volume) if self._volume else None
        self._receiver = FrameReceiver(
            self.address, self._masker.add, tracking, on_idle=self._masker.catch_up, reconnect=reconnect
        )

    @property
    def connected(self) -> bool:
        return self._receiver.connected

    @property
    def counts(self) -> Counts:
        return self._receiver.counts

    @property
    def round_trip_s(self) -> float | None:
        """How long the server last took to answer, if it does."""
        return self._receiver.round_trip_s

    @property
    def error(self) -> Exception | None:
        """What stopped the recording, such as a full disk. `close` raises it."""
        return self._receiver.error or self._error

    def wait(self, timeout_s: float | None = None) -> bool:
        """Wait until the recording ends by itself: at an error, or with the connection if `reconnect` is off."""
        return self._receiver.ended.wait(timeout_s)

    def close(self) -> None:
        """Store every frame that has arrived, and stop."""
        if self._closing.is_set():
            return
        try:
            self._receiver.close()
            if not self._receiver.error:
                self._masker.flush()
        finally:
            self._closing.set()
            self._stored.set()
            if self._grower:
                self._grower.join()
            if isinstance(self._into, ExamFile):
                self._into.close()
        if self.error:
            raise self.error

    def _store(self, frame: Frame, picture: Picture) -> None:
        poses, times = frame.image_to_world[None], [frame.timestamp_s]
        sweep = Sweep(frame.pixels[None], poses, times, picture.mask, probe=picture.probe, name="live")
        exam = self._into if isinstance(self._into, Exam) else self._into.exam
        exam.append(sweep, continues=not frame.new_pass)
        if frame.new_pass:
            self.passes += 1
            log.info("Recording pass %d.", exam.snapshot.segment(-1).pass_id)
        self.recorded += 1
        self._stored.set()
        self._on_frame(frame)

    def _grow(self, volume: Volume) -> None:
        closing = False
        try:
            while not closing:
                self._stored.wait()
                self._stored.clear()
                closing = self._closing.is_set()
                volume.refresh()
                self._on_growth()
        except Exception as error:
            log.error("The previews no longer grow, though the recording goes on: %s", error)
            self._error = error
