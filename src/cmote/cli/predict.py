"""`cmote predict`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from cmote._io.atomic_write import check_input_path, check_output_path
from cmote._io.extensions import STANDARD_STREAM, WRITABLE_FORMATS, FileFormat, detect_format
from cmote._reporting.escaping import escape_control_characters
from cmote._utils.formatting import format_count, format_list
from cmote.cli import options
from cmote.cli.console import show_progress
lazy from cmote._classifiers.rare_event.predictor import load_predictor
lazy from cmote._io.write import write_table
lazy from cmote._reporting.number_format import format_percent
lazy from cmote.cli.jobs.predict import PredictJob
lazy from cmote.cli.jobs.prediction_input import open_prediction_input

_MAX_LISTED_CLASSES = 10
_MAX_REASON_COUNT = 100

_Goal = Annotated[
    str | None,
    typer.Option("--goal", metavar="GOAL", help="Replaces the saved goal, as in top=2% or threshold=0.05."),
]
_TopCount = Annotated[
    int | None, typer.Option("--top", min=1, metavar="N", help="Flag exactly the N most probable rows of this file.")
]
_ReasonCount = Annotated[
    int,
    typer.Option("--reasons", min=0, max=_MAX_REASON_COUNT, metavar="N", help="Add N reasons to each flagged row."),
]
_AllowDrift = Annotated[
    bool, typer.Option("--allow-drift", help="Write the output even if an important column is broken.")
]


@options.add_read_options
def run_predict(
    model_path: Annotated[Path, typer.Argument(metavar="MODEL", help="Saved by `cmote fit`, or in Python.")],
    input_path: options.InputPath,
    output_path: options.OutputPath,
    goal: _Goal = None,
    top_count: _TopCount = None,
    reason_count: _ReasonCount = 0,
    allow_drift: _AllowDrift = False,
    force: options.Force = False,
    jobs: options.Jobs = None,
    **read_options: Any,
) -> None:
    """Write the table with a model's prediction, and each class's probability, added to every row."""
    if goal is not None and top_count is not None:
        raise typer.BadParameter("pass --goal or --top, not both")
    output_format = detect_format(output_path, WRITABLE_FORMATS)
    for path in (model_path, input_path):
        check_input_path(path)
        check_output_path(output_path, path, force=True)
    check_output_path(output_path, None, force)

    model = load_predictor(model_path)
    model.n_jobs = jobs
    if goal is not None:
        model.set_goal(goal)
    with show_progress() as report_progress, open_prediction_input(model, input_path, **read_options) as file:
        job = PredictJob(model, file, report_progress, reason_count)
        drift = job.score_rows()
        if drift is not None and drift.broken_columns and not allow_drift:
            raise ValueError(f"{drift.broken_message} Nothing was written. Repair the file, or pass --allow-drift.")
        batches = job.iter_batches(top_count, escape_formulas=output_format == FileFormat.DELIMITED)
        write_table(output_path, batches, file, force=force)

    lines = [*file.note_texts, _describe_predictions(job)]
    if not model.found_signal_:
        lines.append(model.notes_[0])
    if goal is not None and model.operating_point_.infeasible_goal_message:
        lines.append(model.operating_point_.infeasible_goal_message)
    if drift is not None:
        lines += (drift if top_count is None else replace(drift, flagged_share=None)).summary_lines
    is_piped = output_path == STANDARD_STREAM
    rows = format_count(job.predicted_counts.sum(), "row")
    lines.append(f"Wrote {rows} to {'standard output' if is_piped else output_path}.")
    typer.echo("\n".join(map(escape_control_characters, lines)), err=is_piped)


def _describe_predictions(job: PredictJob) -> str:
    """Return a sentence with the number of rows predicted for each class, in descending order."""
    class_counts = job.predicted_counts.tolist()
    row_count = sum(class_counts)
    ranked_classes = sorted(zip(class_counts, job.class_names, strict=True), key=lambda pair: -pair[0])
    predictions = [
        f"{name} for {format_count(count, 'row')} ({format_percent(count / max(row_count, 1))})"
        for count, name in ranked_classes
    ]
    return f"Predicted {format_list(predictions, _MAX_LISTED_CLASSES)}."
