"""Answer keys in a long table of responses, where a column named `correct` may hold the key and not the score."""

import logging
from collections.abc import Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tempocat.bank.files.formats import ResponseFormat
from tempocat.bank.files.responses import cells
from tempocat.errors import DataError
from tempocat.tables import Table
from tempocat.tables.names import name_key
from tempocat.tables.table import FLAG_WORDS, NO_VALUE

log = logging.getLogger(__name__)

_ACCURACY = ("iscorrect", "accuracy", "acc", "corr")
_POINTS = ("score", "itemscore", "points")
_CHOICE = ("choice", "response", "resp", "answer", "selected", "chosen", "option", "keypress", "givenanswer")
_MOST_OPTIONS = 13
_RESPONSES_AN_ITEM = 5
"""With fewer, everyone may well have the same score on each item."""


def refuse_key_as_scores(table: Table, roles: Mapping[str, str]) -> None:
    """Refuse scores that never vary within an item, if another column holds the real scores or the options chosen.

    `roles` gives the table's column for each role that it has, such as "item" and "correct".
    """
    correct = roles["correct"]
    items = table.text(roles["item"])
    key = _comparable(table, correct)
    if not key.count() or _varies_within(items, key):
        return
    fault = f"{table.name}: column {correct!r} never varies within an item, so it seems to be the answer key"
    lettered = not key.drop_nulls().str.contains(r"^\d+$").all()
    many = len(table) >= _RESPONSES_AN_ITEM * items.n_unique()
    spare = [name for name in table.columns if name not in roles.values() and not table.frame[name].dtype.is_nested()]
    for column in sorted(spare, key=_rank):
        name = name_key(column)
        values = _comparable(table, column)
        varies = _varies_within(items, values)
        if name in (*_ACCURACY, *_POINTS):
            differs = varies or (name in _ACCURACY and (values != key).any())
            found = differs and values.drop_nulls().is_in(["0", "1"]).all()
            advice = f"Name the scores with --correct {column}"
        else:
            like_choices = name in _CHOICE or (key.n_unique() > 1 and values.n_unique() <= _MOST_OPTIONS)
            found = like_choices and (values == key).any() and (lettered or (many and varies))
            advice = f"Score by it with --key {correct} --correct {column}"
        if found:
            raise DataError(f"{fault}. {advice}, or give --correct {correct} if it does hold them")
    if many and key.n_unique() > 1:
        log.warning("%s. It is read as the scores", fault)


def _rank(column: str) -> int:
    """Columns with a usual name for scores come first, then those with one for choices, then any other."""
    usual = (*_ACCURACY, *_POINTS, *_CHOICE)
    return usual.index(name_key(column)) if name_key(column) in usual else len(usual)


def keyed_scores(
    table: Table, chosen: str, key: str, options: ResponseFormat
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Scores from the options chosen: 1 for the key, 0 for another, NaN for none. Returned as by `cells.scores`."""
    choices, keys = _comparable(table, chosen), _comparable(table, key)
    codes = _comparable(Table("", cells.spelt_codes(options.get("missing")).to_frame("code"), table.lines), "code")
    not_given = choices.is_in(codes.implode(), nulls_equal=True).fill_null(False).to_numpy()
    table.refuse(keys.is_null().to_numpy() & ~not_given, key, "is no answer key")
    return np.where(not_given, np.nan, (choices == keys).cast(pl.Float64).to_numpy()), not_given


def _comparable(table: Table, column: str) -> pl.Series:
    """The cells in lower case, with 1.0 and TRUE as 1, and null where there is no value."""
    text = table.text(column).str.to_lowercase().str.replace(r"^(-?\d+)[.,]0+$", "${1}")
    return text.replace({word: f"{value:g}" for word, value in FLAG_WORDS.items() if len(word) > 1} | _BLANKS)


_BLANKS = dict.fromkeys(word for word in NO_VALUE if word != "none")  # "none" may be an option


def _varies_within(items: pl.Series, values: pl.Series) -> bool:
    pairs = pl.DataFrame({"item": items, "value": values}).drop_nulls().unique()
    return pairs["item"].is_duplicated().any()
