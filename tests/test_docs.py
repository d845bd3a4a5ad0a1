"""The docs and the help must speak of the commands as they are."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from measurand.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/**/*.md"))]


def commands(group=None, name=""):
    for word, command in (group or get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{word} ")
        else:
            yield name + word, command


COMMANDS = dict(commands())


def check(line):
    words = shlex.split(line, comments=True)[1:]
    name = " ".join(words[:2]) if " ".join(words[:2]) in COMMANDS else words[0]
    known = {flag for p in COMMANDS[name].params for flag in (*p.opts, *p.secondary_opts)}
    assert name == "lm-eval" or {word for word in words if re.match("--?[a-z]", word)} <= known, (
        line
    )


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_has_an_example_of_its_own(name):
    (example,) = re.findall(r"Example: (.*)", COMMANDS[name].help)
    assert example.startswith(f"measurand {name}")
    check(example)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_and_links_exist(page):
    text = page.read_text().replace("\\\n", " ")
    for line in re.findall(
        r"^ *(measurand [a-z].*)", "".join(text.split("```")[1::2]), re.MULTILINE
    ):
        check(line)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_reference_is_that_of_the_code():
    pages = runpy.run_path(str(ROOT / "docs/reference/generate.py"))["pages"]()
    stale = [page.name for page, text in pages.items() if page.read_text(encoding="utf-8") != text]
    assert not stale, "Run 'make docs'."
