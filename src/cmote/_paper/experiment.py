"""The paper's grid of experiments, with a checkpoint per repeat so that an interrupted run can resume."""

import hashlib
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import cmote
from cmote._io.atomic_write import write_atomically
from cmote._tables.source import ProgressCallback
from cmote.base import BaseSampler
from cmote.evaluation._candidates import MethodSpec
from cmote.evaluation._cross_validation import Experiment, run_experiments
from cmote.evaluation._dataset import EvaluationDataset
from cmote.evaluation._results import CandidateResult
from cmote.evaluation.classifiers import TableClassifier
from cmote.metrics._fold_scores import METRIC_INDEX
from cmote.model_selection._split import make_folds

FOLD_COUNT = 10
# The paper's parameters P and D are CMOTE's `max_count` and `max_density`.
MAX_COUNT_SWEEP = {f"P={count}": count for count in range(1, 6)}
MAX_DENSITY_SWEEP = {f"D={density:g}": density for density in (0.1, 0.2, 0.3, 0.5, 1.0)}
BASELINES = ["SMOTE", "Borderline", "SMOTE+Tomek", "ADASYN", "MWMOTE"]
CMOTE_VARIANTS = ["CMOTE1", "CMOTE2"]
PAPER_SAMPLERS = BASELINES + CMOTE_VARIANTS
SAMPLERS = [*PAPER_SAMPLERS, "CoverSMOTE"]
NO_RESAMPLING = "No resampling"
METHODS = [*SAMPLERS, NO_RESAMPLING]
_METHOD_ALIASES = {"P=1": "CMOTE1", "D=0.1": "CMOTE2"}
_DIGEST_PREFIX_LENGTH = 20


class PaperScores(NamedTuple):
    """The fold scores by dataset name and method name, as arrays of shape (n_metrics, n_folds).

    The scores with resampling before the split are stored under `get_leaking_name(method)`.
    """

    by_dataset: Mapping[str, Mapping[str, np.ndarray]]

    @property
    def dataset_count(self) -> int:
        return len(self.by_dataset)

    def get_fold_scores(self, dataset_name: str, method: str, metric: str) -> np.ndarray:
        """Return the score of each fold, of shape (n_folds,)."""
        return self.by_dataset[dataset_name][_METHOD_ALIASES.get(method, method)][METRIC_INDEX[metric]]

    def compute_means(self, methods: list[str], metric: str) -> np.ndarray:
        """Return the mean score over the folds, in percent, of shape (n_datasets, n_methods)."""
        return np.array(
            [
                [100 * self.get_fold_scores(name, method, metric).mean() for method in methods]
                for name in self.by_dataset
            ]
        )


class _CheckpointKey(NamedTuple):
    """Identifies one checkpoint file, which holds the scores of one cross-validation repeat on one dataset."""

    dataset_name: str
    repeat: int
    leaking_sampler: str | None  # the sampler that runs before the split, or None for all methods without leakage


def get_leaking_name(method: str) -> str:
    """Return the name under which the scores of `method` with resampling before the split are stored."""
    return f"{method}, leaking"


def make_methods(dataset: EvaluationDataset) -> dict[str, MethodSpec]:
    """Return every method of the experiment, including the two parameter sweeps, by name."""
    # Without data constraints, the methods behave as their papers define them.
    params: dict[str, Any] = dataset.get_sampler_params() | {"rules": None}
    samplers: dict[str, BaseSampler | None] = {
        NO_RESAMPLING: None,
        "SMOTE": cmote.SMOTE(**params),
        "Borderline": cmote.BorderlineSMOTE(**params),
        "SMOTE+Tomek": cmote.SMOTETomek(**params),
        "ADASYN": cmote.ADASYN(**params),
        "MWMOTE": cmote.MWMOTE(**params),
        "CoverSMOTE": cmote.CoverSMOTE(**params),
    }
    for name, max_count in MAX_COUNT_SWEEP.items():
        samplers[name] = cmote.CMOTE(select="count", max_count=max_count, **params)
    for name, max_density in MAX_DENSITY_SWEEP.items():
        samplers[name] = cmote.CMOTE(select="density", max_density=max_density, **params)
    methods = [MethodSpec(_METHOD_ALIASES.get(name, name), sampler) for name, sampler in samplers.items()]
    return {method.name: method for method in methods}


