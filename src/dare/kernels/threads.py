"""Running a kernel on every core.

Kernels release the GIL and run on plain threads. Numba's own parallel loops are never used: under its `workqueue`
layer they abort the process when two threads call them, as `add` beside `reslice` would.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
import numpy as np

from dare.arrays import Array
from dare.kernels.compile import step
from dare.kernels.lanes import Call, primitive


def thread_count() -> int:
    """The cores this process may use, or NUMBA_NUM_THREADS."""
    return int(numba.config.NUMBA_NUM_THREADS)


@cache
def _pool(_process_id: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child has none of its parent's threads.
    return ThreadPoolExecutor(max(1, thread_count() - 1), "dare-kernel")


def run(kernel: Callable[..., None], *arguments: Any, most_threads: int = 16) -> None:
    """Call `kernel(tickets, *arguments)` on each thread. It loops `while (job := take(tickets)) < jobs`."""
    tickets = np.zeros(1, np.int64)
    pool = _pool(os.getpid())
    others = [pool.submit(kernel, tickets, *arguments) for _ in range(min(thread_count(), most_threads) - 1)]
    try:
        kernel(tickets, *arguments)
    finally:
        # A thread that is busy with another caller's kernel is not waited for: its share is already done.
        for other in others:
            if not other.cancel():
                other.result()


def _claim(call: Call) -> Any:
    counter = call.context.make_array(call.kinds[0])(call.context, call.builder, call.values[0]).data
    amount = call.context.cast(call.builder, call.values[1], call.kinds[1], numba.int64)
    return call.builder.atomic_rmw("add", counter, amount, "monotonic")


claim = primitive("claim", lambda *_: numba.int64, _claim)
"""claim(counter, amount), inside a kernel: add to a shared int64 counter, and return what it was."""


@step
def take(tickets: Array) -> int:
    """Inside a kernel: the number of the next job that no thread has taken."""
    job: int = claim(tickets, 1)
    return job
