"""Let a caller follow long products, and end them by raising."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[float], None]

_LISTENER: ContextVar[Listener] = ContextVar("listener", default=lambda _: None)


def listener() -> Listener:
    """What a top k tells, now and then, how many rows' worth of work it has done since."""
    return _LISTENER.get()


@contextmanager
def listening(to_rows_done: Listener) -> Iterator[None]:
    """For the products that this thread asks for. Any thread that helps may call it."""
    token = _LISTENER.set(to_rows_done)
    try:
        yield
    finally:
        _LISTENER.reset(token)
