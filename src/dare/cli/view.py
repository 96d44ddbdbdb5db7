"""`dare view`: the sonographer's console."""

from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dare.cli.building import refuse_unread
from dare.cli.inputs import Reading, open_exam, reads_sweeps
from dare.cli.link_options import Inviting, invites
from dare.cli.live_options import STREAM_OPTIONS
from dare.cli.options import Device, MemoryMb, Method, Settings, parse_settings
from dare.cli.terminal import progress_bars
from dare.errors import DareError

if TYPE_CHECKING:
    from dare.console.hub import Hub
    from dare.console.server import Console
    from dare.console.sources import Site
    from dare.store.exam import Exam

Port = Annotated[int, typer.Option(min=0, max=65535, help="Default: any free one.", show_default=False)]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Only print the address.")]


@reads_sweeps
@invites
def command(
    reading: Reading,
    inviting: Inviting | None,
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(help="An exam, or recordings. Default: a simulated phantom at a simulated remote site."),
    ] = None,
    port: Port = 0,
    no_browser: NoBrowser = False,
    live: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Show this PlusServer's frames, and record them into the exam."),
    ] = None,
    image_name: Annotated[str | None, typer.Option(help="The live IMAGE to take, if there are several.")] = None,
    mbit_s: Annotated[
        float | None, typer.Option(min=0.1, max=1000, help="The bandwidth of the simulated site's link. Default: 5.")
    ] = None,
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
    import logging
    import os

    from dare.console.hub import Hub
    from dare.console.keepsake import Keepsake
    from dare.console.remote import FollowedDevice
    from dare.console.server import Console

    options, pose_source = parse_settings(settings), FollowedDevice(follow, pose_name) if follow else None
    inputs = inputs or []
    if inviting:
        inviting.refuse_scanner(live)
    simulated = not (inputs or live or inviting)
    if mbit_s is not None and not simulated:
        raise DareError("--mbit-s is for the simulated site, which `dare view` shows when it is given nothing else.")
    if simulated:  # Its link is cut and made again whenever the round trip is raised, which is no news.
        logging.getLogger("dare.live").setLevel(logging.ERROR)
    refuse_unread(inputs, reading, used_otherwise=STREAM_OPTIONS if live else ())
    with ExitStack() as stack:
        console = stack.enter_context(Console(port, os.environ.get("DARE_TOKEN") or None))
        with progress_bars():
            if simulated:
                exam, title, site = _simulate(mbit_s)
            else:
                exam, title = _open(inputs, reading, memory_mb, stack, growing=bool(live or inviting))
                site = _real_site(exam, live, inviting, reading, image_name)
        keepsake = Keepsake.of(inputs, Path(typer.get_app_dir("dare"), "console"))
        hub = Hub(
            exam,
            title,
            method=method,
            device=device,
            options=options,
            site=site,
            pose_source=pose_source,
            keepsake=keepsake,
        )
        with hub:
            serve_console(console, hub, no_browser)


def serve_console(console: "Console", hub: "Hub", no_browser: bool) -> None:
    """Say where the console is, open it, and answer its pages until Ctrl-C."""
    import gc
    import threading
    import webbrowser

    with suppress(KeyboardInterrupt):
        if hub.method == "adaptive":  # It has only to compile. The others show their progress on the page.
            hub.keep_up(hub.method).settled.wait()
        gc.freeze()  # A full collection of the compiler's objects would drop frames.
        typer.echo(f"The console is ready at {console.address}\nKeep that address private. Ctrl-C stops it.")
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[console.single_use_address()], daemon=True).start()
        console.serve(hub)


def _simulate(mbit_s: float | None) -> "tuple[Exam, str, Site | None]":
    from dare.console.simulated import USUAL_MBIT_S, SimulatedSite, phantom_exam

    exam, scanner = phantom_exam()
    return exam, "Simulated phantom", SimulatedSite(exam, scanner, mbit_s=mbit_s or USUAL_MBIT_S)


def _open(
    inputs: list[Path], reading: Reading, memory_mb: float | None, stack: ExitStack, *, growing: bool
) -> "tuple[Exam, str]":
    """The exam and its title."""
    from dare.live.destination import ExamFile
    from dare.store.exam import is_exam

    title = ", ".join(path.absolute().name for path in inputs)
    if growing and len(inputs) == 1 and is_exam(inputs[0]):
        return stack.enter_context(ExamFile(inputs[0], append=True, memory_mb=memory_mb)).exam, title
    if growing:
        title = f"{title or 'Live scan'} (not being saved)"
        typer.echo("Live frames will not be saved. To keep them, name one exam: dare view EXAM.dare", err=True)
    return open_exam(inputs, reading, memory_mb), title


def _real_site(
    exam: "Exam", live: str | None, inviting: Inviting | None, reading: Reading, image_name: str | None
) -> "Site | None":
    from dare.console.remote import LinkedSite, PlusSite
    from dare.live.tracking import Tracking

    if inviting:
        return LinkedSite(partial(inviting.receiver, exam))
    return PlusSite(live, exam, tracking=Tracking(reading, image_name=image_name)) if live else None
