"""flows/nightly.py compares every study with its run of the night before, and shows its finding."""

import re

import pytest
from prefect import get_client

import faceflow
from faceflow.orchestration.markdown import escaped
from faceflow.orchestration.server import prefect_api
from faceflow.report.build import page_of
from flows.nightly import nightly
from tests.studies.every_study import MAIN_RATE, STUDIES, experiment, inputs, saved

pytestmark = pytest.mark.blank_plots


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """One store for all studies, so that each must tell its own runs from the others'. Prefect serves meanwhile."""
    folder = tmp_path_factory.mktemp("nightly")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_HOME", str(folder / "prefect"))
        with prefect_api():
            yield folder / "store"


@pytest.mark.parametrize("study", STUDIES)
def test_the_second_night_is_compared_with_the_first(study, out, client, tmp_path, tmp_path_factory):
    def night(fault):
        cluster = None if study == "scores" else {"scheduler": client.scheduler.address}
        keys = experiment(study, inputs(tmp_path_factory.getbasetemp()), fault, cluster=cluster)
        return nightly(str(saved(keys, tmp_path)), str(out))

    assert night(None) == []
    changes = [change for change in night("guesses") if change["rate"] == MAIN_RATE[study]]
    assert changes
    assert all(change["now"] < change["baseline"] for change in changes)

    with get_client(sync_client=True) as api:
        artifacts = {item.key: item.data for item in api.read_latest_artifacts()}
    shown = artifacts["faceflow-report"]
    assert f'"{MAIN_RATE[study]}"' in artifacts["faceflow-results"]
    results = faceflow.open_results(out)
    page = page_of(results.summary)
    assert all(escaped(text) in shown for text in (page.title, *page.notices, *page.finding))
    assert f"\n{results.url}/report.html\n" in shown
    assert not re.search(r"synthetic-\d|\.jpg", shown)


def test_a_night_with_other_probes_than_the_last_does_not_fail(out, tmp_path, tmp_path_factory):
    scores = (inputs(tmp_path_factory.getbasetemp()) / "scores.csv").read_text()
    for prefix in "ab":
        (tmp_path / "scores.csv").write_text(re.sub(r"\np(?=\d)", f"\n{prefix}", scores))
        assert nightly(str(saved(experiment("scores", tmp_path), tmp_path)), str(tmp_path / "store")) == []
