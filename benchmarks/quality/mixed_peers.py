"""The peers that oversample tables with categories, and the numeric encoding that they require."""

import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE, SMOTENC
from sklearn.preprocessing import StandardScaler
lazy from mgs_grf import MGSGRFOverSampler

PEER_NAMES = ["SMOTENC", "MGS-GRF"]


def encode_columns(X: pd.DataFrame) -> np.ndarray:
    """Return a float matrix with categories as their codes and dates as days since 1970."""
    columns = []
    for _, column in X.items():
        if column.dtype == "category":
            columns.append(column.cat.codes)
        elif column.dtype.kind == "M":
            columns.append((column - pd.Timestamp(0, tz=column.dt.tz)) / pd.Timedelta(days=1))
        else:
            columns.append(column)
    return np.column_stack([column.to_numpy(float) for column in columns])


def get_categorical_indices(X: pd.DataFrame) -> list[int]:
    return [index for index, dtype in enumerate(X.dtypes) if dtype == "category"]


def generate_peer_rows(peer_name: str, X: pd.DataFrame, y: np.ndarray, seed: int) -> np.ndarray:
    """Return the encoded synthetic rows with which a peer balances the classes.

    The peers get standardized numbers, because otherwise the column with the widest range decides their neighbors.
    """
    categorical_indices = get_categorical_indices(X)
    is_numeric = ~np.isin(np.arange(X.shape[1]), categorical_indices)
    matrix = encode_columns(X)
    scaler = StandardScaler()
    matrix[:, is_numeric] = scaler.fit_transform(matrix[:, is_numeric])
    if peer_name == "MGS-GRF":
        # The default K is the number of numeric columns, which must be below the number of minority rows.
        neighbor_count = min(is_numeric.sum(), y.sum() - 1)
        sampler = MGSGRFOverSampler(neighbor_count, categorical_indices or None, random_state=seed)
    elif categorical_indices:
        sampler = SMOTENC(categorical_indices, random_state=seed)
    else:
        sampler = SMOTE(random_state=seed)
    rows = sampler.fit_resample(matrix, y)[0][len(y) :].astype(float)
    rows[:, is_numeric] = scaler.inverse_transform(rows[:, is_numeric])
    return rows
