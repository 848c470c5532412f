import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn import combine, over_sampling
from scipy import sparse

from cmote import CoverSMOTE, RandomOverSampler, RandomUnderSampler, audit
from tests._constraints.planted import add_noise_and_labels, plant_zip_codes


@pytest.fixture
def call_records():
    rng = np.random.default_rng(0)
    y = np.arange(600) % 6 == 0
    day, night = rng.integers(0, 90, (2, 600))
    columns = {"day": day, "night": night, "calls": day + night, "fee": rng.gamma(2, 9, 600).round(2)}
    return pd.DataFrame(columns | {"roams": rng.integers(0, 2, 600) * 1.0}), y


def test_reports_violation_rates_of_third_party_sampler(call_records):
    X, y = call_records
    X_new, y_new = over_sampling.SMOTE(random_state=0).fit_resample(X, y)
    result = audit(X, y, X_new, y_new)
    synthetic = X_new[600:]
    expected = {
        "fee is in steps of 0.01": (synthetic.fee != synthetic.fee.round(2)).mean(),
        "calls = day + night": (synthetic.calls != synthetic.day + synthetic.night).mean(),
        "roams is 0 or 1": (~synthetic.roams.isin([0, 1])).mean(),
    }
    assert result.new_rows == 400
    assert result.broken == pytest.approx(expected)
    assert "violate a constraint" in repr(result)


def test_accepts_removed_and_reordered_rows_in_any_container(call_records):
    X, y = call_records
    X_new, y_new = combine.SMOTETomek(random_state=0).fit_resample(X, y)
    violation_count = (X_new.fee != X_new.fee.round(2)).sum()
    order = np.random.default_rng(0).permutation(len(y_new))
    for X_shuffled in X_new.iloc[order, ::-1], pl.from_pandas(X_new)[order], sparse.csr_array(X_new.to_numpy()[order]):
        result = audit(X, y, X_shuffled, y_new[order])
        assert result.broken["fee is in steps of 0.01"] * result.new_rows == pytest.approx(violation_count)
        assert violation_count <= result.new_rows < violation_count + 5
    assert audit(X, y, *RandomUnderSampler().fit_resample(X, y)).new_rows == 0


@pytest.mark.parametrize("container", [pl.from_pandas, lambda X: sparse.csr_array(X.to_numpy())])
def test_cmote_samplers_violate_no_constraint_and_duplicates_are_counted(call_records, container):
    frame, y = call_records
    X = container(frame)
    interpolated = audit(X, y, *CoverSMOTE(random_state=0).fit_resample(X, y))
    duplicated = audit(X, y, *RandomOverSampler(random_state=0).fit_resample(X, y))
    assert (interpolated.broken, interpolated.impossible, duplicated.broken, duplicated.copies) == ({}, 0, {}, 1)
    assert interpolated.copies < 0.05
    assert duplicated.detectability == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    ("generate_rows", "low", "high"),
    [
        (lambda rng, real: rng.normal(size=(900, 5)), 0.44, 0.56),
        (lambda rng, real: real.repeat(3, axis=0) + rng.normal(0, 0.02, (900, 5)), 0.44, 0.56),
        (lambda rng, real: rng.normal(0, 0.4, (900, 5)), 0.85, 1),
    ],
    ids=["same distribution", "near duplicates", "lower variance"],
)
def test_detectability_is_in_expected_range(generate_rows, low, high):
    rng = np.random.default_rng(0)
    y = np.arange(1000) < 300
    X = rng.normal(size=(1000, 5))
    assert low < audit(X, y, np.vstack([X, generate_rows(rng, X[y])]), np.append(y, [True] * 900)).detectability < high


def test_report_starts_with_plot_and_escapes_text(tmp_path):
    name = "<script>$\\x{$"
    y = np.arange(90) < 30
    X = pd.DataFrame({name: np.arange(90) % 40 * 1.0, "kind": ["<b>$_", "b", None] * 30})
    X_new = pd.concat([X, pd.DataFrame({name: [0.5, 99], "kind": ["new", "b"]})])
    result = audit(X, y, X_new, [*y, True, True])
    result.write_report(tmp_path / "rows.html", title="<i>")
    html = (tmp_path / "rows.html").read_text()
    assert set(result.broken) == {
        f"{name} is integer-valued",
        f"{name} is from 0 to 39",
        "kind is one of its categories",
    }
    assert html.index("<img") < html.index("violate a constraint")
    assert "<script>" not in html
    assert "<i>" not in html
    assert "&lt;script&gt;" in html
    with pytest.raises(FileExistsError):
        result.write_report(tmp_path / "rows.html")


def test_mismatched_input_raises(call_records):
    X, y = call_records
    for X_new, y_new, message in [
        (X.drop(columns="fee"), y, "X has 5 columns, but X_new has 4"),
        (X.rename(columns={"fee": "cost"}), y, "X_new is missing required columns: 'fee'"),
        (X, y[1:], "600 rows, but y_new has 599"),
        (X, np.where(y, "a", "b"), "the class 'a'"),
        (X.astype({"day": str}), y, "'day' is categorical in only one"),
    ]:
        with pytest.raises(ValueError, match=message):
            audit(X, y, X_new, y_new)


def test_report_shows_parents_and_plots_each_violated_pair(tmp_path):
    rng = np.random.default_rng(0)
    X, y = add_noise_and_labels(plant_zip_codes(rng)[0].replace({"A": "<b>$A"}), rng)
    sampler = CoverSMOTE(rules=None, random_state=0)
    X_new, y_new = sampler.fit_resample(X, y)
    result = audit(X, y, X_new, y_new, parents=sampler.parents_)
    assert [(plot.x_axis.name, plot.y_axis.name) for plot in result.pair_plots] == [("zip", "state")]
    synthetic, *parents = result.examples.groups[0]
    assert synthetic.violations == ["zip determines state"]
    index = np.isclose(X_new["noise_0"][len(X) :], float(synthetic.cells[2]), rtol=1e-10, atol=0).argmax()
    assert [row.label for row in parents] == [f"row {parent}" for parent in sampler.parents_[index]]
    assert [row.cells[0] for row in parents] == [str(X["zip"][parent]) for parent in sampler.parents_[index]]
    result.write_report(tmp_path / "audit.html")
    page = (tmp_path / "audit.html").read_text()
    assert page.count('alt="Scatter plot of state against zip"') == 1
    assert "<b>$A" not in page
    assert not audit(X, y, X_new, y_new).examples.has_parents
    with pytest.raises(ValueError, match="parents must hold two row indices"):
        audit(X, y, X_new, y_new, parents=sampler.parents_[:5])
