"""The `tempocat` command."""

import sys
from typing import Annotated

import typer

from tempocat.commands.bank import bank
from tempocat.commands.calibrate import calibrate
from tempocat.commands.check import check
from tempocat.commands.demo import demo
from tempocat.commands.irap import irap
from tempocat.commands.monitor import monitor
from tempocat.commands.operations import export, rescore, store_commands
from tempocat.commands.outputs import SparesInputs
from tempocat.commands.pi import pi
from tempocat.commands.pilot import pilot
from tempocat.commands.replay import audit, replay
from tempocat.commands.score import score
from tempocat.commands.serve import serve
from tempocat.commands.simulate import simulate
from tempocat.errors import TempocatError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(demo)
app.command()(check)
app.command()(serve)
app.command()(calibrate)
app.command()(simulate)
app.command()(pilot)
app.command()(replay)
app.command()(audit)
app.command()(score)
app.command()(monitor)
app.command()(irap)
app.command()(pi)
app.command()(export)
app.command()(rescore)
app.add_typer(bank, name="bank")
app.add_typer(store_commands, name="store")
for command in (*app.registered_commands, *bank.registered_commands):
    command.cls = SparesInputs


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"tempocat {version('tempocat')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    """Live adaptive testing on accuracy and time."""


def main() -> None:
    """Run a command. A user's mistake, or a file that cannot be opened, ends in one message and status 1."""
    try:
        app()
    except TempocatError as error:
        sys.exit(f"tempocat: {error}")
    except OSError as error:
        sys.exit(f"tempocat: {error.filename}: {error.strerror}" if error.filename else f"tempocat: {error}")
