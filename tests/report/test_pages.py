"""The pages in a real browser."""

import numpy as np
import pytest

from faceflow.report import build
from faceflow.report.figures import Axis, Figure, Panel, Series
from faceflow.report.notebook import results_html
from faceflow.report.parts import Page, Section
from faceflow.report.tables import Column, Link, Table
from faceflow.results.pictures import failure_section, picture
from tests.browser import MEDIA, check_layout
from tests.report.summaries import HOSTILE, summary_of, write_report
from tests.studies.made_up_results import random_results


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
    links = page.locator("a:not([download])").evaluate_all("links => links.map(link => link.getAttribute('href'))")
    assert [link for link in links if not link.startswith("#")] == ["../../index.html", "../earlier/report.html"]
    assert all(page.locator(link).count() == 1 for link in links if link.startswith("#"))
    assert page.inner_text("nav .store").split("\n")[:2] == ["In the store:", "All runs"]


def test_the_finding_comes_first_and_every_panel_is_drawn(page, full_report):
    visit(page, full_report / "report.html")
    tops = [page.locator(part).first.bounding_box()["y"] for part in (".finding", "#table-rank1", "#figure-cmc", "dl")]
    assert tops == sorted(tops)
    assert min(page.locator(".panels use").evaluate_all("uses => uses.map(use => use.getBBox().width)")) >= 252
    ids = page.locator("[id]").evaluate_all("nodes => nodes.map(node => node.id)")
    assert len(ids) == len(set(ids))


@pytest.mark.parametrize("medium", MEDIA)
def test_the_report_fits_every_medium(page, hostile_report, medium):
    check_layout(page, hostile_report / "report.html", medium)
    assert page.locator(".panels svg").first.bounding_box()["width"] > (200 if medium == "print" else 300)


def test_the_finding_and_its_chart_fit_the_first_screen(page, full_report):
    visit(page, full_report / "report.html")
    words, chart = (page.locator(f".finding {part}").bounding_box() for part in (".words", ".panels"))
    assert words["x"] + words["width"] < chart["x"]
    assert max(box["y"] + box["height"] for box in (words, chart)) < 800


def test_the_notebooks_fragment_fits_a_cell_and_leaves_the_rest_alone(page, full_summary, tmp_path):
    own = "<nav>Menu</nav><table><tr><td>Own</td></tr></table>"
    (tmp_path / "cell.html").write_text(
        f"<!doctype html><meta charset=utf-8>{own}{results_html(full_summary)}", "utf-8"
    )
    for medium in MEDIA:
        check_layout(page, tmp_path / "cell.html", medium)
        assert page.get_by_text("Own", exact=True).evaluate("cell => getComputedStyle(cell).padding") == "1px"
        assert page.locator(".faceflow-table table").bounding_box()["width"] > 300


def test_a_phone_has_contents(page, hostile_report):
    visit(page, hostile_report / "report.html", 375)
    page.get_by_text("Contents").click()
    page.get_by_role("link", name="To repeat this run").click()
    assert 0 <= page.get_by_role("heading", name="To repeat this run").bounding_box()["y"] < 900


def test_a_lone_copy_keeps_its_downloads(page, tmp_path):
    line = Panel(Axis(HOSTILE[0]), Axis("it's #1?"), [Series([0, 1], [0, 1], HOSTILE[1])])
    names = Table("names", "Names", [Column("Name")], [[name] for name in (*HOSTILE, "a\tb\r\n%41 &amp; '\u9854 ")])
    huge = Table("huge", "Over the 2 MB of an address", [Column("Text")], [["\u9854" * 250_000]], folded=True)
    files = build.files(Page("Alone", [], [Section("All", [names, huge])], chart=Figure("line", "Line", [line])))
    (tmp_path / "copy.html").write_bytes(files.pop("report.html"))
    visit(page, tmp_path / "copy.html")
    saved = {}
    for link in page.locator("a[download]").all():
        with page.expect_download() as download:
            link.dispatch_event("click")
        saved[download.value.suggested_filename] = download.value.path().read_bytes()
    assert saved == {path.partition("/")[2]: content for path, content in files.items()}
    assert "store" not in page.inner_text("body")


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
    check_layout(page, tmp_path / "cases.html", "phone")


def test_a_link_in_a_table_is_plain_text_in_its_files(page, tmp_path):
    table = Table("runs", "Runs", [Column("Run")], [[Link("a <b>", "../a/report.html")]])
    files = build.files(Page("Trend", [], [Section("Trend", [table])]))
    (tmp_path / "report.html").write_bytes(files["report.html"])
    check_layout(page, tmp_path / "report.html", "phone")
    assert page.get_by_role("link", name="a <b>").get_attribute("href") == "../a/report.html"
    assert "Its links lead into the store." in page.inner_text("#table-runs")
    assert files["tables/runs.csv"].decode("utf-8-sig").splitlines() == ["Run", "a <b>"]
    assert rb"a \textless{}b" in files["tables/runs.tex"]
    assert b"report.html" not in files["tables/runs.tex"]
