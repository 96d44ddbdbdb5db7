"""`dare evaluate`, and the options that it shares with `dare study`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dare.cli.building import refuse_unread
from dare.cli.inputs import Reading, open_exam, reads_sweeps
from dare.cli.options import Device, Json, Overwrite, parse_settings
from dare.cli.terminal import progress_bars, show
from dare.errors import DareError
from dare.output import new_folder, refuse_input

if TYPE_CHECKING:
    from dare.evaluation.trial import Trial

Inputs = Annotated[list[Path], typer.Argument(help="The sweeps or exams to build from.", show_default=False)]
Folder = Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.")]
Truth = Annotated[list[Path] | None, typer.Option(help="Another sweep of the same region, as ground truth.")]
HoldOut = Annotated[Path | None, typer.Option(help="A list of frames to use as ground truth: numbers or image files.")]
HoldOutPass = Annotated[
    int | None,
    typer.Option(min=0, metavar="N", help="Predict pass N, counted from 0. The default, where passes overlap."),
]
HoldOutEvery = Annotated[
    int | None,
    typer.Option(min=2, metavar="N", help="Use every Nth frame as ground truth. Otherwise the default, with N = 10."),
]
VoxelMm = Annotated[
    float | None, typer.Option(help="The grid that dare and plus share. Default: 0.125, or more for a large sweep.")
]
MethodSettings = Annotated[
    list[str] | None, typer.Option("--set", metavar="METHOD.NAME=VALUE", help="Such as dare.radius_mm=0.25.")
]


def method_names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def open_trial(
    inputs: list[Path],
    reading: Reading,
    truth: list[Path] | None,
    pass_id: int | None,
    hold_out: Path | None,
    every: int | None,
) -> "Trial":
    from dare.evaluation.frame_list import frames_listed
    from dare.evaluation.trial import Trial, pass_to_predict
    from dare.store.exam import is_exam

    if sum(map(bool, (truth, pass_id is not None, hold_out, every))) > 1:
        raise DareError("--truth and each of the --hold-out options choose the ground truth. Give only one.")
    refuse_unread([*inputs, *(truth or [])], reading)
    if truth:
        own, theirs = reading, reading
        # Several --poses go one to each recording, the truth's last.
        if len(poses := reading.poses) > 1:
            split = sum(not is_exam(path) for path in inputs)
            own, theirs = replace(reading, poses=poses[:split]), replace(reading, poses=poses[split:])
        return Trial.second_sweep(open_exam(inputs, own), open_exam(truth, theirs))
    exam = open_exam(inputs, reading)
    if hold_out:
        return Trial.held_out(exam, frames_listed(hold_out, exam.snapshot, inputs))
    if pass_id is None and every is None:
        pass_id = pass_to_predict(exam.snapshot)
    if pass_id is not None:
        return Trial.another_pass(exam, pass_id)
    every, count = every or 10, len(exam.snapshot.as_recorded)
    return Trial.held_out(exam, range(min(every, count) // 2, count, every))


@reads_sweeps
def command(
    inputs: Inputs,
    output: Folder,
    reading: Reading,
    truth: Truth = None,
    hold_out_pass: HoldOutPass = None,
    hold_out: HoldOut = None,
    hold_out_every: HoldOutEvery = None,
    methods: Annotated[
        str, typer.Option(help="The methods to compare. There is also neural.")
    ] = "adaptive,dare,plus,tensor",
    voxel_mm: VoxelMm = None,
    settings: MethodSettings = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Score and time each method against frames that it never saw, and write a report."""
    from dare.evaluation.compare import Comparison, entries
    from dare.evaluation.report import write_report
    from dare.evaluation.standings import as_text

    refuse_input(output, [*inputs, *(truth or [])])
    with new_folder(output, overwrite=overwrite) as draft, progress_bars():
        trial = open_trial(inputs, reading, truth, hold_out_pass, hold_out, hold_out_every)
        compared = entries(trial, method_names(methods), voxel_mm, parse_settings(settings))
        figures = write_report(draft, Comparison(trial, compared, device=device))
    show(figures, f"{as_text(figures)}\n\nReport: {output / 'report.html'}", as_json)
