"""An event loop on a thread of its own. A TLS socket must not be used from two threads, so each end has one."""

import asyncio
import math
import queue
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from dare.live.network import spawn

Work = Coroutine[Any, Any, None]


class Background:
    """Runs `work` until it ends or `close` cancels it."""

    def __init__(self, name: str, work: Work) -> None:
        self.error: Exception | None = None
        """What ended the work."""
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(work)
        self._thread = spawn(name, self._run)

    def _run(self) -> None:
        async def finish() -> None:
            await self._task

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner, suppress(asyncio.CancelledError):
            try:
                runner.run(finish())
            except Exception as error:
                self.error = error

    def call(self, function: Callable[..., object], *arguments: object) -> None:
        """From any thread. Nothing is called once the work has ended."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(function, *arguments)

    def ask(self, question: Callable[[], object]) -> object:
        """The answer to `question`, worked out between two steps of the work. None once that has ended."""
        answers: queue.SimpleQueue[object] = queue.SimpleQueue()
        self.call(lambda: answers.put(question()))
        while self._thread.is_alive():
            with suppress(queue.Empty):
                return answers.get(timeout=0.1)
        return None

    def close(self) -> None:
        self.call(self._task.cancel)
        self._thread.join()


async def together(*works: Work) -> None:
    """Run all until the first ends, and raise what it raised."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class News:
    """Lets tasks wait for something that depends both on the time and on events."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def announce(self) -> None:
        self._event.set()
        self._event = asyncio.Event()

    async def until(self, wait_s: Callable[[], float]) -> None:
        """Return once `wait_s` is at most 0. It is asked again after that long, and at each announcement."""
        await asyncio.sleep(0)  # A task that never has to wait must still let the others run.
        while (delay_s := wait_s()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(None if delay_s == math.inf else delay_s):
                    await self._event.wait()
