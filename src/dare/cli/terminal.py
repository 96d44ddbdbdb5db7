"""What commands show: progress on standard error, figures on standard output."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from dare import progress

_QUIET_S = 0.3
"""Work that ends sooner than this shows no bar."""


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show a bar for each piece of long work in the block."""
    started = time.monotonic()
    bars: Any = None
    tasks: dict[str, Any] = {}

    def watcher(label: str, done: float, total: float) -> None:
        nonlocal bars
        if bars is None and time.monotonic() - started > _QUIET_S:
            bars = _start_bars()
        if bars is not None:
            if label not in tasks:
                tasks[label] = bars.add_task(label)
            bars.update(tasks[label], completed=done, total=total, visible=done < total)

    try:
        with progress.watching(watcher):
            yield
    finally:
        if bars is not None:
            bars.stop()


def _start_bars() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    console = Console(stderr=True)
    bars = Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)
    bars.start()
    return bars


def show(figures: Any, text: str, as_json: bool) -> None:
    """Print a command's result for a program or for a person."""
    typer.echo(json.dumps(figures, indent=2, allow_nan=False) if as_json else text)
