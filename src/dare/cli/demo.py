"""`dare demo`"""

import itertools
from pathlib import Path
from typing import Annotated

import typer

from dare.cli.options import Device, Json, Overwrite
from dare.cli.terminal import progress_bars, show
from dare.output import new_folder


def command(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The folder to write to. Default: a new dare-demo here.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Sets the phantom's speckle, the paths and all noise.")] = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Scan a simulated phantom twice, predict the second sweep from the first with each method, and report."""
    from dare.evaluation.compare import Comparison, entries
    from dare.evaluation.report import write_report
    from dare.evaluation.standings import as_text
    from dare.evaluation.trial import Trial
    from dare.simulation import simulate

    numbered = (Path("dare-demo" if number == 1 else f"dare-demo-{number}") for number in itertools.count(1))
    folder = output or next(path for path in numbered if overwrite or not path.exists())
    with new_folder(folder, overwrite=overwrite) as draft, progress_bars():
        typer.echo("Scanning a simulated phantom.", err=True)
        simulation = simulate(seed)
        trial = Trial.second_sweep([simulation.sweep], [simulation.truth])
        typer.echo("Reconstructing and reslicing with each method.", err=True)
        figures = write_report(draft, Comparison(trial, entries(trial), device=device, timed_poses=20))
        trial.exam.save(draft / "exam.dare", {})
    lines = [
        as_text(figures),
        "",
        f"Picture: {folder / 'comparison.png'}",
        f"Exam:    {folder / 'exam.dare'} (steer through it with `dare view`)",
        f"Report:  {folder / 'report.html'}",
    ]
    show(figures, "\n".join(lines), as_json)
