"""`dare view`: the sonographer's console."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dare.cli.building import refuse_unread
from dare.cli.inputs import Reading, open_exam, reads_sweeps
from dare.cli.live_options import STREAM_OPTIONS
from dare.cli.options import Device, MemoryMb, Method, Settings, parse_settings
from dare.cli.terminal import progress_bars

if TYPE_CHECKING:
    from dare.console.sources import Site
    from dare.store.exam import Exam


@reads_sweeps
def command(
    reading: Reading,
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(help="An exam, or recordings. Default: a simulated phantom at a simulated remote site."),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Default: any free one.", show_default=False)] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    live: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Show this PlusServer's frames, and record them into the exam."),
    ] = None,
    image_name: Annotated[str | None, typer.Option(help="The live IMAGE to take, if there are several.")] = None,
    follow: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Steer the probe with this OpenIGTLink server's poses.")
    ] = None,
    pose_name: Annotated[str | None, typer.Option(help="The transform to follow, if there are several.")] = None,
    method: Method = None,
    settings: Settings = None,
    device: Device = "auto",
    memory_mb: MemoryMb = None,
) -> None:
    """Steer a probe through an exam, in the browser."""
    import gc
    import os
    import threading
    import webbrowser

    from dare.console.hub import Hub
    from dare.console.remote import FollowedDevice
    from dare.console.server import Console

    options, pose_source = parse_settings(settings), FollowedDevice(follow, pose_name) if follow else None
    with ExitStack() as stack:
        console = stack.enter_context(Console(port, os.environ.get("DARE_TOKEN") or None))
        with progress_bars():
            exam, title, site = _open(inputs or [], live, image_name, reading, memory_mb, stack)
        hub = Hub(exam, title, method=method, device=device, options=options, site=site, pose_source=pose_source)
        with hub, suppress(KeyboardInterrupt):
            if hub.method == "adaptive":  # It has only to compile. The others show their progress on the page.
                hub.keep_up(hub.method).settled.wait()
            gc.freeze()  # A full collection of the compiler's objects would drop frames.
            typer.echo(f"The console is ready at {console.address}\nKeep that address private. Ctrl-C stops it.")
            if not no_browser:
                threading.Thread(target=webbrowser.open, args=[console.single_use_address()], daemon=True).start()
            console.serve(hub)


def _open(
    inputs: list[Path],
    live: str | None,
    image_name: str | None,
    reading: Reading,
    memory_mb: float | None,
    stack: ExitStack,
) -> "tuple[Exam, str, Site | None]":
    """The exam, its title, and where live frames come from."""
    from dare.console.remote import PlusSite
    from dare.live.destination import ExamFile
    from dare.live.tracking import Tracking
    from dare.store.exam import is_exam

    title = ", ".join(path.absolute().name for path in inputs)
    refuse_unread(inputs, reading, used_otherwise=STREAM_OPTIONS if live else ())
    if live and len(inputs) == 1 and is_exam(inputs[0]):
        exam = stack.enter_context(ExamFile(inputs[0], append=True, memory_mb=memory_mb)).exam
    elif live:
        exam, title = open_exam(inputs, reading, memory_mb), f"{title or 'Live scan'} (not being saved)"
        typer.echo("Live frames will not be saved. To keep them, name an exam: dare view EXAM.dare --live", err=True)
    elif inputs:
        return open_exam(inputs, reading, memory_mb), title, None
    else:
        from dare.console.simulated import SimulatedSite, phantom_exam

        exam, scanner = phantom_exam()
        return exam, "Simulated phantom", SimulatedSite(exam, scanner)
    return exam, title, PlusSite(live, exam, tracking=Tracking(reading, image_name=image_name))
