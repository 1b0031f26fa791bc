"""Tables that are too long or too wide lose nothing: on a screen, in print and in a paper."""

import re

import pytest

from faceflow.report import build
from faceflow.report.parts import Page, Section
from faceflow.report.tables import Bracketed, Column, Table
from tests.browser import MEDIA, check_layout
from tests.paper import check_in_papers, pages_of

RATE = Bracketed(0.0000123, (0.0000012, 0.00012), strong=True, note="only 12 false matches")
NAME = "adaface_ir101_webface12m_" + "W" * 40


def numbered(name, keys, rates, caption="", folded=False):
    """Each row ends in a number that no other cell of the page holds."""
    columns = [*(Column(f"Key {at}") for at in range(len(keys[0]))), *[Column("Rate at FMR 1e-4", "rate")] * rates]
    rows = [[*own, *[RATE] * rates, f"{name}{at}end"] for at, own in enumerate(keys)]
    return Table(name, f"The {name} table", [*columns, Column("Last")], rows, caption, len(keys[0]), folded)


TABLES = [
    numbered("long", [("resnet", f"site{at // 130}", f"group {at}") for at in range(520)], 0, folded=True),
    numbered("groups", [("adaface_ir101_webface12m", "detected", "weighted", "ethnicity", "Afro-Caribbean")] * 3, 7),
    numbered("wide", [("pca", f"eyes {at}") for at in range(3)], 14),
    numbered("both", [("pca", f"eyes {at}") for at in range(20)], 14),
    numbered("names", [(NAME, "a long name " * 12, NAME)] * 3, 3, f"{NAME * 3} " + "A long caption. " * 60),
    numbered("wordy", [("A message that goes on. " * 20,)] * 2, 0, "A caption that is longer than a page. " * 200),
    numbered("small", [("pca",)], 1),
]
LAST_CELLS = {row[-1] for table in TABLES for row in table.rows}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    endless = Table("endless", "Endless", [Column("Row")], [["unprinted"]] * 1001, folded=True)
    for path, content in build.files(Page("Awkward", [], [Section("Tables", [*TABLES, endless])])).items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_bytes(content)
    return folder


@pytest.mark.parametrize("medium", MEDIA)
def test_labels_and_values_are_seen_together_without_scrolling(page, report, medium):
    check_layout(page, report / "report.html", medium)
    scrolled = "boxes => boxes.map(box => box.scrollWidth - box.clientWidth)"
    assert set(page.locator(".faceflow-table").evaluate_all(scrolled)) == {0}
    name_of_last = "table => getComputedStyle(table.querySelector('td:last-child'), '::before').content"
    assert page.locator("#table-wide").evaluate(name_of_last) == '"Last"'  # on no medium is there room for a head


def test_print_has_every_row_with_its_labels_or_says_where_it_is(page, report):
    check_layout(page, report / "report.html", "print")
    pages = pages_of(page.pdf(format="A4"))
    text = "".join(pages)
    assert [cell for cell in LAST_CELLS if cell not in text] == []
    assert all(f"resnetsite{at // 130}group{at}long{at}end" in text for at in range(520))
    assert all("Key0Key1Key2Last" in one for one in pages if "resnet" in one)
    assert "1,001rows,notprinted.Unfoldthetablebeforeprinting,orseetables/endless.csv" in text
    assert (text.count("notprinted"), "unprinted" in text) == (1, False)


def test_they_fit_a_paper_whole(report, hostile_report, tmp_path):
    tables = [*(report / f"tables/{table.name}.tex" for table in TABLES), *hostile_report.glob("tables/*.tex")]
    for paper in check_in_papers(tables, tmp_path):
        pages = pages_of(paper)
        text = "".join(pages)
        assert [cell for cell in LAST_CELLS if cell not in text] == []
        assert all("Key0:pca" in one for one in pages if re.search(r"both\d+end", one))
    assert re.findall(r"SeeTable(\d+)", text) == [str(number + 1) for number in range(len(tables))]
