import numpy as np
import pytest

from cmote._reporting.audit_report import ColumnDistribution, render_audit_report
from cmote.evaluation._audit import AuditResult

FREQUENCIES = np.array([[0.5, 0.5], [0.25, 0.5]])
CATEGORIES = ColumnDistribution("town", ["a", "b"], FREQUENCIES, violation_rate=0.25)
HISTOGRAM = ColumnDistribution("amount", ["0", "1", "2"], FREQUENCIES, violation_rate=0.0, is_histogram=True)


def test_total_variation_distance_includes_remainder():
    assert CATEGORIES.remainders.tolist() == [0, 0.25]
    assert CATEGORIES.total_variation_distance == pytest.approx(0.25)


def test_report_lists_violated_and_satisfied_constraints():
    columns = [CATEGORIES, *[HISTOGRAM] * 6]
    result = AuditResult(20_000, ["a < b", "c = d"], {"a < b": 0.0001}, 0.0001, 0.125, 0.61, columns)
    html = render_audit_report(result, "payments.csv")
    for text in ["<th>a &lt; b</th><td>&lt;0.1%</td>", "<li>c = d</li>", "20,000", "12.5%", "0.61", "Other columns"]:
        assert text in html
    assert html.count("data:image/png") == 2


def test_report_without_violations_or_detectability():
    html = render_audit_report(AuditResult(3, impossible=0.0, copies=0.0, columns=[HISTOGRAM]), "")
    assert "<b>None</b> of the 3 synthetic rows" in html
    assert "too few distinct rows" in html


def test_report_without_synthetic_rows():
    assert "There are no synthetic rows." in render_audit_report(AuditResult(0), "")
