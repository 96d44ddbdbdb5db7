"""`dare record`"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dare.cli.link_options import Inviting, invites
from dare.cli.live_options import LiveCommand, Receiving, RecorderStatus, live_session, receives_frames
from dare.cli.options import Json, Overwrite
from dare.cli.terminal import show
from dare.errors import DareError

if TYPE_CHECKING:
    from dare.link import LinkReceiver
    from dare.live.recorder import Recorder


@receives_frames
@invites
def command(
    output: Annotated[Path, typer.Option("--output", "-o", help="The exam to write.")],
    receiving: Receiving,
    inviting: Inviting | None,
    address: Annotated[
        str | None, typer.Argument(metavar="[HOST:PORT]", help="PlusServer, such as localhost:18944.")
    ] = None,
    append: Annotated[bool, typer.Option("--append", help="Add passes to the exam if it exists.")] = False,
    overwrite: Overwrite = False,
    duration_s: Annotated[float | None, typer.Option(min=0, help="Stop after this long. Default: at Ctrl-C.")] = None,
    reconnect: Annotated[
        bool, typer.Option(help="Whether to wait for the other end to return when it hangs up.")
    ] = True,
    as_json: Json = False,
) -> None:
    """Record tracked frames into an exam until Ctrl-C, from PlusServer or from another site."""
    from dare.live.recorder import Recorder

    with live_session() as session:
        end_s = time.monotonic() + (math.inf if duration_s is None else duration_s)
        if inviting:
            from dare.link.carrying_on import exam_file

            inviting.refuse_scanner(address, receiving)
            if inviting.steer:
                raise DareError("`dare record` has no probe to steer with. Use --steer with view or serve.")
            with exam_file(output, inviting.path, append=append, overwrite=overwrite) as file:
                _from_site(inviting.receiver(file.exam), output, session, end_s, reconnect, as_json)
        elif address:
            recorder = Recorder(
                address, output, append=append, overwrite=overwrite, reconnect=reconnect, tracking=receiving
            )
            _from_scanner(recorder, output, session, end_s, as_json)
        else:
            raise DareError("Give PlusServer's HOST:PORT, or --invite FILE to record from another site.")


def _from_scanner(recorder: "Recorder", output: Path, session: LiveCommand, end_s: float, as_json: bool) -> None:
    with _saying_what_was_kept(lambda: recorder.recorded, output), recorder:
        session.run(lambda: recorder.wait(0) or time.monotonic() > end_s, RecorderStatus(recorder))
    counts = recorder.counts
    losses = f"{counts.without_pose} left out without a valid pose, {counts.unreadable} messages unreadable"
    if recorder.recorded == 0:
        cause = (
            f"{counts.received} frames came, {losses}" if counts.connections else f"{recorder.address} never answered"
        )
        raise DareError(f"Nothing was recorded, so {output} was not written: {cause}.")
    passes = f"{recorder.passes} pass{'es' * (recorder.passes != 1)}"
    show(
        {"exam": str(output), "recorded": recorder.recorded, "passes": recorder.passes, **asdict(counts)},
        f"Recorded {recorder.recorded} frames in {passes} to {output}; {losses}.",
        as_json,
    )


def _from_site(
    link: "LinkReceiver", output: Path, session: LiveCommand, end_s: float, reconnect: bool, as_json: bool
) -> None:
    def finished() -> bool:
        return bool(link.error) or time.monotonic() > end_s or (link.hung_up and not reconnect)

    with _saying_what_was_kept(lambda: link.recorded, output), link:
        session.run(finished, link.describe)
    if not link.connections:
        raise DareError(f"Nothing was recorded to {output}: the site never dialled {link.address}.")
    backlog = link.status.backlog
    owed = f" The site has {backlog} more to send: run the same command again to get them." if backlog else ""
    show(
        {"exam": str(output), "recorded": link.recorded, "backlog": backlog, "connections": link.connections},
        f"Recorded {link.recorded} frames to {output}.{owed}",
        as_json,
    )


@contextmanager
def _saying_what_was_kept(recorded: Callable[[], int], output: Path) -> Iterator[None]:
    from dare.store.file import LostFile

    try:
        yield
    except DareError as error:
        if isinstance(error, LostFile) or not recorded():
            raise
        raise DareError(f"{error}\nThe {recorded()} frames recorded until then are in {output}.") from error
