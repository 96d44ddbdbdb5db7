"""A pose table's status column, which may hold words or numbers."""

from collections import Counter

import numpy as np

from dare.arrays import Array, Floats
from dare.errors import DareError
from dare.io.tables.table import Table
from dare.tracking.transforms import OK

_GOOD_WORDS = (OK, "TRUE", "YES", "VALID", "TRACKED", "TRACKING", "ENABLED")
_MAX_CODES = 64


def read_statuses(table: Table, column: int, poses: Floats, good: str | None, doubts: list[str]) -> list[str]:
    """Each row's status, with OK for the `good` one. `poses` has each row's numbers, or NaN.

    What had to be assumed is added to `doubts`.
    """
    texts, numbers = table.texts(column), table.numbers(column)
    words = [
        text.upper()[:20] if np.isnan(number) else f"{number:g}" for text, number in zip(texts, numbers, strict=True)
    ]
    if good is None and not set(words) & set(_GOOD_WORDS) and np.isfinite(numbers).any():
        good = _good_code(table, np.array(words)[np.isfinite(numbers)], poses[np.isfinite(numbers)])
        if good != "1":
            doubts.append(
                f"In {table.path.name}, the status {good} is taken as a good pose. If not, pass --good-status."
            )
    good_words = (*_GOOD_WORDS, (good or OK).upper())
    return [OK if word in good_words else word for word in words]


def _good_code(table: Table, codes: Array, poses: Floats) -> str:
    """A flag has 1 for a good pose, and an error code has 0. The rows beside them tell which this is."""
    # In place of a lost pose, a logger writes nothing, the last pose again, or always the same numbers.
    _, first = np.unique(poses, axis=0, return_index=True)
    is_new = (
        np.isin(np.arange(len(poses)), first) & np.isfinite(poses).all(axis=1) & ~np.isin(poses, (0, 1)).all(axis=1)
    )
    counts = Counter(codes.tolist())
    commonest = [code for code, _ in counts.most_common(_MAX_CODES)]
    measured = [code for code in commonest if is_new[codes == code].mean() > 0.5] or commonest
    if measured[0] != "1" and "1" in measured:
        raise DareError(
            f"In {table.path.name}, {counts[measured[0]]:,} poses have the status {measured[0]} and {counts['1']:,} "
            "have the status 1, and either could mean a good pose.\n"
            f"Say which with --good-status {measured[0]} or --good-status 1."
        )
    return str(measured[0])
