"""Evaluate a fitted model on a labeled file. Only the probabilities and at most four columns are held in memory."""

import numpy as np
import polars as pl

from cmote._classifiers.rare_event.batch_scorer import BatchScorer
from cmote._classifiers.rare_event.evaluation import ModelEvaluation, evaluate_predictions, find_default_columns
from cmote._classifiers.rare_event.predictor import RareEventPredictor
from cmote._io.table_file import LINE_NUMBER, TableFile
from cmote._tables.column_selection import WEIGHT_COLUMN
from cmote._tables.dispatch import open_table
from cmote._tables.labels import EncodedLabels
from cmote._tables.source import ProgressCallback
from cmote.cli.jobs.prediction_input import match_feature_columns, score_file_rows, select_features


def evaluate_file(
    model: RareEventPredictor, file: TableFile, time: str | None, report_progress: ProgressCallback
) -> ModelEvaluation:
    """Return the evaluation of `model` on `file`. `time` names the column for the scores by period."""
    group, default_time = find_default_columns(model, file.schema.names())
    time = default_time if time is None else file.resolve_column(time)
    retained_columns = [name for name in file.schema if name in (file.target, group, time, WEIGHT_COLUMN)]
    read_columns = dict.fromkeys([*match_feature_columns(model, file).values(), *retained_columns, LINE_NUMBER])
    scorer = BatchScorer(model)
    probabilities = []
    frames = []
    row_count = 0
    for batch in filter(len, file.iter_batches(list(read_columns))):
        report_progress("Scoring rows", row_count, 0)
        probabilities.append(score_file_rows(scorer, file, select_features(model, file, batch), batch[LINE_NUMBER]))
        frames.append(pl.DataFrame([batch.get_column(name) for name in retained_columns]))
        row_count += batch.height

    frame = pl.concat(frames)
    labels = EncodedLabels(frame.get_column(file.target))
    evaluation = evaluate_predictions(
        model, np.vstack(probabilities), scorer.make_drift_report(), open_table(frame), labels, group=group, time=time
    )
    evaluation.notes += file.note_texts
    return evaluation
