"""Reading and writing the model file: a ZIP archive of one JSON document and raw arrays (docs/model-format.md)."""

import json
import re
import zipfile
from decimal import Decimal
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from cmote._classifiers.rare_event.array_checks import check_indices, check_shapes
from cmote._classifiers.rare_event.drift import DriftProfile
from cmote._classifiers.rare_event.file_fields import COUNT, MAX_ARRAY_BYTES, ArrayStore, list_of, read_entry
from cmote._classifiers.rare_event.format_version_1 import migrate_document
from cmote._classifiers.rare_event.format_version_2 import DOCUMENT, LABEL
from cmote._classifiers.rare_event.vectorizers import TextVectorizer
from cmote._io.atomic_write import check_output_path, write_atomically
from cmote._preprocessing.feature_spec import FeatureKind, to_json_scalar
from cmote._preprocessing.ordinal_encoder import OrdinalTableEncoder
from cmote._utils.param_validation import is_integer
from cmote.metrics._threshold import parse_goal

FORMAT_NAME = "cmote model"
FORMAT_VERSION = 2
_DOCUMENT_NAME = "model.json"
_ZIP_SIGNATURE = b"PK"
_MAX_DOCUMENT_BYTES = 1 << 26
_MAX_FILE_BYTES = MAX_ARRAY_BYTES + 2 * _MAX_DOCUMENT_BYTES
_CLASS_TYPE = re.compile(r"T|[<>|](?:[biuf]\d{1,2}|O|M8\[\w+\]|(?P<string_kind>[US])(?P<width>\d+))")
_MAX_LABEL_PADDING = 1000

# Key in the file -> attribute name, for the fields that need no conversion.
_ATTRIBUTE_NAMES = {
    "target_name": "target_name_",
    "notes": "notes_",
    "found_signal": "found_signal_",
    "feature_importances": "feature_importances_",
    "metadata": "metadata_",
    "model": "model_",
    "operating_point": "operating_point_",
    "scores": "scores_",
    "curves": "curves_",
    "validation": "validation_",
}


class _UnsupportedVersionError(ValueError):
    """The file has a newer format version than this release can read."""


def write_model(path: str | PathLike[str], model: Any, force: bool) -> None:
    """Write a fitted `RareEventClassifier` to `path` atomically. With `force`, it may replace another model file."""
    if model.goal != model.operating_point_.goal:
        raise ValueError(
            f"goal is {model.goal!r}, but the threshold was chosen for {model.operating_point_.goal!r}. Call "
            f"set_goal({model.goal!r}) or fit before saving."
        )
    check_model_path(path, force)
    rare_classes = list(model.rare_classes_)
    fields = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "settings": _serialize_params(model),
        "classes": list(map(serialize_label, model.classes_)),
        "class_type": "T" if model.classes_.dtype.kind == "T" else model.classes_.dtype.str,
        "rare_classes": [code for code, label in enumerate(model.classes_) if label in rare_classes],
        "encoder": model.encoder_.to_dict(),
        "drift_profile": model.drift_profile_ and model.drift_profile_.to_dict(),
    } | {key: getattr(model, attribute) for key, attribute in _ATTRIBUTE_NAMES.items()}
    store = ArrayStore()
    document = DOCUMENT.encode(fields, store)
    content = json.dumps(document, default=_convert_numpy_value, allow_nan=False, separators=(",", ":")).encode()
    if len(content) > _MAX_DOCUMENT_BYTES:
        raise ValueError(f"A model file holds at most {_MAX_DOCUMENT_BYTES:,} bytes of JSON; got {len(content):,}.")
    entries = {_DOCUMENT_NAME: content} | {f"arrays/{index}": buffer for index, buffer in enumerate(store.buffers)}
    with write_atomically(path, force) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        for name, content in entries.items():
            # A bare ZipInfo has a fixed timestamp, so the same model always gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def check_model_path(path: str | PathLike[str], force: bool) -> None:
    """Raise unless a model can be written to `path`. Even with `force`, only a model or an empty file is replaced."""
    check_output_path(path, None, force)
    existing_path = Path(path).expanduser()
    if not existing_path.exists() or not existing_path.stat().st_size:
        return
    try:
        with zipfile.ZipFile(existing_path) as archive:
            _read_document(archive)
    except Exception:  # see `read_model`
        raise FileExistsError(
            f"{path} exists and is not a cmote model file, so it is not replaced. Delete it, or choose another path."
        ) from None


