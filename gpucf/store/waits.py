"""Waiting, for code that threads and asyncio share.

Such code is a generator that yields what it waits for, and is told whether that came in time.
Nothing here stays tied to an event loop after the wait.
"""

import asyncio
import select
import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar, cast

T = TypeVar("T")
Steps = Generator["Ready | Done | Aside | Pause", bool, T]


def run_blocking(steps: Steps[T]) -> T:
    try:
        wait = next(steps)
        while True:
            wait = steps.send(wait.block())
    except StopIteration as stop:
        return cast(T, stop.value)
    finally:
        steps.close()


async def run_async(steps: Steps[T]) -> T:
    try:
        wait = next(steps)
        while True:
            wait = steps.send(await wait.suspend())
    except StopIteration as stop:
        return cast(T, stop.value)
    finally:
        steps.close()


def start_thread(name: str, work: Callable[[], object]) -> bool:
    """False where Python refuses, as it does while it exits."""
    try:
        threading.Thread(target=work, name=f"gpucf-{name}", daemon=True).start()
    except RuntimeError:
        return False
    return True


class Ready:
    """Until a socket can be read, or written."""

    def __init__(self, fd: int, timeout_s: float, to_write: bool = False) -> None:
        self._fd, self._timeout_s, self._to_write = fd, timeout_s, to_write

    def block(self) -> bool:
        poll = select.poll()
        poll.register(self._fd, select.POLLOUT if self._to_write else select.POLLIN)
        return bool(poll.poll(self._timeout_s * 1000))

    async def suspend(self) -> bool:
        loop = asyncio.get_running_loop()
        woken = loop.create_future()
        (loop.add_writer if self._to_write else loop.add_reader)(self._fd, _wake, woken, True)
        try:
            # A loop that was held up may see the timer before the socket.
            return await _within(woken, self._timeout_s) or self._is_ready_now()
        finally:
            (loop.remove_writer if self._to_write else loop.remove_reader)(self._fd)

    def _is_ready_now(self) -> bool:
        return Ready(self._fd, 0, self._to_write).block()


class Done:
    """Until any thread has settled the future."""

    def __init__(self, future: Future[Any], timeout_s: float | None) -> None:
        self._future, self._timeout_s = future, timeout_s

    def block(self) -> bool:
        with suppress(TimeoutError):
            self._future.exception(self._timeout_s)
        return self._future.done()

    async def suspend(self) -> bool:
        loop, thread = asyncio.get_running_loop(), threading.get_ident()
        woken = loop.create_future()

        def wake(_: object) -> None:
            with suppress(RuntimeError):  # the loop has been closed
                if threading.get_ident() == thread:
                    _wake(woken, True)
                else:
                    loop.call_soon_threadsafe(_wake, woken, True)

        self._future.add_done_callback(wake)
        await _within(woken, self._timeout_s)
        return self._future.done()


class Aside:
    """Until blocking work has ended. If the wait is cancelled, the work still goes on."""

    def __init__(self, work: Callable[[], None]) -> None:
        self.outcome: Future[None] = Future()
        self._work = work

    def block(self) -> bool:
        try:
            self._work()
        except BaseException as error:
            self.outcome.set_exception(error)
        else:
            self.outcome.set_result(None)
        return True

    async def suspend(self) -> bool:
        # The loop's own few threads may all be reading files.
        if not start_thread("connect", self.block):
            return self.block()
        return await Done(self.outcome, None).suspend()


class Pause:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    def block(self) -> bool:
        time.sleep(self._seconds)
        return True

    async def suspend(self) -> bool:
        return await asyncio.sleep(self._seconds, True)


def _wake(woken: asyncio.Future[bool], in_time: bool) -> None:
    if not woken.done():
        woken.set_result(in_time)


async def _within(woken: asyncio.Future[bool], timeout_s: float | None) -> bool:
    if timeout_s is None:
        return await woken
    timer = woken.get_loop().call_later(timeout_s, _wake, woken, False)
    try:
        return await woken
    finally:
        timer.cancel()
