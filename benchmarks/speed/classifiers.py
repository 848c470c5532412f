"""The ensembles and the smaller classifiers against their nearest equivalents."""

from collections import defaultdict
from functools import partial

import imblearn.ensemble
from imblearn.over_sampling import SMOTE, BorderlineSMOTE
from imblearn.pipeline import make_pipeline
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

import cmote
from benchmarks.markdown import Table
from benchmarks.runner import Options
from benchmarks.speed.samplers import convert_container, iterate_speed_tables, load_dataset, measure_speedup
from benchmarks.speed.timing import Speedup, report_speedups


def benchmark_forest(options: Options) -> list[Table]:
    """BalancedRandomForestClassifier's `fit` against imbalanced-learn's, alternately through arrays and frames."""
    speedups = defaultdict(list)
    for index, (size, source) in enumerate(iterate_speed_tables(options)):
        dataset = load_dataset(source)
        container = "frame" if index % 2 else "array"
        X = convert_container(dataset.X, container)
        forests = create_ensembles("BalancedRandomForestClassifier")
        ratio = measure_speedup(*(partial(forest.fit, X, dataset.y) for forest in forests))
        speedups[size].append(Speedup(source, ratio, container))
    return report_speedups("`BalancedRandomForestClassifier`", speedups, options.verbose)


def benchmark_classifiers(options: Options) -> list[Table]:
    """The other classifiers: `fit` on half of a small table and `predict` on the rest."""
    pairs = {
        "`BalancedBaggingClassifier`": create_ensembles("BalancedBaggingClassifier"),
        "`EasyEnsembleClassifier`": create_ensembles("EasyEnsembleClassifier"),
        "`CoveringClassifier`, against 1 nearest neighbor": (
            cmote.CoveringClassifier(random_state=0),
            make_pipeline(MinMaxScaler(), KNeighborsClassifier(1)),
        ),
        "`CostSensitiveSVC`, against `BorderlineSMOTE` and `SVC`": (
            cmote.CostSensitiveSVC(random_state=0),
            make_pipeline(MinMaxScaler(), BorderlineSMOTE(random_state=0), SVC()),
        ),
        "`ResampledClassifier`, against a calibrated pipeline": (
            cmote.ResampledClassifier(cmote.SMOTE(random_state=0), LogisticRegression()),
            CalibratedClassifierCV(make_pipeline(SMOTE(random_state=0), LogisticRegression()), ensemble=False),
        ),
    }
    speedups = defaultdict(list)
    for size, source in iterate_speed_tables(options):
        for title, models in pairs.items() if size == "small" else ():
            dataset = load_dataset(source)
            calls = (partial(fit_and_predict, model, dataset.X, dataset.y) for model in models)
            speedups[title].append(Speedup(source, measure_speedup(*calls)))
    return report_speedups("Classifier", speedups, options.verbose)


def create_ensembles(name: str) -> tuple:
    """Return cmote's and imbalanced-learn's ensemble of the class `name`."""
    return tuple(getattr(module, name)(random_state=0) for module in (cmote, imblearn.ensemble))


def fit_and_predict(model, X, y) -> None:
    model.fit(X[::2], y[::2]).predict(X[1::2])
