"""Comparisons with the files that a release wrote, which lie in tests/fixtures."""

from contextlib import closing

import polars as pl
from polars.testing import assert_frame_equal

from tempocat.engine.formats.events import pack_events, parse_history
from tempocat.stores import open_store
from tempocat.stores.protocol import Replacement


def assert_has_the_columns_of(found, old, rows=None):
    """Every cell that the release exported is exported again."""
    expected = pl.read_csv(old, infer_schema_length=None).drop("trail", "speed", strict=False)
    found = pl.read_csv(found, infer_schema_length=None).select(expected.columns)
    if rows is not None:
        found, expected = found.filter(rows), expected.filter(rows)
    assert_frame_equal(found, expected, check_dtypes=False)


def assert_scores(replayed, results):
    expected = pl.read_csv(results).filter(pl.col("score").is_not_null()).sort("person", "ability")
    found = replayed.scores.filter(pl.col("score").is_not_null()).sort("person", "ability")
    columns = "person", "ability", "standard_error", "score", "validity"
    assert_frame_equal(found.select(columns), expected.select(columns))


def forge(test, session, changes, **opening):
    """Replace fields of a session's end in `test`.sqlite with those that `changes` gives for it, and of its start."""
    with closing(open_store(f"{test}.sqlite", test)) as store:
        [stored] = store.load([session])
        history = parse_history(session, stored)
        forged = history._replace(closing=history.closing._replace(**changes(history.closing)))
        forged = forged._replace(opening=history.opening._replace(**opening))
        assert store.replace([Replacement(session, stored, pack_events(forged.events()))]) == [True]
