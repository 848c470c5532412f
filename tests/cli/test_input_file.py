"""Targets of unusual types, and columns that an earlier run added."""

import json
from datetime import date, time, timedelta
from decimal import Decimal

import polars as pl
import pytest


def write_input_file(majority_label, minority_label):
    labels = [minority_label if row % 5 == 0 else majority_label for row in range(40)]
    pl.DataFrame({"x": [row**0.5 for row in range(40)], "y": labels}).write_parquet("in.parquet")


@pytest.mark.parametrize("labels", [([1], [2]), ({"a": 1}, {"a": 2})])
@pytest.mark.parametrize("command", ["resample -o out.parquet", "fit -t y -o m.cmote", "compare"])
def test_nested_target_is_rejected(run_command, labels, command):
    write_input_file(*labels)
    exit_code, _, stderr = run_command(*command.split(), "in.parquet")
    assert exit_code == 1
    assert "'y' contains lists or structs" in stderr


@pytest.mark.parametrize("labels", [(timedelta(1), timedelta(2)), (b"a", b"\xff")])
def test_default_target_may_be_duration_or_binary(run_command, labels):
    write_input_file(*labels)
    assert run_command("resample", "in.parquet", "-o", "out.parquet")[0] == 0
    assert pl.read_parquet("out.parquet")["y"].to_list().count(labels[1]) == 32


@pytest.mark.parametrize(
    "labels",
    [(date(2020, 1, 1), date(2021, 1, 1)), (time(1), time(2)), (b"a", b"b"), (Decimal("0.5"), Decimal("1.5"))],
)
def test_unserializable_labels_are_rejected_before_fitting(run_command, monkeypatch, labels):
    monkeypatch.delattr("cmote.RareEventClassifier.fit")
    write_input_file(*labels)
    exit_code, _, stderr = run_command("fit", "in.parquet", "-o", "m.cmote")
    assert exit_code == 1
    assert "Store 'y' as text" in stderr


@pytest.mark.parametrize(("target", "cells"), [("y", "heavy"), ("cmote_weight", None)])
def test_non_numeric_weight_column_is_rejected(run_command, target, cells):
    write_input_file(1, 2)
    weights = pl.col("y") if cells is None else pl.lit(cells)
    pl.read_parquet("in.parquet").with_columns(cmote_weight=weights).write_csv("in.csv")
    exit_code, _, stderr = run_command("resample", "in.csv", "-t", target, "-m", "importance", "-o", "out.csv")
    assert exit_code == 1
    assert "uses that column for something else" in stderr


def test_compare_excludes_prediction_columns(run_command):
    write_input_file(1, 2)
    pl.read_parquet("in.parquet").with_columns(cmote_prediction="y", cmote_probability_2="y").write_csv("in.csv")
    _, stdout, _ = run_command(
        "compare", "in.csv", "-t", "y", "-m", "weights", "--classifier", "logistic", "-j", 1, "--json"
    )
    assert json.loads(stdout)["ignored_columns"] == ["cmote_prediction", "cmote_probability_2"]
