"""Console output: consoles without markup, and a progress display that only appears for slow work."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

_PROGRESS_DELAY_SECONDS = 0.7
_LOG_INTERVAL_SECONDS = 10  # between progress lines, if standard error is not a terminal


def make_console(stderr: bool = False) -> Console:
    """Return a console that prints users' text verbatim, and never interprets it as markup."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


@contextmanager
def show_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a callback `(stage, done, total)` that shows progress on standard error. A total of 0 means unknown."""
    is_terminal = sys.stderr.isatty()
    last_output_time = time.monotonic()
    bar = None
    with ExitStack() as stack:

        def report_progress(stage: str, done: int, total: int) -> None:
            nonlocal last_output_time, bar
            elapsed_seconds = time.monotonic() - last_output_time
            if is_terminal and elapsed_seconds > _PROGRESS_DELAY_SECONDS:
                bar = bar or stack.enter_context(_make_progress_bar())
                bar.update(bar.task_ids[0], description=stage, completed=done, total=total or None)
            elif not is_terminal and elapsed_seconds > _LOG_INTERVAL_SECONDS:
                last_output_time += elapsed_seconds
                print(f"{stage}: {done:,}" + (f" of {total:,}" if total else ""), file=sys.stderr, flush=True)

        yield report_progress


def _make_progress_bar() -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=make_console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("")
    return bar
