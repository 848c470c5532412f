"""Keep each column's missing rate in the synthetic rows close to its rate in the class.

Rows with missing values are far from the others in the feature space, so a sampler that selects seeds may over- or
under-represent them. If the difference would be noticeable, the seed weights are calibrated by raking, as survey
weights are.
"""

from dataclasses import replace

import numpy as np

from cmote._sampling.minority_class import Minority
from cmote._sampling.recipe import NeighborLists, Recipe
from cmote._tables.dense import densify

_RATE_TOLERANCE = 0.03  # A smaller difference in a missing rate is not corrected.
_CALIBRATED_TOLERANCE = 0.02  # leaves a margin for sampling error
_MAX_COLUMN_COUNT = 64
_ADDED_PARTNER_COUNT = 5
_RAKING_ITERATIONS = 12
_MAX_PARTNER_REPEAT_COUNT = 16


def calibrate_missing_rates(minority: Minority, recipe: Recipe) -> Recipe:
    """Return `recipe`, with its seeds reweighted if the synthetic rows' missing rates would differ from the class's."""
    missing_mask, target_rates = _compute_missing_rates(minority)
    seed_rates = _compute_seed_rates(missing_mask, recipe)
    initial_weights = np.ones(len(recipe.seeds)) if recipe.weights is None else recipe.weights.astype(np.float64)
    if not missing_mask.size or _compute_max_error(seed_rates, initial_weights, target_rates) <= _RATE_TOLERANCE:
        return recipe
    weights = _rake_weights(seed_rates, initial_weights, target_rates)
    change = "the seed weights are adjusted"
    has_unused_rows = len(initial_weights) < len(minority.eligible_indices)
    if has_unused_rows and not _is_calibrated(seed_rates, initial_weights, weights, target_rates):
        recipe = _add_remaining_seeds(minority, recipe)
        change = "the other rows are seeds too"
        added_count = len(recipe.seeds) - len(initial_weights)
        added_weights = np.full(added_count, initial_weights.sum() / added_count / 4)
        seed_rates = _compute_seed_rates(missing_mask, recipe)
        weights = _rake_weights(seed_rates, np.append(initial_weights, added_weights), target_rates)
    elif not _is_calibrated(seed_rates, initial_weights, weights, target_rates):
        # Partners that are drawn independently of their seed, as in CoverSMOTE, do not follow the seed weights.
        recipe = replace(recipe, partners=_reweight_partners(recipe.partners, missing_mask, target_rates))
        change = "the seed and partner weights are adjusted"
        weights = _rake_weights(_compute_seed_rates(missing_mask, recipe), initial_weights, target_rates)
    minority.add_fallback(f"{change}, so that missing values stay about as frequent as in the class")
    # Round by systematic sampling, because largest-remainder rounding would favor the seeds with larger weights.
    start = minority.rng.spawn("gaps").uniform(range(1))  # The string is hashed into the seed.
    cumulative_counts = np.floor(np.cumsum(weights) * (minority.count / weights.sum()) + start)
    cumulative_counts = np.minimum(cumulative_counts, minority.count)
    cumulative_counts[-1] = minority.count
    return replace(recipe, weights=np.diff(cumulative_counts, prepend=0))


def _is_calibrated(
    seed_rates: np.ndarray, initial_weights: np.ndarray, weights: np.ndarray, target_rates: np.ndarray
) -> bool:
    """Return whether `weights` reach `target_rates` without concentrating `initial_weights` on few seeds."""
    is_concentrated = _compute_effective_sample_size(weights) < _compute_effective_sample_size(initial_weights) / 3
    return not is_concentrated and _compute_max_error(seed_rates, weights, target_rates) <= _CALIBRATED_TOLERANCE


