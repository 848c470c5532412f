import datetime as dt
import json
import pickle
import tracemalloc
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cmote import RareEventClassifier, load_model
from cmote._classifiers.rare_event.serialization import FORMAT_VERSION
from tests._classifiers.rare_event.tables import TwoLearnerClassifier

SAVED_MODELS_DIRECTORY = Path(__file__).parent / "saved"


def make_customers(row_count=400):
    """Return a table with an identifier, sensitive values and one unique zip code, and its labels."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "email": [f"user{row}@example.org" for row in range(row_count)],
            "remark": rng.choice(["secret-a", "secret-b"], row_count),
            "amount": np.where(rng.random(row_count) < 0.1, np.nan, rng.lognormal(size=row_count)),
            "zip": ["unique-zip", *rng.choice([f"0{code}" for code in range(1060, 1068)], row_count - 1)],
            "since": [dt.date(2020, 1, 1) + dt.timedelta(int(days)) for days in rng.integers(900, size=row_count)],
        }
    )
    is_fraud = rng.random(row_count) < 0.03 + 0.5 * (X.amount > 3) + 0.3 * (X.zip == "01067")
    return X, pd.Series(np.where(is_fraud, "fraud", "fine"), name="outcome")


@pytest.fixture(scope="module")
def model():
    model = RareEventClassifier(goal="f2", carry=["remark"], random_state=0).fit(*make_customers())
    model.metadata_ = {"array": 1, "part": "custom"}  # keys that are reserved elsewhere in the file
    return model


@pytest.fixture(scope="module")
def model_path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fraud.cmote"
    model.save(path)
    return path


def read_zip_entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_modified_copy(input_path, output_path, modify):
    """Copy a model file, after `modify(document, entries)` has changed its content in place."""
    entries = read_zip_entries(input_path)
    document = json.loads(entries["model.json"])
    modify(document, entries)
    with zipfile.ZipFile(output_path, "w") as archive:
        for name, content in (entries | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, content)
    return output_path


def test_loaded_and_unpickled_models_equal_original(model, model_path, tmp_path):
    X, _ = make_customers()
    for restored_model in load_model(model_path), pickle.loads(pickle.dumps(model)):
        assert np.array_equal(restored_model.predict_proba(X), model.predict_proba(X))
        assert np.array_equal(restored_model.predict(X), model.predict(X))
        assert restored_model.get_params() == model.get_params()
        assert vars(restored_model).keys() == vars(model).keys()
        restored_model.save(tmp_path / "copy.cmote")
        assert (tmp_path / "copy.cmote").read_bytes() == model_path.read_bytes()


def test_serialized_model_contains_no_unused_training_values(model, model_path):
    X, _ = make_customers()
    amounts = X.amount.dropna().to_numpy()
    for content in b"".join(read_zip_entries(model_path).values()), pickle.dumps(model):
        assert b"01067" in content
        assert not any(value in content for value in (b"example.org", b"secret-", b"unique-zip"))
        assert sum(amount.tobytes() in content for amount in amounts) <= 1  # the median


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [([False, True], None), ([3, 7, 9], None), ([1.0, 2.0], None), (["a", 1], object), (["a", "é"], "T"),
     (["a", "b"], "S"), ([Decimal(0), Decimal(1)], object), (["2020-01-01", "2021-01-01"], "datetime64[D]")],
)  # fmt: skip
def test_class_dtype_is_preserved(labels, dtype, tmp_path):
    y = np.array(labels, dtype).repeat(6)
    model = TwoLearnerClassifier(random_state=0).fit(np.linspace(0, 1, len(y))[:, None], y)
    model.save(tmp_path / "model")
    loaded_model = load_model(tmp_path / "model")
    assert loaded_model.classes_.dtype == model.classes_.dtype
    assert loaded_model.predict([[0], [1]]).tolist() == y[[0, -1]].tolist()


def test_non_string_column_names_are_matched_after_loading(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 5)), columns=[True, 2.0, 3, ("a", 1), np.inf])
    model = RareEventClassifier(random_state=0).fit(X, X[3] > 0.5)
    model.save(tmp_path / "model")
    assert np.array_equal(load_model(tmp_path / "model").predict_proba(X.iloc[:, ::-1]), model.predict_proba(X))


def test_numpy_metadata_is_loaded_as_python_values(model_path, tmp_path):
    model = load_model(model_path)
    model.metadata_ = {"thresholds": np.arange(2), "row_count": np.int64(7)}
    model.save(tmp_path / "model")
    assert load_model(tmp_path / "model").metadata_ == {"thresholds": [0, 1], "row_count": 7}


@pytest.mark.parametrize("path", sorted(SAVED_MODELS_DIRECTORY.glob("*.cmote")), ids=lambda path: path.stem)
def test_files_of_every_format_version_give_recorded_predictions(path):
    """Never regenerate these files. Together they cover every constant and branch that the format depends on."""
    recorded = json.loads(path.with_suffix(".json").read_text())
    model = load_model(path)
    X = pd.DataFrame(recorded["rows"]) if isinstance(recorded["rows"], dict) else recorded["rows"]
    assert np.allclose(model.predict_proba(X), recorded["probabilities"], atol=1e-6)
    assert model.predict(X).tolist() == recorded["predictions"]


@pytest.mark.parametrize(
    "path", sorted(SAVED_MODELS_DIRECTORY.glob(f"version-{FORMAT_VERSION}*.cmote")), ids=lambda path: path.stem
)
def test_resaving_current_format_version_gives_same_content(path, tmp_path):
    load_model(path).save(tmp_path / "model")
    expected_entries = read_zip_entries(path)
    actual_entries = read_zip_entries(tmp_path / "model")
    assert json.loads(actual_entries.pop("model.json")) == json.loads(expected_entries.pop("model.json"))
    assert actual_entries == expected_entries


def test_corrupt_file_raises_or_predicts_correctly(model, model_path, tmp_path):
    valid_content = model_path.read_bytes()
    X = make_customers()[0][:20]
    rng = np.random.default_rng(0)
    offsets = [*rng.integers(len(valid_content), size=25), *(len(valid_content) - rng.integers(1, 300, size=10))]
    corrupt_contents = [b"", b"a,b\n1,2\n", pickle.dumps(model), valid_content[:100], valid_content[:-30]]
    for offset in offsets:
        content = bytearray(valid_content)
        content[offset] ^= 0x55
        corrupt_contents.append(content)
    error_messages = []
    for content in corrupt_contents:
        (tmp_path / "corrupt").write_bytes(content)
        try:
            y_proba = load_model(tmp_path / "corrupt").predict_proba(X)
        except ValueError as error:
            error_messages.append(str(error))
        else:
            assert np.array_equal(y_proba, model.predict_proba(X))  # the changed byte is in an unused ZIP field
    assert len(error_messages) > 20
    assert all("is not a cmote model file" in message for message in error_messages)


@pytest.mark.parametrize(("key", "fill_byte"), [("children", 255), ("children", 0), ("features", 127), ("roots", 127)])
def test_out_of_range_or_cyclic_tree_indices_raise(key, fill_byte, model_path, tmp_path):
    def overwrite_array(document, entries):
        models = document["model"]["ensembles"][0]["members"][0]["models"]
        trees = next(model for model in models if model["kind"] == "trees")
        entry_name = f"arrays/{trees[key]['array']}"
        entries[entry_name] = bytes([fill_byte]) * len(entries[entry_name])

    with pytest.raises(ValueError, match=f"is corrupt.*{key}"):
        load_model(write_modified_copy(model_path, tmp_path / "model", overwrite_array))


def test_newer_format_version_raises_with_upgrade_hint(model_path, tmp_path):
    def set_newer_version(document, _):
        document.update(version=99, blends=None)

    with pytest.raises(ValueError, match=r"newer release.*Upgrade"):
        load_model(write_modified_copy(model_path, tmp_path / "model", set_newer_version))


def test_failed_save_preserves_existing_file(model_path, tmp_path):
    model = load_model(model_path)
    output_path = tmp_path / "model"
    output_path.write_bytes(model_path.read_bytes())
    with pytest.raises(FileExistsError):
        model.save(output_path, force=False)
    model.metadata_ = {"created": dt.date(2020, 1, 1)}
    with pytest.raises(TypeError, match="cannot store a value of type date"):
        model.save(output_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [model_path.read_bytes()]


@pytest.mark.parametrize("content", [b"amount,fraud\n1,0\n", b"PK\x05\x06" + bytes(18)], ids=["csv", "other_zip"])
def test_save_does_not_replace_file_that_is_not_a_model(model, content, tmp_path):
    (tmp_path / "data").write_bytes(content)
    with pytest.raises(FileExistsError, match="not a cmote model file"):
        model.save(tmp_path / "data")
    assert (tmp_path / "data").read_bytes() == content


def iter_paths(value, path=()):
    """Yield the path of every JSON value, visiting only the first item of each list of similar items."""
    yield path
    if isinstance(value, dict) and "array" not in value:
        for key, item in value.items():
            yield from iter_paths(item, (*path, key))
    elif isinstance(value, list):
        first_indices = {}
        for index, item in enumerate(value):
            first_indices.setdefault(item.get("kind", item.get("part")) if isinstance(item, dict) else None, index)
        for index in first_indices.values():
            yield from iter_paths(value[index], (*path, index))


@pytest.mark.parametrize("name", ["version-1-kinds", "version-2"])
def test_every_field_is_validated(name, tmp_path):
    input_path = SAVED_MODELS_DIRECTORY / f"{name}.cmote"
    paths = [path for path in iter_paths(json.loads(read_zip_entries(input_path)["model.json"])) if path]
    accepted_paths = []
    for path in paths:

        def replace_value(document, _, path=path):
            for key in path[:-1]:
                document = document[key]
            document[path[-1]] = [[float("nan")]]

        try:
            load_model(write_modified_copy(input_path, tmp_path / "model", replace_value))
        except ValueError:
            continue
        accepted_paths.append(path)
    assert len(paths) > 80
    assert [path for path in accepted_paths if path[0] != "metadata"] == []


def get_first_member(document):
    return document["model"]["ensembles"][0]["members"][0]


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda document: document["model"]["ensembles"][0].update(bias=float("nan")), "model.ensembles.0.bias"),
        (lambda document: document["model"].update(input_count=1), "inputs must be in"),
        (lambda document: document["model"].update(ensembles=[]), "non-empty ensemble"),
        (lambda document: get_first_member(document)["steps"].reverse(), "features must be in"),
        (lambda document: get_first_member(document)["models"].pop(), "weights has shape"),
        (lambda document: document["settings"].update(goal="f1"), "goal differs"),
        (lambda document: document.update(rare_classes=[2]), "rare_classes"),
        (lambda document: document.update(extra=1), "'extra' is unknown"),
        (lambda document: document["feature_importances"].update(shape=[10**10]), "limited to"),
    ],
)
def test_inconsistent_field_is_named(modify, message, model_path, tmp_path):
    with pytest.raises(ValueError, match=message):
        load_model(write_modified_copy(model_path, tmp_path / "model", lambda document, _: modify(document)))


def test_load_allocates_no_more_than_declared(model_path, tmp_path):
    def pad_array(_, entries):
        entries["arrays/0"] = bytes(30_000_000)

    padded_path = write_modified_copy(model_path, tmp_path / "padded", pad_array)
    wide_path = write_modified_copy(
        model_path, tmp_path / "wide", lambda document, _: document.update(class_type="<U10000000")
    )
    load_model(model_path)  # excludes imports from the measurement
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="expected at most"):
            load_model(padded_path)
        assert load_model(wide_path).classes_.tolist() == ["fine", "fraud"]
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()
