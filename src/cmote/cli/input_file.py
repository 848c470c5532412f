"""Opening a subcommand's input file, and resolving the column names in its options."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cmote._io.inference.label_validation import add_similar_category_notes
from cmote._io.read import open_table_file
from cmote._io.table_file import TableFile, TargetSpec
from cmote._utils.formatting import format_names
lazy from cmote._tables.labels import has_too_many_classes

# Limits on a target column that the user did not name.
_MAX_CLASS_COUNT = 100
_MAX_OVERSAMPLING_FACTOR = 10
_MAX_SUGGESTED_CLASS_COUNT = 10


@contextmanager
def open_input(
    path: Path, target: TargetSpec, *, oversampling_ratio: float = 0, **read_options: Any
) -> Iterator[TableFile]:
    """Open a labeled table, and reject a default target column that does not look like class labels.

    `oversampling_ratio` is the fraction of the largest class that the others will be oversampled to, or 0.
    """
    with open_table_file(path, target, **drop_unset_options(read_options)) as file:
        if target is None and (problem := _find_target_problem(file, oversampling_ratio)):
            suggestions = _suggest_targets(file)
            hint = f", perhaps {format_names(suggestions)}" if suggestions else ""
            raise ValueError(f"the column {file.target!r} {problem}: name the label column with --target{hint}")
        add_similar_category_notes(file, skip=resolve_features(file, read_options.get("carry")))
        yield file


def _find_target_problem(file: TableFile, oversampling_ratio: float) -> str | None:
    """Return why the default target is implausible (it may be a timestamp, an amount or a comment), or None."""
    class_counts: Counter[str] = Counter()
    for batch in file.iter_batches([file.target]):
        labels, counts = batch.to_series().alias("").value_counts().head(_MAX_CLASS_COUNT + 1)
        class_counts.update(dict(zip(map(str, labels), counts, strict=True)))
        if len(class_counts) > _MAX_CLASS_COUNT:
            return f"has over {_MAX_CLASS_COUNT} distinct values, so it looks continuous or like an ID"
        if labels.dtype.is_float() and (labels % 1 != 0).any():
            return "has non-integer values, so it looks continuous"
    class_count = len(class_counts)
    row_count = class_counts.total()
    if has_too_many_classes(class_count, row_count):
        return f"has {class_count} distinct values in {row_count} rows, so it looks continuous or like an ID"
    min_class_size = round(oversampling_ratio * max(class_counts.values()))
    output_count = sum(max(count, min_class_size) for count in class_counts.values())
    if output_count > _MAX_OVERSAMPLING_FACTOR * row_count:
        return (
            f"has {class_count} distinct values, and balancing them would turn {row_count:,} rows into {output_count:,}"
        )
    return f"has only one class, {next(iter(class_counts))!r}" if class_count == 1 else None


def _suggest_targets(file: TableFile) -> list[str]:
    """Return the columns with few distinct values and none missing in the first batch, by ascending cardinality."""
    columns = (column for column in next(file.iter_batches()) if not (column.dtype.is_nested() or column.has_nulls()))
    cardinalities = {column.name: column.n_unique() for column in columns if column.name != file.target}
    candidates = (name for name, count in cardinalities.items() if 1 < count <= _MAX_SUGGESTED_CLASS_COUNT)
    return sorted(candidates, key=cardinalities.__getitem__)


def drop_unset_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return `options` without those that are None or an empty list."""
    return {name: value for name, value in options.items() if value not in (None, [])}


def resolve_features(file: TableFile, names: list[str] | None) -> list[str]:
    """Return the file's exact names for the columns in `names`, without the target, which is never a feature."""
    return [name for name in map(file.resolve_column, names or ()) if name != file.target]


def resolve_split_column(file: TableFile, role: str, name: str | None) -> str | None:
    """Return the file's exact name for the column `name`, whose `role` is "group" or "time"."""
    if name is not None and file.resolve_column(name) == file.target:
        raise ValueError(f"{file.target!r} is the target, so it cannot be the {role}. Name the target with -t.")
    return None if name is None else file.resolve_column(name)
