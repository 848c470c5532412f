"""Declarative field types, each of which converts a value to JSON data, and converts it back with validation."""

import math
import zipfile
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

MAX_ARRAY_BYTES = 1 << 30  # of all arrays in one file
_MAX_MAGNITUDE = 1e30  # of a weight; it rules out overflow in prediction
_ARRAY_DTYPES = ("|u1", "<u4", "<i8", "<f4", "<f8")
_MAX_QUOTED_LENGTH = 60


class InvalidFieldError(ValueError):
    """A field of a model file is invalid. `path` lists the keys and indices that lead to it."""

    def __init__(self, path: list[str | int], message: str) -> None:
        super().__init__(f"{'.'.join(map(str, path))}: {message}")
        self.path = path
        self.message = message


class ArrayStore:
    """The arrays of a model file, which the JSON document refers to. Those to be written collect in `buffers`."""

    def __init__(self, archive: zipfile.ZipFile | None = None) -> None:
        self.archive = archive
        self.buffers: list[bytes] = []
        self.byte_count = 0

    def add_array(self, array: np.ndarray, dtype: str) -> dict[str, Any]:
        """Store `array` as `dtype`, and return the reference to it."""
        self._reserve_bytes(array.size * np.dtype(dtype).itemsize)
        self.buffers.append(array.astype(dtype).tobytes())
        return {"array": len(self.buffers) - 1, "type": dtype, "shape": list(array.shape)}

    def read_array(self, reference: Any) -> np.ndarray:
        """Return the array that `reference` declares. No more bytes than it declares are decompressed."""
        _check_keys(reference, ("array", "type", "shape"))
        shape = list_of(COUNT).decode(reference["shape"], self)
        dtype = np.dtype(one_of(*_ARRAY_DTYPES).decode(reference["type"], self))
        self._reserve_bytes(math.prod(max(length, 1) for length in shape) * dtype.itemsize)
        name = f"arrays/{COUNT.decode(reference['array'], self)}"
        byte_count = math.prod(shape) * dtype.itemsize
        assert self.archive is not None
        content = read_entry(self.archive, name, byte_count)
        if len(content) != byte_count:
            raise ValueError(f"{name} has {len(content):,} bytes; expected {byte_count:,}")
        return np.frombuffer(content, dtype).reshape(shape).copy()

    def _reserve_bytes(self, byte_count: int) -> None:
        self.byte_count += byte_count
        if self.byte_count > MAX_ARRAY_BYTES:
            raise ValueError(f"the arrays of a model file are limited to {MAX_ARRAY_BYTES:,} bytes in total")


def read_entry(archive: zipfile.ZipFile, name: str, max_byte_count: int) -> bytes:
    """Return an entry of `archive`. Raise ValueError, before decompressing it, if it exceeds `max_byte_count`."""
    info = archive.getinfo(name)
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others decompress without a bound
        raise ValueError(f"{name} uses the unsupported compression method {info.compress_type}")
    if info.file_size > max_byte_count:
        raise ValueError(f"{name} has {info.file_size:,} bytes; expected at most {max_byte_count:,}")
    with archive.open(info) as entry:
        return entry.read(info.file_size + 1)  # reading past the end verifies the checksum


class Field(NamedTuple):
    """A field type. `decode` raises ValueError for invalid data."""

    encode: Callable[[Any, ArrayStore], Any]
    decode: Callable[[Any, ArrayStore], Any]


def scalar(description: str, is_valid: Callable[[Any], bool]) -> Field:
    """Return the type of the JSON values that satisfy `is_valid`."""

    def decode(value: Any, _: ArrayStore) -> Any:
        if not is_valid(value):
            raise ValueError(f"expected {description}; got {repr(value)[:_MAX_QUOTED_LENGTH]}")
        return value

    return Field(lambda value, _: value, decode)


def one_of(*choices: str) -> Field:
    return scalar(f"one of {list(choices)}", lambda value: isinstance(value, str) and value in choices)


JSON_OBJECT = scalar("an object", lambda value: type(value) is dict)
STRING = scalar("a string", lambda value: type(value) is str)
BOOLEAN = scalar("true or false", lambda value: type(value) is bool)
COUNT = scalar("an integer >= 0", lambda value: type(value) is int and value >= 0)
NUMBER = scalar("a finite number", lambda value: type(value) in (int, float) and abs(value) < _MAX_MAGNITUDE)
FRACTION = scalar("a number in [0, 1]", lambda value: type(value) in (int, float) and -1e-9 <= value <= 1 + 1e-9)
_LIST = scalar("a list", lambda value: type(value) is list)


