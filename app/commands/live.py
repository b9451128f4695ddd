"""How a command names a live test, and joins it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from tempocat.engine.manager import SessionManager

Config = Annotated[Path, typer.Argument(help="The test's config.")]
Store = Annotated[
    str | None,
    typer.Option(envvar="TEMPOCAT_STORE", help="A Redis URL or a SQLite file.", show_default="beside the config"),
]


def joined(config: Path, store: str | None) -> "SessionManager":
    """The test as the store holds it. No store is created, and edits to the files are not published."""
    from tempocat.engine.manager import SessionManager

    return SessionManager.open(config, store, publish=False, background=False)
