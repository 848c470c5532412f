import pytest
from imblearn.over_sampling import SMOTE
from sklearn.linear_model import LogisticRegression

from cmote import compare
from tests.evaluation.tables import make_blobs

NAME_WITH_MARKUP = "<b>mine</b> $x^$"


def test_plot_shows_every_interval_and_html_escapes_names():
    comparison = compare(*make_blobs(), methods=["weights"], classifiers={NAME_WITH_MARKUP: LogisticRegression()}, cv=3)
    axes = comparison.plot().axes[0]
    plotted_intervals = {tuple(line.get_xdata()) for line in axes.lines}
    assert {result.get_interval("f1") for result in comparison.results} <= plotted_intervals
    html = comparison._repr_html_()
    assert "<b>" not in html
    assert html.index("&lt;b&gt;mine") < html.index("<img")
    assert str(comparison).startswith(comparison.verdict.headline)


@pytest.mark.parametrize(
    ("shift", "goal", "expected_texts"),
    [
        (1.5, "recall>=0.8", ["Python code", "The recommended candidate is blue", "or miss the goal"]),
        (0, None, ["no model is shown to beat chance"]),
    ],
    ids=["recommendation", "no recommendation"],
)
def test_report_renders_every_section(tmp_path, shift, goal, expected_texts):
    methods = {"weights": "weights", "failing": SMOTE(k_neighbors=500)}
    X, y = make_blobs(shift=shift)
    comparison = compare(X, y, methods=methods, classifiers=["logistic"], goal=goal, cv=3, n_jobs=1)
    comparison.write_report(tmp_path / "report.html", title="blobs")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    for text in [*expected_texts, "Model comparison for blobs", "logistic + failing failed: ValueError", 'title="p ']:
        assert text in html
    assert html.count("data:image/png") == 5
    assert "logistic + failing failed" in comparison._repr_html_()
