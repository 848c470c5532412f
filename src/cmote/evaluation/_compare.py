"""`compare`: cross-validate resampling methods and classifiers, and recommend one combination."""

import json
import warnings
from numbers import Integral, Real
from os import PathLike
from time import time as get_time
from typing import Any

import numpy as np
lazy import polars as pl
lazy from matplotlib.figure import Figure

from cmote._tables.source import ProgressCallback
from cmote._utils.param_validation import ColumnSelection
from cmote._utils.warning_filters import ignore_warnings
from cmote.errors import CmoteWarning
from cmote.evaluation._candidates import (
    build_classifier,
    build_method,
    is_cmote_estimator,
    remove_unsuitable_candidates,
    resolve_classifiers,
    resolve_methods,
)
from cmote.evaluation._code_generation import CodeGenerator, InputFileSpec
from cmote.evaluation._comparison_result import BaseComparisonResult, Recommendation
from cmote.evaluation._cross_validation import Experiment
from cmote.evaluation._dataset import prepare_dataset
from cmote.evaluation._diagnostics import collect_notes, collect_warnings
from cmote.evaluation._objective import parse_objective
from cmote.evaluation._racing import RacingScheduler
from cmote.evaluation._recommendation import select_candidate
from cmote.evaluation._results import RARE_EVENT, CandidateResult, add_statistics
from cmote.evaluation._splits import choose_cv_budget, make_default_folds, make_folds_from_cv, validate_integer
lazy from cmote._io.atomic_write import write_html
lazy from cmote._reporting.console import capture_console_output
lazy from cmote.evaluation._console import print_comparison
lazy from cmote.evaluation._report import plot_comparison, render_comparison_report, render_notebook_cell


class ComparisonResult(BaseComparisonResult):
    """The result of `compare`.

    Printing it shows the recommendation, the top candidates and the notes. A notebook also shows a plot.

    Attributes
    ----------
    verdict : Recommendation
        What to fit and whether resampling helps, in the fields `headline`, `reason`, `method`, `classifier`,
        `resample`, `code`, `command`, `helps` and `resampling`.
    results : list of CandidateResult
        The per-fold scores of each combination of a method and a classifier.
    notes : list of str
        Descriptions of the data, the folds and anything that was skipped or adapted.
    metric : str
        Name of the metric that ranks the candidates.
    folds : list of Fold
        The folds that were run, each with its `train` and `test` indices.
    seed : int
        The seed that was used, also if `random_state` was None.
    objective : Objective
        The ranking metric, goal and scorer.
    dataset : EvaluationDataset
        The validated table and its metadata.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(300, weights=[0.85], random_state=0)
    >>> result = compare(X, y, methods=["weights"], classifiers=["logistic"], cv=3)
    >>> result.to_frame().select("method", "classifier", "folds").rows()
    [('none', 'logistic', 3), ('weights', 'logistic', 3)]
    >>> result.verdict.classifier
    'logistic'
    """

    def to_frame(self) -> pl.DataFrame:
        """Return the scores as a data frame.

        Returns
        -------
        polars.DataFrame
            One row per candidate, with the columns `method`, `classifier`, `status` ("ok" or "failed"), `error` and
            `folds`. Each metric has four columns, such as `f1` (the mean), `f1_low` and `f1_high` (the 95% confidence
            interval) and `f1_p` (the adjusted p-value against the same classifier without resampling).
        """
        records = [result.to_record() for result in self.results]
        dtypes = dict.fromkeys(["method", "classifier", "status", "error"], pl.String) | {"folds": pl.Int64}
        return pl.DataFrame(records, schema={name: dtypes.get(name, pl.Float64) for name in records[0]})

    def to_json(self) -> str:
        """Return the result as JSON.

        Returns
        -------
        str
            An object with the keys `metric`, `goal`, `seed`, `folds`, `rows`, `classes`, `duplicate_rows`,
            `ignored_columns`, `notes`, `verdict` and `results`. The entries of `results` are the rows of `to_frame`.
        """
        dataset = self.dataset
        document = {
            "metric": self.metric,
            "goal": self.objective.goal,
            "seed": self.seed,
            "folds": len(self.folds),
            "rows": len(dataset.codes),
            "classes": dict(zip(map(str, dataset.classes), dataset.counts.tolist(), strict=True)),
            "duplicate_rows": dataset.duplicate_count,
            "ignored_columns": [str(name) for name in dataset.ignored_columns],
            "notes": self.notes,
            "verdict": self.verdict._asdict(),
            "results": [result.to_record() for result in self.results],
        }
        return json.dumps(document, indent=2, allow_nan=False)

    def write_report(self, path: str | PathLike[str], *, title: str = "", force: bool = False) -> None:
        """Write a self-contained HTML report with the recommendation, curves and all scores.

        Parameters
        ----------
        path : str or path-like
            The output file.
        title : str, default=""
            Name of the dataset, shown in the heading.
        force : bool, default=False
            Whether to replace an existing file. If False, an existing file raises FileExistsError.
        """
        write_html(path, render_comparison_report(self, title), force)

    def plot(self) -> Figure:
        """Plot the mean scores of the top candidates with their 95% confidence intervals.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, which is not registered with pyplot.
        """
        return plot_comparison(self)

    def _repr_html_(self) -> str:
        return render_notebook_cell(self)

    def __repr__(self) -> str:
        return capture_console_output(lambda console: print_comparison(self, console))


