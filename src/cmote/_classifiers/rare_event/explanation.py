"""Additive explanations of the model's probabilities, by input column."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from cmote._classifiers.rare_event.encoded_rows import EncodedRows
from cmote._classifiers.rare_event.reasons import ValueDescriber
from cmote._classifiers.rare_event.stacked_model import StackedModel
from cmote._classifiers.rare_event.validation import ValidationRecord, require_validation
from cmote._preprocessing.ordinal_encoder import OrdinalTableEncoder
from cmote._tables.dense import densify
from cmote._utils.parallel import ThreadPool
from cmote._utils.param_validation import is_integer
from cmote._utils.thread_limits import limit_to_one_thread
from cmote.metrics._threshold import OperatingPoint
lazy from cmote._reporting.explanation_plot import plot_contributions

_MAX_CELL_COUNT = 250_000_000  # 2 GB of contributions


@dataclass(eq=False)
class Explanation:
    """The contribution of each column to each row's log-odds.

    ``base_value + contributions.sum(axis=1)`` is the logit of the probability of `classes`.

    Attributes
    ----------
    contributions : ndarray of shape (n_samples, n_features_in_)
        In log-odds. A derived feature's contribution goes to its source columns. An unused column has 0.
    base_value : float or ndarray of shape (n_samples,)
        The log-odds of a typical row. With more than two classes, it depends on the row's class.
    feature_names : sequence
        The names of the columns of `fit`, or their indices if they had none.
    classes : ndarray of shape (n_samples,)
        The explained class: the positive one or, with more than two classes, the predicted one.
    """

    contributions: np.ndarray
    base_value: float | np.ndarray
    feature_names: Sequence[Hashable]
    classes: np.ndarray
    _rows: EncodedRows = field(repr=False)
    _class_codes: np.ndarray = field(repr=False)
    _describer: ValueDescriber = field(repr=False)

    def format_reasons(self, count: int = 3) -> list[list[str | None]]:
        """Describe the columns that raise each row's probability most, such as "account_days = 3 (+0.9)".

        Parameters
        ----------
        count : int, default=3
            The number of reasons per row.

        Returns
        -------
        list of list of str or None
            For each row, `count` reasons by descending contribution. The last may be negative, if few columns raise the
            probability. None fills the list if there are fewer columns.
        """
        contributions = self.contributions[:, self._describer.encoder.feature_indices]
        return _format_reasons(self._describer, self._rows, self._class_codes, contributions, count).tolist()

    def plot(self, row: int = 0, max_features: int = 10) -> Figure:
        """Return a bar chart of one row's largest contributions.

        Parameters
        ----------
        row : int, default=0
            The index of the row.
        max_features : int, default=10
            The number of columns to show. The others are summed in one bar.

        Returns
        -------
        matplotlib.figure.Figure
            The chart. It does not use pyplot; call its `savefig`.
        """
        contributions = self.contributions[row, self._describer.encoder.feature_indices]
        inputs = np.argsort(-np.abs(contributions), kind="stable")
        shown_inputs, other_inputs = np.split(inputs, [max_features])
        row_indices = np.array([row])
        [labels] = _describe_inputs(
            self._describer,
            self._rows.take_rows(row_indices),
            self._class_codes[row_indices],
            shown_inputs[None],
            contributions[None, shown_inputs],
        )
        base_value = float(np.broadcast_to(self.base_value, len(self.contributions))[row])
        return plot_contributions(
            labels, contributions[shown_inputs], contributions[other_inputs], base_value, str(self.classes[row])
        )


class ExplanationMixin:
    """Adds `explain` to a fitted model."""

    n_jobs: int | None
    classes_: np.ndarray
    rare_classes_: np.ndarray
    encoder_: OrdinalTableEncoder
    model_: StackedModel
    validation_: ValidationRecord | None
    operating_point_: OperatingPoint

    def explain(self, X: Any) -> Explanation:
        """Decompose each row's log-odds into the contributions of its columns.

        Trees use path attribution, and the other learners integrated gradients.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            The rows to explain, as for `predict`.

        Returns
        -------
        Explanation
            It has `contributions`, `base_value`, `feature_names`, `format_reasons(count)` and `plot(row)`.
        """
        rows = self._encode_rows(X)
        require_validation(self.validation_, "explain")
        column_names = self.encoder_.column_names
        if rows.row_count * len(column_names) > _MAX_CELL_COUNT:
            raise ValueError(
                f"explain returns at most {_MAX_CELL_COUNT:,} contributions; got {rows.row_count:,} rows of "
                f"{len(column_names):,} columns. Pass fewer rows."
            )
        class_codes = self._select_explained_classes(rows)
        base_values = np.empty(rows.row_count)
        contributions = np.zeros((rows.row_count, len(column_names)))

        def explain_chunk(chunk: slice) -> None:
            base_values[chunk], values = self.model_.compute_contributions(rows.take_rows(chunk), class_codes[chunk])
            contributions[chunk, self.encoder_.feature_indices] = values

        with limit_to_one_thread("blas"):
            ThreadPool(self.n_jobs).map(explain_chunk, self.model_.make_explanation_chunks(rows.row_count))
        base_value = float(base_values[0]) if len(self.classes_) == 2 and rows.row_count else base_values
        describer = ValueDescriber(self.encoder_, self.model_)
        return Explanation(
            contributions, base_value, column_names, self.classes_[class_codes], rows, class_codes, describer
        )

    def _compute_reasons(self, rows: EncodedRows, class_codes: np.ndarray, count: int) -> np.ndarray:
        """Return `format_reasons` for each row's class in `class_codes`, as an object array, in bounded memory."""
        require_validation(self.validation_, "reasons")
        describer = ValueDescriber(self.encoder_, self.model_)

        def format_chunk(chunk: slice) -> np.ndarray:
            chunk_rows = rows.take_rows(chunk)
            _, contributions = self.model_.compute_contributions(chunk_rows, class_codes[chunk])
            return _format_reasons(describer, chunk_rows, class_codes[chunk], contributions, count)

        with limit_to_one_thread("blas"):
            blocks = ThreadPool(self.n_jobs).map(format_chunk, self.model_.make_explanation_chunks(rows.row_count))
        return np.vstack([np.empty((0, count), object), *blocks])

    def _select_explained_classes(self, rows: EncodedRows) -> np.ndarray:
        """Return the code of the positive class for each row or, with more than two classes, of the predicted one."""
        if len(self.classes_) == 2:
            return np.full(rows.row_count, int(self.classes_[1] == self.rare_classes_[0]))
        return self.operating_point_.predict_class_codes(self.model_.predict_proba(rows, self.n_jobs))

    def _encode_rows(self, X: Any) -> EncodedRows:
        raise NotImplementedError


