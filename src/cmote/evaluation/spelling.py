"""Users' objects as the Python that builds them again, so that a verdict's code needs nothing but X and y."""

import sys
from collections import defaultdict
from collections.abc import Collection
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import clone

_LONGEST_ARRAY = 50
_given: dict[str, Any] = {}


def given(name: str) -> Any:
    """Something that was passed to `compare` and cannot be written as code, such as a lambda."""
    if name not in _given:
        raise LookupError(f"{name} is known only to the process that ran compare. Put your own object in its place.")
    return _given[name]


class Speller:
    """
    >>> from sklearn.svm import SVC
    >>> speller = Speller()
    >>> speller.spell(SVC(C=0.5)), speller.imports()
    ('SVC(C=0.5)', ['from sklearn.svm import SVC'])
    """

    def __init__(self, taken: Collection[str] = ()) -> None:
        self.taken = taken
        self.sources: dict[str, tuple[str, str]] = {}  # by the name in the code: the module, and the name there

    def imports(self) -> list[str]:
        names = defaultdict(list)
        for used, (module, name) in sorted(self.sources.items()):
            names[module].append(name if used == name else f"{name} as {used}")
        return [f"from {module} import {', '.join(names[module])}" for module in sorted(names)]

    def name(self, module: str, name: str) -> str:
        used = name
        while used in self.taken or self.sources.setdefault(used, (module, name)) != (module, name):
            used += "_"
        return used

    def call(self, function: str, /, *arguments: str, **keywords: Any) -> str:
        """`arguments` are code already, and `keywords` are values."""
        return f"{function}({', '.join([*arguments, *(f'{k}={self.spell(v)}' for k, v in keywords.items())])})"

    def spell(self, value: Any) -> str:
        value, kind = (value.item(), type(value.item())) if isinstance(value, np.generic) else (value, type(value))
        if kind is float and not np.isfinite(value):
            return f"float('{value}')"
        if value is None or kind in (bool, int, float, str, bytes, slice, range):
            return repr(value)
        if kind in (list, tuple):
            items = ", ".join(map(self.spell, value))
            return f"[{items}]" if kind is list else f"({items}{',' * (len(value) == 1)})"
        if kind is dict:
            return "{" + ", ".join(f"{self.spell(key)}: {self.spell(item)}" for key, item in value.items()) + "}"
        if kind is np.ndarray and value.size <= _LONGEST_ARRAY and value.dtype.kind in "bifU":
            return self.call(self.name("numpy", "array"), self.spell(value.tolist()))
        if module := _home(value):
            return self.name(module, value.__name__)
        if (module := _home(kind)) and (params := _changed_params(value)) is not None:
            return self.call(self.name(module, kind.__name__), **params)
        name = next((name for name, known in _given.items() if known is value), f"{kind.__name__} {len(_given) + 1}")
        _given[name] = value
        return self.call(self.name(__name__, "given"), repr(name))


def _home(value: Any) -> str | None:
    """The shortest module that a class or a function can be imported from."""
    name, parts = getattr(value, "__name__", None), str(getattr(value, "__module__", "")).split(".")
    modules = (".".join(parts[:length]) for length in range(1, len(parts) + 1))
    if not isinstance(name, str):
        return None
    return next((module for module in modules if getattr(sys.modules.get(module), name, None) is value), None)


def _changed_params(estimator: Any) -> dict[str, Any] | None:
    """None if its parameters do not describe it: it is frozen, say, or set_output was called."""
    try:
        params = estimator.get_params(deep=False)
        copied = clone(estimator)
        if copied is estimator or vars(copied).keys() != vars(type(estimator)(**params)).keys():
            return None
    except AttributeError, TypeError, RuntimeError:
        return None
    defaults = {
        name: parameter.default
        for base in reversed(type(estimator).__mro__)
        for name, parameter in signature(base.__init__).parameters.items()  # type: ignore[misc]
    }
    return {
        name: value
        for name, value in params.items()
        if not (name in defaults and type(value) is type(defaults[name]) and repr(value) == repr(defaults[name]))
    }
