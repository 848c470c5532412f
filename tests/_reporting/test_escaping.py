import os
import shlex
from types import SimpleNamespace

import pytest

from cmote._reporting import escaping
from cmote._reporting.escaping import escape_lines, format_command

PORTABLE_ARGUMENTS = ["a b", "it's", "x>=1", "a&b|c", "top=1%", "a,b", "@a", "(a);b", "price ($)", "^a", "", "a\\b"]
INTERPRETED_ARGUMENTS = ["$HOME", "$(a)", "`a`", 'a"b', "%PATH%", "a!b", "a\\", "“a"]


@pytest.mark.parametrize("argument", PORTABLE_ARGUMENTS)
def test_special_characters_get_double_quotes(argument):
    assert format_command(["cmote", argument]) == f'cmote "{argument}"'


@pytest.mark.skipif(os.name == "nt", reason="requires POSIX quoting")
@pytest.mark.parametrize("argument", INTERPRETED_ARGUMENTS)
def test_argument_without_portable_quoting_is_omitted_on_windows(argument, monkeypatch):
    assert format_command([argument]) == shlex.quote(argument)
    monkeypatch.setattr(escaping, "os", SimpleNamespace(name="nt"))
    assert format_command([argument]) is None


def test_control_characters_are_escaped_or_prevent_a_command():
    assert escape_lines("a\x1b[0m\nb\r\u202eé") == "a\\x1b[0m\nb\\r\\u202eé"
    assert format_command(["a\nb"]) is None
