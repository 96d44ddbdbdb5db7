"""Reading and writing other programs' files: one file for each format."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dare.io.recording import read_poses, read_sweep

__all__ = ["read_poses", "read_sweep"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that a module that needs one small reader does not import them all.
    if name not in __all__:
        raise AttributeError(f"module 'dare.io' has no attribute {name!r}")
    return getattr(import_module("dare.io.recording"), name)
