"""Parallel execution of independent tasks, with results that do not depend on the backend or worker count."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain, takewhile
from typing import Any

import psutil
from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from sklearn import config_context, get_config

from cmote._utils.thread_limits import limit_to_one_thread
from cmote._utils.warning_filters import ignore_warnings

_MIN_MEASUREMENT_SECONDS = 1.0
_MIN_CPU_UTILIZATION = 0.8
_MIN_SECONDS_FOR_PROCESSES = 8.0  # each worker process first spends about 3 s on imports
_PARENT_POLL_SECONDS = 0.5


def run_tasks[Key, Task, Result](
    function: Callable[[Task], Result],
    tasks: Iterable[tuple[Key, Task]],
    task_count: int,
    n_jobs: int | None,
    on_result: Callable[[Key, Result], None],
) -> None:
    """Call `on_result(key, function(task))` for each (key, task) pair. `on_result` runs in this thread, in any order.

    Tasks start on threads, which need no startup time and share the table. Some classifiers hold the GIL, so the
    remaining tasks move to processes if CPU utilization is low and enough work remains.
    """
    worker_count = effective_n_jobs(-1 if n_jobs is None else n_jobs)
    sklearn_config = get_config()  # it is thread-local, and joblib does not pass it to workers
    pending_tasks = iter(tasks)
    start_time = time.perf_counter()
    start_cpu_time = time.process_time()
    completed_count = 0

    def should_use_threads(_: object) -> bool:
        elapsed_seconds = time.perf_counter() - start_time
        if worker_count == 1 or completed_count < worker_count or elapsed_seconds < _MIN_MEASUREMENT_SECONDS:
            return True
        busy_cores = (time.process_time() - start_cpu_time) / elapsed_seconds
        remaining_seconds = elapsed_seconds / completed_count * (task_count - completed_count)
        return busy_cores > _MIN_CPU_UTILIZATION * worker_count or remaining_seconds < _MIN_SECONDS_FOR_PROCESSES

    def run_on_backend(backend_tasks: Iterable[tuple[Key, Task]], backend: str) -> None:
        nonlocal completed_count
        uses_processes = backend == "loky"
        backend_params = {"initializer": _start_parent_watchdog, "initargs": (os.getpid(),)} if uses_processes else {}
        with parallel_config(backend, **backend_params):
            parallel = Parallel(worker_count, return_as="generator_unordered")
        with _ignore_sigint() if uses_processes else nullcontext():
            results = parallel(delayed(_run_task)(function, key, task, sklearn_config) for key, task in backend_tasks)
        try:
            for key, result in results:
                completed_count += 1
                on_result(key, result)
        finally:
            results.close()  # stops the workers immediately on Ctrl-C

    with limit_to_one_thread("blas"):  # held here so that it is not restored between tasks
        # zip checks the condition before it takes a task, so that no task is lost when the backend changes.
        thread_slots = takewhile(should_use_threads, range(task_count))
        run_on_backend((task for _, task in zip(thread_slots, pending_tasks, strict=False)), "threading")
        if (next_task := next(pending_tasks, None)) is not None:
            run_on_backend(chain([next_task], pending_tasks), "loky")


def _run_task[Key, Task, Result](
    function: Callable[[Task], Result], key: Key, task: Task, sklearn_config: dict[str, Any]
) -> tuple[Key, Result]:
    """Run one task in a worker and return its key with its result."""
    # Floating-point sums depend on the thread count, and a warning would be repeated for every fold.
    with limit_to_one_thread("blas", "openmp"), ignore_warnings(), config_context(**sklearn_config):
        return key, function(task)


def _start_parent_watchdog(parent_pid: int) -> None:
    """Start a thread that exits this worker process when its parent ends. A killed parent cannot stop its workers."""

    def exit_with_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_PARENT_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


@contextmanager
def _ignore_sigint() -> Iterator[None]:
    """Ignore SIGINT temporarily. Processes started meanwhile inherit this, so they print no traceback on Ctrl-C."""
    handler = signal.getsignal(signal.SIGINT)
    if handler is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
