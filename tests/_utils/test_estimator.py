"""A built-in or custom sampler implements scikit-learn's estimator interface."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest
from imblearn.pipeline import make_pipeline
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import cmote
from tests.data import make_blobs, make_mixed_frame
from tests.methods import SafeSMOTE


def test_custom_sampler_supports_clone_pickle_and_repr():
    X, y = make_mixed_frame()
    sampler = SafeSMOTE(k_neighbors=3, random_state=0)
    expected, _ = sampler.fit_resample(X, y)
    for copy in clone(sampler), pickle.loads(pickle.dumps(sampler)):
        assert copy.fit_resample(X, y)[0].equals(expected)
        assert repr(copy) == "SafeSMOTE(k_neighbors=3, random_state=0)"


def test_custom_sampler_works_in_grid_search_and_compare():
    X, y = make_blobs()
    pipeline = make_pipeline(SafeSMOTE(random_state=0), LogisticRegression())
    search = GridSearchCV(pipeline, {"safesmote__k_neighbors": [2, 4]}, cv=2, error_score="raise").fit(X, y)
    assert search.best_estimator_[0].k_neighbors in (2, 4)
    frame = cmote.compare(X, y, methods=[SafeSMOTE()], classifiers=["logistic"], repeats=1).to_frame()
    assert ("SafeSMOTE", "ok") in frame["method", "status"].rows()


def test_set_params_reaches_nested_estimator():
    sampler = cmote.SMOTETomek().set_params(smote__k_neighbors=2, smote=cmote.SMOTE())
    assert clone(sampler).get_params()["smote__k_neighbors"] == 2
    with pytest.raises(ValueError, match="unknown_param"):
        sampler.set_params(unknown_param=2)


def test_nested_sampler_params_merge_with_outer_params():
    X, y = make_blobs()
    X[:, 1] = np.round(X[:, 1]) ** 3
    sampler = cmote.SMOTETomek(smote=cmote.SMOTE(categorical_features=[1], carry=[2]), carry=[3], random_state=0)
    X_new, _ = sampler.fit_resample(X, y)
    assert set(X_new[:, 1]) <= set(X[:, 1])
    np.testing.assert_array_equal(X_new[:, 2:], X[sampler.sample_indices_, 2:])
    np.testing.assert_array_equal(sampler.fit_resample(X, y)[0], X_new)


@pytest.mark.parametrize(("outer", "inner"), [([0], "all"), ("all", [0])])
def test_categorical_features_all_takes_precedence(outer, inner):
    X, y = make_blobs()
    sampler = cmote.SMOTETomek(smote=cmote.SMOTE(categorical_features=inner), categorical_features=outer)
    assert set(sampler.fit_resample(X, y)[0].ravel()) <= set(X.ravel())


def test_fallback_warning_names_class():
    X, _ = make_blobs((47, 3))
    with pytest.warns(cmote.CmoteWarning, match="SMOTE: Class 'fraud'.*reduced from 5 to 2"):
        cmote.SMOTE().fit_resample(X, ["fraud"] * 3 + ["fine"] * 47)


def test_public_names_have_source():
    assert all(inspect.getsource(getattr(cmote, name)) for name in cmote.__all__)


def test_resampling_does_not_import_sklearn():
    script = "import sys, cmote; cmote.CMOTE().fit([[0], [1], [2]], [0, 0, 1]); sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-W", "ignore", "-c", script]).returncode == 0
