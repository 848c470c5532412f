"""Building samplers from the command's options."""

import ast
import re
from typing import Any

from cmote._constraints.sql_rules import parse_expression
from cmote._constraints.table_rules import AUTO, list_rules
from cmote._io.table_file import TableFile
from cmote._registry import get_sampler_class
from cmote._tables.column_selection import merge_column_selections
from cmote._utils.estimator import get_param_defaults
from cmote._utils.param_validation import validate_params
from cmote.base import BaseSampler
from cmote.cli.input_file import resolve_features

_ASSIGNMENT_SEPARATOR = re.compile(r",(?=\s*[\w-]+=)")  # does not match the commas within a list


def build_samplers(
    methods: list[str], assignments: list[str] | None, ratio: float | None, seed: int, n_jobs: int | None
) -> list[BaseSampler]:
    """Return a sampler for each of `methods`, which have the form NAME or NAME:PARAM=VALUE,PARAM=VALUE.

    Each of `assignments` applies to every sampler that has the parameter. `ratio` applies to the last sampler.
    """
    if ratio is not None and not 0 < ratio <= 1:
        raise ValueError(f"--ratio must be a fraction of the largest class in (0, 1], such as 0.3; got {ratio:g}.")
    sampler_classes = [get_sampler_class(method.partition(":")[0]) for method in methods]
    shared_params = dict(_parse_assignment(assignment, sampler_classes) for assignment in assignments or ())
    samplers = []
    for index, (method, sampler_class) in enumerate(zip(methods, sampler_classes, strict=True)):
        params: dict[str, Any] = {"random_state": seed, "n_jobs": n_jobs}
        if ratio is not None and index == len(methods) - 1:
            params["sampling_strategy"] = ratio
        params |= {name: value for name, value in shared_params.items() if name in get_param_defaults(sampler_class)}
        for text in filter(None, _ASSIGNMENT_SEPARATOR.split(method.partition(":")[2])):
            name, value = _parse_assignment(text if "=" in text else f"sampling_strategy={text}", [sampler_class])
            params[name] = value
        samplers.append(sampler_class(**params))
        validate_params(samplers[-1])
    return samplers


def add_rules(samplers: list[BaseSampler], expressions: list[str] | None) -> None:
    """Append the expressions of --rule to the parameter `rules` of each sampler that generates rows."""
    if not expressions:
        return
    generating_samplers = [sampler for sampler in samplers if not sampler.is_selection_only]
    if not generating_samplers:
        raise ValueError("--rule requires a method that generates rows.")
    for expression in expressions:
        if expression != AUTO:
            parse_expression(expression)  # reports a syntax error before the file is read
    for sampler in generating_samplers:
        sampler.rules = [*list_rules(sampler.rules), *expressions]


def _parse_assignment(assignment: str, sampler_classes: list[type[BaseSampler]]) -> tuple[str, Any]:
    """Parse NAME=VALUE, where NAME must be a parameter of one of `sampler_classes`."""
    name, _, value_text = assignment.partition("=")
    name = name.strip().replace("-", "_")
    valid_names = sorted({name for sampler_class in sampler_classes for name in get_param_defaults(sampler_class)})
    if name not in valid_names or not value_text:
        class_names = " or ".join(sampler_class.__name__ for sampler_class in sampler_classes)
        raise ValueError(
            f"expected NAME=VALUE with a parameter of {class_names} ({', '.join(valid_names)}); got {assignment!r}."
        )
    return name, _parse_literal(value_text.strip())


def set_column_params(
    sampler: BaseSampler,
    file: TableFile,
    carry: list[str] | None,
    categorical: list[str] | None,
    keep: list[str] | None,
) -> None:
    """Add the columns of --carry, --categorical and --keep to those that the sampler's own parameters select."""
    index_columns = [name for name in file.index_columns if name not in resolve_features(file, keep)]
    feature_names = [name for name in file.schema if name != file.target]
    selections = {"carry": [*(carry or ()), *index_columns], "categorical_features": categorical, "keep": keep}
    for param_name, names in selections.items():
        if names:
            current = getattr(sampler, param_name)
            merged = merge_column_selections(param_name, current, resolve_features(file, names), feature_names)
            setattr(sampler, param_name, merged)


class _NameToStringTransformer(ast.NodeTransformer):
    """Reads bare names as strings, because a shell strips the quotes from {'yes': 100}."""

    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant({"true": True, "false": False, "none": None}.get(node.id, node.id))


def _parse_literal(text: str) -> Any:
    """Return the Python literal in `text`, or `text` itself if it is not one."""
    try:
        return ast.literal_eval(_NameToStringTransformer().visit(ast.parse(text, mode="eval")))
    except ValueError, SyntaxError, TypeError:
        return text
