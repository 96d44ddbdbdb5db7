"""Compiling Python functions with Numba, and keeping the results on disk."""

import inspect
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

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
    dispatcher = numba.njit(nogil=True, **options)(function)
    with suppress(RuntimeError):  # With nowhere to write, each process compiles for itself.
        dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


def step(function: F) -> F:
    """Mark a function that kernels call. It stays plain Python, and is inlined where it is compiled."""
    function.is_step = True  # type: ignore[attr-defined]
    return cast(F, register_jitable(forceinline=True, no_cfunc_wrapper=True, **_OPTIONS)(function))


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache notices edits to a kernel's own file only. This one also watches the files it can draw on."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        folder = Path(inspect.getfile(sys.modules[self._py_func.__module__])).parent
        sources = {folder, _PACKAGE / "kernels", _PACKAGE / "methods"}
        return super()._index_key(sig, codegen), tuple(sorted(map(_fingerprint, sources)))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        compiled = super().load_overload(sig, target_context)
        if compiled is None:
            _announce()
        return compiled


@cache
def _fingerprint(folder: Path) -> str:
    return sha256(b"".join(file.read_bytes() for file in sorted(folder.rglob("*.py")))).hexdigest()


@cache
def _announce() -> None:
    logging.getLogger("dare").warning("DARE is compiling for this computer. It takes some seconds, once.")
