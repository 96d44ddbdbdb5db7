"""An NVIDIA GPU, through CuPy."""

from functools import cache
from typing import Any

import cupy
import numpy as np

from dare.arrays import Array
from dare.errors import DareError
from dare.kernels.access import item, store_run, word_at
from dare.kernels.compile import step
from dare.kernels.device import Device
from dare.kernels.grid import THREADS, GridKernel
from dare.kernels.lanes import Lanes
from dare.kernels.transpile import ENTRY, Kinds, cuda_source
from dare.memory import describe_bytes
from dare.store.frames import FrameStore
from dare.store.pages import Pages

OPTIONS = ("--std=c++17", "-DCUPY_JIT_MODE")
_SCALARS: dict[type, Any] = {int: np.int32, float: np.float32}
_ALIGNMENT = 16


@cache
def _compiled(function: GridKernel, kinds: Kinds) -> Any:
    return cupy.RawKernel(cuda_source(function, kinds), ENTRY, OPTIONS).kernel


def kinds_of(arguments: tuple[Any, ...]) -> Kinds:
    return tuple(
        [(False, "i" if type(a) is int else "f") if type(a) in _SCALARS else (True, a.dtype.char) for a in arguments]
    )


@step
def _read_words(block: int, thread: Lanes, address: Array, words: Array) -> None:
    store_run(words, thread + block, word_at(item(address, 0), thread, True))


class Cuda(Device):
    xp = cupy
    scratch_bytes = 1 << 29

    def check(self) -> None:
        """Raise unless a kernel transpiles, compiles, takes host and device arrays, and reads the right bytes."""
        known = np.arange(2 * THREADS).astype(np.uint8)
        source, words = cupy.asarray(known), cupy.empty(THREADS, np.int32)
        self.run(_read_words, 1, np.array([self.address(source)], np.int64), words)
        if not np.array_equal(self.to_host(words), np.ndarray(THREADS, "<i4", known, strides=(1,))):
            raise RuntimeError("a trial kernel gave a wrong result")

    def run(self, function: GridKernel, blocks: int, *arguments: Any, effort: int = 1) -> None:
        # Host arrays travel together, as each copy costs more to start than these take to move.
        values, hosted, size = list(arguments), [], 0
        for index, argument in enumerate(arguments):
            if type(argument) is np.ndarray:
                hosted.append((index, size))
                size += -(-argument.nbytes // _ALIGNMENT) * _ALIGNMENT
            elif type(argument) in _SCALARS:
                values[index] = _SCALARS[type(argument)](argument)
        if hosted:
            parcel, landed = np.empty(size, np.uint8), cupy.cuda.alloc(size)
            for index, offset in hosted:
                array = arguments[index]
                np.ndarray(array.shape, array.dtype, parcel, offset)[...] = array
                values[index] = np.uint64(landed.ptr + offset)
            landed.copy_from_host_async(parcel.ctypes.data, size)
        if blocks:
            _compiled(function, kinds_of(arguments))((blocks,), (THREADS,), tuple(values))

    def to_host(self, array: Any) -> Array:
        host: Array = array.get()
        return host

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def frames(self, store: FrameStore) -> Pages:
        def allocate(size: int) -> tuple[Any, int]:
            slab = cupy.empty(size, np.uint8)
            return slab, slab.data.ptr

        def upload(buffer: Any, ids: Array) -> None:
            for piece in store.pieces(ids):
                buffer[: len(piece)].set(piece)
                buffer = buffer[len(piece) :]

        return Pages(_free_bytes() // 2, store.sizes, allocate, upload)

    def preload(self, frames: FrameStore | Pages, ids: Array) -> None:
        if isinstance(frames, Pages):
            frames.preload(ids)

    def require(self, needed_bytes: float, what: str, advice: str) -> None:
        if needed_bytes > 1 << 26 and needed_bytes > 0.8 * (free := _free_bytes()):
            raise DareError(
                f"{what} needs {describe_bytes(needed_bytes)} of GPU memory, "
                f"and {describe_bytes(free)} is free.\n{advice}"
            )


def _free_bytes() -> int:
    return int(cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes())
