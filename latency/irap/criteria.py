"""Who, or which of their block pairs, is left out of the scores, and why."""

from dataclasses import dataclass
from typing import Literal, get_args

import polars as pl

from tempocat.errors import DataError
from tempocat.latency.irap.trials import Trials

Scope = Literal["person", "block", "pair"]

FAST_SECONDS = 0.3
WHOLE_BLOCK = 0.75
"""The least share of its usual length that a block has if it was not cut short, but only lost a few trials."""
_RAGGED_BLOCK = 1 / 3
_SCHEMA = pl.Schema({"person": pl.Int64, "block_pair": pl.String, "reason": pl.String})


@dataclass(frozen=True)
class Criteria:
    """The paper's rule against fast responding, and the optional ones. A value at a criterion meets it."""

    keep_fast: bool = False
    min_accuracy: float | None = None
    max_latency: float | None = None
    by: Scope = "person"
    keep_short: bool = False

    def __post_init__(self) -> None:
        if self.min_accuracy is not None and not 0 <= self.min_accuracy <= 1:
            raise DataError(f"the least accuracy is a share between 0 and 1, such as 0.8, not {self.min_accuracy:g}")
        if self.max_latency is not None and not 0 < self.max_latency <= 60:
            raise DataError(f"the greatest median latency is in seconds, such as 2, not {self.max_latency:g}")
        if self.by not in get_args(Scope):
            raise DataError(f"criteria apply by {', '.join(get_args(Scope))}, not by {self.by!r}")


def screen(trials: Trials, criteria: Criteria, pool_pairs: bool) -> tuple[Trials, pl.DataFrame]:
    """The trials to score, and `person, block_pair, reason`. A null `block_pair` is the whole person."""
    if criteria.min_accuracy is not None and trials.frame.height and not trials.frame["correct"].count():
        raise DataError("an accuracy criterion needs a 'correct' column. Name it with --column correct=NAME")
    found = pl.concat([_too_fast(trials, criteria), _under_criteria(trials, criteria)])
    kept = _without(trials, found)
    if not pool_pairs:
        found = pl.concat([found, _one_sided(kept, "person", "pair")])
        if not criteria.keep_short:
            found = pl.concat([found, _cut_short(trials, _without(kept, found))])
    found = pl.concat([found, _one_sided(_without(kept, found), "person")])
    kept = _without(kept, found)
    accounted = {*kept.frame["person"].unique(), *found.filter(pl.col("block_pair").is_null())["person"]}
    tested = set(trials.frame["person"].unique())
    rest = [
        (person, None, "no block pair is left" if person in tested else "no test trials")
        for person in range(len(trials.persons))
        if person not in accounted
    ]
    found = pl.concat([found, pl.DataFrame(rest, _SCHEMA, orient="row")]).sort("person", maintain_order=True)
    return kept, found.with_columns(person=pl.Series(trials.persons).gather(found["person"]))


def _without(trials: Trials, exclusions: pl.DataFrame) -> Trials:
    if exclusions.is_empty():
        return trials
    persons = exclusions.filter(pl.col("block_pair").is_null())["person"]
    pairs = exclusions.drop_nulls().select(pl.struct("person", pair="block_pair")).to_series()
    return trials.filter(
        ~pl.col("person").is_in(persons.implode()) & ~pl.struct("person", "pair").is_in(pairs.implode())
    )


def _too_fast(trials: Trials, criteria: Criteria) -> pl.DataFrame:
    """Exclusions for the people who have 10% or more of their latencies under 300 ms."""
    counts = trials.frame.group_by("person").agg(fast=(pl.col("seconds") < FAST_SECONDS).sum(), all=pl.len())
    rows = [
        (person, None, f"{fast} of {count} test latencies ({fast / count:.1%}) are under 300 ms")
        for person, fast, count in counts.filter(10 * pl.col("fast") >= pl.col("all")).iter_rows()
        if not criteria.keep_fast
    ]
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def _under_criteria(trials: Trials, criteria: Criteria) -> pl.DataFrame:
    """Exclusions for missing the optional criteria on accuracy and median latency."""
    least, most = criteria.min_accuracy, criteria.max_latency
    if least is None and most is None:
        return pl.DataFrame(schema=_SCHEMA)
    keys = ["person"] if criteria.by == "person" else ["person", "pair", "inconsistent"]
    # Rounded, so that a median of 1.9 and 2.1 is not over 2.
    units = trials.frame.group_by(keys).agg(accuracy=pl.mean("correct"), median=pl.median("seconds").round(9))
    rows = []
    for unit in units.sort(keys).iter_rows(named=True):
        faults = []
        if least and unit["accuracy"] is None:
            faults.append("no accuracy is recorded")
        elif least and unit["accuracy"] < least - 1e-12:
            faults.append(f"accuracy {unit['accuracy']:.1%} is under {least * 100:g}%")
        if most and unit["median"] > most:
            faults.append(f"median latency {unit['median']:.3f} s is over {most:g} s")
        where = "" if criteria.by == "person" else f" in the {_side(unit['inconsistent'])} block"
        if criteria.by == "block" and unit["pair"]:
            where += f" of pair {unit['pair']}"
        rows += [(unit["person"], unit["pair"] if criteria.by == "pair" else None, fault + where) for fault in faults]
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def _cut_short(trials: Trials, kept: Trials) -> pl.DataFrame:
    """The pairs of `kept` with a block that ended early. D weighs pairs equally, so a few trials would sway it.

    Where most blocks of a kind have one length, such a block is short beside that and the person's longest. Where
    lengths vary, as in data that were trimmed beforehand, only a much shorter block stands out.
    """
    size = pl.col("block_size")
    blocks = trials.frame.unique(["pair_number", "inconsistent"]).sort("pair_number", "inconsistent")
    blocks = blocks.with_columns(longest=size.max().over("person"), usual=size.mode().max().over("inconsistent"))
    fixed_length = (size == pl.col("usual")).mean().over("inconsistent") >= 0.5
    short = fixed_length & (size < WHOLE_BLOCK * pl.min_horizontal("longest", "usual"))
    short |= size < _RAGGED_BLOCK * pl.col("longest")
    blocks = blocks.filter(short & pl.col("pair_number").is_in(kept.frame["pair_number"].implode()))
    rows = [
        (
            block["person"],
            block["pair"],
            f"the {_side(block['inconsistent'])} block was cut short: "
            f"{block['block_size']} of {block['longest']} trials",
        )
        for block in blocks.iter_rows(named=True)
    ]
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def _one_sided(trials: Trials, *keys: str) -> pl.DataFrame:
    """Exclusions for the people or pairs, as `keys` says, that have only consistent or only inconsistent trials."""
    units = trials.frame.group_by(keys).agg(share=pl.mean("inconsistent")).filter(pl.col("share").is_in([0.0, 1.0]))
    rows = [
        (unit["person"], unit.get("pair"), f"no {_side(unit['share'] == 0)} test trials")
        for unit in units.sort(keys).iter_rows(named=True)
    ]
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def _side(inconsistent: bool) -> str:
    return "inconsistent" if inconsistent else "consistent"
