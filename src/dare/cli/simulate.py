"""`dare simulate`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from dare.cli.options import Overwrite
from dare.cli.terminal import progress_bars
from dare.errors import DareError
from dare.output import new_folder


class Scene(StrEnum):
    gelatin = "gelatin"
    wires = "wires"
    tank = "tank"


_ONLY_FOR = {
    Scene.gelatin: ("truth_frames", "curved", "pressure", "drag_mm", "sound_speed_m_s"),
    Scene.tank: ("time_offset_s",),
}


def command(
    context: typer.Context,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.")],
    scene: Annotated[Scene, typer.Option(help="Two sweeps of a phantom, or a rig to calibrate on.")] = Scene.gelatin,
    seed: Annotated[int, typer.Option(min=0, help="Sets the scatterers, the paths and all noise.")] = 0,
    frames: Annotated[int | None, typer.Option(help="Default: 1000, or 120 of wires, or 240 of the tank.")] = None,
    truth_frames: Annotated[int, typer.Option(help="Frames in the second sweep.")] = 60,
    curved: Annotated[bool, typer.Option("--curved", help="Use a curved probe.")] = False,
    pressure: Annotated[bool, typer.Option("--pressure", help="Let the probe compress the gelatin.")] = False,
    drag_mm: Annotated[float, typer.Option(help="How far the gelatin follows the probe before it slips.")] = 0.0,
    sound_speed_m_s: Annotated[float, typer.Option(help="In the phantom. The scanner assumes 1540.")] = 1400.0,
    noise_mm: Annotated[float, typer.Option(help="The tracker's noise in position, on each axis.")] = 0.05,
    noise_deg: Annotated[float, typer.Option(help="The tracker's noise in angle, on each axis.")] = 0.05,
    time_offset_s: Annotated[float, typer.Option(help="Tank: the frame at t shows the pose at t + this.")] = -0.08,
    overwrite: Overwrite = False,
) -> None:
    """Scan a simulated phantom, and write sweep.igs.mha with truth.igs.mha as its ground truth."""
    from dare import simulation as sim
    from dare.simulation import files

    changed = {option.name for option in context.command.params if context.params[str(option.name)] != option.default}
    for owner, names in _ONLY_FOR.items():
        if owner != scene and (stray := [name for name in names if name in changed]):
            raise DareError(f"--{stray[0].replace('_', '-')} applies only to --scene {owner}.")
    count: dict[str, Any] = {} if frames is None else {"frames": frames}
    tracker = sim.Tracker(noise_mm=noise_mm, noise_deg=noise_deg)
    with new_folder(output, overwrite=overwrite) as draft, progress_bars():
        if scene == Scene.wires:
            files.write_wires(draft, sim.simulate_wires(seed, tracker=tracker, **count))
        elif scene == Scene.tank:
            files.write_tank(draft, sim.simulate_tank(seed, tracker=tracker, time_offset_s=time_offset_s, **count))
        else:
            simulation = sim.simulate(
                seed,
                truth_frames=truth_frames,
                phantom=sim.gelatin_phantom(sound_speed_m_s),
                transducer=sim.CURVED if curved else sim.LINEAR,
                tissue=sim.Tissue(pressure=pressure, drag_mm=drag_mm),
                tracker=tracker,
                **count,
            )
            files.write_sweeps(draft, simulation)
        written = sorted(path.name for path in draft.iterdir())
    typer.echo("\n".join(f"Wrote {output / name}" for name in written))
