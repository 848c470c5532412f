"""What each part of RareEventClassifier contributes, on the development tables."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import cmote
from benchmarks import datasets
from benchmarks.markdown import Table
from benchmarks.runner import Options, map_tables
from cmote._classifiers.rare_event import classifier, feature_extraction
from cmote._classifiers.rare_event.screening import select_code_combinations
from cmote._classifiers.rare_event.stack_validation import StackValidation
from cmote._classifiers.rare_event.stacking import fit_stacking_weights
from cmote._classifiers.rare_event.vectorizers import vectorize_rows

WHOLE_MODEL = "The whole model's average precision"


def select_single_codes(codes, candidates, residuals):
    return select_code_combinations(codes, [each for each in candidates if len(each) == 1], residuals)


# Each replaces a function that `feature_extraction` calls.
FEATURE_PATCHES = {
    "pairs of numbers": ("select_number_pairs", lambda *_: []),
    "pairs of categories and codes": ("select_code_combinations", select_single_codes),
    "those pairs and the rates of integer codes": ("select_code_combinations", lambda *_: []),
}


def benchmark_ablation(options: Options) -> list[Table]:
    """The loss in RareEventClassifier's average precision without each learner and each kind of feature."""
    raw = [
        source for source in datasets.list_raw_tables(options.data_directory) if source.group == datasets.DEVELOPMENT
    ]
    groups = {"raw": raw, "small": datasets.list_development_tables(options.data_directory, "small")}
    columns = {}
    all_losses = []
    for name, sources in groups.items():
        if results := map_tables(score_table, options.select_tables(sources), options):
            scores = pd.DataFrame(results.values())
            losses = scores.rsub(scores[WHOLE_MODEL], axis=0).drop(columns=WHOLE_MODEL)
            columns[f"{len(scores)} {name} tables"] = {WHOLE_MODEL: f"{scores[WHOLE_MODEL].mean():.1f}"} | {
                part: format_mean(values) for part, values in losses.items()
            }
            all_losses.append(losses)
    columns["Largest loss on one table"] = pd.concat(all_losses).max().map("{:.1f}".format).to_dict()
    return [Table(["", *columns], list(pd.DataFrame(columns).fillna("").itertuples()))]


def format_mean(losses: pd.Series) -> str:
    """Format the mean loss, with the number of tables if the part does not apply to all of them."""
    return f"{losses.mean():.1f}" + (f" on {losses.count()}" if losses.hasnans else "")


def score_table(source: datasets.TableSource, options: Options) -> dict[str, float]:
    dataset = source.load()
    return pd.DataFrame([score_split(dataset, split) for split in datasets.make_splits(dataset)]).mean().to_dict()


def score_split(dataset: datasets.Dataset, split: datasets.Split) -> dict[str, float]:
    """Return the average precision of the whole model, and without each part."""
    train_indices, test_indices = split

    def fit_model(X: pd.DataFrame, context=None) -> cmote.RareEventClassifier:
        with context or nullcontext():
            model = cmote.RareEventClassifier(random_state=0, n_jobs=1)
            return model.fit(X.iloc[train_indices], dataset.y[train_indices])

    def score_ranking(scores: np.ndarray) -> float:
        return 100 * average_precision_score(dataset.y[test_indices], scores)

    def score_model(model: cmote.RareEventClassifier) -> float:
        return score_ranking(model.predict_proba(dataset.X.iloc[test_indices])[:, 1])

    with patch.object(classifier, "StackValidation", wraps=StackValidation) as spy:
        model = fit_model(dataset.X)
    scores = {WHOLE_MODEL: score_model(model)}
    (result,) = spy.call_args.args[2]
    rows = vectorize_rows(model.model_.vectorizers, model._encode_rows(dataset.X.iloc[test_indices]))
    test_log_odds = result.sign * result.refitted_member.predict_model_log_odds(rows)
    for index, learner in enumerate(model.validation_.learners):
        other_log_odds = np.delete(result.oof_log_odds, index, axis=1)
        weights, _ = fit_stacking_weights(other_log_odds, result.is_minority, np.ones(len(other_log_odds)))
        scores[f"Without the {learner.name}"] = score_ranking(weights @ np.delete(test_log_odds, index, axis=0))
    for part, replacement in FEATURE_PATCHES.items():
        scores[f"Without {part}"] = score_model(fit_model(dataset.X, patch.object(feature_extraction, *replacement)))
    for part, names in ("text", dataset.text_columns), ("date", dataset.X.select_dtypes("datetime").columns):
        if len(names):
            scores[f"Without the {part} columns"] = score_model(fit_model(dataset.X.drop(columns=list(names))))
    return scores
