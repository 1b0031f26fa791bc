"""Each metric against a plain, slow version of its definition."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faceflow.metrics.folds import fold_accuracy
from faceflow.metrics.histogram import condense
from faceflow.metrics.identification import cmc, mate_ranks
from faceflow.metrics.significance import mcnemar
from faceflow.metrics.verification import Bins, Scores
from tests.studies.made_up_results import slow_rank

quick = settings(max_examples=200, deadline=None, derandomize=True, database=None)
distance = st.one_of(
    st.integers(-3, 3).map(float),  # ties
    st.floats(-4, 4, width=32),
    st.sampled_from([math.nan, math.inf, -math.inf, -0.0]),
)
distances = st.lists(distance, max_size=25)
targets = st.sampled_from([0.0, 0.05, 0.1, 0.25, 0.3, 0.5, 1.0])


def real(values):
    return [value for value in values if not math.isnan(value)]


def slow_rates(genuine, impostor, threshold):
    return (
        Fraction(sum(value <= threshold for value in impostor), len(impostor)),
        Fraction(sum(not value <= threshold for value in genuine), len(genuine)),
    )


def slow_equal_error(genuine, impostor):
    rates = [slow_rates(genuine, impostor, threshold) for threshold in sorted(set(genuine + impostor))]
    return min(rates, key=lambda pair: abs(pair[0] - pair[1]))


def test_the_worked_examples():
    point = Scores([-0.3, -0.6, -0.9], [-0.1, -0.2, -0.4, -0.5, -0.7]).equal_error()
    assert point.error == pytest.approx(0.3667, abs=1e-4)
    assert point.threshold == pytest.approx(-0.45)
    assert Scores([1.0, 1.0], [1.0, 1.0, 1.0]).equal_error().error == 0.5
    assert Scores([1.0, 2.0], [4.0, 5.0]).equal_error() == (3.0, 0.0, 0.0)


@quick
@given(distances, distances)
def test_equal_error(genuine, impostor):
    scores = Scores(genuine, impostor)
    point, genuine, impostor = scores.equal_error(), real(genuine), real(impostor)
    if not genuine or not impostor:
        assert point is None
        return
    expected = slow_equal_error(genuine, impostor)
    assert (point.fmr, point.fnmr) == tuple(map(float, expected))
    assert slow_rates(genuine, impostor, point.threshold) == expected
    assert scores.eer_bound() == 0


@quick
@given(distances, distances, targets)
def test_fnmr_at_fmr(genuine, impostor, target):
    scores, genuine, impostor = Scores(genuine, impostor), real(genuine), real(impostor)
    assert scores.can_measure(target) == bool(genuine and impostor and 1 / len(impostor) <= target)
    if not genuine or not impostor:
        return
    allowed = [value for value in impostor if float(slow_rates(genuine, impostor, value)[0]) <= target]
    accepted = [value <= max(allowed) if allowed else value < min(impostor) for value in genuine]
    point = scores.at_fmr(target)
    assert point.fmr <= target
    assert point.fnmr == pytest.approx(1 - np.mean(accepted))
    assert scores.fnmr_bound(target) == 0


@quick
@given(distances, distances)
def test_roc(genuine, impostor):
    thresholds, fmr, fnmr = Scores(genuine, impostor).roc()
    genuine, impostor = real(genuine), real(impostor)
    assert bool(len(thresholds)) == bool(genuine and impostor)
    expected = [tuple(map(float, slow_rates(genuine, impostor, threshold))) for threshold in thresholds]
    assert list(zip(fmr, fnmr, strict=True)) == expected
    assert not expected or expected[-1] == (1, 0)


@quick
@given(st.lists(st.floats(-4, 4), min_size=1), st.lists(st.floats(-4, 3.9), min_size=1), targets, st.floats(-4, 4))
def test_binned_rates_are_within_their_bounds(genuine, impostor, target, threshold):
    edges = np.arange(-4, 4.1, 0.5)
    exact = Scores(genuine, impostor)
    binned = Scores(genuine, Bins(edges[:-1], edges[1:], np.histogram(impostor, edges)[0]))
    assert abs(binned.equal_error().error - exact.equal_error().error) <= binned.eer_bound() + 1e-12
    point = binned.at_fmr(target)
    assert exact.fmr(point.threshold) <= target
    assert abs(point.fnmr - exact.at_fmr(target).fnmr) <= binned.fnmr_bound(target) + 1e-12
    assert 0 <= binned.fmr(threshold) - exact.fmr(threshold) <= binned.fmr_bound(threshold) + 1e-12


def assert_condensed_is_exact(genuine, impostor, target, threshold):
    genuine, impostor = np.array(genuine, np.float32), np.array(impostor, np.float32)
    bins = condense(genuine, lambda: np.array_split(impostor, 3), [target], [threshold])
    exact, condensed = Scores(genuine, impostor), Scores(genuine, bins)
    assert condensed.impostors == exact.impostors
    assert condensed.equal_error() == exact.equal_error()
    if exact.measurable:
        np.testing.assert_equal(condensed.at_fmr(target), exact.at_fmr(target))
        assert condensed.at(threshold) == exact.at(threshold)
        assert condensed.eer_bound() == condensed.fnmr_bound(target) == condensed.fmr_bound(threshold) == 0
    return bins


@settings(quick, max_examples=100)
@given(distances, distances, targets, st.floats(-4, 4))
def test_condensing_odd_scores_is_exact(genuine, impostor, target, threshold):
    assert_condensed_is_exact(genuine, impostor, target, threshold)


@pytest.mark.parametrize(("middle", "spread"), [(0, 1), (-0.5, 0.1), (1000, 0.5)])
def test_condensing_many_scores_is_exact_and_small(middle, spread):
    random = np.random.default_rng(0)
    genuine, impostor = random.normal(middle - 2 * spread, spread, 3000), random.normal(middle, spread, 500_000)
    assert len(assert_condensed_is_exact(genuine, impostor, 1e-4, middle - spread).low) < 50_000


@quick
@given(st.lists(st.integers(0, 4), min_size=1, max_size=5), st.lists(st.integers(0, 4), max_size=6), st.data())
def test_ranks_and_cmc(probes, gallery, data):
    row = st.lists(distance, min_size=len(gallery), max_size=len(gallery))
    matrix = [data.draw(row) for _ in probes]
    expected = [slow_rank(values, subject, gallery) for values, subject in zip(matrix, probes, strict=True)]
    ranks = mate_ranks(np.array(matrix), np.array(probes), np.array(gallery, int))
    assert ranks.tolist() == expected
    assert cmc(ranks, range(1, 6)).tolist() == [np.mean([0 < rank <= k for rank in expected]) for k in range(1, 6)]


@pytest.mark.parametrize(("gained", "lost"), [(0, 0), (1, 0), (6, 0), (3, 3), (2, 12), (160, 28), (1500, 1400)])
def test_mcnemar(gained, lost):
    tail = Fraction(sum(math.comb(gained + lost, k) for k in range(min(gained, lost) + 1)), 2 ** (gained + lost))
    assert mcnemar(gained, lost) == pytest.approx(float(min(1, 2 * tail)), rel=1e-9, abs=0)


@quick
@given(st.lists(st.tuples(distance.filter(lambda value: value != -math.inf), st.booleans()), min_size=3, max_size=24))
def test_each_fold_is_judged_at_the_best_threshold_of_the_others(pairs):
    def right(chosen, threshold):
        return sum(value <= threshold if same else value > threshold for value, same in chosen)

    values, same = map(np.array, zip(*pairs, strict=True))
    result = fold_accuracy(values, same, np.arange(len(pairs)) % 3)
    for fold, (threshold, accuracy) in enumerate(zip(result.thresholds, result.accuracies, strict=True)):
        held, others = pairs[fold::3], [pair for place, pair in enumerate(pairs) if place % 3 != fold]
        assert right(others, threshold) == max(right(others, value) for value in [-math.inf, *real(values)])
        assert accuracy == right(held, threshold) / len(held)
    assert result.mean == pytest.approx(np.mean(result.accuracies))
