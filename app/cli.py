"""The `tempocat` command."""

import io
import sys
from typing import Annotated, Any

import typer

from tempocat.commands.bank import bank
from tempocat.commands.calibrate import calibrate
from tempocat.commands.check import check
from tempocat.commands.compile import compile
from tempocat.commands.demo import demo
from tempocat.commands.dif import dif
from tempocat.commands.help import Command, CommandGroup
from tempocat.commands.irap import irap
from tempocat.commands.monitor import monitor
from tempocat.commands.operations import export, reopen, rescore, store_commands
from tempocat.commands.outputs import SparesInputs
from tempocat.commands.pi import pi
from tempocat.commands.pilot import pilot
from tempocat.commands.replay import audit, replay
from tempocat.commands.report import report
from tempocat.commands.review import review
from tempocat.commands.score import score
from tempocat.commands.serve import serve
from tempocat.commands.simulate import simulate
from tempocat.errors import TempocatError

_RUN = "Run a test"
_JOBS: dict[str, list[Any]] = {
    "Try it": [demo],
    "Prepare a test": [calibrate, check, simulate, pilot],
    _RUN: [serve, compile],
    "Get and check results": [export, report, rescore, reopen, audit, replay],
    "Analyse a file of responses": [score, review, dif, monitor, irap, pi],
}

app = typer.Typer(cls=CommandGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for job, functions in _JOBS.items():
    for function in functions:
        app.command(cls=SparesInputs, rich_help_panel=job)(function)
app.add_typer(bank, name="bank", cls=CommandGroup, rich_help_panel=_RUN)
app.add_typer(store_commands, name="store", cls=CommandGroup, rich_help_panel=_RUN)
for command in bank.registered_commands:
    command.cls = SparesInputs
for command in store_commands.registered_commands:
    command.cls = Command


def _show_version(asked: bool) -> None:
    if asked:
        from tempocat import __version__

        print(f"tempocat {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    """Live adaptive testing on accuracy and time."""


def main() -> None:
    """Run a command. A user's mistake, or a file that cannot be opened, ends in one message and status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app()
    except TempocatError as error:
        sys.exit(f"tempocat: {error}")
    except OSError as error:
        sys.exit(f"tempocat: {error.filename}: {error.strerror}" if error.filename else f"tempocat: {error}")
