"""SVM-SMOTE: interpolation and extrapolation from the support vectors of an SVM."""

from typing import Any

import numpy as np
lazy from sklearn.base import clone
lazy from sklearn.svm import SVC

from cmote._utils.param_validation import ESTIMATOR
from cmote.base import (
    NEIGHBORS,
    NON_NEGATIVE,
    NONE,
    EncodedSource,
    InterpolationBatch,
    Minority,
    NeighborsLike,
    Recipe,
    get_neighbor_count,
    make_neighbors_property,
    method,
    setting,
)
from cmote.over_sampling._smote import SMOTE


@method
class SVMSMOTE(SMOTE):
    """Oversample like SMOTE, using the minority support vectors of an SVM as seeds.

    A support vector whose `m_neighbors` nearest neighbors all belong to other classes is noise, and is not used. If at
    least half of them do, it is interpolated toward a same-class neighbor. Otherwise it is safe, and is extrapolated
    away from that neighbor. Each of the two kinds receives half of the synthetic rows. The table must fit in memory.

    Parameters
    ----------
    m_neighbors : int or neighbors estimator, default=10
        Number of nearest neighbors of any class that determine whether a support vector is noise, borderline or safe.
        An estimator is read as for `k_neighbors`.
    svm_estimator : estimator, default=None
        Classifier that sets ``support_`` in ``fit``. None means ``SVC()``.
    out_step : float, default=0.5
        Longest extrapolation, as a fraction of the distance from the seed to its partner.

    Attributes
    ----------
    svm_estimator_ : estimator
        The SVM, fitted on the encoded table.
    nn_m_ : estimator
        Unfitted neighbors estimator equivalent to `m_neighbors`, for compatibility with imbalanced-learn.

    References
    ----------
    .. [1] Nguyen, Cooper and Kamei, IJKESDP 3(1), 2011.

    Examples
    --------
    The support vector at 10 is safe, so the class is extended toward the majority.

    >>> from cmote import SVMSMOTE
    >>> X, y = [[0.0], [1.0], [2.0], [3.0], [4.0], [5.0], [10.0], [11.0], [12.0]], [0] * 6 + [1] * 3
    >>> X_resampled, _ = SVMSMOTE(k_neighbors=2, m_neighbors=2, random_state=0).fit_resample(X, y)
    >>> 9 <= min(X_resampled[9:])[0] < 10
    True
    """

    m_neighbors: NeighborsLike = setting(10, NEIGHBORS)
    svm_estimator: Any = setting(None, NONE | ESTIMATOR)
    out_step: float = setting(0.5, NON_NEGATIVE)

    needs_memory = True
    nn_m_ = make_neighbors_property("m_neighbors")

    def _make_recipes(self, encoded: EncodedSource, minorities: list[Minority]) -> list[Recipe]:
        """Fit one SVM on the whole table, and return one recipe per class."""
        if not minorities:
            return []
        self.svm_estimator_ = SVC() if self.svm_estimator is None else clone(self.svm_estimator)
        fitted_svm = self.svm_estimator_.fit(encoded.to_matrix(), encoded.in_memory_source.labels.codes)
        support_indices = getattr(fitted_svm, "support_", None)
        if support_indices is None:
            raise ValueError(f"svm_estimator must set support_ in fit, as SVC does; got {self.svm_estimator!r}.")
        return [
            self._make_support_recipe(minority, np.isin(minority.indices, support_indices)) for minority in minorities
        ]

    def _make_support_recipe(self, minority: Minority, is_support_vector: np.ndarray) -> Recipe:
        """Return a recipe whose seeds are the support vectors of the class that are not noise."""
        neighbor_indices = minority.neighbors(get_neighbor_count(self.m_neighbors)).ids
        other_class_fractions = minority.is_enemy(neighbor_indices).mean(axis=1)
        seeds = minority.seeds_or_all(is_support_vector & (other_class_fractions < 1), "all support vectors are noise")
        is_safe = other_class_fractions < 0.5
        # The safe seeds have the same total weight as the borderline seeds.
        weights = 1 / np.bincount(is_safe[seeds])[is_safe[seeds].astype(int)]
        # For a safe seed, -1 cancels the interpolation, and -out_step extrapolates in the opposite direction.
        step_factors = np.where(is_safe, -1 - self.out_step, 0)

        def compute_offsets(batch: InterpolationBatch, rows: range) -> Any:
            directions = minority.values[batch.partners] - minority.values[batch.seeds]
            return directions * (batch.steps * step_factors[batch.seeds])[:, None]

        partners = minority.partners(get_neighbor_count(self.k_neighbors), seeds)
        return Recipe(seeds, partners, weights, compute_offsets, ignores_class_bounds=True)
