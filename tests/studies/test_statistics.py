import json
import tracemalloc

import numpy as np
import pytest

from faceflow.errors import InputError
from faceflow.experiment.statistics import Statistics
from faceflow.pipeline.cost import COMPARISON_BYTES, RESAMPLE_BYTES
from faceflow.results.groupings import check_statistics
from faceflow.studies.statistics import across_splits, describe
from tests.studies.made_up_results import ROW, random_results, results_of, without_matrix

NAN = np.nan


def described(dataset, **settings):
    return json.loads(json.dumps(describe(dataset, Statistics(**settings)), allow_nan=False))


def test_a_hand_worked_run():
    distance = [
        [0.1, 0.5, 0.6, NAN],  # a: right
        [0.2, 0.4, 0.7, NAN],  # b: second
        [0.3, 0.8, 0.3, NAN],  # c: tied, so second
        [NAN, NAN, NAN, NAN],  # a: failed
        [0.9, 0.9, 0.9, NAN],  # d: its mate was not enrolled
        [0.25, 0.6, 0.7, NAN],  # e: no mate
    ]
    summary = described(results_of(distance, list("abcade"), list("abcd")), threshold={"pca": 0.35})
    (row,) = summary["results"]
    assert (row["probes"], row["failed"], row["mated"], row["hits"]) == (6, 1, 5, 1)
    assert (row["rank1"], row["rank5"], row["failure_rate"], row["failure_to_enrol"]) == (0.2, 0.6, 1 / 6, 0.25)
    assert row["failures"] == {"no face found": 1}
    assert (row["genuine"], row["impostors"]) == (3, 12)
    assert [row["deployed"][rate] for rate in ("fmr", "fnmr", "frr")] == [3 / 12, 1 / 3, 3 / 5]
    assert row["eer"] == pytest.approx((3 / 12 + 1 / 3) / 2)
    assert [point["fnmr"] for point in row["fnmr_at_fmr"]] == [None] * 5
    (curve,) = summary["curves"]
    assert curve["cmc"][:3] == [0.2, 0.6, 0.6]
    assert set(zip(curve["fpir"], curve["fnir"], strict=True)) == {(0, 0.8), (1, 0.8), (1, 0.6), (1, 0.4)}


def test_open_set_rates():
    dataset = random_results(40, strangers=100)
    distance = dataset.distance.values[0, 0, 0]
    threshold = np.sort(distance[40:].min(axis=1))[9]
    tenth, _, thousandth = described(dataset)["results"][0]["fnir_at_fpir"]
    assert (tenth["threshold"], tenth["fpir"]) == (threshold, 0.1)
    assert tenth["fnir"] == np.mean(np.diag(distance) > threshold)
    assert thousandth["fnir"] is None


@pytest.mark.parametrize(
    ("distance", "probes", "gallery"),
    [
        ([[0.5]], "a", "a"),
        ([[0.5]], "a", "b"),
        ([[NAN, NAN]] * 2, "ab", "ab"),
        ([[-np.inf, np.inf], [np.inf, -np.inf]], "ab", "ab"),
        ([[np.inf, -np.inf], [-np.inf, np.inf], [np.inf, np.inf]], "abc", "ab"),
        ([[1, 1], [1, 1]], "ab", "ab"),
    ],
)
def test_degenerate_runs_are_plain_json(distance, probes, gallery):
    dataset = results_of([distance] * 2, list(probes), list(gallery), committees=("single", "nearest"))
    for settings in ({}, {"threshold": 1}):
        assert [row["probes"] for row in described(dataset, **settings)["results"]] == [len(probes)] * 2


def test_committees_against_the_single_alignment():
    dataset = random_results(150, apart=(2, 3, 2), committees=("nearest", "single", "vote"))
    dataset["distance"][:, :, 0] -= 1  # the least of many distances is lower for impostors too
    dataset["genuine"][:, :, 0] -= 1
    summary = described(dataset)
    nearest, single, vote = summary["results"]
    assert (vote["eer"], vote["fnmr_at_fmr"], vote["restored"], single["restored"]) == (None, [], None, None)
    restored = nearest["restored"]
    assert restored["basis"] == "FMR 0.001"
    assert restored["unadjusted"]["fmr"] > 10 * restored["single"]["fmr"]
    assert restored["adjusted"]["fmr"] == restored["single"]["fmr"] == 22 / (150 * 149)
    assert restored["adjusted"]["threshold"] == pytest.approx(restored["single"]["threshold"] - 1)
    difference = summary["differences"][0]
    assert difference["differs_in"] == ["committee"]
    assert (difference["rank1"]["gained"], difference["rank1"]["lost"]) == (single["hits"] - nearest["hits"], 0)
    assert difference["rank1"]["p_value"] == pytest.approx(2 * 0.5 ** difference["rank1"]["gained"], rel=1e-9, abs=0)
    assert [change["target"] for change in difference["fnmr"]] == [1e-2, 1e-3, 1e-4]
    assert difference["fnmr"][0]["interval"][1] < 0
    loss = dataset["rank"].values[0, 0, 0] - dataset["rank"].values[0, 0, 1]
    change = summary["rank_changes"][0]
    assert (change["improved"], change["degraded"], change["unchanged"]) == (0, (loss > 0).sum(), (loss == 0).sum())
    assert change["degraded_amount"] == loss[loss > 0].mean()


