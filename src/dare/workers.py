"""A thread pool that Ctrl-C cannot wedge.

An interrupt can leave the caller holding the lock of a `concurrent.futures.Future`, and its worker then waits for ever.
Here a worker never waits for anything that the caller can hold.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


@cache
def thread_count() -> int:
    """The cores that this process may use, or NUMBA_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(os.environ.get("NUMBA_NUM_THREADS") or cores or 1))


class Task(Generic[R]):
    def __init__(self, work: Callable[[], R]) -> None:
        self._work, self._taken = work, threading.Lock()
        self._outcome: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

    def cancel(self) -> bool:
        """Keep the work from starting. False if it has started."""
        return self._taken.acquire(blocking=False)

    def run(self) -> None:
        if self._taken.acquire(blocking=False):
            try:
                self._outcome.put((self._work(), None))
            except BaseException as error:
                self._outcome.put((None, error))

    def result(self) -> R:
        """Wait for the work, once."""
        value: R
        value, error = self._outcome.get()
        if error is not None:
            raise error
        return value


class Workers:
    def __init__(self, count: int, name: str) -> None:
        self._tasks: SimpleQueue[Task[Any] | None] = SimpleQueue()
        self._threads = [threading.Thread(target=self._serve, name=name, daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def submit(self, work: Callable[[], R]) -> Task[R]:
        task = Task(work)
        self._tasks.put(task)
        return task

    def close(self) -> None:
        """Wait for all that was submitted."""
        for _ in self._threads:
            self._tasks.put(None)
        for thread in self._threads:
            thread.join()

    def _serve(self) -> None:
        while task := self._tasks.get():
            task.run()
            del task  # Its arrays may be large.


def in_parallel(work: Callable[[T], R], jobs: Iterable[T]) -> Iterator[R]:
    """`map` on every core, for work that releases the GIL. It runs only a few jobs ahead of its reader."""
    threads = min(thread_count(), 8)
    pending: deque[Task[R]] = deque()
    with closing(Workers(threads, "dare-worker")) as pool:
        for job in jobs:
            pending.append(pool.submit(partial(work, job)))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
