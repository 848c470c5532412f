"""Scoring of a table that arrives in batches, from a file or on Spark, with one drift check over all of them."""

from typing import Any

import numpy as np

from cmote._classifiers.rare_event.drift import DriftMonitor
from cmote._classifiers.rare_event.drift_report import DriftReport
from cmote._classifiers.rare_event.validation import require_validation


class BatchScorer:
    """Computes the probabilities and reasons of successive batches, without the warnings of `predict_proba`.

    Parameters
    ----------
    model : RareEventPredictor
    reason_count : int, default=0
        The number of columns that `compute_reasons` returns.

    Attributes
    ----------
    is_positive_class : ndarray of shape (n_classes,)
        Whether a row that is predicted to have the class counts as flagged.
    """

    def __init__(self, model: Any, reason_count: int = 0) -> None:
        if reason_count:
            require_validation(model.validation_, "reasons")
        self._model = model
        self._reason_count = reason_count
        self._monitor = None if model.drift_profile_ is None else DriftMonitor(model.drift_profile_, model.encoder_)
        self._row_count = 0
        self._flagged_count = 0
        self.is_positive_class = np.isin(model.classes_, model.rare_classes_)

    def score_batch(self, X: Any) -> np.ndarray:
        """Return the probabilities of X, of shape (n_rows, n_classes), and add X to the drift statistics."""
        rows = self._model._encode_rows(X)
        y_proba = self._model.model_.predict_proba(rows, self._model.n_jobs)
        if self._monitor is not None:
            self._monitor.add_batch(rows.matrix)
        self._row_count += len(y_proba)
        class_codes = self._model.operating_point_.predict_class_codes(y_proba)
        self._flagged_count += int(self.is_positive_class[class_codes].sum())
        return y_proba

    def compute_reasons(self, X_flagged: Any, class_codes: np.ndarray) -> list[list[str | None]]:
        """Return the reason columns of a batch, which are None in the rows that are not flagged.

        `class_codes` has the predicted class of every row, and `X_flagged` the features of the flagged rows only.
        """
        is_flagged = self.is_positive_class[class_codes]
        reasons = np.full((len(is_flagged), self._reason_count), None)
        if is_flagged.any():
            rows = self._model._encode_rows(X_flagged)
            reasons[is_flagged] = self._model._compute_reasons(rows, class_codes[is_flagged], self._reason_count)
        return reasons.T.tolist()

    def make_drift_report(self) -> DriftReport | None:
        """Return the drift of all batches so far, or None if the model has no drift profile."""
        if self._monitor is None:
            return None
        flagged_share = self._flagged_count / max(self._row_count, 1)
        return self._monitor.make_report(flagged_share, self._model.scores_["flagged"].value)
