"""How long work reports its progress, without knowing who is watching."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
Watcher = Callable[[str, float, float], None]
"""Called with a label, the amount done and the total."""

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Send the progress of this thread's work to `watcher`."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def report(label: str, done: float, total: float) -> None:
    watcher = _watcher.get()
    if watcher is not None:
        watcher(label, done, total)


def track(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    """Yield `items`, reporting each as it is finished."""
    for done, item in enumerate(items, 1):
        yield item
        report(label, done, total)
