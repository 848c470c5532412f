"""Running GIL-free tasks on a shared pool of threads.

numba's parallel loops abort under joblib's threads and after fork, so kernels are serial and run concurrently here.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from functools import cache, cached_property
from itertools import islice
from typing import Any

lazy from joblib import cpu_count

from cmote._utils.chunking import ceil_divide, make_chunk_ranges
from cmote._utils.thread_limits import find_libraries

_MIN_TASK_SECONDS = 4e-4  # four times the cost of handing a task to a thread
_TASKS_PER_THREAD = 4  # balances the load when tasks differ in duration


class ThreadPool:
    """Runs tasks on up to `n_jobs` threads of the process's shared executor.

    None uses every core that the thread limits allow, -1 uses every core, and -2 all but one.
    """

    def __init__(self, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs

    def __reduce__(self) -> tuple[Any, ...]:
        return ThreadPool, (self.n_jobs,)  # drops thread_count, which differs between machines

    @cached_property
    def thread_count(self) -> int:
        """The number of threads that `n_jobs` resolves to."""
        if self.n_jobs is not None:
            return self.n_jobs if self.n_jobs > 0 else max(1, count_cores() + 1 + self.n_jobs)
        # joblib sets these variables in its worker processes; threadpoolctl changes the libraries' own limits.
        variables = [os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")]
        limits = [int(value) for value in variables if value.isdigit()]
        limits += [library.num_threads for library in find_libraries("openmp")]
        return max(1, min([count_cores(), *limits]))

    def map[Item, Result](self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Return `function(item)` for each item. The calling thread takes part, so nested calls cannot deadlock."""
        if len(items) < 2 or self.thread_count == 1:
            return [function(item) for item in items]
        results: list[Any] = [None] * len(items)
        pending_indices = list(reversed(range(len(items))))

        def run_pending() -> None:
            try:
                while pending_indices:
                    try:
                        index = pending_indices.pop()
                    except IndexError:  # another thread took the last one
                        return
                    results[index] = function(items[index])
            finally:
                pending_indices.clear()  # after an error or Ctrl-C, the other threads stop too

        futures = []
        try:
            # The executor refuses tasks once the main thread has returned. The calling thread then runs them all.
            with suppress(RuntimeError):
                for _ in range(min(self.thread_count, len(items)) - 1):
                    futures.append(_get_executor().submit(copy_context().run, run_pending))
            run_pending()
        finally:
            started = [future for future in futures if not future.cancel()]
            wait(started)
        for future in started:
            future.result()
        return results

    def map_batches[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[list[Result]]:
        """Yield the results for one item per thread (at least two) at a time, which bounds the items in memory."""
        iterator = iter(items)
        while batch := list(islice(iterator, 2)):
            if len(batch) == 2:  # counting the cores takes longer than a small table's only item
                batch += islice(iterator, max(self.thread_count - 2, 0))
            yield self.map(function, batch)

    def split_range(self, item_count: int, estimated_seconds: float, max_task_seconds: float = 0.05) -> list[range]:
        """Split `range(item_count)` into tasks that are long enough for a thread, and short enough for Ctrl-C."""
        if estimated_seconds < 2 * _MIN_TASK_SECONDS:
            return [range(item_count)]
        balanced_count = _TASKS_PER_THREAD * self.thread_count if self.thread_count > 1 else 1
        useful_count = min(estimated_seconds / _MIN_TASK_SECONDS, balanced_count)
        task_count = int(max(useful_count, estimated_seconds / max_task_seconds, 1))
        return make_chunk_ranges(item_count, max(1, ceil_divide(item_count, task_count)))


@cache
def count_cores() -> int:
    """Return the number of cores that this process may use."""
    return int(cpu_count())


@cache
def _get_executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(os.cpu_count() or 1, 4), thread_name_prefix="cmote")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_get_executor.cache_clear)  # threads do not survive a fork