def compare(
    X: Any,
    y: Any,
    *,
    methods: Any = None,
    classifiers: Any = None,
    metric: Any = None,
    goal: str | None = None,
    folds: int | None = None,
    repeats: int | None = None,
    cv: Any = None,
    race: bool = True,
    time_limit: float | None = None,
    group: Any = None,
    time: Any = None,
    carry: ColumnSelection = None,
    keep: ColumnSelection = None,
    categorical_features: ColumnSelection = None,
    text_features: ColumnSelection = "auto",
    pos_label: Any = None,
    allow_resampled: bool = False,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: ProgressCallback | None = None,
    origin: InputFileSpec | None = None,
) -> ComparisonResult:
    """Cross-validate samplers, class weights, a tuned threshold and `RareEventClassifier`, and recommend one.

    A candidate is one method with one classifier. All candidates use the same folds. Encoding, resampling and
    threshold tuning are fitted on the training rows of each fold, and only real rows are scored. A `CmoteWarning`
    names each column that is excluded as a group or an identifier, and any that alone predicts the label.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The original table, not a resampled one. It may contain text, dates and missing values. A column named
        `cmote_weight` supplies sample weights for fitting and scoring.
    y : array-like of shape (n_samples,)
        Class labels, of at most 100 classes. With more than two, scores are macro-averaged.
    methods : str, sampler, list or dict, default=None
        "weights" (balanced class weights), "threshold" (a tuned threshold), sampler names such as "smote", objects
        with `fit_resample`, or "all". The keys of a dict are display names. "none" (no resampling) is always
        included. None means "weights", "threshold", "cover", "smote" and "enn".
    classifiers : str, estimator, list or dict, default=None
        "logistic", "c45", "boosting", "lightgbm", "rare-event", scikit-learn classifiers, or "all". The keys of a
        dict are display names. None means "logistic", "c45", "boosting" and "rare-event".
    metric : str or callable, default=None
        The metric that ranks the candidates: "precision", "recall", "f1", "f2", "g_mean", "mcc", "roc_auc",
        "average_precision", "brier", or a scikit-learn scorer or its name. None means the metric that `goal`
        maximizes, or "f1" without a goal.
    goal : str, default=None
        What the threshold of every method except "none" is tuned for, such as "precision>=0.8", "recall>=0.9",
        "top=1%" or "cost=20". Samplers are then tested against "threshold".
    folds : int, default=None
        Number of stratified folds. None means 5, or 3 when racing on more than 10,000 rows.
    repeats : int, default=None
        Number of repeats of the folds. None means 2, or 1 when racing on more than 5,000 rows or with "rare-event".
        With `time` there is always one.
    cv : int, cross-validation splitter or iterable, default=None
        A number of folds, a scikit-learn splitter, or (train, test) pairs of indices. It cannot be combined with
        `folds` or `repeats`.
    race : bool, default=True
        Whether to stop candidates that are significantly worse than the best, and to train on a weighted subsample
        of a large table. If False, every candidate runs on every fold and every row.
    time_limit : float, default=None
        Seconds after which no fit starts; the recommendation then uses the completed folds. The first classifier
        always runs two folds.
    group : str, int or array-like of shape (n_samples,), default=None
        A column, or one value per row. No group is in both the training and the test set of a fold. If None, a
        column that identifies groups, such as patients, is detected.
    time : str, int or array-like of shape (n_samples,), default=None
        A column of dates or numbers, or one value per row. Each fold trains on rows earlier than its test rows.
    carry : column selection, default=None
        Names, indices or a mask of columns that are not features, in addition to `group`, `time` and detected
        identifiers.
    keep : column selection, default=None
        Columns to use as features even if they are detected as identifiers or groups.
    categorical_features : column selection, default=None
        Numeric columns to treat as categorical, or "all".
    text_features : "auto", column selection or None, default="auto"
        The free-text columns. Only "rare-event" uses their words; the other classifiers ignore them.
    pos_label : label, default=None
        The class that the scores and `goal` refer to, if there are two. None means the minority class.
    allow_resampled : bool, default=False
        Whether to accept, with a warning, a table that seems to be already oversampled.
    random_state : int or None, default=0
        Seed for the folds and for estimators without their own. A seed gives the same result for any `n_jobs`, unless
        `time_limit` is reached. None draws a random seed.
    n_jobs : int, default=None
        Number of parallel workers. None uses all cores.
    progress : callable, default=None
        Called as `progress(stage, completed_count, total_count)`.
    origin : InputFileSpec, default=None
        The file that `X` and `y` were read from. The command line passes it so that `verdict.command` can be generated.

    Returns
    -------
    ComparisonResult
        The recommendation in `verdict`, and the scores through `to_frame`, `to_json`, `plot` and `write_report`.

    Notes
    -----
    Confidence intervals and p-values use the corrected resampled t-test [1]_. The p-values of each metric are
    adjusted by Holm's method [2]_.

    References
    ----------
    .. [1] C. Nadeau and Y. Bengio, "Inference for the Generalization Error", Machine Learning, 2003.
    .. [2] S. Holm, "A Simple Sequentially Rejective Multiple Test Procedure", Scandinavian Journal of Statistics, 1979.

    Examples
    --------
    >>> import numpy as np
    >>> noise = np.random.default_rng(0).normal(size=(300, 4))
    >>> result = compare(noise, np.arange(300) < 30, methods=["smote"], classifiers=["logistic"])
    >>> result.verdict.headline
    'Do not resample: no model is shown to beat chance.'
    >>> result.to_frame()["method"].to_list()
    ['none', 'smote']
    """
    if time_limit is not None and not (isinstance(time_limit, Real) and time_limit > 0):
        raise ValueError(f"time_limit must be a number of seconds > 0; got {time_limit!r}.")
    deadline = get_time() + (time_limit or np.inf)
    objective = parse_objective(metric, goal)
    if random_state is None:
        random_state = int(np.random.default_rng().integers(2**31))
    seed = validate_integer("random_state", random_state, 0)
    if cv is not None and (folds, repeats) != (None, None):
        raise ValueError(f"cv cannot be combined with folds or repeats; got folds={folds!r}, repeats={repeats!r}.")
    if isinstance(cv, Integral):
        folds = int(cv)
        repeats = 1
        cv = None
    named_methods = resolve_methods(methods, has_goal=goal is not None)
    named_classifiers = resolve_classifiers(classifiers)
    user_estimators = [
        item for item in (*named_methods.values(), *named_classifiers.values()) if not isinstance(item, str)
    ]

    dataset = prepare_dataset(
        X,
        y,
        group=group,
        time=time,
        carry=carry,
        keep=keep,
        categorical=categorical_features,
        text=text_features,
        pos_label=pos_label,
        allow_resampled=allow_resampled,
        estimators=list(filter(is_cmote_estimator, user_estimators)),
        preserve_container=bool(user_estimators) or objective.scorer is not None,
        should_detect_groups=True,
    )
    for message in dataset.warnings:
        warnings.warn(message, CmoteWarning, stacklevel=2)
    dataset.notes += remove_unsuitable_candidates(dataset, named_methods, named_classifiers, methods, classifiers)
    # Estimators are probed on a few rows, and warnings about those rows do not apply to the table.
    with ignore_warnings():
        method_specs = [build_method(name, method, dataset) for name, method in named_methods.items()]
        estimators = {
            name: build_classifier(classifier, dataset, objective.threshold_goal)
            for name, classifier in named_classifiers.items()
        }
        budget = choose_cv_budget(dataset, race, has_rare_event=RARE_EVENT in estimators)
        if cv is None:
            all_folds, requested_fold_count = make_default_folds(dataset, folds, repeats, budget, seed)
        else:
            all_folds, requested_fold_count = make_folds_from_cv(dataset, cv, seed)

    experiment = Experiment(
        key=None,
        dataset=dataset,
        folds=all_folds,
        methods=method_specs,
        classifiers=estimators,
        objective=objective,
        store_y_score=True,
        # Subsampling needs sample weights, which a user's estimator may not support.
        max_training_rows=None if user_estimators else budget.max_training_rows,
    )
    scheduler = RacingScheduler(experiment, race, deadline, n_jobs, progress)
    results = scheduler.run()
    if scheduler.is_timed_out:
        note = f"The time limit was reached after {scheduler.completed_fold_count} of {len(all_folds)} folds"
        if skipped_count := len(experiment.list_candidates()) - len(results):
            note += f", and {skipped_count} candidates were not evaluated"
        dataset.notes.insert(0, f"{note}.")
    notes = collect_notes(experiment, results, requested_fold_count, None if cv is None else type(cv).__name__)

    completed_folds = all_folds[: max(result.fold_count for result in results)]
    recommendation = _build_recommendation(experiment._replace(folds=completed_folds), results, seed, origin)
    if scheduler.is_timed_out:
        reason = f"{recommendation.reason} The time limit was reached, so this is based on partial results."
        recommendation = recommendation._replace(reason=reason)
    return ComparisonResult(objective, seed, results, recommendation, notes, completed_folds, dataset)


