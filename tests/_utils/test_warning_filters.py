import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from cmote._utils.parallel import ThreadPool
from cmote._utils.warning_filters import ignore_warnings


def test_only_given_category_is_ignored_in_this_context_and_its_tasks():
    def emit_warnings():
        original_filters = list(warnings.filters)
        with ignore_warnings(FutureWarning), ThreadPoolExecutor(1) as other_thread:
            warnings.warn("other category", UserWarning, stacklevel=1)
            ThreadPool(2).map(lambda _: warnings.warn("task", FutureWarning, stacklevel=1), range(50))
            other_thread.submit(warnings.warn, "other thread", FutureWarning).result()
        assert warnings.filters == original_filters

    with pytest.warns((UserWarning, FutureWarning)) as caught:
        emit_warnings()
    assert [str(warning.message) for warning in caught] == ["other category", "other thread"]
