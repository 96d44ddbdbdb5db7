"""Compiling Python functions with Numba, and keeping the results on disk."""

import inspect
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
    """Numba's cache notices edits to a kernel's own file only. This one also watches the files it draws on."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), _fingerprint(self._py_func.__module__)


@cache
def _fingerprint(module: str) -> str:
    files = sorted(inspect.getfile(sys.modules[name]) for name in _compiled_modules(module, set()))
    return sha256(b"".join(Path(file).read_bytes() for file in files)).hexdigest()


def _compiled_modules(module: str, found: set[str]) -> set[str]:
    """`module`, and every module of this package that it takes a name from, however indirectly."""
    found.add(module)
    for value in list(vars(sys.modules[module]).values()):
        home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
        if isinstance(home, str) and home.startswith("dare.") and home not in found and _compiles(home):
            _compiled_modules(home, found)
    return found


def _compiles(module: str) -> bool:
    return module.startswith(("dare.kernels.", "dare.methods.")) or any(
        value is step or value is kernel for value in vars(sys.modules[module]).values()
    )
