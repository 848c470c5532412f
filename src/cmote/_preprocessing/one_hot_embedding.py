"""Embed a feature space in a Euclidean matrix, for third-party algorithms that cannot compare category codes."""

from typing import Any

import numpy as np

from cmote._preprocessing.feature_space import FeatureSpace
from cmote._preprocessing.ordinal_encoder import append_one_hot
from cmote._tables.dense import densify

_MAX_DENSE_LEVEL_COUNT = 256
_HOT_VALUE = np.sqrt(0.5)  # two different one-hot vectors are then at distance 1
_MISSING_BINARY_VALUE = 0.5


class OneHotEmbedding:
    """Map encoded rows to scaled numeric columns, then missing-value indicators, then one-hot blocks.

    The categories are those that occur in `coordinates`, a result of `FeatureSpace.encode`.

    Attributes
    ----------
    is_binary : ndarray of shape (n_coordinates,)
        The mask of the 0/1 columns, which are embedded as numbers.
    numeric_columns : ndarray
        The indices of the coordinates that are scaled.
    weights, minimums : ndarray
        The scale factor and the offset of each of `numeric_columns`.
    categorical_columns : ndarray
        The indices of the coordinates that are one-hot encoded.
    levels : list of ndarray
        The sorted codes of each of `categorical_columns`.
    widths : ndarray
        The length of each of `levels`.
    source_columns : ndarray
        For each output column, the index of the table column that it derives from.
    """

    def __init__(self, space: FeatureSpace, coordinates: Any) -> None:
        self.space = space
        column_count = len(space.column_names)
        indicator_count = len(space.indicator_columns)
        coordinate_count = column_count + indicator_count  # excludes the extra axis of a cosine space
        self.is_binary = np.append(space.is_binary & space.is_categorical, np.zeros(indicator_count, bool))

        weights = np.where(self.is_binary, 1.0, space.metric.weights[:coordinate_count])
        self.numeric_columns = weights.nonzero()[0]
        self.weights = weights[self.numeric_columns]
        self.minimums = np.append(space.minimums, np.zeros(indicator_count))[self.numeric_columns]

        self.categorical_columns = (space.metric.is_categorical[:coordinate_count] & ~self.is_binary).nonzero()[0]
        self.levels = [np.unique(codes) for codes in densify(coordinates[:, self.categorical_columns]).T]
        self.widths = np.array([len(levels) for levels in self.levels], int)

        table_columns = np.append(np.arange(column_count), space.indicator_columns)
        self.source_columns = np.append(
            table_columns[self.numeric_columns], self.categorical_columns.repeat(self.widths)
        )

    def transform(self, coordinates: Any) -> Any:
        """Return the embedding of `coordinates`, as CSR if they are sparse or if there are many categories.

        Sparse input is not shifted to a minimum of 0, which changes no distance.
        """
        numeric = coordinates[:, self.numeric_columns]
        is_binary = self.is_binary[self.numeric_columns]
        # `FeatureSpace.encode` fills a missing value of a 0/1 column with a code above 1.
        if isinstance(numeric, np.ndarray):
            numeric[is_binary & (numeric > 1)] = _MISSING_BINARY_VALUE
            numeric = (numeric - self.minimums * self.space.is_scaled) * self.weights
        else:
            numeric.data[is_binary[numeric.indices] & (numeric.data > 1)] = _MISSING_BINARY_VALUE
            numeric.data *= self.weights[numeric.indices]
        if not len(self.source_columns):
            return np.zeros((coordinates.shape[0], 1))
        codes = densify(coordinates[:, self.categorical_columns])
        for levels, column in zip(self.levels, codes.T, strict=True):
            column[:] = np.where(np.isin(column, levels), levels.searchsorted(column), len(levels))
        is_sparse = not isinstance(numeric, np.ndarray) or self.widths.sum() > _MAX_DENSE_LEVEL_COUNT
        return append_one_hot([numeric], codes, self.widths, is_sparse, _HOT_VALUE)
