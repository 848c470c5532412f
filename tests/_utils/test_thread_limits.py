from concurrent.futures import ThreadPoolExecutor

import numpy  # noqa: F401 (loads BLAS)
from threadpoolctl import threadpool_info, threadpool_limits

from cmote._utils.thread_limits import limit_to_one_thread


def get_blas_thread_counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_overlapping_limits_hold_until_last_thread_exits():
    first, second = limit_to_one_thread("blas"), limit_to_one_thread("blas")
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as first_thread, ThreadPoolExecutor(1) as second_thread:
        first_thread.submit(first.__enter__).result()
        second_thread.submit(second.__enter__).result()
        first_thread.submit(first.__exit__, None, None, None).result()
        assert get_blas_thread_counts() == {1}
        second_thread.submit(second.__exit__, None, None, None).result()
        assert get_blas_thread_counts() == {2}
