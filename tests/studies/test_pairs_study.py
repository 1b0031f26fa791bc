import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from faceflow import InputError, evaluate, load_experiment, open_results
from faceflow.studies.catalogue import plan_of
from faceflow.studies.comparison.runs import compare_runs
from tests.studies.pair_lists import lfw_lines, name

GRID = {"perturbation": {"points": 5}, "statistics": {"resamples": 100}}


@pytest.fixture
def copy(small_set, tmp_path):
    folder = shutil.copytree(Path(small_set).parent, tmp_path / "set")
    (folder / "pairs.txt").write_text("\n".join(lfw_lines()))
    return folder


def experiment(folder, **settings):
    return (
        {"manifest": str(folder / "faces.csv"), "pairs": str(folder / "pairs.txt"), "eyes": "marked"} | GRID | settings
    )


def plain_accuracy(distance, same, fold):
    """Try every threshold on the other folds."""
    accuracies = []
    for held in set(fold):
        known = np.sort(distance[(fold != held) & ~np.isnan(distance)])
        right = {cut: np.where(same, distance <= cut, distance > cut) for cut in (known[1:] + known[:-1]) / 2}
        accuracies.append(max(right.values(), key=lambda verdicts: verdicts[fold != held].sum())[fold == held].mean())
    return np.mean(accuracies)


def test_pairs_have_the_distances_of_the_whole_matrix(copy, tmp_path, client):
    settings = experiment(copy, eyes=["marked", "detected"], recognizers=["pca", "lda"])
    pairs = evaluate(settings | {"storage": {"gallery_block": 4}}, tmp_path / "out", client)
    whole = evaluate(settings | {"pairs": None}, tmp_path / "out", client).arrays
    table = pd.read_csv(f"{pairs.url}/pairs.csv")
    assert len(pairs.table) == 2 * 2 * 3 and len(table) == 12 * 48
    for row in pairs.summary["results"]:
        key = {factor: row[factor] for factor in ("recognizer", "eyes", "committee")}
        own = table[(table[list(key)] == pd.Series(key)).all(axis=1)]
        listed = {side: xr.DataArray(own[side].to_numpy(object), dims="listed") for side in ("probe", "gallery")}
        np.testing.assert_allclose(own["distance"], whole["distance"].sel(key | listed), atol=1e-5)
        expected = plain_accuracy(*(own[column].to_numpy() for column in ("distance", "same", "fold")))
        assert row["accuracy"] == pytest.approx(expected) == own["right"].mean()
        assert row["accuracy_interval"][0] < row["accuracy"] <= row["accuracy_interval"][1]
    assert pairs.summary["results"][0]["faces"] == 24 * 25
    assert pairs.summary["results"][0]["accuracy"] > 0.6
    assert open_results(pairs.url).arrays["pair_distance"].shape == (2, 2, 3, 48)
    json.dumps(pairs.summary, allow_nan=False)
    estimate = plan_of(load_experiment(settings)).cost
    assert (estimate.faces, estimate.comparisons) == (4 * 24 * 25, 4 * 48 * 25)
    report = Path(pairs.url, "report.html").read_text(encoding="utf-8")
    assert "of the 48 pairs that are rightly" in report and "synthetic-00" not in report


def test_a_failed_image_makes_its_pairs_wrong_and_little_is_computed_again(copy, tmp_path, client):
    settings = experiment(copy, storage={"probe_block": 3})
    before = evaluate(settings, tmp_path / "out", client)
    (copy / "images" / f"{name(12)}-00.jpg").write_bytes(b"")
    after = evaluate(settings, tmp_path / "out", client)
    table = pd.read_csv(f"{after.url}/pairs.csv")
    failed = table["gallery"].str.contains(name(12))
    assert set(after.table["failed"]) == {4} and not table["right"][failed].any()
    assert table["distance"][~failed].equals(pd.read_csv(f"{before.url}/pairs.csv")["distance"][~failed])
    match = next(stage for stage in after.summary["stages"] if stage["name"] == "match")
    assert match["computed"] <= 4 < match["reused"]
    assert "the image file is empty" in Path(after.url, "cases.html").read_text(encoding="utf-8")
    runs = pd.read_csv(f"{after.url}/tables/runs.csv")
    assert runs["Latest ID"].tolist() == [before.summary["run"], after.summary["run"]]
    assert runs["Pairs"].tolist() == [48, 48]
    assert "Accuracy" in Path(after.url, "figures/trend.svg").read_text(encoding="utf-8")


def test_a_trial_is_compared_with_the_whole_run_on_its_own_pairs(copy, tmp_path, client, no_plots):
    whole, trial = (evaluate(experiment(copy), tmp_path / "out", client, sample=count) for count in (None, 5))
    assert compare_runs(whole, trial)["common"] == trial.summary["counts"]["pairs"] == 5 * 4


def test_without_roles_an_image_may_be_on_both_sides(copy, tmp_path, client):
    pd.read_csv(copy / "faces.csv").drop(columns="role").to_csv(copy / "faces.csv", index=False)
    lines = lfw_lines()
    lines[2] = f"{name(12)}\t1\t0"
    (copy / "pairs.txt").write_text("\n".join(lines))
    gates = {"rules": [{"rate": "accuracy", "at_least": 0.5}]}
    results = evaluate(experiment(copy, committees=["single", "vote"], gates=gates), tmp_path / "out", client)
    assert results.summary["counts"]["train"] == 36
    assert [gate["passed"] for gate in results.summary["gates"]] == [True]
    distance = results.arrays["pair_distance"].values.ravel()
    assert distance[0] == pytest.approx(distance[1], abs=1e-5)


@pytest.mark.parametrize(
    ("twin", "message"), [(12, r"pairs\.txt, row 2: .*same picture"), (0, r"faces\.csv, rows 2, 39")]
)
def test_a_picture_in_both_halves_of_a_pair_or_in_training_stops_the_run(copy, tmp_path, client, twin, message):
    shutil.copy(copy / "images" / f"{name(twin)}-00.jpg", copy / "images" / f"{name(12)}-01.jpg")
    with pytest.raises(InputError, match=message):
        evaluate(experiment(copy), tmp_path / "out", client)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"study": "components"}, "components study cannot use pairs"),
        ({"perturbation": {"search": "adaptive"}}, r"pairs study cannot use \[perturbation\] search"),
        ({"committees": "knn"}, "only rank"),
    ],
)
def test_settings_that_do_not_apply_are_refused(copy, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        evaluate(experiment(copy, **settings), tmp_path / "out")