def run_experiment(
    datasets: Mapping[str, EvaluationDataset],
    checkpoint_directory: Path,
    repeats: int,
    seed: int,
    n_jobs: int | None,
    progress: ProgressCallback | None,
) -> PaperScores:
    """Cross-validate every method on every dataset, skipping repeats that have a checkpoint, and return all scores."""
    paths = _make_checkpoint_paths(datasets, checkpoint_directory, repeats, seed)
    pending_keys = [key for key, path in paths.items() if not path.exists()]

    def save_checkpoint(key: _CheckpointKey, results: list[CandidateResult]) -> None:
        for result in results:
            if result.error:
                raise ValueError(f"{result.method} failed on {key.dataset_name}: {result.error}")
        with write_atomically(paths[key], force=True) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, allow_pickle=False, **{result.method: result.scores for result in results})

    checkpoint_directory.mkdir(parents=True, exist_ok=True)
    tasks_per_repeat = {
        name: min(FOLD_COUNT, int(dataset.counts.min())) * len(make_methods(dataset))
        for name, dataset in datasets.items()
    }
    task_count = sum(FOLD_COUNT if key.leaking_sampler else tasks_per_repeat[key.dataset_name] for key in pending_keys)
    experiments = (_make_experiment(key, datasets[key.dataset_name], seed) for key in pending_keys)
    run_experiments(experiments, task_count, save_checkpoint, n_jobs, progress)
    return _load_scores(paths)


def _make_checkpoint_paths(
    datasets: Mapping[str, EvaluationDataset], directory: Path, repeats: int, seed: int
) -> dict[_CheckpointKey, Path]:
    """Return the path of each checkpoint. The file names depend on the code, the seed and the dataset's content."""
    code_digest = _compute_code_digest()
    paths = {}
    for name, dataset in datasets.items():
        digest = hashlib.sha256(f"{code_digest} {seed} {dataset.digest}".encode()).hexdigest()[:_DIGEST_PREFIX_LENGTH]
        for repeat in range(repeats):
            for index, leaking_sampler in enumerate([None, *SAMPLERS]):
                paths[_CheckpointKey(name, repeat, leaking_sampler)] = directory / f"{digest}-{repeat}-{index}.npz"
    return paths


def _load_scores(paths: Mapping[_CheckpointKey, Path]) -> PaperScores:
    """Read the checkpoints, and concatenate the folds of all repeats."""
    repeat_scores: dict[str, dict[str, list[np.ndarray]]] = {key.dataset_name: {} for key in paths}
    for key, path in paths.items():
        with np.load(path) as checkpoint:
            for method, scores in checkpoint.items():
                repeat_scores[key.dataset_name].setdefault(method, []).append(scores)
    return PaperScores(
        {
            name: {method: np.hstack(arrays) for method, arrays in by_method.items()}
            for name, by_method in repeat_scores.items()
        }
    )


def _make_experiment(key: _CheckpointKey, dataset: EvaluationDataset, seed: int) -> Experiment:
    """Return the experiment whose scores the checkpoint `key` holds."""
    methods = make_methods(dataset)
    classifiers = {"c45": TableClassifier("c45", **dataset.get_classifier_params())}
    if key.leaking_sampler:
        # Deliberate leakage: resample the full dataset, then cross-validate on the result without a sampler.
        sampler_seed = int(np.random.default_rng([seed, key.repeat]).integers(2**31))
        sampler = methods[key.leaking_sampler].clone_sampler(sampler_seed)
        dataset = dataset.with_rows(*sampler.fit_resample(dataset.X, dataset.classes[dataset.codes]))
        methods = {NO_RESAMPLING: MethodSpec(get_leaking_name(key.leaking_sampler))}
    folds = make_folds(dataset.codes, FOLD_COUNT, seed=seed, repeat=key.repeat)
    return Experiment(key, dataset, folds, list(methods.values()), classifiers)


def _compute_code_digest() -> str:
    """Return a hash of the library versions and the source files that can affect a score."""
    package_directory = Path(cmote.__file__).parent
    digest = hashlib.sha256(" ".join(map(version, ["numpy", "scipy", "scikit-learn", "numba"])).encode())
    for path in sorted(package_directory.rglob("*.py")):
        if path.relative_to(package_directory).parts[0] != "cli":
            digest.update(path.read_bytes())
    return digest.hexdigest()
