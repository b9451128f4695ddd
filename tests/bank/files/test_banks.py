"""Banks as tempocat, catR, mirt and TestDesign write them."""

import csv
import subprocess
import sys

import pytest

from tempocat.bank.files import bank_table, read_bank
from tempocat.bank.items import Item, Model, Status
from tempocat.errors import DataError
from tempocat.tables import write_table

BANK = [
    Item("007", 1.25, -0.5, 30.0, attributes={"content": "=sets, logic", "level": "01"}),
    Item("=A1", 1.5, 0.25, guessing=0.2, upper=0.95, discrimination_se=0.1, difficulty_se=0.2),
    Item("own", 1.0, 0.0, 20.0, time_slope=0.25, time_intercept=-0.125, non_decision_time=1.5),
    Item("weighted", 1.0, 0.5, 20.0, credits=(-1.0, 0.0, 2.0)),
    Item("partial", 0.75, steps=(-1.0, 0.5)),
    Item("graded", 0.75, steps=(-1.0, 0.5), model=Model.GRM),
    Item("untimed", 1.0, 0.0, 30.0, model=Model.LOGISTIC),
    Item("miskeyed", -0.5, 1.0, status=Status.REJECTED, note="negative slope"),
    Item("new", time_limit=45.0),
]


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_an_exported_bank_reads_back_equal(tmp_path, suffix):
    write_table(bank_table(BANK, {"responses": range(len(BANK))}), tmp_path / f"bank{suffix}")
    assert read_bank(tmp_path / f"bank{suffix}") == read_bank(bank_table(BANK)) == read_bank(BANK) == BANK


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("item,discrimination,difficulty,guessing,upper", "q,2,-0.5,0.1,1", {}),
        ("Item No;Discrimination;Difficulty;Guessing", "q;2;-0,5;0,1", {}),
        ("item,a,b,c,d", "q,2,-0.5,0.1,1", {"dialect": "catr"}),
        ("item,a_param,b_param,c_param", "q,2,-0.5,0.1", {}),
        ('"","a1","d","g","u"', '"q",2,1,0.1,1', {}),
        ('"","items.a1","items.d","items.g","items.u"', '"q",2,1,0.1,1', {}),
        ('"","a","b","g","u"', '"q",2,-0.5,0.1,1', {}),
        ("item,a,b,d,g", "q,2,-0.5,1,0.1", {}),
        ('"","Gussng","Dffclt","Dscrmn"', '"q",0.1,-0.5,2', {}),
        ("item,slope,intercept,guessing,time_limit", "q,2,1,0.1,Inf", {}),
        ("ID,MODEL,PAR1,PAR2,PAR3", "q,3PL,2,-0.5,0.1", {}),
        ("item,a1,d,g", "q,1,0.5,0.1", {"scaling": 2}),
    ],
)
def test_every_spelling_of_one_item(saved, header, row, options):
    assert read_bank(saved(header, row), **options) == [Item("q", 2, -0.5, guessing=0.1)]


@pytest.mark.parametrize(
    ("header", "row", "model"),
    [
        ("item,discrimination,steps", "q,2,[-0.5 1]", Model.GPCM),
        ("item;discrimination;steps", "q;2;-0,5 1", Model.GPCM),
        ("item,discrimination,step1,step2,step3", "q,2,-0.5,1,", Model.GPCM),
        ("item,alphaj,deltaj1,deltaj2", "q,2,-0.5,1", Model.GPCM),
        ("item,alphaj,betaj1,betaj2", "q,2,-0.5,1", Model.GRM),
        ("item,a1,ak0,ak1,ak2,d0,d1,d2", "q,2,0,1,2,0,1,-1", Model.GPCM),  # d(k) = −a·(the sum of the first k steps)
        ("item,a1,d1,d2", "q,2,1,-2", Model.GRM),  # d(k) = −a·step(k)
        ("item,a,b1,b2,model", "q,2,-0.5,1,graded", Model.GRM),
        ("ID,MODEL,PAR1,PAR2,PAR3,PAR4", "q,GPC,2,-0.5,1,", Model.GPCM),
        ("ID,MODEL,PAR1,PAR2,PAR3", "q,GR,2,-0.5,1", Model.GRM),
    ],
)
def test_every_spelling_of_partial_credit(saved, header, row, model):
    assert read_bank(saved(header, row)) == [Item("q", 2, steps=(-0.5, 1), model=model)]


def test_rasch_items_have_a_slope_of_one(saved):
    expected = [Item("q", 1, 0.5), Item("r", 1, steps=(-1, 1))]
    assert read_bank(saved("ID,MODEL,PAR1,PAR2", "q,1PL,0.5,", "r,PC,-1,1")) == expected
    assert read_bank(saved("item,model,difficulty,steps", "q,Rasch,0.5,", "r,PCM,,-1 1")) == expected


def test_the_normal_metric_and_limits_in_milliseconds(saved):
    bank = saved("item,a,b,discrimination_se,time_limit_ms", "q,2,0.5,0.5,2500")
    assert read_bank(bank, scaling=1.702) == [Item("q", 3.404, 0.5, 2.5, discrimination_se=0.851)]


