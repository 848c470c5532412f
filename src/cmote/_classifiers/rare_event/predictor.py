"""The inference half of `RareEventClassifier`. It avoids scikit-learn, whose import would dominate a small job."""

import warnings
from collections.abc import Hashable
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from cmote._classifiers.rare_event.batch_scorer import BatchScorer
from cmote._classifiers.rare_event.drift import MIN_ROW_COUNT, DriftMonitor, DriftProfile
from cmote._classifiers.rare_event.drift_report import DriftReport
from cmote._classifiers.rare_event.encoded_rows import EncodedRows
from cmote._classifiers.rare_event.explanation import ExplanationMixin
from cmote._classifiers.rare_event.goal_mixin import GoalMixin
from cmote._classifiers.rare_event.oof_metrics import EvaluationCurves
from cmote._classifiers.rare_event.serialization import read_model
from cmote._preprocessing.feature_spec import FeatureKind
from cmote._preprocessing.ordinal_encoder import OrdinalTableEncoder
from cmote._tables.column_matching import check_feature_count
from cmote._utils.estimator import set_input_features
from cmote.errors import CmoteWarning

_PACKAGE_DIRECTORY = str(Path(__file__).parents[2])


class RareEventPredictor(GoalMixin, ExplanationMixin):
    """A fitted model that can only predict. `RareEventClassifier` documents the attributes."""

    n_jobs: int | None = None
    n_features_in_: int
    classes_: np.ndarray
    encoder_: OrdinalTableEncoder
    drift_profile_: DriftProfile | None
    curves_: EvaluationCurves
    feature_importances_: np.ndarray
    found_signal_: bool
    target_name_: str | None
    notes_: list[str]
    metadata_: dict[str, Any]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return calibrated class probabilities, of shape (n_samples, n_classes)."""
        rows = self._encode_rows(X)
        if rows.row_count >= MIN_ROW_COUNT and self.drift_profile_ is not None:
            monitor = DriftMonitor(self.drift_profile_, self.encoder_, important_only=True)
            monitor.add_batch(rows.matrix)
            if message := monitor.make_report().broken_message:
                warnings.warn(message, CmoteWarning, skip_file_prefixes=(_PACKAGE_DIRECTORY,))
        return self.model_.predict_proba(rows, self.n_jobs)

    def predict(self, X: Any) -> np.ndarray:
        """Predict labels at the threshold for `goal`. The result is not necessarily the most probable class.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            Rows to predict. The columns of a dataframe are matched by name, and extra ones are ignored. Without names,
            `X` must have exactly the columns of `fit`, in the same order. Unknown categories are allowed.
            In 200 rows or more, a broken important column gives a `CmoteWarning`; see `check_drift`.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predicted labels.
        """
        return self.predict_from_proba(self.predict_proba(X))

    def predict_from_proba(self, y_proba: np.ndarray) -> np.ndarray:
        """Return the labels that `predict` gives for rows with these probabilities.

        Parameters
        ----------
        y_proba : ndarray of shape (n_samples, n_classes)
            The output of `predict_proba`.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predicted labels.
        """
        return self.classes_[self.operating_point_.predict_class_codes(y_proba)]

    def check_drift(self, X: Any) -> DriftReport:
        """Compare new rows with the training rows, column by column and by the share that is flagged.

        An important column is broken if it is nearly all missing, unknown or a placeholder, or is in another unit.
        Later dates and a few new categories are not drift.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            The rows to check, as for `predict`. Fewer than 200 rows give no findings.

        Returns
        -------
        DriftReport
            Its `columns` are the names of the drifted columns, and `broken_columns` those of the broken ones. It also
            has `findings`, `flagged_share` and `expected_flagged_share`, and prints as a table.
        """
        self._check_is_fitted()
        scorer = BatchScorer(self)
        scorer.score_batch(X)
        if (report := scorer.make_drift_report()) is None:
            raise ValueError("check_drift needs a drift profile, which a version 1 model file lacks. Refit the model.")
        return report

    @property
    def threshold_(self) -> float | None:
        """The probability above which the minority class is predicted, or None with more than two classes."""
        return self.operating_point_.threshold

    @property
    def feature_kinds_(self) -> dict[Hashable, FeatureKind]:
        """The kind of each column that prediction requires, in the order of the training table."""
        encoder = self.encoder_
        column_indices = np.sort(encoder.feature_indices).tolist()
        return {encoder.column_names[index]: encoder.get_feature_spec(index).kind for index in column_indices}

    @property
    def categories_(self) -> dict[Hashable, list[object]]:
        """The known values of each categorical column."""
        return {
            self.encoder_.column_names[index]: list(feature_spec.levels)
            for index, feature_spec in self.encoder_.feature_specs.items()
            if feature_spec.levels is not None
        }

    def _restore_fitted_attributes(self, attributes: dict[str, Any]) -> Self:
        """Set the attributes that `read_model` returns."""
        for name, value in attributes.items():
            setattr(self, name, value)
        set_input_features(self, self.encoder_.column_names)
        return self

    def _encode_rows(self, X: Any) -> EncodedRows:
        """Return the input of `model_`. Raise if the columns of `X` do not match those of `fit`."""
        shape: Any = getattr(X, "shape", ())
        if len(shape) == 2 and not hasattr(X, "columns"):
            check_feature_count(self, shape[1])
        return EncodedRows.from_encoder_output(self.encoder_, self.encoder_.transform(X), self.encoder_.read_texts(X))


def load_predictor(path: str | PathLike[str]) -> RareEventPredictor:
    """Load a saved model for prediction only, without importing scikit-learn."""
    params, attributes = read_model(path)
    return RareEventPredictor()._restore_fitted_attributes(attributes | {"goal": params["goal"]})