def test_binned_impostors_give_the_same_rates_within_their_bounds():
    dataset = random_results(120, strangers=20)
    (exact,), (binned,) = (described(one, threshold=-2)["results"] for one in (dataset, without_matrix(dataset)))
    assert exact["eer_bound"] == 0
    assert abs(binned["eer"] - exact["eer"]) <= binned["eer_bound"] < 0.01
    for rough, true in zip(binned["fnmr_at_fmr"][:3], exact["fnmr_at_fmr"], strict=False):
        assert rough["fmr"] <= rough["target"]
        assert abs(rough["fnmr"] - true["fnmr"]) <= rough["fnmr_bound"] + 1e-12
    assert binned["fnir_at_fpir"][0]["fnir"] == exact["fnir_at_fpir"][0]["fnir"]


def test_breakdowns_share_a_threshold_and_name_no_one():
    people = np.arange(60)
    site = np.where(people < 2, "Ann's attic", np.where(people % 2, "north", "south"))
    columns = np.array([site, [f"passport{i}" for i in people], 20 + people, ["same"] * 60], str)
    dataset = random_results(
        probe_group=(("group", "probe"), columns),
        gallery_group=(("group", "gallery"), columns),
        lapse_days=("probe", np.where(people < 5, NAN, 7.0 * people)),
    ).assign_coords(group=["site", "passport", "age", "camera"])
    summary = described(dataset, threshold=-1.5)
    assert not any(word in json.dumps(summary) for word in ("attic", "passport", "person0", ".jpg"))
    by_site, by_age, by_lapse = summary["breakdowns"]
    assert [group["label"] for group in by_site["groups"]] == ["north", "south", "(other)"]
    assert [group["label"] for group in by_age["groups"]] == ["up to 34", "over 34 to 49", "over 49 to 64", "over 64"]
    assert [group["probes"] for group in by_lapse["groups"]] == [14, 14, 13, 14, 5]
    distance, north = dataset.distance.values[0, 0, 0], site == "north"
    impostor = np.where(np.eye(60), NAN, distance)
    group = by_site["groups"][0]
    assert group["rank1"] == np.mean(distance.argmin(axis=1)[north] == people[north])
    assert group["fnmr"] == np.mean(np.diag(distance)[north] > -1.5)
    assert group["fmr"] == (impostor[north] <= -1.5).sum() / (29 * 59)
    assert group["fmr_within"] == (impostor[north][:, north] <= -1.5).sum() / (29 * 28)
    assert summary["time_lapse"]["mean"] == 7 * 32
    assert [one["by"] for one in described(dataset, breakdowns=["Camera"])["breakdowns"]] == ["camera", "time lapse"]


def test_localisation_error_and_extremity():
    marked = np.tile([[0.0, 0], [100, 0]], (12, 1, 1))
    found = marked + np.arange(12)[:, None, None] * [0.6, 0.8]
    marked[0] = NAN
    dataset = random_results(
        12,
        apart=(2, 2),
        eyes=("marked", "detected"),
        marked_points=(("probe", "eye", "xy"), marked),
        probe_points=(("eyes", "probe", "eye", "xy"), [marked, found]),
        guessed_eyes=(("eyes", "probe"), np.eye(2, 12, dtype=int)),
        faces_seen=(("eyes", "probe"), 1 + np.eye(2, 12, dtype=int)),
    )
    dataset["extremity"] = ((*ROW, "probe"), np.where(dataset["rank"] == 1, 5.0, 3.0))
    summary = described(dataset)
    (error,) = summary["localisation"]
    assert (error["eyes"], error["guessed_eyes"], error["several_faces"]) == ("detected", 1, 1)
    assert (error["pixels"]["mean"], error["eye_distances"]["mean"]) == pytest.approx((6, 0.06))
    assert [(one["right"]["mean"], one["wrong"]["mean"]) for one in summary["extremity"]] == [(5, 3)] * 2
    assert [(one["eyes"], one["kind"]) for one in summary["breakdowns"]] == [("detected", "localisation")]


def test_the_order_of_the_probes_does_not_move_an_interval():
    dataset = random_results(20)
    turned = results_of(dataset.distance.values[0, 0, 0, ::-1], dataset.probe_subject[::-1], dataset.gallery_subject)
    assert described(turned) == described(dataset)


def test_the_statistics_of_a_matrix_stay_within_the_projected_memory():
    dataset = random_results(400, apart=(2, 3), probes_each=5, committees=("single", "nearest"))
    tracemalloc.start()
    try:
        describe(dataset, Statistics())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= RESAMPLE_BYTES + COMPARISON_BYTES * 2000 * 400


def test_across_splits():
    splits = [described(random_results(30, seed=seed))["results"] for seed in range(3)]
    (row,) = across_splits(splits)
    values = [rows[0]["rank1"] for rows in splits]
    assert row["rates"]["rank1"]["values"] == values
    assert row["rates"]["rank1"]["sd"] == pytest.approx(np.std(values, ddof=1))
    assert "fnmr@1e-2" in row["rates"]
    assert "fnmr@1e-3" not in row["rates"]


@pytest.mark.parametrize(
    ("settings", "message"), [({"threshold": {"pcb": 1}}, "mean 'pca'"), ({"breakdowns": ["gendre"]}, "mean 'gender'")]
)
def test_a_misspelt_name_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        check_statistics(Statistics(**settings), [{"recognizer": "pca"}], ["gender"])
