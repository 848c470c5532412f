"""A two-dimensional plot of an oversampler's result: original rows, covers, key rows and synthetic rows."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from sklearn.decomposition import PCA

from cmote._preprocessing.feature_space import FeatureSpace
from cmote._preprocessing.one_hot_embedding import OneHotEmbedding
from cmote._reporting.plots import escape_label
from cmote._tables.base import Table
from cmote._tables.dispatch import open_table
from cmote._tables.labels import EncodedLabels
from cmote.over_sampling._covering import CoverSet

_MAX_POINTS = 3000  # per scatter layer
_MAX_COVERS = 600
_MAX_LEGEND_CLASSES = 10
_MAX_LABEL_LENGTH = 40
_CLASS_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b3294", "#8c510a", "#b8b000")
_UNCHANGED_CLASS_COLOR = "#9a9a9a"
_HULL_MARGIN_FRACTION = 0.008
_UNIT_CIRCLE = np.exp(1j * np.linspace(0, 2 * np.pi, 72))


def save_cover_plot(path: Path, X: Any, y: Any, sampler: Any) -> None:
    """Fit `sampler` and save the plot of `draw_covers` in the format of the extension of `path`."""
    figure = Figure(figsize=(9, 7), layout="constrained")
    draw_covers(figure.subplots(), X, y, sampler)
    figure.savefig(path, dpi=130)


def draw_covers(axes: Axes, X: Any, y: Any, sampler: Any) -> None:
    """Fit `sampler` and draw the original rows, the synthetic rows, and its key rows and covers if it has any.

    A table with exactly two numeric features is drawn in its own units, with the exact outline of each cover. Any other
    table is projected on two principal components, and each cover is drawn as the convex hull of its rows.
    """
    X_resampled, _ = sampler.fit_resample(X, y)
    table = open_table(X)
    resampled = open_table(X_resampled)
    labels = EncodedLabels(y)
    space = sampler.space_
    has_two_numeric_features = bool(
        space.is_interpolated.sum() == 2 == (~space.is_passthrough).sum() and not len(space.indicator_columns)
    )
    synthetic_indices = np.arange(resampled.row_count - len(sampler.parents_), resampled.row_count)
    synthetic_table = resampled.take(_limit_points(synthetic_indices))
    points, synthetic_points = _project_to_plane(axes, space, table, synthetic_table, has_two_numeric_features)
    oversampled_codes = [code for code, label in enumerate(labels.classes) if sampler.sampling_strategy_.get(label)]
    class_colors = np.full(len(labels.classes), _UNCHANGED_CLASS_COLOR)
    class_colors[oversampled_codes] = np.resize(_CLASS_COLORS, len(oversampled_codes))

    if len(getattr(sampler, "covers_", ())):
        covers = sampler.covers_
        cover_indices = np.argsort(-covers.sizes, kind="stable")[:_MAX_COVERS]
        if has_two_numeric_features:
            outlines = _compute_exact_outlines(space, points, covers, cover_indices)
        else:
            outlines = _compute_convex_hulls(points, covers, cover_indices)
        colors = class_colors[labels.codes[covers.centers[cover_indices]]]
        polygons = PolyCollection(
            outlines, facecolors=colors, edgecolors=colors, alpha=0.12, linewidths=1.2, label="covers"
        )
        axes.add_collection(polygons, autolim=False)

    colors = class_colors[labels.codes[_limit_points(sampler.parents_[:, 0])]]
    _draw_points(
        axes, synthetic_points, c=colors, s=9, marker="+", linewidths=0.6, alpha=0.55, label="synthetic rows", zorder=2
    )
    for rank, code in enumerate(np.argsort(-labels.counts)):
        is_oversampled = code in oversampled_codes
        _draw_points(
            axes,
            points[_limit_points((labels.codes == code).nonzero()[0])],
            c=class_colors[code],
            s=16 if is_oversampled else 8,
            linewidths=0,
            label=_format_label(f"class {labels.classes[code]}") if rank < _MAX_LEGEND_CLASSES else None,
            zorder=3 if is_oversampled else 1,
        )
    if 0 < len(sampler.key_indices_) < labels.counts[oversampled_codes].sum():
        key_points = points[_limit_points(sampler.key_indices_)]
        _draw_points(
            axes, key_points, s=44, facecolors="none", edgecolors="black", linewidths=0.6, label="key rows", zorder=4
        )
    axes.set_title(type(sampler).__name__)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")


def _draw_points(axes: Axes, points: np.ndarray, **style: Any) -> None:
    axes.scatter(points[:, 0], points[:, 1], **style)


def _limit_points(indices: np.ndarray) -> np.ndarray:
    """Return at most `_MAX_POINTS` evenly spaced elements of `indices`."""
    return indices[:: len(indices) // _MAX_POINTS + 1]


def _format_label(value: object) -> str:
    """Return `value` as text, truncated and escaped for matplotlib."""
    return escape_label(str(value)[:_MAX_LABEL_LENGTH])


def _project_to_plane(
    axes: Axes, space: FeatureSpace, table: Table, synthetic_table: Table, has_two_numeric_features: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coordinates of both tables, each with shape (n_rows, 2), and set the labels of `axes` to match."""
    values = space.encode_for_search(table.to_values(space.encodings))
    synthetic_values = space.encode_for_search(synthetic_table.to_values(space.encodings))
    if has_two_numeric_features:
        columns = space.is_interpolated.nonzero()[0].tolist()
        x_label, y_label = (_format_label(space.column_names[column]) for column in columns)
        axes.set(xlabel=x_label, ylabel=y_label)
        return values[:, columns], synthetic_values[:, columns]
    embedding = OneHotEmbedding(space, values)
    embedded = embedding.transform(values)
    if min(embedded.shape) > 2:
        project = PCA(2, random_state=0).fit(embedded[_limit_points(np.arange(table.row_count))]).transform
        axes.set(xlabel="first principal component", ylabel="second principal component")
    else:
        project = _take_first_two_columns
        axes.set(xlabel="first coordinate", ylabel="second coordinate")
    if not synthetic_table.row_count:
        return project(embedded), np.empty((0, 2))
    return project(embedded), project(embedding.transform(synthetic_values))


