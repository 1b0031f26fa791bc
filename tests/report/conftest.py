import pytest

from tests.browser import chromium_page
from tests.report.summaries import HOSTILE, with_everything, write_report


@pytest.fixture(scope="package")
def full_summary():
    return with_everything()


@pytest.fixture(scope="package")
def full_report(full_summary, tmp_path_factory):
    """40 result rows and every optional part."""
    return write_report(
        tmp_path_factory.mktemp("full"),
        full_summary,
        [full_summary | {"run": "earlier", "inputs": {"manifest": "another"}}],
    )


@pytest.fixture(scope="package")
def hostile_report(tmp_path_factory):
    summary = with_everything(HOSTILE[:1], ("marked", HOSTILE[1]), (HOSTILE[2], HOSTILE[3:]))
    summary["settings"]["manifest"] = HOSTILE[0]
    return write_report(tmp_path_factory.mktemp("hostile"), summary)


@pytest.fixture(scope="module")
def page():
    with chromium_page() as page:
        yield page
