"""The evaluation of a fitted model on labeled rows. It does not import scikit-learn."""

import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from cmote._classifiers.rare_event.batch_scorer import BatchScorer
from cmote._classifiers.rare_event.drift_report import DriftReport
from cmote._classifiers.rare_event.input_schema import normalize_table, parse_iso_times
from cmote._classifiers.rare_event.oof_metrics import EvaluationCurves, IntervalEstimate, OutOfFoldPredictions
from cmote._classifiers.rare_event.output_columns import get_class_names
from cmote._classifiers.rare_event.period_scores import PeriodScores, compute_period_scores
from cmote._classifiers.rare_event.predictor import RareEventPredictor
from cmote._classifiers.rare_event.summary import summarize_model
from cmote._io.atomic_write import write_html
from cmote._preprocessing.category_keys import make_canonical_key
from cmote._preprocessing.feature_spec import FeatureKind, to_json_scalar
from cmote._reporting.evaluation_summary import EvaluationSummary, find_score_changes
from cmote._reporting.model_summary import ModelSummary
from cmote._tables.base import ColumnKind, Table
from cmote._tables.column_matching import match_column_names
from cmote._tables.dispatch import open_table
from cmote._tables.labels import EncodedLabels
from cmote._utils.formatting import format_names
from cmote.model_selection._row_values import check_time_kind, read_weight_column, resolve_row_values
lazy from cmote._reporting.model_report import render_evaluation_report

_VERSION_1_NOTE = "Drift was not checked, because a version 1 model file has no profile of the training rows."


@dataclass(repr=False)
class ModelEvaluation:
    """The result of `RareEventClassifier.evaluate`. It prints as a table of measured and expected scores.

    Attributes
    ----------
    scores : dict of str to IntervalEstimate
        The measured scores, with the keys of `scores_`.
    expected_scores : dict of str to IntervalEstimate
        The model's `scores_`.
    changes : dict of str to str
        "lower" or "higher" for each score whose measured and expected 95% intervals do not overlap.
    curves : EvaluationCurves
        The measured precision-recall and calibration curves, like `curves_`.
    periods : list of PeriodScores
        The `start`, `row_count`, `base_rate`, `flagged`, `precision` and `recall` of each time period. It is empty
        without a time column.
    drift : DriftReport or None
        The result of `check_drift`, or None for a model from a version 1 file.
    row_count : int
        The number of rows.
    notes : list of str
        Messages about how the rows were read and scored.
    """

    scores: dict[str, IntervalEstimate]
    curves: EvaluationCurves
    periods: list[PeriodScores]
    drift: DriftReport | None
    row_count: int
    notes: list[str]
    _model_summary: ModelSummary

    @property
    def expected_scores(self) -> dict[str, IntervalEstimate]:
        """The model's `scores_`."""
        return {name: IntervalEstimate(*estimate) for name, estimate in self._model_summary.scores.items()}

    @property
    def changes(self) -> dict[str, str]:
        """The direction of each significant change from the expected scores."""
        return find_score_changes(self.scores, self.expected_scores)

    def to_json(self) -> str:
        """Return the result as JSON.

        Returns
        -------
        str
            An object with the keys `rows`, `goal`, `threshold`, `scores`, `expected_scores`, `changes`,
            `calibration`, `periods`, `drift` and `notes`. Each score has a `value`, `low` and `high`.
        """
        drift = None
        if self.drift is not None:
            drift = [finding._asdict() | {"column": str(finding.column)} for finding in self.drift.findings]
        document = {
            "rows": self.row_count,
            "goal": self._model_summary.goal,
            "threshold": self._model_summary.threshold,
            "scores": {name: estimate._asdict() for name, estimate in self.scores.items()},
            "expected_scores": {name: estimate._asdict() for name, estimate in self.expected_scores.items()},
            "changes": self.changes,
            "calibration": {"predicted": self.curves.predicted.tolist(), "observed": self.curves.observed.tolist()},
            "periods": [period._asdict() for period in self.periods],
            "drift": drift,
            "notes": self.notes,
        }
        return json.dumps(document, indent=2, allow_nan=False)

    def write_report(self, path: str | PathLike[str], *, title: str = "", force: bool = False) -> None:
        """Write a self-contained HTML report with the scores, curves, periods and drift.

        Parameters
        ----------
        path : str or path-like
            The output file.
        title : str, default=""
            Name of the dataset, shown in the heading.
        force : bool, default=False
            Whether to replace an existing file. If False, an existing file raises FileExistsError.
        """
        write_html(path, render_evaluation_report(self._summarize(), title), force)

    def __repr__(self) -> str:
        return self._summarize().format_text()

    def _summarize(self) -> EvaluationSummary:
        """Return the data that the text and the report show."""
        return EvaluationSummary(
            self._model_summary, self.row_count, self.scores, self.curves, self.periods, self.drift, self.notes
        )


