import numpy as np
import polars as pl
import pytest

from cmote import RareEventClassifier
from cmote._io.read import open_table_file
from cmote._tables.source import ignore_progress
from cmote.cli.jobs import fit
from tests.payments import make_payments

PARAMS = {"goal": "f1", "random_state": 0, "n_jobs": 1, "carry": [], "keep": [], "categorical_features": []}


@pytest.fixture
def fit_with_low_memory(monkeypatch, tmp_path):
    """A function that runs `fit_file` with 1 MiB free, and also returns the arguments that the model's fit received."""
    fit_arguments = {}
    original_fit = RareEventClassifier.fit

    def record_and_fit(self, X, y, **options):
        fit_arguments.update(options, X=X, y=y)
        return original_fit(self, X, y, **options)

    def fit_table(table, group=None, time=None):
        table.write_parquet(tmp_path / "in.parquet")
        with open_table_file(tmp_path / "in.parquet", "label") as file:
            file.is_large = True
            return *fit.fit_file(file, PARAMS, group, time, ignore_progress), fit_arguments

    monkeypatch.setattr(fit, "get_free_memory", lambda: 1 << 20)
    monkeypatch.setattr(RareEventClassifier, "fit", record_and_fit)
    return fit_table


def test_table_larger_than_memory_is_undersampled_with_weights(fit_with_low_memory):
    table = make_payments(20_000, 0.01).with_columns(shop=pl.col("day").dt.week())
    model, summary, fit_arguments = fit_with_low_memory(table, "shop", "day")
    X = fit_arguments["X"]
    minority_count = (table["label"] == "fraud").sum()
    assert (fit_arguments["y"] == "fraud").sum() == minority_count
    assert 6 * minority_count <= X.height < 2500
    assert X.drop("cmote_weight").equals(table.drop("label")[X["serial"] - 5000])
    assert fit_arguments["groups"] == "shop"
    assert fit_arguments["time"] == "day"
    assert list(model.feature_kinds_) == ["amount", "zip", "day", "abroad"]
    assert summary.row_count == 20_000
    assert "of its 20,000 rows" in " ".join(summary.notes)
    assert summary.scores["base_rate"].value == pytest.approx(0.01, rel=0.25)
    assert model.predict_proba(table)[:, 0].mean() == pytest.approx(minority_count / 20_000, rel=0.3)


def test_groups_are_detected_after_undersampling(fit_with_low_memory):
    rng = np.random.default_rng(0)
    person = rng.permutation(np.arange(15_000).repeat(4))
    columns = {"person": person, "height": rng.normal(size=15_000)[person], "pulse": rng.normal(size=60_000)}
    model, summary, _ = fit_with_low_memory(pl.DataFrame(columns | {"label": (rng.random(15_000) < 0.004)[person]}))
    assert list(model.feature_kinds_) == ["height", "pulse"]
    assert not model.found_signal_
    assert "'person' seems to identify" in " ".join(summary.notes)
