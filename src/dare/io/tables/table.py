"""A table of numbers in a text file, as people, trackers and spreadsheets save it."""

import csv
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median_high

import chardet
import numpy as np

from dare.arrays import Floats
from dare.errors import DareError
from dare.io.limits import MAX_FRAMES, MAX_TEXT_BYTES, read_bytes, readable
from dare.memory import require_memory

_DELIMITERS = "\t;,| "
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]
"""Those that Windows saves in. Numbers give a detector too little to choose among more."""
_SAMPLE_ROWS = 200
_TIDY = str.maketrans({"\ufeff": "", "\u200b": "", "\x1a": "", "\u2212": "-", "\u2013": "-", "\u2019": "'"})
_NUMBER = re.compile(
    r"[-+]?((\d+|\d{1,3}([ '.,]\d{3})+)([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf(inity)?)", re.IGNORECASE
)
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_REMARK = re.compile(r"#(?![A-Z/]+[!?0]*$)|%|//|(?i:(total|sum|mean|average):?$)")
"""Starts a comment or a spreadsheet's last row. #N/A and #VALUE! are faults."""
_UNIT = re.compile(r"[(\[]?([muμnc]?[ms]|sec|deg|rad|°|-)[)\]]?", re.IGNORECASE)

Row = tuple[int, list[str]]
"""A line number and the cells on that line."""


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str] | None
    lines: list[int]
    """The line of the file that each row is on."""
    rows: list[list[str]]
    """All are of one length."""

    @property
    def width(self) -> int:
        return len(self.rows[0])

    def texts(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def only(self, rows: list[int] | None) -> "Table":
        if rows is None:
            return self
        return Table(self.path, self.header, [self.lines[row] for row in rows], [self.rows[row] for row in rows])

    def numbers(self, column: int) -> Floats:
        """A column's values, NaN where a cell holds no number."""
        cells = self.texts(column)
        mark = _decimal_mark(cells) or self._mark
        if mark == ".":
            try:
                return np.array(cells, np.float64)
            except ValueError:
                pass
        return np.array([_value(cell, mark) for cell in cells])

    @cached_property
    def _mark(self) -> str:
        # One column of 1,234 may be whole thousands. A position and more, all so written, has three decimals.
        usual = "," if sum("," in cell and is_number(cell) for cell in self.rows[0]) >= 3 else ""
        return _decimal_mark(cell for row in self.rows[:_SAMPLE_ROWS] for cell in row) or usual

    def fault(self, row: int, column: int, advice: str) -> DareError:
        name = self.header[column] if self.header else f"column {column + 1}"
        cell = self.rows[row][column]
        found = f"is {cell[:40]!r}, which is not a finite number" if cell else "is empty"
        if _EITHER_MARK.fullmatch(cell):
            found = f"is {cell!r}, which could hold a decimal mark or a thousands mark"
        return DareError(f"In {self.path.name}, line {self.lines[row]}, {name} {found}.\n{advice}")


def is_number(cell: str) -> bool:
    return len(cell) < 400 and _NUMBER.fullmatch(cell) is not None


def _decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that leaves no doubt. 1,234 and 1.234 do."""
    for cell in cells:
        if ("," in cell or "." in cell) and is_number(cell) and not _EITHER_MARK.fullmatch(cell):
            last, other = (",", ".") if cell.rfind(",") > cell.rfind(".") else (".", ",")
            return last if cell.count(last) == 1 else other
    return None


def _value(cell: str, mark: str) -> float:
    if not is_number(cell):
        return np.nan
    mark = _decimal_mark([cell]) or mark
    if not mark and "," in cell:
        return np.nan
    return float(re.sub("[ '.]" if mark == "," else "[ ',]", "", cell).replace(",", "."))


def read_text(path: Path, kind: str, limit: int) -> str:
    data = read_bytes(path, kind, limit)
    require_memory(12 * len(data), f"Reading {path.name}", "Split the recording.")
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, empty_input_encoding="ascii")
    if found["encoding"] is None or "\0" in (text := data.decode(found["encoding"], "replace")):
        raise DareError(f"{path.name} is not a text file, so it is no {kind}.\nSave a spreadsheet as CSV first.")
    return unicodedata.normalize("NFKC", text).translate(_TIDY)


def split_rows(path: Path, text: str) -> list[Row]:
    """The rows that hold anything, split at the first delimiter that puts nearly all digits into numbers."""
    lines = text.splitlines()
    sample = [line[:10_000] for line in lines[:_SAMPLE_ROWS] + lines[-_SAMPLE_ROWS:] if re.search(r"\d", line)]

    def digits_in_numbers(delimiter: str) -> int:
        rows = [cells for line in sample for _, cells in _split([line], delimiter) if len(cells) > 1]
        return sum(len(re.findall(r"\d", cell)) for cells in rows for cell in cells if is_number(cell))

    with readable(path, csv.Error):
        scores = {delimiter: digits_in_numbers(delimiter) for delimiter in _DELIMITERS}
        delimiter = next(each for each in scores if scores[each] >= 0.9 * max(scores.values()))
        if delimiter != ";" and ";" in text:  # MATLAB ends each row of a matrix with one.
            lines = [re.sub(r"(?<=[\d.]) ?; *", delimiter, line) for line in lines]
        return list(_split(lines, delimiter))


def _split(lines: list[str], delimiter: str) -> Iterator[Row]:
    if delimiter == " ":
        lines = [_with_single_spaces(line) for line in lines]
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield reader.line_num, cells


def _with_single_spaces(line: str) -> str:
    """Names such as `x (mm)`, `Port 1` and `# time` stay one cell."""
    line = " ".join(line.split())
    return re.sub(r"(?<=[A-Za-z]) (?=[(\[][^\d\s-])|(?<=Port) (?=\d)|(?<=^[#%]) ", "_", line)


def _count_numbers(cells: list[str]) -> int:
    return sum(map(is_number, cells))


def read_table(path: Path, is_known: Callable[[str], object]) -> Table:
    """The header is the row with most names that `is_known`, joined by a row of units below it.

    Titles, comments, empty rows and footers are passed over.
    """
    rows = split_rows(path, read_text(path, "table", MAX_TEXT_BYTES))
    counts = [count for _, cells in rows[:: len(rows) // _SAMPLE_ROWS + 1] if (count := _count_numbers(cells))]
    if not counts:
        raise DareError(f"{path.name} holds no row of numbers.")
    if len(rows) > MAX_FRAMES + _SAMPLE_ROWS:
        raise DareError(f"{path.name} has {len(rows):,} rows, and the limit is {MAX_FRAMES:,}.\nSplit the recording.")
    usual = median_high(counts)
    first = next(index for index, (_, cells) in enumerate(rows) if _count_numbers(cells) >= 0.75 * usual)
    header, start = _find_header(rows, first, is_known)
    body = [row for row in rows[start:] if _is_data(row[1], header)]
    if not body:
        raise DareError(f"{path.name} holds no row of numbers.")
    width = len(header) if header else median_high(len(cells) for _, cells in body)
    for line, cells in body:
        if len(cells) > width and _count_numbers(cells[width:]):
            raise DareError(
                f"In {path.name}, line {line} has {len(cells)} cells, and the table has {width} columns.\n"
                "With decimal commas, set the columns apart by semicolons."
            )
        cells[width:] = [""] * (width - len(cells))
    return Table(path, header, [line for line, _ in body], [cells for _, cells in body])


def _is_data(cells: list[str], header: list[str] | None) -> bool:
    return cells != header and not _REMARK.match(cells[0]) and any(map(is_number, cells))


def _find_header(rows: list[Row], first_full: int, is_known: Callable[[str], object]) -> tuple[list[str] | None, int]:
    """The column names, if there are any, and the row at which data starts."""
    full = [cell for cell in rows[first_full][1] if cell]
    if len(full) > 3 and full == [str(index) for index in range(len(full))]:
        return None, first_full + 1  # The header that pandas gives to columns without names.

    def merit(index: int) -> tuple[int, bool]:
        names = [cell for cell in rows[index][1][:1000] if cell and not is_number(cell)]
        known = sum(1 for name in names if is_known(name))
        return known if known >= min(3, len(full) // 2) else 0, len(names) == len(full) and not _is_units(names)

    at = max(reversed(range(max(0, first_full - 10_000), first_full)), key=merit, default=None)
    if at is None or not any(merit(at)) or 3 * len(rows[at][1]) < len(full):
        return None, first_full
    header = rows[at][1]
    if _is_units(units := rows[at + 1][1]):
        header = [f"{name} {unit}".strip() for name, unit in zip(header, units + [""] * len(header), strict=False)]
    return header, at + 1


def _is_units(cells: list[str]) -> bool:
    return not _count_numbers(cells) and 2 * sum(1 for cell in cells if _UNIT.fullmatch(cell)) > sum(map(bool, cells))
