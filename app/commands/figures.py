"""`tempocat figures`."""

from pathlib import Path
from typing import Annotated

import typer

from tempocat.commands.console import console


def figures(
    out: Annotated[Path, typer.Option(help="The folder for report.html and each figure.")],
    config: Annotated[
        Path | None, typer.Argument(help="The figures' limits and abilities.", show_default="the shipped maris.toml")
    ] = None,
) -> None:
    """Draw Figures 1 to 8 of Maris and van der Maas (2012), the paper behind the SRT model."""
    from tempocat import configs
    from tempocat.simulations.papers import reproduce

    reproduce(config or Path(configs.__file__).with_name("maris.toml")).write(out)
    console.print(f"Wrote {out}")
