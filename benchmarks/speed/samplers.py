"""Whole `fit_resample` calls with default parameters, against imbalanced-learn and smote-variants."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from inspect import signature

import numpy as np
import pandas as pd
from imblearn import over_sampling, under_sampling
from sklearn.preprocessing import minmax_scale

import cmote
from benchmarks import datasets
from benchmarks.datasets import Dataset, TableSource
from benchmarks.markdown import Table, format_duration, format_ratio, format_shape
from benchmarks.runner import Options
from benchmarks.smote_variants_peer import get_smote_variants_class
from benchmarks.speed.timing import Speedup, compute_speedup, report_speedups, time_calls

# These two need the same neighbor search as CMOTE. Plain SMOTE never searches the majority class.
CMOTE_PEERS = ["BorderlineSMOTE", "ADASYN"]
# These share their peers, so they are timed together, once for both benchmarks.
SEARCHING_SAMPLERS = ("CMOTE", "CoverSMOTE", *CMOTE_PEERS)
SMOTE_VARIANTS_PEERS = {"MWMOTE": "MWMOTE", "DistanceSMOTE": "distance_SMOTE"}
OVERSAMPLER_PEERS = {"CMOTE": CMOTE_PEERS, "CoverSMOTE": CMOTE_PEERS} | {
    name: [name]
    for name in ["SMOTE", *CMOTE_PEERS, "RandomOverSampler", "KMeansSMOTE", "SVMSMOTE", *SMOTE_VARIANTS_PEERS]
}
CLEANERS = [
    *["TomekLinks", "EditedNearestNeighbours", "RepeatedEditedNearestNeighbours", "AllKNN", "OneSidedSelection"],
    *["NeighbourhoodCleaningRule", "CondensedNearestNeighbour"],
]
# On more rows than these, the peer takes from tens of seconds to minutes.
MAX_ROWS = {"SVMSMOTE": 5_000, "MWMOTE": 5_000, "CondensedNearestNeighbour": 1_000}
LARGE_CLEANER_TABLES = ["aloi", "bank", "diamonds", "TV16"]
LARGE_CLEANER_ROWS = 15_000
MIXED_TABLES = {
    "small": (["campaign_response", "stroke", "spam", "late_loans"], 3_000),
    "large": (["adult", "vehicle_fraud", "vehicle_searches", "crash_deaths"], 15_000),
}


def benchmark_cmote(options: Options) -> list[Table]:
    """CMOTE against the faster of BorderlineSMOTE and ADASYN, through arrays and frames."""
    speedups = defaultdict(list)
    rows = []
    for size, source in iterate_speed_tables(options):
        dataset = load_dataset(source)
        cells = []
        for container in "array", "frame":
            seconds = time_oversamplers(source, container, SEARCHING_SAMPLERS)
            ratio = compute_oversampler_speedup(seconds, "CMOTE")
            speedups[f"{size}, {container}"].append(Speedup(source, ratio))
            cells += [format_duration(seconds["cmote", "CMOTE"]), format_ratio(ratio)] if ratio else ["", ""]
        rows.append([source.name, source.group, f"{format_shape(dataset.X.shape)} ({dataset.y.sum():,})", *cells])
    header = ["Table", "Group", "Rows × columns (minority)", "Array", "Speedup", "Frame", "Speedup"]
    return [*report_speedups("`CMOTE`", speedups, verbose=False), Table(header, rows)]


def benchmark_oversamplers(options: Options) -> list[Table]:
    """Every other oversampler against the peer of the same name, through arrays and frames."""
    names = [name for name in options.select_methods(OVERSAMPLER_PEERS) if name != "CMOTE"]
    speedups = {f"`{name}`, {size}": [] for name in names for size in ("small", "large")}
    for size, source in iterate_speed_tables(options):
        for name in filter_by_row_limit(names, load_dataset(source)):
            for container in "array", "frame":
                timed_names = SEARCHING_SAMPLERS if name in SEARCHING_SAMPLERS else (name,)
                ratio = compute_oversampler_speedup(time_oversamplers(source, container, timed_names), name)
                speedups[f"`{name}`, {size}"].append(Speedup(source, ratio, container))
    return report_speedups("Oversampler", speedups, options.verbose)


def benchmark_cleaners(options: Options) -> list[Table]:
    """Each cleaning sampler against imbalanced-learn's. The tables are scaled, so that both do the same search."""
    names = options.select_methods(CLEANERS)
    speedups = {f"`{name}`": [] for name in names}
    for index, (size, source) in enumerate(iterate_speed_tables(options)):
        if size == "large" and source.name not in LARGE_CLEANER_TABLES:
            continue
        dataset = load_dataset(source)
        indices = np.random.default_rng(0).permutation(len(dataset.y))[:LARGE_CLEANER_ROWS]
        frame = pd.DataFrame(minmax_scale(dataset.X.iloc[indices])).add_prefix("x")
        container = "frame" if index % 2 else "array"
        X = convert_container(frame, container)
        for name in filter_by_row_limit(names, dataset):
            peer_class = getattr(under_sampling, name)
            ratio = measure_speedup(
                *(create_call(cls, X, dataset.y[indices]) for cls in (getattr(cmote, name), peer_class))
            )
            speedups[f"`{name}`"].append(Speedup(source, ratio, container))
    return report_speedups("Cleaner", speedups, options.verbose)


