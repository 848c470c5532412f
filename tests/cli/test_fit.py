import re
import shlex
import subprocess
import sys
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from cmote import RareEventClassifier, load_model, read_table
from cmote.evaluation._results import RARE_EVENT
from tests.payments import make_payments

MARKUP = "<script>alert(1)</script> $x^$ [bold]"


def test_fit_matches_library_and_prints_scores(run_command):
    make_payments().write_csv("in.csv")
    exit_code, stdout, _ = run_command("fit", "in.csv", "-o", "m.cmote", "--goal", "recall>=0.9", "--seed", 3)
    X, y = read_table("in.csv")
    model = RareEventClassifier(goal="recall>=0.9", random_state=3).fit(X, y)
    assert exit_code == 0
    assert np.array_equal(load_model("m.cmote").predict_proba(X), model.predict_proba(X))
    flagged, precision, recall = (model.scores_[name] for name in ("flagged", "precision", "recall"))
    printed = re.search(
        r"flags (.*)% of rows; (.*)% of those are fraud; it finds (.*)% of the fraud rows", stdout
    ).groups()
    assert list(map(float, printed)) == pytest.approx(
        [100 * score.value for score in (flagged, precision, recall)], abs=0.5
    )
    assert f"{precision.low:.0%} to " in stdout
    assert "'serial'. To use a column as a feature, add it to keep (--keep" in stdout
    assert "preserve the digits of 01067" in stdout


def test_report_escapes_user_text(run_command):
    make_payments().rename({"amount": MARKUP}).with_columns(pl.col("label").replace({"fraud": f"a{MARKUP}"})).write_csv(
        "in.csv"
    )
    exit_code, stdout, _ = run_command("fit", "in.csv", "-o", "it's $(m)", "--report", "r.html")
    page = Path("r.html").read_text(encoding="utf-8")
    assert (exit_code, page.count("data:image/png"), "<script" in page) == (0, 2, False)
    assert f'<th scope="row">{MARKUP}</th>' in unescape(page)
    assert stdout.splitlines()[0] in unescape(page)
    assert shlex.split(stdout.rpartition("rows: ")[2])[:3] == ["cmote", "predict", "it's $(m)"]


def test_model_options_reach_the_model_also_through_the_command_from_compare(run_command):
    table = make_payments().select(
        "amount", note=pl.format("id {}", "serial"), label=pl.col("label").replace_strict({"ok": "yes", "fraud": "no"})
    )
    table.write_csv("my table.csv")
    options = "--text=NOTE", "--positive=yes", "--allow-resampled", "--goal=recall>=0.9"
    stdout = run_command("compare", "my table.csv", *options, "--classifier", RARE_EVENT, "--folds=2", "-j1")[1]
    command = re.search("^cmote (fit .*)", stdout, re.MULTILINE)[1]
    assert command.startswith('fit "my table.csv" --target=label "--goal=recall>=0.9" --text=note')
    assert run_command(*shlex.split(command))[0] == 0
    model = load_model("my table.cmote")
    assert (model.text_features, model.allow_resampled) == (["note"], True)
    assert model.scores_["base_rate"].value > 0.8
    assert "must be one of the classes" in run_command("fit", "my table.csv", "-o", "m.cmote", "--positive=maybe")[2]


def test_output_of_resample_is_refused_unless_allowed(run_command):
    make_payments().write_csv("in.csv")
    run_command("resample", "in.csv", "-o", "balanced.csv")
    exit_code, _, stderr = run_command("fit", "balanced.csv", "-o", "m.cmote")
    assert (exit_code, "--allow-resampled" in stderr) == (1, True)
    exit_code, stdout, _ = run_command("fit", "balanced.csv", "-o", "m.cmote", "--allow-resampled")
    assert (exit_code, "already resampled" in stdout) == (0, True)


