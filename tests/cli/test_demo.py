import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from faceflow.report.build import page_of
from faceflow.report.wording import typed
from faceflow.studies.results import history, open_results
from tests.commands import command

# In CI, a plain install with the lowest release of each dependency. All other tests use the locked ones.
PYTHON = os.environ.get("FACEFLOW_TEST_LOWEST", sys.executable)


def demo(folder, *options):
    line = [PYTHON, "-c", "from faceflow.cli import main; main()", "demo", "--workers", "2", *options]
    environment = os.environ | {"PREFECT_HOME": str(folder / "prefect"), "PYTHONDONTWRITEBYTECODE": ""}
    return subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    finished = demo(folder)
    assert finished.returncode == 0, finished.stderr
    return folder, finished.stdout


def said(printed):
    """Without the line breaks that fit it to the terminal."""
    return " ".join(printed.split())


def test_every_step_runs_as_a_flow_and_is_told_by_its_title_and_finding(first):
    folder, printed = first
    runs = history(folder / "faceflow-demo")
    assert [run["study"] for run in runs] == ["robustness", "components", "sensitivity", "perturbation"]
    for step, run in enumerate(runs, 1):
        page = page_of((results := open_results(folder / "faceflow-demo/runs" / run["run"])).summary)
        assert f"{step}. {page.title}\n" in printed
        assert any(said(typed(paragraph)) in said(printed) for paragraph in page.finding)
        assert "Synthetic data" in Path(results.url, "report.html").read_text("utf-8")
    with closing(sqlite3.connect(folder / "prefect/prefect.db")) as database:
        assert database.execute("select state_type from flow_run").fetchall() == [("COMPLETED",)] * 4


def test_it_ends_at_the_index_of_its_runs(first):
    store = first[0] / "faceflow-demo"
    *_, view, index = first[1].splitlines()
    assert view.endswith(f"faceflow view {store}")
    assert index.endswith(str(store / "index.html"))
    page = (store / "index.html").read_text("utf-8")
    assert all(f"runs/{run['run']}/report.html" in page for run in history(store))


def test_hardening_wins_back_poor_captures_and_its_system_knows_a_new_picture(first):
    store = first[0] / "faceflow-demo"
    table = open_results(store / "runs" / history(store)[0]["run"]).table
    rank1 = table.groupby([table.condition == "clean", "recognizer"]).rank1.mean()
    assert re.search("The weakest spot is .* Hardening .* raises rank 1", said(first[1]))
    assert rank1[False, "lda"] + 0.1 < min(rank1[True, "lda"], rank1[False, "lda-hardened"])
    assert re.search(r"new.jpg shows (\S+), and no run .* answers \1 and accepts", said(first[1]))
    pictures = {path.read_bytes() for path in store.glob("synthetic-faces/images/*")}
    assert len(pictures | {(store / "synthetic-faces/new.jpg").read_bytes()}) == 90 * 3 + 1


def test_a_human_study_can_be_set_up_on_its_components_run(first, tmp_path, monkeypatch):
    store = shutil.copytree(first[0] / "faceflow-demo", tmp_path / "store")
    monkeypatch.setattr("faceflow.web.serve", lambda *_: None)
    links = command("human", "serve", store, "--port", 0)
    assert len(re.findall(r"^  P\d+ +http://127", links, re.MULTILINE)) == 20


def test_the_latest_run_is_the_main_job_in_which_perturbation_rescues_probes(first):
    results = open_results(first[0] / "faceflow-demo")
    assert results.summary["study"] == "perturbation"
    assert not results.table.failed.any()
    rank1 = results.table.set_index(["eyes", "committee"]).rank1
    assert rank1["detected", "single"] > 0.5
    assert rank1["displaced", "single"] + 0.1 < min(rank1["marked", "single"], rank1["displaced", "nearest"])
    assert "perturbing the displaced eyes raises rank 1" in said(first[1])
    assert "moved by 6% of the eye distance on purpose" in said(first[1])


def test_a_second_demo_computes_nothing_and_keeps_edited_experiments(first):
    folder = first[0]
    experiment = folder / "faceflow-demo/synthetic-faces/sensitivity.toml"
    experiment.write_text(edited := experiment.read_text() + "# mine\n")
    assert demo(folder, "--no-prefect").returncode == 0
    runs = history(folder / "faceflow-demo")
    assert [[stage["name"] for stage in run["stages"] if stage["computed"]] for run in runs[4:]] == [[]] * 4
    assert experiment.read_text() == edited


def test_a_store_with_real_results_is_left_alone(first, tmp_path):
    summary = open_results(first[0] / "faceflow-demo").summary | {"synthetic": False}
    (tmp_path / "runs" / summary["run"]).mkdir(parents=True)
    for name in ("latest.json", f"runs/{summary['run']}/summary.json"):
        (tmp_path / name).write_text(json.dumps(summary))
    refused = demo(tmp_path, "--out", ".")
    assert (refused.returncode, "holds results on real faces" in refused.stderr) == (2, True)
    assert {path.name for path in tmp_path.iterdir()} == {"latest.json", "runs"}


def test_an_output_that_is_a_file_is_refused(tmp_path):
    (tmp_path / "taken").write_text("notes")
    refused = demo(tmp_path, "--out", "taken")
    assert (refused.returncode, "Traceback" in refused.stderr) == (2, False)
    assert (tmp_path / "taken").read_text() == "notes"
