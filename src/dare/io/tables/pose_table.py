"""Pose tables: matrices, quaternions or Euler angles, for one tool or for several as NDI exports them."""

import re
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from dare.arrays import Floats, Mask
from dare.errors import DareError
from dare.io.options import ANGLES_DEG, LENGTHS_MM, TIMES_S, ReadOptions, flag
from dare.io.poses import Poses, poses_from_array, square_matrices, tool_transforms
from dare.io.tables import pose_columns as roles
from dare.io.tables.pose_columns import Column, Tool, find_tools, is_column_name, named_columns
from dare.io.tables.statuses import read_statuses
from dare.io.tables.table import Table, read_table
from dare.tracking.names import PROBE_TO_TRACKER
from dare.tracking.plausibility import SKIP_ADVICE
from dare.tracking.transforms import OK, Track
from dare.tracking.values import is_value_field, values_of

_NDI_LOST = -3e28
"""NDI writes -3.697314E28 for the numbers of a tool that it cannot see."""


def read_pose_table(path: Path, options: ReadOptions) -> Poses:
    table = read_table(path, is_column_name)
    if table.width == 4 and table.header is None and len(table.rows) % 4 == 0:
        stacked = np.stack([finite_numbers(table, column) for column in range(4)], axis=1)
        return poses_from_array(stacked.reshape(-1, 4, 4), path.name, options.length_unit)
    tools = find_tools(table, options.pose_columns)
    probe = _choose_probe(table, tools, options)
    whole, table = table, table.only(probe.rows)
    doubts: list[str] = []
    track, unit_mm = _read_track(table, probe, options, doubts)
    transforms = tool_transforms(track, unit_mm)
    if options.reference is not None and options.reference.lower() not in ("tracker", "world"):
        reference = _find_tool(table, tools, options.reference, "reference")
        if reference is probe:
            raise DareError("--tool and --reference name the same tool. The reference is the one on the patient.")
        if len((other := whole.only(reference.rows)).rows) != len(track):
            raise DareError(
                f"{path.name} has {len(track)} rows of {probe.label} and {len(other.rows)} of {reference.label}, so "
                "they do not pair up.\nLog both tools each time or, if the patient did not move, leave out --reference."
            )
        (transforms["Reference", "Tracker"],) = tool_transforms(
            *_read_track(other, reference, options, doubts)
        ).values()
        transforms = {(source, PROBE_TO_TRACKER[1]): track for (source, _), track in transforms.items()}

    columns = probe.columns
    numbers = table.numbers(columns["frame"].index) if "frame" in columns else None
    files = table.texts(columns["file"].index) if "file" in columns else None
    if numbers is not None and not np.isfinite(numbers).any():
        files, numbers = files or table.texts(columns["frame"].index), None
    stamps, times_s = None, None
    if counted := options.pose_rate_hz is not None:
        ticks = np.arange(len(track)) if numbers is None else finite_numbers(table, columns["frame"].index)
        times_s = (ticks - ticks.min()) / options.pose_rate_hz
    elif "time" in columns:
        stamps, unit_s, assumed = read_times(table, columns["time"], options)
        doubts += assumed
        times_s = stamps * unit_s
    names = (table.header or []) if options.pose_columns is None else options.pose_columns.split(",")
    values = values_of({name: table.numbers(at)[:, None] for at, name in enumerate(names) if is_value_field(name)})
    doubts += [
        f"In {path.name}, the column for {name} holds no number that it can have, so it is left out. If not, name "
        "its unit, as in `breathing_phase (%)`."
        for name, numbers in values.items()
        if np.isnan(numbers).all()
    ]
    return Poses(
        name=path.name,
        transforms=transforms,
        as_matrices=probe.has(roles.MATRIX[:12]),
        timestamps_s=times_s,
        own_clock=counted,
        stamps=stamps,
        files=files,
        frame_numbers=numbers,
        unit_mm=unit_mm,
        values={name: numbers for name, numbers in values.items() if not np.isnan(numbers).all()},
        doubts=tuple(dict.fromkeys(doubts)),
    )


def finite_numbers(table: Table, column: int) -> Floats:
    values = table.numbers(column)
    if not np.isfinite(values).all():
        raise table.fault(int(np.argmin(np.isfinite(values))), column, "Correct it, or remove the line.")
    return values


def _choose_probe(table: Table, tools: list[Tool], options: ReadOptions) -> Tool:
    if options.tool is not None:
        return _find_tool(table, tools, options.tool, "tool")
    if len(tools) > 1:
        raise DareError(
            f"{table.path.name} holds {len(tools)} tools: {', '.join(tool.label for tool in tools)[:400]}.\n"
            "Say which is on the probe, as in --tool 1, and with --reference which, if any, is on the patient."
        )
    return tools[0]


