"""Undersampling by instance hardness: the rows that a cross-validated classifier finds hardest are removed."""

import warnings
from contextlib import nullcontext
from typing import Any

import numpy as np
lazy from joblib import parallel_config
lazy from sklearn.ensemble import RandomForestClassifier
lazy from sklearn.model_selection import StratifiedKFold, cross_val_predict

from cmote._utils.estimator import clone_with_seed
from cmote._utils.param_validation import is_integer
from cmote._utils.warning_filters import ignore_warnings
from cmote.base import NONE, EncodedSource, ParamConstraint, RandomStream, RowSelector, UnderSampler, method, setting
from cmote.under_sampling._top_k import make_class_keep_selector

_CLASSIFIER = NONE | ParamConstraint("a classifier with predict_proba", lambda value: hasattr(value, "predict_proba"))
_FOLD_COUNT = ParamConstraint("an integer >= 2", lambda value: is_integer(value) and value >= 2)


@method
class InstanceHardnessThreshold(UnderSampler):
    """Undersample by keeping the rows that a cross-validated classifier predicts most confidently.

    Rows are ranked by the out-of-fold probability of their own class. Ties are broken at random, so the number of kept
    rows is exact. The table must fit in memory.

    Parameters
    ----------
    estimator : classifier, default=None
        Classifier with ``predict_proba``. It receives the encoded table, which is numeric and has no missing values.
        The sampler's `random_state`, if set, overrides the classifier's. None means ``RandomForestClassifier()``.
    cv : int, default=5
        Number of stratified folds, at least 2.

    Attributes
    ----------
    estimator_ : classifier
        The seeded, unfitted classifier that was cloned for each fold.

    References
    ----------
    .. [1] Smith, Martinez and Giraud-Carrier, Machine Learning 95, 2014.

    Examples
    --------
    >>> from cmote import InstanceHardnessThreshold
    >>> X, y = [[value] for value in range(30)], [0] * 20 + [1] * 10
    >>> _, y_resampled = InstanceHardnessThreshold(cv=2, random_state=0).fit_resample(X, y)
    >>> y_resampled.count(0)
    10
    """

    estimator: Any = setting(None, _CLASSIFIER)
    cv: int = setting(5, _FOLD_COUNT)

    needs_memory = True

    def _fate(self, encoded: EncodedSource, counts: dict[int, int], stream: RandomStream) -> RowSelector:
        """Return a selector that keeps, in each class of `counts`, the rows with the highest true-class probability."""
        estimator = RandomForestClassifier() if self.estimator is None else self.estimator
        self.estimator_ = clone_with_seed(estimator, stream, overwrite=self.random_state is not None)
        source = encoded.in_memory_source
        if not counts:
            return make_class_keep_selector(source, counts)
        probabilities = self._predict_true_class_probabilities(encoded, stream)
        shuffled_rows = stream.spawn("ties").permutation(source.row_count)
        ranked_rows = shuffled_rows[(-probabilities[shuffled_rows]).argsort(kind="stable")]
        ranked_codes = source.labels.codes[ranked_rows]
        selected_indices = [ranked_rows[ranked_codes == code][:count] for code, count in counts.items()]
        return make_class_keep_selector(source, counts, selected_indices)

    def _predict_true_class_probabilities(self, encoded: EncodedSource, rng: RandomStream) -> np.ndarray:
        """Return, for each row, the out-of-fold probability of its own class."""
        source = encoded.in_memory_source
        codes = source.labels.codes
        has_small_class = source.counts.min() < self.cv
        if has_small_class:
            self.fallbacks_.append(f"A class has fewer rows than cv={self.cv}, so some folds do not contain it.")
        fold_count = min(self.cv, max(source.counts.max(), 2))
        splitter = StratifiedKFold(fold_count, shuffle=True, random_state=rng.spawn("folds").key % 2**32)
        # scikit-learn's warnings about a small class would repeat the fallback.
        warning_filter = ignore_warnings(UserWarning, RuntimeWarning) if has_small_class else nullcontext()
        # Worker processes take seconds to start, so they are used only if n_jobs is set.
        backend = "threads" if self.n_jobs is None else None
        # scikit-learn's worker threads each swap the process's filter list and restore it out of order.
        # catch_warnings makes them do so on a copy.
        with warnings.catch_warnings(), warning_filter, parallel_config(prefer=backend):
            probabilities = cross_val_predict(
                self.estimator_,
                encoded.to_matrix(),
                codes,
                cv=splitter,
                n_jobs=source.thread_pool.thread_count,
                method="predict_proba",
            )
        return probabilities[np.arange(source.row_count), codes]
