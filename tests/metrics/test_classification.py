import imblearn.metrics
import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score

from cmote import metrics

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")


def make_labels(classes):
    """Return random `y_true` and a `y_pred` that is correct more often than chance."""
    rng = np.random.default_rng(0)
    y_true = rng.choice(classes, 60)
    return y_true, np.where(rng.random(60) < 0.6, y_true, rng.choice(classes, 60))


CASES = [
    (make_labels([0, 1]), {"average": "binary"}),
    (make_labels(["no", "yes"]), {"average": "binary", "pos_label": "no"}),
    (([0, 0], [0, 0]), {"average": "binary"}),
    (([0, 0, 1], [0, 2, 1]), {"average": "macro"}),
    *((make_labels([3, 5, 9]), {"average": average}) for average in (None, "micro", "macro", "weighted")),
    *((make_labels([3, 5, 9]), {"average": average, "labels": [9, 4, 3]}) for average in (None, "micro", "macro")),
]


@pytest.mark.parametrize(
    "name", ["sensitivity_specificity_support", "sensitivity_score", "specificity_score", "geometric_mean_score"]
)
def test_scores_match_imblearn(name):
    for labels, options in CASES:
        actual = getattr(metrics, name)(*labels, **options)
        expected = getattr(imblearn.metrics, name)(*labels, **options)
        np.testing.assert_allclose(np.array(actual, float), np.array(expected, float))


@pytest.mark.parametrize(
    "compute_score",
    [
        lambda module: module.geometric_mean_score(*make_labels([3, 5, 9])),
        lambda module: module.geometric_mean_score(*make_labels([3, 5, 9]), labels=[3, 4], correction=0.01),
        lambda module: module.macro_averaged_mean_absolute_error(*make_labels([1, 2, 5]), sample_weight=np.arange(60)),
        lambda module: module.make_index_balanced_accuracy()(module.geometric_mean_score)(*make_labels([3, 5, 9])),
        lambda module: module.make_index_balanced_accuracy(alpha=0.5, squared=False)(f1_score)(*make_labels([0, 1])),
        lambda module: module.make_index_balanced_accuracy()(accuracy_score)(*make_labels([0, 1])),
    ],
)
def test_derived_scores_match_imblearn(compute_score):
    assert compute_score(metrics) == pytest.approx(compute_score(imblearn.metrics))


@pytest.mark.parametrize("options", [{}, {"digits": 4, "labels": [9, 3], "target_names": ["a rather long name", "b"]}])
def test_report_matches_imblearn(options):
    labels = make_labels([3, 5, 9])
    build_report = metrics.classification_report_imbalanced
    build_reference_report = imblearn.metrics.classification_report_imbalanced
    assert build_report(*labels, **options) == build_reference_report(*labels, **options)
    actual = build_report(*labels, output_dict=True, **options)
    expected = build_reference_report(*labels, output_dict=True, **options)
    assert actual == {key: pytest.approx(value) for key, value in expected.items()}


def test_integer_weights_are_equivalent_to_repeated_rows():
    y_true, y_pred = make_labels([0, 1, 2])
    weights = 1 + np.arange(60) % 4
    np.testing.assert_allclose(
        metrics.sensitivity_specificity_support(y_true, y_pred, sample_weight=weights),
        metrics.sensitivity_specificity_support(y_true.repeat(weights), y_pred.repeat(weights)),
    )


def test_invalid_input_raises():
    with pytest.raises(ValueError, match="multiclass"):
        metrics.sensitivity_score(*make_labels([0, 1, 2]))
    with pytest.raises(ValueError, match="pos_label=1"):
        metrics.sensitivity_score(*make_labels(["a", "b"]))
    with pytest.raises(AttributeError, match="roc_auc_score"):
        metrics.make_index_balanced_accuracy()(roc_auc_score)([0, 1], [0.2, 0.7])
