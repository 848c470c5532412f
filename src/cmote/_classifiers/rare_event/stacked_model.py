"""The one inference path, from encoded rows to probabilities and contributions. It must not import scikit-learn."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy import sparse
lazy from scipy.special import exprel, log_expit, logsumexp

from cmote._classifiers.rare_event.array_checks import check_indices, check_shapes
from cmote._classifiers.rare_event.encoded_rows import EncodedRows, VectorizedRows, make_row_chunks
from cmote._classifiers.rare_event.feature_steps import (
    FeatureStep,
    InputStep,
    LinearScoreStep,
    check_steps,
    compute_feature_table,
)
from cmote._classifiers.rare_event.network import Network, compute_secant_slopes
from cmote._classifiers.rare_event.tree_ensemble import TreeEnsemble
from cmote._classifiers.rare_event.vectorizers import Vectorizer, vectorize_rows
from cmote._utils.parallel import ThreadPool
from cmote._utils.thread_limits import limit_to_one_thread

type BaseModel = TreeEnsemble | Network

_MAX_LOG_ODDS = 35  # the probability is still below 1 in float64


@dataclass
class Member:
    """The feature `steps` and the base `models` that were fitted on one set of rows, with their stacking `weights`."""

    steps: list[FeatureStep]
    models: list[BaseModel]
    weights: np.ndarray

    def __post_init__(self) -> None:
        check_shapes((len(self.models),), weights=self.weights)
        for model in self.models:
            check_indices("features", model.features, self.feature_count)

    @property
    def feature_count(self) -> int:
        return sum(step.output_count for step in self.steps)

    def predict_model_log_odds(self, rows: VectorizedRows) -> np.ndarray:
        """Return each model's log-odds, of shape (n_models, n_samples)."""
        table = compute_feature_table(self.steps, rows)
        return np.array([model.predict_log_odds(table) for model in self.models]).reshape(-1, rows.row_count)

    def add_contributions(self, rows: VectorizedRows, vector_sources: np.ndarray, totals: np.ndarray) -> float:
        """Add each input's contribution to `totals`, of shape (n_inputs, n_samples), and return the base value."""
        table = compute_feature_table(self.steps, rows)
        base_value = 0.0
        contributions = np.zeros(table.shape)
        for model, weight in zip(self.models, self.weights.tolist(), strict=True):
            model_base_value, model_contributions = model.compute_contributions(table)
            base_value += weight * model_base_value
            contributions += weight * model_contributions
        stop = len(table)
        for step in reversed(self.steps):
            outputs = contributions[stop - step.output_count : stop]
            stop -= step.output_count
            if isinstance(step, InputStep):
                _add_rows(totals, step.inputs[:, None], outputs)
            elif isinstance(step, LinearScoreStep):
                terms = sparse.csr_array(rows.vectors * (step.weights * np.sign(self.weights.sum())))
                _add_score_contributions(totals, terms, vector_sources, outputs[0])
            else:
                _add_rows(contributions, step.operands, outputs)
        return base_value


@dataclass
class ClassEnsemble:
    """The one-vs-rest model of one class. Its log-odds are `bias` plus the weighted log-odds of all base models."""

    members: list[Member]
    bias: float

    def predict_log_odds(self, rows: VectorizedRows) -> np.ndarray:
        log_odds = np.full(rows.row_count, self.bias)
        for member in self.members:
            log_odds += member.weights @ member.predict_model_log_odds(rows)
        return log_odds

    def sum_score_weights(self) -> np.ndarray | int:
        """Return the summed weights of all linear scores, signed so that a positive one favors the class."""
        return sum(
            member.weights.sum() * step.weights
            for member in self.members
            for step in member.steps
            if isinstance(step, LinearScoreStep)
        )


