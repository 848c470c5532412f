"""Small workloads that call every kernel with every signature, so that numba compiles and caches them all.

When you add a kernel or an argument type, extend a workload. CI fails if any test compiles a kernel.
"""

import gc
import os
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from multiprocessing import get_context
from pathlib import Path
from typing import Any

lazy import numpy as np
lazy from scipy import sparse

import cmote
from cmote._utils.parallel import ThreadPool


def compile_kernels(n_jobs: int | None = None) -> None:
    """Run the workloads in `n_jobs` processes, because numba compiles one function at a time per process."""
    process_count = min(ThreadPool(n_jobs).thread_count, len(WORKLOADS))
    # The workers are short-lived, and garbage collection would repeatedly traverse the compiler's objects.
    with ProcessPoolExecutor(process_count, get_context("spawn"), initializer=gc.disable) as executor:
        list(executor.map(run_workload, WORKLOADS))


def run_workload(workload: Callable[[], None]) -> None:
    """Run `workload` without its warnings, and without the notice that kernels are being compiled."""
    with Path(os.devnull).open("w") as sink, redirect_stderr(sink), warnings.catch_warnings(action="ignore"):
        workload()


def _make_table(row_count: int, column_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return Gaussian features and binary labels with a 20% minority."""
    X = np.random.default_rng(0).normal(size=(row_count, column_count))
    return X, (X[:, 0] > 0.84).astype(int)


def _make_constrained_table(row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a table with step, equality, inequality and norm constraints, and missing values."""
    X, y = _make_table(row_count, 6)
    counts = np.round(20 * np.abs(X[:, :3]))
    unit_vectors = X[:, 3:] / np.linalg.norm(X[:, 3:], axis=1, keepdims=True)
    with_missing = np.where(X[:, 4] > 1, np.nan, X[:, 5])
    return np.column_stack([counts, counts[:, 0] + counts[:, 1], unit_vectors, with_missing]), y


def _run_samplers(X: Any, y: np.ndarray) -> None:
    """Compile interpolation, covering, perturbation, clustering and noise for the container of `X`."""
    for sampler in (cmote.CMOTE(), cmote.CoverSMOTE(), cmote.MWMOTE(), cmote.RandomOverSampler(shrinkage=1)):
        sampler.set_params(random_state=0, n_jobs=1).fit_resample(X, y)


def _run_dense_search() -> None:
    """Compile the k-d tree and the dense scan."""
    X, y = _make_table(6000, 4)
    # 4 columns use the float32 prefilter. 40 columns of rank 4 use the int16 prefilter, with a k-d tree.
    for table in (X, X @ _make_table(4, 40)[0]):
        cmote.TomekLinks(n_jobs=1).fit_resample(table, y)
    X, y = _make_table(2500, 60)
    cmote.TomekLinks(n_jobs=1).fit_resample(X * (X > 1.3), y)  # The int16 prefilter skips these zeros.


def _run_decision_tree() -> None:
    """Compile C4.5's growing, pruning and prediction."""
    X, y = _make_table(100, 4)
    cmote.C45Classifier().fit(X, y).predict(X)


def _run_constraints() -> None:
    """Compile the inference and repair of constraints. The small minority classes need no neighbor index."""
    # A table of this size is sampled for inference, and the constraints are then confirmed on all its rows.
    X, _ = _make_constrained_table(12_000)
    cmote.SMOTE(n_jobs=1).fit_resample(X, np.arange(len(X)) < 20)
    codes = np.arange(300) % 7
    X = np.column_stack([codes, codes**2 % 5, codes % 2, np.random.default_rng(0).random(300) + codes % 2])
    cmote.SMOTE(n_jobs=1).fit_resample(X, np.arange(300) < 20)


def _run_dense_samplers() -> None:
    """Compile the remaining kernels of the samplers, for floats and integers."""
    X, y = _make_constrained_table(400)
    _run_samplers(X, y)
    _run_samplers(np.nan_to_num(X).astype(np.int64), y)
    cmote.SMOTE(rules=None, n_jobs=1).fit_resample(X, y)


def _run_sparse_samplers() -> None:
    """Compile the sparse scan and sparse interpolation, for floats and integers."""
    X, y = _make_constrained_table(400)
    identity = sparse.eye_array(400, dtype=np.int64)
    _run_samplers(sparse.hstack([sparse.csr_array(X), identity], "csr"), y)
    cmote.SMOTE(rules=None, n_jobs=1).fit_resample(identity.tocsr(), y)  # constraints would convert it to floats


def _run_rare_event_model() -> None:
    """Compile the model's screening, extra trees, tree traversal and path attribution."""
    X, y = _make_table(200, 4)
    cmote.RareEventClassifier(random_state=0, n_jobs=1).fit(X, y).explain(X)


# Longest first. Adjacent workloads share few kernels, so that concurrent processes do not compile the same one.
WORKLOADS = [
    _run_constraints,
    _run_decision_tree,
    _run_dense_search,
    _run_rare_event_model,
    _run_dense_samplers,
    _run_sparse_samplers,
]
