"""The columns that prediction adds to a table, in a file or on Spark."""

from collections.abc import Iterable, Sequence

from cmote._tables.column_selection import PREDICTION_COLUMN, PROBABILITY_PREFIX

# Keys in a model's `metadata_`. Their values are part of the saved format.
CLASS_NAMES_KEY = "spelled_classes"  # the class labels as they were written in the training file
FIRST_YEARS_KEY = "first_years"  # for each date column, the first year of the century that two-digit years map to
CONVENTIONS_KEY = "conventions"  # how the training file formats its numbers, dates and header

REASON_PREFIX = "cmote_reason_"  # followed by a rank, from 1


def get_class_names(classes: Sequence[object], metadata: dict[str, list[str]]) -> list[str]:
    """Return each class label as text: as in the training file if `metadata` records that, otherwise `str(label)`."""
    return metadata.get(CLASS_NAMES_KEY) or list(map(str, classes))


def select_output_labels(classes: Sequence[object], class_names: Sequence[str]) -> Sequence[object]:
    """Return `classes` if they all have one type, as a column requires, and otherwise `class_names`."""
    return classes if len(set(map(type, classes))) == 1 else class_names


def make_output_column_names(
    class_names: Sequence[str], input_column_names: Iterable[str], reason_count: int = 0
) -> list[str]:
    """Return the names of the prediction column, the probability columns and the reason columns, in that order.

    Raise ValueError if the input already has one of them. Like Spark and Excel, the check is case-insensitive.

    >>> make_output_column_names(["fraud", "ok"], ["amount"])
    ['cmote_prediction', 'cmote_probability_fraud', 'cmote_probability_ok']
    """
    output_names = [PREDICTION_COLUMN, *(PROBABILITY_PREFIX + class_name for class_name in class_names)]
    output_names += [f"{REASON_PREFIX}{rank}" for rank in range(1, reason_count + 1)]
    casefolded_names = {name.casefold() for name in output_names}
    if conflicts := [name for name in input_column_names if name.casefold() in casefolded_names]:
        raise ValueError(
            f"The input already has the column {conflicts[0]!r}, which prediction adds. Pass the original table, or "
            "rename the columns of the earlier prediction."
        )
    return output_names


def is_output_column(name: str) -> bool:
    """Return whether `name` is that of a prediction, probability or reason column."""
    return name == PREDICTION_COLUMN or name.startswith((PROBABILITY_PREFIX, REASON_PREFIX))