@dataclass
class StackedModel:
    """One ensemble per class or, with two classes, one for the second class."""

    input_count: int
    vectorizers: list[Vectorizer]
    ensembles: list[ClassEnsemble]

    def __post_init__(self) -> None:
        check_indices("the inputs of the vectorizers", self.vector_sources, self.input_count)
        for ensemble in self.ensembles:
            for member in ensemble.members:
                check_steps(member.steps, self.input_count, len(self.vector_sources))

    @cached_property
    def vector_sources(self) -> np.ndarray:
        """For each component of the vectors, the input that it derives from."""
        return np.concatenate([np.arange(0), *(vectorizer.source_inputs for vectorizer in self.vectorizers)])

    @cached_property
    def max_feature_count(self) -> int:
        return max((member.feature_count for ensemble in self.ensembles for member in ensemble.members), default=1)

    def disable_kernels(self) -> None:
        """Use a slower tree traversal that gives identical results, and does not import numba."""
        for ensemble in self.ensembles:
            for member in ensemble.members:
                for model in member.models:
                    if isinstance(model, TreeEnsemble):
                        model.uses_kernel = False

    def predict_proba(self, rows: EncodedRows, n_jobs: int | None = 1) -> np.ndarray:
        """Return the probabilities, of shape (n_samples, n_classes)."""
        return convert_log_odds_to_proba(self.predict_log_odds(rows, n_jobs))

    def predict_log_odds(self, rows: EncodedRows, n_jobs: int | None = 1) -> np.ndarray:
        """Return the log-odds, of shape (n_samples, n_ensembles), computed in parallel over row chunks."""

        def predict_chunk(chunk_rows: EncodedRows) -> np.ndarray:
            vectorized_rows = vectorize_rows(self.vectorizers, chunk_rows)
            return np.column_stack([ensemble.predict_log_odds(vectorized_rows) for ensemble in self.ensembles])

        if not rows.row_count:
            return np.empty((0, len(self.ensembles)))
        if rows.row_count == 1:  # skip the threading overhead
            return predict_chunk(rows)
        chunks = make_row_chunks(rows.row_count, 4 * self.max_feature_count)
        with limit_to_one_thread("blas"):
            return np.vstack(ThreadPool(n_jobs).map(lambda chunk: predict_chunk(rows.take_rows(chunk)), chunks))

    def compute_importances(self, rows: EncodedRows, class_codes: np.ndarray) -> np.ndarray:
        """Return each input's summed absolute contribution to the logit of each row's class in `class_codes`."""
        sums = np.zeros(self.input_count)
        for chunk in self.make_explanation_chunks(rows.row_count):
            _, contributions = self.compute_contributions(rows.take_rows(chunk), class_codes[chunk])
            sums += np.abs(contributions).sum(axis=0)
        return sums

    def make_explanation_chunks(self, row_count: int) -> list[slice]:
        """Return row slices that bound the memory of `compute_contributions`."""
        return make_row_chunks(row_count, max(4 * self.max_feature_count, len(self.ensembles) * self.input_count))

    def compute_contributions(self, rows: EncodedRows, class_codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Decompose the logit of the probability of each row's class in `class_codes`.

        Return the base values, of shape (n_samples,), and the contributions, of shape (n_samples, n_inputs).
        """
        vectorized_rows = vectorize_rows(self.vectorizers, rows)
        contributions = np.zeros((len(self.ensembles), self.input_count, rows.row_count))
        base_values = np.array([ensemble.bias for ensemble in self.ensembles])
        for index, ensemble in enumerate(self.ensembles):
            for member in ensemble.members:
                base_values[index] += member.add_contributions(
                    vectorized_rows, self.vector_sources, contributions[index]
                )
        changes = contributions.sum(axis=1).T
        clipped_base_values = base_values.clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
        log_odds = (base_values + changes).clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
        if len(self.ensembles) == 1:
            signs = 2.0 * class_codes - 1
            row_base_values = signs * clipped_base_values
            logit_changes = signs[:, None] * (log_odds - clipped_base_values)
        else:
            row_base_values, logit_changes = _decompose_multiclass_logit(clipped_base_values, log_odds, class_codes)
        slopes = compute_secant_slopes(logit_changes, changes)
        return row_base_values, np.einsum("rc,cir->ri", slopes, contributions)


def convert_log_odds_to_proba(log_odds: np.ndarray) -> np.ndarray:
    """Convert one-vs-rest log-odds to probabilities of shape (n_samples, n_classes) whose rows sum to 1.

    `log_odds` has one column per class or, with two classes, a single column for the second class.
    """
    log_odds = log_odds.clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
    if log_odds.shape[1] == 1:
        log_odds = log_odds * [-1, 1]
    proba = 1 / (1 + np.exp(-log_odds))  # importing scipy.special would slow the start of `cmote predict` by 10%
    return proba if proba.shape[1] == 2 else proba / proba.sum(axis=1, keepdims=True)


def _decompose_multiclass_logit(
    base_log_odds: np.ndarray, log_odds: np.ndarray, class_codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the logit of each row's class at `base_log_odds`, and the part of its change that is due to each class.

    With a = log_expit(log_odds), the logit is a[class] − logsumexp(a[others]). Weighting each change in a by a ratio of
    logarithmic means splits the change in logsumexp exactly (Ang, 2005).
    """
    is_other = np.arange(len(base_log_odds)) != class_codes[:, None]
    base_logs = log_expit(base_log_odds)
    log_changes = log_expit(log_odds) - base_logs
    base_totals = logsumexp(np.where(is_other, base_logs, -np.inf), axis=1, keepdims=True)
    totals = logsumexp(np.where(is_other, base_logs + log_changes, -np.inf), axis=1, keepdims=True)
    shares = np.exp(base_logs - base_totals) * exprel(log_changes) / exprel(totals - base_totals)
    return base_logs[class_codes] - base_totals[:, 0], np.where(is_other, -shares, 1) * log_changes


def _add_rows(totals: np.ndarray, operands: np.ndarray, contributions: np.ndarray) -> None:
    """Split row i of `contributions` equally among the rows `operands[i]` of `totals`."""
    output_count, operand_count = operands.shape
    weights = np.full(operands.size, 1 / operand_count)
    column_starts = operand_count * np.arange(output_count + 1)
    totals += sparse.csc_array((weights, operands.ravel(), column_starts), (len(totals), output_count)) @ contributions


def _add_score_contributions(
    totals: np.ndarray, terms: sparse.csr_array, vector_sources: np.ndarray, contributions: np.ndarray
) -> None:
    """Split each row's contribution of a linear score among the inputs whose `terms` have the same sign.

    If there is none, all inputs of the vectorizers get equal shares.
    """
    entries = terms.tocoo()
    source_inputs, source_indices = np.unique(vector_sources, return_inverse=True)
    shape = len(source_inputs), len(contributions)
    sums = sparse.coo_array((entries.data, (source_indices[entries.col], entries.row)), shape).toarray()
    shares = np.maximum(sums * np.sign(contributions), 0)
    shares += ~shares.any(axis=0)
    totals[source_inputs] += contributions * shares / shares.sum(axis=0)
