"""`dare convert`"""

import re
from pathlib import Path
from typing import Annotated

import typer

from dare.cli.building import refuse_unread
from dare.cli.inputs import Reading, open_sweep, reads_sweeps
from dare.cli.options import Overwrite
from dare.cli.terminal import progress_bars
from dare.errors import DareError
from dare.output import refuse_existing, refuse_input


@reads_sweeps
def command(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A recording or an exam.", show_default=False)],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .igs.mha or .igs.nrrd file.", show_default=False)],
    reading: Reading,
    compress: Annotated[bool, typer.Option(help="Deflate the frames.")] = True,
    overwrite: Overwrite = False,
) -> None:
    """Write a recording as a PLUS sequence that PLUS and 3D Slicer open. An exam gives one file for each pass."""
    from dare.io.formats.sequence_writer import check_sequence_name, write_sweep
    from dare.store.exam import Exam, is_exam

    check_sequence_name(output)
    refuse_input(output, [source, *reading.pose_files])
    refuse_unread([source], reading)
    with progress_bars():
        if is_exam(source):
            sweeps = Exam.open(source).snapshot.as_recorded.sweeps()
        else:
            refuse_existing(output, overwrite)
            sweeps = [open_sweep(source, reading)]
        if not sweeps:
            raise DareError(f"{source.name} holds no frame.")
        targets = [output] if len(sweeps) == 1 else [_numbered(output, index) for index in range(len(sweeps))]
        for target in targets:
            refuse_existing(target, overwrite)
        for target, sweep in zip(targets, sweeps, strict=True):
            write_sweep(target, sweep, overwrite=overwrite, compress=compress)
    for target, sweep in zip(targets, sweeps, strict=True):
        typer.echo(f"Wrote {target}: {len(sweep):,} frames, each with its ImageToReference.")


def _numbered(path: Path, index: int) -> Path:
    return path.with_name(re.sub(r"((\.igs)?\.\w+)$", rf"_{index}\1", path.name))