def test_no_output_has_control_characters(run_command):
    table = make_payments().rename({"amount": "a\x1b[31m", "serial": "s\x9b", "label": "label\x1b[0m"})
    table.write_parquet("in.parquet")
    outputs = []
    for arguments in (
        ["compare", "in.parquet", "--classifier", RARE_EVENT, "--folds=2"],
        ["fit", "in.parquet", "-o", "m.cmote"],
        ["evaluate", "m.cmote", "in.parquet"],
    ):
        exit_code, stdout, stderr = run_command(*arguments, "--report=r.html", "--force")
        assert exit_code == 0, stderr
        outputs += [stdout, stderr, Path("r.html").read_text(encoding="utf-8")]
    assert not re.search("[\x1b\x9b]", "".join(outputs))


def test_no_signal_warning_is_printed_first(run_command):
    pl.DataFrame({"x": np.random.default_rng(0).random(300), "late": [1, 0, 0, 0, 0] * 60}).write_csv("in.csv")
    stdout = run_command("fit", "in.csv", "-o", "m.cmote")[1]
    assert stdout.startswith("The model found no signal")
    assert "20% have late = 1" in stdout
    assert "found no signal" in run_command("predict", "m.cmote", "in.csv", "-o", "out.csv")[1]


def test_metadata_columns_are_not_features(run_command):
    table = make_payments().with_columns(
        cmote_weight=pl.when(pl.col("label") == "ok").then(10.0).otherwise(1.0),
        cmote_probability_fraud=(pl.col("label") == "fraud") * 0.9,
        shop=pl.col("serial") % 40,
        at=pl.col("amount") * 2,
    )
    table.to_pandas().set_index("at").to_parquet("in.parquet")
    exit_code, stdout, _ = run_command(
        "fit", "in.parquet", "-o", "m.cmote", "-t", "Label", "--group=SHOP", "--carry=abroad"
    )
    assert (exit_code, list(load_model("m.cmote").feature_kinds_)) == (0, ["amount", "zip", "day"])
    weighted_rate = np.average(table["label"] == "fraud", weights=table["cmote_weight"])
    assert f"{weighted_rate:.1%} are fraud" in stdout


def test_fit_command_from_compare_runs(run_command):
    make_payments().write_csv("in.csv", separator=";", decimal_comma=True)
    read_options = "--decimal=,", "--day-first", "--categorical=zip", "--carry=abroad", "--keep=serial", "--time=day"
    stdout = run_command(
        "compare", "in.csv", *read_options, "--goal=f2", "--classifier", RARE_EVENT, "--folds=2", "-j1"
    )[1]
    assert run_command(*shlex.split(re.search("^cmote (fit .*)", stdout, re.MULTILINE)[1]))[0] == 0
    model = load_model("in.cmote")
    assert "Not used as features: 'abroad'." in model.notes_
    assert (model.goal, list(model.feature_kinds_)) == ("f2", ["serial", "amount", "zip", "day"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.csv -o old.cmote", "already exists"),
        ("in.csv -o in.csv -f", "Use .cmote"),
        ("in.csv -o -", "Use .cmote"),
        ("in.csv -o m.cmote --report nowhere/r.html", "does not exist"),
        ("in.csv -o m.cmote --report r.pdf", "must end in .html"),
        ("in.csv -o m.cmote --goal best", "got 'best'"),
        ("in.csv -o m.cmote --group label", "is the target"),
        ("in.csv -o m.cmote --time zip --report r.html", "numeric or datetime"),
        ("resampled.csv -o m.cmote", "already resampled"),
    ],
)
def test_invalid_arguments_write_nothing(run_command, arguments, message):
    make_payments().write_csv("in.csv")
    make_payments().with_columns(cmote_new=False).write_csv("resampled.csv")
    Path("old.cmote").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    exit_code, _, stderr = run_command("fit", *arguments.split())
    assert (exit_code, message in stderr) == (1, True), stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_invalid_arguments_import_no_slow_library(tmp_path):
    program = """
import sys
from typer.testing import CliRunner
from cmote.cli.app import app
for line in "fit --help", "fit in.csv -o m.cmote --goal best", "fit in.csv -o m.csv", "predict m in.csv -o out.csv":
    assert (CliRunner().invoke(app, line).exit_code == 0) == line.endswith("help")
print(sorted({"polars", "sklearn", "numba", "scipy"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).strip() == "[]"
