"""`dif`: whether items or the clock treat equally able groups differently, in a file or in a live test's log."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np
import polars as pl

from tempocat.bank.answers import read_answers, refuse_scores_without_option
from tempocat.bank.fairness.groups import contrast, group_column, read_groups
from tempocat.bank.fairness.study import ClockRules, DifStudy, study_dif
from tempocat.bank.files import FileFormats, ResponseFormat, ResponseSource, read_responses, split_formats
from tempocat.bank.files.banks.columns import listed
from tempocat.bank.files.banks.reader import ItemList, read_item_list
from tempocat.bank.items import MAX_CATEGORIES, Item, declares_time
from tempocat.bank.pool import NEVER, Pool
from tempocat.bank.responses import Responses, without_blanks, without_declined
from tempocat.engine.config.schema import Config, read_exam
from tempocat.engine.live.manager import SessionManager
from tempocat.engine.operations import Operations
from tempocat.engine.operations.export import responses_frame
from tempocat.engine.operations.log import Address
from tempocat.engine.scoring.files import is_config
from tempocat.engine.session.events import History
from tempocat.engine.versions.history import VersionHistory
from tempocat.errors import DataError
from tempocat.tables import Source, read_table
from tempocat.tables.names import id_key, value_named


class _Inputs(NamedTuple):
    responses: Responses
    items: list[Item]
    """In the order of `responses.items`."""
    rules: ClockRules
    groups: dict[str, str]
    """Each person's group by `id_key`, where the source of the responses has them."""


def dif(
    responses: ResponseSource | SessionManager,
    persons: Source | None = None,
    *,
    group: str,
    focal: object,
    reference: object = None,
    bank: Source | Sequence[Item] | None = None,
    purify: bool = True,
    store: Address | None = None,
    **formats: Unpack[FileFormats],
) -> DifStudy:
    """Compare the people whose `group` is `focal` with equally able others, item by item and in their times.

    `responses` is a file, a table or a matrix; or a live test, as its config (with its `store`) or its manager.
    `persons` is a table with each person's `group`. Without it the groups come from a column of the responses, or
    from the live sessions. `reference` narrows the others to one value. `bank` may be a config, whose rules then say
    what the clock costs. With `purify`, items that show DIF are taken out of the match.

    Raises `DataError` if a group has nobody in it, or if the people cannot be matched on ability.
    """
    bank_format, options = split_formats(formats)
    if isinstance(responses, SessionManager) or is_config(responses):
        if bank is not None or bank_format or options:
            raise DataError("a live test has its own bank and responses: leave out --bank and the options for files")
        inputs = _of_live_test(responses, store, group)
    elif is_config(bank):
        if bank_format:
            raise DataError(
                f"a config says how to read its own bank: set {next(iter(bank_format))} under [bank_format]"
            )
        exam = read_exam(bank)  # type: ignore[arg-type]
        rules = _rules(exam.config, declares_time(exam.items) or exam.config.time.weight == "fixed")
        inputs = _of_file(responses, ItemList(list(exam.items)), rules, None if persons is not None else group, options)
        if exam.config.score.skips == "missing" and inputs.responses.attempt is None:  # an export marks its own
            inputs = inputs._replace(responses=without_declined(inputs.responses, inputs.items))
    else:
        listed_items = ItemList([]) if bank is None else read_item_list(bank, **bank_format)
        rules = ClockRules(time_counts=declares_time(listed_items.items))
        inputs = _of_file(responses, listed_items, rules, None if persons is not None else group, options)
    everyone = inputs.responses.persons
    groups = inputs.groups if persons is None else read_groups(read_table(persons), group, options, everyone)
    if persons is None and not groups:
        raise DataError(f"no session has a group {group!r}. Give `groups` to `start`, or name a table with --persons")
    compared = contrast(everyone, groups, group, focal, reference)
    return study_dif(inputs.responses, inputs.items, compared, inputs.rules, purify)


def _rules(config: Config, time_counts: bool) -> ClockRules:
    return ClockRules((config.prior.mean, config.prior.sd), time_counts, config.time.timeouts == "zero")


