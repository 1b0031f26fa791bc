"""The perturbation study from a manifest to its published run."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from threadpoolctl import threadpool_limits

from faceflow import InputError, evaluate, load_experiment, open_results
from faceflow.engine.pool import Call
from faceflow.studies.catalogue import plan_of

pytestmark = pytest.mark.blank_plots
BASELINE = Path(__file__).parents[2] / "benchmarks" / "baseline.py"


def settings(manifest, **more):
    return {"manifest": manifest, "eyes": "marked", "perturbation": {"points": 5}} | more


def computed(results, *stages):
    return sum(stage["computed"] for stage in results.summary["stages"] if stage["name"] in stages)


def distances(results, committee, eyes="marked"):
    return results.arrays["distance"].sel(recognizer="pca", eyes=eyes, committee=committee)


def baseline(manifest, folder):
    command = [sys.executable, BASELINE, manifest, "--save", folder / "baseline.npz"]
    rank1 = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["rank1"]
    return rank1, np.load(folder / "baseline.npz")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="module")
def plain(small_set, store, client):
    return evaluate(settings(small_set), store, client)


@pytest.fixture
def own_set(small_set, tmp_path):
    """A copy to change: its manifest's path and table."""
    manifest = Path(shutil.copytree(small_set.parent, tmp_path / "faces"), small_set.name)
    return manifest, pd.read_csv(manifest, dtype={"subject": str})


def test_distances_agree_with_the_float32_baseline(small_set, store, tmp_path, client):
    results = evaluate({"manifest": small_set, "eyes": "marked"}, store, client)
    _, expected = baseline(small_set, tmp_path)
    for committee in ("single", "nearest"):
        np.testing.assert_allclose(distances(results, committee), expected[committee], atol=0.005)
    assert set(results.table["faces"]) == {24 * 1681}


def test_muct_gives_the_reference_figures(real_data, tmp_path, client):
    results = evaluate(real_data / "muct" / "marked.csv", tmp_path / "out", client)
    csu = pd.read_csv(real_data / "muct" / "csu-mahcosine.csv", index_col=0)
    single = distances(results, "single").to_pandas()
    assert np.sqrt(np.square(single - csu).to_numpy().mean()) < 0.005
    table = pd.read_csv(real_data / "muct" / "marked.csv", dtype=str)
    table = table[(table["role"] != "probe") | (table.groupby("role").cumcount() % 8 == 0)]  # the baseline is slow
    table.assign(image=f"{real_data}/muct/" + table["image"]).to_csv(tmp_path / "some.csv", index=False)
    _, expected = baseline(tmp_path / "some.csv", tmp_path)
    np.testing.assert_allclose(distances(results, "nearest")[::8], expected["nearest"], atol=0.005)
    right = (results.table.set_index(["eyes", "committee"])["rank1"] * 200).round()
    np.testing.assert_allclose(right["marked"][["single", "nearest", "vote"]], [169, 174, 137], atol=2)
    assert right["detected", "nearest"] >= right["marked", "single"]

    searching = settings(real_data / "muct" / "marked.csv", eyes="detected", perturbation={"search": "adaptive"})
    nearest = evaluate(searching, tmp_path / "out", client).table.iloc[1]
    assert nearest["faces"] <= 110 * 200 and nearest["rank1"] * 200 >= right["detected", "nearest"] - 2


def test_the_published_run_holds_what_python_got(plain):
    assert open_results(plain.url).summary == plain.summary
    stored = xr.open_zarr(f"{plain.url}/results.zarr").load()
    for reopened in (stored, open_results(plain.url).arrays):
        np.testing.assert_array_equal(reopened["distance"], plain.arrays["distance"])
        first = reopened["rank"].sel(
            recognizer="pca", eyes="marked", committee="nearest", probe=stored["probe"][0].item()
        )
        assert first == plain.probes.query("committee == 'nearest'")["rank"].iloc[0]
    assert len(pd.read_csv(f"{plain.url}/probes.csv")) == 5 * 24


