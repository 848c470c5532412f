"""The disk cache for the peers' results. cmote's results are never cached, because its code changes."""

from collections.abc import Callable
from pathlib import Path

import numpy as np


def load_or_compute(path: Path, compute: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Return the arrays in the .npz file `path`, first storing the result of `compute` there if it does not exist."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_suffix(".partial.npz")
        np.savez_compressed(temporary_path, **compute())
        temporary_path.replace(path)
    with np.load(path) as arrays:
        return dict(arrays)
