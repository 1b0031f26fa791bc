"""Intervals and paired tests from resampling subjects.

This is the Bayesian bootstrap (Rubin, 1981): a resample gives every subject an exponential weight, so no group is ever
empty. One more, unseen subject counts against each end of an interval. That keeps it open at 0 and 100 %, and with one
trial a subject gives Clopper and Pearson's interval, up to the noise of resampling.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faceflow.arrays import Array
from faceflow.metrics.counting import count
from faceflow.metrics.rivals import NO_RIVALS, Rivals
from faceflow.metrics.significance import PairedTest, paired_test

MOST_UNITS = 1000
"""More subjects than this are resampled in this many groups, which keeps the variance and bounds the memory."""
_HEAVY_TAIL = 3
"""Chosen on simulated scores, so that the FMR's interval holds its level where a few subjects are easy to imitate."""


class Estimate(NamedTuple):
    value: float
    draws: Array  # (resamples,): the rate in each resample
    unseen: Array  # (resamples,): the unseen subject's share of each
    stretch: float = 1.0  # the factor in `unseen` that allows for a heavy tail; a paired difference omits it
    by_subject: Array | None = None  # (subjects,): each one's part of the rate, at the sample's own threshold
    counted: bool = False  # whether it is a plain share of trials, each of one subject
    leeway: tuple[Array | float, Array | float] = (0.0, 0.0)  # how far an unseen impostor lowers and raises each draw
    rivals: Rivals = NO_RIVALS

    def test(self, second: "Estimate") -> PairedTest:
        """Whether `second`, on the same subjects and resamples, differs by more than chance."""
        parts = [np.zeros(0) if one.by_subject is None else one.by_subject for one in (self, second)]
        moves = np.zeros(max(map(len, parts)))
        moves[: len(parts[1])] = parts[1]
        moves[: len(parts[0])] -= parts[0]
        counted, shared = self.counted and second.counted, second.rivals.less(self.rivals).variance(len(moves))
        # Where a few false matches set the threshold, resampling them shows too little of its noise.
        shared += float(np.var(self.leeway[0]) + np.var(second.leeway[0]))
        return paired_test(second.value - self.value, moves, second.draws - self.draws, counted=counted, shared=shared)


def mean_estimate(estimates: Sequence[Estimate]) -> Estimate:
    """They share their resamples, so the mean of their draws is a draw of their mean."""
    if len(estimates) == 1:
        return estimates[0]
    parts = [np.zeros(0) if one.by_subject is None else one.by_subject for one in estimates]
    parts = [np.pad(own, (0, max(map(len, parts)) - len(own))) for own in parts]
    value, draws, unseen = (np.mean(own, axis=0) for own in zip(*(one[:3] for one in estimates), strict=True))
    return Estimate(float(value), draws, unseen, by_subject=np.mean(parts, axis=0), counted=estimates[0].counted)


class Difference(NamedTuple):
    value: float
    interval: list[float]
    p_value: float


