"""A search's threshold keeps strangers out, although the run had none."""

import numpy as np
import pytest
from scipy import special, stats

from faceflow.experiment.statistics import Statistics
from faceflow.metrics.identification import search_threshold
from faceflow.report import deploying
from faceflow.report.rows import ResultRows
from faceflow.report.wording import percent
from faceflow.results.score_scale import spelled
from faceflow.results.searches import Searches
from tests.report.summaries import summary_of
from tests.studies.made_up_results import results_of
from tests.studies.test_large_runs import made_up


def row_of(dataset, **settings):
    results = Searches(dataset, Statistics(resamples=100, **settings))
    return results.measure(results.rows[0]).summary()


def searched(probes, seed=0):
    """100 subjects with two entries each. The first probe failed."""
    subjects, enrolled = np.arange(probes) % 100, np.arange(200) % 100
    distance = np.random.default_rng(seed).standard_normal((probes, 200), np.float32)
    distance[is_mate := subjects[:, None] == enrolled] -= 4
    distance[0] = np.nan
    return results_of(distance, subjects, enrolled), distance.astype(float), is_mate


@pytest.mark.parametrize("fpir", [0.01, 0.001])
def test_the_fit_finds_the_quantile_of_gumbels_law_despite_some_twins(fpir):
    nearest = stats.gumbel_l.ppf(np.linspace(0, 1, 2001)[1:-1], 0.5, 0.03)
    nearest[:40] = 0.1
    found = search_threshold(nearest, np.arange(len(nearest)), fpir)
    assert found == pytest.approx(stats.gumbel_l.ppf(fpir, 0.5, 0.03), abs=1e-3)


def test_with_few_strangers_it_stops_just_short_of_the_nearest():
    assert search_threshold(np.array([-0.7, -0.4, -0.3, -0.2, -0.1]), np.arange(5), 0.01) == np.nextafter(-0.7, -1)


