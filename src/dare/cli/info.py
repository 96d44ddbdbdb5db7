"""`dare info`"""

from pathlib import Path
from typing import Annotated

import typer

from dare.cli.inputs import Reading, readings_for, reads_sweeps
from dare.cli.options import Json, Overwrite
from dare.cli.terminal import progress_bars, show
from dare.errors import DareError
from dare.output import new_file, refuse_existing


@reads_sweeps
def command(
    inputs: Annotated[list[Path], typer.Argument(help="Recordings or exams.", show_default=False)],
    reading: Reading,
    picture: Annotated[Path | None, typer.Option(help="Draw the path and the masks into this PNG.")] = None,
    save_mask: Annotated[Path | None, typer.Option(help="Write the first mask as a PNG, to edit for --mask.")] = None,
    as_json: Json = False,
    overwrite: Overwrite = False,
) -> None:
    """Say what a recording or an exam holds, what is wrong with it, and how to put that right."""
    import numpy as np

    from dare.checks.examine import examine
    from dare.checks.report import as_text
    from dare.io.formats.image_folder import write_images

    for output in filter(None, (picture, save_mask)):
        refuse_existing(output, overwrite)
        if output.suffix.lower() != ".png":
            raise DareError(f"{output} will be a PNG, so its name must end in .png.")
    with progress_bars():
        diagnosis = examine(inputs, readings_for(inputs, reading))
    if diagnosis.passes or as_json:
        show(diagnosis.as_json(), as_text(diagnosis), as_json)
    if picture and diagnosis.masks:
        from dare.checks.drawing import draw

        with new_file(picture, overwrite=overwrite) as draft:
            draw(draft, diagnosis.sweeps, diagnosis.masks)
    if save_mask and diagnosis.masks:
        first = diagnosis.masks[0]
        with new_file(save_mask, overwrite=overwrite) as draft:
            write_images([(draft, np.ones(first.shape, bool) if first.mask is None else first.mask)])
    if errors := [finding for finding in diagnosis.findings if finding.grade == "error"]:
        raise DareError("\n".join(f"{error.problem}\n{error.fix}".strip() for error in errors))
