"""`dare export`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dare.cli.building import reading_and_options
from dare.cli.inputs import Reading, open_exam, reads_sweeps
from dare.cli.options import Device, Json, MemoryMb, Method, Overwrite, Settings
from dare.cli.terminal import progress_bars, show
from dare.output import refuse_existing, refuse_input


class World(StrEnum):
    ras = "ras"
    lps = "lps"


@reads_sweeps
def command(
    inputs: Annotated[list[Path], typer.Argument(help="An exam, or sweeps.", show_default=False)],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .nrrd, .mha or .nii.gz file.")],
    reading: Reading,
    method: Method = None,
    voxel_mm: Annotated[float | None, typer.Option(help="Default: the pixel size, or the voxels of plus.")] = None,
    frame: Annotated[int | None, typer.Option(help="See it as the probe of this frame would, from 0.")] = None,
    beam: Annotated[
        tuple[float, float, float] | None, typer.Option(metavar="X Y Z", help="See it with the beam along this.")
    ] = None,
    world: Annotated[
        World, typer.Option(case_sensitive=False, help="ras, as Slicer takes poses; lps for PLUS's own header.")
    ] = World.ras,
    settings: Settings = None,
    device: Device = "auto",
    memory_mb: MemoryMb = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write a scalar volume for 3D Slicer: PLUS's volume, or the exam as seen from one direction."""
    import numpy as np

    from dare.export import scalar_volume
    from dare.io.formats.volume_files import volume_writer
    from dare.memory import RESERVE_BYTES
    from dare.volume import Volume

    volume_writer(output)
    refuse_input(output, [*inputs, *reading.pose_files])
    refuse_existing(output, overwrite)
    reading, options = reading_and_options(inputs, method, reading, settings)
    with progress_bars():
        # Frames would fill the whole budget, and the voxels come on top of them.
        exam = open_exam(inputs, reading, memory_mb and max(memory_mb / 2, RESERVE_BYTES / 1e6))
        if (method or exam.settings.get("method")) == "plus" and voxel_mm is not None:
            options["voxel_mm"], voxel_mm = voxel_mm, None
        volume = Volume(exam, method, device, **options)
        scalar = scalar_volume(volume, voxel_mm=voxel_mm, frame=frame, beam=beam)
        scalar.save(output, lps=world == World.lps, overwrite=overwrite)

    counts, spacing_mm = scalar.voxels.shape[::-1], np.linalg.norm(scalar.voxel_to_world[:3, :3], axis=0).tolist()
    filled = np.count_nonzero(scalar.voxels) / scalar.voxels.size
    figures = {
        "output": str(output),
        "method": volume.method,
        "voxels": counts,
        "spacing_mm": spacing_mm,
        "voxel_to_world": scalar.voxel_to_world.tolist(),
        "beam": None if scalar.beam is None else scalar.beam.tolist(),
        "not_black": filled,
    }
    sides = " x ".join(dict.fromkeys(f"{side:.4g}" for side in spacing_mm))
    size = f"{' x '.join(map(str, counts))} voxels of {sides} mm"
    lines = [f"Wrote {output}: {size} by method {volume.method}, {filled:.0%} of them not black."]
    if scalar.beam is not None:
        lines.append(f"It is seen with the beam along ({', '.join(f'{part:.2f}' for part in scalar.beam)}).")
    show(figures, "\n".join(lines), as_json)
