"""`tempocat rescore`, `tempocat reopen`, `tempocat export` and `tempocat store`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tempocat.commands.console import console, progress_bar
from tempocat.commands.live import Config, Store, joined, store_option
from tempocat.commands.options import Out

if TYPE_CHECKING:
    from tempocat.engine.operations import Change, Operations

store_commands = typer.Typer(no_args_is_help=True, help="Back up, restore, move, archive and erase a test's records.")

Archive = Annotated[
    Path | None, typer.Option(help="Where the test's archive is now.", show_default="where it was made")
]
Why = Annotated[str, typer.Option(help="Kept with each new score.")]
_DAY = 86_400


@contextmanager
def operating(config: Path, store: str | None, archive: Path | None) -> Iterator["Operations"]:
    from tempocat.engine.operations import Operations

    with joined(config, store) as exam, progress_bar("Sessions") as progress:
        yield Operations(exam, archive, progress)


def write_changes(changes: Sequence["Change"], out: Path | None) -> None:
    from dataclasses import fields

    import polars as pl

    from tempocat.engine.operations import Change
    from tempocat.tables import write_table

    levels = sum(change.level != change.earlier_level for change in changes)
    console.print(f"Rescored {len(changes):,} sessions." + f" {levels:,} changed level." * bool(levels))
    write_table(pl.DataFrame({key.name: [getattr(each, key.name) for each in changes] for key in fields(Change)}), out)


def rescore(
    config: Config,
    sessions: Annotated[list[str] | None, typer.Argument(help="Session ids.", show_default="the provisional")] = None,
    everyone: Annotated[bool, typer.Option("--everyone", help="Every finished session.")] = False,
    reason: Why = "a later bank version",
    store: Store = None,
    archive: Archive = None,
    out: Out = None,
) -> None:
    """Score finished sessions under the bank as it stands, as after a cold start. Earlier scores stay on record."""
    with operating(config, store, archive) as operations:
        changes = operations.rescore(sessions or None, everyone=everyone, reason=reason)
    write_changes(changes, out)


def reopen(
    config: Config,
    who: Annotated[list[str], typer.Argument(help="Examinees' ids, or session ids.")],
    attempt: Annotated[int, typer.Option(min=1, help="Which attempt of an examinee.")] = 1,
    store: Store = None,
    archive: Archive = None,
) -> None:
    """Let expired sessions go on from where they stopped, even if they have been archived."""
    with operating(config, store, archive) as operations:
        for each in who:
            step = operations.reopen(each, attempt)
            console.print(f"Session {step.session} is open, after {step.answered:,} answers.")


def export(
    table: Annotated[Literal["responses", "results"], typer.Argument(help="A row for each response, or each session.")],
    config: Config,
    store: Annotated[str | None, store_option("A live store, a backup or an archive.")] = None,
    archive: Archive = None,
    out: Out = None,
) -> None:
    """Write a test's responses or results, archived ones included."""
    from tempocat.engine.operations import Log
    from tempocat.engine.operations.export import export_responses, export_results

    write = export_responses if table == "responses" else export_results
    with Log.open(config, store, archive) as log:
        if out is None:  # a bar would take over standard output
            return write(log, None)
        with progress_bar("Sessions") as progress:
            return write(log, out, progress)


@store_commands.command()
def backup(
    config: Config,
    file: Annotated[Path, typer.Argument(help="A new file.")],
    store: Store = None,
    archive: Archive = None,
) -> None:
    """Copy the test to a file. It may be running."""
    from tempocat.engine.operations.backup import back_up
    from tempocat.engine.operations.log import Log, archive_beside, settings_of

    with Log.open(config, store, archive) as log:
        count = back_up(log, settings_of(config).name, file)
        files = f"{file} and {archive_beside(file)}: keep the two together" if log.archive_path else file
    console.print(f"Backed up {count:,} sessions to {files}.")


@store_commands.command()
def restore(
    config: Config,
    file: Annotated[Path, typer.Argument(help="A backup.")],
    store: Store = None,
    archive: Annotated[
        Path | None, typer.Option(help="A new file for any archived sessions.", show_default="where the archive was")
    ] = None,
) -> None:
    """Load a backup into a store that does not hold the test."""
    from tempocat.engine.operations import Operations

    console.print(f"Restored {Operations.restore(config, file, store, archive):,} sessions.")


@store_commands.command()
def move(
    config: Config,
    to: Annotated[str, typer.Option(help="The new store: a Redis URL or a SQLite file.")],
    store: Store = None,
) -> None:
    """Close the test in its store for good, and copy it to another."""
    from tempocat.engine.operations import Operations

    console.print(f"Moved {Operations.move(config, store, to):,} sessions. Start the workers on the new store.")


@store_commands.command()
def delete(
    config: Config,
    file: Annotated[Path, typer.Argument(help="A new file, for a last backup.")],
    store: Store = None,
    force: Annotated[bool, typer.Option("--force", help="Delete it even if it cannot be backed up.")] = False,
) -> None:
    """Back the test up, and remove it from its Redis. Stop its workers first."""
    from tempocat.engine.operations import Operations

    console.print(f"Deleted the test. {Operations.delete(config, file, store, force=force):,} sessions were backed up.")


@store_commands.command("archive")
def archive_finished(
    config: Config,
    file: Annotated[Path | None, typer.Argument(help="The archive.", show_default="the one used before")] = None,
    days: Annotated[float, typer.Option(min=0, help="Leave the sessions that finished within so many days.")] = 0,
    store: Store = None,
    archive: Archive = None,
) -> None:
    """Move finished sessions out of the store, to a file."""
    with operating(config, store, archive) as operations:
        count = operations.archive(file, older_than=days * _DAY)
        path = operations.log.archive_path
    console.print(f"Archived {count:,} sessions to {path}.")


@store_commands.command()
def erase(
    config: Config,
    person: Annotated[str, typer.Argument(help="The examinee's id.")],
    store: Store = None,
    archive: Archive = None,
) -> None:
    """Remove every attempt of one examinee from the store and its archive. This cannot be undone."""
    from tempocat.engine.operations import Operations

    with joined(config, store) as exam:
        count = Operations(exam, archive).erase(person)
    console.print(f"Erased {count:,} sessions." if count else f"Nothing was erased: no session is of {person!r}.")
