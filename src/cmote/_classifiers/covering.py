"""A classifier that is built from the covers of the constructive covering algorithm."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from cmote._neighbors.distance import PointSet
from cmote._neighbors.query import find_k_neighbors, find_radius_neighbors, split_into_blocks
from cmote._preprocessing.class_subset import ClassSubset
from cmote._preprocessing.feature_space import FeatureSpace
from cmote._preprocessing.input_mixin import TableInputMixin
from cmote._tables.labels import check_multiple_classes
from cmote._tables.source import InMemorySource
from cmote._utils.chunking import make_chunk_slices
from cmote._utils.parallel import ThreadPool
from cmote._utils.param_validation import TableParamsMixin, method, validate_params
from cmote._utils.random import RandomStream
from cmote.over_sampling._covering import CoverSet, build_class_covers
from cmote.over_sampling._sphere_projection import SphereProjection

_BATCH_ROW_COUNT = 8192
_FIRST_BAND_SIZE = 32
_SEARCH_TOLERANCE = 1e-9  # widens a search radius, so that rounding cannot exclude a cover


@method
class CoveringClassifier(ClassifierMixin, TableInputMixin, TableParamsMixin, BaseEstimator):
    """Classifier based on the constructive covering algorithm.

    This is the three-layer network of Zhang and Zhang [1]_: inputs, one hidden unit per cover, and one output per
    class. `fit` projects the rows onto a sphere and covers each class with spherical caps that contain no row of
    another class. `predict` assigns a row to the cover with the largest margin, which is the cover's angular radius
    minus the angle between the row and the cover's center. This rule is cmote's own choice.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    covers_ : CoverSet
        The covers of all classes, with the fields `centers`, `labels`, `sizes`, `thresholds`, `densities` and
        `assignment`.
    space_ : FeatureSpace
        The fitted encoding and scaling of the columns.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`. Defined only if X has column names.

    References
    ----------
    .. [1] L. Zhang and B. Zhang, IEEE Transactions on Neural Networks, 1999.

    Examples
    --------
    >>> from cmote import CoveringClassifier
    >>> X = [[0, 0], [0, 1], [1, 0], [5, 5], [5, 6], [6, 5]]
    >>> model = CoveringClassifier(random_state=0).fit(X, ["low"] * 3 + ["high"] * 3)
    >>> model.predict([[1, 1], [6, 6]]).tolist()
    ['low', 'high']
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Build the covers of every class.

        Parameters
        ----------
        X : {array-like, dataframe, sparse matrix} of shape (n_samples, n_features)
            The training data. It may have categorical columns and missing values.
        y : array-like of shape (n_samples,)
            The class labels. There must be at least 2 classes.

        Returns
        -------
        self : CoveringClassifier
            The fitted estimator.
        """
        validate_params(self)
        table, labels = self._validate_training_data(X, y)
        source = InMemorySource(table, labels, ThreadPool(self.n_jobs))
        rng = RandomStream.from_seed(self.random_state)
        check_multiple_classes(labels.classes)
        self.space_ = space = FeatureSpace.fit(
            source, table, self.categorical_features, self.carry, self.scale, for_new_rows=True, keep=self.keep
        )
        self._projection = SphereProjection(source, space)
        coordinates = space.encode_for_search(table.to_values(space.encodings))

        class_covers = []
        class_squared_radii = []
        for code in range(len(labels.classes)):
            row_indices = (labels.codes == code).nonzero()[0]
            points = PointSet(coordinates, row_indices, np.arange(len(row_indices)))
            class_rows = ClassSubset(source, space, code, row_indices, table, points)
            center_rng = rng.spawn(code).spawn("centres")  # the string is hashed into the seed: do not change it
            covers, squared_radii = build_class_covers(class_rows, self._projection, center_rng)
            class_covers.append((row_indices, covers))
            class_squared_radii.append(squared_radii)

        self.covers_ = CoverSet.concatenate(class_covers, source)
        self._cover_class_codes = labels.codes[self.covers_.centers]
        self._center_coordinates = coordinates[self.covers_.centers]
        sphere_radius = self._get_sphere_radius()
        self._angular_radii = _compute_angles(np.concatenate(class_squared_radii), sphere_radius, sphere_radius)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class of the cover with the largest margin for each row.

        Parameters
        ----------
        X : {array-like, dataframe, sparse matrix} of shape (n_samples, n_features)
            The rows to classify, with the columns seen in `fit`.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,)
            The predicted class labels.
        """
        table = self._validate_against_space(X)
        best_covers = []
        for batch in make_chunk_slices(table.row_count, _BATCH_ROW_COUNT):
            values = table.to_values(self.space_.encodings, batch)
            best_covers.append(self._find_best_covers(self.space_.encode_new_rows(values, self._center_coordinates)))
        return self.classes_[self._cover_class_codes[np.concatenate(best_covers)]]

    def _get_sphere_radius(self) -> float:
        """Return the radius R of the sphere, or 1 if all training rows are at the origin."""
        return self._projection.radius_squared**0.5 or 1.0

    def _find_best_covers(self, coordinates: Any) -> np.ndarray:
        """Return the index of the cover with the largest margin for each row. The lower index wins a tie.

        The nearest center gives a lower bound on the margin. The covers are then grouped into bands of similar radius,
        and a radius search in each band finds those that could exceed the bound.
        """
        projection = self._projection
        thread_pool = ThreadPool(self.n_jobs)
        sphere_radius = self._get_sphere_radius()
        row_count = coordinates.shape[0]
        cover_count = len(self._cover_class_codes)
        cover_indices = np.arange(cover_count)

        norms = projection.compute_norms(coordinates)
        query_ids = np.full(row_count, -1)  # no center has this ID, so none is skipped as the query itself
        queries = PointSet(coordinates, np.arange(row_count), query_ids, projection.compute_extra_coordinates(norms))
        centers = projection.project(PointSet(self._center_coordinates, cover_indices, cover_indices))
        # A row outside the sphere has the extra coordinate 0, and its length exceeds the radius.
        lengths = np.sqrt(np.maximum(norms + projection.norm_offset, sphere_radius**2))
        metric = projection.metric._replace(max_difference=max(projection.metric.max_difference, float(lengths.max())))

        nearest = find_k_neighbors(metric, queries, split_into_blocks(centers, thread_pool), 1, thread_pool)
        nearest_distances = nearest.distances[:, 0]
        best_covers = nearest.ids[:, 0]
        best_margins = self._angular_radii[best_covers] - _compute_angles(nearest_distances, lengths, sphere_radius)

        covers_by_radius = np.argsort(-self._angular_radii)
        band_start = 0
        while band_start < cover_count:
            band_stop = 2 * band_start + _FIRST_BAND_SIZE
            band = covers_by_radius[band_start:band_stop]
            band_start = band_stop
            max_angles = np.clip(self._angular_radii[band[0]] - best_margins + _SEARCH_TOLERANCE, 0, np.pi)
            bounds = _compute_squared_distances(max_angles, lengths, sphere_radius) * (1 + _SEARCH_TOLERANCE)
            active_rows = (bounds > nearest_distances).nonzero()[0]
            band_blocks = split_into_blocks(centers.select(band), thread_pool)
            pairs = find_radius_neighbors(
                metric, queries.select(active_rows), bounds[active_rows], band_blocks, thread_pool
            )
            rows = active_rows[pairs.query_indices]
            margins = self._angular_radii[pairs.ids] - _compute_angles(pairs.distances, lengths[rows], sphere_radius)
            previous_margins = best_margins.copy()
            np.maximum.at(best_margins, rows, margins)
            best_covers[best_margins > previous_margins] = cover_count  # replaced by the minimum below
            is_best = margins == best_margins[rows]
            np.minimum.at(best_covers, rows[is_best], pairs.ids[is_best])
        return best_covers


def _compute_angles(squared_distances: np.ndarray, lengths: Any, sphere_radius: float) -> np.ndarray:
    """Return the angles between vectors of the given `lengths` and points on the sphere, from their distances.

    Unlike the law of cosines, the half-angle formula is accurate for small angles.
    """
    squared_sines = (squared_distances - (lengths - sphere_radius) ** 2) / (4 * lengths * sphere_radius)
    return 2 * np.arcsin(np.sqrt(np.clip(squared_sines, 0, 1)))


def _compute_squared_distances(angles: np.ndarray, lengths: np.ndarray, sphere_radius: float) -> np.ndarray:
    """Return the squared distances that correspond to `angles`. This is the inverse of `_compute_angles`."""
    return (lengths - sphere_radius) ** 2 + 4 * lengths * sphere_radius * np.sin(angles / 2) ** 2
