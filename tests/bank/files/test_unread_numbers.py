"""A column of numbers that could be a parameter is read, refused or named in a warning."""

import polars as pl
import pytest

from tempocat.bank.files import bank_table, read_bank
from tempocat.bank.items import Item, Model
from tempocat.errors import DataError
from tempocat.tables import write_table

NAMED = {"bank_column": ["discrimination=est_a", "difficulty=est_b"]}
WINSTEPS = ["NAME,MEASURE,STATUS,LOWER,UPPER", "q,0.8,1,.05,.98"]
RASCH = {"bank_column": ["difficulty=MEASURE"], "item_model": "rasch"}


@pytest.mark.parametrize("name", ["location", "Measure", "loc", "delta", "beta", "Lage"])
def test_a_location_beside_steps_is_refused_until_it_is_named(saved, name):
    path = saved(f"item,{name},tau1,tau2", "q,0.5,-1,1", "r,-1.25,-1,1")
    with pytest.raises(DataError, match=f"--bank-column 'difficulty={name}'"):
        read_bank(path, item_model="pcm")
    with pytest.raises(DataError, match="--steps added needs the items' locations"):
        read_bank(path, item_model="pcm", steps="added")
    items = read_bank(path, item_model="pcm", bank_column=[f"difficulty={name}"])
    assert [item.steps for item in items] == [(-0.5, 1.5), (-2.25, -0.25)]


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        (["item,est_a,est_b,est_c", "q,1.2,0.3,.2"], NAMED, "'guessing=est_c'"),
        (["item,a,b,Asymptote", "q,1.2,0.3,.2"], {}, "'guessing=Asymptote'"),
        (["item,a,b,tau.Cat1,tau.Cat2", "q,1,0.5,-1,1"], {}, "tau.Cat1.* look like steps"),
        (["item,Discrim,b", "q,1.7,0.3"], {}, "'discrimination=Discrim'.*rasch"),
        (["item,a,b,c,e", "q,1,0,.1,1.6"], {}, "'e'.*cannot score"),
        (["item,a,b,var", "q,1,0,2.5", "r,1,1,2.5"], {}, "variance 2.5"),
        (["item,discrimination,difficulty,zero_inflation", "q,1,0,0.1"], {}, "cannot score"),
        (["item,discrimination,difficulty,engagement_intercept", "q,1,0,2.0"], {}, "cannot score"),
        (["item,discrimination,location,thresholds_1,thresholds_2", "q,1,0.0,-1,1"], {}, "unfolding"),
        (["item,Dffclt est,Dscrmn est", "q,0.5 (0.1),1.2 (0.2)"], {}, "looks like one"),
        (["item,Schwierigkeit", "q,1", "r,-2"], {}, "looks like one"),
        (WINSTEPS, RASCH | {"as_attribute": ["LOWER", "STATUS"]}, "no upper asymptote.*--as-attribute"),
        (WINSTEPS, RASCH | {"as_attribute": ["LOWER", "UPPER"]}, "not a status.*--as-attribute"),
    ],
)
def test_a_likely_parameter_is_refused(saved, lines, options, message):
    with pytest.raises(DataError, match=message):
        read_bank(saved(*lines), **options)


@pytest.mark.parametrize(("name", "value"), [("Ratewert", "0.2"), ("shift", "-1"), ("location", "2")])
def test_other_numbers_that_could_be_parameters_are_named_until_declared(saved, caplog, name, value):
    path = saved(f"item,a,b,{name}", f"q,1,0,{value}")
    expected = [Item("q", 1, 0, attributes={name: value})]
    assert read_bank(path, as_attribute=[name]) == expected
    assert not caplog.text
    assert read_bank(path) == expected
    assert f"play no part in scores: {name}." in caplog.text


def test_counts_codes_and_statistics_pass_without_a_word(saved, caplog):
    read_bank(saved("item,a,b,words,grade,PVALUE,PTBIS,upper_se,location,key", "q,1,0,120,4,0.6,-0.1,0.02,Hall,0.5"))
    assert not caplog.text


def test_a_failed_lookup_is_named(saved, caplog):
    assert read_bank(saved("item,a,b,time_limit", "q,1,0,#N/A")) == [Item("q", 1, 0)]
    assert "line 2, column 'time_limit': '#N/A'" in caplog.text


def test_any_column_can_be_declared_an_attribute(saved):
    (item,) = read_bank(saved(*WINSTEPS), **RASCH, as_attribute=["STATUS", "LOWER", "UPPER"])
    assert item == Item("q", 1, 0.8, attributes={"STATUS": "1", "LOWER": ".05", "UPPER": ".98"})


def test_a_zero_step_for_the_lowest_category_is_no_step(saved):
    path = saved("item,difficulty,step0,step1,step2", "q,0.5,0,-1,1")
    assert read_bank(path, item_model="pcm")[0].steps == (-0.5, 1.5)
    assert read_bank(saved("item,a,step0,step1", "q,1,-1,1"))[0].steps == (-1, 1)


def test_the_item_model_of_a_mixed_bank(saved):
    graded = read_bank(saved("item,a,b,b1,b2", "q,1.2,0.3,,", "r,1,,-1,1"), item_model="grm")
    assert graded == [Item("q", 1.2, 0.3), Item("r", 1, steps=(-1, 1), model=Model.GRM)]
    for model in "rasch", "pcm":
        items = read_bank(saved("item,b,b1,b2", "q,0.3,,", "r,,-1,1"), item_model=model)
        assert items == [Item("q", 1, 0.3), Item("r", 1, steps=(-1, 1))]


def test_a_half_copied_bank_is_refused_and_a_typed_one_is_read(saved):
    lines = ["item,a,b,time_limit,key", "q,1,0,30,56", "r,1.757,1."]
    with pytest.raises(DataError, match=r"line 3.*half copied"):
        read_bank(saved(*lines))
    assert read_bank(saved(*lines, ""))[1] == Item("r", 1.757, 1)
    assert len(read_bank(saved(*lines, "s,1,0"))) == 3


def test_row_names_as_r_writes_them(saved):
    assert read_bank(saved('"a1"\t"d"', '"q"\t2\t1', '"r"\t1\t0')) == [Item("q", 2, -0.5), Item("r", 1, 0)]
    with pytest.raises(DataError, match=r"spaces between its cells.*write\.csv"):
        read_bank(saved('"item" "a" "b"', '"1" "q" 2 1'))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_a_prompt_keeps_its_indentation(tmp_path, suffix):
    shown = {"prompt": "    x = 1\n    print(x)", "Passage": "\tOnce."}
    write_table(bank_table([Item("q", 1, 0, attributes=shown | {"topic": "  loops "})]), tmp_path / f"bank{suffix}")
    assert read_bank(tmp_path / f"bank{suffix}")[0].attributes == shown | {"topic": "loops"}
    typed = pl.DataFrame({"item": ["q", "r"], "prompt": [" Why? ", "  "]})
    assert [item.attributes for item in read_bank(typed)] == [{"prompt": "Why?"}, {}]
