"""Turning a grid kernel into CUDA C++, with CuPy's transpiler. This needs no GPU."""

import inspect
import warnings
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import cupy
import numpy as np
from cupyx import jit
from cupyx.jit import _compile, _cuda_types, _internal_types
from numba.core import types
from numba.np.numpy_support import as_dtype, from_dtype

from dare.kernels.grid import THREADS, GridKernel

Kinds = tuple[tuple[bool, str], ...]
"""For each argument: whether it is an array, and its dtype's character."""
ENTRY = "dare_kernel"

# CuPy files transpiled functions by the types of their arguments, and its tuple type cannot be filed.
_cuda_types.Tuple.__hash__ = lambda kind: hash(tuple(kind.types))


def cuda_source(function: GridKernel, kinds: Kinds) -> str:
    """Source whose kernel, ENTRY, takes each array as a bare pointer: that is quicker to launch than CuPy's own."""
    block_and_thread = [_cuda_types.Scalar(np.int32)] * 2
    ctypes = [_cuda_types.Ptr(_cuda_types.Scalar(char)) if array else _cuda_types.Scalar(char) for array, char in kinds]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Decorator step|cupyx.jit.rawkernel is experimental")
        device = _compile.transpile(_rebound(function), ["__device__"], "cuda", block_and_thread + ctypes, None)
    names = [f"a{index}" for index in range(len(kinds))]
    parameters = ", ".join(f"{ctype} {name}" for ctype, name in zip(ctypes, names, strict=True))
    return f"""{device.code}
extern "C" __global__ void __launch_bounds__({THREADS}) {ENTRY}({parameters}) {{
  {device.func_name}(blockIdx.x, threadIdx.x, {", ".join(names)});
}}
"""


@cache
def _rebound(function: Callable[..., Any]) -> FunctionType:
    """A copy of a step in which the steps and primitives that it calls are their CUDA forms."""
    names = {**inspect.getclosurevars(function).globals, "abs": cupy.absolute}
    for name, value in names.items():
        if hasattr(value, "is_step"):
            names[name] = jit.rawkernel(device=True)(_rebound(value))
        elif inspect.isfunction(value) and hasattr(value, "cuda"):
            names[name] = _Primitive(*value.cuda)
    return FunctionType(function.__code__, names, function.__name__)


class _Primitive(_internal_types.BuiltinFunc):  # type: ignore[misc]
    def __init__(self, expression: str, typing: Callable[..., Any]) -> None:
        super().__init__()
        self._expression, self._typing = expression, typing

    def call(self, environment: Any, *arguments: Any) -> Any:
        if self._expression == "false":  # As a constant, it spares the transpiler the branch that it guards.
            return _internal_types.Constant(False)
        values = [_internal_types.Data.init(argument, environment) for argument in arguments]
        result = self._typing(*(_numba_type(value.ctype) for value in values))
        if result == types.none:
            return _internal_types.Data(self._expression.format(*(value.code for value in values)), _cuda_types.void)
        ctype = _cuda_types.Scalar(as_dtype(result))
        code = self._expression.format(*(value.code for value in values), result=ctype)
        return _internal_types.Data(f"(({ctype})({code}))", ctype)


def _numba_type(ctype: Any) -> Any:
    if isinstance(ctype, _cuda_types.Scalar):
        return from_dtype(ctype.dtype)
    return types.Array(from_dtype(ctype.child_type.dtype), 1, "C")