def _find_tool(table: Table, tools: list[Tool], wanted: str, option: str) -> Tool:
    """By the number that its label starts with, or by words of its label."""

    def words(text: str) -> list[str]:
        text = re.sub(r"0x([0-9a-f]+)", lambda port: str(int(port[1], 16)), text.lower())
        return [word.lstrip("0") for word in re.findall(r"[a-z]+|\d+", text) if word != "port"]

    asked = words(wanted)
    found = [tool for tool in tools if words(tool.label) == asked]
    found = found or [tool for tool in tools if words(tool.label)[: len(asked)] == asked]
    found = found or [tool for tool in tools if not wanted.isdecimal() and set(asked) <= set(words(tool.label))]
    if len(found) != 1:
        labels = ", ".join(tool.label for tool in tools)
        raise DareError(
            f"{flag(option)} {wanted} does not name one tool of {table.path.name}. Its tools are: {labels}."
        )
    return found[0]


def _read_track(table: Table, tool: Tool, options: ReadOptions, doubts: list[str]) -> tuple[Track, float | None]:
    """A tool's poses in the table's unit, and that unit if it is stated. What was assumed is added to `doubts`."""
    used = tool.pose_roles
    indices = [tool.columns[role].index for role in used]
    values = np.stack([table.numbers(index) for index in indices], axis=1)
    status = np.full(len(values), OK, object)
    numeric = np.asarray((np.isfinite(values) & (values > _NDI_LOST)).all(axis=1))
    if column := tool.columns.get("status") or tool.columns.get("valid"):
        good = options.good_status or (None if "status" in tool.columns else "1")
        status[:] = read_statuses(table, column.index, np.where(numeric[:, None], values, np.nan), good, doubts)
    for row in np.flatnonzero((status == OK) & ~numeric):
        lost = (values[row] <= _NDI_LOST).any() or not any(table.rows[row][index] for index in indices)
        if not (lost or options.skip_bad):
            raise table.fault(int(row), indices[int(np.argmin(np.isfinite(values[row])))], SKIP_ADVICE)
        status[row] = "MISSING" if lost else "NAN"
    valid = status == OK
    matrices = np.tile(np.eye(4), (len(values), 1, 1))
    if valid.any() and used[0] == roles.MATRIX[0]:
        matrices[valid] = square_matrices(values[valid], table.path.name)
    elif valid.any():
        matrices[valid, :3, 3] = values[valid, :3]
        matrices[valid, :3, :3] = _rotations(table, tool, values[:, 3:], valid, options)
    unit = _unit(table, tool, (*roles.POSITION, "m03", "m13", "m23"), LENGTHS_MM, options, "length_unit")
    return Track(matrices, status.astype(str)), LENGTHS_MM.get(unit or "")


def _unit(
    table: Table, tool: Tool, of: tuple[str, ...], units: dict[str, float], options: ReadOptions, option: str
) -> str | None:
    """The unit that the names of these columns or the option give. They must not contradict each other."""
    stated = {tool.columns[role].unit for role in of if role in tool.columns} & units.keys()
    if len(stated := (stated | {getattr(options, option)}) - {None}) > 1:
        raise DareError(
            f"The column names of {table.path.name} and {flag(option)} give different units: "
            f"{', '.join(sorted(map(str, stated)))}.\nUse one."
        )
    return next(iter(stated), None)


def _rotations(table: Table, tool: Tool, values: Floats, valid: Mask, options: ReadOptions) -> Floats:
    used, values = tool.pose_roles[3:], values[valid]
    if used == roles.ROTATION:
        return values.reshape(-1, 3, 3)
    if len(used) == 3:
        rotation = _from_angles(table, tool, values, options)
        return np.asarray(rotation.as_matrix())
    if used == roles.UNORDERED_QUATERNION and options.quaternion is None:
        raise DareError(
            f"{table.path.name} does not say which part of its quaternions is the scalar.\n"
            "Pass --quaternion wxyz if it comes first, or --quaternion xyzw if it comes last."
        )
    named = "".join(sorted("wxyz", key=lambda part: tool.columns[f"q{part}"].index)) if "qw" in used else None
    if named and options.quaternion not in (None, named):
        raise DareError(
            f"The column names of {table.path.name} give the order {named}, and --quaternion gives "
            f"{options.quaternion}.\nLeave out the option or, if the names are wrong, pass --pose-columns."
        )
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(values, axis=1)
    if (faulty := np.abs(lengths - 1) > 0.05).any() and not options.skip_bad:
        line = np.array(table.lines)[valid][faulty][0]
        raise DareError(
            f"In {table.path.name}, line {line}, the quaternion has the length {lengths[faulty][0]:.3g}, not 1, "
            f"so it is no rotation.\n{SKIP_ADVICE}"
        )
    first = used == roles.UNORDERED_QUATERNION and options.quaternion == "wxyz"
    matrices: Floats = Rotation.from_quat(np.where(faulty[:, None], 1, values), scalar_first=first).as_matrix()
    matrices[faulty] = np.nan
    return matrices


