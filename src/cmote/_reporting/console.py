"""Conversion of rich console output to plain text."""

import io
from collections.abc import Callable

from rich.console import Console

_CONSOLE_WIDTH = 100


def capture_console_output(print_to: Callable[[Console], None]) -> str:
    """Return the text that `print_to(console)` prints, without colors."""
    buffer = io.StringIO()
    print_to(Console(file=buffer, width=_CONSOLE_WIDTH, force_jupyter=False, color_system=None))
    return buffer.getvalue().rstrip()
