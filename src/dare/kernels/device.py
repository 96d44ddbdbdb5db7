"""The CPU and a GPU behind one interface, and the choice between them."""

import warnings
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from dare.arrays import Array, Shape
from dare.errors import DareError
from dare.kernels import threads
from dare.kernels.grid import GridKernel, for_cpu
from dare.memory import require_memory
from dare.store.frames import FrameStore
from dare.store.pages import Pages

_BLOCKS_PER_THREAD = 48
"""Below this, waking another thread costs more than it saves."""
_BLOCKS_PER_JOB = 8
"""Neighbouring blocks write to the same cache lines, so one core takes several."""


class Device:
    """The CPU. `dare.kernels.cuda.Cuda` does the same on a GPU."""

    xp: Any = np
    """NumPy, or its twin on the device."""
    scratch_bytes = 30 << 20
    """The most for a temporary array. Past 32 MB, glibc takes fresh pages from the system each time, which is slow."""

    def run(self, function: GridKernel, blocks: int, *arguments: Any, effort: int = 1) -> None:
        """Run a grid kernel. It may read host arrays, and write only to arrays of `xp`.

        `effort` is about how many microseconds a block takes a CPU, to share the blocks out by.
        """
        per_job, most_threads = max(1, _BLOCKS_PER_JOB // effort), 1 + blocks * effort // _BLOCKS_PER_THREAD
        threads.run(for_cpu(function), blocks, per_job, arguments, most_threads=most_threads)

    def require_stack(self, count: int, shape: Shape) -> None:
        self.require(5 * count * shape[0] * shape[1], f"A stack of {count} previews", "Ask for fewer at once.")

    def blank_stack(self, count: int, shape: Shape) -> tuple[Array, Array]:
        """Room for images and their confidence."""
        self.require_stack(count, shape)
        return self.xp.empty((count, *shape), np.uint8), self.xp.empty((count, *shape), np.float32)

    def to_host(self, array: Array) -> Array:
        return array

    def address(self, array: Array) -> int:
        return array.ctypes.data

    def frames(self, store: FrameStore) -> FrameStore | Pages:
        """The store's frames, where kernels can read them."""
        return store

    def preload(self, frames: FrameStore | Pages, ids: Array) -> None:
        """Bring frames to the device ahead of need, if that helps and they fit."""

    def require(self, needed_bytes: float, what: str, advice: str) -> None:
        require_memory(needed_bytes, what, advice)


@cache
def device_named(name: str) -> Device:
    if name == "cpu":
        return Device()
    from dare.kernels.cuda import Cuda

    return Cuda()


@cache
def cuda_fault() -> str | None:
    """Why CUDA cannot be used, or None if a kernel compiles and runs."""
    if find_spec("cupy") is None:
        return "CuPy is not installed"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            from dare.kernels.cuda import Cuda

            Cuda().check()
    except Exception as error:  # A missing driver, card or compiler each raise an error of their own.
        return f"CuPy cannot use a GPU ({str(error).strip().partition(chr(10))[0]})"
    return None


def choose_device(device: str, method: str, runs_on_cuda: bool) -> str:
    """Turn "auto", "cpu" or "cuda" into the device that will be used."""
    if device not in ("auto", "cpu", "cuda"):
        raise DareError(f"There is no device {device!r}. Choose from auto, cpu, cuda.")
    if device == "cuda" and not runs_on_cuda:
        raise DareError(f"Method {method} runs on the CPU only. Use device auto or cpu.")
    if device == "cuda" and (fault := cuda_fault()):
        raise DareError(
            f"Device cuda was asked for, but {fault}.\n"
            "It needs an NVIDIA GPU, its driver and CuPy: pip install 'cupy-cuda13x[ctk]' "
            "(cupy-cuda12x for a CUDA 12 driver).\nOr use device cpu."
        )
    return "cuda" if device != "cpu" and runs_on_cuda and cuda_fault() is None else "cpu"
