"""CoverSMOTE: interpolation and correlated noise, both limited by the distance to the nearest other-class row."""

import numpy as np

from cmote.base import COUNT, NON_NEGATIVE, Minority, Recipe, Sampler, WeightedIndexSampler, method, setting
from cmote.over_sampling._cover_perturbation import CoverPerturbation

# Noise smooths the tails and modes of each column. On a large table, a model detects this and learns it as a property
# of the class. There each column is perturbed only with some probability, so that most synthetic values are real ones.
_MAX_FULLY_PERTURBED_ROW_COUNT = 2000
_MIN_COLUMN_PROBABILITY = 0.25


@method
class CoverSMOTE(Sampler):
    """Oversample by interpolation plus correlated noise, both limited by the distance to other classes.

    Both parents of a synthetic row are drawn from the whole minority class, preferring rows with many same-class
    neighbors. A row's cover is the sphere around it that reaches its nearest other-class neighbor, or its
    `k_neighbors`-th neighbor if that is closer. The interpolated point is pulled back into the cover of the nearer
    parent. Noise is then added, no longer than that cover's radius. The noise is proportional to the difference of
    two more minority rows, so it follows the correlations of the class.

    A value that both parents share is not changed, so a sparse table stays sparse. On a table of more than 2,000
    rows, each column is changed only with probability ``max(2000 / n_samples, 0.25)``, and otherwise keeps the nearer
    parent's value. The method originates in this library.

    Parameters
    ----------
    k_neighbors : int, default=10
        Number of nearest neighbors of any class that determine a row's weight and cover. The weight is 1 plus the
        number of same-class rows among them.
    spread : float, default=1.0
        Non-negative factor on the noise. With 0, synthetic rows lie between their parents.

    Examples
    --------
    >>> from cmote import CoverSMOTE
    >>> X, y = [[0.0], [1.0], [2.0], [3.0], [4.0], [7.0], [8.0], [9.0]], [0, 0, 0, 0, 0, 1, 1, 1]
    >>> X_resampled, y_resampled = CoverSMOTE(random_state=0).fit_resample(X, y)
    >>> y_resampled
    [0, 0, 0, 0, 0, 1, 1, 1, 1, 1]
    >>> all(4 < value <= 9 for (value,) in X_resampled[8:])
    True
    """

    k_neighbors: int = setting(10, COUNT)
    spread: float = setting(1.0, NON_NEGATIVE)

    def _recipe(self, minority: Minority) -> Recipe:
        """Return a recipe that draws seeds and partners by weight, and adds the cover perturbation."""
        seeds = minority.all_indices
        if minority.row_count == 1:
            return Recipe(seeds, minority.partners(1, seeds))
        same_class_counts, radii = _measure_neighborhoods(minority, self.k_neighbors)
        weights = 1 + same_class_counts
        index_sampler = WeightedIndexSampler.from_weights(weights, minority.groups)
        space = minority.space
        column_probability = max(_MAX_FULLY_PERTURBED_ROW_COUNT / minority.source.row_count, _MIN_COLUMN_PROBABILITY)
        perturbation = CoverPerturbation(
            values=minority.get_inlier_values(),
            scales=space.metric.weights[: len(space.is_interpolated)] * space.is_interpolated,
            radii=radii,
            index_sampler=index_sampler,
            spread=float(self.spread),
            column_probability=min(column_probability, 1.0),
            rng=minority.rng.spawn("moves"),  # the string is hashed into the seed
        )
        return Recipe(seeds, index_sampler.other_rows, weights, offsets=perturbation)


def _measure_neighborhoods(minority: Minority, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each row, the number of same-class rows among its `k` nearest neighbors, and its cover radius.

    The radius is the distance to the nearest other-class row among them or, if there is none, to the last of them.
    """
    neighbors = minority.neighbors(k)
    is_other_class = minority.is_enemy(neighbors.ids)
    squared_radii = np.where(is_other_class, neighbors.distances, neighbors.distances[:, -1:]).min(axis=1)
    return (~is_other_class).sum(axis=1), np.sqrt(squared_radii)
