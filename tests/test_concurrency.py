"""Concurrent calls give the single-threaded results, and leave process-wide settings unchanged."""

import csv
import gc
import logging
import os
import signal
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import sklearn
from threadpoolctl import threadpool_info

import cmote

PAYMENTS_PATH = Path(__file__).parents[1] / "examples" / "payments.csv"


def get_process_state():
    return {
        "thread limits": {library["filepath"]: library["num_threads"] for library in threadpool_info()},
        "warning filters": list(warnings.filters),
        "csv field size limit": csv.field_size_limit(),
        "environment": dict(os.environ),
        "garbage collector": gc.isenabled(),
        "numpy error handling": np.geterr(),
        "scikit-learn configuration": sklearn.get_config(),
        "log handlers": list(logging.root.handlers),
        "interrupt handler": signal.getsignal(signal.SIGINT),
    }


def read_resample_fit_and_predict(seed):
    X, y = cmote.read_table(PAYMENTS_PATH)
    X_resampled, _ = cmote.CoverSMOTE(random_state=seed).fit_resample(X, y)
    model = cmote.RareEventClassifier(random_state=seed).fit(X[:800], y[:800])
    return X_resampled.rows(), model.predict_proba(X).tolist()


def test_eight_threads_match_one_and_restore_process_state():
    expected = [read_resample_fit_and_predict(seed) for seed in (0, 1)]
    original_state = get_process_state()
    with ThreadPoolExecutor(8) as executor:
        actual = list(executor.map(read_resample_fit_and_predict, [0, 1] * 4))
    assert actual == expected * 4
    assert get_process_state() == original_state
