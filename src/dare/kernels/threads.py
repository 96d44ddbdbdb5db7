"""Running a kernel on every core.

Kernels release the GIL and run on plain threads. Numba's own parallel loops are never used: under its `workqueue`
layer they abort the process when two threads call them, as `add` beside `reslice` would.
"""

import os
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model

from dare.arrays import Array
from dare.kernels.compile import COMPILING
from dare.kernels.lanes import Call, primitive
from dare.workers import Workers, thread_count


@cache
def _pool(_process_id: int) -> Workers:
    # Keyed by process, because a forked child has none of its parent's threads.
    return Workers(max(1, thread_count() - 1), "dare-kernel")


def run(kernel: Callable[..., None], *arguments: Any, most_threads: int = 16) -> None:
    """Call `kernel(tickets, *arguments)` on each thread. It loops `for job in jobs(tickets, count)`."""
    tickets = np.zeros(1, np.int64)
    pool = _pool(os.getpid())
    most_threads = most_threads if COMPILING else 1
    others = [pool.submit(partial(kernel, tickets, *arguments)) for _ in range(min(thread_count(), most_threads) - 1)]
    try:
        kernel(tickets, *arguments)
    finally:
        # A thread that is busy with another caller's kernel is not waited for: its share is already done.
        for other in others:
            if not other.cancel():
                other.result()


def _claim(call: Call) -> Any:
    amount = call.context.cast(call.builder, call.values[1], call.kinds[1], numba.int64)
    return call.builder.atomic_rmw("add", call.start(), amount, "monotonic")


def _claim_plainly(counter: Array, amount: int) -> int:
    counter[0] += amount
    return int(counter[0] - amount)


claim = primitive("claim", lambda *_: numba.int64, _claim, _claim_plainly)
"""claim(counter, amount), inside a kernel: add to a shared int64 counter, and return what it was."""


class _JobsType(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Jobs", numba.int64)


@register_model(_JobsType)
class _JobsModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _JobsType) -> None:
        super().__init__(manager, kind, [("counter", types.CPointer(numba.int64)), ("count", numba.int64)])


def _start_jobs(call: Call) -> Any:
    count = call.context.cast(call.builder, call.values[1], call.kinds[1], numba.int64)
    return cgutils.make_anonymous_struct(call.builder, [call.start(), count])


def _next_job(_context: Any, builder: Any, _signature: Any, values: Any, result: Any) -> None:
    counter, count = cgutils.unpack_tuple(builder, values[0], 2)
    job = builder.atomic_rmw("add", counter, count.type(1), "monotonic")
    result.set_valid(builder.icmp_signed("<", job, count))
    result.yield_(job)


lower_builtin("iternext", _JobsType)(iternext_impl(RefType.UNTRACKED)(_next_job))
jobs = primitive("jobs", lambda *_: _JobsType(), _start_jobs, lambda _, count: range(count))
"""jobs(tickets, count), inside a kernel: iterates over the numbers below `count` that no other thread has taken."""