def _reweight_partners(partners: NeighborLists, missing_mask: np.ndarray, target_rates: np.ndarray) -> NeighborLists:
    """Return `partners` with entries repeated, so that the missing rates of all entries approach `target_rates`."""
    row_count = len(missing_mask)
    entry_counts = np.maximum(np.bincount(partners.indices, minlength=row_count)[:row_count], 1)
    factors = _rake_weights(missing_mask, entry_counts, target_rates) / entry_counts
    repeat_counts = np.rint(factors / np.median(factors) * _MAX_PARTNER_REPEAT_COUNT / 2).astype(np.int64)
    # A partner of another class keeps the median weight.
    repeat_counts = np.append(repeat_counts.clip(1, _MAX_PARTNER_REPEAT_COUNT), _MAX_PARTNER_REPEAT_COUNT // 2)
    repeat_counts = repeat_counts.take(partners.indices, mode="clip")
    offsets = np.append(0, repeat_counts.cumsum())
    starts = offsets[partners.starts]
    lengths = offsets[partners.starts + partners.lengths] - starts
    return NeighborLists(partners.indices.repeat(repeat_counts), starts, lengths)


def _rake_weights(seed_rates: np.ndarray, weights: np.ndarray, target_rates: np.ndarray) -> np.ndarray:
    """Return normalized weights, `weights` × exp(Σ factor × rate), whose mean rates approach `target_rates`.

    Each column's factor is fitted by damped Newton steps, one column at a time.
    """
    weights = weights / weights.sum()
    for _ in range(_RAKING_ITERATIONS):
        for column_rates, target_rate in zip(seed_rates.T, target_rates, strict=True):
            mean_rate = (column_rates * weights).sum()
            variance = ((column_rates - mean_rate) ** 2 * weights).sum()
            newton_step = (target_rate - mean_rate) / (variance + 1e-3)
            weights *= np.exp(min(max(newton_step, -1), 1) * column_rates)
            weights /= weights.sum()
    return weights


def _compute_effective_sample_size(weights: np.ndarray) -> float:
    """Return the number of equally weighted seeds that `weights` is equivalent to (Kish's formula)."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def _compute_missing_rates(minority: Minority) -> tuple[np.ndarray, np.ndarray]:
    """Return the parents' missing mask and the class's missing rates, for the columns where the mask varies most.

    The mask has shape (n_class_rows, n_columns). It differs from the real rows' after a vote on categories.
    """
    columns = minority.space.has_missing.nonzero()[0]
    values = original_values = minority.to_values()[:, columns]
    if minority.original_rows is not minority.parent_rows:
        original_rows = minority.original_rows.take(minority.points.row_indices)
        original_values = original_rows.to_values(minority.space.encodings)[:, columns]
    # `x != x` finds NaN in a sparse matrix too.
    rates = np.asarray((original_values != original_values).sum(axis=0)) / minority.row_count
    variances = rates * (1 - rates)
    selected = np.argsort(-variances, kind="stable")[: min(_MAX_COLUMN_COUNT, np.count_nonzero(variances))]
    return np.isnan(densify(values[:, selected])), rates[selected]


def _compute_seed_rates(missing_mask: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Return the expected missing rates of each seed's synthetic rows, with shape (n_seeds, n_columns).

    A missing value comes from the nearer parent. That is the partner half of the time, unless it is of another class.
    """
    indices, starts, lengths = recipe.partners
    is_same_class = indices < len(missing_mask)

    def average_lists(is_counted: np.ndarray) -> np.ndarray:
        """Return the fraction of each seed's list that `is_counted` marks, along its last axis."""
        cumulative_counts = np.zeros((*is_counted.shape[:-1], len(indices) + 1), np.int32)
        is_counted.cumsum(axis=-1, out=cumulative_counts[..., 1:])
        return (cumulative_counts[..., starts + lengths] - cumulative_counts[..., starts]) / lengths

    partner_rates = average_lists(missing_mask.T.take(indices, axis=1, mode="clip") & is_same_class)
    return (missing_mask[recipe.seeds].T * (2 - average_lists(is_same_class)) + partner_rates).T / 2


def _compute_max_error(seed_rates: np.ndarray, weights: np.ndarray, target_rates: np.ndarray) -> float:
    """Return the largest absolute difference between a column's weighted missing rate and its target."""
    return float(np.abs(np.average(seed_rates, axis=0, weights=weights) - target_rates).max())


def _add_remaining_seeds(minority: Minority, recipe: Recipe) -> Recipe:
    """Return `recipe` with every other eligible row appended as a seed, paired with its nearest neighbors."""
    added_seeds = np.setdiff1d(minority.eligible_indices, recipe.seeds)
    existing = recipe.partners
    added = minority.partners(min(_ADDED_PARTNER_COUNT, minority.row_count - 1), added_seeds)
    partners = NeighborLists(
        np.append(existing.indices, added.indices),
        np.append(existing.starts, added.starts + len(existing.indices)),
        np.append(existing.lengths, added.lengths),
    )
    return replace(recipe, seeds=np.append(recipe.seeds, added_seeds), partners=partners)
