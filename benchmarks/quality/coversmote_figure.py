"""Draws docs/img/coversmote.png: python -m benchmarks.quality.coversmote_figure"""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from scipy.spatial.distance import cdist

from benchmarks.markdown import DOCS_DIRECTORY
from cmote import SMOTE, CoverSMOTE

MAJORITY_COLOR = "#a9b0b8"
MINORITY_COLOR = "#b3261e"
SYNTHETIC_COLOR = "#1f77b4"


def draw_figure() -> Figure:
    random = np.random.default_rng(4)
    majority = random.normal(0, 1, (260, 2))
    minority = np.vstack([random.multivariate_normal([1.9, 1.7], [[0.6, -0.35], [-0.35, 0.5]], 14), [[-0.9, -0.6]]])
    X = np.vstack([majority, minority])
    y = np.repeat([0, 1], [len(majority), len(minority)])

    figure = Figure(figsize=(12, 4.4), layout="constrained")
    panels = figure.subplots(1, 3, sharex=True, sharey=True)
    for panel, sampler_class in zip(panels[::2], (SMOTE, CoverSMOTE), strict=True):
        synthetic = sampler_class(scale=False, random_state=0).fit_resample(X, y)[0][len(X) :]
        panel.scatter(*synthetic.T, s=9, color=SYNTHETIC_COLOR, linewidths=0, zorder=2, label="synthetic")
        panel.set_title(sampler_class.__name__)

    distances = cdist(minority, X)
    neighbor_indices = distances.argsort(axis=1)[:, 1:11]
    style = {"facecolor": (MINORITY_COLOR, 0.05), "edgecolor": (MINORITY_COLOR, 0.4), "linewidth": 0.7}
    for center, radius in zip(minority, distances[:, y == 0].min(axis=1), strict=True):
        panels[1].add_patch(Circle(center, radius, **style))
    panels[1].set_title("Cover radius (circles) and weight (dot size)")

    for panel, sizes in zip(panels, (26, 9 * (1 + y[neighbor_indices].sum(axis=1)), 26), strict=True):
        panel.scatter(*majority.T, s=9, color=MAJORITY_COLOR, linewidths=0, label="majority")
        panel.scatter(
            *minority.T, s=sizes, color=MINORITY_COLOR, edgecolors="white", linewidths=0.5, zorder=3, label="minority"
        )
        panel.set(xticks=[], yticks=[], xlim=(-1.6, 3.4), ylim=(-1.6, 3.4), aspect="equal")
    panels[0].legend(loc="upper left")
    return figure


if __name__ == "__main__":
    draw_figure().savefig(DOCS_DIRECTORY / "img" / "coversmote.png", dpi=110)
