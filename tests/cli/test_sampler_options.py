"""Sampler parameters, as a shell passes them."""

import polars as pl
import pytest

from cmote._io.read import open_table_file
from cmote.cli.sampler_options import build_samplers, set_column_params


@pytest.mark.parametrize(
    ("method", "params"),
    [
        (
            "random-under:{no:10,'a b':2},replacement=true",
            {"sampling_strategy": {"no": 10, "a b": 2}, "replacement": True},
        ),
        ("enn:[a,b],kind_sel=mode,rules=none", {"sampling_strategy": ["a", "b"], "kind_sel": "mode", "rules": None}),
        ("borderline:not minority,kind=borderline-2", {"sampling_strategy": "not minority", "kind": "borderline-2"}),
    ],
)
def test_strings_need_no_quotes(method, params):
    (sampler,) = build_samplers([method], None, None, 0, None)
    assert sampler.get_changed_params() == params | {"random_state": 0}


def test_option_extends_column_list(tmp_path):
    pl.DataFrame({"a": [1, 2], "b": [3, 4], "label": [0, 1]}).write_parquet(tmp_path / "in.parquet")
    (sampler,) = build_samplers(["smote:carry=a"], None, None, 0, None)
    with open_table_file(tmp_path / "in.parquet", "label") as file:
        set_column_params(sampler, file, ["b"], None, None)
    assert sampler.carry == ["a", "b"]


def test_option_extends_mask_and_preserves_all(tmp_path):
    pl.DataFrame({"label": [0, 1], "a": [1, 2], "b": [3, 4], "c": [5, 6]}).write_parquet(tmp_path / "in.parquet")
    (sampler,) = build_samplers(["smoten:carry=[false,false,true]"], None, None, 0, None)
    with open_table_file(tmp_path / "in.parquet", "label") as file:
        set_column_params(sampler, file, ["b"], ["a"], None)
    assert (sampler.carry, sampler.categorical_features) == (["b", "c"], "all")
