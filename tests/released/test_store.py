"""A store written by commit 07343ce (see make_store.py) opens whole, and goes on in use."""

import json
import re
import shutil
import tarfile
import tomllib
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import faceflow
from faceflow.report import build
from faceflow.studies.results import history
from tests.commands import command
from tests.service.processes import FACEFLOW, running, until
from tests.viewer.lab import Seen, viewer

RUNS = ["binned", "matrix", "sensitivity", "pairs", "components", "scores"]
RANKED = ["binned", "matrix", "scores"]
MAIN_RATE = dict.fromkeys(RUNS, "rank1") | {"pairs": "accuracy", "components": "accuracy"}
RATES = ["rank1", "rank5", "accuracy", "eer", "fmr", "fnmr", "frr", "failure_rate"]
SCORE_FILE = 'manifest = "scores.csv"\nstudy = "scores"'


class Lab:
    """A copy of the archive: faces, NAME.toml for each run but the score file's, and the store."""

    def __init__(self, folder):
        with tarfile.open(Path(__file__).with_name("store.tar.xz")) as archive:
            archive.extractall(folder, filter="data")
        self.folder, self.store, self.runs = folder, folder / "store", read_json(folder / "runs.json")
        self.human = self.store / "human" / self.runs["components"] / "main"

    def url(self, name):
        return self.store / "runs" / self.runs[name]

    def stored_rows(self, name):
        return read_json(self.url(name) / "summary.json")["components" if name == "components" else "results"]

    def run_again(self, name, client):
        text = SCORE_FILE if name == "scores" else (self.folder / f"{name}.toml").read_text()
        experiment = tomllib.loads(text) | {"folder": str(self.folder)}
        experiment["gates"] = {"baseline": self.runs[name], "rules": [{"rate": MAIN_RATE[name], "max_drop": 0}]}
        return faceflow.evaluate(experiment, self.store, client)


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def stored_runs(lab):
    return {run.name for run in lab.store.glob("runs/*")}


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """For the tests that change nothing."""
    return Lab(tmp_path_factory.mktemp("released"))


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture(scope="module")
def continued(tmp_path_factory, client):
    """With a new run of each experiment in `.new`."""
    lab = Lab(tmp_path_factory.mktemp("continued"))
    lab.new = {name: lab.run_again(name, client) for name in RUNS}
    return lab


def test_it_verifies_and_lists_its_runs(old):
    assert re.search(r"Checked 6 runs and \d\d+ cache blocks: no faults", command("verify", old.store))
    assert [summary["run"] for summary in history(old.store)] == [old.runs[name] for name in RUNS]
    assert faceflow.open_results(old.store).run == old.runs["scores"]


@pytest.mark.parametrize("name", RUNS)
def test_a_run_opens_whole(name, old):
    results, rate = faceflow.open_results(old.url(name)), MAIN_RATE[name]
    assert results.summary.keys() >= read_json(old.url(name) / "summary.json").keys()
    assert results.table[rate].tolist() == [row[rate] for row in old.stored_rows(name)]
    for key, stored in xr.open_zarr(old.url(name) / "results.zarr", chunks=None, decode_timedelta=False).items():
        np.testing.assert_array_equal(results.arrays[key], stored, err_msg=key)
    assert results.run in repr(results)
    assert "<table" in results._repr_html_()


@pytest.mark.parametrize("name", RANKED)
def test_its_probes_are_those_that_were_published(name, old):
    probes, stored = faceflow.open_results(old.url(name)).probes, pd.read_csv(old.url(name) / "probes.csv")
    for column in ("committee", "probe", "rank"):
        assert probes[column].tolist() == stored[column].tolist()


@pytest.mark.parametrize("name", RUNS)
def test_its_report_is_made_again_from_its_summary(name, old):
    files = build.files(build.page_of(read_json(old.url(name) / "summary.json")))
    published = {file.relative_to(old.url(name)).as_posix() for file in old.url(name).glob("[ft]*/*.*")}
    assert published
    assert {file for file in published if Path(file).stem not in ("trend", "runs")} <= files.keys()  # need a history
    assert f"{100 * old.stored_rows(name)[0][MAIN_RATE[name]]:.1f}" in files["report.html"].decode()


