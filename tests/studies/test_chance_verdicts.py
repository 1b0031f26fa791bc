"""`compare` between equally good systems, and between unequal ones."""

import numpy as np
import pytest

from faceflow.experiment.statistics import Statistics
from faceflow.studies.statistics import describe
from tests.studies.made_up_results import compare, results_of, with_misses
from tests.studies.test_failed_comparisons import HARDEST, SCORES, imported, without


def missing(probes, each=10, subjects=30):
    subject = np.repeat(np.arange(subjects), each)
    distance = 1.0 * (subject[:, None] != np.arange(subjects))
    distance[probes, subject[probes]] = 2
    return results_of(distance, subject.astype(str), np.arange(subjects).astype(str))


@pytest.mark.parametrize(("people", "regression"), [(2, False), (5, False), (6, True)])
def test_the_probes_of_one_subject_count_once(people, regression):
    comparison = compare(missing(np.arange(0)), missing(np.arange(10 * people)), rates=["rank1"])
    assert comparison["rows"][0]["rates"][0]["p_value"] == pytest.approx(2 * 0.5**people)
    assert comparison["regression"] == regression


def test_the_summary_tests_over_subjects_too():
    one, other = missing(np.arange(0)), missing(np.arange(20))
    distance = np.concatenate([one.distance.values, other.distance.values], axis=2)
    both = results_of(distance, one.probe_subject, one.gallery_subject, committees=("single", "nearest"))
    change = describe(both, Statistics())["differences"][0]["rank1"]
    assert (change["lost"], change["p_value"]) == (20, pytest.approx(0.5))


def test_one_small_loss_among_many_rows_is_no_regression():
    """In each of eight rows 20 probes change, and in one of them 15 are losses."""
    runs = np.tile(1 - np.eye(40), (2, 1, 1, 8, 1, 1))
    random = np.random.default_rng(0)
    for row in range(8):
        lost, gained = np.split(random.permutation(40)[:20], [15 if row == 0 else 10])
        runs[0, 0, 0, row, gained, gained] = runs[1, 0, 0, row, lost, lost] = 2
    names, rows = np.arange(40).astype(str), tuple("abcdefgh")
    before, after = (results_of(distance, names, names, committees=rows) for distance in runs)
    comparison = compare(before, after, rates=["rank1"])
    change = comparison["rows"][0]["rates"][0]
    assert change["p_value"] < 0.05 < change["corrected_p_value"] and not comparison["regression"]


def test_rates_that_did_not_change_or_that_say_the_same_cost_no_power():
    assert compare(with_misses([]), with_misses(list(range(7))))["regression"]


def test_losing_the_hardest_comparisons_is_a_regression_and_no_gain(tmp_path):
    whole, lossy = (imported(tmp_path, scores).arrays for scores in (SCORES, without(SCORES, (HARDEST, HARDEST))))
    verdicts = {one["rate"]: one["verdict"] for one in compare(whole, lossy)["rows"][0]["rates"]}
    assert verdicts["failure_rate"] == "worse" and "better" not in verdicts.values()


def test_one_enrolled_face_that_resembles_everyone_counts_once():
    subject, random = np.repeat(np.arange(30), 4), np.random.default_rng(0)
    lost, names = np.flatnonzero((random.random(120) < 0.2) & (subject > 0)), np.arange(30).astype(str)

    def run(rivals):
        distance = 1.0 * (subject[:, None] != np.arange(30))
        distance[lost[: len(rivals)], rivals] = -1
        nearest = distance.argsort(1)[None, None, None]
        dataset = results_of(distance, subject.astype(str), names).drop_dims("candidate", errors="ignore")
        return dataset.assign(candidate_entry=((*dataset["rank"].dims, "candidate"), nearest))

    for rivals, regression in ((0 * lost, False), ((subject[lost] + random.integers(1, 30, len(lost))) % 30, True)):
        assert compare(run(lost[:0]), run(rivals), rates=["rank1"])["regression"] == regression