def _from_angles(table: Table, tool: Tool, angles: Floats, options: ReadOptions) -> Rotation:
    used = tool.pose_roles[3:]
    if options.euler is None:
        raise DareError(
            f"{table.path.name} has three angles, and does not say in which order or about which axes they turn.\n"
            "Pass --euler: xyz for fixed (extrinsic) axes in that order, ZYX for axes that turn with the probe "
            "(intrinsic; yaw, pitch, roll), any other such order, or rotvec for a rotation vector."
        )
    unit = _unit(table, tool, used, ANGLES_DEG, options, "angle_unit")
    if unit is None and 0 < np.abs(angles).max() <= 2 * np.pi + 1e-3:
        raise DareError(
            f"No angle in {table.path.name} is above 2 pi, so they may be radians or degrees.\n"
            "Pass --angle-unit rad or --angle-unit deg."
        )
    angles_deg = angles * ANGLES_DEG[unit or "deg"]
    if options.euler == "rotvec":
        return Rotation.from_rotvec(angles_deg, degrees=True)
    if used == roles.ANGLES_BY_AXIS:
        by_column = np.argsort([tool.columns[role].index for role in used])
        by_axis = ["xyz".index(axis) for axis in options.euler.lower()]
        angles_deg = angles_deg[:, by_axis if len(set(by_axis)) == 3 else by_column]
    return Rotation.from_euler(options.euler, angles_deg, degrees=True)


def read_times(table: Table, column: Column, options: ReadOptions) -> tuple[Floats, float, tuple[str, ...]]:
    """The times as written, the seconds in one of their units, and what had to be assumed."""
    if ":" in table.rows[0][column.index]:
        times_s = np.array([_clock_time_s(table, row, column.index) for row in range(len(table.rows))])
        # A time of day starts again at midnight, and a spreadsheet's mm:ss on the hour.
        period_s = 3600 if table.rows[0][column.index].count(":") == 1 else 86_400
        wraps = 0.9 * period_s < np.abs(np.diff(times_s)).max(initial=0) < period_s
        return np.unwrap(times_s, period=period_s) if wraps else times_s, 1.0, ()
    stamps = finite_numbers(table, column.index)
    if column.fraction and not (stamps % 1).any():
        fine_s = finite_numbers(table, column.fraction.index) * TIMES_S[column.fraction.unit or "s"]
        stamps = stamps + fine_s if fine_s.max() < 1 else fine_s  # Past a second, that column is the whole time.
    if unit := _unit(table, Tool("", {"time": column}), ("time",), TIMES_S, options, "time_unit"):
        return stamps, TIMES_S[unit], ()
    unit = likely_time_unit(stamps)
    doubt = f"The times in {table.path.name} have no unit, and are taken as {unit}. If not, pass --time-unit."
    return stamps, TIMES_S[unit], (doubt,)


def likely_time_unit(stamps: Floats) -> str:
    """The one unit in which the samples come at 0.5 to 500 Hz."""
    steps = np.diff(np.unique(stamps))
    step = float(np.median(steps)) if len(steps) else 0.0
    return next((unit for unit, unit_s in TIMES_S.items() if step * unit_s < 2), "ns")


def _clock_time_s(table: Table, row: int, column: int) -> float:
    text = table.rows[row][column].replace(",", ".")
    if clock := re.fullmatch(r"(?:(\d{1,3}):)?(\d\d?):(\d\d(\.\d+)?)", text):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3])
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise table.fault(row, column, "Write times as numbers, or as in 2025-01-31 14:05:09.250.") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def read_frame_times(path: Path, options: ReadOptions) -> Floats:
    """One time in seconds for each frame: the table's time column, or its last."""
    table = read_table(path, is_column_name)
    named = [column for role, column in named_columns(table.header or []) if role == "time"]
    stamps, unit_s, _ = read_times(table, named[0] if named else Column(table.width - 1), options)
    if (falls := np.diff(stamps) < 0).any():
        raise DareError(
            f"In {path.name}, the time falls at line {table.lines[falls.argmax() + 1]}.\nList the times in order."
        )
    return stamps * unit_s
