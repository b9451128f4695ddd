"""Banks with numbers that could be dropped in silence, and banks as other tools save them."""

import csv

import numpy as np
import polars as pl
import pytest

from tempocat.bank.files import read_bank
from tempocat.bank.items import Item, Model
from tempocat.errors import DataError
from tempocat.tables import write_table

R_MIRT = ['"","items.a1","items.d","items.g","items.u","means","F1"', '"q",1,-1,0,1,0,4', '"r",1,3,0,1,0,4']


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("item,model,difficulty,step1,step2", "q,pcm,1,-0.5,0.5", {}),
        ("item,model,difficulty,steps", "q,pcm,1,[-0.5 0.5]", {}),
        ("item,b,tau1,tau2", "q,1,-0.5,0.5", {"item_model": "pcm"}),
        ("item,a,b,d1,d2", "q,1,1,0.5,-0.5", {}),
        ("item,discrimination,difficulty,d1,d2", "q,1,1,0.5,-0.5", {}),
        ("item,a,b,step1,step2", "q,1,1,0.5,1.5", {}),
        ("item,a,b,step1,step2", "q,1,0.25,0.25,1.25", {"steps": "added"}),
        ("item,a,b,step1,step2", "q,1,2,1.5,0.5", {"steps": "subtracted"}),
        ("item,a,b,step1,step2", "q,1,9,0.5,1.5", {"steps": "absolute"}),
        ("item,discrimination,steps_1,steps_2,steps_3", "q,1,0.5,1.5,0.0", {}),
        ("code,a,k1,k2", "q,1,0.5,1.5", {"bank_column": ["item=code", "step1=k1", "step2=k2"]}),
    ],
)
def test_every_way_to_place_steps(saved, header, row, options):
    assert read_bank(saved(header, row), **options) == [Item("q", 1, steps=(0.5, 1.5))]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["item,a,b,step1,step2", "q,1,0.25,0.25,1.25"], "line 2.*a location and steps.*--steps added"),
        (["item,a,b,step1,step2", "q,1.3,1,-0.5,0.5"], "a location and steps"),
        (["item,a,b,c1,c2", "q,1,0,0.5,-0.5"], "c1, c2 look like steps"),
        (["id,question,p1,p2", "1,One,1.1,0.4"], "'p1' looks like one.*--bank-column"),
        (['"","xsi","se.xsi"', '"I1",-1.2,0.06'], "'xsi' looks like one"),
        (["item,Schwierigkeit", "q,-0.4"], "'Schwierigkeit' looks like one"),
        (["item,a,b,x,y", "q,1,0,,", "r,,,1.1,0.4"], "line 3.*'x' looks like one"),
        (["A title", "BLOCK1 2 0001 1.10000 0.10000"], "neither ids nor parameters.*fixed widths"),
        (["item,a,b,", "q,1,0,0.25"], "has numbers and no name"),
        (["item,discrimination,difficulty,asymmetry", "q,1,0,1.4"], "5PL"),
        (["item,discrimination_1,discrimination_2,difficulty", "q,1,0.5,0"], "several dimensions"),
        (["item,a,b,time_limit", "q,1,0,30000"], "look like milliseconds"),
        (R_MIRT, "variance 4.*--latent keep.*--prior-sd 2.*--latent standardise"),
        (["item,a,b", "\u00e9,1,0", "e\u0301,1,1"], "the id of an earlier item"),
    ],
)
def test_no_number_is_dropped_in_silence(saved, lines, message):
    with pytest.raises(DataError, match=f"file.csv.*{message}"):
        read_bank(saved(*lines))


def test_the_options_that_refusals_name_lead_on(saved):
    tam = saved('"","xsi"', '"q",-1.2')
    assert read_bank(tam, bank_column="difficulty=xsi", item_model="rasch") == [Item("q", 1, -1.2)]
    assert read_bank(tam, as_attribute="xsi") == [Item("q", attributes={"xsi": "-1.2"})]
    assert read_bank(saved("item,a,b,D", "q,1,0,1.7"), scaling=1.7) == [Item("q", 1.7, 0)]
    assert read_bank(saved(*R_MIRT), latent="keep") == [Item("q", 1, 1), Item("r", 1, -3)]
    assert read_bank(saved(*R_MIRT), latent="standardise") == [Item("q", 2, 0.5), Item("r", 2, -1.5)]


