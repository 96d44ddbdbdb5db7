"""`dare record`"""

import math
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from dare.cli.live_options import Receiving, live_session, receives_frames
from dare.cli.options import Json, Overwrite
from dare.cli.terminal import show
from dare.errors import DareError


@receives_frames
def command(
    address: Annotated[str, typer.Argument(metavar="HOST:PORT", help="PlusServer, such as localhost:18944.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The exam to write.")],
    receiving: Receiving,
    append: Annotated[bool, typer.Option("--append", help="Add passes to the exam if it exists.")] = False,
    overwrite: Overwrite = False,
    duration_s: Annotated[float | None, typer.Option(min=0, help="Stop after this long. Default: at Ctrl-C.")] = None,
    reconnect: Annotated[bool, typer.Option(help="Whether to wait for the server to return when it hangs up.")] = True,
    as_json: Json = False,
) -> None:
    """Record tracked frames from PlusServer into an exam, until Ctrl-C."""
    from dare.live.recorder import Recorder

    with live_session() as session:
        recorder = Recorder(
            address, output, append=append, overwrite=overwrite, reconnect=reconnect, tracking=receiving
        )
        end_s = time.monotonic() + (math.inf if duration_s is None else duration_s)
        try:
            with recorder:
                session.run(lambda: recorder.wait(0) or time.monotonic() > end_s, recorder)
        except DareError as error:
            kept = f"\nThe {recorder.recorded} frames recorded until then are in {output}." * (recorder.recorded > 0)
            raise DareError(f"{error}{kept}") from error
    counts = recorder.counts
    losses = f"{counts.without_pose} left out without a valid pose, {counts.unreadable} messages unreadable"
    if recorder.recorded == 0:
        cause = f"{counts.received} frames came, {losses}" if counts.connections else f"{address} never answered"
        raise DareError(f"Nothing was recorded, so {output} was not written: {cause}.")
    passes = f"{recorder.passes} pass{'es' * (recorder.passes != 1)}"
    show(
        {"exam": str(output), "recorded": recorder.recorded, "passes": recorder.passes, **asdict(counts)},
        f"Recorded {recorder.recorded} frames in {passes} to {output}; {losses}.",
        as_json,
    )
