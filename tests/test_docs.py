"""The manual stays true: its Python runs, its commands parse, and its links lead somewhere."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import click
import pytest
from PIL import Image
from skimage import data

import cosegd
from cosegd import cli

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("deploy/**/*.md")])


def blocks(page, languages):
    """Each fenced block, and the number of lines before it."""
    text = page.read_text("utf-8")
    found = re.finditer(rf"^```(?:{languages})\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return [(text.count("\n", 0, match.start(1)), match[1]) for match in found]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(scope="module")
def finished(tmp_path_factory, client):
    """`photos/` with the classes cat and cup, and aside, the store of a real run on it."""
    root = tmp_path_factory.mktemp("docs")
    for label, photo in (("cat", data.chelsea()), ("cup", data.coffee())):
        (folder := root / "work/photos" / label).mkdir(parents=True)
        for number, view in enumerate((photo, photo[:, ::-1], photo[20:, 30:])):
            Image.fromarray(view).save(folder / f"{number}.jpg")
    cosegd.run(root / "work/photos", root / "store", client=client, progress=False)
    return root


@each([page for page in PAGES if blocks(page, "python")])
def test_the_examples_run(page, finished, monkeypatch):
    work = finished / "work"
    for left in set(work.iterdir()) - {work / "photos"}:
        shutil.rmtree(left) if left.is_dir() else left.unlink()
    shutil.copytree(finished / "store", work / "masks.cosegd")
    monkeypatch.chdir(work)
    names = {"__name__": "__main__"}
    for line, code in blocks(page, "python"):
        exec(compile("\n" * line + code, page, "exec"), names)


@each([page for page in PAGES if blocks(page, "sh|bash|console")])
def test_the_commands_have_the_options_that_are_shown(page):
    context = click.Context(cli.cosegd)
    for _, code in blocks(page, "sh|bash|console"):
        for line in re.findall(r"^(?:\$ )?cosegd ([a-z][^|>&\n]*)", code.replace("\\\n", ""), re.M):
            name, *words = shlex.split(line, comments=True)
            command = cli.cosegd.get_command(context, name)
            assert command, line
            known = {o for p in command.get_params(context) for o in (*p.opts, *p.secondary_opts)}
            assert {word.partition("=")[0] for word in words if word[:2] == "--"} <= known, line


@each(PAGES)
def test_the_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor and target.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], anchor


def test_the_reference_is_that_of_the_docstrings():
    made = runpy.run_path(ROOT / "docs/make_reference.py")
    assert made["PAGE"].read_text("utf-8") == made["reference"](), "run docs/make_reference.py"
