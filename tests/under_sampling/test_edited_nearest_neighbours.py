import numpy as np
import pandas as pd
import pytest

from cmote import EditedNearestNeighbours, RepeatedEditedNearestNeighbours
from cmote.under_sampling import _neighbor_graph
from tests.data import make_blobs
from tests.under_sampling import naive


@pytest.mark.parametrize("kind_sel", ["all", "mode"])
def test_matches_naive_implementation_on_duplicate_rows(kind_sel, monkeypatch):
    monkeypatch.setattr(_neighbor_graph, "_MIN_STAGED_QUERY_COUNT", 1)
    X, y = make_blobs((230, 25, 50), 8, separation=0.7)
    X = (X > 0.4) * 2.0
    expected_indices = np.arange(len(y))
    for round_count in 1, 2:
        expected_indices = naive.edit_rows(X, y, expected_indices, [0], 4, kind_sel)
        sampler = RepeatedEditedNearestNeighbours(
            sampling_strategy=[0], n_neighbors=4, kind_sel=kind_sel, max_iter=round_count, scale=False
        )
        np.testing.assert_array_equal(sampler.fit(X, y).sample_indices_, expected_indices)


def test_identifier_column_is_a_feature_without_rules():
    X, y = make_blobs(feature_count=2)
    frame = pd.DataFrame({"row_id": np.arange(len(y)), "x": X[:, 0], "z": X[:, 1]})

    def select_rows(**params):
        return EditedNearestNeighbours(**params).fit(frame, y).sample_indices_.tolist()

    assert select_rows() == select_rows(carry="row_id") != select_rows(keep="row_id") == select_rows(rules=None)
