"""The entry point. Command files import heavy modules inside their functions, so that help is instant."""

import io
import logging
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

from dare.errors import DareError

COMMANDS = (
    *("demo", "info", "convert", "calibrate", "reconstruct", "reslice", "export"),
    *("evaluate", "study", "simulate", "record", "send", "replay", "serve", "view"),
)
"""Each is a module here, whose `command` is a function or a group of them."""


def _show_version(wanted: bool) -> None:
    if wanted:
        import dare

        typer.echo(f"dare {dare.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Turn a tracked ultrasound sweep into instant, direction-aware previews. Not for diagnosis."""


def build_app(commands: tuple[str, ...] = COMMANDS) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_root)
    for name in commands:
        command = import_module(f"dare.cli.{name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return f"Memory ran out. {error}" if isinstance(error, MemoryError) else str(error)


def _prepare_process() -> None:
    # Unwinding, as on Ctrl-C, removes the draft of an unfinished output. Under nohup, a hang-up stays ignored.
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    # A file's name may not fit the encoding of a pipe.
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        arguments = sys.argv[1:]
        _prepare_process()
    # What was assumed or dropped in reading a recording is logged there. This handler shows it on standard error.
    logging.getLogger("dare.io").addHandler(logging.lastResort or logging.StreamHandler())
    named = tuple(name for name in arguments[:1] if name in COMMANDS)
    try:
        build_app(named or COMMANDS)(arguments, prog_name="dare")
    except (DareError, OSError, MemoryError) as error:
        typer.echo(f"Error: {_explained(error)}", err=True)
        sys.exit(1)
