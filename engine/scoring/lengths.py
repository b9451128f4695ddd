"""Under cut scores, which sessions of a file without trails were whole tests, though the bank has changed since.

Nobody's result depends on who else is in the file. The others only decide whether the file is refused as unclear.
"""

from dataclasses import replace
from math import sqrt
from statistics import NormalDist

import numpy as np

from tempocat.bank.ability.patterns import ResponsePatterns, is_scored
from tempocat.bank.answers import source_name
from tempocat.bank.items import Status
from tempocat.compiled import Flags, Ints, Records
from tempocat.engine.cat.state import COMPLETE, RUNNING
from tempocat.engine.config.schema import Config
from tempocat.engine.scoring.answer_file import AnswerFile
from tempocat.engine.scoring.endings import whole_length
from tempocat.engine.scoring.results import Scorer, unlogged_sessions
from tempocat.errors import DataError

# A session nearly meets a stopping rule with this share of its critical value, or this multiple of its standard error.
_NEARLY_CLASSIFIED, _NEARLY_PRECISE = 0.7, 1.2
_ON_ONE_FORM = 0.9  # the share of the answers
_NEAR_BY_CHANCE = 0.55  # of those who leave at any moment, fewer are usually so near


def excused_answers(file: AnswerFile, config: Config, whole: int) -> Ints:
    """For each session, the answers that no longer count in its score, but do towards its length."""
    excused = file.per_session(~file.counted if file.options.get("endings") == "rule" else _thrown_out(file))
    if file.options.get("blanks") == "wrong":  # everyone had the whole form, whatever the bank now leaves unscored
        excused[:] = sum(not is_scored(item) for item in file.answered)
    rejected = sum(item.status is Status.REJECTED for item in file.bank)
    if file.options.get("endings") == "rule":  # any length is then `whole`, which tells nothing of the form
        whole = whole_length(config, file.bank)
    is_one_form = whole + rejected <= config.stop.max_items  # so everyone had them, whatever the file still holds
    return np.maximum(excused, rejected * is_one_form)


def keep_whole_as_taken(file: AnswerFile, members: Ints, scorer: Scorer, sessions: Records, excused: Ints) -> None:
    """Give its `stop` to each session that met a stopping rule with its items that are rejected since, as `drop` does.

    `sessions` and `excused` are those of the `members`.
    """
    scales, config = scorer.scales, scorer.config
    usable = [(item.discrimination or 0) > 0 and (not scales or item.scale in scales) for item in file.answered]
    restored = _thrown_out(file) & np.array(usable)[file.batch.item]
    if not restored.any():
        return
    as_taken = sessions.copy()
    patterns = file.patterns(members, file.counted | restored, sessions["timed"] & (config.time.timeouts == "zero"))
    longer = min(scorer.whole + len(np.unique(file.batch.item[restored])), config.stop.max_items)
    still_excused = excused - file.per_session(restored)[members]
    replace(scorer, whole=longer).finish(as_taken, patterns, still_excused, [None] * len(members))
    sessions["stop"] = np.where(as_taken["shortfall"] == COMPLETE, as_taken["stop"], RUNNING)


def refuse_unclear_endings(
    file: AnswerFile, members: Ints, scorer: Scorer, sessions: Records, patterns: ResponsePatterns, excused: Ints
) -> None:
    """Raise `DataError` if the `sessions` that were found to be cut short seem to have ended under another bank.

    People leave at any moment, so few of them just miss a stopping rule. After a recalibration, nearly all do.
    """
    config, counts = scorer.config, np.diff(patterns.starts)
    elapsed = np.bincount(file.owners, np.nan_to_num(file.batch.seconds), len(file.who))[members]
    short = (sessions["shortfall"] != COMPLETE) & (counts > 0) & (elapsed < (config.stop.max_seconds or np.inf))
    if not short.any() or _is_fixed_form(patterns):
        return
    unscored = _answers_that_may_have_counted(file, scorer.whole)[members]
    rows = patterns.only(short[patterns.owners])
    rows = rows._replace(starts=np.append(0, counts[short].cumsum()))
    again = unlogged_sessions(int(short.sum()), config.prior.mean, config.prior.sd)
    lenient = replace(scorer, config=_with_easier_rules(config, int(unscored[short].max())))
    lenient.finish(again, rows, (excused + unscored)[short], [None] * len(again))
    near = np.count_nonzero(again["shortfall"] == COMPLETE)
    by_chance = _NEAR_BY_CHANCE * len(again)
    if near > by_chance + 2 * sqrt(by_chance * (1 - _NEAR_BY_CHANCE)):
        first = file.who["person"][int(members[short][(again["shortfall"] == COMPLETE).argmax()])]
        raise DataError(
            f"{source_name(file.source)}: {near:,} people, {first!r} among them, stop just short of a stopping rule, as"
            " they would if the test had other item parameters or scored an item that this bank does not. That could"
            " decide a pass. Give --endings rule if the test ended every session itself, or --endings clock if they"
            " ran out of time or left"
        )


def _is_fixed_form(patterns: ResponsePatterns) -> bool:
    """Whether the shorter sessions are the longer ones' beginnings: one of n answers has the n commonest items."""
    counts, item = np.diff(patterns.starts), patterns.rows["item"]
    ranks = (-np.bincount(item)).argsort(kind="stable").argsort()
    return bool((ranks[item] < counts[patterns.owners]).mean() > _ON_ONE_FORM)


def _thrown_out(file: AnswerFile) -> Flags:
    is_rejected = np.array([item.status is Status.REJECTED for item in file.answered])
    return np.asarray(is_rejected[file.batch.item] & ~file.counted)


def _answers_that_may_have_counted(file: AnswerFile, whole: int) -> Ints:
    """For each session, its answers to unscored items that nobody had on top of a whole test, as a field test is."""
    on_top = np.zeros(len(file.answered), np.bool_)
    on_top[file.batch.item[(file.per_session(file.counted) >= whole)[file.owners]]] = True
    return file.per_session(~file.counted & ~_thrown_out(file) & ~on_top[file.batch.item])


def _with_easier_rules(config: Config, fewer_items: int) -> Config:
    stop, normal = config.stop, NormalDist()
    easier = {
        "confidence": normal.cdf(_NEARLY_CLASSIFIED * normal.inv_cdf(stop.confidence)),
        "standard_error": stop.standard_error and _NEARLY_PRECISE * stop.standard_error,
        "min_items": max(stop.shortest - min(fewer_items, 2), 1),
    }
    return config.model_copy(update={"stop": stop.model_copy(update=easier)})
