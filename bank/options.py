"""How many options an item has, as its row in the bank lists them."""

import re
from string import ascii_uppercase

from tempocat.bank.items import Item
from tempocat.tables.names import value_named


def option_count(item: Item) -> int:
    """From the attribute `options`, which is a number or a list with bars, or from attributes A, B, C…; else 0."""
    if not item.attributes:
        return 0
    if not (options := value_named(item.attributes, "options").strip()):
        count = next((n for n, letter in enumerate(ascii_uppercase) if not item.attributes.get(letter)), 0)
    elif number := re.fullmatch(r"([0-9]{1,3})(\.0*)?", options):
        count = int(number[1])
    else:
        count = 1 + options.count("|") - options.count(r"\|")
    return count if count > 1 else 0
