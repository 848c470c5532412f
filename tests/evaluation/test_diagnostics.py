import numpy as np
import polars as pl
from sklearn.model_selection import KFold

from cmote import compare
from tests.evaluation.tables import make_blobs

FAST_PARAMS = {"methods": [], "classifiers": ["c45"], "n_jobs": 1}


def test_detected_group_column_is_used_unless_in_keep():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(150), 10)
    X = pl.DataFrame(rng.normal(size=(150, 4))[patient] + 0.02 * rng.normal(size=(1500, 4)))
    X = X.with_columns(patient_id=patient, day=np.arange(1500) % 10)
    y = (rng.random(150) < 0.15)[patient]
    comparison = compare(X, y, **FAST_PARAMS)
    assert (comparison.verdict.method, comparison.dataset.ignored_columns) == (None, ["patient_id"])
    message = comparison.dataset.detected_groups.message
    assert message in comparison.notes
    assert "'patient_id'" in message
    assert "150 groups" in message
    assert compare(X, y, **FAST_PARAMS, keep=["patient_id"]).results[0].get_mean_score("roc_auc") > 0.9
    for split_params in ({"cv": KFold(3, shuffle=True)}, {"time": "day"}):
        leaking = compare(X, y, **FAST_PARAMS | {"classifiers": ["boosting"]}, **split_params)
        assert "some groups are in both the training and the test set" in leaking.verdict.reason
        assert message not in leaking.notes


def test_leaking_feature_is_reported():
    X, y = make_blobs()
    comparison = compare(
        pl.DataFrame(X).with_columns(late=np.where(y, 1.5, np.nan)), y, methods=[], classifiers=["logistic"], cv=3
    )
    assert "The column 'late' alone" in comparison.verdict.reason


def test_separable_table_gives_no_warning():
    assert "Warning" not in compare(*make_blobs(shift=2.5), methods=[], classifiers=["logistic"]).verdict.reason
