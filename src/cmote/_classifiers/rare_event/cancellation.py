"""Cooperative cancellation: Ctrl-C interrupts only the main thread, which then waits for the other threads' tasks."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event

_cancel_event: ContextVar[Event | None] = ContextVar("cancel_event", default=None)


@contextmanager
def cancel_on_interrupt(event: Event) -> Iterator[None]:
    """Make `check_cancelled` observe `event` in this block, and set `event` if the block is interrupted or exits."""
    token = _cancel_event.set(event)
    try:
        yield
    except KeyboardInterrupt, SystemExit:
        event.set()
        raise
    finally:
        _cancel_event.reset(token)


def check_cancelled() -> None:
    """Raise CancelledError if another thread of the same fit was interrupted."""
    event = _cancel_event.get()
    if event is not None and event.is_set():
        raise CancelledError
