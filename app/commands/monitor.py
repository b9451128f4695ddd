"""`tempocat monitor`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tempocat.commands.console import console
from tempocat.commands.live import Store, joined
from tempocat.commands.options import Out, bank_options, response_options
from tempocat.errors import ConfigError

if TYPE_CHECKING:
    import polars as pl

    from tempocat.bank.files import BankFormat, ResponseFormat
    from tempocat.bank.monitoring.alarms import Alarm


@response_options
@bank_options
def monitor(
    test: Annotated[Path, typer.Argument(help="A test's config; with a file of responses, a bank will do.")],
    responses: Annotated[Path | None, typer.Argument(help="Watch this file, in its order, not the live test.")] = None,
    store: Store = None,
    speed: Annotated[bool, typer.Option("--speed", help="Write each person's speed index, not the alarms.")] = False,
    dismiss: Annotated[
        list[str] | None, typer.Option(help="Clear this item's alarm, and watch it afresh. May be repeated.")
    ] = None,
    out: Out = None,
    *,
    response_format: "ResponseFormat",
    bank_format: "BankFormat",
) -> None:
    """List the items whose times or scores have changed, as when one has leaked."""
    from tempocat.tables import write_table

    if responses is None:
        if test.suffix.lower() != ".toml" or response_format or bank_format:
            raise ConfigError("give a live test's config, or else a bank and a file of responses")
        table = _live(test, store, speed, dismiss or [])
    elif store or dismiss:
        raise ConfigError("--store and --dismiss are for a live test: leave out the file of responses")
    else:
        table = _recorded(test, responses, speed, response_format, bank_format)
    write_table(table, out)


def _live(config: Path, store: str | None, speed: bool, dismiss: list[str]) -> "pl.DataFrame":
    from tempocat.bank.monitoring.alarms import alarm_table
    from tempocat.engine.operations import Operations
    from tempocat.engine.session.speeds import speed_table

    with joined(config, store) as exam:
        if not exam.config.monitor.enabled:
            raise ConfigError(f"{exam.config.name} is not watched: its config has monitor.enabled = false")
        exam.dismiss(*dismiss)
        alarms = exam.alarms()
        with exam.statistics() as statistics:
            _tell(
                alarms, len(statistics.drift_monitor.detectors.watched()), statistics.drift_monitor.detectors.sessions
            )
            norms = statistics.drift_monitor.norms
        return (
            speed_table(Operations(exam).log.histories(), exam.version_history, norms) if speed else alarm_table(alarms)
        )


def _recorded(
    test: Path, responses: Path, speed: bool, response_format: "ResponseFormat", bank_format: "BankFormat"
) -> "pl.DataFrame":
    from tempocat.bank.files import read_bank
    from tempocat.engine.config.schema import Config, Exam, read_exam
    from tempocat.engine.scoring import monitoring

    exam = (
        read_exam(test)
        if test.suffix.lower() == ".toml"
        else Exam(Config(name="bank", seed=0), read_bank(test, **bank_format))
    )
    prior, rate = exam.config.prior, exam.config.monitor.false_alarm_rate
    findings = monitoring.monitor(
        exam.items, responses, prior_mean=prior.mean, prior_sd=prior.sd, false_alarm_rate=rate, **response_format
    )
    _tell(findings.alarms, findings.watched, len(findings.speeds))
    return findings.speeds if speed else findings.table()


def _tell(alarms: "list[Alarm]", items: int, sessions: int) -> None:
    for alarm in alarms:
        console.print(alarm.message)
    console.print(f"Alarms: {len(alarms):,}, among {items:,} items watched over {sessions:,} sessions.")
