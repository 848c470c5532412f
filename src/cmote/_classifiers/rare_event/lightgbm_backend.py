"""Deterministic training with LightGBM, which is imported only for fitting."""

from types import ModuleType

import numpy as np

from cmote._classifiers.rare_event.cancellation import check_cancelled
from cmote._classifiers.rare_event.row_sampling import RowSample
from cmote._classifiers.rare_event.tree_ensemble import TreeEnsemble

# Each fit is single-threaded and the folds run in parallel, so a seed gives the same result on any number of cores.
_DEFAULT_PARAMS = {
    "objective": "binary",
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
    "bin_construct_sample_cnt": 20_000,
    "max_bin": 63,
    "min_data_in_bin": 1,
    "feature_pre_filter": False,
    "max_delta_step": 10,  # under extreme imbalance, the first Newton step would overshoot
}


def load_lightgbm() -> ModuleType:
    """Import and return LightGBM. Raise a one-line ImportError if its OpenMP dependency is missing."""
    try:
        import lightgbm
    except OSError as error:
        raise ImportError(
            "LightGBM needs the OpenMP library: run `apt-get install libgomp1` (Debian, Ubuntu), "
            "`dnf install libgomp` (Fedora) or `brew install libomp` (macOS)."
        ) from error
    return lightgbm


def fit_lightgbm(
    table: np.ndarray, features: np.ndarray, sample: RowSample, round_count: int, **params: object
) -> tuple[TreeEnsemble, np.ndarray]:
    """Fit `round_count` trees to the `features` of a feature `table`, with the LightGBM parameters `params`.

    Return the trees, and the split gain of each row of `table`.
    """
    lightgbm = load_lightgbm()
    params = _DEFAULT_PARAMS | params
    X = table[features].take(sample.rows, axis=1).T
    dataset = lightgbm.Dataset(X, sample.is_minority.astype(np.float32), weight=sample.weights, params=params)
    booster = lightgbm.Booster(params, dataset)
    for _ in range(round_count):
        check_cancelled()
        booster.update()
    gains = np.bincount(features, booster.feature_importance("gain"), len(table))
    return TreeEnsemble.from_lightgbm(booster.model_to_string(), features, sample.log_odds_offset), gains