def test_options_called_a_to_d_are_not_parameters(saved):
    options = {"A": "0.1", "B": "0.2", "C": "0.3", "D": "0.4"}
    calibrated = saved("item,discrimination,difficulty,A,B,C,D", "q,1,0,0.1,0.2,0.3,0.4")
    assert read_bank(calibrated) == [Item("q", 1, 0, attributes=options)]
    new = saved("item,prompt,A,B,C,D,key", "q,1/5,0.1,0.2,0.3,0.4,B")
    assert read_bank(new) == [Item("q", attributes={"prompt": "1/5", **options, "key": "B"})]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["item,a,b"], "has no items"),
        (["item,a,b", "q,1,0", "q,1,1"], "line 3.*'q' is the id of an earlier item"),
        (["item,a,b", ",1,0", "r,1,0"], "line 2.*a blank"),
        (["item,a,b", "q,1,0", "r,1,"], "line 3: item 'r': give both"),
        (["item,a,b", "q,-1,0"], "line 2.*must be above 0"),
        (["item,a,b,time_limit", "q,1,0,0"], "not a time limit"),
        (["item,b", "q,1"], "no discriminations"),
        (["item,a,b,d", "q,1,0.5,0.9"], "upper asymptote in catR and an intercept in mirt"),
        (["item,a,b,c,d", "q,1,-1,0,1"], "upper asymptote in catR and an intercept in mirt"),
        (["item,a,b,c,d", "q,1,0,0,2.5"], "no upper asymptote"),
        (["item,a,b,c,D", "q,1,0,0,1.702"], "--scaling 1.702"),
        (["item,a1,a2,d", "q,1,0.5,0"], "several dimensions"),
        (["item,a,b1,b2", "q,1,0,1"], "gpcm or a grm"),
        (["item,a1,ak0,ak1,ak2,d0,d1,d2", "q,2,0,1.3,2,0,1,-1"], "nominal"),
        (["item,model,a,b,c", "q,2PL,1,0,0.2"], "no guessing parameter"),
        (["item,a,b,status", "q,1,0,draft"], "'draft' is not a status"),
        (["item,a,b,time_limt", "q,1,0,30"], "meant to be 'time_limit'"),
        (["item,a,b,reverse", "q,1,0,1"], "meant to be 'reversed'"),
        (["item,a,b,Reverse scored", "q,1,0,yes"], "meant to be 'reversed'"),
        (["item,a,b,gamma", "q,1,0,0.25"], "meant to be 'guessing'"),
        (["item,alpha,beta", "q,1.1,0.5"], "'alpha' looks like one"),
        (["item,a,b", "q,1,0", "r,1,1", "Total,2,1"], "line 4.*a total or a note"),
        (["item,a,b", "q,1,0", "", "Source: spring pilot"], "line 4.*a total or a note"),
    ],
)
def test_what_could_be_misread_is_refused(saved, lines, message):
    with pytest.raises(DataError, match=f"file.csv.*{message}"):
        read_bank(saved(*lines))


def test_a_sheet_can_be_named_and_a_wrong_option_is_refused(tmp_path):
    write_table(bank_table(BANK), tmp_path / "bank.xlsx")
    assert read_bank(tmp_path / "bank.xlsx", sheet="Sheet1") == BANK
    for options, message in [({"sheet": "x"}, "no sheet"), ({"scale": 1}, "no option"), ({"scaling": 0}, "above 0")]:
        with pytest.raises(DataError, match=message):
            read_bank(tmp_path / "bank.xlsx", **options)


def test_reading_a_bank_loads_no_compiler(saved):
    script = "import sys; from tempocat.bank.files import read_bank; read_bank(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, saved("item,a,b", "q,1,0")], text=True).split()
    assert not {"numba", "scipy", "fastexcel"} & set(loaded)


@pytest.mark.parametrize("name", ["data/bank_tcals/items.csv", "reference/catr_bank.csv"])
def test_catr_banks(shared, name):
    expected = [(row["item"], *(float(row[letter]) for letter in "abcd")) for row in rows(shared / name)]
    items = read_bank(shared / name)
    assert [(item.id, item.discrimination, item.difficulty, item.guessing, item.upper) for item in items] == expected


def test_catrs_own_file_has_tabs_and_no_ids(shared):
    original, tidy = (read_bank(shared / "data/bank_tcals" / name) for name in ("tcals_original.txt", "items.csv"))
    assert [item.id for item in original] == [str(number) for number in range(1, 86)]
    assert bank_table(original).drop("item", "Group").equals(bank_table(tidy).drop("item", "content"))


@pytest.mark.parametrize(
    "name", ["bank_reading/itempool_reading_303", "bank_science/itempool_science_1000", "bank_science/items"]
)
def test_testdesign_pools(shared, name):
    path = shared / "data" / f"{name}.csv"
    for item, row in zip(read_bank(path), rows(path), strict=True):
        rest = item.steps if row["MODEL"] == "GPC" else (item.difficulty, item.guessing)
        assert [item.discrimination, *rest] == [float(cell) for key, cell in row.items() if cell and key[:3] == "PAR"]
        assert item.model is (Model.GPCM if row["MODEL"] == "GPC" else Model.LOGISTIC)


def test_a_row_of_dashes_is_no_item(saved):
    with pytest.raises(DataError, match="line 2, column 'item': '-' is no id"):
        read_bank(saved("item,a,b", "-,-,-", "q1,1,0"))
