"""The survey of synthetic rows: how many violate a constraint of their table, and how many are copies."""

from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import cmote
from benchmarks import datasets
from benchmarks.markdown import Table
from benchmarks.quality.cache import load_or_compute
from benchmarks.quality.mixed_peers import PEER_NAMES, encode_columns, generate_peer_rows
from benchmarks.quality.row_checker import RowChecker
from benchmarks.runner import Options, map_tables

METHODS = [*PEER_NAMES, "SMOTE", "CMOTE", "CoverSMOTE"]


class SurveyResult(NamedTuple):
    """The fractions of one method's synthetic rows. `violations` is keyed by a constraint's kind and description."""

    violation_rate: float
    copy_rate: float
    violations: Counter[tuple[str, str]]


def benchmark_rows(options: Options) -> list[Table]:
    """The share of synthetic rows that violate a constraint of their table, and the share of copies."""
    sources = options.select_tables(datasets.list_survey_tables(options.data_directory, options.group))
    results = map_tables(survey_table, sources, options)
    rows = []
    for group in dict.fromkeys(source.group for source in sources):
        for method in options.select_methods(METHODS):
            group_results = [result[method] for source, result in results.items() if source.group == group]
            violation_rates = np.array([result.violation_rate for result in group_results])
            rows.append(
                [
                    f"{len(group_results)} {group}",
                    method if method in PEER_NAMES else f"`{method}`",
                    f"{violation_rates.mean():.2%}",
                    f"{violation_rates.max():.1%}",
                    np.count_nonzero(violation_rates),
                    f"{np.mean([result.copy_rate for result in group_results]):.1%}",
                ]
            )
    header = ["Tables", "Method", "Rows that violate a constraint", "Worst table", "Tables with such a row", "Copies"]
    details = [
        [
            source.name,
            method,
            f"{result.copy_rate:.1%}",
            f"{result.violation_rate:.2%}",
            "; ".join(f"{text} ({kind}) {rate:.1%}" for (kind, text), rate in result.violations.most_common(5)),
        ]
        for source, table_results in results.items()
        for method, result in table_results.items()
        if options.verbose and method not in PEER_NAMES
    ]
    return [Table(header, rows), Table(["Table", "Method", "Copies", "Violations", "Most violated"], details)]


def survey_table(source: datasets.TableSource, options: Options) -> dict[str, SurveyResult]:
    """Balance one table with each method, and check every synthetic row, whatever its parents."""
    dataset = source.load()
    real_rows = encode_columns(dataset.X)
    checker = RowChecker(dataset.X, real_rows)
    real_index = pd.MultiIndex.from_arrays(list(checker.split_columns(real_rows).values()))
    results = {}
    for method in options.select_methods(METHODS):
        compute = partial(generate_rows, method, dataset)
        path = options.cache_directory / "rows" / method / f"{source.name}.npz"
        rows = (load_or_compute(path, compute) if method in PEER_NAMES else compute())["rows"]
        violations = checker.find_violations(rows)
        results[method] = SurveyResult(
            np.any([mask for _, _, mask in violations], axis=0).mean(),
            pd.MultiIndex.from_arrays(list(checker.split_columns(rows).values())).isin(real_index).mean(),
            Counter({(kind, description): mask.mean() for kind, description, mask in violations if mask.any()}),
        )
    return results


def generate_rows(method: str, dataset: datasets.Dataset) -> dict[str, np.ndarray]:
    """Return the encoded synthetic rows. The peers' are rounded in integer and date columns, as a user would do."""
    if method in PEER_NAMES:
        rows = generate_peer_rows(method, dataset.X, dataset.y, seed=0)
        return {"rows": np.where((encode_columns(dataset.X) % 1 == 0).all(axis=0), np.rint(rows), rows)}
    X_resampled, _ = getattr(cmote, method)(random_state=0, n_jobs=1).fit_resample(dataset.X, dataset.y)
    return {"rows": encode_columns(X_resampled.iloc[len(dataset.y) :])}
