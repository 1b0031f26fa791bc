"""Thresholds judged on subjects that they were not chosen on, against choosing anew for every comparison."""

import numpy as np
import pytest

from benchmarks.coverage import skewed
from benchmarks.thresholds import trial
from faceflow.experiment.statistics import Statistics
from faceflow.metrics.held_out import deal
from faceflow.metrics.verification import Scores
from faceflow.results.support import rests_on
from faceflow.studies.statistics import describe
from tests.studies.made_up_results import random_results, region_row, results_of, without_matrix

QUICK = Statistics(resamples=100)


def faces(subjects, probes, seed=0, decimals=6):
    """Some subjects are easy to imitate, and a few comparisons fail."""
    random, owner = np.random.default_rng(seed), np.repeat(np.arange(subjects), probes)
    easy, same = random.normal(size=subjects), owner[:, None] == np.arange(subjects)
    distance = random.normal(size=same.shape) + np.where(same, -3, easy[owner, None] + easy)
    distance[random.random(same.shape) < 0.02] = np.nan
    return distance.round(decimals).astype(np.float32).astype(float), owner


def rows_of(distances, owner, settings=QUICK):
    names = np.array([f"{number:03}" for number in range(owner.max() + 1)])
    dataset = results_of(distances, names[owner], names, committees=("single", "nearest")[: len(distances)])
    return describe(dataset, settings)["results"]


def slowly(distance, owner, choose):
    """False matches and the FNMR. `choose` is given the masks of the other subjects' genuine and impostor pairs."""
    fold, same = deal(distance.shape[1], 0), owner[:, None] == np.arange(distance.shape[1])
    first, second = np.broadcast_arrays(fold[owner, None], fold)
    accepted = np.zeros(same.shape, bool)
    for a, b in zip(*np.triu_indices(fold.max() + 1), strict=True):
        rest = (first != a) & (first != b) & (second != a) & (second != b)
        judged = (np.minimum(first, second) == a) & (np.maximum(first, second) == b)
        accepted[judged] = distance[judged] <= choose(rest & same, rest & ~same)
    return (accepted & ~same).sum(), pytest.approx(1 - accepted[same].sum() / (~np.isnan(distance[same])).sum())


def at_share(distance, genuine, impostor, share):
    scores = Scores(distance[genuine], distance[impostor])
    return scores.at_fmr(max(round(share * scores.impostors), share > 0) / scores.impostors).threshold


def found(point):
    return point["held_out"]["false_matches"], point["held_out"]["fnmr"]


@pytest.mark.parametrize(("subjects", "probes", "decimals"), [(12, 9, 6), (12, 9, 0), (56, 1, 6)])
def test_each_comparison_is_judged_at_a_threshold_chosen_without_its_subjects(subjects, probes, decimals):
    distance, owner = faces(subjects, probes, decimals=decimals)
    (row,) = rows_of([distance], owner)
    for point in row["fnmr_at_fmr"][: 1 + (subjects < 50)]:
        share = int(point["target"] * row["impostors"]) / row["impostors"]
        assert found(point) == slowly(distance, owner, lambda *rest, share=share: at_share(distance, *rest, share))
        assert point["false_matches"] == round(point["fmr"] * row["impostors"])
    assert row["working"]["held_out"] == row["fnmr_at_fmr"][0]["held_out"]
    assert row["fnmr_at_fmr"][2]["held_out"] is None


@pytest.mark.parametrize(("deployed", "decimals"), [(None, 6), (None, 0), (-1.5, 6)])
def test_a_committees_threshold_is_restored_without_the_subjects_too(deployed, decimals):
    single, owner = faces(10, 3, decimals=decimals)
    nearest = np.minimum(single, faces(10, 3, seed=1)[0])
    restored = rows_of([single, nearest], owner, Statistics(resamples=100, threshold=deployed))[1]["restored"]

    def working(genuine, impostor):
        return deployed or Scores(single[genuine], single[impostor]).equal_error().threshold

    def adjusted(genuine, impostor):
        share = float(Scores(single[genuine], single[impostor]).fmr(working(genuine, impostor)))
        return at_share(nearest, genuine, impostor, share)

    assert found(restored["adjusted"]) == slowly(nearest, owner, adjusted)
    if deployed:
        assert restored["single"]["held_out"] is restored["unadjusted"]["held_out"] is None
    else:
        assert found(restored["single"]) == slowly(single, owner, working)
        assert found(restored["unadjusted"]) == slowly(nearest, owner, working)


