"""Paired tests over subjects, and their correction where many are read together."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple, TypeVar

import numpy as np

from faceflow.arrays import Array

_NULL_DRAWS = 20_000
_P = TypeVar("_P", float, float | None)


class PairedTest(NamedTuple):
    p_value: float  # two-sided
    cautious: float  # the same, but where that is McNemar's, this also allows for what subjects share
    least: float  # the p-value had every subject that moved gone the same way
    draws: Array  # (resamples,): the difference in each, which shows how tests go together


def mcnemar(gained: int, lost: int) -> float:
    """The two-sided exact p-value, from the counts of subjects that only one of two methods gets right."""
    trials, fewer = gained + lost, min(gained, lost)
    steps = np.arange(1, fewer + 1)
    log_choices = np.concatenate([[0.0], np.cumsum(np.log((trials - steps + 1) / steps))])
    return min(1.0, 2 * math.exp(np.logaddexp.reduce(log_choices) - trials * math.log(2)))


def paired_test(difference: float, moves: Array, draws: Array, *, counted: bool, shared: float) -> PairedTest:
    """Could `difference` arise if each subject's move were as likely to have gone the other way?

    `moves` (subjects,) are the changes in their parts of the rate. Where it is `counted` they are all its noise, and
    moves of one size give McNemar's exact test. Otherwise the noise is that of the resamples, `draws`.
    `shared` is further variance, from causes that several subjects have in common.
    """
    subjects, moves = len(moves), moves[np.abs(moves) > 1e-12]
    if not len(moves):
        return PairedTest(1.0, 1.0, 1.0, draws)
    sizes, variance = np.abs(moves), float(moves @ moves)
    least, exact = mcnemar(len(moves), 0), None
    if not counted or not math.isclose(moves.sum(), difference, abs_tol=1e-12):
        # The resamples spread about the difference, not about 0. And it is no surer than if all had moved one way.
        variance = max(float(draws.var()) + difference**2 / subjects, variance * (difference / sizes.sum()) ** 2)
    elif math.isclose(sizes.min(), sizes.max(), rel_tol=1e-6):
        exact = mcnemar(int((moves > 0).sum()), int((moves < 0).sum()))
    excess = abs(difference) - sizes.min()  # the correction for continuity
    normal = max(least, math.erfc(excess / math.sqrt(2 * (variance + shared)))) if excess > 0 else 1.0
    if exact is None:
        return PairedTest(normal, normal, least, draws)
    return PairedTest(exact, max(exact, normal) if shared > variance / 10 else exact, least, draws)


def corrected(tests: Sequence[PairedTest]) -> list[float]:
    """Each p-value as the chance that any of the tests would reach it (Westfall and Young's step-down method).

    Tests that go together cost little more than one, and a test in which few subjects moved costs nothing below its
    least p-value.
    """
    order = sorted((at for at, test in enumerate(tests) if test.least < 1), key=lambda at: tests[at].cautious)
    found = np.ones(len(tests))
    if order:
        ranked = [tests[at] for at in order]
        own, least = np.array([(test.cautious, test.least) for test in ranked]).T
        null = np.abs(_correlated_normals(np.array([test.draws for test in ranked])))
        null = np.minimum(null, _normal_scores(least)[:, None])
        greatest = np.maximum.accumulate(null[::-1])[::-1]
        chance = (1 + (greatest >= _normal_scores(own)[:, None]).sum(axis=1)) / (1 + _NULL_DRAWS)
        by_holm = own * np.triu(least <= own[:, None]).sum(axis=1)  # a bound that has no noise
        found[order] = np.maximum.accumulate(np.clip(chance, own, by_holm))
    return [float(p) for p in found]


def _normal_scores(p_values: Array) -> Array:
    return np.array([-NormalDist().inv_cdf(max(p / 2, 1e-300)) for p in p_values])


def _correlated_normals(draws: Array) -> Array:
    """(tests, _NULL_DRAWS), correlated as `draws` (tests, resamples) are. A test that does not vary stands alone."""
    centred = draws - draws.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    centred /= np.where(lengths > 1e-9, lengths, np.inf)
    correlation = centred @ centred.T
    np.fill_diagonal(correlation, 1)
    variances, axes = np.linalg.eigh(correlation)
    normals = np.random.default_rng(0).standard_normal((len(draws), _NULL_DRAWS))
    return np.asarray(axes * np.sqrt(np.maximum(variances, 0)) @ normals)


def holm(p_values: Sequence[_P]) -> list[_P]:
    """Holm's step-down correction, over the tests that have a p. scipy has none."""
    ranked = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    found = list(p_values)
    highest = 0.0
    for rank, (p, index) in enumerate(ranked):
        found[index] = highest = min(1.0, max(highest, (len(ranked) - rank) * p))
    return found
