"""`cmote fit`."""

from pathlib import Path
from typing import Annotated, Any

import typer
lazy from rich.table import Table

from cmote._io.atomic_write import check_output_path, write_atomically
from cmote._io.extensions import READABLE_FORMATS, STANDARD_STREAM, get_extension
from cmote._reporting.escaping import escape_control_characters, format_command, format_path_argument
from cmote.cli import model_options, options
from cmote.cli.console import make_console, show_progress
lazy from cmote._classifiers.rare_event.serialization import check_model_path
lazy from cmote._reporting.model_report import render_model_report
lazy from cmote._reporting.model_summary import ModelSummary, format_score_rows
lazy from cmote._reporting.number_format import format_percent
lazy from cmote.cli.input_file import open_input, resolve_features, resolve_split_column
lazy from cmote.cli.jobs.fit import fit_file
lazy from cmote.metrics._threshold import parse_goal

_MAX_LISTED_FEATURES = 5
Goal = Annotated[
    str,
    typer.Option(
        "--goal",
        metavar="GOAL",
        help='Sets the threshold: f1, f2, g_mean, mcc, or like "precision>=0.8", "recall>=0.9", top=1%, cost=20 or '
        "threshold=0.05.",
    ),
]


@options.add_read_options
def run_fit(
    input_path: options.InputPath,
    model_path: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="Such as fraud.cmote.")],
    target: options.Target = None,
    goal: Goal = "f1",
    report_path: options.ReportPath = None,
    group: options.Group = None,
    time: options.Time = None,
    carry: options.Excluded = None,
    keep: options.Keep = None,
    categorical: options.Categorical = None,
    text: model_options.Text = None,
    positive: model_options.Positive = None,
    allow_resampled: model_options.AllowResampled = False,
    seed: options.Seed = 0,
    force: options.Force = False,
    jobs: options.Jobs = None,
    **read_options: Any,
) -> None:
    """Fit a classifier for the minority class, save it, and print its expected scores."""
    reserved_extensions = (*filter(None, READABLE_FORMATS), ".html", ".htm")
    if model_path == STANDARD_STREAM or get_extension(model_path) in reserved_extensions:
        raise ValueError(f"--output must not be '-' or have a table or HTML extension; got {model_path}. Use .cmote.")
    check_output_path(model_path, input_path, force)
    options.check_report_path(report_path, input_path, force)
    parse_goal(goal)
    check_model_path(model_path, force)

    with (
        show_progress() as report_progress,
        open_input(
            input_path, target, oversampling_ratio=1, categorical=categorical, carry=carry, **read_options
        ) as file,
    ):
        group = resolve_split_column(file, "group", group)
        time = resolve_split_column(file, "time", time)
        params = {
            "goal": goal,
            "random_state": seed,
            "n_jobs": jobs,
            "carry": resolve_features(file, carry),
            "keep": resolve_features(file, keep),
            "categorical_features": resolve_features(file, categorical),
            **model_options.resolve_model_options(file, text, positive, allow_resampled),
        }
        model, summary = fit_file(file, params, group, time, report_progress)

    predict_command = format_command(
        ["cmote", "predict", format_path_argument(model_path), "NEW.csv", "-o", "SCORED.csv"]
    )
    predict_command = predict_command or "cmote predict MODEL NEW.csv -o SCORED.csv"
    if report_path is None:
        model.save(model_path, force=force)
    else:
        with write_atomically(report_path, force) as temporary_path:
            html = render_model_report(summary, options.get_report_title(input_path), predict_command)
            temporary_path.write_text(html, encoding="utf-8", errors="replace")
            model.save(model_path, force=force)
    written_paths = f"{model_path} and {report_path}" if report_path else model_path
    _print_summary(summary, f"Wrote {written_paths}. To score new rows: {predict_command}")


def _print_summary(summary: ModelSummary, last_line: str) -> None:
    """Print the expected scores, the most important features and the notes."""
    console = make_console()
    for warning in summary.warnings:
        console.print(escape_control_characters(warning) + "\n", style="bold red", soft_wrap=True)
    console.print(escape_control_characters(summary.format_headline()) + "\n", style="bold", soft_wrap=True)

    table = Table("", box=None, pad_edge=False)
    for header in ("Expected", "95% interval"):
        table.add_column(header, justify="right")
    for row in format_score_rows(summary.scores).values():
        table.add_row(*row)
    console.print(table)

    features = [
        f"{name} ({format_percent(importance)})"
        for name, importance in summary.feature_importances.items()
        if importance
    ]
    lines = ["", summary.format_evaluation_details()]
    if features:
        lines.append(f"Most important features: {', '.join(features[:_MAX_LISTED_FEATURES])}.")
    console.print("\n".join(map(escape_control_characters, [*lines, *summary.notes, last_line])), soft_wrap=True)
