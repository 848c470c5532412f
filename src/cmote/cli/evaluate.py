"""`cmote evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cmote._io.atomic_write import check_input_path, check_output_path
from cmote._reporting.escaping import escape_control_characters
from cmote.cli import options
from cmote.cli.console import show_progress
lazy from cmote._classifiers.rare_event.predictor import load_predictor
lazy from cmote.cli.jobs.evaluate import evaluate_file
lazy from cmote.cli.jobs.prediction_input import open_prediction_input


@options.add_read_options
def run_evaluate(
    model_path: Annotated[Path, typer.Argument(metavar="MODEL", help="Saved by `cmote fit`, or in Python.")],
    input_path: Annotated[Path, typer.Argument(metavar="LABELED", help="New rows with labels, in any input format.")],
    target: Annotated[
        str | None,
        typer.Option("--target", "-t", metavar="COLUMN", help="The labels. By default the model's target column."),
    ] = None,
    goal: Annotated[
        str | None, typer.Option("--goal", metavar="GOAL", help="Replaces the saved goal, as in `cmote predict`.")
    ] = None,
    time: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="For the scores by period. By default the model's time column.")
    ] = None,
    report_path: options.ReportPath = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
    force: options.Force = False,
    jobs: options.Jobs = None,
    **read_options: Any,
) -> None:
    """Measure a saved model on labeled rows, and compare its scores with those expected."""
    check_input_path(model_path)
    options.check_report_path(report_path, input_path, force)
    if report_path is not None:
        check_output_path(report_path, model_path, force)

    model = load_predictor(model_path)
    model.n_jobs = jobs
    if goal is not None:
        model.set_goal(goal)
    with (
        show_progress() as report_progress,
        open_prediction_input(model, input_path, target or model.target_name_, **read_options) as file,
    ):
        model.target_name_ = file.target  # a model without column names must not count it as a feature
        evaluation = evaluate_file(model, file, time, report_progress)
    if report_path is not None:
        evaluation.write_report(report_path, title=options.get_report_title(input_path), force=force)
    print(evaluation.to_json() if as_json else evaluation)
    if report_path is not None:
        typer.echo(escape_control_characters(f"Wrote {report_path}"), err=True)
