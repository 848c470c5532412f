import os

import pytest

from tests.kernels import get_loaded_kernels


@pytest.fixture(scope="session", autouse=True)
def check_no_kernel_was_compiled():
    """CI tests a fresh install, where a cache miss means that `cmote warmup` lacks a kernel's signature."""
    yield
    if os.environ.get("CI"):
        misses = {name: find_missing_signatures(kernel) for name, kernel in get_loaded_kernels().items()}
        assert {name: signatures for name, signatures in misses.items() if signatures} == {}


def find_missing_signatures(kernel):
    """Return the signatures that were compiled, except read-only variants of a precompiled one.

    Only a memory-mapped fitted estimator needs those, as in scikit-learn's checks.
    """

    def describe(signatures):
        return {", ".join(map(str, signature)).replace("readonly ", "") for signature in signatures}

    return describe(kernel.stats.cache_misses) - describe(kernel.stats.cache_hits)
