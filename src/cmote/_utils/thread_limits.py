"""The one place that changes the thread limits of BLAS and OpenMP libraries.

Most BLAS limits are process-wide. If concurrent calls each saved and restored one, the last could restore another's
temporary value for good. So the first call saves the limit, and the last one restores it.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

lazy from threadpoolctl import OpenBLASController, ThreadpoolController


@dataclass
class _ActiveLimit:
    original_thread_count: int
    user_count: int = 0


_lock = threading.Lock()
_active_limits: dict[tuple[str, int | None], _ActiveLimit] = {}  # by `_get_limit_key`


@contextmanager
def limit_to_one_thread(*user_apis: str) -> Iterator[None]:
    """Limit the loaded "blas" or "openmp" libraries to one thread. OpenMP limits only apply to the calling thread."""
    libraries = {_get_limit_key(library): library for api in user_apis for library in find_libraries(api)}
    with _lock:
        for key, library in libraries.items():
            if key not in _active_limits:
                _active_limits[key] = _ActiveLimit(library.num_threads)
                _set_thread_count(library, 1)
            _active_limits[key].user_count += 1
    try:
        yield
    finally:
        with _lock:
            for key, library in libraries.items():
                _active_limits[key].user_count -= 1
                if not _active_limits[key].user_count:
                    original_thread_count = _active_limits.pop(key).original_thread_count
                    if library.num_threads == 1:  # otherwise, the application has set a new limit since
                        _set_thread_count(library, original_thread_count)


def find_libraries(user_api: str) -> list[Any]:
    """Return threadpoolctl's controllers of the loaded "blas" or "openmp" libraries."""
    return [library for library in _find_all_libraries(len(sys.modules)) if library.user_api == user_api]


@lru_cache(1)
def _find_all_libraries(module_count: int) -> list[Any]:
    """The search takes milliseconds, so it is only repeated after an import has changed `module_count`."""
    return ThreadpoolController().lib_controllers


def _get_limit_key(library: Any) -> tuple[str, int | None]:
    """Return the library's path and, if its limit is thread-local, the calling thread's identifier."""
    is_thread_local = library.internal_api in ("openmp", "mkl") or getattr(library, "threading_layer", "") == "openmp"
    return library.filepath, threading.get_ident() if is_thread_local else None


def _set_thread_count(library: Any, thread_count: int) -> None:
    # threadpoolctl lets only one thread at a time set OpenBLAS's limit, but ours is restored by any thread.
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(thread_count)
    OpenBLASController.clear_controlling_thread()


if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from a thread that it does not have
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
