"""Similarity of synthetic to real rows: exact duplicates, discriminator ROC AUC and marginal histograms.

Rows are passed as numeric values of shape (n_rows, n_columns), in a dense array or a CSR matrix.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
lazy from sklearn.ensemble import HistGradientBoostingClassifier
lazy from sklearn.metrics import roc_auc_score

from cmote._constraints.base import DataConstraint, extract_columns, format_column_name
from cmote._neighbors.distance import PointSet
from cmote._neighbors.query import find_k_neighbors, split_into_blocks
from cmote._preprocessing.class_subset import ClassSubset
from cmote._preprocessing.feature_space import FeatureSpace
from cmote._reporting.audit_report import ColumnDistribution
from cmote._tables.base import ColumnKind
from cmote._utils.thread_limits import limit_to_one_thread

_FOLD_COUNT = 5
_MIN_DISCRIMINATOR_ROWS = 10
_MAX_DISCRIMINATOR_ROWS = 2000
_MAX_COLUMNS = 200
_MAX_ABSOLUTE_VALUE = 1e300  # the discriminator sees values clipped to this, and missing values below them all
_BIN_COUNT = 30
_MAX_INTEGER_BIN_RANGE = 1000
_MAX_CATEGORY_BARS = 8
_TICK_DIGITS = 4
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # odd, so multiplication modulo 2**64 is invertible


def hash_rows(space: FeatureSpace, values: Any, codes: Any = 0, is_float32: np.ndarray | None = None) -> np.ndarray:
    """Return a 64-bit hash of each row's features and class code, which is the same for dense and sparse `values`.

    Passthrough columns are ignored. The columns in the mask `is_float32` are first rounded to single precision.
    """
    is_dense = isinstance(values, np.ndarray)
    cells = values if is_dense else values.data
    column_indices = slice(None) if is_dense else values.indices
    if is_float32 is not None and is_float32.any():
        cells = np.where(is_float32[column_indices], cells.astype(np.float32), cells)
    column_multipliers = np.random.default_rng(0).integers(0, 2**63, len(space.column_names), np.uint64) * 2 + 1
    bits = np.where(cells == cells, cells + 0.0, np.nan).view(np.uint64)  # normalizes NaN payloads and -0.0
    for multiplier in (column_multipliers * ~space.is_passthrough)[column_indices], _HASH_MULTIPLIER:
        bits = (bits ^ (bits >> np.uint64(31))) * multiplier
    row_sums = bits.sum(axis=1) if is_dense else np.diff(np.append(np.uint64(0), bits.cumsum())[values.indptr])
    return row_sums + np.asarray(codes, np.uint64)


def compute_detectability(class_rows: ClassSubset, real_values: Any, synthetic_values: Any) -> float:
    """Return the cross-validated ROC AUC of a classifier that separates synthetic from real rows of one class.

    Return NaN if there are too few rows. Each synthetic row is assigned to the fold of its nearest real row. With
    random folds, the classifier would learn that the neighborhood of a held-out real row is synthetic.
    """
    space = class_rows.space
    real_count = class_rows.row_count
    sample_size = min(real_count, synthetic_values.shape[0], _MAX_DISCRIMINATOR_ROWS)
    if sample_size < _MIN_DISCRIMINATOR_ROWS:
        return np.nan
    rng = np.random.default_rng(0)
    synthetic_sample = synthetic_values[rng.permutation(synthetic_values.shape[0])[:sample_size]]
    real_indices = rng.permutation(real_count)[:sample_size]

    nearest_indices = find_nearest_real_rows(class_rows, synthetic_sample, 1)[:, 0]
    anchor_indices = np.append(real_indices, nearest_indices)
    _, duplicate_groups = np.unique(hash_rows(space, real_values), return_inverse=True)  # duplicates share a fold
    fold_indices = rng.permutation(duplicate_groups.max() + 1)[duplicate_groups[anchor_indices]] % _FOLD_COUNT

    columns = select_densest_features(space, real_values)
    X = np.hstack([extract_columns(real_values[real_indices], columns), extract_columns(synthetic_sample, columns)]).T
    X = np.nan_to_num(X.clip(-_MAX_ABSOLUTE_VALUE, _MAX_ABSOLUTE_VALUE), nan=-2 * _MAX_ABSOLUTE_VALUE)
    is_synthetic = np.arange(2 * sample_size) >= sample_size
    return _cross_validate_discriminator(X, is_synthetic, fold_indices)


def find_nearest_real_rows(class_rows: ClassSubset, values: Any, k: int) -> np.ndarray:
    """Return the class indices of the `k` rows of `class_rows` nearest to each row of `values`, or of all its rows."""
    query_indices = np.arange(values.shape[0])
    queries = PointSet(class_rows.space.encode_for_search(values), query_indices, class_rows.row_count + query_indices)
    blocks = split_into_blocks(class_rows.points, class_rows.thread_pool)
    k = min(k, class_rows.row_count)
    neighbors = find_k_neighbors(class_rows.space.metric, queries, blocks, k, class_rows.thread_pool)
    return neighbors.ids.clip(max=class_rows.row_count - 1)  # A row with an infinite value has no neighbors.


def _cross_validate_discriminator(X: np.ndarray, y: np.ndarray, fold_indices: np.ndarray) -> float:
    """Return the mean ROC AUC of boosted trees over the folds with both classes on each side, or NaN if none has."""
    discriminator = HistGradientBoostingClassifier(
        max_iter=30, learning_rate=0.2, max_leaf_nodes=12, min_samples_leaf=5, max_bins=63, early_stopping=False
    )
    scores = []
    for fold_index in range(_FOLD_COUNT):
        is_test = fold_indices == fold_index
        if len(set(y[is_test])) == len(set(y[~is_test])) == 2:
            with limit_to_one_thread("openmp"):
                y_score = discriminator.fit(X[~is_test], y[~is_test]).decision_function(X[is_test])
            scores.append(roc_auc_score(y[is_test], y_score))
    return float(np.mean(scores)) if scores else np.nan


def select_densest_features(space: FeatureSpace, values: Any) -> np.ndarray:
    """Return the sorted indices of the feature columns, limited to the `_MAX_COLUMNS` with the most nonzeros."""
    feature_indices = (~space.is_passthrough).nonzero()[0]
    nonzero_counts = (values != 0).sum(axis=0)[feature_indices]
    return np.sort(feature_indices[(-nonzero_counts).argsort(kind="stable")[:_MAX_COLUMNS]])


def compute_column_distributions(
    space: FeatureSpace,
    valid_ranges: np.ndarray,
    real_values_by_class: list[Any],
    row_weight_by_class: list[float],
    synthetic_values: Any,
    violation_rates: Mapping[DataConstraint, float],
) -> list[ColumnDistribution]:
    """Return the real and synthetic distribution of each column, by descending violation rate and then distance.

    `row_weight_by_class` reweights the real rows to the class proportions of the synthetic rows. `violation_rates` is
    in descending order. `valid_ranges` has shape (2, n_columns) and bounds the values that are not sentinels.
    """
    # In ascending order, each column keeps the highest rate of its constraints.
    column_violation_rates = {
        column: rate for constraint, rate in reversed(list(violation_rates.items())) for column in constraint.columns
    }
    violated_columns = list(column_violation_rates)[-_MAX_COLUMNS:]
    columns = np.union1d(select_densest_features(space, synthetic_values), violated_columns).astype(np.int64)
    real_weights = np.repeat(row_weight_by_class, [values.shape[0] for values in real_values_by_class])
    real_weights = real_weights / real_weights.sum()
    synthetic_count = synthetic_values.shape[0]
    weights = real_weights, np.full(synthetic_count, 1 / synthetic_count)
    real_columns = np.hstack([extract_columns(values, columns) for values in real_values_by_class])
    synthetic_columns = extract_columns(synthetic_values, columns)

    distributions = []
    for column, real, synthetic in zip(columns.tolist(), real_columns, synthetic_columns, strict=True):
        is_histogram = not space.is_categorical[column]
        if is_histogram:
            labels, frequencies = _compute_histograms(
                space, column, (real, synthetic), weights, valid_ranges[:, column]
            )
        else:
            labels, frequencies = _compute_category_frequencies(space, column, (real, synthetic), weights)
        name = format_column_name(space.column_names[column])
        violation_rate = column_violation_rates.get(column, 0.0)
        distributions.append(ColumnDistribution(name, labels, frequencies, violation_rate, is_histogram))
    return sorted(distributions, key=lambda item: (-item.violation_rate, -item.total_variation_distance))


def _compute_category_frequencies(
    space: FeatureSpace, column: int, samples: tuple[np.ndarray, np.ndarray], weights: tuple[np.ndarray, np.ndarray]
) -> tuple[list[str], np.ndarray]:
    """Return the labels of the most frequent real categories, and their frequencies with shape (2, n_categories).

    `samples` and `weights` are (real, synthetic) pairs.
    """
    real, _ = samples
    categories, counts = np.unique(real[~np.isnan(real)], return_counts=True)
    categories = categories[(-counts).argsort(kind="stable")[:_MAX_CATEGORY_BARS]]
    frequencies = [
        [sample_weights[sample == category].sum() for category in categories]
        for sample, sample_weights in zip(samples, weights, strict=True)
    ]
    vocabulary = space.encodings[column] if space.kinds[column] == ColumnKind.CATEGORICAL else None
    labels = [
        space.format_value(column, category) if vocabulary is None else str(vocabulary[int(category)].as_py())
        for category in categories
    ]
    return labels, np.array(frequencies)


def _compute_histograms(
    space: FeatureSpace,
    column: int,
    samples: tuple[np.ndarray, np.ndarray],
    weights: tuple[np.ndarray, np.ndarray],
    valid_range: np.ndarray,
) -> tuple[list[str], np.ndarray]:
    """Return the labels of the first, middle and last bin edge, and the bin frequencies with shape (2, n_bins).

    `samples` and `weights` are (real, synthetic) pairs.
    """
    real, synthetic = samples
    # Sentinels would compress the other values into one bin. Synthetic values outside `valid_range` are still shown.
    sentinels = real[(real < valid_range[0]) | (real > valid_range[1])]
    masks = [np.isfinite(sample) & ~np.isin(sample, sentinels) for sample in samples]
    edges = _choose_bin_edges(real[masks[0]], synthetic[masks[1]])
    frequencies = [
        np.histogram(sample[mask], edges, weights=sample_weights[mask])[0]
        for sample, sample_weights, mask in zip(samples, weights, masks, strict=True)
    ]
    labels = [space.format_value(column, edge, _TICK_DIGITS) for edge in edges[[0, len(edges) // 2, -1]]]
    return labels, np.array(frequencies)


def _choose_bin_edges(real: np.ndarray, synthetic: np.ndarray) -> np.ndarray:
    """Return the edges of an even number of equal-width bins that cover both arrays of finite values."""
    scaled = np.append(real, synthetic) / 4  # keeps the range from overflowing
    minimum, maximum = (scaled.min(), scaled.max()) if len(scaled) else (0, 1)
    edges = np.linspace(minimum, maximum, _BIN_COUNT + 1) * 4
    is_integer = not (real % 1).any()
    if is_integer and 1 <= (value_range := edges[-1] - edges[0]) < _MAX_INTEGER_BIN_RANGE:
        # An integer width puts the same number of integers in each bin, which avoids aliasing.
        bin_width = np.ceil((value_range + 1) / _BIN_COUNT)
        bin_count = 2 * np.ceil((value_range + 2) / bin_width / 2)
        edges = np.floor(edges[0]) - 0.5 + bin_width * np.arange(bin_count + 1)
    return edges
