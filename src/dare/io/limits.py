"""The sizes past which an input is refused. Each lies above a one-hour exam."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dare.errors import DareError
from dare.geometry import MAX_SIDE_PX
from dare.memory import describe_bytes

MAX_FRAMES = 2_000_000
"""Frames or poses in one recording: an hour at 550 Hz."""
MAX_PIXELS = 10**12
"""In one recording: an hour of 1920 x 1080 at 130 Hz."""
MAX_TEXT_BYTES = 10**9
"""A pose table, or the header of a sequence file."""
MAX_SETTINGS_BYTES = 10**7
"""A config or a calibration file."""
MAX_DEFLATE_RATIO = 1032
"""The most bytes that one byte of a zlib, gzip or zip stream can stand for."""


def check_size(path: Path, count: int, rows: int, columns: int) -> None:
    """Refuse a recording by the size that it claims, before any of it is decoded."""
    if count > MAX_FRAMES or max(rows, columns) > MAX_SIDE_PX or count * rows * columns > MAX_PIXELS:
        raise DareError(
            f"{path.name} claims {count:,} frames of {columns:,} x {rows:,} pixels. The limits are {MAX_FRAMES:,} "
            f"frames, {MAX_SIDE_PX:,} pixels a side and {describe_bytes(MAX_PIXELS)} in all.\n"
            "If its header is right, split the recording."
        )


def read_bytes(path: Path, kind: str, limit: int) -> bytes:
    with readable(path):
        if (size := path.stat().st_size) > limit:
            raise DareError(
                f"{path.name} holds {describe_bytes(size)}, and the limit for a {kind} is {describe_bytes(limit)}.\n"
                "Is it the right file?"
            )
        return path.read_bytes()


@contextmanager
def readable(path: Path, *faults: type[Exception]) -> Iterator[None]:
    """Turn the system's errors, and a decoder's `faults`, into a DareError that names the file."""
    damage: tuple[type[Exception], ...] = (OSError, *faults)
    try:
        yield
    except DareError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise DareError(f"Cannot read {path}: {error.strerror}.") from error
    except damage as error:
        raise DareError(f"{path.name} is damaged or truncated: {error}\nCopy or export it again.") from error
