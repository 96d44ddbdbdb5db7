"""Kernels that are written once and run on either device.

A grid kernel is a step `function(block, thread, *arguments)` over blocks of 256 threads. `block` is a plain number and
`thread` has lanes: 16 at a time on a CPU core, one in each GPU thread.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from dare.arrays import Array
from dare.kernels.compile import kernel
from dare.kernels.lanes import WIDTH, lane_numbers
from dare.kernels.threads import jobs

THREADS = 256

GridKernel = Callable[..., None]


@cache
def for_cpu(function: GridKernel) -> Callable[..., None]:
    """A kernel for `threads.run`."""

    def run(tickets: Array, blocks: int, per_job: int, arguments: tuple[Any, ...]) -> None:
        for job in jobs(tickets, -(-blocks // per_job)):
            for block in range(job * per_job, min((job + 1) * per_job, blocks)):
                for first in range(0, THREADS, WIDTH):
                    function(block, lane_numbers() + first, *arguments)

    # Numba files compiled code under these names.
    run.__module__, run.__qualname__ = function.__module__, function.__name__
    return kernel(run)
