"""The run time of `cmote.compare`."""

from collections import defaultdict
from functools import partial

from imblearn import combine, over_sampling
from imblearn.metrics import geometric_mean_score
from imblearn.pipeline import make_pipeline
from sklearn.metrics import make_scorer, precision_score
from sklearn.model_selection import TunedThresholdClassifierCV, cross_validate
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.class_weight import compute_sample_weight

import cmote
from benchmarks import datasets
from benchmarks.markdown import Table, format_duration, format_shape
from benchmarks.quality.recommendations import create_baseline
from benchmarks.runner import Options
from benchmarks.speed.samplers import measure_speedup
from benchmarks.speed.timing import Speedup, report_speedups, time_calls

TABLE_NAMES = ["spectf", "College", "attrition", "kc1", "diamonds"]
PEER_SAMPLERS = {
    "random": over_sampling.RandomOverSampler,
    "smote": over_sampling.SMOTE,
    "borderline": over_sampling.BorderlineSMOTE,
    "adasyn": over_sampling.ADASYN,
    "smote-tomek": combine.SMOTETomek,
}
SCORING = {
    "precision": make_scorer(precision_score, zero_division=0),
    "g_mean": make_scorer(geometric_mean_score),
    **{name: name for name in ["recall", "f1", "roc_auc", "average_precision", "neg_brier_score"]},
}


def benchmark_default_compare(options: Options) -> list[Table]:
    """A default `compare`, in units of one fit of a booster with a tuned threshold."""
    rows = []
    for source in select_tables(datasets.list_small_encoded_tables() + datasets.list_large_encoded_tables(), options):
        dataset = source.load()
        if not rows:
            cmote.compare(dataset.X, dataset.y, folds=2, repeats=1)  # Excludes the imports from the times.
        functions = {"booster": create_baseline().fit, "compare": cmote.compare}
        seconds = time_calls({name: partial(function, dataset.X, dataset.y) for name, function in functions.items()})
        cells = [*map(format_duration, seconds.values()), f"{seconds['compare'] / seconds['booster']:.1f}"]
        rows.append([source.name, source.group, format_shape(dataset.X.shape), *cells])
    return [Table(["Table", "Group", "Rows × columns", "Booster", "`compare`", "Ratio"], rows)]


def benchmark_compare_grid(options: Options) -> list[Table]:
    """One grid without racing in `compare`, against imbalanced-learn's pipeline and `cross_validate` on all cores."""
    trees = {"C4.5": cmote.C45Classifier(), "scikit-learn's": DecisionTreeClassifier(random_state=0)}
    speedups = defaultdict(list)
    for source in select_tables(datasets.list_small_encoded_tables(), options):
        dataset = source.load()
        X = dataset.X.to_numpy(float)
        for title, tree in trees.items():
            call = partial(run_grid, tree, X, dataset.y)
            peer_call = partial(run_peer_grid, tree, X, dataset.y, call())
            peer_call()  # Starts the worker processes.
            speedups[title].append(Speedup(source, measure_speedup(call, peer_call)))
    return report_speedups("Tree on both sides", speedups, options.verbose)


def select_tables(sources: list[datasets.TableSource], options: Options) -> list[datasets.TableSource]:
    return options.select_tables(source for source in sources if source.name in TABLE_NAMES)


def run_grid(tree, X, y) -> list[datasets.Split]:
    """Compare no resampling, class weights, a tuned threshold and five samplers, and return the folds."""
    methods = ["weights", "threshold", *PEER_SAMPLERS]
    comparison = cmote.compare(X, y, methods=methods, classifiers=[tree], repeats=1, race=False)
    if errors := [result.error for result in comparison.results if result.error]:
        raise RuntimeError(f"Candidates of the grid failed: {errors}")
    return [(fold.train, fold.test) for fold in comparison.folds]


def run_peer_grid(tree, X, y, folds: list[datasets.Split]) -> None:
    grid = [
        (tree, None),
        (tree, {"sample_weight": compute_sample_weight("balanced", y)}),
        (TunedThresholdClassifierCV(tree, scoring="f1", cv=3, thresholds=61), None),
        *((make_pipeline(sampler_class(random_state=0), tree), None) for sampler_class in PEER_SAMPLERS.values()),
    ]
    for model, params in grid:
        cross_validate(model, X, y, cv=folds, scoring=SCORING, params=params, n_jobs=-1)