def test_new_items_may_have_numbers_among_their_attributes(saved):
    assert read_bank(saved("item,standard,prompt,key", "q,3.1,1/8,0.125"))[0].status == "pretest"


def test_attributes_come_from_another_file_by_id(saved, tmp_path):
    bank, more = saved("item,a,b", "q,1,0", "r,1,1"), tmp_path / "more.csv"
    write_table_of(more, ID=["r", "q"], topic=["x", "y"])
    assert read_bank(bank, attributes_file=more, subset="TOPIC=x") == [Item("r", 1, 1, attributes={"topic": "x"})]
    write_table_of(more, ID=["r"], topic=["x"])
    with pytest.raises(DataError, match=r"line 2.*'q' has no row in .*more.csv"):
        read_bank(bank, attributes_file=more)


def write_table_of(path, **columns):
    write_table(pl.DataFrame(columns), path)


@pytest.mark.parametrize("name", ["GradedResponseModel", "GeneralizedPartialCredit"])
def test_banks_of_pypis_mirt_give_its_probabilities(name):
    mirt = pytest.importorskip("mirt")
    model = getattr(mirt.models, name)(2, n_categories=[3, 4])
    model.set_parameters(discrimination=np.array([0.8, 1.7]))
    field = "thresholds" if name == "GradedResponseModel" else "steps"
    model.set_parameters(**{field: np.array([[-1.3, -0.2, 0.0], [-0.9, 0.4, 1.1]])})
    fit = mirt.FitResult(model, -1.0, 1, True, {}, 1.0, 1.0)
    for number, item in enumerate(read_bank(fit.coef())):
        logits = item.discrimination * (0.3 - np.array(item.steps))
        if item.model is Model.GRM:
            shares = -np.diff([1, *1 / (1 + np.exp(-logits)), 0])
        else:
            shares = np.exp(np.cumsum([0, *logits]))
        expected = model.probability(np.array([[0.3]]), number).ravel()
        assert shares / shares.sum() == pytest.approx(expected)


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_the_naep_bank(shared):
    path = shared / "data/bank_naep/math8_2015.csv"
    for item, row in zip(read_bank(path, scaling=1.7), rows(path), strict=True):
        steps = [float(row["b"]) - float(row[f"d{k}"]) for k in range(1, 6) if row[f"d{k}"] != "NA"]
        assert (item.id, item.model) == (row["NAEPid"], Model.GPCM if steps else Model.LOGISTIC)
        assert (item.discrimination, *item.steps) == pytest.approx((1.7 * float(row["a"]), *steps))
        assert steps or (item.difficulty, item.guessing) == (float(row["b"]), float(row["c"].replace("NA", "0")))


def test_the_promis_bank(shared):
    path = shared / "data/promis_anxiety/bank_original.csv"
    expected = [(row["item_id"], Model.GRM, *(float(row[f"cb{k}"]) for k in range(1, 5))) for row in rows(path)]
    assert [(item.id, item.model, *item.steps) for item in read_bank(path)] == expected


def test_standardising_keeps_what_each_examinee_is_expected_to_take(saved):
    bank = saved(
        "item,a,b,model,time_limit,time_slope,time_intercept,time_intensity,time_spread,time_loading,latent_mean,latent_variance",
        "q,1,0,srt,30,0.5,0.25,,,,1,4",
        "r,1,0,2pl,,,,2,0.5,-0.25,1,4",
    )
    q, r = read_bank(bank, latent="standardise")
    assert (q.time_slope, q.time_intercept) == (1, 0.75)
    assert (r.times.time_loading, r.times.time_intensity) == (-0.5, 1.75)
