import numpy as np
import pytest

from cmote._classifiers.rare_event.top_rows import TopRowSelector


@pytest.mark.parametrize("count", [1, 7, 50, 99, 100, 500])
def test_selection_matches_stable_sort(count):
    rng = np.random.default_rng(count)
    scores = rng.integers(0, 8, 100) / 8
    batches = np.split(scores, np.sort(rng.integers(0, 100, 6)))
    selector = TopRowSelector(count, batches)
    is_flagged = np.concatenate([selector.select_rows(batch) for batch in batches])
    assert np.flatnonzero(is_flagged).tolist() == sorted(np.argsort(-scores, kind="stable")[:count])
