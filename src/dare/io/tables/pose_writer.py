"""Writing poses.csv."""

import csv
from collections.abc import Sequence
from pathlib import Path

from dare.arrays import Floats


def write_pose_table(
    path: Path, image_to_world: Floats, timestamps_s: Floats | None = None, names: Sequence[str] | None = None
) -> None:
    """Write `file`, `timestamp_s` and each matrix by rows, exactly. `path` is written directly."""
    columns: dict[str, Sequence[object]] = {} if names is None else {"file": names}
    if timestamps_s is not None:
        columns["timestamp_s"] = timestamps_s.tolist()
    columns |= {f"m{row}{column}": image_to_world[:, row, column].tolist() for row in range(4) for column in range(4)}
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))
