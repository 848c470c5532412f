import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from cmote import FunctionSampler, make_pipeline
from tests.data import make_blobs, make_mixed_frame


def take_first_rows(X, y, row_count):
    return X[:row_count], y[:row_count]


def test_restores_pandas_container_and_dtypes():
    X, y = make_mixed_frame()
    X_resampled, y_resampled = FunctionSampler(func=take_first_rows, kw_args={"row_count": 9}).fit_resample(X, y)
    pd.testing.assert_frame_equal(X_resampled, X[:9])
    pd.testing.assert_series_equal(y_resampled, y[:9])


def test_does_not_truncate_computed_values_to_input_dtype():
    halved, _ = FunctionSampler(func=lambda X, y: (X / 2, y)).fit_resample(pd.DataFrame({"a": [1, 2]}), [0, 1])
    assert halved["a"].tolist() == [0.5, 1]


def test_accepts_any_input_without_validation():
    sampler = FunctionSampler(func=take_first_rows, kw_args={"row_count": 1}, validate=False)
    assert sampler.fit_resample(["some", "text"], [0.5, 1.5]) == (["some"], [0.5])


def test_pipeline_resamples_weights_only_if_func_returns_indices():
    X, y = make_blobs()
    weights = np.linspace(1, 2, len(y))

    def fit_pipeline(func):
        model = make_pipeline(FunctionSampler(func=func), LogisticRegression())
        return model.fit(X, y, logisticregression__sample_weight=weights)

    expected = LogisticRegression().fit(X[::2], y[::2], weights[::2])
    actual = fit_pipeline(lambda X, y: (X[::2], y[::2], range(0, len(y), 2)))[-1]
    np.testing.assert_array_equal(actual.coef_, expected.coef_)
    with pytest.raises(ValueError, match="third value"):
        fit_pipeline(lambda X, y: (X[::2], y[::2]))
    with pytest.raises(TypeError, match="func must return X and y"):
        fit_pipeline(lambda X, y: X)
