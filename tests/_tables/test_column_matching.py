"""Column matching at prediction raises errors whose details are available as fields."""

import pickle

import pytest

from cmote._tables.column_matching import (
    InfiniteValueError,
    MissingColumnsError,
    TextColumnTypeError,
    check_column_count,
    match_columns,
)


def test_missing_columns_error_lists_every_missing_name():
    with pytest.raises(MissingColumnsError, match="df is missing required columns: 'a', 'c'") as raised:
        match_columns(["a", "b", "c"], ["b"], "df")
    assert raised.value.missing_names == ["a", "c"]


def test_duplicate_name_is_allowed_if_it_is_not_required():
    assert match_columns(["b"], ["a", "a", "b"]).tolist() == [2]


def test_column_count_error_gives_both_counts_and_the_remedy():
    check_column_count(4, 4)
    with pytest.raises(ValueError, match=r"df has 1 column, .* 4 columns without names\. Use a vector\."):
        check_column_count(1, 4, "df", "Use a vector.")


@pytest.mark.parametrize(
    "error",
    [MissingColumnsError(["a"], "df", "Rename it."), TextColumnTypeError("zip", "int"), InfiniteValueError("a", 3)],
)
def test_errors_survive_pickling(error):
    """Spark and joblib send exceptions between processes."""
    restored = pickle.loads(pickle.dumps(error))
    assert vars(restored) == vars(error)
    assert str(restored) == str(error)
