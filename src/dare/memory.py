"""How much memory there is, and the refusal of work that cannot fit."""

from pathlib import Path

import psutil

from dare.errors import DareError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_bytes() -> int:
    """Memory that this process can still take, inside its container's limit if it has one."""
    available = int(psutil.virtual_memory().available)
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(available, int(limit) - resident_bytes()) if limit.isdigit() else available


def resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)


def describe_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


def require_memory(needed_bytes: float, what: str, advice: str) -> None:
    """Refuse `what` before it is allocated, if it cannot fit."""
    if needed_bytes > 1 << 26 and needed_bytes > 0.8 * (available := available_bytes()):
        raise DareError(
            f"{what} needs {describe_bytes(needed_bytes)} of memory, and {describe_bytes(available)} is free.\n{advice}"
        )
