"""Which columns of a wide table hold scores and times, and which item each belongs to."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from tempocat.bank.files.formats import ResponseFormat
from tempocat.errors import DataError
from tempocat.tables import Table

_TIME_WORD = r"(?:rt|(?:response.?)?time|seconds|secs?|i?dur(?:ation)?|latency|ms)(?:[\W_]+ms\)?)?"
_TIME_COLUMN = re.compile(rf"(?i)(?:{_TIME_WORD}[\W_]*|t[\W_]+)(\w.*)|(.*?[^\W_])[\W_]*{_TIME_WORD}")


def scores_and_times(
    table: Table, columns: Sequence[str], options: ResponseFormat
) -> tuple[dict[str, str], dict[str, str]]:
    """The columns of scores and of times, each by the stem that names its item."""
    time_pattern = options.get("seconds") or _time_pattern(columns)
    times = _matches(time_pattern, columns) if time_pattern else {}
    timed = set(times.values())
    others = [name for name in columns if name not in timed]
    scores = _matches(options.get("correct") or _score_pattern(table, others, times), others)
    stems = {stem.casefold(): stem for stem in scores}
    paired = {stem if stem in scores else stems.get(stem.casefold(), stem): name for stem, name in times.items()}
    if options.get("seconds") or paired.keys() & scores.keys():
        return scores, paired
    return _matches(options.get("correct") or "*", columns), {}  # an item called "heart" only looks like a time


def item_id(stem: str, column: str, known: Collection[str]) -> str:
    """The column's name or its stem, whichever the bank has. Otherwise the stem, if it is a whole word of the name.

    So the item of Q1_score and Q1_rt is Q1, that of Y1 and RT1 is Y1, and that of X[a] and T[a] is X[a].
    """
    if column in known or stem in known:
        return column if column in known else stem
    whole = re.search(rf"(?:^|[\s_.:-]){re.escape(stem)}(?:$|[\s_.:-])", column)
    marked = re.fullmatch(rf"(?i)(?:score|correct|acc|resp)?{re.escape(stem)}(?:score|correct|acc|resp)?", column)
    closed = all(stem.count(opening) == stem.count(closing) for opening, closing in ("[]", "()"))
    bare_number = stem.isdigit() and not column.startswith(stem)
    return stem if (whole or marked) and closed and stem[0].isalnum() and not bare_number else column


def _matches(pattern: str, columns: Sequence[str]) -> dict[str, str]:
    """The columns that fit a pattern, by what its star stands for."""
    before, _, after = pattern.partition("*")
    expression = re.compile(f"{re.escape(before)}(.+){re.escape(after)}", re.IGNORECASE)
    return {match[1]: column for column in columns if (match := expression.fullmatch(column))}


def _time_pattern(columns: Sequence[str]) -> str | None:
    """The commonest way in which columns are marked as times, such as `RT*` or `*_time`."""
    patterns = Counter(
        f"{column[: match.start(match.lastindex)]}*{column[match.end(match.lastindex) :]}"
        for column in columns
        if (match := _TIME_COLUMN.fullmatch(column)) and match.lastindex
    )
    return patterns.most_common(1)[0][0] if patterns else None


def _score_pattern(table: Table, columns: Sequence[str], times: dict[str, str]) -> str:
    """The pattern whose columns pair up with the most time columns."""
    if not times:
        return "*"
    stem = next(iter(times))
    candidates = {
        f"{column[: at.start()]}*{column[at.end() :]}"
        for column in columns
        for at in re.finditer(re.escape(stem), column, re.IGNORECASE)
    }
    timed = set(map(str.casefold, times))
    pairs = {pattern: len(timed & set(map(str.casefold, _matches(pattern, columns)))) for pattern in sorted(candidates)}
    best = [pattern for pattern, count in pairs.items() if count == max(pairs.values())]
    if len(best) > 1:
        raise DataError(f"{table.name}: the scores could be in {best[0]} or {best[1]}. Choose one with --correct")
    return best[0] if best else "*"
