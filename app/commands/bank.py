"""`tempocat bank`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tempocat.commands.console import console
from tempocat.commands.live import Config, Store, joined
from tempocat.commands.options import Out

if TYPE_CHECKING:
    from tempocat.engine.manager import SessionManager

bank = typer.Typer(no_args_is_help=True, help="See and change the bank of a live test.")

Items = Annotated[list[str], typer.Argument(help="The items' ids.")]
Reason = Annotated[str, typer.Option(help="Kept as the item's note.")]


@bank.command()
def export(config: Config, store: Store = None, out: Out = None) -> None:
    """Write the bank as it stands, with the present estimates of its pretest items."""
    from tempocat.bank.files import bank_table
    from tempocat.tables import write_table

    with joined(config, store) as exam:
        items = exam.items()
    figures = ("responses", "exposure_rate", "criterion")
    write_table(bank_table(items, {name: [getattr(item, name) for item in items] for name in figures}), out)


@bank.command()
def publish(config: Config, store: Store = None) -> None:
    """Publish the config and its bank file, or the edits to them. The store is created if need be."""
    from tempocat.engine.manager import SessionManager

    with SessionManager.open(config, store, background=False) as exam:
        console.print(f"The files are published. {_standing(exam)}")


@bank.command()
def add(
    config: Config,
    items: Annotated[Path, typer.Argument(help="A bank file, read with the config's bank_format.")],
    store: Store = None,
) -> None:
    """Add items. Those without parameters are pretested."""
    from tempocat.bank.files import read_bank
    from tempocat.engine.config import read_config

    options = read_config(config)[0].bank_format.model_dump(exclude_none=True, exclude={"sheet"})
    new = read_bank(items, **options)
    with joined(config, store) as exam:
        before = len(exam.catalogue.items())
        exam.add(new)
        console.print(f"Added {len(exam.catalogue.items()) - before:,} of {len(new):,} items. {_standing(exam)}")


@bank.command()
def approve(config: Config, items: Items, store: Store = None) -> None:
    """Put calibrated items into production, for the sessions that start from now on."""
    with joined(config, store) as exam:
        exam.approve(*items)
        console.print(f"Approved. {_standing(exam)}")


@bank.command()
def reject(config: Config, items: Items, store: Store = None, reason: Reason = "rejected") -> None:
    """Turn items down, so that they are neither pretested nor promoted."""
    with joined(config, store) as exam:
        exam.reject(*items, reason=reason)
        console.print(f"Rejected. {_standing(exam)}")


@bank.command()
def retire(config: Config, items: Items, store: Store = None, reason: Reason = "retired") -> None:
    """Keep items from the sessions that start from now on."""
    with joined(config, store) as exam:
        exam.retire(*items, reason=reason)
        console.print(f"Retired. {_standing(exam)}")


@bank.command()
def withdraw(config: Config, items: Items, store: Store = None, reason: Reason = "withdrawn") -> None:
    """Retire items at once, in running sessions too. Scores stay as they are."""
    with joined(config, store) as exam:
        exam.withdraw(*items, reason=reason)
        console.print(f"Withdrawn. {_standing(exam)}")


def _standing(exam: "SessionManager") -> str:
    from collections import Counter

    counts = Counter(item.status for item in exam.catalogue.items())
    listed = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    return f"The bank is at version {len(exam.catalogue.versions) - 1}: {listed}."
