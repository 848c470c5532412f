"""Registers the subcommands, and converts exceptions to messages and exit codes."""

import io
import os
import signal
import sys
from collections.abc import Callable
from opcode import opname
from typing import Annotated, NoReturn

import typer

from cmote._reporting.escaping import escape_lines
from cmote._version import __version__
from cmote.cli.compare import run_compare
from cmote.cli.covers import run_covers
from cmote.cli.evaluate import run_evaluate
from cmote.cli.fit import run_fit
from cmote.cli.paper import run_paper
from cmote.cli.predict import run_predict
from cmote.cli.resample import run_resample
from cmote.cli.warmup import run_warmup

_TRACEBACK_VARIABLE = "CMOTE_TRACEBACK"
_SIGNAL_EXIT_BASE = 128  # a shell reports termination by signal n as exit code 128 + n
_BROKEN_PIPE_EXIT_CODE = 141  # SIGPIPE, which Windows does not define
_COMMANDS: dict[str, Callable[..., None]] = {
    "resample": run_resample,
    "compare": run_compare,
    "fit": run_fit,
    "predict": run_predict,
    "evaluate": run_evaluate,
    "covers": run_covers,
    "paper": run_paper,
    "warmup": run_warmup,
}

# Plain-text help, because importing rich takes longer than the rest of --help.
app = typer.Typer(
    epilog=f"Set {_TRACEBACK_VARIABLE}=1 to see the traceback of an error.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name, command in _COMMANDS.items():
    app.command(name)(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"cmote {__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    show_version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Resample an imbalanced table, measure whether that helps, and fit a classifier for the minority class."""


def run_app() -> None:
    """Run the subcommand in `sys.argv`, and exit. An error in the user's input is printed without a traceback."""
    # SystemExit unwinds the stack, which deletes temporary files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(_SIGNAL_EXIT_BASE + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may not cover a label, as in a pipe on Windows
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(app(prog_name="cmote", standalone_mode=False))
    except KeyboardInterrupt, typer.Abort:
        sys.exit(_SIGNAL_EXIT_BASE + signal.SIGINT)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_BROKEN_PIPE_EXIT_CODE)
    except (ValueError, OSError, MemoryError, ImportError) as error:
        if os.environ.get(_TRACEBACK_VARIABLE):
            raise
        message = f"cmote: {str(error) or type(error).__name__}"
        if isinstance(error, ValueError) and not _is_raised_deliberately(error):
            message += f"\nThis may be a bug in cmote. Set {_TRACEBACK_VARIABLE}=1 to see the traceback."
        _exit_with_error(message, 1)
    except typer.TyperException as error:
        prefix = "cmote: " if sys.argv[1:] else ""  # without arguments, the message is the help text
        _exit_with_error(prefix + error.format_message(), error.exit_code)


def _is_raised_deliberately(error: Exception) -> bool:
    """Return whether `error` comes from a `raise` statement in this package, and not from a library or an operator."""
    traceback = error.__traceback__
    while traceback is not None and traceback.tb_next is not None:
        traceback = traceback.tb_next
    return (
        traceback is not None
        and traceback.tb_frame.f_globals.get("__name__", "").startswith("cmote.")
        and opname[traceback.tb_frame.f_code.co_code[traceback.tb_lasti]] == "RAISE_VARARGS"
    )


def _exit_with_error(message: str, exit_code: int) -> NoReturn:
    typer.echo(escape_lines(message), err=True)
    sys.exit(exit_code)
