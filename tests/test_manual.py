"""The manual's links lead somewhere, and faceflow understands its settings and command lines."""

import re
import shlex
import tomllib
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

import faceflow
from tests.commands import is_understood

ROOT = Path(__file__).parents[1]
DOCS = sorted(ROOT.glob("docs/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS]
CODE = ("faceflow", "flows", "examples", "benchmarks", "deploy", "docker", "gpu")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    return [target for token in inline if (target := token.attrGet("href") or token.attrGet("src"))]


def anchors(page):
    """As GitHub makes them of the headings."""
    titles = (tokens(page)[at + 1].children for at, token in enumerate(tokens(page)) if token.type == "heading_open")
    return {
        re.sub(r"[^\w -]", "", "".join(part.content for part in title).lower()).replace(" ", "-") for title in titles
    }


def leads_somewhere(link, page):
    url = urlsplit(link)
    target = page.parent / unquote(url.path) if url.path else page
    return bool(url.scheme) or (target.exists() and (not url.fragment or url.fragment in anchors(target)))


def code_blocks(page, *languages):
    return [token.content for token in tokens(page) if token.type == "fence" and token.info in languages]


@each_page
def test_its_links_lead_somewhere(page):
    assert [link for link in links(page) if not leads_somewhere(link, page)] == []


def test_the_readme_lists_every_page_and_every_picture_is_shown():
    assert {f"docs/{page.name}" for page in DOCS} <= set(links(PAGES[0]))
    linked = {(page.parent / link).resolve() for page in PAGES for link in links(page)}
    assert {path for path in ROOT.glob("docs/**/*.*") if path.suffix != ".md"} <= linked


def test_the_pages_that_code_and_examples_name_exist():
    files = [*ROOT.glob("*.toml"), *ROOT.glob("*.yaml"), *(path for top in CODE for path in ROOT.glob(f"{top}/**/*"))]
    named = {
        (str(file.relative_to(ROOT)), link.decode())
        for file in files
        if file.is_file() and "__pycache__" not in file.parts
        for link in re.findall(rb"\bdocs/[\w-]+\.md(?:#[\w-]+)?", file.read_bytes())
    }
    assert named
    assert sorted(one for one in named if not leads_somewhere(one[1], PAGES[0])) == []


@each_page
def test_its_settings_are_known(page):
    for block in code_blocks(page, "toml"):
        table = tomllib.loads(block)
        if "project" in table:  # a plug-in's pyproject.toml
            continue
        if "harden" in table:
            table = {"recognizers": [{"name": "pca", **table}]}
        study = next((name for name in ("robustness", "components", "sensitivity") if name in table), "perturbation")
        assert faceflow.load_experiment({"manifest": "faces.csv", "study": study} | table).manifest


@each_page
def test_its_command_lines_are_understood(page):
    for block in code_blocks(page, "sh", "console", ""):
        for line in re.findall(r"(?m)(?:^|&& |--no-sync )\s*faceflow (.*?)(?: [|>&].*)?$", block.replace("\\\n", " ")):
            assert is_understood(shlex.split(line, comments=True)), line
