"""What each column of a pose table holds, from its name or, in a table without names, from the table's shape."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from dare.errors import DareError
from dare.io.tables.table import Table, is_number

POSITION = ("x", "y", "z")
QUATERNION = ("qx", "qy", "qz", "qw")
UNORDERED_QUATERNION = ("q0", "q1", "q2", "q3")
ANGLES_BY_AXIS = ("rx", "ry", "rz")
ANGLES_IN_ORDER = ("a1", "a2", "a3")
MATRIX = tuple(f"m{row}{column}" for row in range(4) for column in range(4))
ROTATION = tuple(f"m{row}{column}" for row in range(3) for column in range(3))
_SHARED = ("file", "time", "frame", "tool")

_UNITS = {
    unit: spellings.split()
    for unit, spellings in {
        **{"mm": "mm millimeters millimetres", "cm": "cm", "m": "m meter meters metre metres", "um": "um μm"},
        **{"in": "in inch inches", "deg": "deg degree degrees", "rad": "rad radian radians"},
        **{"s": "s sec secs seconds", "ms": "ms msec millis milliseconds", "us": "us μs usec", "ns": "ns nsec"},
    }.items()
}
_NOT_POSE = re.compile(r"\b(vel|acc|gyr|force|torque|twist|spacing|size|scale|pixel|err|std|exposure|delta)")
_NAMES = (
    (r"(image|img|frame)? ?(file ?(name|path)?|path)|image( name)?|img|name", "file"),
    (r"tool|(tool|sensor|rigid ?body) ?(id|name|handle)|(.* )?child frame id", "tool"),
    (r"(.* )?(time ?stamps?|time|stamp)|ts?", "time"),
    (r"(frame|image)s?( ?(id|no|nr|num|number|index|idx|counter))?|index|idx|id", "frame"),
    (r"(.* )?(state|status)", "status"),
    (r"(.* )?(valid|visible|tracked)", "valid"),
    (r"(.* )?(q|quat|quaternion|orientation|ori) ?(?P<part>[wxyz0-4])", "q{}"),
    (r"(.* )?(r|rot|rotation) ?w", "qw"),
    (r"(.* )?(r|rot|rotation|euler|angle) ?(?P<part>[xyz])", "r{}"),
    (r"(.* )?roll", "rx"),
    (r"(.* )?(pitch|elevation)", "ry"),
    (r"(.* )?(yaw|azimuth)", "rz"),
    (r"(.* )?(euler|angle) ?(?P<part>[123])", "a{}"),
    (r"(.* )?(t|p|pos|position|trans|translation)?(?P<part>[xyz])", "{}"),
    (r"w", "qw"),
    (r"(.* )?([mtra]|mat|matrix|pose|tform|transform) ?(?P<part>\d ?\d?)", "m{}"),
)


@dataclass(frozen=True)
class Column:
    index: int
    unit: str | None = None
    fraction: "Column | None" = None
    """For whole seconds, the column that holds the rest."""


@dataclass
class Tool:
    """The columns of one tracked tool, by role."""

    label: str
    columns: dict[str, Column] = field(default_factory=dict)
    rows: list[int] | None = None
    """Its rows, in a table that gives each tool a row of its own."""

    def has(self, roles: tuple[str, ...]) -> bool:
        return all(role in self.columns for role in roles)

    @property
    def pose_roles(self) -> tuple[str, ...]:
        """The roles that make up its pose. Empty if they do not suffice."""
        turns = (ROTATION, QUATERNION, UNORDERED_QUATERNION, ANGLES_BY_AXIS, ANGLES_IN_ORDER)
        return next(filter(self.has, (MATRIX, MATRIX[:12], *(POSITION + turn for turn in turns))), ())


def role_of(name: str) -> tuple[str | None, str | None]:
    """A column's role and unit: ("x", "m") for `x_m`, `X [m]` or `pose.position.x (m)`."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name[:200]).replace("°", " deg").lower())
    unit = None
    while words[1:] and (found := next((unit for unit in _UNITS if words[-1] in _UNITS[unit]), None)):
        unit, words = unit or found, words[:-1]
    if _NOT_POSE.search(" ".join(words)):
        return None, unit
    for pattern, role in _NAMES:
        if match := re.fullmatch(pattern, " ".join(words)):
            return role.format(match.groupdict().get("part", "").replace(" ", "")), unit
    return None, unit


def named_columns(names: list[str]) -> list[tuple[str | None, Column]]:
    """Each column with its role. ROS splits a time into `stamp.sec` and `stamp.nanosec`, and C into `tv_usec` too."""
    columns = [(role, Column(index, unit)) for index, (role, unit) in enumerate(map(role_of, names))]
    index_of = {name.strip().lower().removesuffix("s"): index for index, name in enumerate(names)}
    for name, rest in index_of.items():
        split = re.fullmatch(r"(|tv_|.*(?:stamp|time)[\W_]?)(nano|n|u)sec", name[:200])
        if split and (whole := index_of.get(f"{split[1]}sec")) is not None:
            columns[rest] = None, Column(rest, "us" if split[2] == "u" else "ns")
            columns[whole] = "time", Column(whole, "s", columns[rest][1])
    return columns


def is_column_name(name: str) -> bool:
    return role_of(name)[0] is not None


