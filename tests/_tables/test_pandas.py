"""pandas input keeps its column labels and dtypes."""

import pandas as pd

from cmote import CMOTE, SMOTE
from tests._tables.helpers import resample
from tests.data import make_mixed_frame


def test_results_share_a_unique_index_and_keep_unusual_column_labels():
    frame, labels = make_mixed_frame()
    frame.index = labels.index = ["same"] * len(frame)
    frame.columns = pd.Index([0, "a", "a", None, 2.5, ("x", 1), "b", "c", "d", "e"], name="unusual")
    resampled, resampled_labels = SMOTE().fit_resample(frame, labels)
    assert resampled.index.is_unique
    assert resampled.index.equals(resampled_labels.index)
    pd.testing.assert_index_equal(resampled.columns, frame.columns)
    assert resampled_labels.name == "label"


def test_mixed_sparse_and_dense_columns_give_the_dense_result():
    frame, labels = make_mixed_frame()
    frame["mostly_zero"] = frame["float"].clip(lower=0.5) - 0.5
    dense = pd.get_dummies(frame, columns=["color"])
    dtypes = {
        "mostly_zero": pd.SparseDtype(float, 0),
        "with_missing": pd.SparseDtype(float),
        "color_red": pd.SparseDtype(bool),
    }
    actual, _, _ = resample(dense.astype(dtypes), labels, CMOTE)
    expected, _, _ = resample(dense, labels, CMOTE)
    pd.testing.assert_frame_equal(actual, expected.astype(dtypes), check_exact=True)