class Bootstrap:
    """Subjects are numbered from 0. Estimates that share a seed and a numbering are paired."""

    def __init__(self, subjects: int, *, resamples: int = 1000, confidence: float = 0.95, seed: int = 0) -> None:
        self.units = max(1, min(subjects, MOST_UNITS))
        random = np.random.default_rng(abs(seed))
        weights = random.standard_exponential((self.units + 1, resamples))
        self.unseen, self.weights = weights[0], weights[1:]
        self.normal = random.standard_normal(resamples)  # for noise of which only the variance is known
        self._tail = (1 - confidence) / 2

    def tally(self, subject: Array, counts: Array | None = None) -> Array:
        """(units,) sums of `counts` (n,), or of ones, by `subject` (n,)."""
        return self._by_unit(count(subject, counts))

    def _by_unit(self, by_subject: Array) -> Array:
        return np.bincount(np.arange(len(by_subject)) % self.units, by_subject, self.units)

    def rate(self, events: Array, subject: Array, rivals: Rivals = NO_RIVALS) -> Estimate | None:
        """The share of trials in which `events` (n,) bool is true; `subject` (n,) says whose each trial is."""
        return self.share(count(subject, events), count(subject), rivals)

    def share(self, events: Array, trials: Array, rivals: Rivals = NO_RIVALS) -> Estimate | None:
        """As `rate`, from each subject's numbers of events and of trials; both are (subjects,)."""
        if not trials.any():
            return None
        events, tried = events[: np.flatnonzero(trials)[-1] + 1], self._by_unit(trials)
        present = np.flatnonzero(tried)
        weights = self.weights[present]
        draws = self._by_unit(events)[present] @ weights / (tried[present] @ weights)
        value, parts = float(events.sum() / trials.sum()), events / trials.sum()
        return Estimate(value, draws, self.unseen_share(trials), by_subject=parts, counted=True, rivals=rivals)

    def unseen_share(self, trials: Array) -> Array:
        """The share of one more subject beside those with `trials` (subjects,). It has as many as a trial's owner."""
        unseen = self.unseen * (trials @ trials) / trials.sum()
        return np.asarray(unseen / (unseen + self._by_unit(trials) @ self.weights))

    def pair_draws(self, rates: Array, events: Array, pairs: Array, total: float, *, widen: bool = False) -> Array:
        """(resamples, k) draws of k `rates` among `total` pairs of subjects.

        `events` (units, k) and `pairs` (units,) count a pair under each of its subjects. Its weight is the product of
        theirs, to first order, which turns all resamples into one matrix product. The order is taken on the arcsine
        scale, on which the spread depends little on the rate. Few subjects understate that spread, which `widen`
        makes up for, about as Student's t would.
        """
        slope = 2 * total * np.sqrt(np.maximum(rates * (1 - rates), np.finfo(float).eps))
        influence = (events - np.outer(pairs, rates)) / slope
        if widen:
            influence *= 1 + 4 / max(2, int(np.count_nonzero(pairs)) - 2)
        angles = np.arcsin(np.sqrt(rates)) + self.weights.T @ influence
        return np.asarray(np.sin(np.clip(angles, 0, np.pi / 2)) ** 2)

    def pair_rate(self, rate: float, events: Array, pairs: Array, total: float, feared: float = 0.0) -> Estimate:
        """One rate among pairs, such as an FMR, with `events` (units,).

        The unseen subject is not wrong in every pair here, but in as many more than the mean as the worst one seen.
        Where that one stands out by more than chance, a few subjects cause most errors, and a sample has often missed
        the worst of them: the unseen subject is then worse still. Its own rate is at least `feared`, which the caller
        may know from the scores.
        """
        draws = self.pair_draws(np.array([rate]), events[:, None], pairs, total, widen=True)[:, 0]
        expected = rate * pairs
        worst = np.argmax(events - expected)
        excess = max(1.0, events[worst] - expected[worst])
        chance = max(1.0, math.sqrt(2 * math.log(self.units) * expected[worst]))  # the most of so many Poisson counts
        stretch = 1 + _HEAVY_TAIL * max(0.0, 1 - chance / excess)
        stretch = max(stretch, (feared - rate) * float(pairs @ pairs / pairs.sum()) / excess)
        unseen = self.unseen * excess * stretch
        return Estimate(
            rate, draws, unseen / (unseen + total), stretch, by_subject=rate * events / max(1, events.sum())
        )

    def interval(self, estimate: Estimate | None) -> list[float] | None:
        if estimate is None:
            return None
        lower, higher = estimate.leeway
        draws, seen = np.clip(estimate.draws + self._noise(estimate.rivals), 0, 1), 1 - estimate.unseen
        return self.ends(estimate.value, (draws - lower) * seen, 1 - (1 - draws - higher) * seen)

    def difference(self, first: Estimate, second: Estimate) -> Difference:
        """`second` minus `first`, with its two-sided p-value. The unseen subject moves all the way, up or down."""
        unseen = np.maximum(first.unseen / first.stretch, second.unseen / second.stretch)
        draws = np.clip(second.draws - first.draws + self._noise(second.rivals.less(first.rivals)), -1, 1)
        draws, value = draws * (1 - unseen), second.value - first.value
        low, high = draws - unseen - second.leeway[0], draws + unseen + first.leeway[0]
        return Difference(value, self.ends(value, np.maximum(low, -1), np.minimum(high, 1)), first.test(second).p_value)

    def _noise(self, rivals: Rivals) -> Array:
        return self.normal * math.sqrt(rivals.variance(self.units))

    def ends(self, value: float, low: Array, high: Array) -> list[float]:
        """An interval around `value`, from the draws for its low end and for its high end."""
        place = math.floor(self._tail * (len(low) - 1))
        least, most = np.partition(low, place)[place], np.partition(high, -1 - place)[-1 - place]
        return [min(value, float(least)), max(value, float(most))]
