"""Which subscores a config asks for, and which of them each item counts in."""

from collections.abc import Iterable, Iterator, Sequence

from tempocat.bank.items import Item
from tempocat.engine.config.schema import Config
from tempocat.tables.names import value_named

MAX_SUBSCORES = 50


def subscore_of(item: Item, attribute: str) -> str:
    """The name of the subscore that the item counts in, or nothing."""
    value = value_named(item.attributes, attribute)
    return "" if value == "NA" else value


def subscore_names(items: Iterable[Item], attribute: str | None) -> list[str]:
    """The attribute's values among these items, sorted. None without an attribute."""
    return sorted({subscore_of(item, attribute) for item in items} - {""}) if attribute else []


def subscore_errors(config: Config, items: Sequence[Item]) -> Iterator[str]:
    """Why the bank cannot give the subscores that the config asks for."""
    if not (attribute := config.score.subscores):
        return
    names = subscore_names(items, attribute)
    if config.scales.names(items):
        yield "score.subscores is for a test of one scale. This one has several, each with a score of its own"
    elif not names:
        known = sorted({name for item in items for name in item.attributes})
        others = f"The bank's attributes are {', '.join(known[:20])}" if known else "Add a column of it to the bank"
        yield f"score.subscores: no item has a value for {attribute!r}. {others}"
    elif len(names) > MAX_SUBSCORES:
        yield f"score.subscores: {attribute!r} has {len(names):,} values, and a test may have {MAX_SUBSCORES} subscores"