def array(dtype: str, dimension_count: int = 1, *, is_weight: bool = True, allows_nan: bool = False) -> Field:
    """Return the type of finite arrays of `dtype`. If `is_weight`, their magnitude is limited too."""

    def decode(reference: Any, store: ArrayStore) -> np.ndarray:
        values = store.read_array(reference)
        if values.dtype != dtype or values.ndim != dimension_count:
            raise ValueError(
                f"expected a {dimension_count}-D array of {dtype}; got {values.ndim}-D of {values.dtype.str}"
            )
        if values.dtype.kind == "f":
            is_valid = np.abs(values) < (_MAX_MAGNITUDE if is_weight else np.inf)
            if not (is_valid | (np.isnan(values) & allows_nan)).all():
                raise ValueError("the array has a value that is not finite or is too large")
        return values

    return Field(lambda values, store: store.add_array(values, dtype), decode)


def optional(field: Field) -> Field:
    """Return the type of values that are null or of type `field`."""
    return Field(
        lambda value, store: None if value is None else field.encode(value, store),
        lambda value, store: None if value is None else field.decode(value, store),
    )


def list_of(field: Field) -> Field:
    return Field(
        lambda values, store: [field.encode(value, store) for value in values],
        lambda values, store: [
            _decode_item(field, index, value, store) for index, value in enumerate(_LIST.decode(values, store))
        ],
    )


def dict_of(field: Field) -> Field:
    """Return the type of objects with arbitrary keys, and values of type `field`."""
    return Field(
        lambda values, store: {key: field.encode(value, store) for key, value in values.items()},
        lambda values, store: {
            key: _decode_item(field, key, value, store) for key, value in JSON_OBJECT.decode(values, store).items()
        },
    )


def record(constructor: Callable[..., Any], /, **fields: Field) -> Field:
    """Return the type of objects with exactly the keys of `fields`, which are the arguments of `constructor`."""

    def encode(value: Any, store: ArrayStore) -> dict[str, Any]:
        return {
            key: field.encode(value[key] if isinstance(value, Mapping) else getattr(value, key), store)
            for key, field in fields.items()
        }

    def decode(value: Any, store: ArrayStore) -> Any:
        _check_keys(value, fields)
        return constructor(**{key: _decode_item(field, key, value[key], store) for key, field in fields.items()})

    return Field(encode, decode)


def tagged_union(tag_key: str, /, **variants: tuple[type, dict[str, Field]]) -> Field:
    """Return the type of records whose `tag_key` names one of `variants`, each a class and its fields."""
    records = {tag: record(record_type, **fields) for tag, (record_type, fields) in variants.items()}
    tags = {record_type: tag for tag, (record_type, _) in variants.items()}

    def encode(value: Any, store: ArrayStore) -> dict[str, Any]:
        tag = tags[type(value)]
        return {tag_key: tag} | records[tag].encode(value, store)

    def decode(value: Any, store: ArrayStore) -> Any:
        items = dict(JSON_OBJECT.decode(value, store))
        return records[_decode_item(one_of(*variants), tag_key, items.pop(tag_key, None), store)].decode(items, store)

    return Field(encode, decode)


def _decode_item(field: Field, key: str | int, value: Any, store: ArrayStore) -> Any:
    """Return `field.decode(value)`, and add `key` to the path of any error."""
    try:
        return field.decode(value, store)
    except InvalidFieldError as error:
        raise InvalidFieldError([key, *error.path], error.message) from None
    except ValueError as error:
        raise InvalidFieldError([key], str(error)) from None


def _check_keys(value: Any, expected_keys: Collection[str]) -> None:
    if type(value) is not dict:
        raise ValueError(f"expected an object; got {type(value).__name__}")
    if missing_keys := [key for key in expected_keys if key not in value]:
        raise ValueError(f"the key {missing_keys[0]!r} is missing")
    if extra_keys := [key for key in value if key not in expected_keys]:
        raise ValueError(f"the key {extra_keys[0][:_MAX_QUOTED_LENGTH]!r} is unknown")