def test_a_second_run_computes_nothing(plain, small_set, store, client):
    _, again = (evaluate(settings(small_set), store, client) for _ in range(2))
    assert computed(again, *(stage["name"] for stage in again.summary["stages"])) == 0
    assert again.summary["results"] == plain.summary["results"]


@pytest.mark.parametrize("search", ["exhaustive", "adaptive"])
def test_blocks_and_workers_do_not_change_the_results(small_set, store, tmp_path, client, search):
    base = settings(small_set, perturbation={"points": 13, "search": search})
    expected = evaluate(base, store, client)
    cut = evaluate(base | {"storage": {"probe_block": 3, "gallery_block": 2}}, tmp_path, workers=1)
    assert computed(cut, "enrol") >= 6 and computed(cut, "match") >= 8
    xr.testing.assert_allclose(cut.arrays, expected.arrays, atol=1e-6)


def test_beyond_the_matrix_ranks_stay_exact_and_rates_bounded(plain, small_set, store, client):
    large = evaluate(settings(small_set, storage={"matrix_pairs": 0, "candidates": 3}), store, client)
    assert "distance" not in large.arrays
    for name in ("rank", "genuine", "extremity"):
        xr.testing.assert_allclose(large.arrays[name], plain.arrays[name])
    xr.testing.assert_equal(large.arrays["candidate_entry"], plain.arrays["candidate_entry"][..., :3])
    assert large.arrays["impostor_count"].sum("bin").values.ravel().tolist() == [264, 264, 0, 0, 264]
    np.testing.assert_allclose(large.table["eer"], plain.table["eer"], atol=0.03)
    entry = large.arrays["sample_entry"].values[0, 0, :2]
    distance = np.take_along_axis(plain.arrays["distance"].values[0, 0, :2], entry, -1)
    np.testing.assert_allclose(large.arrays["sample_distance"][0, 0, :2], np.where(entry < 0, np.nan, distance), 1e-6)
    assert large.arrays["sample_weight"][0, 0, 0].sum() == pytest.approx(264, rel=0.05)


def test_a_gallery_in_shards_and_screened_gives_the_same(small_set, store, tmp_path, client, monkeypatch):
    """The limits are lowered to the size of this set, so the work must run in this process."""
    experiment = settings(small_set, perturbation={"points": 13}, storage={"matrix_pairs": 0, "candidates": 3})
    expected = evaluate(experiment, store, client)
    monkeypatch.setattr(
        "faceflow.engine.pool.Pool.map", lambda _, __, calls, total=0: enumerate(map(Call.run_here, calls))
    )
    monkeypatch.setattr("faceflow.engine.pool.Pool.threads", lambda _: 100)
    monkeypatch.setattr("faceflow.pipeline.panes.PANE", 2)
    monkeypatch.setattr("faceflow.pipeline.shards.SHARD_BLOCKS", 8)
    monkeypatch.setattr("faceflow.pipeline.reducers.committees.LEAST_ENTRIES", 4)
    experiment["storage"]["gallery_block"] = 2
    with threadpool_limits(1):  # as on a worker
        split = evaluate(experiment, tmp_path)
    assert len(list((tmp_path / "cache/shard").iterdir())) >= 6
    for name in ("rank", "candidate_entry", "candidate_distance", "genuine", "winning_points"):
        xr.testing.assert_allclose(split.arrays[name], expected.arrays[name], atol=1e-6)
    xr.testing.assert_equal(*(run.arrays["impostor_count"].sum("bin") for run in (split, expected)))


def test_every_perturbation_can_be_kept(small_set, store, client):
    results = evaluate(settings(small_set, storage={"every_perturbation": True}), store, client)
    every = results.arrays["perturbation_distance"][0, 0]
    np.testing.assert_array_equal(every.min("perturbation"), distances(results, "nearest"))
    np.testing.assert_array_equal(every[:, 12], distances(results, "single"))


