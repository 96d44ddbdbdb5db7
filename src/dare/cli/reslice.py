"""dare reslice"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dare.cli import options
from dare.cli.building import reading_and_options
from dare.cli.inputs import Reading, open_exam, readings_for, reads_sweeps
from dare.cli.terminal import progress_bars, show
from dare.errors import DareError

if TYPE_CHECKING:
    from dare.arrays import Floats, Shape
    from dare.store.snapshot import Snapshot

    Target = tuple[Floats, Shape, tuple[float, float]]
    """A pose, the image's shape, and the pixel that the probe turns about."""

_TABLES = (".csv", ".tsv", ".txt", ".dat")
Triple = tuple[float, float, float]


@reads_sweeps
def command(
    inputs: Annotated[list[Path], typer.Argument(help="An exam, or recordings.", show_default=False)],
    reading: Reading,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")] = Path("previews"),
    at: Annotated[Path | None, typer.Option(help="Take the poses of this table, sweep or exam.")] = None,
    frame: Annotated[list[int] | None, typer.Option(help="Take the pose of this frame, counted from 0.")] = None,
    offset_mm: Annotated[Triple, typer.Option(metavar="X Y Z", help="Move along the image's axes and normal.")] = (
        0,
        0,
        0,
    ),
    turn_deg: Annotated[Triple, typer.Option(metavar="X Y Z", help="Turn about those axes, at the probe's face.")] = (
        0,
        0,
        0,
    ),
    shape: Annotated[tuple[int, int] | None, typer.Option(metavar="ROWS COLUMNS", help="Default: the frames'.")] = None,
    method: options.Method = None,
    settings: options.Settings = None,
    device: options.Device = "auto",
    memory_mb: options.MemoryMb = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write previews, their coverage masks and their poses. By default, at the middle frame."""
    from dare.geometry import moved
    from dare.io.previews import PREVIEW_FILES, write_previews
    from dare.output import new_folder, refuse_input
    from dare.probe import Plane
    from dare.store.exam import is_exam
    from dare.volume import Volume

    if at is None and reading.get("poses") and all(map(is_exam, inputs)):
        # An exam needs no poses, so these can only be where to look.
        at, reading = reading["poses"][0], {name: value for name, value in reading.items() if name != "poses"}
    reading, chosen = reading_and_options([*inputs, at] if at else inputs, method, reading, settings)
    refuse_input(output, [*inputs, at])
    if (
        overwrite
        and not (output / "covered").is_dir()
        and any(any(output.glob(name)) for name in ["poses.csv", *PREVIEW_FILES])
    ):
        raise DareError(
            f"{output} holds frames or poses that are not previews, and they would be lost.\nChoose another folder."
        )
    with progress_bars(), new_folder(output, overwrite=overwrite, outdated=PREVIEW_FILES) as folder:
        exam = open_exam(inputs, reading, memory_mb)
        snapshot = exam.snapshot
        if len(snapshot) == 0:
            raise DareError("The exam holds no frame, so there is nothing to show.")
        targets = _targets(snapshot, inputs, at, reading) if at else _frames_of(snapshot)
        if not targets:
            raise DareError(f"{at} holds no pose to look from.")
        if frame or not at:
            targets = _chosen(targets, frame or [len(snapshot) // 2])
        shifted = any(offset_mm + turn_deg)
        planes = [
            Plane.checked(moved(pose, face, offset_mm, turn_deg) if shifted else pose, shape or own_shape)
            for pose, own_shape, face in targets
        ]
        volume = Volume(exam, method, device, **chosen)
        covered = write_previews(
            folder, (volume.reslice(plane.image_to_world, plane.shape) for plane in planes), planes
        )
    figures = {"folder": str(output), "images": len(planes), "method": volume.method, "covered": covered}
    text = f"Wrote {len(planes)} preview(s) to {output}, on average {sum(covered) / len(covered):.0%} covered."
    if blank := covered.count(0):
        text += f"\n{blank} blank: {_why_blank(volume.method)}"
    show(figures, text, as_json)


def _why_blank(method: str) -> str:
    gated = ", or none is within its angle limits (method adaptive has none)" if method == "dare" else ""
    return f"no frame lies on that plane{gated}. Are the poses in mm, and in the exam's coordinates?"


def _targets(snapshot: "Snapshot", inputs: list[Path], at: Path, reading: Reading) -> "list[Target]":
    from dare.store.exam import Exam, is_exam

    if is_exam(at):
        return _frames_of(Exam.open(at).snapshot)
    from dare.io import read_poses, read_sweep

    if at.suffix.lower() in _TABLES or (at.suffix.lower() == ".npy" and not reading.get("poses")):
        like = snapshot.segment(-1)
        try:
            poses = read_poses(at, shape=like.shape, **(reading if all(map(is_exam, inputs)) else {}))
        except DareError:  # The options are for the recordings, unless the table cannot place an image without them.
            poses = read_poses(at, shape=like.shape, **reading)
        return [(pose, like.shape, like.probe.face_px) for pose in poses]
    sweep = read_sweep(at, **readings_for([*inputs, at], reading)[-1])
    return [(pose, sweep.shape, sweep.probe.face_px) for pose in sweep.image_to_world]


def _frames_of(snapshot: "Snapshot") -> "list[Target]":
    return [
        (pose, segment.shape, segment.probe.face_px)
        for segment, start, stop in snapshot.runs()
        for pose in snapshot.image_to_world[start:stop]
    ]


def _chosen(targets: "list[Target]", frames: list[int]) -> "list[Target]":
    if beyond := [index for index in frames if not -len(targets) <= index < len(targets)]:
        raise DareError(f"There is no frame {beyond[0]}: they run from 0 to {len(targets) - 1}.")
    return [targets[index] for index in frames]
