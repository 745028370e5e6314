"""The Python examples and netlet commands in the README and the manual are real, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
import typer.main

import netlet
from netlet.cli.app import app
from netlet.estimators import Estimator

ROOT = Path(__file__).parent.parent
PAGES = {str(path.relative_to(ROOT)): path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}


COMMANDS = typer.main.get_command(app).commands


def text(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text(page), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), names)


@pytest.mark.parametrize("page", [page for page in PAGES if any("netlet " in block for block in blocks(page, "sh"))])
def test_commands_have_the_options_that_are_shown(page):
    for line in "".join(blocks(page, "sh")).splitlines():
        words = shlex.split(line, comments=True) if line.startswith("netlet ") else None
        if words:
            known = {option for parameter in COMMANDS[words[1]].params for option in parameter.opts}
            assert {word for word in words if word.startswith("--")} <= known, line


def test_the_reference_has_every_command_and_option():
    page = text("docs/commands.md")
    options = {option for command in COMMANDS.values() for parameter in command.params for option in parameter.opts}
    assert {option for option in options if option.startswith("--")} <= set(re.findall(r"--[\w-]+", page))
    assert set(COMMANDS) <= set(re.findall(r"^## (.*)", page, re.MULTILINE))


def test_the_reference_has_every_public_name():
    model = netlet.Classifier(model="linear").fit({"x": [0.1, 0.4, 0.2, 0.9, 0.7, 0.8]}, list("aaabbb"))
    members = {*vars(model), *vars(Estimator), *vars(netlet.Classifier), *vars(netlet.Regressor)}
    public = {name for name in members if not name.startswith(("_", "set_"))} - {"result_"}
    assert {*netlet.__all__, *public} <= set(re.findall(r"`(\w+)", text("docs/api.md")))


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text(page)):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]