def find_default_columns(model: RareEventPredictor, names: Sequence[Hashable]) -> tuple[str | None, str | None]:
    """Return the group column and the time column of `fit`, each if it is among `names`.

    Without a time column, the first date feature is used.
    """
    group_names = []
    time_names = [name for name, kind in model.feature_kinds_.items() if kind == FeatureKind.DATE]
    if model.validation_ is not None:
        group_names.append(model.validation_.group_column)
        time_names.insert(0, model.validation_.time_column)

    def find_first(candidates: Sequence[Hashable]) -> str | None:
        texts = [candidate for candidate in candidates if isinstance(candidate, str)]
        matches = match_column_names(texts, [name for name in names if isinstance(name, str)])
        return next((matches[text] for text in texts if text in matches), None)

    return find_first(group_names), find_first(time_names)


def evaluate_model(
    model: RareEventPredictor, X: Any, y: Any, sample_weight: np.ndarray | None, groups: Any, time: Any
) -> ModelEvaluation:
    """Return the result of `RareEventClassifier.evaluate`. `sample_weight` must be validated."""
    scorer = BatchScorer(model)
    y_proba = scorer.score_batch(X)
    table = open_table(X)
    default_group, default_time = find_default_columns(model, table.column_names)
    return evaluate_predictions(
        model,
        y_proba,
        scorer.make_drift_report(),
        table,
        EncodedLabels(y),
        sample_weight=sample_weight,
        group=default_group if groups is None else groups,
        time=default_time if time is None else time,
    )


def evaluate_predictions(
    model: RareEventPredictor,
    y_proba: np.ndarray,
    drift: DriftReport | None,
    table: Table,
    labels: EncodedLabels,
    *,
    sample_weight: np.ndarray | None = None,
    group: Any = None,
    time: Any = None,
) -> ModelEvaluation:
    """Return the evaluation of the probabilities `y_proba`.

    `table` needs only the weight column and the columns that `group` and `time` name, if any.
    """
    labels.check_row_count(len(y_proba))
    y_true = _match_classes(model, labels.classes)[labels.codes]
    y_pred = model.operating_point_.predict_class_codes(y_proba)
    table = normalize_table(table)
    values = table.to_values(table.build_encodings())
    weights = np.ones(len(y_true))
    for factors in sample_weight, read_weight_column(table, labels, values):
        if factors is not None:
            weights *= factors
    is_positive_class = np.isin(model.classes_, model.rare_classes_)
    is_positive = is_positive_class[y_true]
    if not (weights @ is_positive and weights @ ~is_positive):
        raise ValueError(
            f"The labels must include both positive rows ({format_names(model.rare_classes_.tolist())}) and negative "
            f"rows with a nonzero weight; got the classes {format_names(labels.classes)}."
        )

    groups = np.arange(len(y_true))
    if group is not None:
        groups = np.unique(resolve_row_values("groups", group, table, values)[0], return_inverse=True)[1]
    periods = []
    if time is not None:
        times, kind = resolve_row_values("time", parse_iso_times(time), table, values)
        check_time_kind(kind)
        is_date = kind == ColumnKind.TEMPORAL
        periods = compute_period_scores(
            times, is_date, is_positive, is_positive_class[y_pred], y_pred == y_true, weights
        )
    rows = slice(None) if weights.all() else np.flatnonzero(weights)
    predictions = OutOfFoldPredictions(
        y_true[rows], y_proba[rows], y_pred[rows], weights[rows], groups[rows], (~is_positive_class).astype(float)
    )
    return ModelEvaluation(
        scores=predictions.compute_scores(),
        curves=predictions.compute_curves(),
        periods=periods,
        drift=drift,
        row_count=len(y_true),
        notes=[_VERSION_1_NOTE] if drift is None else [],
        _model_summary=summarize_model(model),
    )


def _match_classes(model: RareEventPredictor, labels: Sequence[object]) -> np.ndarray:
    """Return the index in `classes_` of each of `labels`, which may be written differently, as "1" is for 1."""
    classes = model.classes_.tolist()
    codes_by_key: dict[Hashable, set[int]] = {}
    for code, spellings in enumerate(zip(classes, get_class_names(classes, model.metadata_), strict=True)):
        for spelling in spellings:
            codes_by_key.setdefault(make_canonical_key(to_json_scalar(spelling)), set()).add(code)
    codes = []
    for label in labels:
        key = make_canonical_key(to_json_scalar(label))
        matches = {classes.index(label)} if label in classes else codes_by_key.get(key, set())
        if len(matches) != 1:
            raise ValueError(f"The label {label!r} is not one of the model's classes, {format_names(classes)}.")
        codes.append(min(matches))
    return np.array(codes, int)
