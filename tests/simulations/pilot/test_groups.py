"""Simulated groups: a slower one loses to the clock, and items that are harder for one are held back."""

import polars as pl
import pytest

from tempocat import pilot, simulate
from tempocat.errors import ConfigError


def study(group, **settings):
    return {"test": {"name": "exam", "stop": {"max_items": 15}}, "population": {"groups": {"other": group}}} | settings


def test_a_slower_group_loses_to_the_clock(tmp_path):
    arms = {"as fast": {"population.groups.other.slowness": 1}, "slower": {}}
    settings = study({"share": 0.3, "slowness": 2}, examinees=1500, bank={"items": 100, "time_limit": 30}, arms=arms)
    findings = pilot(settings | {"workers": 1}, tmp_path)
    as_fast, slower = findings.measures.filter(measure="group_gap")["value"]
    assert as_fast < 0.06 and slower > 0.3
    groups = findings.by_group.filter(arm="slower")
    assert groups["group"].to_list() == ["other", "reference"]
    assert groups["examinees"][0] / 1500 == pytest.approx(0.3, abs=0.04)
    assert groups["bias"][1] - groups["bias"][0] == pytest.approx(slower)
    assert "Widest gap in bias" in (tmp_path / "report.html").read_text()


def test_items_with_dif_are_held_and_sound_ones_promoted():
    group = {"share": 0.5, "shift": -0.7, "dif": 1.2, "dif_items": 0.2}
    items = simulate(
        study(
            group,
            examinees=16_000,
            bank={"items": 200, "pretest": 200},
            test={"name": "exam", "pretest": {"per_session": 5}},
        )
    ).items
    held = pl.col("note").str.contains("large DIF").mean()
    rates = dict(items.filter("pretested").group_by("true_dif").agg(held).rows())
    assert rates[True] > 0.6 and rates[False] < 0.1


def test_shares_must_fit():
    with pytest.raises(ConfigError, match="add up to more than 1"):
        simulate(study({}, population={"groups": {"a": {"share": 0.6}, "b": {"share": 0.6}}}, bank={"items": 50}))
