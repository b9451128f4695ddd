"""Item parameters as tempocat, catR, mirt and TestDesign name them, brought to one parameterisation."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.files.formats import Dialect
from tempocat.errors import DataError
from tempocat.tables import Table
from tempocat.tables.table import name_key

Numbers = NDArray[np.float64]

_PROMPT_NAMES = ("prompt", "question", "stem", "text")


def _spellings(letter: str) -> tuple[str, ...]:
    return letter, f"irt_{letter}", f"par_{letter}", *(letter + ending for ending in ("_par", "_param", "_parameter"))


_DISCRIMINATION = ("discrimination", *_spellings("a"), "a1", "alphaj", "slope", "dscrmn")
_DIFFICULTY = ("difficulty", *_spellings("b"), "dffclt")
_GUESSING = ("guessing", *_spellings("c"), "g", "gussng", "lower_asymptote")


@dataclass
class BankColumns:
    """A bank's table, which remembers the columns that were read: the others are attributes."""

    table: Table
    used: set[str] = field(default_factory=set)

    def without_options(self) -> "BankColumns":
        """The same, blind to columns A, B, C, … where those hold a question's options and not its parameters."""
        table = self.table
        own_names = table.find("discrimination") and table.find("a") and table.find("b")
        question = {"A", "B"} <= set(table.columns) and table.find("key") and any(map(table.find, _PROMPT_NAMES))
        if not (own_names or question):
            return self
        letters = [column for column in table.columns if re.fullmatch("[a-hA-H]", column)]
        return BankColumns(replace(table, frame=table.frame.drop(letters)), self.used)

    def take(self, *names: str) -> str | None:
        """The column with the first of these names that the table has."""
        column = next(filter(None, map(self.table.find, names)), None)
        self.used.add(column or "")
        return column

    def numbers(self, *names: str) -> Numbers:
        """As `take`, as numbers; all NaN without such a column."""
        column = self.take(*names)
        return self.table.numbers(column) if column else np.full(len(self.table), np.nan)

    def numbered(self, prefix: str) -> Numbers:
        """Columns such as b1, b2, … as an items × columns matrix, in the order of their numbers."""
        matches = (re.fullmatch(rf"{prefix}(\d+)", name_key(column)) for column in self.table.columns)
        names = [match[0] for match in sorted(filter(None, matches), key=lambda match: int(match[1]))]
        return np.column_stack([np.empty((len(self.table), 0)), *map(self.numbers, names)])


@dataclass
class Parameters:
    """One entry an item, NaN where it has none."""

    discrimination: Numbers
    difficulty: Numbers
    guessing: Numbers
    upper: Numbers
    steps: Numbers
    """Items × steps, on the ability scale."""
    model: NDArray[np.str_]
    """The model's name in lower case, as given or as the columns imply it; empty if neither."""


def read_parameters(bank: BankColumns, model: NDArray[np.str_], dialect: Dialect | None) -> Parameters:
    bank = bank.without_options()
    table = bank.table
    if table.find("par1") and not table.find("discrimination"):
        return _test_design(bank, model)
    found = Parameters(
        bank.numbers(*_DISCRIMINATION),
        bank.numbers(*_DIFFICULTY),
        bank.numbers(*_GUESSING),
        bank.numbers("upper", "u", "upper_asymptote"),
        bank.numbered("step"),
        model,
    )
    if table.find("d") and not (table.find("upper") and table.find("difficulty")):
        _read_d(bank, found, dialect)
    elif not any(map(table.find, _DIFFICULTY)):
        found.difficulty = _from_intercepts(found, bank.numbers("intercept"))
    if not table.find("discrimination"):
        _read_foreign_steps(bank, found)
        if table.find("a1") and (further := bank.numbered("a")[:, 1:]).size and np.nan_to_num(further).any():
            raise DataError(f"{table.name} has slopes on several dimensions (a1, a2); tempocat measures one ability")
    return found


