"""The check that the tests of every page rely on finds what it should."""

import pytest

from tests.browser import check_layout

WIDE = '<div style="overflow-x: {}; white-space: nowrap">' + "word " * 400 + "</div>"


@pytest.mark.parametrize(
    ("body", "medium", "fault"),
    [
        (WIDE.format("visible"), "phone", "too wide"),
        (WIDE.format("hidden"), "desktop", "cut off"),
        (WIDE.format("auto"), "print", "cut off"),
        ('<details><summary>a</summary><p>one</p><p style="margin-top: -32px">two</p></details>', "phone", "overlaps"),
        ("<script>missing()</script>", "desktop", "not defined"),
    ],
    ids=["wide", "hidden", "scrolled on paper", "overlap", "script"],
)
def test_a_faulty_page_fails(page, tmp_path, body, medium, fault):
    (tmp_path / "page.html").write_text(f"<!doctype html>{body}")
    with pytest.raises(AssertionError, match=fault):
        check_layout(page, tmp_path / "page.html", medium)
    page.errors.clear()