def test_changing_one_probe_recomputes_one_block(own_set, tmp_path, client):
    manifest, table = own_set
    before = evaluate(settings(manifest), tmp_path / "out", client)
    changed = table.query("role == 'probe'")["image"].iloc[0]
    cv2.imwrite(str(manifest.parent / changed), cv2.imread(str(manifest.parent / changed)) // 2)
    table[::-1].to_csv(manifest, index=False)
    after = evaluate(settings(manifest), tmp_path / "out", client)
    assert computed(after, "read") == 1 and computed(after, "train", "enrol") == 0 and computed(after, "match") <= 3
    moved = (distances(after, "nearest") != distances(before, "nearest").reindex_like(after.arrays)).any("gallery")
    assert moved["probe"][moved].values.tolist() == [changed]


def test_a_bad_image_fails_alone_and_counts_as_a_miss(own_set, tmp_path, client):
    manifest, table = own_set
    table = table.drop(columns="landmarks")
    rows = table.index[table["role"] == "probe"][:4]
    table.loc[rows[0], ["eye2_x", "eye2_y"]] = table.loc[rows[0], ["eye1_x", "eye1_y"]].to_numpy()
    table.loc[[0, rows[1]], "eye2_x"] = 5000
    (manifest.parent / table["image"][rows[2]]).write_bytes(b"no picture")
    cv2.imwrite(str(manifest.parent / table["image"][rows[3]]), np.full((240, 180), 90, np.uint8))
    table.to_csv(manifest, index=False)
    results = evaluate(settings(manifest, eyes=["marked", "detected"]), tmp_path / "out", client)
    failures = results.probes.query("committee == 'single'").set_index(["eyes", "probe"])["failure"]
    names = table["image"][rows].tolist()
    assert failures["marked"][names[:2]].tolist() == ["the eyes coincide", "an eye lies outside the image"]
    assert failures["marked"][names[2]] and failures["detected"][names[3]] == "no face found"
    row = results.table.iloc[0]
    assert (row["probes"], row["failed"]) == (24, 3)
    assert row["rank1"] == (results.arrays["rank"][0, 0, 0] == 1).sum() / 24
    assert distances(results, "nearest").isnull().any("gallery").values.tolist() == [True] * 3 + [False] * 21
    listed = Path(results.url, "cases.html").read_text(encoding="utf-8")
    assert names[2] in listed and table["image"][0] in listed and results.summary["counts"]["train_failed"] == 1


@pytest.mark.real_plots
def test_a_run_in_which_every_probe_or_entry_fails_still_reports(own_set, tmp_path, client):
    manifest, table = own_set
    for role in ("probe", "gallery"):
        table.assign(eye1_y=table["eye1_y"].where(table["role"] != role, -50)).to_csv(manifest, index=False)
        assert not evaluate(settings(manifest), tmp_path / "out", client).table["rank1"].any()


def test_a_tie_counts_against_the_probe(plain, own_set, tmp_path, client):
    manifest, table = own_set
    twins = table.query("role == 'gallery'").assign(subject=lambda rows: rows["subject"] + " twin")
    pd.concat([table, twins]).to_csv(manifest, index=False)
    ranks = evaluate(settings(manifest), tmp_path / "out", client).arrays["rank"]
    np.testing.assert_array_equal(ranks[0, 0, [0, 1, 4]], 2 * plain.arrays["rank"][0, 0, [0, 1, 4]])


def test_users_own_eye_sources_are_compared_in_one_run(plain, own_set, tmp_path, client):
    manifest, table = own_set
    for column in ("eye1_x", "eye1_y", "eye2_x", "eye2_y"):
        table[f"Mine.{column}"] = (table[column] + 2).where(table.index != table.index[table["role"] == "probe"][0])
    table.to_csv(manifest, index=False)
    sources = {"eyes": ["marked", "Mine"], "gallery_eyes": ["marked", "same"]}
    results = evaluate(settings(manifest, **sources), tmp_path / "out", client)
    single = results.table.query("committee == 'single'")
    assert single["eyes"].tolist() == ["marked", "Mine", "Mine, gallery Mine"]
    assert single["failed"].tolist() == [0, 1, 1]
    shifts = results.arrays["gallery_points"] - plain.arrays["gallery_points"][0]
    np.testing.assert_allclose(shifts.mean(["gallery", "eye", "xy"]), [0, 0, 2], atol=1e-3)


def test_bad_input_stops_the_run_before_any_work(own_set, tmp_path):
    manifest, table = own_set
    table.loc[0, "subject"] = table["subject"].iloc[-1]
    table.loc[[5, 40], "image"] = ["gone.jpg", "lost.jpg"]
    table.to_csv(manifest, index=False)
    with pytest.raises(InputError, match=r"(?s)in training and in the test.*rows 7, 42: the image does not exist"):
        evaluate(manifest, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_one_picture_in_two_roles_stops_the_run(own_set, tmp_path, client):
    manifest, table = own_set
    cv2.imwrite(str(manifest.parent / "copy.png"), cv2.imread(str(manifest.parent / table["image"][0])))
    table.loc[len(table) - 1, "image"] = "copy.png"
    table.to_csv(manifest, index=False)
    with pytest.raises(InputError, match="rows 2, 73: the same picture"):
        evaluate(settings(manifest), tmp_path / "out", client)


def test_a_block_damaged_during_the_run_is_computed_again(plain, small_set, tmp_path, client):
    def damaging(name, step):
        if name == "match":
            next(tmp_path.glob("cache/enrol/*/templates/c/0/0")).write_bytes(b"")
        step()

    results = evaluate(settings(small_set), tmp_path, client, run_stage=damaging)
    xr.testing.assert_equal(results.arrays, plain.arrays)


@pytest.mark.parametrize("more", [{}, {"perturbation": {"points": 41}}, {"storage": {"matrix_pairs": 0}}])
def test_projected_storage_is_one_to_two_times_the_truth(small_set, tmp_path, client, more):
    evaluate(experiment := settings(small_set, **more), tmp_path, client)
    stored = sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())
    assert stored <= plan_of(load_experiment(experiment)).cost.stored_bytes <= 2 * stored


def test_a_sample_estimates_the_whole(plain, small_set, store, client):
    results = evaluate(settings(small_set), store, client, sample=4)
    assert results.table["probes"][0] == 8 and computed(results, "train") == 0
    assert results.summary["sample"]["of_subjects"] == 12 and results.summary["sample"]["estimated_seconds"] > 0
    assert "sample" not in open_results(store).summary


def test_a_few_marks_make_no_marked_row(own_set, tmp_path, client):
    manifest, table = own_set
    table.loc[table.index[table["role"] == "probe"][1:], ["eye1_x", "eye1_y", "eye2_x", "eye2_y", "landmarks"]] = None
    table.to_csv(manifest, index=False)
    results = evaluate({"manifest": manifest, "committees": "single"}, tmp_path / "odd::name", client)
    assert results.table["eyes"].tolist() == ["detected"] and (tmp_path / "odd::name" / "latest.json").exists()


def test_the_recommendation_never_sees_the_test_subjects(own_set, tmp_path, client):
    manifest, table = own_set
    experiment = settings(manifest, perturbation={"points": 5, "tradeoff": True}, statistics={"splits": 2})
    first = evaluate(experiment, tmp_path / "out", client).summary
    table.assign(eye1_x=table["eye1_x"] + 9 * (table["role"] == "probe")).to_csv(manifest, index=False)
    second = evaluate(experiment | {"statistics": {}}, tmp_path / "out", client).summary
    (one,), (other,) = first["tradeoff"]["recognizers"], second["tradeoff"]["recognizers"]
    for key, same in (("held_out_rank1", True), ("eer", False)):
        assert ([row[key] for row in one["settings"]] == [row[key] for row in other["settings"]]) == same
    assert one["recommended"] == other["recommended"]
    assert one["settings"][-2]["faces_per_probe"] == 25 and len(first["splits"])