@pytest.mark.parametrize("subjects", [40, 200])
def test_a_twin_with_many_probes_does_not_shut_out_the_mates(subjects):
    subject = np.append(np.arange(subjects), np.zeros(subjects // 4, int))
    distance = np.random.default_rng(0).normal(0.8, 0.05, (len(subject), subjects))
    distance[subject[:, None] == np.arange(subjects)] -= 0.5
    distance[subject == 0, 1] -= 0.5
    row, mates = row_of(results_of(distance, subject, range(subjects))), distance[np.arange(len(subject)), subject]
    assert row["search"]["fnir"] == pytest.approx((mates > row["working"]["threshold"]).mean())
    assert row["search"]["fnir"] < 0.05  # among 200, the twin's pairs alone make up an FMR of 0.1 %


@pytest.mark.parametrize("scale", [lambda z: special.expit(6 * z - 21), np.exp, lambda z: np.maximum(z - 3.3, 0)])
def test_a_skewed_scale_admits_three_per_cent_at_most_and_the_report_tells_it(scale):
    subject = np.arange(1000) % 200
    similarity = np.random.default_rng(0).standard_normal((1000, 200)) + 6 * (subject[:, None] == np.arange(200))
    row = row_of(dataset := results_of(-scale(similarity), subject, range(200)))
    assert row["search"]["fpir"] <= 0.03 and row["search"]["fnir"] < 0.03
    (told,) = deploying.advice(ResultRows(summary_of(dataset) | {"results": [row]}))
    assert f"That admits {percent(row['search']['fpir']).rstrip('%').strip()}" in told


@pytest.mark.parametrize("probes", [60, 301])
def test_its_rates_are_those_of_the_probes_without_and_with_their_mates(probes):
    dataset, distance, is_mate = searched(probes)
    point = row_of(dataset)["search"]
    accepted = distance <= point["threshold"]
    assert point["fpir"] == pytest.approx((accepted & ~is_mate)[1:].any(axis=1).mean()) and point["fpir"] < 0.03
    assert point["fnir"] == pytest.approx(1 - (accepted & is_mate).any(axis=1).mean())


def test_new_strangers_stay_out_where_the_working_threshold_admits_many():
    row, strangers = row_of(searched(500)[0]), np.random.default_rng(1).standard_normal((5000, 200)).min(axis=1)
    assert (strangers <= row["search"]["threshold"]).mean() < 0.03
    assert (strangers <= row["working"]["threshold"]).mean() > 0.15


def test_a_deployed_threshold_is_kept_and_the_report_says_what_it_lets_in():
    dataset, distance, is_mate = searched(60)
    point = (row := row_of(dataset, threshold=-2.5))["search"]
    assert point["threshold"] == -2.5
    assert point["fpir"] == pytest.approx(((distance <= -2.5) & ~is_mate)[1:].any(axis=1).mean())
    (told,) = deploying.advice(ResultRows(summary_of(dataset) | {"results": [row]}))
    assert f"In a search of this gallery, the threshold accepts {100 * point['fpir']:.1f}" in told


def test_a_threshold_that_shuts_out_tied_strangers_is_not_rounded_onto_them():
    (told,) = deploying.advice(ResultRows(summary_of(results_of(1 - np.eye(50), range(50), range(50)))))
    assert "this gallery, accept a distance of 0.9999999999999999 or less" in told


@pytest.mark.parametrize("tie", [0.7, 0.3, -0.7, -0.3, 12.1])
@pytest.mark.parametrize("side", [-1, 1])
def test_nor_onto_a_round_score_that_was_stored_in_32_bits(tie, side):
    stored = float(np.float32(tie))
    shown = float(spelled(np.nextafter(stored, side * np.inf)))
    assert np.sign(shown - tie) == np.sign(shown - stored) == side and shown == pytest.approx(tie)
    assert spelled(stored) == str(tie)


@pytest.mark.parametrize("search", ["adaptive", "exhaustive"])
def test_the_table_warns_that_a_mate_cuts_an_adaptive_search_short(search):
    rows = ResultRows(summary_of(searched(60)[0]) | {"grids": {"pca": {"search": search}}})
    assert ("real strangers" in deploying.for_searches(rows).caption) == (search == "adaptive")


def with_margin(dataset, probes, gallery):
    lane = "recognizer", "eyes"
    return dataset.assign(probe_margin=((*lane, "probe"), [[probes]]), gallery_margin=(lane, [[gallery]]))


def test_probes_that_hardening_has_learnt_from_are_moved_by_its_margin_and_no_others():
    dataset, distance, is_mate = searched(301)
    margins = 0.25 * (np.arange(301) % 100 < 60)
    nearest = np.where(is_mate, np.inf, distance).min(axis=1) - margins
    row = row_of(with_margin(dataset, margins, 0.125))
    plain, new = row_of(dataset)["working"], row["working"]["new_people"]
    assert plain["new_people"] is None and row["working"] == plain | {"new_people": new}
    assert new["threshold"] == pytest.approx(plain["threshold"] - margins.mean() - 0.125)
    assert new["fnmr"] == pytest.approx((distance[1:][is_mate[1:]] > new["threshold"]).mean())
    assert row["search"]["threshold"] == pytest.approx(search_threshold(nearest[1:], np.arange(1, 301) % 100, 0.01))
    deployed = row_of(with_margin(dataset, margins, 0.125), threshold=-3.0)["search"]
    assert (deployed["threshold"], deployed["fpir"]) == (-3, pytest.approx((nearest[1:] <= -3).mean()))


def test_the_report_gives_the_threshold_for_new_people_only_where_there_is_a_margin():
    dataset = searched(60)[0]
    plain, hard = (ResultRows(summary_of(one)) for one in (dataset, with_margin(dataset, np.full(60, 0.25), 0.25)))

    def told(rows):
        return [*deploying.advice(rows), deploying.held_out(rows).caption, deploying.for_searches(rows).caption]

    advice, held_out, searches = told(hard)
    working = hard.all[0]["working"]
    stricter, fnmr = working["threshold"] - 0.5, working["new_people"]["fnmr"]
    assert f"not seen, accept a distance of {spelled(stricter)} or less. That rejects {percent(fnmr)}" in advice
    assert "stricter thresholds" in held_out and "learnt" in searches
    ((*_, threshold, replaced, rejected),) = deploying.for_strangers(hard)[0].rows
    assert (threshold, replaced, rejected.value) == (stricter, working["threshold"], fnmr)
    assert "learnt" not in " ".join(told(plain)) and not deploying.for_strangers(plain)[0].rows


def test_a_margin_too_small_to_spell_gets_no_sentence():
    rows = ResultRows(summary_of(with_margin(searched(60)[0], np.zeros(60), 1e-7)))
    assert rows.all[0]["working"]["new_people"] and "learnt" not in deploying.advice(rows)[0]


@pytest.mark.parametrize("candidates", [1, 50])
def test_a_large_run_finds_it_even_if_all_candidates_are_mates(candidates):
    whole, large = (row_of(dataset.isel(candidate=slice(candidates)))["search"] for dataset in made_up(300, 400))
    assert whole == large and 0 < whole["fpir"] < 0.03
