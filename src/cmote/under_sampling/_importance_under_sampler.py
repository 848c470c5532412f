"""Importance undersampling: priority sampling by a pilot model's odds, with inverse-probability weights."""

from collections.abc import Callable
from functools import partial

import numpy as np
lazy from sklearn.ensemble import HistGradientBoostingClassifier

from cmote._preprocessing.column_statistics import map_reduce
from cmote._tables.source import Chunk
from cmote._utils.parallel import ThreadPool
from cmote._utils.thread_limits import limit_to_one_thread
from cmote.base import EncodedSource, RandomStream, RowSelection, RowSelector, UnderSampler, make_keep_selector, method
from cmote.under_sampling._top_k import ScoredIndices, select_lowest_by_class
lazy from cmote._preprocessing.table_encoder import TableEncoder

_PILOT_MINORITY_ROW_COUNT = 20_000
_PILOT_MAJORITY_ROW_COUNT = 40_000
_MIN_PARALLEL_ROW_COUNT = 4096
# A row's importance is its odds to this power. 1 suits a linear model, but gives large weights that trees overfit.
_ODDS_EXPONENT = 0.5
_IMPORTANCE_FLOOR = 0.1  # this fraction of the mean importance is added to every row's, which bounds the weights

# Returns the importance of some rows of a chunk, given as indices into the chunk.
type _ImportanceFunction = Callable[[Chunk, np.ndarray, ThreadPool], np.ndarray]


@method
class ImportanceUnderSampler(UnderSampler):
    """Undersample by keeping the rows that resemble the minority, with weights that correct the selection bias.

    A small gradient-boosted pilot model estimates each row's odds of belonging to the minority. A row is kept with a
    probability that increases with those odds, and is weighted by the inverse of that probability. A model that is
    fitted with `sample_weight_` therefore estimates what the whole table would give, including its probabilities.

    The method follows Fithian and Hastie [1]_. Priority sampling [2]_ makes the number of kept rows exact.

    Attributes
    ----------
    sample_weight_ : ndarray of shape (n_samples_new,)
        Weight of each output row: the inverse of its inclusion probability, or 1 in a class that was not undersampled.
        cmote's ``Pipeline`` passes it to the final estimator.

    References
    ----------
    .. [1] Fithian and Hastie, Annals of Statistics 42(5), 2014.
    .. [2] Duffield, Lund and Thorup, JACM 54(6), 2007.

    Examples
    --------
    The weighted minority fraction of the sample equals that of the whole table.

    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> from cmote import ImportanceUnderSampler
    >>> X, y = make_classification(5000, weights=[0.96], flip_y=0, random_state=0)
    >>> sampler = ImportanceUnderSampler(sampling_strategy={0: 1000}, random_state=0)
    >>> X_resampled, y_resampled = sampler.fit_resample(X, y)
    >>> print(len(y_resampled), np.average(y_resampled, weights=sampler.sample_weight_).round(2))
    1200 0.04
    """

    is_weighted = True

    def _fate(self, encoded: EncodedSource, counts: dict[int, int], stream: RandomStream) -> RowSelector:
        """Return a selector that keeps, in each class of `counts`, the rows with the lowest sampling keys.

        A row's key is a uniform draw divided by its importance.
        """
        class_counts = encoded.source.counts
        class_codes = np.arange(len(class_counts))
        is_undersampled = np.isin(class_codes, list(counts))
        draw_rng = stream.spawn("lots")  # the string is hashed into the seed
        selected_indices = [np.empty(0, np.int64)]
        relative_keys = [np.empty(0)]
        if counts:
            is_minority = class_codes == class_counts.argmin() if is_undersampled.all() else ~is_undersampled
            compute_importance = _fit_pilot_model(encoded, is_minority, stream)

            def compute_keys(chunk: Chunk, code: int, thread_pool: ThreadPool) -> ScoredIndices:
                rows = (chunk.codes == code).nonzero()[0]
                keys = chunk.draw_uniform(draw_rng)[rows] / compute_importance(chunk, rows, thread_pool)
                return ScoredIndices(rows + chunk.start, keys)

            # One extra row is selected per class. Its key is the threshold of priority sampling.
            padded_counts = {code: count + 1 for code, count in counts.items()}
            for indices, keys in select_lowest_by_class(encoded.source, padded_counts, compute_keys):
                threshold_row = keys.argmax()
                selected_indices.append(np.delete(indices, threshold_row))
                relative_keys.append(np.delete(keys, threshold_row) / keys[threshold_row])

        indices = np.concatenate(selected_indices)
        order = indices.argsort()
        sample_selector = make_keep_selector(indices[order], np.concatenate(relative_keys)[order])
        return partial(_select_weighted_rows, sample_selector, is_undersampled, draw_rng)


