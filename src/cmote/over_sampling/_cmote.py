"""CMOTE: SMOTE from the minority rows in small or low-density covers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cmote.base import (
    CALLABLE,
    COUNT,
    FRACTION,
    NONE,
    EncodedSource,
    Minority,
    Recipe,
    Sampler,
    method,
    one_of,
    setting,
)
from cmote.over_sampling._covering import CoverSet, build_class_covers
from cmote.over_sampling._sphere_projection import SphereProjection


@method
class CMOTE(Sampler):
    """Oversample like SMOTE, using the rows in small or low-density covers as seeds.

    The constructive covering algorithm partitions each minority class into covers: spheres that contain no row of
    another class. The rows of the covers chosen by `select` are the key rows, which SMOTE then uses as seeds. If no
    cover is selected, the smallest covers are used, with a warning.

    Parameters
    ----------
    select : {"count", "density"} or callable, default="count"
        How covers are selected. "count" selects those with at most `max_count` rows, and "density" those with a
        density of at most `max_density`. A callable receives the covers of one class, with the fields of `covers_`,
        and returns one boolean per cover.
    max_count : int, default=1
        Largest number of rows in a selected cover (P in the paper). Used if ``select="count"``.
    max_density : float, default=0.1
        Largest density of a selected cover, in [0, 1] (D in the paper). Used if ``select="density"``.
    rate : int, default=None
        Number of synthetic rows per key row (N in the paper); `sampling_strategy` then only selects the classes. If
        None, the count that `sampling_strategy` requests is divided evenly among the key rows.
    neighbors : {"minority", "key"}, default="minority"
        Whether a key row's partners are searched among all rows of its class or only among the key rows.
    k_neighbors : int, default=5
        Number of nearest neighbors from which a key row's partner is drawn.

    Attributes
    ----------
    covers_ : CoverSet
        The covers, in the order in which they were built. ``centers`` (indices in X), ``labels``, ``sizes``,
        ``thresholds`` and ``densities`` have one entry per cover. ``assignment`` gives the cover of each row of X, or
        -1 in a class that was not oversampled.

    References
    ----------
    .. [1] Yan, Zhu, Wu, Zhang and Zhang, Journal of Frontiers of Computer Science and Technology, 2020.

    Examples
    --------
    Row 5 lies among the majority, so it is alone in its cover and becomes the only key row.

    >>> from cmote import CMOTE
    >>> X, y = [[0.0], [1.0], [2.0], [3.0], [4.0], [1.5], [7.0], [8.0]], [0, 0, 0, 0, 0, 1, 1, 1]
    >>> sampler = CMOTE(random_state=0)
    >>> X_resampled, y_resampled = sampler.fit_resample(X, y)
    >>> y_resampled
    [0, 0, 0, 0, 0, 1, 1, 1, 1, 1]
    >>> sampler.key_indices_.tolist(), sorted(sampler.covers_.sizes.tolist())
    ([5], [1, 2])
    """

    select: str | Callable[[CoverSet], Any] = setting("count", one_of("count", "density") | CALLABLE)
    max_count: int = setting(1, COUNT)
    max_density: float = setting(0.1, FRACTION)
    rate: int | None = setting(None, NONE | COUNT)
    neighbors: str = setting("minority", one_of("minority", "key"))
    k_neighbors: int = setting(5, COUNT)

    def _make_recipes(self, encoded: EncodedSource, minorities: list[Minority]) -> list[Recipe]:
        """Build the covers of each class, set `covers_`, and return recipes whose seeds are the key rows."""
        recipes = []
        class_covers = []
        projection = SphereProjection(encoded.source, encoded.space)
        for minority in minorities:
            rng = minority.rng.spawn("centres")  # the string is hashed into the seed, so its spelling is fixed
            covers, _ = build_class_covers(minority, projection, rng)
            key_rows = self._select_covers(covers, minority)[covers.assignment].nonzero()[0]
            if self.rate is not None:
                minority.count = int(self.rate) * len(key_rows)
            candidates = key_rows if self.neighbors == "key" else None
            recipes.append(Recipe(key_rows, minority.partners(self.k_neighbors, key_rows, candidates)))
            class_covers.append((minority.indices, covers))
        self.covers_ = CoverSet.concatenate(class_covers, encoded.source)
        return recipes

    def _select_covers(self, covers: CoverSet, minority: Minority) -> np.ndarray:
        """Return a mask of the covers that satisfy `select` or, if none does, of the smallest covers."""
        if callable(self.select):
            is_selected = np.asarray(self.select(CoverSet.concatenate([(minority.indices, covers)], minority.source)))
            if is_selected.dtype != bool or is_selected.shape != (len(covers),):
                raise ValueError(
                    f"select must return one boolean for each of the {len(covers)} covers; "
                    f"got dtype {is_selected.dtype} and shape {is_selected.shape}."
                )
        elif self.select == "count":
            is_selected = covers.sizes <= self.max_count
        else:
            is_selected = covers.densities <= self.max_density
        if is_selected.any():
            return is_selected
        min_size = covers.sizes.min()
        minority.add_fallback(f"no cover satisfies select, so the smallest covers (size {min_size}) are used")
        return covers.sizes == min_size

    def _has_fixed_counts(self) -> bool:
        return self.rate is not None
