"""Escape users' text for a terminal, and quote it for a shell."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

# C0 and C1 controls, line and paragraph separators, and the bidirectional overrides, which reorder a line.
_CONTROL_PATTERN = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_BARE_ARGUMENT_PATTERN = re.compile(r"[\w./:=+-]+")
# What a POSIX shell, cmd.exe or PowerShell interprets between double quotes. PowerShell also accepts curly quotes.
_INTERPRETED_PATTERN = re.compile(r'["“”„`!]|\$(?![ )]|\Z)|%.*%|\\(?=[\\$]|\Z)')


def escape_control_characters(value: object) -> str:
    r"""Return `str(value)` with each character that a terminal could interpret replaced by its escape sequence.

    >>> print(escape_control_characters("label\x1b[31m"))
    label\x1b[31m
    """
    return _CONTROL_PATTERN.sub(lambda match: repr(match[0])[1:-1], str(value))


def escape_lines(text: str) -> str:
    """Apply `escape_control_characters` to each line of `text`."""
    return "\n".join(map(escape_control_characters, text.split("\n")))


def format_command(arguments: Sequence[str]) -> str | None:
    """Return a command line that POSIX shells, cmd.exe and PowerShell all split into `arguments`.

    No quoting of an argument such as `$HOME` suits all three. It gets POSIX quotes, or on Windows, whose shell is
    unknown, the result is None. The result is also None if an argument contains a control character.

    >>> print(format_command(["cmote", "fit", "my table.csv", "--goal=recall>=0.9"]))
    cmote fit "my table.csv" "--goal=recall>=0.9"
    """
    words = []
    for argument in arguments:
        is_interpreted = _INTERPRETED_PATTERN.search(argument)
        if _CONTROL_PATTERN.search(argument) or (is_interpreted and os.name == "nt"):
            return None
        if is_interpreted:
            words.append(shlex.quote(argument))
        else:
            words.append(argument if _BARE_ARGUMENT_PATTERN.fullmatch(argument) else f'"{argument}"')
    return " ".join(words)


def format_path_argument(path: Path) -> str:
    """Return `path` as an argument that cannot be parsed as an option. "-" stays the name of a standard stream."""
    text = path.as_posix()
    return f"./{text}" if text.startswith("-") and text != "-" else text
