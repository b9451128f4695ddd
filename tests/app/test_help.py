import re
import tomllib
from pathlib import Path

from typer.main import get_command
from typer.testing import CliRunner

import tempocat
from tempocat.cli import app


def help_of(*words):
    return CliRunner().invoke(app, [*words, "--help"]).output


def test_the_version_is_the_projects():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert tempocat.__version__ == project["version"]
    assert CliRunner().invoke(app, ["--version"]).output == f"tempocat {project['version']}\n"


def test_no_flag_is_shown_as_taking_a_value():
    commands = get_command(app).commands
    nested = [(name, inner) for name, command in commands.items() for inner in getattr(command, "commands", ())]
    for words in [(), *zip(commands), *nested]:
        assert "--help" in (shown := help_of(*words)) and "<bool>" not in shown, words


def test_every_command_stands_under_a_job():
    panels = re.findall(r"╭─ (.+?) ─", help_of())
    assert "Run a test" in panels and "Commands" not in panels
