"""What `record`, `send`, `serve` and `replay` share: options, the log, and stopping cleanly."""

import logging
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated, TypeAlias

import typer

from dare.cli.inputs import Reading, reading_options
from dare.cli.options import option_group

if TYPE_CHECKING:
    from dare.live.recorder import Recorder
    from dare.live.tracking import Tracking

DEFAULT_PORT = 18944
_POLL_S = 0.05

Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 takes any free one.")]
Host = Annotated[str, typer.Option(help="The address to listen on. Anyone who can reach it can read the images.")]

Receiving: TypeAlias = "Tracking"
"""Named without importing it, so that help is instant."""

STREAM_OPTIONS = (
    *("config", "calibration", "pixel_mm", "probe_width_mm", "probe_depth_mm", "mask", "orientation"),
    *("reference", "tool", "image_frame", "length_unit", "time_offset_s", "max_gap_s"),
)
"""The reading options that mean the same for a stream as for a file. The others are about tables and files."""


def _receiving_options(
    reading: Reading,
    image_name: Annotated[str | None, typer.Option(help="The IMAGE to take. Default: the first to come.")] = None,
) -> Receiving:
    from dare.live.tracking import Tracking

    return Tracking(reading, image_name=image_name)


receives_frames = option_group(
    "receiving", option_group("reading", reading_options, only=STREAM_OPTIONS)(_receiving_options)
)
"""Decorates a command that has the parameter `receiving: Receiving`."""


class LiveCommand(logging.Handler):
    """A command that runs until Ctrl-C. Its log goes to standard error, above a status that changes in place."""

    def __init__(self) -> None:
        super().__init__()
        self._stopping = False
        self._status = ""

    def stop(self, *_: object) -> None:
        self._stopping = True

    def run(self, finished: Callable[[], bool] = lambda: False, status: Callable[[], str] = lambda: "") -> None:
        """Wait for the end or for Ctrl-C, showing `status`: each second in a terminal, and less often in a file."""
        next_s = time.monotonic() + 1
        while not (self._stopping or finished()):
            time.sleep(_POLL_S)
            if time.monotonic() >= next_s:
                self._show(status())
                next_s = time.monotonic() + (1 if sys.stderr.isatty() else 2)
        self._stopping = False
        self._show("")

    def emit(self, record: logging.LogRecord) -> None:
        self._write(record.getMessage(), "\n" + self._status)

    def _show(self, status: str) -> None:
        if sys.stderr.isatty():
            self._write(status, "" if status else "\r")
            self._status = status
        elif status:
            self._write(status, "\n")

    def _write(self, text: str, end: str) -> None:
        # A closed terminal must not end a recording.
        with suppress(OSError):
            over_status = "\r" * bool(self._status) + text.ljust(len(self._status))
            print(over_status + end, end="", file=sys.stderr, flush=True)


class RecorderStatus:
    """Called now and then, says in a line how a recording fares."""

    def __init__(self, recorder: "Recorder") -> None:
        self._recorder, self._since_s, self._recorded = recorder, time.monotonic(), 0

    def __call__(self) -> str:
        from dare.live.recorder import BEHIND_S

        recorder, counts, now_s = self._recorder, self._recorder.counts, time.monotonic()
        state = "stopped" if recorder.wait(0) else "not connected"
        if recorder.connected:
            state = f"{(recorder.recorded - self._recorded) / (now_s - self._since_s):.1f} frames/s"
            state += f", {recorder.behind_s:.0f} s behind" if recorder.behind_s > BEHIND_S else ""
        self._since_s, self._recorded = now_s, recorder.recorded
        losses = f"{counts.without_pose} without a pose, {counts.unreadable} unreadable"
        return f"{state}: {recorder.recorded} recorded, {losses}"


@contextmanager
def live_session() -> Iterator[LiveCommand]:
    """Show the log, and turn Ctrl-C, however often it is pressed, into an orderly end."""
    session, log = LiveCommand(), logging.getLogger("dare.live")
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)]
    earlier = [signal.signal(number, session.stop) for number in numbers]
    log.setLevel(logging.INFO)
    log.addHandler(session)
    try:
        yield session
    finally:
        log.removeHandler(session)
        for number, handler in zip(numbers, earlier, strict=True):
            signal.signal(number, handler)