def _take_first_two_columns(matrix: Any) -> np.ndarray:
    """Return the first two columns as a dense array, padded with zeros if there is only one."""
    return np.asarray(matrix @ np.eye(matrix.shape[1], 2))


def _compute_exact_outlines(
    space: FeatureSpace, points: np.ndarray, covers: CoverSet, cover_indices: np.ndarray
) -> list[np.ndarray]:
    """Return each cover's boundary, which is a circle on the unit sphere, as a polygon in the units of the features."""
    origin = space.inlier_minimums[space.is_interpolated] * space.is_scaled
    weights = space.metric.weights[space.is_interpolated]
    scaled_points = (points - origin) * weights
    radius = np.linalg.norm(scaled_points, axis=1).max() or 1
    planar_centers = scaled_points[covers.centers[cover_indices]] / radius
    outlines = []
    for planar_center, threshold in zip(planar_centers, covers.thresholds[cover_indices], strict=True):
        center = np.append(planar_center, np.sqrt(max(1 - planar_center @ planar_center, 0)))
        first_tangent, second_tangent = np.linalg.svd(center[None])[2][1:]
        tangent_circle = np.outer(_UNIT_CIRCLE.real, first_tangent) + np.outer(_UNIT_CIRCLE.imag, second_tangent)
        boundary = threshold * center + np.sqrt(max(1 - threshold**2, 0)) * tangent_circle
        is_below_equator = boundary[:, 2] < 0  # there the cover extends to the edge of the unit disk
        boundary[is_below_equator] /= np.linalg.norm(boundary[is_below_equator, :2], axis=1, keepdims=True)
        outlines.append(origin + boundary[:, :2] * radius / np.where(weights > 0, weights, np.inf))
    return outlines


def _compute_convex_hulls(points: np.ndarray, covers: CoverSet, cover_indices: np.ndarray) -> list[np.ndarray]:
    """Return the convex hull of each cover's points, with a margin that makes a cover of one or two rows visible."""
    margin = _HULL_MARGIN_FRACTION * np.ptp(points, axis=0)
    directions = np.column_stack([_UNIT_CIRCLE.real, _UNIT_CIRCLE.imag])
    hulls = []
    for cover_index in cover_indices:
        cover_points = points[covers.assignment == cover_index]
        extreme_points = cover_points[(cover_points @ directions.T).argmax(axis=0)]
        hulls.append(extreme_points + margin * directions)
    return hulls
