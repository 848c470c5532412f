"""Sampling plans select, weight and generate rows, and their results compose."""

import numpy as np
import pytest

from cmote import SMOTE, RandomUnderSampler, TomekLinks
from cmote._sampling.in_memory_executor import execute_plan
from cmote._tables.dispatch import open_table
from cmote._tables.labels import EncodedLabels
from cmote._tables.source import InMemorySource
from cmote._utils.parallel import ThreadPool
from tests.data import make_blobs
from tests.methods import EveryThirdRowSampler


def make_source(X, y):
    return InMemorySource(open_table(X), EncodedLabels(y), ThreadPool(1))


def test_row_selector_sets_sample_weights():
    X, y = make_blobs()
    sampler = EveryThirdRowSampler()
    keep_mask = (y == 1) | (np.arange(len(y)) % 3 == 0)
    np.testing.assert_array_equal(sampler.fit_resample(X, y)[0], X[keep_mask])
    np.testing.assert_array_equal(sampler.sample_weight_, np.where(y[keep_mask], 1, 3))
    np.testing.assert_array_equal(sampler.removed_indices_, np.flatnonzero(~keep_mask))


@pytest.mark.parametrize("first", [SMOTE(random_state=0), EveryThirdRowSampler(), TomekLinks()], ids=repr)
@pytest.mark.parametrize(
    "second", [SMOTE(random_state=1), EveryThirdRowSampler(), RandomUnderSampler(random_state=0)], ids=repr
)
def test_composed_results_match_consecutive_calls(first, second):
    X, y = make_blobs((300, 60, 20))
    expected, _ = second.fit_resample(*first.fit_resample(X, y))
    source = make_source(X, y)
    first_result = first.resample_source(source)
    composed = first_result.compose(second.resample_source(first_result.to_source(source)))
    original_count = len(expected) - len(composed.parents)
    removed = composed.get_removed_indices()
    np.testing.assert_array_equal(composed.rows, expected)
    np.testing.assert_array_equal(composed.rows[:original_count], X[composed.source_indices[:original_count]])
    np.testing.assert_array_equal(composed.source_indices[original_count:], composed.parents[:, 0])
    assert len(removed) == len(first.removed_indices_) + len(second.removed_indices_)
    assert set(removed[removed < len(X)]) == set(range(len(X))) - set(composed.source_indices[:original_count])
    assert (composed.weights is None) == (EveryThirdRowSampler not in (type(first), type(second)))


def test_encoded_source_is_reused_across_plans():
    X, y = make_blobs()
    expected = [SMOTE(random_state=seed).fit_resample(X, y)[0] for seed in range(3)]
    encoded = SMOTE().encode_source(make_source(X, y))
    for seed in range(3):
        plan = SMOTE(random_state=seed).make_plan(encoded)
        np.testing.assert_array_equal(execute_plan(plan, encoded.source).rows, expected[seed])
        assert plan.synthetic.space is encoded.space
