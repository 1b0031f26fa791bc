"""A search's threshold keeps strangers out, although the run had none."""

import numpy as np
import pytest
from scipy import stats

from faceflow.experiment.statistics import Statistics
from faceflow.metrics.identification import search_threshold
from faceflow.report import deploying
from faceflow.report.rows import ResultRows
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
    assert search_threshold(nearest, fpir) == pytest.approx(stats.gumbel_l.ppf(fpir, 0.5, 0.03), abs=1e-3)


def test_with_few_strangers_it_stops_just_short_of_the_nearest():
    assert search_threshold(np.array([-0.7, -0.4, -0.3, -0.2, -0.1]), 0.01) == np.nextafter(-0.7, -1)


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


@pytest.mark.parametrize("search", ["adaptive", "exhaustive"])
def test_the_table_warns_that_a_mate_cuts_an_adaptive_search_short(search):
    rows = ResultRows(summary_of(searched(60)[0]) | {"grids": {"pca": {"search": search}}})
    assert ("real strangers" in deploying.for_searches(rows).caption) == (search == "adaptive")


@pytest.mark.parametrize("candidates", [1, 50])
def test_a_large_run_finds_it_even_if_all_candidates_are_mates(candidates):
    whole, large = (row_of(dataset.isel(candidate=slice(candidates)))["search"] for dataset in made_up(300, 400))
    assert whole == large and 0 < whole["fpir"] < 0.03
