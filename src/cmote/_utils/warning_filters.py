"""Ignoring warnings in the current context only.

`warnings.catch_warnings` swaps the process-wide filter list, so it hides other threads' warnings, and overlapping calls
leave each other's filters installed. The filter here only matches in the context that installed it, which includes the
tasks that it runs on a `ThreadPool`.
"""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, cast

_active_matchers: ContextVar[tuple[object, ...]] = ContextVar("active_matchers", default=())


class _ContextMatcher:
    """Takes the place of a filter's message pattern."""

    def match(self, message: str) -> bool:
        return self in _active_matchers.get()

    # scikit-learn's Parallel copies the filters to its workers by reading this attribute, or by pickling them.
    @property
    def pattern(self) -> str:
        return "" if self.match("") else "(?!)"

    def __reduce__(self) -> tuple[Any, ...]:
        return re.compile, (self.pattern,)


@contextmanager
def ignore_warnings(*categories: type[Warning]) -> Iterator[None]:
    """Ignore warnings of `categories`, or all if none is given, in the current context."""
    matcher = _ContextMatcher()
    entries: list[Any] = [("ignore", matcher, category, None, 0) for category in categories or (Warning,)]
    filters: Any = warnings.filters
    token = _active_matchers.set((*_active_matchers.get(), matcher))
    filters[:0] = entries
    try:
        yield
    finally:
        _active_matchers.reset(token)
        for entry in entries:
            for current_filters in (filters, cast(Any, warnings.filters)):  # another thread may have installed a copy
                with suppress(ValueError):
                    current_filters.remove(entry)
