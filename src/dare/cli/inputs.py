"""The options that say how to read a recording, for every command that takes one."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

from dare.cli.options import option_group

if TYPE_CHECKING:
    from dare.io.options import ReadOptions
    from dare.store.exam import Exam
    from dare.sweep import Sweep

Reading: TypeAlias = "ReadOptions"
"""Named without importing it, so that help is instant."""


def _option(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False)


def reading_options(
    config: Annotated[Path | None, _option("The PLUS device-set XML.")] = None,
    poses: Annotated[
        list[Path] | None, _option("A pose table or tracker file. Repeat it for several recordings.", "<path>")
    ] = None,
    calibration: Annotated[Path | None, _option("ImageToProbe: a 4x4 in a text file.")] = None,
    pixel_mm: Annotated[str | None, _option("Pixel size, if the poses place the first pixel.", "MM[,MM]")] = None,
    probe_width_mm: Annotated[float | None, _option("Image width, if the poses place its top centre.")] = None,
    probe_depth_mm: Annotated[float | None, _option("Image depth, with --probe-width-mm.")] = None,
    mask: Annotated[
        str | None, _option("Picture area: auto (the default), config, none, an image, or LEFT,TOP,WIDTH,HEIGHT.")
    ] = None,
    orientation: Annotated[
        str | None, _option("How the stored images lie: MF, UF (mirrored), MN (upside down) or UN.")
    ] = None,
    reference: Annotated[str | None, _option("The coordinate frame, or the table's tool, that is the world.")] = None,
    tool: Annotated[str | None, _option("Which tool is on the probe.")] = None,
    image_frame: Annotated[str | None, _option("The coordinate frame of the pixels, if it is not Image.")] = None,
    pose_columns: Annotated[str | None, _option("Names for the table's columns, as in time_s,x,y,z,rx,ry,rz.")] = None,
    good_status: Annotated[str | None, _option("What the table's status column holds for a good pose.")] = None,
    quaternion: Annotated[str | None, _option("wxyz or xyzw, if the column names do not say.")] = None,
    euler: Annotated[
        str | None, _option("Order of the turns: xyz about fixed axes, XYZ about moving ones; or rotvec.")
    ] = None,
    length_unit: Annotated[str | None, _option("Of the poses: mm (the default), cm, m, um or in.")] = None,
    angle_unit: Annotated[str | None, _option("deg or rad.")] = None,
    time_unit: Annotated[str | None, _option("s, ms, us or ns.")] = None,
    time_offset_s: Annotated[float | None, _option("A frame at time t takes the pose at t plus this.")] = None,
    max_gap_s: Annotated[
        float | None, _option("How far from a frame the poses on each side may lie. Default: 0.5.")
    ] = None,
    frame_times: Annotated[Path | None, _option("A table with each frame's time.")] = None,
    frame_rate_hz: Annotated[float | None, _option("The rate of frames that have no times.")] = None,
    pose_rate_hz: Annotated[float | None, _option("The rate of a table's frame counter, or of its rows.")] = None,
    frame_range: Annotated[str | None, _option("Take only these frames, counted from 0.", "START:STOP")] = None,
    time_range_s: Annotated[
        str | None, _option("Take only these seconds, counted from the first frame.", "START:STOP")
    ] = None,
    image_topic: Annotated[str | None, _option("The topic of a ROS bag that holds the images.")] = None,
    pose_topic: Annotated[str | None, _option("The topic of a ROS bag that holds the poses.")] = None,
    force_topic: Annotated[str | None, _option("The topic of a ROS bag that holds the force.")] = None,
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Leave out frames whose pose is NaN or singular.")
    ] = False,
) -> Reading:
    given = {name: value for name, value in locals().items() if value is not None}
    from dare.io.options import ReadOptions

    return ReadOptions.checked(given)


reads_sweeps = option_group("reading", reading_options)
"""Decorates a command that has the parameter `reading: Reading`."""


def readings_for(inputs: list[Path], reading: Reading) -> list[Reading]:
    """The options for each input. As many --poses as there are recordings go one to each, in order."""
    from dare.store.exam import is_exam

    recordings = [index for index, path in enumerate(inputs) if not is_exam(path)]
    own = dict(zip(recordings, reading.poses, strict=True)) if len(reading.poses) == len(recordings) else {}
    return [replace(reading, poses=(own[index],)) if index in own else reading for index in range(len(inputs))]


def open_sweep(path: Path, reading: Reading) -> "Sweep":
    """`read_sweep`, with options that are checked already."""
    from dare.io.recording import read_recording

    return read_recording(path, reading).sweep


def open_exam(
    inputs: list[Path], reading: Reading, memory_mb: float | None = None, into: "Exam | None" = None
) -> "Exam":
    """One exam from saved exams and recordings. A recording is split into passes as live recording would."""
    from dare.store.exam import Exam, is_exam

    if into is None and len(inputs) == 1 and is_exam(inputs[0]):
        return Exam.open(inputs[0], memory_mb)
    exam = into or Exam(memory_mb)
    for path, options in zip(inputs, readings_for(inputs, reading), strict=True):
        if is_exam(path):
            exam.append_all(Exam.open(path, memory_mb).snapshot)
        else:
            for sweep in open_sweep(path, options).split():
                exam.append(sweep)
    return exam