def find_tools(table: Table, given_names: str | None) -> list[Tool]:
    """The tools whose poses the table holds. Each has the file, time and frame columns too."""
    names = (table.header or []) if given_names is None else given_names.split(",")
    if names and len(names) != table.width:
        raise DareError(f"--pose-columns names {len(names)} columns, and {table.path.name} has {table.width}.")
    tools = _by_name(names, table.rows[0])
    if not any(tool.pose_roles for tool in tools) and not any(tool.has(("x",)) for tool in tools):
        named = {role: column for role, column in tools[0].columns.items() if role in _SHARED}
        tools = [Tool("1", _by_shape(table, named))]
    if not (complete := [tool for tool in tools if tool.pose_roles]):
        found = f"the columns {', '.join(names)[:400]}" if names else f"{table.width} columns without names"
        raise DareError(
            f"{table.path.name} has {found}, which do not make a pose.\nA pose is 16 or 12 matrix entries (m00, m01, "
            "...), or x, y, z with qw, qx, qy, qz or with rx, ry, rz. Name the columns so in the file, or as in "
            "--pose-columns time_s,x,y,z,qw,qx,qy,qz."
        )
    for tool, following in pairwise(tools):
        if tool.has(POSITION) and not tool.pose_roles and following.pose_roles:
            raise DareError(
                f"{table.path.name} has two sets of x, y, z before one rotation: {tool.label} and {following.label}.\n"
                "Say which is the position with --pose-columns, giving the other columns any other names."
            )
    shared = {role: tool.columns[role] for tool in reversed(tools) for role in _SHARED if role in tool.columns}
    tools = [Tool(tool.label, shared | tool.columns) for tool in complete]
    return _by_row(table, tools[0]) if len(tools) == 1 and "tool" in tools[0].columns else tools


def _by_row(table: Table, tool: Tool) -> list[Tool]:
    """A tool for each value of the column that names them."""
    rows: dict[str, list[int]] = {}
    for row, label in enumerate(table.texts(tool.columns["tool"].index)):
        rows.setdefault(label, []).append(row)
    return [Tool(label, tool.columns, rows[label]) for label in rows]


def _by_name(names: list[str], cells: list[str]) -> list[Tool]:
    """A tool starts at each of NDI's `Port` columns or, without those, where the names of a pose start again."""
    is_port = [re.match(r"port[\s_]*\w+", name, re.IGNORECASE) is not None for name in names]
    tools = [Tool("1")]
    for index, (name, (role, column)) in enumerate(zip(names, named_columns(names), strict=True)):
        if is_port[index]:
            # NDI's API sample heads each tool with PortHandle, and puts the port in the cell.
            tools.append(Tool(name if re.search(r"\d", name) else cells[index]))
        elif role in tools[-1].columns and role not in _SHARED and not any(is_port):
            tools.append(Tool(str(len(tools) + 1)))
        if role:
            if role in ("x", "m00", "m11") and not any(is_port) and role not in tools[-1].columns:
                tools[-1].label += f" ({name})"
            # NDI follows a tool's pose with its markers, under the same names.
            tools[-1].columns.setdefault(role, column)
    return [Tool(tool.label, _renumbered(tool.columns)) for tool in tools]


def _renumbered(columns: dict[str, Column]) -> dict[str, Column]:
    """The same columns with matrix entries and quaternion parts counted in one way."""
    entries = sorted((role[1:] for role in columns if re.fullmatch(r"m\d+", role)), key=int)
    renames: dict[str, str] = {}
    if entries and [int(entry) - int(entries[0]) for entry in entries] == list(range(len(entries))):
        if len(entries) in (9, 12, 16):
            renames = {
                f"m{old}": new for old, new in zip(entries, ROTATION if len(entries) == 9 else MATRIX, strict=False)
            }
    elif entries and entries[0] == "11":
        renames = {f"m{entry}": f"m{int(entry) - 11:02d}" for entry in entries}
    if "q4" in columns:
        renames |= {f"q{part + 1}": f"q{part}" for part in range(4)}
    elif "qx" in columns:
        renames["q0"] = "qw"
    elif "qw" in columns:
        renames |= {f"r{axis}": f"q{axis}" for axis in POSITION}
    return {renames.get(role, role): column for role, column in columns.items()}


def _by_shape(table: Table, named: dict[str, Column]) -> dict[str, Column]:
    """The roles of columns without names: a file name and a time or frame number may stand beside the pose."""
    columns = dict(named)
    taken = {column.index for column in named.values()}
    free = []
    for index, cell in enumerate(table.rows[len(table.rows) // 2]):
        if index not in taken and is_number(cell):
            free.append(index)
        elif index not in taken and re.search(r"\.[A-Za-z]{3,4}$", cell):
            columns.setdefault("file", Column(index))
    if len(free) > 17:
        return {}
    values = np.array([table.numbers(index) for index in free])

    def is_unit_quaternion(start: int) -> bool:
        with np.errstate(over="ignore"):
            return bool(np.mean(np.abs(np.linalg.norm(values[start:][:4], axis=0) - 1) < 0.01) > 0.5)

    roles: tuple[str, ...]
    if len(free) in (12, 13, 16, 17):
        roles = MATRIX[: len(free) // 4 * 4]
    elif len(free) in (7, 8) and is_unit_quaternion(-4):
        roles = POSITION + UNORDERED_QUATERNION
    elif len(free) in (7, 8) and is_unit_quaternion(-7):
        roles = UNORDERED_QUATERNION + POSITION
    else:
        return {}
    if len(free) > len(roles):
        steps = np.diff(values[0])
        if not (steps >= 0).all():
            return {}
        columns.setdefault("frame" if (steps == 1).all() else "time", Column(free.pop(0)))
    return columns | {role: Column(index) for role, index in zip(roles, free, strict=True)}
