"""Every example in the manual runs, every link in it leads somewhere, and it leaves nothing out."""

import re
import shlex
import sys
import tomllib
from pathlib import Path
from types import ModuleType

import pytest
from pydantic import BaseModel

import tempocat
from tempocat.cli import app
from tempocat.engine.config.schema import Config
from tempocat.engine.content.rules import Content
from tempocat.simulations.pilot.measures import MEASURES
from tempocat.simulations.pilot.settings import StudyFile

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python\n" in page.read_text("utf-8")], ids=lambda p: p.name
)
def test_examples_run(page, cli, tmp_path, monkeypatch):
    """A block with a `title` is a file, and the page's plain Python blocks are one program. So is `sh run`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "example", program := ModuleType("example"))
    blocks = BLOCK.findall(page.read_text("utf-8"))
    for _, options, text in blocks:
        if title := re.search(r'title="(.+?)"', options):
            Path(title[1]).write_text(text, "utf-8")
    for language, options, text in blocks:
        if language == "python" and not options:
            exec(compile(text, page.name, "exec"), vars(program))
        for line in text.splitlines() if (language, options) == ("sh", " run") else ():
            done = cli(*shlex.split(line, comments=True)[1:])
            assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text("utf-8"))):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def text_of(name):
    return (ROOT / name).read_text("utf-8")


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in text_of("README.md")] == []


def test_the_config_reference_has_every_key_with_its_default():
    documented = {}
    for part in text_of("docs/config.md").split("\n## `[")[1:]:
        rows = re.findall(r"^\| `(\w+)` \| ?`?(.*?)`? ?\|", part, re.MULTILINE)
        values = {key: tomllib.loads(f"x = {default}")["x"] if default else None for key, default in rows}
        documented[part.partition("]")[0]] = values
    sections = {name: value for name, value in Config(name="any") if isinstance(value, BaseModel)}
    assert all(f"| `{key}` |" in text_of("docs/config.md") for key in Config.model_fields.keys() - sections.keys())
    del sections["content"]
    assert documented == {
        name: {key: None if value == () else value for key, value in section} for name, section in sections.items()
    }


@pytest.mark.parametrize(("model", "page"), [(Content, "docs/content.md"), (StudyFile, "docs/pilots.md")])
def test_content_rules_and_studies_have_every_key_documented(model, page):
    schema = model.model_json_schema()
    keys = {key for part in (schema, *schema["$defs"].values()) for key in part.get("properties", ())}
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", text_of(page), re.DOTALL))
    assert (keys | MEASURES.keys() if model is StudyFile else keys) <= set(re.findall(r"\w+", code))


def test_every_command_and_public_name_is_in_the_manual():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    commands = [command.name or command.callback.__name__ for command in app.registered_commands]
    assert [name for name in commands if not re.search(f"(tempocat |`){name}[ `]", manual)] == []
    assert [name for name in tempocat.__all__ if not re.search(rf"\b{name}\b", manual)] == []