@pytest.mark.parametrize("name", [name for name in RUNS if name != "sensitivity"])  # which kept no distances
def test_its_distances_are_exported(name, old, tmp_path):
    pairs = {"pairs": 48, "components": 36 * 35 // 2}.get(name, 24 * 12)
    command("export", old.url(name), "-o", tmp_path / "all.csv")
    assert pd.read_csv(tmp_path / "all.csv")["distance"].count() == pairs * len(old.stored_rows(name))
    for kind, suffix in {"bob": "csv", "bee": "mtx"}.items():
        command("export", old.url(name), "--format", kind, "-o", tmp_path / kind)
        assert len(list(tmp_path.glob(f"{kind}/*.{suffix}"))) == len(old.stored_rows(name))


def test_an_export_is_what_it_was(old, tmp_path):
    command("export", old.url("matrix"), "--format", "bob", "--committee", "single", "-o", tmp_path / "scores.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "scores.csv"), pd.read_csv(old.folder / "scores.csv"))


@pytest.mark.parametrize("name", RUNS)
def test_a_new_run_has_the_same_rates(name, continued):
    rows = continued.new[name].table.to_dict("records")
    exact = "matrix" if name == "binned" else name  # the old bins only bounded the EER; the new ones give it
    for row, stored in zip(rows, continued.stored_rows(exact), strict=True):
        rates = {rate: stored[rate] for rate in RATES if stored.get(rate) is not None}
        assert {rate: row[rate] for rate in rates} == pytest.approx(rates)


def test_a_new_sensitivity_run_has_the_same_rank_at_every_error(continued):
    """The tolerated error may differ, since it is now sought between the grid's cells too."""
    stored = faceflow.open_results(continued.url("sensitivity")).arrays
    for name in ("map_rank", "curve_rank"):
        np.testing.assert_array_equal(continued.new["sensitivity"].arrays[name], stored[name])


@pytest.mark.parametrize("name", RUNS)
def test_a_new_run_compares_with_the_old(name, continued):
    rate = MAIN_RATE[name]
    compared = json.loads(command("compare", continued.url(name), continued.new[name].url, "--json", "--rate", rate))
    for row, stored in zip(compared["rows"], continued.stored_rows(name), strict=True):
        assert (row["rates"][0]["first"], row["rates"][0]["second"]) == pytest.approx((stored[rate], stored[rate]))


def test_a_score_file_follows_the_old_run_of_one(continued):
    assert json.loads(command("compare", continued.new["scores"].url, "--json"))["first"] == continued.runs["scores"]


@pytest.mark.parametrize("name", RUNS)
def test_an_old_run_is_a_baseline(name, continued):
    assert [gate["passed"] for gate in continued.new[name].summary["gates"]] == [True] * len(
        continued.stored_rows(name)
    )


def test_old_and_new_runs_verify_and_are_erased_together(continued, tmp_path):
    store = shutil.copytree(continued.store, tmp_path / "store")
    assert "Checked 12 runs" in command("verify", store)
    command("prune", store, "--subject", "synthetic-0012", "--yes")
    assert not list(store.glob("runs/*/*"))


def test_people_have_the_same_figures(old, tmp_path):
    command("human", "report", old.store, "--out", tmp_path)
    now, then = read_json(tmp_path / "summary.json"), read_json(old.human / "report/summary.json")
    for part in ("counts", "people", "computer", "between_cases", "against_computer"):
        figures, stored = pd.json_normalize(now[part]), pd.json_normalize(then[part])
        pd.testing.assert_frame_equal(figures[stored.columns], stored)
    answers = pd.read_csv(old.human / "report/answers.csv")
    assert len(answers) == 24
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "answers.csv")[answers.columns], answers)


def test_the_links_that_were_handed_out_carry_on(lab):
    links = read_json(lab.folder / "links.json")
    with running([*FACEFLOW, "human", "serve", lab.store, "--port", 0], lab.folder) as server:
        until(lambda: "Serving on" in server.output() or server.poll() is not None)
        address = re.search(r"Serving on (http://127.0.0.1:\d+)", server.output())[1]
        states = [httpx.get(f"{address}/p/{token}/state", trust_env=False, timeout=60) for token in links.values()]
    assert [state.json()["next"] for state in states] == [8, 8, 8, 0]


def test_a_participant_withdraws(lab):
    command("human", "withdraw", lab.store, "P02", "--yes")
    assert set(pd.read_csv(lab.human / "report/answers.csv")["participant"]) == {"P01", "P03"}


def test_pruning_drops_the_oldest_runs_and_their_blocks(lab):
    blocks = len(list(lab.store.glob("cache/match/*")))
    command("prune", lab.store, "--pin", lab.runs["matrix"])
    command("prune", lab.store, "--keep", 1)
    assert stored_runs(lab) == {lab.runs[name] for name in RUNS if name != "binned"}
    assert 0 < len(list(lab.store.glob("cache/match/*"))) < blocks
    assert "no faults" in command("verify", lab.store)


def test_erasing_a_test_subject_leaves_no_run_answer_or_name(lab):
    command("prune", lab.store, "--subject", "synthetic-0012", "--yes")
    assert stored_runs(lab) == set()
    assert not lab.human.exists()
    assert not [file for file in lab.store.rglob("*") if file.is_file() and b"synthetic-0012" in file.read_bytes()]
    assert list(lab.store.glob("cache/train/*/done.json"))  # which they had no part in


def test_erasing_a_training_subject_takes_the_models_and_leaves_the_score_file(lab):
    command("prune", lab.store, "--subject", "synthetic-0001", "--yes")
    assert stored_runs(lab) == {lab.runs["scores"]}
    assert not [*lab.store.glob("cache/train/*"), *lab.store.glob("cache/match/*")]
    assert "no faults" in command("verify", lab.store)


def test_the_viewer_opens_every_run_and_pictures_them_given_the_manifest(old):
    client, pictured = viewer(old.store, old.folder / "faces.csv"), {}
    assert all(run in Seen(client, "").text for run in old.runs.values())
    for name, run in old.runs.items():
        listing = Seen(client, f"runs/{run}/probes")
        assert listing.follow(listing.links["Report"]).html == (old.url(name) / "report.html").read_text("utf-8")
        assert Seen(client, "compare", first=run, second=run).rows()
        if name == "components":
            assert "has no probes" in listing.text
            continue
        assert len(listing.rows()) == (48 if name == "pairs" else 24)
        page = listing.follow(*listing.rows()[0][1].values())
        pictured[name] = page.shots[0].pixels is not None, page.shots[0].is_crop, "not the recognizer's" in page.text
    cut, whole, none = (True, True, False), (True, False, True), (False, False, False)
    assert pictured == {"binned": cut, "matrix": cut, "sensitivity": whole, "pairs": whole, "scores": none}
    assert "--manifest" in Seen(viewer(old.store), f"runs/{old.runs['matrix']}/probe", number=1).shots[0].caption
    assert not (old.store / "index.html").exists()
