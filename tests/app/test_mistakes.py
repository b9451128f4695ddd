"""A slip on the command line ends in a message that names it, before any work, and costs no file."""

from importlib.metadata import version

import pytest

FILES = {
    "items.csv": "item,discrimination,difficulty\na,1,0\nb,1,1\n",
    "answers.csv": "person,item,correct\nann,a,1\nann,b,0\nbo,a,0\n",
    "exam.toml": 'bank = "items.csv"\n',
    "scales.toml": 'bank = "items.csv"\n[scales]\ncorrelations = "answers.csv"\n',
    "study.toml": 'test = "exam.toml"\n',
    "exam.sqlite": "stands for a store",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "Data").mkdir()
    return tmp_path


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("calibrate answers.csv --out answers.csv", "--out would replace answers.csv"),
        ("score items.csv answers.csv --out Data/../items.csv", "--out would replace"),
        ("irap items.csv answers.csv --exclusions answers.csv", "--exclusions would replace answers.csv"),
        ("irap answers.csv --exclusions new.csv --out new.csv", "would replace new.csv"),
        ("replay exam.toml answers.csv --out answers.csv", "--out would replace answers.csv"),
        ("bank export exam.toml --store items.csv --out items.csv", "--out would replace items.csv"),
        ("bank export scales.toml --out answers.csv", "--out would replace answers.csv"),
        ("export results exam.toml --out items.csv", "--out would replace items.csv"),
        ("score exam.toml answers.csv --out items.csv", "--out would replace items.csv"),
        ("export results exam.toml --out exam.sqlite", "a table is written as .csv"),
        ("calibrate answers.csv --report items.csv", "a report is written as .html"),
        ("calibrate answers.csv --report Data", "it is a folder"),
        ("calibrate answers.csv --out items.csv/new.csv", "items.csv is not a folder"),
        ("bank drop exam.toml a --out absent/changes.csv", "there is no folder absent"),
        ("simulate exam.toml --out answers.csv", "need a folder"),
        ("simulate exam.toml --out items.csv/results", "tempocat: items.csv/results: Not a directory"),
        ("score Items.CSV answers.csv", "did you mean items.csv?"),
        ("check data/exam.toml", "did you mean Data/exam.toml?"),
        ("check items.csv", "A config belongs in this place"),
        ("score answers.csv items.csv", "a bank belongs in this place"),
        ("check study.toml", "is a study"),
        ("score items.csv exam.toml", "a table belongs in this place"),
    ],
)
def test_a_slip_is_named_and_changes_nothing(cli, folder, line, message):
    done = cli(*line.split())
    assert done.returncode == 1 and message in done.stderr
    assert len(done.stderr.strip().splitlines()) == 1
    assert {path.name: path.read_text() for path in folder.iterdir() if path.is_file()} == FILES


def test_an_earlier_output_is_replaced(cli, folder):
    (folder / "scores.csv").write_text("earlier")
    assert cli("score", "items.csv", "answers.csv", "--out", "scores.csv").returncode == 0
    assert (folder / "scores.csv").read_text().startswith("person,ability")


@pytest.mark.parametrize(("scored", "new", "cautions"), [("30", "", 1), ("", "30", 1), ("30", "20", 0), ("", "", 0)])
def test_a_pretest_item_that_stands_out_by_its_limit_is_named(cli, folder, scored, new, cautions):
    (folder / "items.csv").write_text(f"item,discrimination,difficulty,time_limit\na,1,0,{scored}\nnew,,,{new}\n")
    assert cli("check", "exam.toml").stderr.count("Caution: pretest item 'new'") == cautions


def test_the_version_is_shown(cli):
    assert cli("--version").stdout == f"tempocat {version('tempocat')}\n"


def test_correlations_without_scales_are_refused_before_the_responses_are_read(cli, tmp_path):
    (bank := tmp_path / "items.csv").write_text("item,topic\nq1,sums\n")
    for options in ([], ["--bank", bank]):
        done = cli("calibrate", tmp_path / "absent.csv", "--correlations", tmp_path / "correlations.csv", *options)
        assert "--correlations needs scales" in done.stderr