def test_one_subject_whom_everyone_resembles_does_not_set_their_own_threshold():
    distance, owner = faces(15, 8)
    distance[:, 0] -= 10
    point = rows_of([distance], owner)[0]["fnmr_at_fmr"][0]
    assert point["fmr"] <= 0.01
    assert point["held_out"]["fmr"] > 0.06
    assert point["held_out"]["fmr_interval"][0] <= point["held_out"]["fmr"] <= point["held_out"]["fmr_interval"][1]


def test_the_interval_holds_the_fmr_of_new_subjects_where_some_are_easy_to_imitate():
    random, held = np.random.default_rng(5), []
    (distance,), subject = skewed(random, 1000, 1, [0.0])
    new = distance[subject[:, None] != np.arange(1000)]
    for seed in range(40):
        (distance,), subject = skewed(random, 40, 8, [0.0])
        point, rates = trial(distance, subject, 0.001, seed)
        held.append(rates["fmr_interval"][0] <= np.mean(new <= point.threshold) <= rates["fmr_interval"][1])
    assert sum(held) >= 38


def test_the_open_set_holds_out_the_searching_subject():
    dataset = random_results(20, strangers=20)
    point = describe(dataset, QUICK)["results"][0]["fnir_at_fpir"][0]
    least = dataset.distance.values[0, 0, 0, 20:].min(axis=1)
    alarms = sum(least[at] <= np.sort(np.delete(least, at))[1] for at in range(20))
    assert (point["false_alarms"], point["held_out"]["false_alarms"]) == (2, alarms)


def test_a_binned_run_holds_out_as_far_as_its_candidates_reach():
    dataset = random_results(60, probes_each=2)
    exact, binned = (describe(one, QUICK)["results"][0]["fnmr_at_fmr"] for one in (dataset, without_matrix(dataset)))
    assert found(binned[1]) == found(exact[1])
    assert binned[0]["fnmr"] is not None
    assert binned[0]["held_out"] is None


def test_binned_regions_are_held_out_from_their_matrix(monkeypatch):
    subjects, points = np.repeat(np.arange(15), 3), np.random.default_rng(0).normal(size=(45, 4)).astype(np.float32)
    distance = np.linalg.norm(points[:, None] - points, axis=2)
    exact = region_row(distance, subjects, (distance, subjects))["fnmr_at_fmr"][0]
    monkeypatch.setattr("faceflow.results.all_pairs.MOST_RESAMPLED_PAIRS", 0)
    assert found(region_row(distance, subjects, (distance, subjects))["fnmr_at_fmr"][0]) == found(exact)


def test_a_threshold_with_too_many_false_matches_to_hold_is_not_judged(monkeypatch):
    dataset = random_results(40)
    whole = describe(dataset, QUICK)["results"][0]["fnmr_at_fmr"]
    monkeypatch.setattr("faceflow.metrics.held_out.MOST_FALSE_MATCHES", 10)
    lenient, strict = describe(dataset, QUICK)["results"][0]["fnmr_at_fmr"][:2]
    assert lenient["held_out"] is None
    assert found(strict) == found(whole[1])


def test_two_subjects_leave_none_to_choose_on():
    distance, owner = faces(2, 60)
    (row,) = rows_of([distance], owner)
    assert row["fnmr_at_fmr"][0]["fnmr"] is not None
    assert row["fnmr_at_fmr"][0]["held_out"] is row["working"]["held_out"] is None


def test_rates_say_how_few_false_matches_they_rest_on():
    dataset = random_results(60, strangers=10)
    (row,) = describe(dataset, Statistics(resamples=100, threshold=-9))["results"]
    told = [rests_on(row, rate) for rate in ("fnmr@1e-2", "fnmr@1e-3", "fnir@1e-1", "fmr", "eer", "rank1")]
    assert told == ["", "only 4 false matches", "only 1 false alarm", "no false match", "", ""]
