"""`dare replay`"""

from pathlib import Path
from typing import Annotated

import typer

from dare.cli.inputs import Reading, open_exam, open_sweep, readings_for, reads_sweeps
from dare.cli.live_options import DEFAULT_PORT, Host, Port, live_session
from dare.cli.terminal import progress_bars


@reads_sweeps
def command(
    inputs: Annotated[list[Path], typer.Argument(metavar="SWEEP...", help="Recordings or exams to play, in order.")],
    reading: Reading,
    port: Port = DEFAULT_PORT,
    host: Host = "127.0.0.1",
    delay_ms: Annotated[float, typer.Option(help="Send each frame this long after its timestamp.")] = 0.0,
    jitter_ms: Annotated[float, typer.Option(help="Vary the delay by up to this much either way.")] = 0.0,
    speed: Annotated[float, typer.Option(help="Play this many times faster than recorded.")] = 1.0,
    rate_hz: Annotated[float | None, typer.Option(help="Frames a second, in place of the recorded times.")] = None,
    loop: Annotated[bool, typer.Option("--loop", help="Start again at the end, until Ctrl-C.")] = False,
) -> None:
    """Play a recording as PlusServer would, to try `record`, `serve --live` or 3D Slicer with no hardware."""
    from dare.live.replay import Replay
    from dare.store.exam import is_exam

    with progress_bars():
        sweeps = (open_sweep(path, own) for path, own in zip(inputs, readings_for(inputs, reading), strict=True))
        source = open_exam(inputs, reading) if any(map(is_exam, inputs)) else list(sweeps)
    delay_s, jitter_s = delay_ms / 1e3, jitter_ms / 1e3
    with (
        live_session() as session,
        Replay(
            source,
            port,
            host=host,
            speed=speed,
            rate_hz=rate_hz,
            delay_s=delay_s,
            jitter_s=jitter_s,
            loop=loop,
            once=True,
        ) as replay,
    ):
        typer.echo(f"Replay ready on {replay.address}")
        session.run(lambda: replay.finished)
    if replay.error:
        raise replay.error
