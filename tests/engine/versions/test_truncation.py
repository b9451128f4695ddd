"""Wherever a copy of the files stops, a worker that starts on it changes no score."""

import pytest

from tempocat import ConfigError, SessionManager, TempocatError

CONFIG = """bank = "items.csv"

[stop]
max_items = 12
cut_scores = [0.25]

[pretest]
promote = "manual"

[score]
slope = 100
intercept = 500
"""
BANK = "item,discrimination,difficulty,time_limit,key\n" + "".join(
    f"q{number},1.5,{number / 8 - 2.001:.3f},30,{40 + number}\n" for number in range(30)
)


@pytest.fixture
def files(tmp_path):
    (tmp_path / "items.csv").write_text(BANK)
    (tmp_path / "exam.toml").write_text(CONFIG)
    join(tmp_path)
    return tmp_path


def join(folder, **options):
    with SessionManager.open(folder / "exam.toml", background=False, **options) as exam:
        return exam.config, exam.item("q29")


@pytest.mark.parametrize(
    ("name", "text", "first"), [("exam.toml", CONFIG, 0), ("items.csv", BANK, BANK.index("q29,") + 3)]
)
def test_no_cut_is_published(files, name, text, first):
    config, item = join(files)
    for length in range(first, len(text) - 1):
        (files / name).write_text(text[:length])
        with pytest.raises(TempocatError):
            join(files)
    (files / name).write_text(text)
    assert join(files) == (config, item)


@pytest.mark.parametrize(
    ("before", "after"), [("= 12", "= 15"), ("= 500", "= 450"), ('"manual"', '"auto"'), ("[0.25]", "[0.2]")]
)
def test_an_edit_is_published(files, before, after):
    config, _ = join(files)
    (files / "exam.toml").write_text(CONFIG.replace(before, after))
    assert join(files)[0] != config


@pytest.mark.parametrize(("edition", "options"), [("", {"force": True}), ('edition = "2"\n', {})])
def test_a_setting_can_be_dropped_on_purpose(files, edition, options):
    (files / "exam.toml").write_text(CONFIG.removesuffix("intercept = 500\n"))
    with pytest.raises(ConfigError, match=r"lost score\.intercept.*--force"):
        join(files)
    (files / "exam.toml").write_text(edition + CONFIG.removesuffix("intercept = 500\n"))
    assert join(files, **options)[0].score.intercept == 0


def in_use(folder, rows, **options):
    """How many items are in use once a worker has started on these rows of the bank."""
    header, *lines = BANK.splitlines(keepends=True)
    (folder / "items.csv").write_text("".join([header, *lines[rows]]))
    with SessionManager.open(folder / "exam.toml", background=False, **options) as exam:
        return sum(item.status == "production" for item in exam.items())


def test_finishing_a_copy_that_stopped_at_a_line_end_brings_its_items_back(files, caplog):
    assert in_use(files, slice(27)) == 27
    assert "retires 3 of the 30 items in use: 'q27', 'q28', 'q29'" in caplog.text
    assert [in_use(files, slice(rows)) for rows in (29, 30, 27, 30)] == [29, 30, 30, 30]


@pytest.mark.parametrize(("rows", "force"), [(slice(28), True), (slice(2, None), False)])
def test_a_worker_with_the_old_file_does_not_undo_a_removal_that_was_meant(files, rows, force):
    assert in_use(files, rows, force=force) == in_use(files, slice(None)) == 28


@pytest.mark.parametrize("command", [["bank", "publish"], ["serve", "--port", 0]])
def test_the_commands_refuse_a_cut_too(files, cli, command):
    (files / "exam.toml").write_text(CONFIG[:-2])
    assert "half copied" in " ".join(cli(*command, files / "exam.toml").stderr.split())


def test_a_lost_column_is_not_taken_for_a_cut(files):
    (files / "items.csv").write_text("".join(line.rpartition(",")[0] + "\n" for line in BANK.splitlines()))
    with pytest.raises(ConfigError, match=r"lost its whole key column\. Nothing"):
        join(files)


def test_a_removal_of_the_last_rows_can_be_confirmed_afterwards(files, caplog):
    assert [in_use(files, slice(28)), in_use(files, slice(None))] == [28, 30]
    assert "brings back 'q28', 'q29'" in caplog.text
    assert [in_use(files, slice(29)), in_use(files, slice(29), force=True), in_use(files, slice(None))] == [29, 29, 29]


def test_no_cut_of_a_triangle_of_correlations_is_published(tmp_path):
    triangle = "scale,x,y,z\nx,1,,\ny,0.65,1,\nz,0.55,0.75,1"
    rows = "".join(f"q{number},1.5,0,{'xyz'[number % 3]}\n" for number in range(30))
    (tmp_path / "items.csv").write_text("item,discrimination,difficulty,scale\n" + rows)
    (tmp_path / "exam.toml").write_text('bank = "items.csv"\nscales.correlations = "r.csv"\n')
    (tmp_path / "r.csv").write_text(triangle)
    join(tmp_path)
    for length in range(len(triangle)):
        (tmp_path / "r.csv").write_text(triangle[:length])
        with pytest.raises(TempocatError):
            join(tmp_path)