def _read_d(bank: BankColumns, found: Parameters, dialect: Dialect | None) -> None:
    """Column d is an upper asymptote in catR and an intercept in mirt. Only what rules out one of them decides."""
    table, d = bank.table, bank.numbers("d")
    has_difficulty = any(map(table.find, _DIFFICULTY))
    if has_difficulty and np.isin(d, [1.7, 1.702]).all():
        raise DataError(
            f"{table.name}: column 'D' looks like the scaling constant. Remove it, and give --scaling {d[0]:g}"
        )
    implied = -found.discrimination * found.difficulty
    restates_difficulty = bool(np.isclose(d, implied, rtol=0.01, atol=0.02, equal_nan=True).all())
    if dialect is None:
        catr_names = all(map(table.find, "abc")) and not table.find("u")
        if not has_difficulty or (restates_difficulty and not catr_names):
            dialect = "mirt"
        elif catr_names and not restates_difficulty:
            dialect = "catr"
        else:
            raise DataError(
                f"{table.name}: column 'd' is an upper asymptote in catR and an intercept in mirt, and could be either "
                "here. Rename it to 'upper' or remove it, or give --dialect catr or --dialect mirt"
            )
    if dialect == "catr":
        table.refuse((d <= 0) | (d > 1), table.require("d"), "is no upper asymptote, which is what d means in catR")
        found.upper = d
    elif not has_difficulty:
        found.difficulty = _from_intercepts(found, d)
    elif not restates_difficulty:
        raise DataError(
            f"{table.name}: the intercepts in column 'd' contradict the difficulties. Remove one of the two"
        )


def _from_intercepts(found: Parameters, intercept: Numbers) -> Numbers:
    """aθ + d = a(θ − b), so b = −d/a. A slope of 0 is left for `Item` to refuse."""
    return -intercept / np.where(found.discrimination == 0, 1.0, found.discrimination)


def _read_foreign_steps(bank: BankColumns, found: Parameters) -> None:
    table, implied = bank.table, np.full(len(bank.table), "")
    if table.find("betaj1"):  # catR
        found.steps, implied = bank.numbered("betaj"), np.full(len(table), "grm")
    elif table.find("deltaj1"):
        found.steps, implied = bank.numbered("deltaj"), np.full(len(table), "gpcm" if table.find("alphaj") else "pcm")
    elif table.find("d1"):  # mirt: a gpcm item's d0 = 0, d1, … are sums over its steps, and a graded item has no d0
        summed, intercepts = ~np.isnan(bank.numbers("d0")), bank.numbered("d")[:, bool(table.find("d0")) :]
        scoring = bank.numbered("ak")
        if (np.abs(scoring - np.arange(scoring.shape[1])) > 0).any():
            raise DataError(
                f"{table.name} has nominal items (ak0, ak1, … are not 0, 1, …), which tempocat cannot score"
            )
        intercepts[summed] = np.diff(intercepts[summed], prepend=0.0)
        found.steps, implied = _from_intercepts(found, intercepts.T).T, np.where(summed, "gpcm", "grm")
    elif table.find("b1"):  # mirt with IRTpars writes both models so
        found.steps = bank.numbered("b")
        unsaid = ~np.isnan(found.steps[:, 0]) & (found.model == "")
        table.refuse(
            unsaid, table.require("b1"), "may be a step of a gpcm or a grm item. Say which in a 'model' column"
        )
    found.model = np.where((found.model == "") & ~np.isnan(found.steps).all(axis=1), implied, found.model)


def _test_design(bank: BankColumns, model: NDArray[np.str_]) -> Parameters:
    """PAR1, PAR2, … hold the slope, which 1PL and PC go without, then the difficulty and guessing or the steps."""
    table, values = bank.table, bank.numbered("par")
    known = np.isin(model, ["1pl", "2pl", "3pl", "pc", "gpc", "gr"])
    table.refuse(~known, table.require("model"), "is not one of TestDesign's models: 1PL, 2PL, 3PL, PC, GPC, GR")
    values = np.pad(values, ((0, 0), (0, 3)), constant_values=np.nan)
    rasch, stepped = np.isin(model, ["1pl", "pc"]), np.isin(model, ["pc", "gpc", "gr"])
    values[rasch] = np.insert(values[rasch, :-1], 0, 1.0, axis=1)
    difficulty, guessing, upper = np.where(stepped, np.nan, values[:, 1:4].T)
    return Parameters(
        values[:, 0], difficulty, guessing, upper, np.where(stepped[:, None], values[:, 1:], np.nan), model
    )
