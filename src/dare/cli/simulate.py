"""`dare simulate`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from dare.cli.options import Overwrite
from dare.cli.terminal import progress_bars
from dare.errors import DareError
from dare.output import new_folder

Triple = tuple[float, float, float]


class Scene(StrEnum):
    gelatin = "gelatin"
    limb = "limb"
    liver = "liver"
    wires = "wires"
    tank = "tank"


_ONLY_FOR = {
    (Scene.gelatin, Scene.limb, Scene.liver): (
        "truth_frames",
        "pressure",
        "drag_mm",
        "force",
        "shift_mm",
        "shift_deg",
        "shift_at_s",
    ),
    (Scene.gelatin, Scene.liver): ("curved",),
    (Scene.gelatin,): ("sound_speed_m_s",),
    (Scene.limb,): ("bone_depth_mm",),
    (Scene.liver,): ("no_ribs", "breathing_mm"),
    (Scene.tank,): ("time_offset_s",),
}


def command(
    context: typer.Context,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.")],
    scene: Annotated[Scene, typer.Option(help="A phantom or body, or a rig to calibrate on.")] = Scene.gelatin,
    seed: Annotated[int, typer.Option(min=0, help="Sets the scatterers, the paths and all noise.")] = 0,
    frames: Annotated[int | None, typer.Option(help="Default: 1000, or 120 of wires, or 240 of the tank.")] = None,
    truth_frames: Annotated[int, typer.Option(help="Frames in the second sweep.")] = 60,
    curved: Annotated[bool, typer.Option("--curved", help="Use a curved probe.")] = False,
    pressure: Annotated[bool, typer.Option("--pressure", help="Let the probe compress the tissue.")] = False,
    drag_mm: Annotated[float, typer.Option(help="How far the skin follows the probe before it slips.")] = 0.0,
    force: Annotated[bool, typer.Option("--force", help="Record the force on the probe.")] = False,
    bone_depth_mm: Annotated[float, typer.Option(help="Limb: from the skin to the bone.")] = 15.0,
    no_ribs: Annotated[bool, typer.Option("--no-ribs", help="Liver: leave out the ribs.")] = False,
    breathing_mm: Annotated[float, typer.Option(help="Liver: how far it slides in a breath.")] = 0.0,
    shift_mm: Annotated[Triple, typer.Option(metavar="X Y Z", help="The patient moves by this.")] = (0, 0, 0),
    shift_deg: Annotated[Triple, typer.Option(metavar="X Y Z", help="The patient turns by this.")] = (0, 0, 0),
    shift_at_s: Annotated[float | None, typer.Option(help="When she does. Default: between the sweeps.")] = None,
    sound_speed_m_s: Annotated[float, typer.Option(help="In the phantom. The scanner assumes 1540.")] = 1400.0,
    noise_mm: Annotated[float, typer.Option(help="The tracker's noise in position, on each axis.")] = 0.05,
    noise_deg: Annotated[float, typer.Option(help="The tracker's noise in angle, on each axis.")] = 0.05,
    time_offset_s: Annotated[float, typer.Option(help="Tank: the frame at t shows the pose at t + this.")] = -0.08,
    overwrite: Overwrite = False,
) -> None:
    """Scan a simulated phantom or body, and write sweep.igs.mha with truth.igs.mha as its ground truth."""
    from dare import simulation as sim
    from dare.simulation import files
    from dare.simulation.paths import FRAME_RATE_HZ
    from dare.simulation.sweeps import DEFAULT_FRAMES

    changed = {option.name for option in context.command.params if context.params[str(option.name)] != option.default}
    for owners, names in _ONLY_FOR.items():
        if scene not in owners and (stray := [name for name in names if name in changed]):
            raise DareError(f"--{stray[0].replace('_', '-')} applies only to --scene {' or '.join(owners)}.")
    count: dict[str, Any] = {} if frames is None else {"frames": frames}
    tracker = sim.Tracker(noise_mm=noise_mm, noise_deg=noise_deg)
    with new_folder(output, overwrite=overwrite) as draft, progress_bars():
        if scene == Scene.wires:
            files.write_wires(draft, sim.simulate_wires(seed, tracker=tracker, **count))
        elif scene == Scene.tank:
            files.write_tank(draft, sim.simulate_tank(seed, tracker=tracker, time_offset_s=time_offset_s, **count))
        else:
            phantom, transducer, hand = {
                Scene.gelatin: (sim.gelatin_phantom(sound_speed_m_s), sim.CURVED if curved else sim.LINEAR, sim.Hand()),
                Scene.limb: (limb := sim.limb(bone_depth_mm), sim.LIMB_LINEAR, sim.Hand.on(limb, across_mm=18)),
                Scene.liver: (
                    liver := sim.liver(rib_spacing_mm=None) if no_ribs else sim.liver(),
                    sim.LIVER_CURVED if curved else sim.LIVER_LINEAR,
                    sim.Hand.on(liver, length_mm=40, sunk_mm=3),
                ),
            }[scene]
            between_s = (frames or DEFAULT_FRAMES) / FRAME_RATE_HZ + 1
            shift = sim.Shift(
                at_s=between_s if shift_at_s is None else shift_at_s, offset_mm=shift_mm, turn_deg=shift_deg
            )
            simulation = sim.simulate(
                seed,
                truth_frames=truth_frames,
                phantom=phantom,
                transducer=transducer,
                hand=hand,
                breathing=sim.Breathing(size_mm=breathing_mm, seed=seed) if breathing_mm else None,
                shift=shift,
                force=force,
                tissue=sim.Tissue(pressure=pressure, drag_mm=drag_mm),
                tracker=tracker,
                **count,
            )
            files.write_sweeps(draft, simulation)
        written = sorted(path.name for path in draft.iterdir())
    typer.echo("\n".join(f"Wrote {output / name}" for name in written))
