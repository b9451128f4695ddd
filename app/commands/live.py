"""How a command names a live test, and joins it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tempocat.commands.console import console

if TYPE_CHECKING:
    from tempocat.engine.live.manager import SessionManager


def store_option(help: str) -> Any:
    """The `--store` option. The environment can give it instead, which keeps a password off the command line."""
    return typer.Option(envvar="TEMPOCAT_STORE", help=help, show_default="beside the config")


Config = Annotated[Path, typer.Argument(help="The test's config.")]
Store = Annotated[str | None, store_option("A Redis URL or a SQLite file.")]


def joined(config: Path, store: str | None) -> "SessionManager":
    """Open the test as the store holds it. No store is created, and edits to the files are not published."""
    from tempocat.engine.live.manager import SessionManager
    from tempocat.engine.live.opening import default_store

    exam = SessionManager.open(config, store, publish=False, background=False)
    if store is None:  # a forgotten --store would otherwise change a trial's store unnoticed
        console.print(f"The store is {default_store(config)}, since no --store was given.")
    return exam
