import imblearn.over_sampling
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from xgboost import XGBClassifier

import cmote
from cmote import compare
from cmote.evaluation.classifiers import TableClassifier
from tests.evaluation.tables import make_blobs, make_mixed_table


@pytest.mark.parametrize(
    "method", ["none", "weights", "threshold", "smote", cmote.SMOTE(), imblearn.over_sampling.SMOTE()], ids=str
)
@pytest.mark.parametrize("classifier", ["logistic", LogisticRegression()], ids=str)
def test_generated_code_reproduces_cross_validated_recall(method, classifier):
    X, y = make_mixed_table(1500, 120, shift=1.5)
    X = X.rename({"row": "it's\n\"); raise SystemExit #"})
    comparison = compare(X, y, methods=[method], classifiers=[classifier], metric="recall", repeats=1, n_jobs=1)
    result = comparison.results[-1]
    assert comparison.verdict.method == result.method
    namespace = {"X": X, "y": y}
    exec(comparison.verdict.code, namespace)
    recall = np.mean(namespace["model"].predict(X)[:120] == "fraud")
    assert recall == pytest.approx(result.get_mean_score("recall"), abs=0.12)


@pytest.mark.parametrize(
    ("classifier", "is_serializable"),
    [
        (LogisticRegression(alpha=np.float64(0.01), class_weight={"fraud": 3}), True),
        (XGBClassifier(n_estimators=3, max_bin=16), True),
        (make_pipeline(make_column_transformer((FunctionTransformer(np.exp), ["x0"])), LogisticRegression()), True),
        (make_pipeline(FunctionTransformer(lambda X: X**3), LogisticRegression()), False),
        (
            make_pipeline(
                StandardScaler().set_output(transform="pandas"),
                make_column_transformer(("passthrough", make_column_selector("x1"))),
                LogisticRegression(),
            ),
            False,
        ),
    ],
)
def test_generated_code_reconstructs_user_classifier(classifier, is_serializable):
    X, y = make_blobs()
    X = pd.DataFrame(X).add_prefix("x")
    y = np.where(y, "fraud", "fine")
    code = compare(X, y, methods=[], classifiers=[classifier], n_jobs=1).verdict.code
    namespace = {"X": X, "y": y}
    exec(code, namespace)
    expected = TableClassifier(classifier, encode=False).fit(X, y)
    assert namespace["model"].predict_proba(X) == pytest.approx(expected.predict_proba(X))
    assert set(namespace["model"].predict(X)) <= {"fraud", "fine"}
    assert ("given(" not in code) == is_serializable


def test_rare_event_code_passes_goal_groups_and_weights():
    X, y = make_mixed_table(600, 90)
    X = X.with_columns(cmote_weight=np.where(y == "fine", 4.0, 1.0))
    comparison = compare(X, y, methods=[], classifiers="rare-event", goal="recall>=0.8", group="shop", cv=2, n_jobs=1)
    assert (comparison.verdict.classifier, comparison.verdict.resample) == ("rare-event", False)
    namespace = {"X": X, "y": y}
    exec(comparison.verdict.code, namespace)
    expected = cmote.RareEventClassifier(goal="recall>=0.8", random_state=0).fit(X, y, groups="shop")
    assert np.array_equal(namespace["model"].predict_proba(X), expected.predict_proba(X))
    assert comparison.results[0].get_mean_score("brier") == pytest.approx(expected.scores_["brier"].value, rel=0.3)


def test_code_generated_by_release_0_2_still_runs():
    code = """
from cmote import SMOTE
from cmote.evaluation.classifiers import TableClassifier
from cmote.evaluation.encoding import TableEncoder
from cmote.evaluation.spelling import given
from cmote.fitting import weights_after
from numpy import asarray
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

weights = X['cmote_weight']
encoder = TableEncoder('standard', ignore=['row', 'ticket', 'cmote_weight'], categorical=['visits'])
sampler = SMOTE(random_state=0)
X_new, y_new = sampler.fit_resample(encoder.fit_transform(X, y), y)  # training rows only
model = TableClassifier(LogisticRegression(), encode=False, class_weight='balanced', boosts=[1.0, 1.5]).fit(
    X_new, y_new, weights_after(sampler, asarray(weights, float))
)
model = make_pipeline(encoder, model)
"""
    X, y = make_mixed_table()
    namespace = {"X": X.with_columns(cmote_weight=1.0), "y": y}
    exec(code, namespace)
    assert (namespace["model"].predict(X) == y.to_numpy()).mean() > 0.8
    with pytest.raises(LookupError, match="only in the process that ran compare"):
        namespace["given"]("function 0")
