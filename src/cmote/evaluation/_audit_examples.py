"""The individual rows that an audit's report shows: a table of examples, and scatter plots of violations."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cmote._constraints.base import DataConstraint, extract_columns, format_column_name
from cmote._constraints.variables import make_value_formatter
from cmote._preprocessing.class_subset import ClassSubset
from cmote._preprocessing.feature_space import FeatureSpace
from cmote._reporting.audit_report import ExampleRow, ExampleRows, PairPlot, PlotAxis
from cmote._tables.base import ColumnKind
from cmote._tables.source import make_sample_indices
from cmote.evaluation._similarity import find_nearest_real_rows, select_densest_features

_EXAMPLE_COUNT = 4
_MAX_EXAMPLE_COLUMN_COUNT = 12
_MAX_PLOT_COUNT = 9
_MAX_POINT_COUNT = 600  # per kind of row
_MAX_CATEGORY_TICK_COUNT = 24
_TICK_DIGITS = 4


def make_example_rows(
    classes: list[ClassSubset],
    values: Any,
    codes: np.ndarray,
    parents: np.ndarray | None,
    violation_masks: Mapping[DataConstraint, np.ndarray],
) -> ExampleRows:
    """Return a few rows of `values`, whose class codes are `codes`, each with its `parents` or its nearest real rows.

    The first violation of each constraint in `violation_masks` takes precedence, and so do its columns.
    """
    space = classes[0].space
    violating_rows = [int(mask.argmax()) for mask in violation_masks.values()]
    rows = list(dict.fromkeys(violating_rows + make_sample_indices(len(codes), _EXAMPLE_COUNT).tolist()))
    rows = rows[:_EXAMPLE_COUNT]
    violations = [[constraint for constraint, mask in violation_masks.items() if mask[row]] for row in rows]
    violated_columns = [[column for each in constraints for column in each.columns] for constraints in violations]
    columns = list(dict.fromkeys(np.concatenate([*violated_columns, select_densest_features(space, values)]).tolist()))
    columns = sorted(map(int, columns[:_MAX_EXAMPLE_COLUMN_COUNT]))

    real_indices = _find_nearest_indices(classes, values[rows], codes[rows]) if parents is None else parents[rows]
    loaded_indices = np.unique(real_indices)
    real_rows = classes[0].source.load_rows(loaded_indices)
    real_cells = _format_cells(space, real_rows.to_values(space.encodings), columns)
    groups = []
    for index, cells in enumerate(_format_cells(space, values[rows], columns)):
        is_violated = [column in violated_columns[index] for column in columns]
        group = [ExampleRow("synthetic", cells, is_violated, list(map(str, violations[index])))]
        for real_index in dict.fromkeys(real_indices[index].tolist()):
            real_row = real_cells[loaded_indices.searchsorted(real_index)]
            group.append(ExampleRow(f"row {real_index}", real_row, [False] * len(columns), []))
        groups.append(group)
    names = [format_column_name(space.column_names[column]) for column in columns]
    return ExampleRows(names, groups, has_parents=parents is not None)


def make_pair_plots(
    space: FeatureSpace,
    real_values_by_class: list[Any],
    values: Any,
    violation_masks: Mapping[DataConstraint, np.ndarray],
) -> list[PairPlot]:
    """Return a plot of the first two columns of each constraint in `violation_masks`, once per pair of columns."""
    plots: dict[frozenset[int], PairPlot] = {}
    for constraint, mask in violation_masks.items():
        pair = constraint.columns[:2]
        if len(pair) < 2 or frozenset(pair) in plots or len(plots) == _MAX_PLOT_COUNT:
            continue
        real = np.hstack([extract_columns(class_values, pair) for class_values in real_values_by_class])
        synthetic = extract_columns(values, pair)
        points = [
            each[:, make_sample_indices(each.shape[1], _MAX_POINT_COUNT)]
            for each in (real, synthetic[:, ~mask], synthetic[:, mask])
        ]
        x_axis, y_axis = (
            _make_axis(space, column, [each[index] for each in points]) for index, column in enumerate(pair)
        )
        plots[frozenset(pair)] = PairPlot(str(constraint), x_axis, y_axis)
    return list(plots.values())


def _find_nearest_indices(classes: list[ClassSubset], values: Any, codes: np.ndarray) -> np.ndarray:
    """Return the source indices of the two nearest real rows of the same class, for each row of `values`."""
    indices = np.empty((len(codes), 2), np.int64)
    for class_rows in classes:
        if len(rows := (codes == class_rows.code).nonzero()[0]):
            indices[rows] = class_rows.indices[find_nearest_real_rows(class_rows, values[rows], 2)]
    return indices


def _format_cells(space: FeatureSpace, values: Any, columns: list[int]) -> list[list[str]]:
    """Return the text of `columns` for each row of `values`. A missing value is empty."""
    texts_by_column = [
        ["" if np.isnan(value) else _format_cell(space, column, value) for value in column_values.tolist()]
        for column, column_values in zip(columns, extract_columns(values, columns), strict=True)
    ]
    return list(map(list, zip(*texts_by_column, strict=True)))


def _format_cell(space: FeatureSpace, column: int, value: float) -> str:
    if space.kinds[column] != ColumnKind.CATEGORICAL:
        return space.format_value(column, value)
    return make_value_formatter(space, space.encodings, column)(value) if value >= 0 else "(another category)"


def _make_axis(space: FeatureSpace, column: int, samples: list[np.ndarray]) -> PlotAxis:
    """Return the coordinates of `samples` along one axis: ranks for categories, and the values for other columns."""
    name = format_column_name(space.column_names[column])
    distinct_values = np.unique(np.concatenate(samples))
    distinct_values = distinct_values[np.isfinite(distinct_values)]
    if not space.is_categorical[column]:
        ticks = np.linspace(distinct_values[0], distinct_values[-1], 3) if len(distinct_values) else distinct_values
        return PlotAxis(name, samples, {tick: space.format_value(column, tick, _TICK_DIGITS) for tick in ticks})
    labels = [_format_cell(space, column, value) for value in distinct_values[: _MAX_CATEGORY_TICK_COUNT + 1].tolist()]
    rng = np.random.default_rng(0)  # Jitter keeps the rows of one category from covering each other.
    ranks = [
        np.where(np.isnan(each), np.nan, distinct_values.searchsorted(each)) + rng.uniform(-0.3, 0.3, len(each))
        for each in samples
    ]
    return PlotAxis(name, ranks, dict(enumerate(labels)) if len(labels) <= _MAX_CATEGORY_TICK_COUNT else {})
