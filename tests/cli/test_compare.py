import json
import shlex
from html.parser import HTMLParser
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from cmote import load_model
from cmote.cli.app import app
from tests.evaluation.tables import make_mixed_table

FAST_OPTIONS = ["--method", "smote", "--classifier", "logistic", "--repeats", "1", "--jobs", "1"]
MARKUP = "<script>alert(1)</script> $x^$ [bold]"
FILE = "it's $(mine).csv"
TARGET = "-is it; fraud"
ID = "<b>row</b>, 'no'"


def run_command(*arguments):
    return CliRunner().invoke(app, list(arguments))


@pytest.fixture(autouse=True)
def write_input_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = make_mixed_table(900, 70, shift=1.5)
    frame = X.rename({"row": ID, "amount": MARKUP}).insert_column(1, y.replace({"fraud": MARKUP}).alias(TARGET))
    frame.write_csv(FILE, separator=";", decimal_comma=True)


def run_compare(*arguments):
    return run_command("compare", FILE, f"--target={TARGET}", *FAST_OPTIONS, *arguments)


def test_console_output_has_scores_and_recommendation():
    result = run_compare("--method", "weights,threshold", "--time", "day")
    assert result.exit_code == 0, result.output
    for expected in ["smote", "weights", "threshold", "folds by time", "esample", "[bold]"]:
        assert expected in " ".join(result.stdout.split())


def test_json_output_has_runnable_command_and_code():
    result = run_compare(
        "--json", "--metric", "recall", "--group", "shop", "--separator", ";", "--categorical", "visits"
    )
    document = json.loads(result.stdout, parse_constant=pytest.fail)
    assert [(entry["method"], entry["classifier"]) for entry in document["results"]] == [
        ("none", "logistic"),
        ("smote", "logistic"),
    ]
    assert document["ignored_columns"] == [ID, "ticket", "shop"]

    arguments = shlex.split(document["verdict"]["command"])
    assert run_command(*arguments[1:]).exit_code == 0
    assert (
        pl.read_csv(arguments[-1], separator=";", infer_schema=False)[TARGET].value_counts()["count"].to_list()
        == [830] * 2
    )
    namespace = {}
    exec(document["verdict"]["code"], namespace)
    assert set(namespace["model"].predict(namespace["X"])) == {"fine", MARKUP}


def test_recommended_fit_command_matches_generated_code():
    options = ["--classifier", "rare-event", "--goal", "recall>=0.8", "--group", "shop", "--folds", "3", "--jobs", "1"]
    result = run_command("compare", FILE, f"--target={TARGET}", "--json", "--time-limit", "600", *options)
    verdict = json.loads(result.stdout)["verdict"]
    namespace = {}
    arguments = shlex.split(verdict["command"])
    assert (arguments[1], run_command(*arguments[1:]).exit_code) == ("fit", 0)
    exec(verdict["code"], namespace)
    assert (load_model(arguments[-1]).predict(namespace["X"]) == namespace["model"].predict(namespace["X"])).all()


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = set()
        self.sources = []
        self.text = ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "srcset", "href")]

    def handle_data(self, data):
        self.text += data


def test_report_is_self_contained_and_escapes_names():
    result = run_compare("--report", "page.html", "--json")
    assert json.loads(result.stdout)["rows"] == 900
    page = ParsedPage("page.html")
    assert not page.tags & {"script", "b", "link"}
    assert MARKUP in page.text
    assert len(page.sources) == 5
    assert all(source.startswith("data:image/png") for source in page.sources)


@pytest.mark.parametrize("arguments", [["--report", "old.html"], ["--report", FILE, "--force"]])
def test_report_does_not_overwrite_files(arguments):
    Path("old.html").write_text("mine")
    before = Path(arguments[1]).read_bytes()
    assert run_compare(*arguments).exit_code == 1
    assert Path(arguments[1]).read_bytes() == before


def test_unknown_metric_fails_with_empty_stdout():
    result = run_compare("--json", "--metric", "acuracy")
    assert result.exit_code != 0
    assert result.stdout == ""