def _format_reasons(
    describer: ValueDescriber, rows: EncodedRows, class_codes: np.ndarray, contributions: np.ndarray, count: int
) -> np.ndarray:
    """Return an object array of shape (n_samples, count). `contributions` has a column for each input."""
    if not is_integer(count) or count < 1:
        raise ValueError(f"count must be an integer >= 1; got {count!r}.")
    inputs = np.argsort(-contributions, axis=1, kind="stable")[:, :count]
    top_contributions = np.take_along_axis(contributions, inputs, axis=1)
    descriptions = _describe_inputs(describer, rows, class_codes, inputs, top_contributions)
    reasons = np.full((rows.row_count, count), None, object)
    reasons[:, : inputs.shape[1]].flat = [
        f"{description} ({contribution:+z.1f})"
        for row_descriptions, row_contributions in zip(descriptions, top_contributions.tolist(), strict=True)
        for description, contribution in zip(row_descriptions, row_contributions, strict=True)
    ]
    return reasons


def _describe_inputs(
    describer: ValueDescriber, rows: EncodedRows, class_codes: np.ndarray, inputs: np.ndarray, contributions: np.ndarray
) -> list[list[str]]:
    """Describe the values of each row's `inputs`, which have these `contributions`. Both have one row per sample."""
    if not inputs.size:
        return [[] for _ in inputs]
    row_indices = np.arange(rows.row_count).repeat(inputs.shape[1])
    values = densify(rows.matrix[row_indices, inputs.ravel()]).reshape(inputs.shape).tolist()
    signs = np.sign(contributions).tolist()
    return [
        [
            describer.describe_value(index, value, rows.texts[index][row] if index in rows.texts else None, code, sign)
            for index, value, sign in zip(row_inputs, values[row], signs[row], strict=True)
        ]
        for row, (row_inputs, code) in enumerate(zip(inputs.tolist(), class_codes.tolist(), strict=True))
    ]