def benchmark_mixed(options: Options) -> list[Table]:
    """CMOTE, CoverSMOTE, SMOTENC and SMOTEN on frames with categories, against SMOTENC and SMOTEN."""
    speedups = defaultdict(list)
    for size, (table_names, max_rows) in MIXED_TABLES.items():
        for source in options.select_tables(datasets.find_tables(options.data_directory, table_names)):
            dataset = source.load(max_rows=max_rows)
            # Both sides get the table as the peer requires it: with numeric dates and without missing values.
            X = dataset.X.astype(dict.fromkeys(dataset.X.select_dtypes("datetime"), "int64"))
            X = X.astype(dict.fromkeys(X.select_dtypes(["category", "object"]), "str"))
            string_columns = X.select_dtypes("str").columns.tolist()
            X = X.fillna(dict.fromkeys(X, 0) | dict.fromkeys(string_columns, "missing"))
            params = {"categorical_features": string_columns}
            calls = {name: create_call(getattr(cmote, name), X, dataset.y) for name in ("CMOTE", "CoverSMOTE")}
            calls["SMOTENC"] = create_call(cmote.SMOTENC, X, dataset.y, **params)
            seconds = time_calls(calls | {"peer": create_call(over_sampling.SMOTENC, X, dataset.y, **params)}, ["peer"])
            for name in calls:
                speedups[f"`{name}`, {size}"].append(Speedup(source, compute_speedup(seconds, name, ["peer"])))
            smoten_calls = (
                create_call(module.SMOTEN, X[string_columns], dataset.y) for module in (cmote, over_sampling)
            )
            speedups[f"`SMOTEN`, {size}"].append(Speedup(source, measure_speedup(*smoten_calls)))
    return report_speedups("Mixed tables", speedups, options.verbose)


@cache
def time_oversamplers(source: TableSource, container: str, names: tuple[str, ...]) -> dict[tuple[str, str], float]:
    """Time the oversamplers `names` and their peers. The keys are ("cmote", name) and ("peer", name)."""
    dataset = load_dataset(source)
    X = convert_container(dataset.X, container)
    peer_names = dict.fromkeys(peer for name in names for peer in OVERSAMPLER_PEERS[name])
    peer_calls = {("peer", name): create_peer_call(name, X, dataset.y) for name in peer_names}
    calls = {("cmote", name): create_call(getattr(cmote, name), X, dataset.y) for name in names}
    return time_calls(peer_calls | calls, peers=peer_calls)


def compute_oversampler_speedup(seconds: dict[tuple[str, str], float], name: str) -> float | None:
    return compute_speedup(seconds, ("cmote", name), [("peer", peer) for peer in OVERSAMPLER_PEERS[name]])


def create_peer_call(name: str, X: pd.DataFrame | np.ndarray, y: np.ndarray) -> Callable[[], object]:
    if name not in SMOTE_VARIANTS_PEERS:
        return create_call(getattr(over_sampling, name), X, y)
    peer_class = get_smote_variants_class(SMOTE_VARIANTS_PEERS[name])

    def resample() -> object:
        # smote-variants takes only arrays, so its users convert a frame both ways.
        X_resampled, _ = peer_class(random_state=0).fit_resample(np.asarray(X, float), y)
        if len(X_resampled) == len(X):
            raise ValueError(f"{name} returned its input unchanged.")
        return X_resampled if isinstance(X, np.ndarray) else pd.DataFrame(X_resampled, columns=X.columns)

    return resample


def warm_up_samplers() -> None:
    """Import modules and load kernels now, because a call that takes long is timed only once."""
    dataset = datasets.generate_dataset(1_000)
    for sampler_class in cmote.CMOTE, cmote.CoverSMOTE, cmote.EditedNearestNeighbours, over_sampling.ADASYN:
        create_call(sampler_class, dataset.X, dataset.y)()


def iterate_speed_tables(options: Options) -> Iterator[tuple[str, TableSource]]:
    for size, sources in datasets.list_speed_tables(options.data_directory).items():
        for source in options.select_tables(sources):
            yield size, source


@cache
def load_dataset(source: TableSource) -> Dataset:
    return source.load()


def convert_container(frame: pd.DataFrame, container: str) -> pd.DataFrame | np.ndarray:
    return frame if container == "frame" else np.ascontiguousarray(frame.to_numpy(float))


def filter_by_row_limit(names: list[str], dataset: Dataset) -> list[str]:
    return [name for name in names if len(dataset.y) <= MAX_ROWS.get(name, np.inf)]


def measure_speedup(call: Callable[[], object], peer_call: Callable[[], object]) -> float | None:
    return compute_speedup(time_calls({"cmote": call, "peer": peer_call}, ["peer"]), "cmote", ["peer"])


def create_call(sampler_class: type, X: object, y: np.ndarray, **params: object) -> Callable[[], object]:
    """Return a function that constructs a seeded sampler and resamples `X`."""
    if "random_state" in signature(sampler_class).parameters:
        params["random_state"] = 0
    return lambda: sampler_class(**params).fit_resample(X, y)
