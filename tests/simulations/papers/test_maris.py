from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from tempocat import configs
from tempocat.engine.config.toml import read_toml
from tempocat.simulations.papers.maris import Settings, draw_figures

SHIPPED = Path(configs.__file__).with_name("maris.toml")


def test_the_curves_are_the_papers_equations_as_printed():
    figures = [plot.axes[0].lines for plot in draw_figures(Settings(**read_toml(SHIPPED)))]

    def curve(figure, line):
        x, y = figures[figure - 1][line].get_xydata().T
        return x[abs(x) > 0.1], y[abs(x) > 0.1]

    def accuracy_information(d, theta):  # eq. 37
        return d**2 * np.exp(d * theta) / (1 + np.exp(d * theta)) ** 2

    def time_information(d, theta):  # eq. 38
        e = np.exp(d * theta)
        return (e**2 - (2 + d**2 * theta**2) * e + 1) / (theta**2 * (e - 1) ** 2)

    assert [line.get_xydata().tolist() for line in figures[0][:2]] == [[[0, 5], [5, 0]], [[0, -5], [5, 0]]]
    theta, seconds = curve(2, 0)
    assert seconds == pytest.approx(np.expm1(5 * theta) / (np.exp(5 * theta) + 1) / theta)  # eq. 15
    seconds, accuracy = curve(3, 9)
    assert accuracy == pytest.approx(expit(10 * (2 * accuracy - 1) / seconds))  # eq. 12 and 19
    seconds, accuracy = curve(4, 0)
    assert accuracy == pytest.approx(2 * seconds / 2 + 1 / 2)  # eq. 17
    seconds, accuracy = curve(5, -1)
    assert accuracy == pytest.approx(expit(2 * (5 - seconds) * -2))  # eq. 20
    theta, total = curve(6, 0)
    assert total == pytest.approx(accuracy_information(3, theta) + time_information(3, theta))
    assert curve(6, 1)[1] == pytest.approx(accuracy_information(3, theta))
    assert curve(8, 0)[1] == pytest.approx(accuracy_information(3, theta))
    assert curve(8, 1)[1] == pytest.approx(time_information(3, theta))
    limit, total = curve(7, 0)
    assert total == pytest.approx(accuracy_information(limit, 1) + time_information(limit, 1))
    assert curve(7, 1)[1] == pytest.approx(accuracy_information(limit, 1))


def test_one_command_writes_everything(cli, tmp_path):
    assert cli("pilot", SHIPPED, "--out", tmp_path / "new").returncode == 0
    assert (tmp_path / "new/report.html").read_text("utf-8").count("<svg") == 8
    assert len(list(tmp_path.glob("new/figure-?.svg"))) == 8
    table = pl.read_csv(tmp_path / "new/table-1.csv")
    assert table.select("hypothesis", "parameters").row(0) == ("H0", 101)


def test_a_bad_config_names_the_key_and_writes_nothing(cli, tmp_path):
    (tmp_path / "bad.toml").write_text(SHIPPED.read_text("utf-8").replace("time_limit = 5.0", "time_limit = -5"))
    result = cli("pilot", tmp_path / "bad.toml", "--out", tmp_path / "new")
    assert result.returncode == 1
    assert "time_limit" in result.stderr
    assert not (tmp_path / "new").exists()


def test_a_users_folder_is_refused_before_the_work(cli, tmp_path, monkeypatch):
    monkeypatch.delattr("tempocat.simulations.papers.maris.run")
    (tmp_path / "items.csv").write_text("item\nmine\n")
    assert "items.csv is not from an earlier run" in cli("pilot", SHIPPED, "--out", tmp_path).stderr
