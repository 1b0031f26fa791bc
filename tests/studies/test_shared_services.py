"""Every study has the same services. Each test here runs over all the studies that it can concern."""

import json
import re
import shutil
import signal
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import xarray as xr

import faceflow
from tests.browser import MEDIA, check_layout, chromium_page
from tests.commands import command
from tests.paper import check_in_papers
from tests.service.processes import FACEFLOW, REPOSITORY, running, until
from tests.studies.every_study import MAIN_RATE, STUDIES, experiment, inputs, saved

pytestmark = pytest.mark.blank_plots
ON_FACES = [study for study in STUDIES if study != "scores"]
WITH_EYES = ["perturbation", "sensitivity", "pairs", "robustness"]
RATES = ["rank1", "rank1_under_error", "tolerated_error", "accuracy", "eer", "fmr", "fnmr", "frr", "failure_rate"]
SIZE = dict.fromkeys(STUDIES, "probes") | {"components": "images", "pairs": "pairs"}
COMPARISONS = dict.fromkeys(STUDIES, 48 * 24) | {"components": 72 * 71 // 2, "pairs": 96}
SMALL_BLOCKS = {"probe_block": 6, "gallery_block": 5}
USERS = {  # a setting: its keys, and the studies that can use it
    "[statistics] splits": ({"statistics": {"splits": 2}}, ["perturbation"]),
    "[perturbation] points": ({"perturbation": {"points": 13}}, ["perturbation", "pairs", "robustness"]),
    "[robustness] tolerance": ({"robustness": {"tolerance": 0.1}}, ["robustness"]),
    "[sensitivity] step": ({"sensitivity": {"step": 0.01}}, ["sensitivity"]),
    "[components] hull": ({"components": {"hull": "mean"}}, ["components"]),
    "[score_file] name": ({"score_file": {"name": "other"}}, ["scores"]),
    "recognizers": ({"recognizers": ["lda"]}, ON_FACES),
}


def over(studies):
    return pytest.mark.parametrize("study", studies)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return inputs(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="module")
def runs(folder, client, tmp_path_factory):
    """`first(study)` is alone in its store. `worse(study)` follows it in a copy, and is gated against it."""

    @cache
    def first(study):
        return faceflow.evaluate(experiment(study, folder), tmp_path_factory.mktemp(study), client)

    @cache
    def worse(study):
        rate, store = MAIN_RATE[study], tmp_path_factory.mktemp(study) / "store"
        limits = [{"at_least": 0}, {"at_least": 0.9}, {"max_drop": 1}, {"max_drop": 0.05}]
        rules = [{"rate": rate} | limit for limit in limits] + [{"rate": "eer", "at_most": most} for most in (1, 0.1)]
        keys = experiment(study, folder, "guesses", gates={"baseline": first(study).run, "rules": rules})
        shutil.copytree(first(study).store_url, store)
        command("run", saved(keys, store.parent), "--out", store, "--scheduler", client.scheduler.address, status=3)
        return faceflow.open_results(store)

    return SimpleNamespace(first=first, worse=worse)


@pytest.fixture
def first(study, runs):
    return runs.first(study)


@pytest.fixture
def store(first, tmp_path):
    """A copy of the first run's."""
    return shutil.copytree(first.store_url, tmp_path / "store")


@pytest.fixture
def empty_store(first, tmp_path):
    """With nothing but the plots, since drawing them would take most of a test's time."""
    shutil.copytree(f"{first.store_url}/cache/figure", tmp_path / "store/cache/figure")
    return tmp_path / "store"


def assert_same_rates(results, first):
    rates = [rate for rate in RATES if rate in first.table]
    assert {"eer", "failure_rate"} <= set(rates)
    pd.testing.assert_frame_equal(results.table[rates], first.table[rates])


def assert_same_values(results, first):
    published = faceflow.open_results(results.url)
    xr.testing.assert_allclose(published.arrays, faceflow.open_results(first.url).arrays, rtol=0, atol=1e-5)
    assert_same_rates(published, first)


def assert_refused(keys, message, tmp_path):
    """By `check`, and by a run before it stores anything."""
    file = saved(keys, tmp_path)
    with pytest.raises(faceflow.InputError, match=message):
        command("check", file)
    with pytest.raises(faceflow.InputError, match=message):
        faceflow.evaluate(file, tmp_path / "refused", workers=1)
    assert not (tmp_path / "refused").exists()


@over(STUDIES)
def test_check_finds_it_valid(study, folder, tmp_path):
    assert "The experiment is valid" in command("check", saved(experiment(study, folder), tmp_path))


@over(WITH_EYES)
@pytest.mark.parametrize("gallery_eyes", [None, ["marked", "same"]], ids=["default", "one condition named twice"])
def test_check_projects_the_faces_that_are_scored(study, gallery_eyes, folder, store, client, tmp_path):
    file = saved(experiment(study, folder, gallery_eyes=gallery_eyes), tmp_path)
    projected = int(re.search(r"Faces\D+([\d,]+)", command("check", file))[1].replace(",", ""))
    results = faceflow.evaluate(file, store, client)
    scored = results.table.groupby(["recognizer", "eyes"])["faces"].max().sum()
    scored += results.summary["robustness"]["faces"] if study == "robustness" else 0
    finer = {"sensitivity": scored - 1, "robustness": 2 * 48}.get(study, 0)  # the steps that follow only a break
    assert scored <= projected <= scored + finer


@over(STUDIES)
def test_a_gate_on_other_eyes_is_refused(study, folder, tmp_path):
    gates = {"rules": [{"rate": MAIN_RATE[study], "eyes": "detected", "at_least": 0.5}]}
    assert_refused(experiment(study, folder, gates=gates), "no eyes" if study == "components" else "detected", tmp_path)


@over(WITH_EYES)
def test_a_gate_on_marks_is_refused_where_there_are_none(study, folder, tmp_path):
    def gated(eyes):
        gates = {"rules": [{"rate": MAIN_RATE[study], "eyes": eyes, "at_least": 0.5}]}
        return experiment(study, folder, manifest="unmarked.csv", eyes=None, gates=gates)

    assert "The experiment is valid" in command("check", saved(gated("detected"), tmp_path))
    assert_refused(gated("marked"), "marked", tmp_path)


@pytest.mark.parametrize(
    ("study", "setting"),
    [(study, name) for name, (_, users) in USERS.items() for study in STUDIES if study not in users],
)
def test_a_setting_that_it_cannot_use_is_refused(study, setting, folder, tmp_path):
    message = re.escape(f"The {study} study cannot use {setting}. Remove it.")
    assert_refused(experiment(study, folder, **USERS[setting][0]), message, tmp_path)


@over(STUDIES)
def test_a_default_that_it_cannot_use_is_harmless(study, folder, tmp_path):
    keys = {"statistics": {"splits": 0}, "sensitivity": {"step": 0.02}, "components": {"hull": "own"}}
    assert "The experiment is valid" in command("check", saved(keys | experiment(study, folder), tmp_path))


@over(WITH_EYES)
def test_a_locator_is_used_or_refused(study, folder, store, client, tmp_path):
    locators = [{"name": "cheap:Booth", "label": "booth"}]
    assert_refused(experiment(study, folder, locators=locators), "booth", tmp_path)
    results = faceflow.evaluate(experiment(study, folder, locators=locators, eyes=None), store, client)
    assert "booth" in set(results.table["eyes"])


@over(STUDIES)
def test_a_sample_is_a_smaller_trial_that_displaces_nothing(study, folder, first, store, client):
    trial = faceflow.evaluate(experiment(study, folder), store, client, sample=8)
    assert "sample" in trial.summary
    assert 0 < trial.table[SIZE[study]].max() <= first.table[SIZE[study]].max() / 3
    assert faceflow.open_results(store).run == first.run


@over(STUDIES)
def test_compare_finds_no_regression_in_the_same_run(study, first):
    compared = json.loads(command("compare", first.url, first.url, "--json", "--rate", MAIN_RATE[study]))
    assert [row["rates"][0]["second"] for row in compared["rows"]] == pytest.approx(first.table[MAIN_RATE[study]])
    assert "No regression" in command("compare", first.url, first.url)


@over(STUDIES)
def test_compare_finds_a_worse_recognizer_against_the_run_before(study, runs):
    compared = json.loads(command("compare", runs.worse(study).store_url, "--json", status=3))
    assert compared["first"] == runs.first(study).run
    verdicts = [rate["verdict"] for row in compared["rows"] for rate in row["rates"] if rate["rate"] == "eer"]
    assert verdicts == ["worse"] * len(runs.first(study).table)


@over(STUDIES)
def test_each_kind_of_gate_holds_and_breaks(study, runs):
    worse = runs.worse(study)
    verdicts = [passed for passed in 3 * [True, False] for _ in range(len(worse.table))]
    assert [gate["passed"] for gate in worse.summary["gates"]] == verdicts


@over(STUDIES)
def test_gates_see_a_recognizer_that_refuses_faces(study, folder, first, store, client):
    rules = [{"rate": "failure_rate", "max_drop": 0.01}, {"rate": "failure_rate", "at_most": 0.01}]
    keys = experiment(study, folder, "refuses", gates={"baseline": first.run, "rules": rules})
    results = faceflow.evaluate(keys, store, client)
    assert first.table["failure_rate"].max() == 0 < results.table["failure_rate"].min()
    assert [gate["passed"] for gate in results.summary["gates"]] == [False] * 2 * len(first.table)


def test_a_gate_on_the_frr_of_components_can_pass(folder, runs, client, tmp_path):
    first = runs.first("components")
    gates = {"baseline": first.run, "rules": [{"rate": "frr", "at_most": 0.9, "max_drop": 0}]}
    store = shutil.copytree(first.store_url, tmp_path / "store")
    results = faceflow.evaluate(experiment("components", folder, gates=gates), store, client)
    assert {gate["passed"] for gate in results.summary["gates"]} == {True}


def test_every_report_fits_every_medium(runs):
    with chromium_page() as page:
        for study in STUDIES:
            for medium in MEDIA:
                check_layout(page, Path(runs.worse(study).url, "report.html"), medium)


@over(STUDIES)
def test_its_tables_fit_a_paper(study, runs, tmp_path):
    check_in_papers(sorted(Path(runs.worse(study).url).glob("tables/*.tex")), tmp_path)


@over(STUDIES)
def test_the_trend_begins_with_the_second_run(study, runs):
    worse = runs.worse(study)
    assert not Path(runs.first(study).url, "figures/trend.svg").exists()
    assert Path(worse.url, "figures/trend.svg").exists()
    assert pd.read_csv(f"{worse.url}/tables/runs.csv")["Latest ID"].tolist() == [runs.first(study).run, worse.run]


@over(STUDIES)
def test_export_writes_every_comparison(study, first, tmp_path):
    command("export", first.url, "-o", tmp_path / "all.csv")
    assert pd.read_csv(tmp_path / "all.csv")["distance"].count() == COMPARISONS[study] * len(first.table)


@over(STUDIES)
@pytest.mark.parametrize(("kind", "suffix"), [("bob", "csv"), ("bee", "mtx")])
def test_an_export_read_back_has_the_same_eer(study, kind, suffix, first, empty_store, tmp_path):
    command("export", first.url, "--format", kind, "-o", tmp_path / kind)
    files = sorted(tmp_path.glob(f"{kind}/*.{suffix}"), key=lambda file: ("nearest" in file.name, file.name))
    assert len(files) == len(first.table)
    assert faceflow.evaluate(files[0], empty_store).table["eer"][0] == pytest.approx(first.table["eer"][0])


@over(ON_FACES)
def test_rates_are_broken_down_by_a_column(study, first):
    by_site = [breakdown for breakdown in first.summary["breakdowns"] if breakdown["by"] == "site"]
    assert len(by_site) == len(first.table)
    for breakdown in by_site:
        assert {group["label"] for group in breakdown["groups"]} == {"north", "south"}
        assert all(0 <= group["fnmr"] <= 1 for group in breakdown["groups"])


@over(STUDIES)
def test_a_damaged_block_of_each_kind_is_computed_again(study, folder, first, store, client):
    kinds = list(store.glob("cache/*"))
    for kind in kinds:
        files = [file for file in min(kind.iterdir()).rglob("*") if file.is_file() and file.suffix != ".json"]
        content = bytearray((file := max(files, key=lambda file: file.stat().st_size)).read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content)
    assert f": {len(kinds)} faults" in command("verify", store, status=1)
    assert_same_values(faceflow.evaluate(experiment(study, folder), store, client), first)
    assert "no faults" in command("verify", store)


@over(ON_FACES)
def test_a_run_killed_half_way_resumes(study, folder, first, empty_store, client, tmp_path):
    """It runs in small blocks, as on a large gallery."""
    file, tally = saved(experiment(study, folder, storage=SMALL_BLOCKS), tmp_path), folder / "tally"
    tally.write_bytes(b"")
    whole = faceflow.evaluate(file, shutil.copytree(empty_store, tmp_path / "undisturbed"), client)
    assert_same_rates(whole, first)
    crops = tally.stat().st_size

    tally.write_bytes(b"")
    (folder / "limit").write_bytes(bytes(crops // 2))
    run = [*FACEFLOW, "run", file, "--out", empty_store, "--scheduler", client.scheduler.address]
    try:
        with running(run, tmp_path) as process:
            until(lambda: tally.stat().st_size > crops // 2 or process.poll() is not None)
            process.kill()
            assert process.wait() == -signal.SIGKILL
    finally:
        (folder / "limit").write_bytes(b"")
    until(lambda: not any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()))
    assert not (empty_store / "latest.json").exists()

    tally.write_bytes(b"")
    assert_same_values(faceflow.evaluate(file, empty_store, client), whole)
    assert 0 < tally.stat().st_size < crops


@over(["scores"])
def test_a_score_file_killed_in_publication_resumes(study, folder, first, empty_store, tmp_path):
    file = saved(experiment(study, folder), tmp_path)
    victim = [sys.executable, REPOSITORY / "tests/service/victim.py", "/results.zarr/rank/"]
    with running([*victim, "run", file, "--out", empty_store], tmp_path) as process:
        assert process.wait(300) == -signal.SIGKILL
    assert not (empty_store / "latest.json").exists()
    assert_same_values(faceflow.evaluate(file, empty_store), first)


@over(["perturbation", "sensitivity", "robustness"])
def test_a_gallery_too_large_for_a_matrix_gives_the_same_rates(study, folder, first, empty_store, client):
    keys = experiment(study, folder, storage=SMALL_BLOCKS | {"matrix_pairs": 0})
    results = faceflow.evaluate(keys, empty_store, client)
    assert "distance" in first.arrays
    assert "distance" not in results.arrays
    assert_same_rates(results, first)


@over(["scores"])
def test_a_bare_score_file_is_an_experiment(study, folder, first, store):
    assert "The experiment is valid" in command("check", folder / "scores.csv")
    command("run", folder / "scores.csv", "--out", store)
    for results in (faceflow.open_results(store), faceflow.evaluate(folder / "scores.csv", store)):
        assert results.table["recognizer"].tolist() == ["imported"]
        assert_same_rates(results, first)


@over(["scores"])
def test_the_table_of_a_score_file_gives_its_options(study, folder, first, store, tmp_path):
    command("export", first.url, "--format", "bee", "-o", tmp_path / "x.mtx")
    beside = {"mask": "x.mask", "target": "x.target.xml", "query": "x.query.xml"}
    options = {key: (tmp_path / name).rename(tmp_path / f"own-{name}").name for key, name in beside.items()}
    keys = {"manifest": "x.mtx", "study": "scores", "score_file": options | {"name": "theirs", "threshold": -1.5}}
    (row,) = faceflow.evaluate(saved(keys, tmp_path), store).summary["results"]
    assert (row["recognizer"], row["deployed"]["threshold"]) == ("theirs", -1.5)
    assert row["eer"] == pytest.approx(first.table["eer"][0])


def test_a_sensitivity_run_holds_the_single_alignment_of_a_perturbation_run(runs):
    sensitivity, perturbation = runs.first("sensitivity"), runs.first("perturbation")
    assert {*perturbation.arrays, "map_rank1", "curve_rank1", "tolerated"} <= set(sensitivity.arrays)
    for name in ("distance", "rank", "genuine"):
        single = perturbation.arrays[name].sel(committee=["single"])
        xr.testing.assert_allclose(sensitivity.arrays[name], single, rtol=0, atol=1e-5)
    assert len(sensitivity.probes) == 48
    (row,) = sensitivity.summary["results"]
    assert 0 < row["rank1_under_error"] < row["rank1"] == perturbation.table["rank1"][0]
