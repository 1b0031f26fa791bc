"""The pages in a real browser."""

import numpy as np
import pytest

from faceflow.report import build
from faceflow.report.parts import Page, Section
from faceflow.report.tables import Bracketed, Column, Link, Table
from faceflow.results.pictures import failure_section, picture
from tests.browser import check_layout
from tests.report.summaries import HOSTILE, summary_of, write_report
from tests.studies.made_up_results import random_results

OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


def visit(page, path, width=1280, media="screen"):
    """The addresses that the page asked for, besides its own."""
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(media=media)
    page.goto(path.as_uri())
    assert not page.errors
    return [url for url in asked if url != path.as_uri() and not url.startswith("data:")]


def test_the_report_is_self_contained_and_names_nobody(page, full_report):
    assert visit(page, full_report / "report.html") == []
    assert page.locator("img, script, link[rel=stylesheet]").count() == 0
    for path in full_report.rglob("*.*"):
        assert not any(name in path.read_bytes() for name in (b"person00", b"probe1.jpg", b"entry1.jpg"))
    for link in page.locator("a").evaluate_all("links => links.map(link => link.getAttribute('href'))"):
        assert page.locator(link).count() == 1 if link.startswith("#") else (full_report / link).is_file()


def test_the_finding_comes_first_and_every_panel_is_drawn(page, full_report):
    visit(page, full_report / "report.html")
    tops = [page.locator(part).first.bounding_box()["y"] for part in (".finding", "#table-rank1", ".plot", "dl")]
    assert tops == sorted(tops)
    assert min(page.locator(".panels use").evaluate_all("uses => uses.map(use => use.getBBox().width)")) >= 252
    ids = page.locator("[id]").evaluate_all("nodes => nodes.map(node => node.id)")
    assert len(ids) == len(set(ids))


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_fits_the_screen(page, full_report, width):
    visit(page, full_report / "report.html", width)
    assert page.evaluate(OVERFLOW) == 0
    assert page.locator(".panels svg").first.bounding_box()["width"] > 320


def test_tables_fit_on_paper_and_folded_ones_are_printed(page, full_report):
    visit(page, full_report / "report.html", 680, "print")
    assert page.evaluate(OVERFLOW) == 0
    assert page.locator("#table-rank-changes table").evaluate("table => table.checkVisibility()")


def test_the_widest_table_of_groups_fits_on_paper(page, tmp_path):
    names = ["Recognizer", "Eyes", "Committee", "Column", "Group"]
    columns = [*map(Column, names), *(Column(name, "count") for name in ("Probes", "Mated", "Subjects", "Failed"))]
    columns += [Column(name, "rate") for name in ("Rank 1", "FNMR", "FMR", "FMR within")]
    line = ["adaface_ir101_webface12m", "detected", "weighted", "ethnicity", "Afro-Caribbean", *[123_456] * 4]
    line += [Bracketed(0.0000123, (0.0000012, 0.00012), note="only 12")] * 4
    wide = Page("Groups", [], [Section("Groups", [Table("by-group", "Rates", columns, [line])])])
    (tmp_path / "report.html").write_bytes(build.files(wide)["report.html"])
    visit(page, tmp_path / "report.html", 672, "print")  # A4, less its margins
    assert page.evaluate(OVERFLOW) == 0


def test_names_stay_text_in_the_report(page, hostile_report):
    assert visit(page, hostile_report / "report.html") == []
    assert page.locator("img, script").count() == 0
    assert set(HOSTILE) <= set(page.locator("td").all_text_contents())
    assert HOSTILE[0] in page.locator(".finding").inner_text()


def test_pictures_stand_under_a_warning_and_their_names_stay_text(page, tmp_path):
    pictures = [picture(np.zeros((30, 20), np.uint8), name, name * 9) for name in HOSTILE]
    section = {"title": HOSTILE[0], "caption": HOSTILE[2], "rows": [{"label": HOSTILE[2], "pictures": pictures}]}
    failures = failure_section(["Image", "Reason"], [[HOSTILE[2], "no face found"]], 1)
    write_report(tmp_path, summary_of(random_results(5), synthetic=True), pictures=[section, failures])
    assert visit(page, tmp_path / "cases.html", 360) == []
    assert "Do not publish" in page.locator(".notice").first.inner_text()  # a set may be only partly synthetic
    assert page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)") == [100] * 6
    assert page.locator("td").all_text_contents() == [HOSTILE[2], "no face found"]
    assert page.evaluate(OVERFLOW) == 0


def test_a_link_in_a_table_is_plain_text_in_its_files(page, tmp_path):
    table = Table("runs", "Runs", [Column("Run")], [[Link("a <b>", "../a/report.html")]])
    files = build.files(Page("Trend", [], [Section("Trend", [table])]))
    (tmp_path / "report.html").write_bytes(files["report.html"])
    check_layout(page, tmp_path / "report.html", "phone")
    assert page.get_by_role("link", name="a <b>").get_attribute("href") == "../a/report.html"
    assert files["tables/runs.csv"].decode("utf-8-sig").splitlines() == ["Run", "a <b>"]
    assert rb"a \textless{}b" in files["tables/runs.tex"]
    assert b"report.html" not in files["tables/runs.tex"]
