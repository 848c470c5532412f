import multiprocessing
import os
import subprocess
import sys

import numpy as np
import pytest
from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits

from cmote import CMOTE
from cmote._utils.parallel import ThreadPool
from tests.data import make_blobs

X, y = make_blobs((30_000, 2000), 6)  # large enough to use the pool


def compute_parents(n_jobs=2):
    return CMOTE(random_state=0, n_jobs=n_jobs).fit(X, y).parents_


@pytest.mark.filterwarnings("ignore:.*fork")
def test_result_is_identical_with_threads_and_after_fork():
    expected = compute_parents(1)
    results = Parallel(4, prefer="threads")(delayed(compute_parents)(jobs) for jobs in (2, 3, 8, -1))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        results.append(pool.apply_async(compute_parents).get(60))
    for result in results:
        np.testing.assert_array_equal(result, expected)


def test_thread_limits_are_respected():
    with threadpool_limits(1):
        assert (ThreadPool().thread_count, ThreadPool(3).thread_count) == (1, 3)
    with parallel_config("loky", inner_max_num_threads=1):
        assert Parallel(2)(delayed(lambda: ThreadPool().thread_count)() for _ in range(2)) == [1, 1]


def test_task_error_reaches_caller():
    with pytest.raises(ZeroDivisionError):
        ThreadPool(3).map(lambda number: 1 / (number - 40), range(100))


def test_kernels_compile_for_generic_processor_without_cache_directory():
    """A read-only install without a home directory has no cache locations."""
    program = (
        "import numba.core.caching as caching; caching.CacheImpl._locator_classes = []\n"
        "from tests._utils.test_parallel import compute_parents\n"
        "import sys; sys.stdout.buffer.write(compute_parents().tobytes())"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    output = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, check=True).stdout
    assert output == compute_parents().tobytes()


def test_tasks_run_after_main_thread_has_returned():
    program = """
import threading
from cmote._utils.parallel import ThreadPool

def run_tasks():
    threading.main_thread().join()
    print(ThreadPool(2).map(abs, [-1, -2]))

ThreadPool(2).map(abs, [1, 2])
threading.Thread(target=run_tasks).start()
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[1, 2]"
