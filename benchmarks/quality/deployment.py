"""Whether RareEventClassifier's estimates, drift checks and reasons hold on the test rows of raw tables."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

import cmote
from benchmarks import datasets
from benchmarks.markdown import Table
from benchmarks.runner import Options, map_tables

GOAL = "top=10%"
FLAGGED_SHARE_RANGE = (0.05, 0.2)
MAX_EXPLAINED_ROWS = 200


class DeploymentResult(NamedTuple):
    """One table's results. The two drops are mean decreases of the probability after replacing a reason's value."""

    is_time_split: bool
    flagged_share: float
    estimated_lift: float
    measured_lift: float
    stops_intact_batch: bool
    stops_broken_batch: bool
    first_reason_drop: float
    third_reason_drop: float


def benchmark_deployment(options: Options) -> list[Table]:
    """The flagged share and lift of top=10% on the next period, the drift check, and the faithfulness of reasons."""
    sources = options.select_tables(datasets.list_raw_tables(options.data_directory))
    results = map_tables(check_table, sources, options)
    columns = {
        group: summarize_results(pd.DataFrame([results[source] for source in sources if source.group == group]))
        for group in dict.fromkeys(source.group for source in sources)
    }
    details = [[source.name, *(f"{value:.3g}" for value in result)] for source, result in results.items()]
    return [
        Table(["Check", *(f"Raw tables, {group}" for group in columns)], list(pd.DataFrame(columns).itertuples())),
        Table(["Table", *DeploymentResult._fields], details if options.verbose else []),
    ]


def summarize_results(results: pd.DataFrame) -> dict[str, str]:
    def format_count(mask: pd.Series) -> str:
        return f"{mask.sum()} of {len(mask)}"

    next_period = results[results.is_time_split]
    shares = next_period.flagged_share
    lift_ratios = next_period.estimated_lift / next_period.measured_lift
    return {
        f"Next period: `{GOAL}` flags 5% to 20%": format_count(shares.between(*FLAGGED_SHARE_RANGE)),
        "Next period: flagged share, lowest to highest": f"{shares.min():.1%} to {shares.max():.1%}",
        "Next period: estimated ÷ measured lift, mean (highest)": f"{lift_ratios.mean():.2f} ({lift_ratios.max():.2f})",
        "The drift check stops the unchanged test rows": format_count(results.stops_intact_batch),
        "It stops them with the most important column empty": format_count(results.stops_broken_batch),
        "Replacing the first reason lowers the probability more than the third": format_count(
            results.first_reason_drop > results.third_reason_drop
        ),
    }


def check_table(source: datasets.TableSource, options: Options) -> DeploymentResult:
    """Fit the first split of a table, without naming its time column, and score the test rows."""
    dataset = source.load()
    train_indices, test_indices = datasets.make_splits(dataset)[0]
    X_train = dataset.X.iloc[train_indices]
    X_test = dataset.X.iloc[test_indices]
    y_test = dataset.y[test_indices]
    model = cmote.RareEventClassifier(goal=GOAL, random_state=0, n_jobs=1).fit(X_train, dataset.y[train_indices])
    is_flagged = model.predict(X_test) == 1
    top_column = X_test.columns[np.argmax(model.feature_importances_)]
    broken_batch = X_test.assign(**{top_column: X_test[top_column].where(np.zeros(len(X_test), bool))})
    first_reason_drop, third_reason_drop = measure_reason_drops(model, X_test[is_flagged], X_train)
    return DeploymentResult(
        is_time_split=dataset.times is not None,
        flagged_share=is_flagged.mean(),
        estimated_lift=model.scores_["precision"].value / model.scores_["base_rate"].value,
        # With no flagged rows, the model is no better than a random choice.
        measured_lift=y_test[is_flagged].mean() / y_test.mean() if is_flagged.any() else 1.0,
        stops_intact_batch=is_stopped(model, X_test),
        stops_broken_batch=is_stopped(model, broken_batch),
        first_reason_drop=first_reason_drop,
        third_reason_drop=third_reason_drop,
    )


def is_stopped(model: cmote.RareEventClassifier, X: pd.DataFrame) -> bool:
    """Return whether scoring `X` emits a CmoteWarning, which is where `cmote predict` exits with an error."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.predict_proba(X)
    return any(issubclass(warning.category, cmote.CmoteWarning) for warning in caught)


def measure_reason_drops(model: cmote.RareEventClassifier, flagged: pd.DataFrame, X_train: pd.DataFrame) -> list[float]:
    """Return the mean probability drop when the first, and the third, reason gets a random training row's value."""
    if flagged.empty:
        return [np.nan, np.nan]
    rows = flagged.head(MAX_EXPLAINED_ROWS).reset_index(drop=True)
    donors = X_train.sample(len(rows), replace=True, random_state=0).reset_index(drop=True)
    explanation = model.explain(rows)
    reasons = np.asarray(explanation.feature_names)[np.argsort(-np.asarray(explanation.contributions), axis=1)]
    probabilities = model.predict_proba(rows)[:, 1]
    drops = []
    for rank in 0, 2:
        replaced = pd.DataFrame({name: rows[name].where(reasons[:, rank] != name, donors[name]) for name in rows})
        drops.append(np.mean(probabilities - model.predict_proba(replaced)[:, 1]))
    return drops
