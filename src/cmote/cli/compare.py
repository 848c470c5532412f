"""`cmote compare`."""

from typing import Annotated, Any

import typer

from cmote._reporting.escaping import escape_control_characters
from cmote._utils.warning_filters import ignore_warnings
from cmote.cli import model_options, options
from cmote.cli.console import make_console, show_progress
from cmote.errors import CmoteWarning
lazy from cmote._classifiers.rare_event.output_columns import is_output_column
lazy from cmote.cli.input_file import drop_unset_options, open_input, resolve_features, resolve_split_column
lazy from cmote.evaluation._code_generation import InputFileSpec
lazy from cmote.evaluation._compare import compare
lazy from cmote.evaluation._console import print_comparison

Methods = Annotated[
    list[str] | None,
    typer.Option(
        "--method",
        "--methods",
        "-m",
        metavar="NAMES",
        help="Comma-separated: weights, threshold or methods of `cmote resample`; or all. By default a short list.",
    ),
]
Classifiers = Annotated[
    list[str] | None,
    typer.Option(
        "--classifier",
        "--classifiers",
        metavar="NAMES",
        help="Any of logistic,c45,boosting,rare-event (the default) and lightgbm.",
    ),
]
Metric = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Ranks the candidates: f1 (the default), f2, mcc, g_mean, precision, recall, roc_auc, average_precision, "
        "brier or a scikit-learn scorer.",
    ),
]
Goal = Annotated[
    str | None,
    typer.Option(
        "--goal", metavar="GOAL", help='Sets thresholds, such as "precision>=0.8", "recall>=0.9", top=1% or cost=20.'
    ),
]
Folds = Annotated[int | None, typer.Option(min=2, metavar="N", help="Per repetition: 5, or 3 for a large table.")]
Repeats = Annotated[int | None, typer.Option(min=1, metavar="N", help="Cross-validation repetitions; 1 with --time.")]
Race = Annotated[bool, typer.Option(help="Stop candidates that are significantly worse, and subsample a large table.")]
TimeLimit = Annotated[float | None, typer.Option(metavar="SECONDS", help="Then report the best candidate so far.")]


@options.add_read_options
def run_compare(
    input_path: options.InputPath,
    target: options.Target = None,
    methods: Methods = None,
    classifiers: Classifiers = None,
    metric: Metric = None,
    goal: Goal = None,
    time_limit: TimeLimit = None,
    race: Race = True,
    folds: Folds = None,
    repeats: Repeats = None,
    group: options.Group = None,
    time: options.Time = None,
    seed: options.Seed = 0,
    report_path: options.ReportPath = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
    carry: options.Excluded = None,
    keep: options.Keep = None,
    categorical: options.Categorical = None,
    text: model_options.Text = None,
    positive: model_options.Positive = None,
    allow_resampled: model_options.AllowResampled = False,
    force: options.Force = False,
    jobs: options.Jobs = None,
    **read_options: Any,
) -> None:
    """Cross-validate classifiers with and without resampling, and recommend one."""
    options.check_report_path(report_path, input_path, force)
    read_options = drop_unset_options({"categorical": categorical, "carry": carry, **read_options})
    with open_input(input_path, target, oversampling_ratio=1, **read_options) as file:
        X = file.read_all()
        model_params = model_options.resolve_model_options(file, text, positive, allow_resampled)
    group = resolve_split_column(file, "group", group)
    time = resolve_split_column(file, "time", time)
    named_columns = resolve_features(file, [*filter(None, [group, time]), *(keep or ()), *(carry or ())])
    X = X.drop(name for name in file.index_columns if name not in named_columns)
    # The generated code calls read_table, which only returns an index column if it is in carry.
    if named_index_columns := [name for name in file.index_columns if name in named_columns]:
        read_options["carry"] = list(dict.fromkeys([*resolve_features(file, carry), *named_index_columns]))
    y = X.drop_in_place(file.target)
    # An earlier model's predictions would leak the labels that it was fitted on.
    prediction_columns = [name for name in X.columns if is_output_column(name) and name not in named_columns]

    with show_progress() as report_progress, ignore_warnings(CmoteWarning):  # the result includes the warnings
        comparison = compare(
            X,
            y,
            methods=_split_names(methods),
            classifiers=_split_names(classifiers),
            metric=metric,
            goal=goal,
            race=race,
            time_limit=time_limit,
            folds=folds,
            repeats=repeats,
            group=group,
            time=time,
            carry=[*resolve_features(file, carry), *prediction_columns],
            keep=resolve_features(file, keep),
            categorical_features=resolve_features(file, categorical),
            random_state=seed,
            n_jobs=jobs,
            progress=report_progress,
            origin=InputFileSpec(input_path, file.target, read_options),
            **model_params,
        )
    comparison.notes += file.note_texts
    if as_json:
        print(comparison.to_json())
    else:
        print_comparison(comparison, make_console())
    if report_path is not None:
        comparison.write_report(report_path, title=options.get_report_title(input_path), force=force)
        make_console(stderr=True).print(escape_control_characters(f"Wrote {report_path}"), soft_wrap=True)
    if all(result.error for result in comparison.results):
        raise ValueError(f"Every method failed. {comparison.results[0].error}")


def _split_names(arguments: list[str] | None) -> list[str] | None:
    """Return the names in a repeatable option whose values are comma-separated, or None if it was not given."""
    return [name for argument in arguments for name in argument.split(",") if name.strip()] if arguments else None