def read_model(path: str | PathLike[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the constructor parameters and the fitted attributes of the model at `path`, after validating them."""
    with Path(path).expanduser().open("rb") as file:
        if file.read(len(_ZIP_SIGNATURE)) != _ZIP_SIGNATURE:
            raise ValueError(f"{path} is not a cmote model file.")
        try:
            source = file if file.seekable() else BytesIO(_ZIP_SIGNATURE + file.read(_MAX_FILE_BYTES))
            archive = zipfile.ZipFile(source)
            document = _read_document(archive)
            store = ArrayStore(archive)
            version = COUNT.decode(document["version"], store)
            if version > FORMAT_VERSION:
                raise _UnsupportedVersionError(
                    f"{path} is from a newer release of cmote: its format version is {version}, and this release "
                    f"reads versions up to {FORMAT_VERSION}. Upgrade cmote."
                )
            fields = {1: migrate_document, 2: DOCUMENT.decode}[version](document, store)
            return fields["settings"], _build_attributes(fields)
        except _UnsupportedVersionError, MemoryError:
            raise
        except Exception as error:  # one corrupt byte can cause almost any exception in zipfile, zlib or numpy
            raise ValueError(f"{path} is corrupt or is not a cmote model file ({error}).") from None


def serialize_label(label: object) -> object:
    """Return a class label in the form in which it is saved. Raise TypeError if its type is not supported."""
    if isinstance(label, np.datetime64) or (isinstance(label, np.bytes_) and label.isascii()):
        return label.astype(str)
    if isinstance(label, Decimal) and label == int(label):  # databases export 0/1 columns as decimals
        return int(label)
    if not isinstance(label, str | int | float | np.number | np.bool_):
        raise TypeError(f"To save a model, its class labels must be strings, numbers or booleans; got {label!r}.")
    return label


def _read_document(archive: zipfile.ZipFile) -> dict[str, Any]:
    """Return the JSON document of `archive`, after checking that it is that of a model of any version."""
    document = json.loads(read_entry(archive, _DOCUMENT_NAME, _MAX_DOCUMENT_BYTES))
    if document["format"] != FORMAT_NAME:
        raise ValueError(f"format is {document['format']!r}; expected {FORMAT_NAME!r}")
    return document


def _build_attributes(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fitted attributes, by name, after checking that the decoded `fields` agree with each other."""
    classes = _decode_classes(fields["classes"], fields["class_type"])
    encoder = OrdinalTableEncoder.from_dict(fields["encoder"])
    _check_class_fields(fields, len(classes))
    _check_input_fields(fields, encoder)
    profile_state = fields["drift_profile"]
    return {
        "classes_": classes,
        "rare_classes_": classes[fields["rare_classes"]],
        "encoder_": encoder,
        "drift_profile_": None if profile_state is None else DriftProfile.from_dict(profile_state, encoder),
    } | {attribute: fields[key] for key, attribute in _ATTRIBUTE_NAMES.items()}


def _decode_classes(labels: list[Any], class_type: str) -> np.ndarray:
    """Return `labels` as an array of the numpy dtype `class_type`. Strings get at most a bounded padding."""
    if not (match := _CLASS_TYPE.fullmatch(class_type)):
        raise ValueError(f"class_type is not a supported dtype: {class_type[:20]!r}")
    width = max(map(len, map(str, labels)), default=0)
    if match["width"] and int(match["width"]) > width + _MAX_LABEL_PADDING:
        class_type = f"{match['string_kind']}{width}"
    if len(labels) * np.dtype(class_type).itemsize > _MAX_DOCUMENT_BYTES:
        raise ValueError(f"classes must take at most {_MAX_DOCUMENT_BYTES:,} bytes")
    classes = np.array(labels, class_type)
    if not 2 <= len(set(classes.tolist())) == len(labels):
        raise ValueError("classes must hold at least 2 labels, all distinct")
    return classes


def _check_class_fields(fields: dict[str, Any], class_count: int) -> None:
    """Raise ValueError unless every field that has an entry per class agrees with `class_count` and with the goal."""
    point = fields["operating_point"]
    parse_goal(point.goal)
    if fields["settings"]["goal"] != point.goal:
        raise ValueError("settings.goal differs from operating_point.goal")
    rare_codes = np.array(fields["rare_classes"], int)
    check_shapes((class_count - 1,), rare_classes=np.unique(rare_codes))
    check_indices("rare_classes", rare_codes, class_count)
    check_shapes((class_count,), class_multipliers=np.array(point.class_multipliers))
    if (point.threshold is None) != (class_count > 2):
        raise ValueError("operating_point.threshold must be null exactly if there are more than 2 classes")
    ensembles = fields["model"].ensembles
    if len(ensembles) != (1 if class_count == 2 else class_count) or not all(item.members for item in ensembles):
        raise ValueError(f"the model needs a non-empty ensemble for each of {class_count} classes, or one for 2")
    curves = fields["curves"]
    check_shapes(curves.hits.shape, called=curves.called)
    check_shapes(curves.predicted.shape, observed=curves.observed)
    if curves.thresholds is not None:
        check_shapes(curves.hits.shape, thresholds=curves.thresholds)
    if validation := fields["validation"]:
        class_priorities = validation.held_out_scores.class_priorities
        check_shapes((class_count,), class_counts=np.array(validation.class_counts), class_priorities=class_priorities)


def _check_input_fields(fields: dict[str, Any], encoder: OrdinalTableEncoder) -> None:
    """Raise ValueError unless the model reads the columns that `encoder` produces."""
    model = fields["model"]
    check_shapes((len(encoder.column_names),), feature_importances=fields["feature_importances"])
    if not isinstance(encoder.column_names, range):
        list_of(LABEL).decode(encoder.column_names, ArrayStore())
    check_shapes((model.input_count,), positions=encoder.feature_indices)
    for vectorizer in model.vectorizers:
        if isinstance(vectorizer, TextVectorizer):
            column_index = int(encoder.feature_indices[vectorizer.input_index])
            if encoder.get_feature_spec(column_index).kind != FeatureKind.FREE_TEXT:
                raise ValueError(f"input {vectorizer.input_index} has a text vectorizer, but is not free text")


def _convert_numpy_value(value: object) -> object:
    """Convert a numpy scalar or array to Python values for `json.dumps`. Raise TypeError for any other type."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"A model file cannot store a value of type {type(value).__name__}; got {value!r}.")


def _serialize_params(model: Any) -> dict[str, Any]:
    """Return the constructor parameters as JSON values, except `n_jobs`, which is specific to a machine."""
    return {
        "goal": model.goal,
        "random_state": model.random_state if is_integer(model.random_state) else None,
        "categorical_features": _serialize_column_selection(model.categorical_features),
        "carry": _serialize_column_selection(model.carry),
        "keep": _serialize_column_selection(model.keep),
        "text_features": _serialize_column_selection(model.text_features),
        "pos_label": None if model.pos_label is None else serialize_label(model.pos_label),
        "allow_resampled": bool(model.allow_resampled),
    }


def _serialize_column_selection(columns: Any) -> Any:
    """Return an iterable of column names, indices or booleans as a list of JSON scalars, and a scalar unchanged."""
    if columns is None or isinstance(columns, str) or not hasattr(columns, "__iter__"):
        return columns
    return [bool(column) if isinstance(column, bool | np.bool_) else to_json_scalar(column) for column in columns]
