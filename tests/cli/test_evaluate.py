import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from cmote import RareEventClassifier, load_model, read_table
from tests.payments import make_payments


@pytest.fixture
def labeled_table(run_command):
    """Write m.cmote and new.csv, whose target is the first column, and return the rows of new.csv."""
    table = make_payments(900).select("label", pl.exclude("label"))
    table[:500].write_csv("train.csv")
    table[500:].write_csv("new.csv")
    assert run_command("fit", "train.csv", "-t", "label", "-o", "m.cmote")[0] == 0
    return table[500:]


def test_command_matches_library(run_command, labeled_table):
    exit_code, stdout, _ = run_command("evaluate", "m.cmote", "new.csv", "--json", "--report", "r.html")
    expected = json.loads(load_model("m.cmote").evaluate(*read_table("new.csv", "label")).to_json())
    assert (exit_code, json.loads(stdout) | {"notes": []}) == (0, expected)
    assert Path("r.html").read_text(encoding="utf-8").count("data:image/png") == 4

    run_command("predict", "m.cmote", "new.csv", "-o", "scored.csv")
    assert json.loads(run_command("evaluate", "m.cmote", "scored.csv", "--json")[1])["scores"] == expected["scores"]
    assert "for the goal top=5%" in run_command("evaluate", "m.cmote", "new.csv", "--goal", "top=5%")[1]

    program = """
import sys
from typer.testing import CliRunner
from cmote.cli.app import app
result = CliRunner().invoke(app, "evaluate m.cmote new.csv")
print(result.exit_code, {"sklearn", "lightgbm", "matplotlib"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "0 set()"


def test_model_without_column_names_reads_the_last_column_as_labels(run_command):
    table = make_payments().select("amount", "label")
    model = RareEventClassifier(random_state=0).fit(table.select("amount").to_numpy(), table["label"].to_list())
    model.save("m.cmote")
    table.write_csv("new.csv")
    assert json.loads(run_command("evaluate", "m.cmote", "new.csv", "--json")[1])["rows"] == table.height


def test_invalid_input_writes_nothing(run_command, labeled_table):
    for table, message in [
        (labeled_table.drop("label"), "'label'"),
        (labeled_table.drop("amount"), "'amount'"),
        (labeled_table.with_columns(pl.col("label").replace("fraud", "chargeback")), "'chargeback' is not one of"),
        (labeled_table.filter(label="ok"), "both positive rows"),
    ]:
        table.write_csv("invalid.csv")
        exit_code, stdout, stderr = run_command("evaluate", "m.cmote", "invalid.csv", "--report", "r.html")
        assert (exit_code, stdout, message in stderr, Path("r.html").exists()) == (1, "", True, False), stderr
