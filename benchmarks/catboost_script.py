"""The pandas and CatBoost peer, at CatBoost's defaults: python -m benchmarks.catboost_script COMMAND ARGUMENT...

It runs on Python 3.14, without cmote, so it cannot use `lazy import`. Each function imports only what it needs.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

TARGET = "rare"


def create_classifier(**params):
    from catboost import CatBoostClassifier

    return CatBoostClassifier(random_seed=0, verbose=False, allow_writing_files=False, **params)


def convert_columns(X, string_columns):
    """Convert `string_columns` to strings without missing values, dates to seconds, and the rest to floats."""
    columns = {}
    for name, column in X.items():
        if name in string_columns:
            columns[name] = column.astype("string").fillna("").astype(object)
        elif column.dtype.kind == "M":
            columns[name] = (column - pd.Timestamp(0, tz=column.dt.tz)).dt.total_seconds()
        else:
            columns[name] = column.astype(float)
    return pd.DataFrame(columns)


def read_csv(path, date_columns):
    """Return the table in `path`, its features, and the names of the categorical ones."""
    table = pd.read_csv(path, parse_dates=list(date_columns))
    X = table.drop(columns=TARGET, errors="ignore")
    string_columns = X.select_dtypes("str").columns.tolist()
    return table, convert_columns(X, string_columns), string_columns


def fit_file(model_path, input_path, *date_columns):
    table, X, string_columns = read_csv(input_path, date_columns)
    create_classifier(cat_features=string_columns).fit(X, table[TARGET]).save_model(model_path)


def predict_file(model_path, input_path, output_path, *date_columns):
    table, X, _ = read_csv(input_path, date_columns)
    probabilities = create_classifier().load_model(model_path).predict_proba(X)
    table["prediction"] = probabilities.argmax(axis=1)
    table[["probability_0", "probability_1"]] = probabilities
    table.to_csv(output_path, index=False)


def evaluate_file(model_path, input_path, *date_columns):
    from sklearn import metrics

    table, X, _ = read_csv(input_path, date_columns)
    probabilities = create_classifier().load_model(model_path).predict_proba(X)[:, 1]
    print(metrics.classification_report(table[TARGET], (probabilities > 0.5).astype(int), zero_division=0))
    for metric in metrics.average_precision_score, metrics.roc_auc_score, metrics.brier_score_loss:
        print(metric.__name__, metric(table[TARGET], probabilities))


def predict_split(directory_name):
    """Fit train.parquet on one thread with the parameters in params.json, and score test.parquet into result.npz."""
    directory = Path(directory_name)
    params = json.loads((directory / "params.json").read_text())
    string_columns = params["cat_features"] + (params["text_features"] or [])
    X_train = pd.read_parquet(directory / "train.parquet")
    y_train = X_train.pop(TARGET)
    X_test = pd.read_parquet(directory / "test.parquet")
    classifier = create_classifier(thread_count=1, **params)
    start_time = time.process_time()
    classifier.fit(convert_columns(X_train, string_columns), y_train)
    probabilities = classifier.predict_proba(convert_columns(X_test, string_columns))[:, 1]
    np.savez(directory / "result.npz", probabilities=probabilities, cpu_seconds=time.process_time() - start_time)


if __name__ == "__main__":
    commands = {"fit": fit_file, "predict": predict_file, "evaluate": evaluate_file, "split": predict_split}
    commands[sys.argv[1]](*sys.argv[2:])
