from types import SimpleNamespace

import numpy as np
import pytest

from cmote._reporting.model_report import render_model_report
from cmote._reporting.model_summary import ModelSummary

SCORE_NAMES = ["flagged", "precision", "recall", "f1", "average_precision", "roc_auc", "brier", "base_rate"]
SUMMARY = ModelSummary(
    target="label",
    minority_labels=["fraud"],
    row_count=1000,
    goal="f1",
    threshold=0.25,
    validation=None,
    warnings=[],
    scores=dict.fromkeys(SCORE_NAMES, (0.5, 0.4, 0.6)),
    curves=SimpleNamespace(
        hits=np.array([5, 9, 10]),
        called=np.array([5, 20, 100]),
        predicted=np.array([0.1, 0.6]),
        observed=np.array([0.05, 0.7]),
        thresholds=None,
    ),
    feature_importances={"<b>amount</b>": 0.75, "visits": 0.25, "unused": 0.0},
    notes=["First note.", "Second note."],
)


def test_report_shows_scores_plots_and_escaped_feature_names():
    html = render_model_report(SUMMARY, "payments.csv", "cmote predict model.cmote")
    for text in [SUMMARY.format_headline(), "0.400 to 0.600", "The top 2 of 3 features", "&lt;b&gt;amount", "75%"]:
        assert text in html
    assert html.count("data:image/png") == 2
    assert "unused" not in html
    assert 'class="warning"' not in html


def test_unreliable_model_shows_its_warning():
    html = render_model_report(
        SUMMARY._replace(warnings=["No signal."], minority_labels=["a", "b"]), "title", "command"
    )
    assert '<section class="warning"><p>No signal.</p>' in html
    assert "<li>Second note.</li>" in html
    assert "pooled minority classes" in html


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["fraud"], "50% of those are fraud; it finds 50% of the fraud rows."),
        (["yes"], "50% of those have label = yes; it finds 50% of the rows that do."),
        (["late", "lost"], "get the right class; it finds 50% of the rows that are late or lost."),
        (["1", "2", "3", "4"], "of the rows that are in the 4 minority classes."),
    ],
)
def test_headline_describes_minority_classes(labels, expected):
    assert SUMMARY._replace(minority_labels=labels).format_headline().endswith(expected)
