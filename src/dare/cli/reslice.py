"""dare reslice"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dare.cli import options
from dare.cli.building import reading_and_options
from dare.cli.inputs import Reading, open_exam, open_sweep, readings_for, reads_sweeps
from dare.cli.terminal import progress_bars, show
from dare.errors import DareError

if TYPE_CHECKING:
    from dare.probe import Plane
    from dare.store.snapshot import Snapshot
    from dare.view import View
    from dare.volume import Volume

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
    from dare.io.formats.preview_folder import PREVIEW_FILES, write_previews
    from dare.output import new_folder, refuse_input
    from dare.store.exam import is_exam
    from dare.volume import Volume

    if at is None and reading.poses and all(map(is_exam, inputs)):
        # An exam needs no poses, so these can only be where to look.
        at, reading = reading.pose_files[0], replace(reading, poses=())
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
        numbers = _chosen(len(targets), frame or (range(len(targets)) if at else [len(snapshot) // 2]))
        planes = [targets[number] for number in numbers]
        if any(offset_mm + turn_deg):
            planes = [
                replace(plane, image_to_world=moved(plane.image_to_world, _face(plane), offset_mm, turn_deg))
                for plane in planes
            ]
        volume = Volume(exam, method, device, **chosen)
        views = (
            _view(volume, plane, None if at else number, shape) for plane, number in zip(planes, numbers, strict=True)
        )
        covered = write_previews(folder, views, planes)
    figures = {"folder": str(output), "images": len(planes), "method": volume.method, "covered": covered}
    text = f"Wrote {len(planes)} preview(s) to {output}, on average {sum(covered) / len(covered):.0%} covered."
    if blank := covered.count(0):
        text += f"\n{blank} blank: {_why_blank(volume.method)}"
    show(figures, text, as_json)


def _why_blank(method: str) -> str:
    gated = ", or none is within its angle limits (method adaptive has none)" if method == "dare" else ""
    return f"no frame lies on that plane{gated}. Are the poses in mm, and in the exam's coordinates?"


def _view(volume: "Volume", plane: "Plane", like: int | None, shape: tuple[int, int] | None) -> "View":
    """What the probe of the exam's frame `like` shows there, or else the plane's own. A `shape` asks for a cut."""
    from dare.geometry import probe_to_world

    if shape is not None:
        return volume.reslice(plane.image_to_world, shape)
    if like is not None:
        return volume.preview(probe_to_world(plane.image_to_world, _face(plane)), like=like)
    return volume.reslice(plane.image_to_world, plane.shape, probe=plane.probe)


def _face(plane: "Plane") -> tuple[float, float]:
    assert plane.probe
    return plane.probe.face_px


def _targets(snapshot: "Snapshot", inputs: list[Path], at: Path, reading: Reading) -> "list[Plane]":
    from dare.io.options import ReadOptions
    from dare.io.recording import read_pose_rows
    from dare.probe import Plane
    from dare.store.exam import Exam, is_exam

    if is_exam(at):
        return _frames_of(Exam.open(at).snapshot)
    if at.suffix.lower() in _TABLES or (at.suffix.lower() == ".npy" and not reading.poses):
        like = snapshot.segment(-1)
        try:
            poses = read_pose_rows(at, like.shape, reading if all(map(is_exam, inputs)) else ReadOptions())
        except DareError:  # The options are for the recordings, unless the table cannot place an image without them.
            poses = read_pose_rows(at, like.shape, reading)
        return [Plane(pose, like.shape, like.probe) for pose in poses]
    sweep = open_sweep(at, readings_for([*inputs, at], reading)[-1])
    return [Plane(pose, sweep.shape, sweep.probe) for pose in sweep.image_to_world]


def _frames_of(snapshot: "Snapshot") -> "list[Plane]":
    from dare.probe import Plane

    return [
        Plane(pose, segment.shape, segment.probe)
        for segment, start, stop in snapshot.runs()
        for pose in snapshot.image_to_world[start:stop]
    ]


def _chosen(count: int, frames: Sequence[int]) -> Sequence[int]:
    if beyond := [index for index in frames if not -count <= index < count]:
        raise DareError(f"There is no frame {beyond[0]}: they run from 0 to {count - 1}.")
    return frames
