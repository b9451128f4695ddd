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
