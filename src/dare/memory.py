"""How much memory there is, and the refusal of work that cannot fit."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from pathlib import Path

import psutil

from dare.errors import DareError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
RESERVE_BYTES = 300_000_000
"""Of a memory budget, the part left for Python, the compiler and images in flight."""
_budget_bytes = math.inf


def checked_budget(memory_mb: float) -> int:
    """A budget for the process's peak, in bytes."""
    if not (isinstance(memory_mb, Real) and RESERVE_BYTES <= float(memory_mb) * 1e6 < math.inf):
        raise DareError(
            f"The memory budget must be at least {RESERVE_BYTES / 1e6:g} MB, not {memory_mb!r}.\n"
            "It is for the whole process, and Python and the compiler take that much."
        )
    return int(float(memory_mb) * 1e6)


@contextmanager
def budget(memory_mb: float) -> Iterator[None]:
    """In this block, and in every thread, only what the budget leaves counts as free."""
    global _budget_bytes
    before, _budget_bytes = _budget_bytes, checked_budget(memory_mb)
    try:
        yield
    finally:
        _budget_bytes = before


def available_bytes() -> int:
    """Memory that this process can still take, within its budget and its container's limit."""
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    left = min(_budget_bytes, int(limit) if limit.isdigit() else math.inf) - resident_bytes()
    return max(0, int(min(psutil.virtual_memory().available, left)))


def resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)


def describe_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


def require_memory(needed_bytes: float, what: str, advice: str) -> None:
    """Refuse `what` before it is allocated, if it cannot fit."""
    if needed_bytes > 1 << 26 and needed_bytes > 0.8 * (available := available_bytes()):
        free = f"{describe_bytes(available)} is free" + (" within --memory-mb" if _budget_bytes < math.inf else "")
        raise DareError(f"{what} needs {describe_bytes(needed_bytes)} of memory, and {free}.\n{advice}")