def _build_recommendation(
    experiment: Experiment, results: list[CandidateResult], seed: int, input_file: InputFileSpec | None
) -> Recommendation:
    """Add intervals and p-values to `results`, select a candidate, and return it with its code and warnings."""
    dataset = experiment.dataset
    folds = experiment.folds
    test_train_ratio = float(np.mean([len(fold.test) / len(fold.train) for fold in folds]))
    add_statistics(results, test_train_ratio)
    test_indices = np.unique(np.concatenate([fold.test for fold in folds]))
    test_class_counts = np.bincount(dataset.codes[test_indices])
    selection = select_candidate(results, experiment.objective, test_train_ratio, test_class_counts)
    selected = selection.result
    if selected is None:
        return Recommendation(selection.headline, selection.reason)
    method = next(method for method in experiment.methods if method.name == selected.method)
    generator = CodeGenerator(selected, method, experiment.classifiers[selected.classifier], dataset, seed, input_file)
    return Recommendation(
        headline=selection.headline,
        reason=" ".join([selection.reason, *collect_warnings(dataset, folds)]),
        resample=selected.has_sampler,
        method=selected.method,
        classifier=selected.classifier,
        code=generator.generate_code(),
        command=generator.generate_command(),
        helps=selection.resampling_helps,
        resampling=selection.resampling_message,
    )
