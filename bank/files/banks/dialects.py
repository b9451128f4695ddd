"""Item parameters as tempocat, catR, mirt and TestDesign name them, brought to one parameterisation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tempocat.bank.files.banks.columns import BankColumns, Numbers
from tempocat.bank.files.banks.steps import read_steps
from tempocat.bank.files.formats import BankFormat, Dialect
from tempocat.errors import DataError

TESTDESIGN_CODES = {"1": "1pl", "2": "2pl", "3": "3pl", "4": "pc", "5": "gpc", "6": "gr"}
"""The numbers that TestDesign's `loadItemPool` takes for its models."""


def _spellings(letter: str) -> tuple[str, ...]:
    return letter, f"irt_{letter}", f"par_{letter}", *(letter + ending for ending in ("_par", "_param", "_parameter"))


_DISCRIMINATION = ("discrimination", *_spellings("a"), "a1", "discrimination1", "alphaj", "slope", "dscrmn")
_DIFFICULTY = ("difficulty", *_spellings("b"), "dffclt")
_GUESSING = ("guessing", *_spellings("c"), "g", "gussng", "lower_asymptote")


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


def read_parameters(bank: BankColumns, model: NDArray[np.str_], options: BankFormat) -> Parameters:
    """Read each item's parameters, given the `model` that each names.

    Raises `DataError` for columns that could mean two things, and for a model that tempocat does not have.
    """
    table = bank.table
    if table.find("par1") and not table.find("discrimination"):
        return _test_design(bank, model)
    _refuse_other_models(bank)
    found = Parameters(
        bank.numbers(*_DISCRIMINATION),
        bank.numbers(*_DIFFICULTY),
        bank.numbers(*_GUESSING),
        bank.numbers("upper", "u", "upper_asymptote"),
        np.empty((len(table), 0)),
        model,
    )
    if table.find("d") and not (table.find("upper") and table.find("difficulty")):
        _read_d(bank, found, options.get("dialect"))
    elif not any(map(table.find, _DIFFICULTY)):
        found.difficulty = _from_intercepts(found, bank.numbers("intercept"))
    found.steps, found.model = read_steps(bank, found.discrimination, found.difficulty, model, options.get("steps"))
    return found


def _refuse_other_models(bank: BankColumns) -> None:
    table = bank.table
    for prefix in () if table.find("discrimination") else ("a", "discrimination"):
        if table.find(f"{prefix}1") and np.nan_to_num(bank.numbered(prefix)[:, 1:]).any():
            raise DataError(
                f"{table.name} has slopes on several dimensions ({prefix}1, {prefix}2); tempocat measures one ability."
                " Fit each dimension's items on their own"
            )
    if column := bank.take("asymmetry", "log_s"):  # PyPI's mirt and R's
        symmetric = 1.0 if table.find("asymmetry") else 0.0
        fault = "makes this a 5PL item, which tempocat cannot score. Fit a model with up to four parameters"
        table.refuse(np.abs(table.numbers(column) - symmetric) > 0, column, fault)


def _read_d(bank: BankColumns, found: Parameters, dialect: Dialect | None) -> None:
    """Column d is an upper asymptote in catR and an intercept in mirt. Only what rules out one of them decides."""
    table = bank.table
    d = bank.numbers("d")
    has_difficulty = any(map(table.find, _DIFFICULTY))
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


def _test_design(bank: BankColumns, model: NDArray[np.str_]) -> Parameters:
    """PAR1, PAR2, … hold the slope, which 1PL and PC go without, then the difficulty and guessing or the steps."""
    table = bank.table
    values = bank.numbered("par")
    known = np.isin(model, ["1pl", "2pl", "3pl", "pc", "gpc", "gr"])
    table.refuse(~known, table.require("model"), "is not one of TestDesign's models: 1PL, 2PL, 3PL, PC, GPC, GR")
    if values.shape[1] > 3:
        spare = np.isin(model, ["1pl", "2pl", "3pl"]) & np.nan_to_num(values[:, 3:]).any(axis=1)
        table.refuse(spare, table.require("model"), "has up to three parameters, and this item has more")
    values = np.pad(values, ((0, 0), (0, 3)), constant_values=np.nan)
    rasch = np.isin(model, ["1pl", "pc"])
    stepped = np.isin(model, ["pc", "gpc", "gr"])
    values[rasch] = np.insert(values[rasch, :-1], 0, 1.0, axis=1)
    difficulty, guessing, upper = np.where(stepped, np.nan, values[:, 1:4].T)
    return Parameters(
        values[:, 0], difficulty, guessing, upper, np.where(stepped[:, None], values[:, 1:], np.nan), model
    )