def _of_file(
    source: Any, listed_items: ItemList, rules: ClockRules, group: str | None, options: ResponseFormat
) -> _Inputs:
    """`group` is the column of the responses that holds the groups, if one does."""
    bank, field_tested = listed_items
    table = None
    if group is not None:
        if isinstance(source, Responses | np.ndarray | list):
            raise DataError("these responses have no column of groups: give a table of them as `persons`")
        table = read_table(source, options.get("sheet"), options.get("header"))
        table.require(group, hint="If another file has the people's groups, name it with --persons")
        options = options.copy()
        options["ignore"] = [*listed(options.get("ignore")), group_column(table, group)]
        source = table
    if any(item.discrimination for item in bank):
        responses, items = read_answers(source, bank, options, by_attempt=True)
    else:
        ids = [item.id for item in bank] or None
        responses = read_responses(
            source, usual_categories=MAX_CATEGORIES, matrix_items=ids, by_attempt=True, **options
        )
        _refuse_codes(responses, options)
        refuse_scores_without_option(responses, [item for item in bank if item.is_right_or_wrong])
        if options.get("blanks") == "wrong":
            responses = without_blanks(responses, field_tested)
        known = {item.id: item for item in bank}
        items = [known.get(name) or Item(name) for name in responses.items]
    groups = read_groups(table, group, options, responses.persons) if table and group else {}
    return _Inputs(responses, items, rules, groups)


def _refuse_codes(responses: Responses, options: ResponseFormat) -> None:
    """Without a bank any small number could be a score, so one that stands apart from the others is refused."""
    used = np.unique(responses.answer[responses.answer >= 0])
    if (gaps := np.flatnonzero(np.diff(used) > 1)).size:
        code = used[gaps[0] + 1] + (options.get("lowest") or 0)
        raise DataError(
            f"the responses have a score of {code} and none of {code - 1}. If it is a code for an item that was not "
            f"given, say so with --missing {code}. If it is a score, give a --bank with the items' steps"
        )


def _of_live_test(test: Any, store: Address | None, group: str) -> _Inputs:
    """The sessions that have closed, archived ones included, with the bank as it stands."""
    if not isinstance(test, SessionManager):
        with SessionManager.open(test, store, publish=False, background=False) as manager:
            return _of_live_test(manager, None, group)
    log = Operations(test).log
    log.check_archive()
    frames = []
    groups: dict[str, str] = {}
    for histories in log.batches():
        closed = [history for history in histories if history.closing]
        frames.append(_to_present_questions(closed, log.version_history))
        for history in closed:
            if value := value_named(dict(history.opening.groups), group):
                groups.setdefault(id_key(history.opening.person), value)
    if not sum(map(len, frames)):
        raise DataError(f"{test.config.name} has no finished session yet")
    responses, items = read_answers(pl.concat(frames), list(test.items()), {"time_unit": "s"}, by_attempt=True)
    return _Inputs(responses, items, _rules(test.config, log.version_history.time_counts[-1]), groups)


def _to_present_questions(histories: Sequence[History], version_history: VersionHistory) -> pl.DataFrame:
    """These sessions' responses, but for those to items that have been `reshaped` since."""
    pairs = [(history.id, item) for history in histories for item in reshaped(history, version_history.pool)]
    outdated = pl.DataFrame(pairs, {"session": pl.String, "item": pl.String}, orient="row")
    return responses_frame(histories, version_history).join(outdated, outdated.columns, "anti", maintain_order="left")


def reshaped(history: History, pool: Pool) -> set[str]:
    """The ids of a session's items that are other questions by now.

    They have another number of categories, or were pretested under a key or scale that the bank file has mended.
    """
    found = set()
    for serving in history.servings:
        item = pool.revisions[serving.revision]
        if item.categories != pool[item.id].categories or (serving.side and _was_mended(serving.revision, pool)):
            found.add(item.id)
    return found


def _was_mended(revision: int, pool: Pool) -> bool:
    """Whether the version that withdrew this revision went on pretesting its item."""
    entries = pool.tables.entries
    entry = entries[revision]
    if entry["withdrawn"] == NEVER:
        return False
    return bool(entries["pretest"][(entries["item"] == entry["item"]) & (entries["born"] == entry["withdrawn"])].any())
