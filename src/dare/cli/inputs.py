"""The options that say how to read a recording, for every command that takes one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dare.cli.options import option_group

if TYPE_CHECKING:
    from dare.store.exam import Exam

Reading = dict[str, Any]
"""Keyword arguments for `read_sweep`."""


def _reading(
    config: Annotated[Path | None, typer.Option(help="The PLUS device-set XML.")] = None,
) -> Reading:
    return {name: value for name, value in locals().items() if value is not None}


reads_sweeps = option_group("reading", _reading)
"""Decorates a command that has the parameter `reading: Reading`."""


def open_exam(inputs: list[Path], reading: Reading, memory_mb: float | None = None, into: "Exam | None" = None) -> "Exam":
    """One exam from saved exams and recordings. Each recording is a pass."""
    from dare.store.exam import Exam, is_exam

    if into is None and len(inputs) == 1 and is_exam(inputs[0]):
        return Exam.open(inputs[0], memory_mb)
    exam = into or Exam(memory_mb)
    for path in inputs:
        if is_exam(path):
            exam.append_all(Exam.open(path, memory_mb).snapshot)
        else:
            from dare.io import read_sweep

            exam.append(read_sweep(path, **reading))
    return exam
