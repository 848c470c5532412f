import csv

import polars as pl
import pytest
from typer.testing import CliRunner

from cmote._paper import experiment
from cmote.cli.app import app
from tests.evaluation.tables import make_blobs


@pytest.fixture
def run_paper(tmp_path, monkeypatch):
    monkeypatch.setattr(experiment, "FOLD_COUNT", 3)
    (tmp_path / "sets").mkdir()
    for seed, name in enumerate(["=first", "<b>second"]):
        X, y = make_blobs(80, 12, seed=seed)
        y[:20] += 2 * seed * (1 - y[:20])
        pl.DataFrame(X).with_columns(label=y).write_csv(tmp_path / "sets" / f"{name}.csv")
    arguments = [
        "paper",
        "-o",
        str(tmp_path / "out"),
        "--data",
        str(tmp_path / "sets"),
        "--repeats",
        "1",
        "--jobs",
        "1",
    ]
    return lambda *options: CliRunner().invoke(app, [*arguments, *options])


def test_paper_writes_tables_and_figures_without_overwriting(run_paper, tmp_path):
    result = run_paper()
    assert result.exit_code == 0, result.output
    output_directory = tmp_path / "out"
    expected = {"index.html", *(f"table{n}.csv" for n in range(2, 8)), *(f"figure{n}.png" for n in range(1, 6))}
    assert expected <= {path.name for path in output_directory.iterdir()}
    assert (output_directory / "findings.md").read_text() in result.stdout

    header, *rows = csv.reader((output_directory / "table6.csv").read_text().splitlines())
    assert [row[0] for row in rows] == ["<b>second (1 vs rest)", "'=first", "Mean"]
    first, second, mean = (float(row[header.index("CMOTE1")]) for row in rows)
    assert mean == pytest.approx((first + second) / 2, abs=1e-3)
    page = (output_directory / "index.html").read_text()
    assert "Leaking" in page
    assert "<b>" not in page

    assert run_paper("--seed", "1").exit_code == 1
    assert (output_directory / "index.html").read_text() == page


def test_invalid_dataset_is_named_in_error(run_paper, tmp_path):
    (tmp_path / "sets" / "tiny.csv").write_text("x,y\n1.5,a\n2.5,a\n3.5,a\n4.5,b\n")
    result = run_paper()
    assert result.exit_code == 1
    assert "tiny.csv" in result.output + str(result.exception)
