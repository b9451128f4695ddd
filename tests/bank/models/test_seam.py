"""Only the models' package, the item type and the bank reader know one response model from another."""

import ast
from pathlib import Path

import numpy as np
import pytest

from tempocat import Item
from tempocat.bank import models

ROOT = Path(__file__).parents[3]
INSIDE = ("bank/models/", "bank/items.py", "bank/files/banks/")
FOLDERS = ("app", "bank", "engine", "simulations", "stores", "support")
CODES = {"LOGISTIC", "SRT", "WEIGHTED", "GPCM", "GRM"}


def _names_a_model(node):
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        return any(map(_names_a_model, node.elts))
    text = ast.unparse(node)
    return text.startswith("Model.") or text.endswith(("item.model", "row.model")) or "['model']" in text


def breaches(source):
    """The lines that compare a model, or import its code or the pieces of its time term."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare) and any(map(_names_a_model, [node.left, *node.comparators])):
            yield node.lineno
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("tempocat.bank.models"):
            names = [alias.name for alias in node.names]
            if any(name in CODES or name.startswith(("tilted_", "time_factor")) for name in names):
                yield node.lineno


@pytest.mark.parametrize(
    "line",
    [
        "bank[name].model is Model.SRT",
        "found.model in (Model.GRM, Model.GPCM)",
        "item.model <= 1",
        'rows["model"][seen] == 1',
        "from tempocat.bank.models.rows import SRT",
        "from tempocat.bank.models.special import tilted_mean",
    ],
)
def test_the_search_finds_each_kind_of_breach(line):
    assert list(breaches(line)) == [1]


def test_nothing_outside_the_seam_tells_models_apart():
    paths = [path.relative_to(ROOT).as_posix() for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")]
    outside = [path for path in paths if not path.startswith(INSIDE)]
    assert len(outside) > 100
    assert [f"{path}:{line}" for path in outside for line in breaches((ROOT / path).read_text("utf-8"))] == []


@pytest.mark.parametrize("code", [-1, 99])
def test_an_unknown_model_code_is_an_error(code):
    row = models.parameters([Item("a", 1.0, steps=(-1.0, 1.0))])[0]
    row["model"] = code
    with pytest.raises(ValueError, match="unknown response model"):
        models.log_likelihood(row, 1, np.nan, 0.0)
    with pytest.raises(ValueError, match="unknown response model"):
        models.information(row, 0.0, False)
    with pytest.raises(ValueError, match="unknown response model"):
        models.draw(row, 0.0, 0.5, 0.5)


def test_items_and_their_rows_answer_every_question_alike():
    items = [
        Item("logistic", 1.0, 0.0),
        Item("srt", 1.0, 0.0, 30.0),
        Item("wsrt", 1.0, 0.0, 30.0, credits=(0, 1)),
        Item("gpcm", 1.0, steps=(-1.0, 1.0)),
        Item("grm", 1.0, steps=(-1.0, 1.0), model="grm"),
    ]
    expected = {
        "is_right_or_wrong": ["logistic", "srt"],
        "is_partial_credit": ["gpcm", "grm"],
        "has_ordered_steps": ["grm"],
        "scored_on_time": ["srt", "wsrt"],
        "has_time_slope": ["srt"],
        "has_credits": ["wsrt"],
        "allows_guessing": ["logistic"],
    }
    for question, ids in expected.items():
        answers = [item.id in ids for item in items]
        assert [getattr(item, question) for item in items] == answers
        assert getattr(models, question)(models.parameters(items)).tolist() == answers
