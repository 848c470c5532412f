"""Distance-SMOTE: interpolation toward the mean of the nearest neighbors."""

from typing import Any

from cmote.base import COUNT, InterpolationBatch, Minority, NeighborLists, Recipe, Sampler, method, setting


@method
class DistanceSMOTE(Sampler):
    """Oversample by interpolating between each minority row and the mean of its nearest same-class neighbors.

    The mean is unweighted, because the paper's weighting is unclear. `parents_` reports the nearest of the neighbors
    as the partner.

    Parameters
    ----------
    k_neighbors : int, default=5
        Number of nearest same-class neighbors that are averaged.

    References
    ----------
    .. [1] De la Calleja and Fuentes, FLAIRS 2007.

    Examples
    --------
    Row 31 has the value 11, and the mean of its two neighbors is 11.5.

    >>> from cmote import DistanceSMOTE
    >>> X, y = [[0.0]] * 30 + [[10.0], [11.0], [13.0]], [0] * 30 + [1] * 3
    >>> sampler = DistanceSMOTE(k_neighbors=2, random_state=0)
    >>> X_resampled, _ = sampler.fit_resample(X, y)
    >>> all(11 <= value <= 11.5 for (value,), (seed, _) in zip(X_resampled[33:], sampler.parents_) if seed == 31)
    True
    """

    k_neighbors: int = setting(5, COUNT)

    def _recipe(self, minority: Minority) -> Recipe:
        """Return a recipe that steps toward the nearest neighbor, with offsets that redirect it to the mean."""
        neighbor_indices = minority.find_partner_indices(self.k_neighbors, minority.all_indices)
        k = neighbor_indices.shape[1]
        nearest_values = minority.values[neighbor_indices[:, 0]]
        nearest_to_mean: Any = sum((minority.values[indices] - nearest_values) / k for indices in neighbor_indices.T)

        def compute_offsets(batch: InterpolationBatch, rows: range) -> Any:
            return nearest_to_mean[batch.seeds] * batch.steps[:, None]

        partners = NeighborLists.from_matrix(neighbor_indices[:, :1])
        return Recipe(minority.all_indices, partners, offsets=compute_offsets)
