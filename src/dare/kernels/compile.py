"""Compiling Python functions with Numba, and keeping the results on disk."""

import inspect
import logging
import pickle
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

COMPILING = not numba.config.DISABLE_JIT
"""Under NUMBA_DISABLE_JIT=1 kernels run as plain Python, on one thread, so that a debugger can step through them."""

_PACKAGE = Path(__file__).parents[1]
# Fused multiply-adds only: reordered sums would make results depend on the vector width.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "nsz"}, "_nrt": False}


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL, so `threads` can run it on every core.

    It cannot allocate arrays. In return, passing arrays to steps counts no references, which threads would fight over.
    """
    return _compiled(function, _OPTIONS)


def allocating_kernel(function: F) -> F:
    """A kernel that may make arrays of its own."""
    return _compiled(function, _OPTIONS | {"_nrt": True})


def _compiled(function: F, options: dict[str, Any]) -> F:
    if not COMPILING:
        return np.errstate(all="ignore")(function)
    dispatcher = numba.njit(nogil=True, **options)(function)
    with suppress(RuntimeError):  # With nowhere to write, each process compiles for itself.
        dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


def step(function: F) -> F:
    """Mark a function that kernels call. It stays plain Python, and is inlined where it is compiled."""
    function.is_step = True  # type: ignore[attr-defined]
    return cast(F, register_jitable(forceinline=True, no_cfunc_wrapper=True, **_OPTIONS)(function))


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache notices edits to a kernel's own file only. This one also watches the files it can draw on.

    A cache only saves time, so nothing that goes wrong with it may stop a command.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base, stamp)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        folder = Path(inspect.getfile(sys.modules[self._py_func.__module__])).parent
        sources = {folder, _PACKAGE / "kernels", _PACKAGE / "methods"}
        return super()._index_key(sig, codegen), tuple(sorted(map(_fingerprint, sources)))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            compiled = super().load_overload(sig, target_context)
        except Exception:  # Unpickling damaged bytes can raise anything.
            compiled = None
            with suppress(OSError):
                self.flush()
        if compiled is None:
            _warn_once("DARE is compiling for this computer. It takes some seconds, once.")
        return compiled

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception as error:  # A full disk, or an index that is damaged and cannot be replaced.
            _warn_once(f"Compiled code cannot be kept, so every run will compile again: {_reason(error)}.")


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Compiled code with a checksum, as damage inside it would otherwise be run."""

    def _save_data(self, name: str, data: Any) -> None:
        packed = self._dump(data)
        super()._save_data(name, (zlib.crc32(packed), packed))

    def _load_data(self, name: str) -> Any:
        checksum, packed = super()._load_data(name)
        return pickle.loads(packed) if zlib.crc32(packed) == checksum else None


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or "its cache is damaged"


@cache
def _fingerprint(folder: Path) -> str:
    return sha256(b"".join(file.read_bytes() for file in sorted(folder.rglob("*.py")))).hexdigest()


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("dare").warning(message)
