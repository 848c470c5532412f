"""Score a file with a fitted model, one batch at a time."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import polars as pl

from cmote._classifiers.rare_event.batch_scorer import BatchScorer
from cmote._classifiers.rare_event.drift_report import DriftReport
from cmote._classifiers.rare_event.output_columns import get_class_names, make_output_column_names, select_output_labels
from cmote._classifiers.rare_event.predictor import RareEventPredictor
from cmote._classifiers.rare_event.top_rows import TopRowSelector
from cmote._io.spool import FrameSpool
from cmote._io.table_file import INPUT_ROW_INDEX, LINE_NUMBER, Severity, TableFile, col
from cmote._tables.column_selection import PREDICTION_COLUMN
from cmote.cli.jobs.prediction_input import (
    find_similar_categories,
    match_feature_columns,
    score_file_rows,
    select_features,
)
lazy from cmote._tables.source import ProgressCallback

# Up to these sizes, the slower code paths take less time than importing pyarrow and numba for the fast ones.
_MAX_SMALL_FILE_CELL_COUNT = 20_000
_MAX_SMALL_FILE_ROW_COUNT = 2000
_FORMULA_START_REGEX = r"^(\s*[=+\-@])"


class PredictJob:
    """Appends a model's prediction, class probabilities and reasons to each row of a file.

    `score_rows` reads the whole file before `iter_batches` yields anything, so that invalid values and drift are
    known before any output is written, also to a pipe.

    Attributes
    ----------
    class_names
        The model's classes, formatted as in the training file.
    predicted_counts
        The number of rows predicted for each class, of shape (n_classes,). It is final only once `iter_batches` is
        exhausted.
    """

    def __init__(
        self, model: RareEventPredictor, file: TableFile, report_progress: ProgressCallback, reason_count: int = 0
    ) -> None:
        self._model = model
        self._file = file
        self._report_progress = report_progress
        self._reason_count = reason_count
        self._scorer = BatchScorer(model, reason_count)
        self._probabilities = FrameSpool(file.resources)
        self._row_count = 0
        classes = model.classes_.tolist()
        self.class_names = get_class_names(classes, model.metadata_)
        self.predicted_counts = np.zeros(len(classes), int)
        self._output_names = make_output_column_names(self.class_names, file.schema, reason_count)
        self._feature_columns = list(match_feature_columns(model, file).values())
        self._labels = pl.Series(select_output_labels(classes, self.class_names))
        if self._labels.dtype != pl.String:  # write labels such as +1 or True as in the training file
            formatter = col(PREDICTION_COLUMN).replace_strict(self._labels, self.class_names)
            file.dialect.formatters[PREDICTION_COLUMN] = formatter

    def score_rows(self) -> DriftReport | None:
        """Compute and store the probabilities of all rows. Return their drift, or None if the model has no profile."""
        similarity_notes: dict[str, str] = {}
        batches = filter(len, self._file.iter_batches([*self._feature_columns, LINE_NUMBER]))
        first_batches = list(islice(batches, 2))
        if len(first_batches) == 1 and first_batches[0].height <= _MAX_SMALL_FILE_ROW_COUNT:
            self._model.encoder_.max_cellwise_row_count = _MAX_SMALL_FILE_CELL_COUNT // len(self._feature_columns)
            self._model.model_.disable_kernels()
        for batch in chain(first_batches, batches):
            self._report_progress("Scoring rows", self._row_count, 0)
            features = select_features(self._model, self._file, batch)
            y_proba = score_file_rows(self._scorer, self._file, features, batch[LINE_NUMBER])
            self._probabilities.append(pl.from_numpy(y_proba, orient="row"))
            similarity_notes = find_similar_categories(self._model, self._file, batch) | similarity_notes
            self._row_count += batch.height
        for text in similarity_notes.values():
            self._file.add_note(text, Severity.WARNING)
        return self._scorer.make_drift_report()

    def iter_batches(self, top_count: int | None, escape_formulas: bool) -> Iterator[pl.DataFrame]:
        """Yield the scored rows for `write_table`. An empty file yields one empty batch with all output columns.

        With `top_count`, that many rows are flagged instead of those above the threshold. With `escape_formulas`, a
        reason that a spreadsheet program would evaluate is preceded by an apostrophe.
        """
        selector = None
        if top_count is not None:
            score_batches = (self._sum_positive_proba(frame.to_numpy()) for frame in self._probabilities)
            selector = TopRowSelector(top_count, score_batches)
        for batch, y_proba in self._iter_scored_batches():
            start = int(self.predicted_counts.sum())
            self._report_progress("Writing rows", start, self._row_count)
            class_codes = self._predict_class_codes(y_proba, selector)
            self.predicted_counts += np.bincount(class_codes, minlength=len(self.predicted_counts))
            reasons = self._compute_reasons(batch, class_codes)
            if escape_formulas:
                reasons = [column.str.replace(_FORMULA_START_REGEX, "'$1") for column in reasons]
            row_indices = pl.Series(np.arange(start, start + batch.height))
            columns = [self._labels.gather(class_codes), *map(pl.Series, y_proba.T), *reasons, row_indices]
            names = [*self._output_names, INPUT_ROW_INDEX]
            yield batch.hstack([values.alias(name) for name, values in zip(names, columns, strict=True)])

    def _iter_scored_batches(self) -> Iterator[tuple[pl.DataFrame, np.ndarray]]:
        """Yield each batch of all columns with its probabilities. Its size may differ from that in `score_rows`."""
        pending = np.empty((0, len(self.class_names)))
        if not self._row_count:
            yield pl.DataFrame(schema=self._file.schema), pending
        stored_frames = iter(self._probabilities)
        for batch in filter(len, self._file.iter_batches()):
            while len(pending) < batch.height:
                pending = np.vstack([pending, next(stored_frames).to_numpy()])
            yield batch, pending[: batch.height]
            pending = pending[batch.height :]

    def _sum_positive_proba(self, y_proba: np.ndarray) -> np.ndarray:
        """Return each row's probability of a positive class, summed in an order that no memory layout affects."""
        return sum(y_proba.T[self._scorer.is_positive_class], np.zeros(len(y_proba)))

    def _predict_class_codes(self, y_proba: np.ndarray, selector: TopRowSelector | None) -> np.ndarray:
        """Apply the model's threshold or, with `selector`, give exactly the selected rows a positive class."""
        if selector is None:
            return self._model.operating_point_.predict_class_codes(y_proba)
        is_flagged = selector.select_rows(self._sum_positive_proba(y_proba))
        return np.where(is_flagged[:, None] == self._scorer.is_positive_class, y_proba, -1).argmax(axis=1)

    def _compute_reasons(self, batch: pl.DataFrame, class_codes: np.ndarray) -> list[pl.Series]:
        """Return the reason columns of `batch`, which are null in the rows that are not flagged."""
        if not self._reason_count:
            return []
        is_flagged = self._scorer.is_positive_class[class_codes]
        flagged_rows = select_features(self._model, self._file, batch)[np.flatnonzero(is_flagged)]
        return [pl.Series(texts, dtype=pl.String) for texts in self._scorer.compute_reasons(flagged_rows, class_codes)]
