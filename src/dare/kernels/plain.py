"""Lanes as NumPy arrays, so that kernels also run as plain Python, under NUMBA_DISABLE_JIT=1 and a debugger."""

import ctypes
from typing import Any

import numpy as np

from dare.arrays import Array


class PlainLanes(np.ndarray[Any, Any]):
    """Lanes are values: `a += b` must not change another name's lanes."""

    __iadd__, __isub__, __imul__ = np.ndarray.__add__, np.ndarray.__sub__, np.ndarray.__mul__  # type: ignore[assignment]


def as_lanes(values: Any, number: type | None = None) -> Any:
    """As a kernel would hold them: flags, float32 or int32. A plain number stays one."""
    array = np.asarray(values)
    array = array.astype(number or {"b": np.bool_, "f": np.float32}.get(array.dtype.kind, np.int32))
    return array.view(PlainLanes) if array.ndim else array[()]


def _checked(array: Array, index: Any) -> Any:
    if np.any((index < 0) | (index >= array.size)):
        raise IndexError(f"a kernel reached index {index} of an array of {array.size}")
    return index


def item(array: Array, index: int) -> Any:
    return array.flat[_checked(array, index)]


def gather(array: Array, index: Any, wanted: Any = True) -> Any:
    index, wanted = np.broadcast_arrays(index, wanted)
    values = np.zeros(index.shape, array.dtype)
    values[wanted] = array.reshape(-1)[_checked(array, index[wanted])]
    return as_lanes(values)


def scatter(array: Array, index: Any, values: Any, wanted: Any = True) -> None:
    index, values, wanted = np.broadcast_arrays(index, values, wanted)
    array.reshape(-1)[_checked(array, index[wanted])] = values[wanted]


def word_at(address: int, offset: Any, wanted: Any) -> Any:
    places = np.broadcast(offset, wanted)
    return as_lanes([ctypes.c_int32.from_address(int(address) + int(at)).value if on else 0 for at, on in places])


def bytes_at(address: int) -> Any:
    return ctypes.cast(int(address), ctypes.POINTER(ctypes.c_uint8))


def nothing(*_: Any) -> None:
    """Stands for a hint to the processor."""
