"""What Prefect is given to show, read by an independent Markdown parser."""

import shlex

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from faceflow.orchestration import markdown
from faceflow.report.parts import Page

PARSER = MarkdownIt("js-default", {"html": True})
PIECES = [*"\\`*_[]()<>|~&#!-+=.: \n1a", "](/a)", "<b>", "&amp;", "1. ", "---", "```", "![a]", "<a:b>", "[a]: "]
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join).filter(str.strip)


def inline(source):
    return [child for token in PARSER.parse(source) if token.type == "inline" for child in token.children]


@given(texts)
def test_any_text_stays_text_in_a_paragraph_a_heading_a_quote_and_a_cell(text):
    for form in ("{}", "# {}", "> {}", "| {} |\n| - |"):
        (only,) = inline(form.format(markdown.escaped(text)))
        assert (only.type, only.content) == ("text", " ".join(text.split()))


@given(texts)
def test_a_cell_of_a_table_artifact_keeps_its_characters_and_makes_no_link_picture_or_tag(text):
    cell = markdown.inert(text)
    assert cell.replace("\N{WORD JOINER}", "") == text
    assert not any(tag in PARSER.render(cell) for tag in ("<a", "<img", "<b>"))


def test_a_store_can_be_copied_whatever_its_name_but_without_its_login():
    page, store = Page("Title", ["Headline."], []), "s3://lab/Ann's ``` *runs*"
    source = markdown.of_run(page, f"{store.replace('//', '//key:hunter2@')}/runs/7")
    report, command, index = (token.content.strip() for token in PARSER.parse(source) if token.type == "fence")
    assert (report, index) == (f"{store}/runs/7/report.html", f"{store}/index.html")
    assert shlex.split(command) == ["faceflow", "view", store]
