"""Choosing between the CPU and a GPU."""

import warnings
from functools import cache
from importlib.util import find_spec

from dare.errors import DareError


@cache
def cuda_fault() -> str | None:
    """Why CUDA cannot be used, or None if a kernel compiles and runs."""
    if find_spec("cupy") is None:
        return "CuPy is not installed"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            import cupy

            cupy.arange(2).get()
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
