"""A GPU made of a C++ compiler and NumPy. It runs the real CUDA source, and the code that launches it."""

import ctypes
import subprocess
import tempfile
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

PRELUDE = """
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <tuple>
#define __device__
#define __global__
#define __launch_bounds__(threads)
namespace STD = std;
using std::abs; using std::max; using std::min;
static thread_local struct { int x; } blockIdx, threadIdx;
static unsigned __ldg(const unsigned *at) { return *at; }
static unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return ((uint64_t)high << 32 | low) >> (by & 31);
}
static int __popc(unsigned bits) { return __builtin_popcount(bits); }
static int _floor_divide(int a, int b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }
"""


class DeviceArray(np.ndarray):
    @property
    def data(self):
        return SimpleNamespace(ptr=self.ctypes.data)

    def get(self):
        return np.array(self)

    def set(self, host):
        assert (type(host), host.shape, host.dtype) == (np.ndarray, self.shape, self.dtype)
        self[...] = host


def _on_device(function):
    return lambda *arguments, **keywords: np.array(function(*arguments, **keywords)).view(DeviceArray)


def _alloc(size):
    block = np.empty(size, np.uint8)
    return SimpleNamespace(
        ptr=block.ctypes.data, block=block, copy_from_host_async=partial(ctypes.memmove, block.ctypes.data)
    )


def _as_c(value):
    if isinstance(value, DeviceArray):
        return ctypes.c_void_p(value.data.ptr)
    return np.ctypeslib.as_ctypes_type(value.dtype)(value)


@cache
def _raw_kernel(source, name, _options):
    parameters = source.rsplit(f"{name}(", 1)[1].split(")")[0]
    names = ", ".join(parameter.split()[-1] for parameter in parameters.split(","))
    launcher = f"""extern "C" void launch(int blocks, int threads, {parameters}) {{
      for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) {name}({names});
    }}"""
    program = PRELUDE + source.replace('#include "cupy/float16.cuh"', "") + launcher
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "kernel.so"
        flags = ["-std=c++17", "-O1", "-fwrapv", "-shared", "-fPIC", "-xc++", "-", "-o", library]
        subprocess.run(["g++", *flags], input=program, text=True, check=True)
        launch = ctypes.CDLL(str(library)).launch

    def kernel(grid, block, arguments):
        launch(*grid, *block, *map(_as_c, arguments))

    return SimpleNamespace(kernel=kernel)


def pretend_cupy(free_bytes=2**33):
    """As much of CuPy as `dare.kernels.cuda` and the methods use."""
    names = "empty", "zeros", "asarray", "argsort", "flatnonzero", "diff", "bincount", "packbits", "concatenate"
    return SimpleNamespace(
        **{name: _on_device(getattr(np, name)) for name in names},
        cumsum=np.cumsum,
        RawKernel=_raw_kernel,
        cuda=SimpleNamespace(alloc=_alloc, runtime=SimpleNamespace(memGetInfo=lambda: (free_bytes, free_bytes))),
        get_default_memory_pool=lambda: SimpleNamespace(free_bytes=lambda: 0),
    )