def _select_weighted_rows(
    sample_selector: RowSelector, is_undersampled: np.ndarray, draw_rng: RandomStream, chunk: Chunk
) -> RowSelection:
    """Return the kept rows of `chunk`, with their inverse-probability weights.

    `sample_selector` returns key / threshold for each sampled row. Because key = draw / importance, the weight
    1 / (threshold × importance) equals that ratio divided by the draw, so the pilot model is not needed again.
    """
    weights = 1.0 - is_undersampled[chunk.codes]
    rows, relative_keys = sample_selector(chunk)
    weights[rows] = np.fmax(relative_keys / chunk.draw_uniform(draw_rng)[rows], 1)
    return RowSelection(weights.nonzero()[0], weights[weights > 0])


def _draw_pilot_sample(encoded: EncodedSource, is_minority: np.ndarray, rng: RandomStream) -> np.ndarray:
    """Return the row indices of a random sample and their 0/1 minority labels, as an array of shape (2, n_rows)."""
    class_counts = encoded.source.counts
    sampling_rates = np.where(
        is_minority,
        _PILOT_MINORITY_ROW_COUNT / class_counts[is_minority].sum(),
        _PILOT_MAJORITY_ROW_COUNT / class_counts[~is_minority].sum(),
    )

    def sample_chunk(chunk: Chunk) -> list[np.ndarray]:
        rows = (chunk.draw_uniform(rng) < sampling_rates[chunk.codes]).nonzero()[0]
        return [np.array([rows + chunk.start, is_minority[chunk.codes[rows]]])]

    return np.hstack(map_reduce(encoded.source, "Drawing a sample", sample_chunk, list.__add__))


def _fit_pilot_model(encoded: EncodedSource, is_minority: np.ndarray, rng: RandomStream) -> _ImportanceFunction:
    """Fit a model that detects the classes marked in `is_minority`, and return the importance function based on it."""
    indices, labels = _draw_pilot_sample(encoded, is_minority, rng.spawn("pilot"))
    table = encoded.load_rows(indices)
    space = encoded.space  # accessed after load_rows, so that it is fitted on the sample
    encoder = TableEncoder(
        "codes",
        ignore=space.is_passthrough.tolist(),
        categorical=(space.is_categorical & ~space.is_binary).tolist(),
    )
    matrix = encoder.fit_transform(table.native, labels)
    model = HistGradientBoostingClassifier(
        max_iter=40,
        learning_rate=0.2,
        max_leaf_nodes=16,
        l2_regularization=10,
        early_stopping=False,
        categorical_features=encoder.categorical_ or None,
        random_state=0,
    )
    with limit_to_one_thread("openmp"):  # the model rounds differently for each thread count
        model.fit(matrix, labels)
        floor = _IMPORTANCE_FLOOR * np.exp(_ODDS_EXPONENT * model.decision_function(matrix[labels == 0])).mean()

    def compute_importance(chunk: Chunk, rows: np.ndarray, thread_pool: ThreadPool) -> np.ndarray:
        def predict_log_odds(task_rows: np.ndarray) -> np.ndarray:
            with limit_to_one_thread("openmp"):
                return model.decision_function(encoder.transform(chunk.table.take(task_rows + chunk.rows.start).native))

        if not len(rows):
            return np.empty(0)
        task_count = min(thread_pool.thread_count, len(rows) // _MIN_PARALLEL_ROW_COUNT + 1)
        log_odds = np.concatenate(thread_pool.map(predict_log_odds, np.array_split(rows, task_count)), dtype=np.float64)
        return np.exp(_ODDS_EXPONENT * log_odds) + floor

    return compute_importance
