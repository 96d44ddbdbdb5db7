"""`dare export`"""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dare.cli.building import reading_and_options
from dare.cli.inputs import Reading, open_exam, reads_sweeps
from dare.cli.options import Device, Json, MemoryMb, Method, Overwrite, Settings
from dare.cli.terminal import progress_bars, show
from dare.errors import DareError
from dare.output import refuse_existing, refuse_input

if TYPE_CHECKING:
    from dare.export import ScalarVolume


class World(StrEnum):
    ras = "ras"
    lps = "lps"


@reads_sweeps
def command(
    inputs: Annotated[list[Path], typer.Argument(help="An exam, or sweeps.", show_default=False)],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A .nrrd, .mha or .nii.gz volume, or an .stl or .ply skin.")
    ],
    reading: Reading,
    method: Method = None,
    voxel_mm: Annotated[float | None, typer.Option(help="Default: the pixel size, or the voxels of plus.")] = None,
    frame: Annotated[int | None, typer.Option(help="See it as the probe of this frame would, from 0.")] = None,
    beam: Annotated[
        tuple[float, float, float] | None, typer.Option(metavar="X Y Z", help="See it with the beam along this.")
    ] = None,
    confidence: Annotated[Path | None, typer.Option(help="Also write each voxel's confidence, 0 to 255.")] = None,
    coverage: Annotated[Path | None, typer.Option(help="Also write 1 where there is data, and 0 elsewhere.")] = None,
    world: Annotated[
        World, typer.Option(case_sensitive=False, help="ras, as Slicer takes poses; lps for PLUS's own header.")
    ] = World.ras,
    settings: Settings = None,
    device: Device = "auto",
    memory_mb: MemoryMb = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write a scalar volume for 3D Slicer, as PLUS would or as seen from one direction; or the skin as a mesh."""
    from dare.export import scalar_volume
    from dare.io.formats.volume_files import volume_writer
    from dare.memory import RESERVE_BYTES
    from dare.methods import model_of
    from dare.skin.mesh import MESH_FORMATS
    from dare.skin.surface import Skin
    from dare.volume import Volume

    outputs = [path for path in (output, confidence, coverage) if path]
    is_mesh, lps = output.suffix.lower() in MESH_FORMATS, world == World.lps
    if is_mesh and any(option is not None for option in (confidence, coverage, voxel_mm, frame, beam)):
        raise DareError("--confidence, --coverage, --voxel-mm, --frame and --beam are for volumes, not the skin.")
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise DareError("The volume, its confidence and its coverage each need a file of their own.")
    for path in outputs:
        if not is_mesh:
            volume_writer(path)
        refuse_input(path, [*inputs, *reading.pose_files])
        refuse_existing(path, overwrite)
    reading, options = reading_and_options(inputs, method, reading, settings)
    with progress_bars():
        # Frames would fill the whole budget, and the voxels come on top of them.
        exam = open_exam(inputs, reading, memory_mb and max(memory_mb / 2, RESERVE_BYTES / 1e6))
        if is_mesh:
            triangles = len(Skin(exam.snapshot).save(output, lps=lps, overwrite=overwrite).triangles)
            show(
                {"output": str(output), "triangles": triangles},
                f"Wrote {output}: the skin, in {triangles} triangles.",
                as_json,
            )
            return
        if voxel_mm is not None and model_of(method or exam.settings.get("method", "adaptive")).HAS_VOXELS:
            options["voxel_mm"], voxel_mm = voxel_mm, None
        volume = Volume(exam, method, device, **options)
        scalar = scalar_volume(volume, voxel_mm=voxel_mm, frame=frame, beam=beam, confidence=len(outputs) > 1)
        scalar.save(output, lps=lps, overwrite=overwrite)
        for beside, part in ((confidence, scalar.confidence_volume), (coverage, scalar.coverage_volume)):
            if beside:
                part().save(beside, lps=lps, overwrite=overwrite)
    _report(scalar, volume.method, outputs, as_json)


def _report(scalar: "ScalarVolume", method: str, outputs: list[Path], as_json: bool) -> None:
    import numpy as np

    output, *beside = outputs
    counts, spacing_mm = scalar.voxels.shape[::-1], np.linalg.norm(scalar.voxel_to_world[:3, :3], axis=0).tolist()
    filled = np.count_nonzero(scalar.voxels) / scalar.voxels.size
    figures = {
        "output": str(output),
        "method": method,
        "voxels": counts,
        "spacing_mm": spacing_mm,
        "voxel_to_world": scalar.voxel_to_world.tolist(),
        "beam": None if scalar.beam is None else scalar.beam.tolist(),
        "not_black": filled,
    }
    sides = " x ".join(dict.fromkeys(f"{side:.4g}" for side in spacing_mm))
    size = f"{' x '.join(map(str, counts))} voxels of {sides} mm"
    lines = [f"Wrote {output}: {size} by method {method}, {filled:.0%} of them not black."]
    if scalar.beam is not None:
        lines.append(f"It is seen with the beam along ({', '.join(f'{part:.2f}' for part in scalar.beam)}).")
    lines += [f"Wrote {path}." for path in beside]
    show(figures, "\n".join(lines), as_json)
