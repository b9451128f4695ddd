"""TestDesign's two example blueprints as configs, and a count of their rules that uses none of the product's code."""

import csv
import re
from collections import Counter
from itertools import groupby


def config(shared, name, folder, more=""):
    """Write the config of bank_science or bank_reading, with `more` after the keys of its [content]."""
    data = shared / f"data/bank_{name}"
    files = {"constraints_file": "constraints_*", "passages_file": "stimattrib_*"}
    keys = "".join(f"{key} = '{path}'\n" for key, pattern in files.items() for path in data.glob(pattern))
    (path := folder / f"{name}.toml").write_text(f"bank = '{data / 'items.csv'}'\n[content]\n{keys}{more}")
    return path


class Rules:
    """The constraints that are switched on, read from the original files."""

    def __init__(self, shared, name):
        self.items = {row["ID"]: row for row in _rows(shared, name, "itemattrib_*")}
        self.rows = [row for row in _rows(shared, name, "constraints_*") if row["ONOFF"] != "OFF"]

    def broken(self, test):
        """The ids of the constraints that a test breaks, given its items' ids in the order of delivery."""
        items = [self.items[id] for id in test]
        broken = [row["CONSTRAINT_ID"] for row in self.rows if not self._kept(row, items)]
        runs = [passage for passage, _ in groupby(item.get("STID") for item in items)]
        return broken + ["item twice"] * (len(set(test)) < len(test)) + ["passage twice"] * (len(set(runs)) < len(runs))

    def members(self, condition, items=None):
        return [item["ID"] for item in items or self.items.values() if all(_holds(condition, item))]

    def _kept(self, row, items):
        kind, condition = row["TYPE"], row["CONDITION"]
        if kind == "Number":
            return all(int(row["LB"]) <= count <= int(row["UB"]) for count in self._counts(row, items))
        if kind == "Order":
            values = [float(item[condition]) for item in items]
            return values == sorted(values)
        named = condition.count('"') // 2
        allowed = {"Enemy": (0, 1), "Include": (named,), "Exclude": (0,), "AllOrNone": (0, named)}
        return len(self.members(condition, items)) in allowed[kind]

    def _counts(self, row, items):
        condition = row["CONDITION"]
        if row["WHAT"] == "Stimulus":
            return [len({item["STID"] for item in items})]
        if condition == "Per Stimulus":
            return Counter(item["STID"] for item in items).values()
        if condition.isalpha():
            given = Counter(item[condition] for item in items)
            return [given[value] for value in {item[condition] for item in self.items.values()}]
        return [len(self.members(condition, items))]


def _rows(shared, name, pattern):
    [path] = (shared / f"data/bank_{name}").glob(pattern)
    return list(csv.DictReader(path.read_text().splitlines()))


def _holds(condition, item):
    for term in filter(None, condition.split(" & ")):
        column, operator, value = term.split(" ", 2)
        if operator in ("==", "%in%"):
            yield item[column] in re.findall(r"\w+", value.removeprefix("c("))
        else:
            yield {">=": float(item[column]) >= float(value), "<": float(item[column]) < float(value)}[operator]
