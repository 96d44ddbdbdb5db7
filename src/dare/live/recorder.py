"""Recording tracked frames into an exam, and growing a volume as they come."""

import math
import threading
from collections.abc import Callable
from types import EllipsisType

from dare.arrays import Floats, Shape
from dare.errors import DareError
from dare.live.destination import ExamFile
from dare.live.growth import Grower
from dare.live.lag import Lag
from dare.live.masking import MaskChoice, Masker
from dare.live.network import Address, AddressLike, Complaints, Running, log
from dare.live.receiver import Counts, Frame, FrameReceiver, LostFrame
from dare.live.shown import ShownFrame, grey_if_colourless, masked
from dare.live.tracking import Tracking
from dare.output import PathLike
from dare.picture.area import Picture
from dare.picture.gatekeeper import Gatekeeper
from dare.store.exam import Exam
from dare.sweep import Sweep
from dare.volume import Volume

BEHIND_S = 1.0
"""Frames that take this much longer than the quickest did are falling behind."""


class Recorder(Running):
    """Records from a server such as PlusServer, from the moment it is made until it is closed.

    `into` is a path (an existing one needs `append` or `overwrite`), an `Exam`, or a `Volume`, which then grows as the
    frames come. `mask` replaces that of `tracking`, and `name` is given to the passes. A reconnection or a long gap
    starts a new pass.

    `on_frame` is called with each frame once it is stored, and `on_growth` once the volume shows it. `on_show` gets
    the live image: masked, in colour, and also while tracking is lost, provided that the picture area is known.
    It goes on after an error has ended the recording, until `close`.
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
        on_show: Callable[[ShownFrame], None] | None = None,
        name: str = "live",
    ) -> None:
        self.address = Address.parse(address)
        self.recorded = 0
        """How many frames have been stored."""
        self.passes = 0
        self.behind_s = 0.0
        """How much longer the newest frame took to arrive than the quickest."""
        self.lost: str | None = None
        """Why the newest frame has no pose, if it has none."""
        tracking = tracking or Tracking()
        self._on_frame, self._on_show, self._name = on_frame, on_show, name
        self._lag, self._complain = Lag(), Complaints(self.address)
        self._picture: tuple[Shape, Picture] | None = None
        self._masker = Masker(tracking.options.mask_choice if mask is ... else mask, tracking.config, self._store)
        self._into = into if isinstance(into, Exam | Volume) else ExamFile(into, append=append, overwrite=overwrite)
        self._closed = False
        self._gatekeeper = Gatekeeper(checks_poses=False)
        self._storing_error: Exception | None = None
        self._grower = Grower(into, on_growth) if isinstance(into, Volume) else None
        self._shown_s = -math.inf
        """When the frame that was last shown arrived."""
        self._made = threading.Event()
        self._receiver = FrameReceiver(
            self.address,
            self._take,
            tracking,
            on_held=self._show_early,
            on_lost=self._lose,
            on_idle=self._masker.catch_up,
            reconnect=reconnect,
        )
        self._made.set()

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
        return self._storing_error or self._receiver.error or (self._grower.error if self._grower else None)

    def wait(self, timeout_s: float | None = None) -> bool:
        """Wait until the recording ends by itself: at an error, or with the connection if `reconnect` is off."""
        return self._receiver.ended.wait(timeout_s)

    def close(self) -> None:
        """Store every frame that has arrived, and stop."""
        if self._closed:
            return
        self._closed = True
        try:
            self._receiver.close()
            if not self._receiver.error:
                self._masker.flush()
        finally:
            if self._grower:
                self._grower.close()
            if isinstance(self._into, ExamFile):
                self._into.close()
        if self.error:
            raise self.error

    def _take(self, frame: Frame) -> None:
        self._made.wait()  # The first frame may come before `_receiver` has its value.
        self.lost, self.behind_s = None, self._lag.of(frame, self.counts.connections)
        if self.behind_s > BEHIND_S:
            self._complain(
                f"falling behind: frames arrive {self.behind_s:.0f} s late. "
                "If they come from another site, `dare send` compresses them to fit the connection"
            )
        self._masker.add(frame)
        self._show_early(frame)

    def _show_early(self, frame: Frame) -> None:
        """The live image does not wait until a jump is judged, or the picture area has been sought again."""
        if picture := self._masker.picture_for(frame):
            self._show(frame, picture, frame.image_to_world, None)

    def _lose(self, frame: LostFrame) -> None:
        self.lost = frame.reason
        if self._picture and self._picture[0] == frame.pixels.shape:
            self._show(frame, self._picture[1], None, None)

    def _store(self, frame: Frame, picture: Picture) -> None:
        self._picture, stored_at = (frame.pixels.shape, picture), None
        try:
            stored_at = None if self._storing_error else self._append(frame, picture)
        except DareError as error:
            if not self._on_show:
                raise
            log.error("The recording has stopped, though the live image goes on: %s", error)
            self._storing_error = error
            self._receiver.ended.set()
        self._show(frame, picture, frame.image_to_world, stored_at)

    def _append(self, frame: Frame, picture: Picture) -> int:
        """Returns the frame's index in the exam."""
        poses, times = frame.image_to_world[None], [frame.timestamp_s]
        values = {name: [value] for name, value in frame.values.items()}
        sweep = Sweep(
            frame.pixels[None], poses, times, picture.mask, probe=picture.probe, name=self._name, values=values
        )
        exam = self._into if isinstance(self._into, Exam) else self._into.exam
        self._gatekeeper.append(exam, sweep, continues=not frame.new_pass)
        recorded = exam.snapshot.as_recorded
        if frame.new_pass:
            self.passes += 1
            log.info("Recording pass %d.", recorded.segment(-1).pass_id)
        self.recorded += 1
        if self._grower:
            self._grower.wake()
        self._on_frame(frame)
        return len(recorded) - 1

    def _show(self, frame: Frame | LostFrame, picture: Picture, pose: Floats | None, stored_at: int | None) -> None:
        if self._on_show and frame.arrived_s > self._shown_s:
            self._shown_s = frame.arrived_s
            shown = ShownFrame(
                pixels=grey_if_colourless(masked(frame.pixels if frame.colour is None else frame.colour, picture.mask)),
                mask=picture.mask,
                probe=picture.probe,
                image_to_world=pose,
                as_of_s=frame.arrived_s - max(self.round_trip_s or 0.0, self.behind_s),
                problem=frame.reason if isinstance(frame, LostFrame) else None,
                stored_at=stored_at,
            )
            self._on_show(shown)
