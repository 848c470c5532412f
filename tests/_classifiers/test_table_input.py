"""Input handling that the distance-based classifiers share."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from cmote import CostSensitiveSVC, CoveringClassifier
from tests.data import make_blobs, make_mixed_frame


@pytest.mark.parametrize(
    "model",
    [CoveringClassifier(random_state=0), CostSensitiveSVC(random_state=0)],
    ids=lambda model: type(model).__name__,
)
def test_classifier_accepts_mixed_frames_and_can_be_pickled(model):
    X, y = make_mixed_frame()
    y_pred = model.fit(X, y).predict(X)
    assert (y_pred == y).mean() > 0.75
    model = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(model.predict(pl.from_pandas(X)[::-1]), y_pred[::-1])
    np.testing.assert_array_equal(model.predict(X.assign(when=X["when"].dt.as_unit("ns"))), y_pred)
    assert set(model.predict(X.assign(color="unseen", float=None, size=np.nan))) <= {"common", "rare"}
    with pytest.raises(ValueError, match="'float' was numeric in fit"):
        model.predict(X.assign(float="text"))
    with pytest.raises(ValueError, match="'float' contains infinity"):
        model.predict(X.assign(float=np.inf))


def test_prediction_does_not_depend_on_other_rows_in_batch():
    X = pd.DataFrame({"mixed": pd.Series([1, "x", "w"] * 20, dtype=object)})
    model = CoveringClassifier(random_state=0).fit(X, [0, 1, 2] * 20)
    assert model.predict(X[:3]).tolist() == [0, 1, 2]
    assert model.predict(X[1:3]).tolist() == [1, 2]


def test_invalid_parameter_raises():
    with pytest.raises(ValueError, match="scale must be True or False"):
        CoveringClassifier(scale="no").fit(*make_blobs())
