import re
from xml.etree import ElementTree

import polars as pl

from tempocat.reports import Report, Section, draw

HOSTILE = r"<script>alert(1)</script> $\frac$ 数学"


def example():
    with draw(HOSTILE, columns=2) as plot:
        plot.axes[0].bar([HOSTILE, "b"], [1, 2])
        plot.axes[1].loglog([1, 1000], [1, 5])
    table = pl.DataFrame({HOSTILE: [HOSTILE, None], "count": [12345, -2], "share": [0.12345, float("nan")]})
    return Report(HOSTILE, HOSTILE, {HOSTILE: HOSTILE}, [Section(HOSTILE, [HOSTILE, [HOSTILE], table, plot])]), plot


def test_users_text_stays_text_and_nothing_is_requested():
    html = example()[0].html()
    assert "<script" not in html
    assert html.count(r"&lt;script&gt;alert(1)&lt;/script&gt; $\frac$ 数学") == 12
    assert "mathdefault" not in html
    assert not re.search(r'(href|src)="(?!#|data:)', html)


def test_the_same_report_gives_the_same_bytes(tmp_path):
    report, plot = example()
    report.write(tmp_path / "new" / "report.html")
    assert (tmp_path / "new" / "report.html").read_text(encoding="utf-8") == example()[0].html() == report.html()
    plot.save(tmp_path / "plot.svg")
    assert ElementTree.parse(tmp_path / "plot.svg").getroot().tag.endswith("svg")


def test_numbers_are_formatted_and_a_long_table_says_that_it_was_cut():
    table = pl.DataFrame({"n": [12345, -2] * 1500, "x": [0.12345, float("nan"), 2e-7] * 1000})
    html = Report("t", "l", sections=[Section("s", [table])]).html()
    assert re.findall(r'<td class="number">(.*?)<', html)[:6] == ["12,345", "0.123", "−2", "–", "12,345", "2.0e−07"]
    assert "The first 2,000 of 3,000 rows." in html
