"""`tempocat bank`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tempocat.commands.console import console
from tempocat.commands.live import Config, Store, joined
from tempocat.commands.operations import Archive, Why, operating, write_changes
from tempocat.commands.options import Out
from tempocat.errors import ConflictError

if TYPE_CHECKING:
    from tempocat.engine.live.manager import SessionManager

bank = typer.Typer(no_args_is_help=True, help="See and change the bank of a live test.")

OneItem = Annotated[str, typer.Argument(help="The item's id.")]
Items = Annotated[list[str], typer.Argument(help="The items' ids.")]
Reason = Annotated[str, typer.Option(help="Kept as the item's note.")]
Force = Annotated[bool, typer.Option("--force", help="Even if that leaves the test too few items.")]


@bank.command()
def export(config: Config, store: Store = None, out: Out = None) -> None:
    """Write the bank as it stands, with the present estimates of its pretest items."""
    from tempocat.engine.live.manager import SessionManager
    from tempocat.engine.operations import Operations
    from tempocat.engine.operations.backup import check_live
    from tempocat.engine.operations.log import existing

    with existing(config, store) as opened:  # unlike joining, this accepts a Redis that is unfit to run the test
        check_live(opened)
        Operations(SessionManager(opened)).export_bank(out)


@bank.command()
def publish(
    config: Config,
    store: Store = None,
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            help="Even if they retire many items, leave too few, are older, or begin a lost test afresh.",
        ),
    ] = False,
) -> None:
    """Publish the config and its bank file, or the edits to them. The store is created if need be."""
    from tempocat.engine.config.schema import read_exam
    from tempocat.engine.formats.digests import files_digest
    from tempocat.engine.live.manager import SessionManager
    from tempocat.engine.live.opening import default_store
    from tempocat.engine.versions.file_diff import is_superseded

    files = read_exam(config)
    address = default_store(config) if store is None else store
    with SessionManager.open(files, address, force=force, background=False) as exam:
        if is_superseded(files_digest(files, exam.version_history), exam.version_history):  # the log has said why
            raise ConflictError(f"nothing was published. {_standing(exam)}")
        console.print(f"The files are published. {_standing(exam)}")


@bank.command()
def add(
    config: Config,
    items: Annotated[Path, typer.Argument(help="A bank file, read with the config's bank_format.")],
    store: Store = None,
) -> None:
    """Add items. Those without parameters are pretested."""
    from tempocat.bank.files import read_bank
    from tempocat.engine.config.schema import read_config
    from tempocat.engine.versions.changes import bank_warnings

    options = read_config(config)[0].bank_format.model_dump(exclude_none=True, exclude={"sheet"})
    new = read_bank(items, **options)
    with joined(config, store) as exam:
        before = len(exam.version_history.items())
        exam.add(new)
        console.print(f"Added {len(exam.version_history.items()) - before:,} of {len(new):,} items. {_standing(exam)}")
        for caution in bank_warnings(exam.version_history.items()):
            console.print(f"Caution: {caution}")


@bank.command()
def approve(config: Config, items: Items, store: Store = None) -> None:
    """Put calibrated items into production, for the sessions that start from now on."""
    with joined(config, store) as exam:
        exam.approve(*items)
        console.print(f"Approved. {_standing(exam)}")


@bank.command()
def reject(
    config: Config, items: Items, store: Store = None, reason: Reason = "rejected", force: Force = False
) -> None:
    """Turn items down, so that they are neither pretested nor promoted."""
    with joined(config, store) as exam:
        exam.reject(*items, reason=reason, force=force)
        console.print(f"Rejected. {_standing(exam)}")


@bank.command()
def retire(config: Config, items: Items, store: Store = None, reason: Reason = "retired", force: Force = False) -> None:
    """Keep items from the sessions that start from now on."""
    with joined(config, store) as exam:
        exam.retire(*items, reason=reason, force=force)
        console.print(f"Retired. {_standing(exam)}")


@bank.command()
def withdraw(
    config: Config, items: Items, store: Store = None, reason: Reason = "withdrawn", force: Force = False
) -> None:
    """Retire items at once, in running sessions too. Scores stay as they are."""
    from tempocat.engine.versions.changes import bank_errors

    with joined(config, store) as exam:
        exam.withdraw(*items, reason=reason, force=force)
        console.print(f"Withdrawn. {_standing(exam)}")
        for fault in bank_errors(exam.config, exam.version_history.items(), exam.version_history.pool.scales):
            console.print(f"Caution: {fault}")


@bank.command()
def reinstate(config: Config, items: Items, store: Store = None) -> None:
    """Give retired or rejected items the status that they had before."""
    with joined(config, store) as exam:
        exam.reinstate(*items)
        console.print(f"Reinstated. {_standing(exam)}")


@bank.command()
def touched(config: Config, item: OneItem, store: Store = None, archive: Archive = None, out: Out = None) -> None:
    """List the sessions that were served an item, with their results."""
    from tempocat.engine.operations import Log
    from tempocat.engine.operations.export import export_results
    from tempocat.engine.operations.rescoring import touching

    with Log.open(config, store, archive) as log:
        export_results(log, out, sessions=[history.id for history, _, _ in touching(log, item)])


@bank.command()
def rekey(
    config: Config,
    item: OneItem,
    keys: Annotated[list[str], typer.Argument(help="The right choice, or each of several.")],
    force: Annotated[
        bool, typer.Option("--force", help="Even if nobody chose the key, or too few items would be left.")
    ] = False,
    reason: Why = "rekeyed",
    store: Store = None,
    archive: Archive = None,
    out: Out = None,
) -> None:
    """Withdraw an item, mark its answers by another key, and rescore. Earlier scores stay on record."""
    with operating(config, store, archive) as operations:
        changes = operations.rekey(item, keys, reason=reason, force=force)
    write_changes(changes, out)


@bank.command()
def reverse(
    config: Config,
    item: OneItem,
    reason: Why = "reversed",
    force: Annotated[bool, typer.Option("--force", help="Even if too few items would be left.")] = False,
    store: Store = None,
    archive: Archive = None,
    out: Out = None,
) -> None:
    """Withdraw an item of two options, swap its right answers with its wrong ones, and rescore."""
    with operating(config, store, archive) as operations:
        changes = operations.reverse(item, reason=reason, force=force)
    write_changes(changes, out)


@bank.command()
def drop(
    config: Config,
    item: OneItem,
    reason: Why = "dropped",
    force: Annotated[bool, typer.Option("--force", help="Even if too few items would be left.")] = False,
    store: Store = None,
    archive: Archive = None,
    out: Out = None,
) -> None:
    """Withdraw an item, and rescore its sessions without it."""
    with operating(config, store, archive) as operations:
        changes = operations.drop(item, reason=reason, force=force)
    write_changes(changes, out)


@bank.command()
def undo(
    config: Config,
    item: OneItem,
    reason: Why = "correction undone",
    store: Store = None,
    archive: Archive = None,
    out: Out = None,
) -> None:
    """Count a rekeyed, reversed or dropped item's answers as they were sent, and rescore."""
    with operating(config, store, archive) as operations:
        changes = operations.undo(item, reason=reason)
    write_changes(changes, out)


def _standing(exam: "SessionManager") -> str:
    from collections import Counter

    counts = Counter(item.status for item in exam.version_history.items())
    listed = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    return f"The bank is at version {len(exam.version_history.versions) - 1}: {listed}."
