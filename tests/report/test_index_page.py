"""The store's index in a browser."""

import pytest

from faceflow.engine.store import Store
from faceflow.report.index import index_html
from faceflow.report.tables import Link
from faceflow.studies.index import Index
from tests.browser import MEDIA, check_layout
from tests.report.summaries import HOSTILE
from tests.service.test_index import add_run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    store = Store(folder := tmp_path_factory.mktemp("store #1"))
    gates = [{"passed": False, "message": text} for text in HOSTILE]
    add_run(store, gates=[{"passed": True, "message": "Fine."}], synthetic=True)
    add_run(store, sample={"subjects": 2, "of_subjects": 9})
    add_run(store, settings={"manifest": "faces.csv", "title": 200 * "W"})
    add_run(store, gates=gates, settings={"manifest": HOSTILE[2], "title": HOSTILE[0]})
    Index(folder).write()
    return folder


@pytest.mark.parametrize("medium", MEDIA)
def test_the_index_shows_all_of_each_run(page, folder, medium):
    check_layout(page, folder / "index.html", medium)
    broken, _, trial, generated = page.locator("article").all_inner_texts()
    assert broken.count(HOSTILE[0]) == 2 and "6 of 6 gates broken" in broken and "lists 3 more" in broken
    assert f"manifest: faces.csv → {HOSTILE[2]}" in broken and Index(folder).entries()[0].headline in broken
    assert "Trial on a sample" in trial and "Generated faces" not in trial
    assert "Generated faces" in generated and "1 gate passed" in generated
    assert page.locator("script, img").count() == 0
    assert page.evaluate("document.compatMode") == "CSS1Compat"


def test_its_links_lead_to_the_run_before_and_to_the_report(page, folder):
    check_layout(page, folder / "index.html", "desktop")
    page.click(".changes a")
    page.click("article:target h3 a")
    assert page.url == (folder / Index(folder).entries()[1].report).as_uri()
    assert page.inner_text("h1") == "A report"


def test_a_server_can_add_links(page, folder):
    page.set_content(
        index_html(Index(folder).entries(), [Link("Compare", "c")], lambda entry: [Link("Probes", entry.run)]).decode()
    )
    links = [link.get_attribute("href") for link in page.locator(".links a").all()]
    assert links == ["c", *(entry.run for entry in Index(folder).entries())]
