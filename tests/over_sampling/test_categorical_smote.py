from collections import Counter

import numpy as np
import pytest
from scipy import sparse

from cmote import SMOTEN, SMOTENC
from tests.over_sampling.helpers import get_parent_pairs, make_coded_blobs


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_category_is_mode_among_neighbors_of_a_parent(container):
    X, y = make_coded_blobs()
    sampler = SMOTENC([2, 3], scale=False, rules=None, random_state=0)
    synthetic = sparse.csr_array(sampler.fit_resample(container(X), y)[0]).toarray()[len(X) :]

    def find_modes(index):
        """Return, for each categorical column, the most frequent codes among the row's 5 nearest neighbors."""
        candidates = np.setdiff1d(np.flatnonzero(y), index)
        numeric_distances = np.square(X[candidates, :2] - X[index, :2]).sum(axis=1)
        distances = numeric_distances + (X[candidates, 2:] != X[index, 2:]).sum(axis=1)
        column_counts = map(Counter, X[candidates[distances.argsort()[:5]], 2:].T)
        return [{code for code in counts if counts[code] == max(counts.values())} for counts in column_counts]

    for row, parents in zip(synthetic[::5], sampler.parents_[::5], strict=True):
        assert any(row[2] in first and row[3] in second for first, second in map(find_modes, parents))


def test_new_category_combinations_arise_only_without_rules():
    X = np.random.default_rng(0).integers(0, 3, (900, 8)) + 2
    y = np.arange(900) < 90
    real_rows = set(map(tuple, X[y]))
    assert set(map(tuple, SMOTEN(random_state=0).fit_resample(X, y)[0][900:])) <= real_rows
    assert not set(map(tuple, SMOTEN(random_state=0, rules=None).fit_resample(X, y)[0][900:])) <= real_rows


def test_smoten_pairs_categories_with_similar_class_distributions():
    X = [["a"], ["b"], ["c"], ["d"]] + [["a"], ["c"]] * 20
    sampler = SMOTEN(k_neighbors=1, random_state=0).fit(X, [1] * 4 + [0] * 40)
    assert get_parent_pairs(sampler) == {(0, 2), (2, 0), (1, 3), (3, 1)}
