"""Random oversampling, with an optional smoothed bootstrap."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cmote.base import NON_NEGATIVE, NONE, Minority, NeighborLists, ParamConstraint, Recipe, Sampler, method, setting

_NON_NEGATIVE_BY_CLASS = ParamConstraint(
    "a dict from class label to a number >= 0",
    lambda value: isinstance(value, Mapping) and all(map(NON_NEGATIVE.accepts, value.values())),
)


@method
class RandomOverSampler(Sampler):
    """Oversample by duplicating minority rows, each about equally often.

    Parameters
    ----------
    shrinkage : float or dict of {label: float}, default=None
        Non-negative factor on the Gaussian noise that is added to the numeric columns of the duplicates (a smoothed
        bootstrap). With 1, the noise has the bandwidth of Silverman's rule. A dict must contain every oversampled
        class. With None or 0, the duplicates are exact.

    Attributes
    ----------
    shrinkage_ : dict of {label: float} or None
        The shrinkage of each oversampled class, or None if `shrinkage` is None.

    Examples
    --------
    >>> from cmote import RandomOverSampler
    >>> RandomOverSampler().fit_resample([["a"], ["a"], ["a"], ["b"]], [0, 0, 0, 1])
    ([['a'], ['a'], ['a'], ['b'], ['b'], ['b']], [0, 0, 0, 1, 1, 1])
    """

    shrinkage: Any = setting(None, NONE | NON_NEGATIVE | _NON_NEGATIVE_BY_CLASS)

    needs_distances = False

    @property
    def shrinkage_(self) -> Any:
        """The shrinkage of each oversampled class, or None."""
        labels = self.sampling_strategy_  # raises AttributeError before fit
        return dict.fromkeys(labels, self.shrinkage) if NON_NEGATIVE.accepts(self.shrinkage) else self.shrinkage

    def _recipe(self, minority: Minority) -> Recipe:
        """Return a recipe in which each row is its own partner, with Gaussian offsets if `shrinkage` is positive."""
        recipe = Recipe(minority.all_indices, NeighborLists.from_matrix(minority.all_indices[:, None]))
        shrinkage = self.shrinkage
        if isinstance(shrinkage, Mapping):
            if minority.label not in shrinkage:
                raise ValueError(f"shrinkage has no entry for the class {minority.label!r}; got {shrinkage!r}.")
            shrinkage = shrinkage[minority.label]
        if shrinkage:
            feature_count = np.count_nonzero(minority.space.is_interpolated)
            silverman_factor = (4 / ((feature_count + 2) * minority.source.row_count)) ** (1 / (feature_count + 4))
            bandwidths = shrinkage * silverman_factor * minority.standard_deviations
            recipe.offsets = lambda batch, rows: minority.draw_noise(batch, rows) * bandwidths
            recipe.ignores_class_bounds = True
        return recipe
