"""dare reconstruct"""

from pathlib import Path
from typing import Annotated

import typer

from dare.cli import options
from dare.cli.building import reading_and_options
from dare.cli.inputs import Reading, open_exam, reads_sweeps
from dare.cli.terminal import progress_bars, show


@reads_sweeps
def command(
    inputs: Annotated[list[Path], typer.Argument(help="Recordings, each one pass, and exams.", show_default=False)],
    output: Annotated[Path, typer.Option("--output", "-o", help="The exam to write, such as exam.dare.")],
    reading: Reading,
    method: options.Method = None,
    settings: options.Settings = None,
    device: options.Device = "auto",
    drop_pass: Annotated[list[int] | None, typer.Option(help="Leave out this pass, counted from 0.")] = None,
    align: Annotated[bool, typer.Option("--align", help="Correct passes that moved, jump or are mirrored.")] = False,
    memory_mb: options.MemoryMb = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Turn recordings into an exam."""
    import time

    from dare.alignment import passes
    from dare.errors import DareError
    from dare.store.exam import Exam, is_exam, new_exam
    from dare.volume import Volume

    started = time.perf_counter()
    reading, chosen = reading_and_options(inputs, method, reading, settings)
    if output.exists() and not is_exam(output):
        raise DareError(f"{output} exists and is not an exam, so it will not be replaced.\nChoose another name.")
    if output.name.lower().endswith((".mha", ".mhd", ".nrrd", ".nhdr", ".nii", ".nii.gz")):
        raise DareError(
            f"{output.name} is no name for an exam, which only DARE opens.\n"
            "End it in .dare. For 3D Slicer, `dare export` writes a volume and `dare convert` a sequence."
        )
    with progress_bars(), new_exam(output, overwrite=overwrite, memory_mb=memory_mb) as exam:
        if is_exam(inputs[0]):
            exam.store_settings(Exam.open(inputs[0]).settings)
        # The empty volume checks the options before any frame is read.
        volume = Volume(exam, method, device, **chosen)
        exam.store_settings(volume.stored_settings())
        if drop_pass:
            whole = open_exam(inputs, reading, memory_mb)
            for pass_id in set(drop_pass):
                whole.drop_pass(pass_id)
            exam.append_all(whole.snapshot)
        else:
            open_exam(inputs, reading, memory_mb, into=exam)
        if len(exam.snapshot) == 0:
            raise DareError("No frame is left to make an exam of.")
        misfits = passes.align(exam) if align else []
        volume.refresh()
    figures = {
        "exam": str(output),
        "frames": len(volume.snapshot),
        "passes": len(set(volume.snapshot.pass_of.tolist())),
        "method": volume.method,
        "device": volume.device,
        "size_mb": round(output.stat().st_size / 1e6, 1),
        "time_s": round(time.perf_counter() - started, 2),
    }
    text = "Wrote {exam}: {frames} frames in {passes} pass(es), {size_mb} MB, method {method}, in {time_s} s."
    lines = [f"{each.describe()} {'Corrected' if each.can_be_corrected else 'Left as it is'}." for each in misfits]
    if align:
        figures["aligned"] = [misfit.as_json() for misfit in misfits]
        lines = lines or ["Nothing was found out of place."]
    show(figures, "\n".join([*lines, text.format(**figures)]), as_json)
