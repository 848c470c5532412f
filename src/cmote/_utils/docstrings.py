"""Completing a numpydoc docstring with entries from other docstrings, so that a shared parameter is documented once."""

import re
from collections.abc import Callable, Iterable
from inspect import cleandoc, isfunction, unwrap
from typing import Any

_SECTION_HEADER = re.compile(r"^([A-Z][A-Za-z ]+)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^\**(\w+).*(?:\n+ .*)*", re.MULTILINE)  # an unindented line, and the indented ones after it
_LEADING_SECTIONS = ("", "Parameters", "Attributes")  # "" is the summary


def inherit_docstring[Documented](*sources: Any) -> Callable[[Documented], Documented]:
    """Return a decorator that completes the docstring of a class or function from the docstrings of `sources`.

    It adds the "Parameters" entries that the signature needs and the docstring lacks. From a source that is a base
    class, it also adds the "Attributes" entries. Earlier sources take precedence.
    """

    def decorate(target: Any) -> Any:
        if not target.__doc__:
            return target
        sections = _parse_sections(target.__doc__)
        parameters = _parse_entries(sections, "Parameters")
        attributes = _parse_entries(sections, "Attributes")
        parameter_names = _get_parameter_names(target)
        for source in sources:
            source_sections = _parse_sections(source.__doc__ or "")
            for name, entry in _parse_entries(source_sections, "Parameters").items():
                if name in parameter_names:
                    parameters.setdefault(name, entry)
            if source in getattr(target, "__mro__", ()):
                for name, entry in _parse_entries(source_sections, "Attributes").items():
                    attributes.setdefault(name, entry)
        sections["Parameters"] = "\n".join(parameters.values())
        sections["Attributes"] = "\n".join(attributes.values())
        target.__doc__ = _join_sections(dict.fromkeys(_LEADING_SECTIONS, "") | sections)
        return target

    return decorate


def _get_parameter_names(target: Any) -> Iterable[str]:
    """Return the parameter names of a function or constructor. `inspect.signature` would resolve lazy imports."""
    function = target if isfunction(target) else target.__init__
    code = getattr(unwrap(function), "__code__", None)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if code else ()


def _parse_sections(docstring: str) -> dict[str, str]:
    """Return the text of each section by title. The summary's title is empty."""
    parts = ["", *_SECTION_HEADER.split(cleandoc(docstring))]
    return {title: text.strip("\n") for title, text in zip(parts[::2], parts[1::2], strict=True)}


def _parse_entries(sections: dict[str, str], title: str) -> dict[str, str]:
    """Return the text of each entry in the section `title`, by the name of its parameter or attribute."""
    return {match[1]: match[0] for match in _ENTRY.finditer(sections.get(title, ""))}


def _join_sections(sections: dict[str, str]) -> str:
    blocks = [f"{title}\n{'-' * len(title)}\n{text}" if title else text for title, text in sections.items() if text]
    return "\n\n".join(blocks) + "\n"
