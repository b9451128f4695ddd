"""Every example in the manual runs, and every link in it leads somewhere."""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python\n" in page.read_text("utf-8")], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    """A block with a `title` is a file, and the page's plain Python blocks are one program."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "example", program := ModuleType("example"))
    blocks = BLOCK.findall(page.read_text("utf-8"))
    for _, options, text in blocks:
        if title := re.search(r'title="(.+?)"', options):
            Path(title[1]).write_text(text, "utf-8")
    for language, options, text in blocks:
        if language == "python" and not options:
            exec(compile(text, page.name, "exec"), vars(program))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text("utf-8"))):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
