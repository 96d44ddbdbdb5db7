"""`dare study`"""

from pathlib import Path
from typing import Annotated

import typer

from dare.cli import evaluate as shared
from dare.cli import steer
from dare.cli.inputs import Reading, reads_sweeps
from dare.cli.options import Device, Json, Overwrite, parse_settings
from dare.cli.terminal import progress_bars, show
from dare.errors import DareError
from dare.output import new_folder

command = typer.Typer(no_args_is_help=True, help="Run a blinded reader study or a steering study, and tally it.")


@command.command()
@reads_sweeps
def make(
    inputs: shared.Inputs,
    output: shared.Folder,
    reading: Reading,
    truth: shared.Truth = None,
    hold_out_pass: shared.HoldOutPass = None,
    hold_out: shared.HoldOut = None,
    hold_out_every: shared.HoldOutEvery = None,
    methods: Annotated[str, typer.Option(help="The two methods to compare.")] = "dare,plus",
    cases: Annotated[int, typer.Option(help="In part one, which compares the methods.")] = 17,
    radius_cases: Annotated[int, typer.Option(help="In part two, in which clinicians compare two radii.")] = 9,
    seed: Annotated[int | None, typer.Option(min=0, help="Sets the cases and their order. Default: random.")] = None,
    voxel_mm: shared.VoxelMm = None,
    settings: shared.MethodSettings = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Write a page that readers answer offline, and the key that unblinds it."""
    from dare.evaluation.compare import entries
    from dare.evaluation.study import KEY, PAGE, WELL_COVERED, at_their_best, keep_earlier_study, write_study

    names = shared.method_names(methods)
    if len(names) != 2 or names[0] == names[1]:
        raise DareError(f"A study compares two different methods, such as adaptive,plus, not {methods!r}.")
    with new_folder(output, overwrite=overwrite) as draft, progress_bars():
        trial = shared.open_trial(inputs, reading, truth, hold_out_pass, hold_out, hold_out_every)
        pair = entries(trial, names, voxel_mm, parse_settings(settings))
        pair = at_their_best(trial, pair, tune_plus=voxel_mm is None, device=device)
        key = write_study(draft, trial, pair, cases=cases, radius_cases=radius_cases, seed=seed, device=device)
        earlier = keep_earlier_study(output, draft)

    first, second = (len(part["cases"]) for part in key["parts"])
    typer.echo(f"Part one has {first} cases, and part two {second}.")
    for name, options in key["options"].items():
        chosen = ", ".join(f"{option}={value}" for option, value in options.items())
        typer.echo(f"Method {name} ran with {chosen or 'its defaults'}.")
    if radius_cases and not second:
        typer.echo("Part two needs a method whose radius changes these previews.")
    if len(trial.truth) < max(cases, radius_cases):
        typer.echo(f"The ground truth has only {len(trial.truth)} frames, and none is shown twice in a part.")
    for name, count in key["cases_with_holes"].items():
        if count:
            typer.echo(
                f"Method {name} covers under {WELL_COVERED:.0%} of the picture in {count} of {first} cases. "
                "Both previews show those holes, so that they give no method away."
            )
    if earlier:
        typer.echo(f"The study that was here is now in {output / earlier}, with its key.")
    typer.echo(f"Give readers only {output / PAGE}\nKeep {output / KEY} for `dare study tally`.")


command.command("steer")(steer.command)


@command.command()
def tally(
    files: Annotated[
        list[Path],
        typer.Argument(
            help="A reader study's key.json, then readers' files or a folder of them. Or a steering study's folder.",
            show_default=False,
        ),
    ],
    as_json: Json = False,
) -> None:
    """Count the readers' votes, as in the paper's Table 1, or give a steering study's medians and paired tests."""
    from dare.evaluation import tally as counting
    from dare.steering_study.log import LOG_PATTERN
    from dare.steering_study.results import steering_text, tally_steering

    first, *others = files
    if first.match(LOG_PATTERN) or any(first.rglob(LOG_PATTERN)):
        figures = tally_steering(files)
        show(figures, steering_text(figures), as_json)
    else:
        counts = counting.tally(first, others)
        show(counts, counting.as_text(counts), as_json)
