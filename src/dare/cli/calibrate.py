"""`dare calibrate probe` and `dare calibrate time`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dare.cli.inputs import Reading, readings_for, reads_sweeps
from dare.cli.options import Json, Overwrite
from dare.cli.terminal import progress_bars, show
from dare.errors import DareError
from dare.output import new_file, refuse_existing

if TYPE_CHECKING:
    from dare.arrays import Floats
    from dare.calibration import Sightings

command = typer.Typer(no_args_is_help=True, help="Calibrate the probe, or its timing against the tracker.")


@command.command()
@reads_sweeps
def probe(
    recording: Annotated[Path, typer.Argument(help="A tracked recording of an N-wire phantom.")],
    reading: Reading,
    output: Annotated[Path, typer.Option("--output", "-o", help="A plain 4x4 (.txt) or a copy of the config (.xml).")],
    validation: Annotated[Path | None, typer.Option(help="A second recording, only to measure the error on.")] = None,
    picture: Annotated[Path | None, typer.Option(help="Default: the output's name with .png added.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Find ImageToProbe from a recording of an N-wire phantom, whose wiring and registration --config holds."""
    from dare.calibration import calibrate_probe
    from dare.calibration.pictures import draw_probe
    from dare.calibration.recordings import phantom_config, wires_in
    from dare.calibration.writing import check_calibration_name, write_calibration
    from dare.geometry import pixel_size_mm

    config = phantom_config(reading)
    check_calibration_name(output)
    refuse_existing(output, overwrite)
    picture = picture or output.with_name(f"{output.name}.png")
    _check_picture(picture, overwrite)
    first, *second = readings_for([recording, *filter(None, [validation])], reading)
    if validation is not None and len(reading.poses) not in (0, 2):
        raise DareError("The validation recording needs poses of its own. Pass --poses twice, once for each.")
    with progress_bars():
        result = calibrate_probe(wires_in(recording, first))
        matrix, unseen = result.image_to_probe, None
        if validation is not None:
            unseen = wires_in(validation, second[0]).labelled_for(matrix)
    with new_file(output, overwrite=overwrite) as draft, new_file(picture, overwrite=overwrite) as picture_draft:
        write_calibration(draft, result, config)
        draw_probe(picture_draft, result, unseen)

    across_mm, down_mm = pixel_size_mm(matrix).tolist()
    errors = {"calibration": _errors(result.sightings, matrix)}
    if unseen is not None:
        errors["validation"] = _errors(unseen, matrix)
    figures = {"image_to_probe": matrix.tolist(), "pixel_mm": [across_mm, down_mm], "skew_deg": result.skew_deg}
    lines = [
        "ImageToProbe",
        *("".join(f"{number:13.6f}" for number in row) for row in matrix),
        f"Pixels of {across_mm:.4f} x {down_mm:.4f} mm, skewed by {result.skew_deg:.2f} degrees.",
        *(_ERRORS.format(name=name.title(), **values) for name, values in errors.items()),
        f"{result.outliers.sum()} of {result.outliers.size} points were kept out of the fit. The errors count all.",
        f"Wrote {output} and {picture}",
    ]
    show({**figures, "outliers": int(result.outliers.sum()), **errors}, "\n".join(lines), as_json)


@command.command()
@reads_sweeps
def time(
    recording: Annotated[Path, typer.Argument(help="The floor of a water tank, with the probe moving up and down.")],
    reading: Reading,
    max_offset_s: Annotated[float, typer.Option(help="How far to search, either way.")] = 2.0,
    picture: Annotated[Path | None, typer.Option(help="Draw both signals in this .png.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Find the time offset between images and tracker from a water-tank recording."""
    from dare.calibration import calibrate_time
    from dare.calibration.recordings import tank_in

    if picture is not None:
        _check_picture(picture, overwrite)
    with progress_bars():
        result = calibrate_time(tank_in(recording, reading), max_offset_s)
    offset_s, frames = result.time_offset_s, len(result.times_s)
    lines = [
        f"Time offset {offset_s:+.4f} s: the frame stamped t shows the pose stamped t {offset_s:+.4f} s.",
        f"The floor follows the tracker with a correlation of {result.correlation:.3f}, over {frames} frames.",
        f"Read recordings from this set-up with --time-offset-s {offset_s:.4f},",
        f"or before recording add {offset_s:.4f} to the video device's LocalTimeOffsetSec in PLUS.",
    ]
    if picture is not None:
        from dare.calibration.pictures import draw_time

        with new_file(picture, overwrite=overwrite) as draft:
            draw_time(draft, result)
        lines.append(f"Wrote {picture}")
    show({"time_offset_s": offset_s, "correlation": result.correlation, "frames": frames}, "\n".join(lines), as_json)


_ERRORS = (
    "{name}: wires found in {frames_found} of {frames} frames. "
    "3D error: mean {mean_mm:.3f} mm, 95% within {p95_mm:.3f}, greatest {max_mm:.3f}."
)


def _errors(sightings: "Sightings", image_to_probe: "Floats") -> dict[str, Any]:
    import numpy as np

    errors_mm = sightings.errors_mm(image_to_probe)
    return {
        "frames": sightings.searched,
        "frames_found": len(sightings),
        "mean_mm": float(errors_mm.mean()),
        "p95_mm": float(np.percentile(errors_mm, 95)),
        "max_mm": float(errors_mm.max()),
    }


def _check_picture(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() != ".png":
        raise DareError(f"The picture is a .png file, not {path.name}.")
    refuse_existing(path, overwrite)
