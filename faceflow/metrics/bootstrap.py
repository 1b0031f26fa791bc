"""Intervals and paired tests from resampling subjects.

This is the Bayesian bootstrap (Rubin, 1981): a resample gives every subject an exponential weight, so no group is ever
empty. One more, unseen subject counts against each end of an interval. That keeps it open at 0 and 100 %, and with one
trial a subject gives Clopper and Pearson's interval and McNemar's exact p-value, up to the noise of resampling.
"""

import math
from typing import NamedTuple

import numpy as np

from faceflow.arrays import Array

MOST_UNITS = 1000
"""More subjects than this are resampled in this many groups, which keeps the variance and bounds the memory."""
_HEAVY_TAIL = 3
"""Chosen on simulated scores, so that the FMR's interval holds its level where a few subjects are easy to imitate."""


class Estimate(NamedTuple):
    value: float
    draws: Array  # (resamples,): the rate in each resample
    unseen: Array  # (resamples,): the unseen subject's share of each
    stretch: float = 1.0  # the factor in `unseen` that allows for a heavy tail; a paired difference omits it
    by_subject: Array | None = None  # (subjects,): each one's own rate, NaN if it has no trial


class Difference(NamedTuple):
    value: float
    interval: list[float]
    p_value: float


class Bootstrap:
    """Subjects are numbered from 0. Estimates that share a seed and a numbering are paired."""

    def __init__(self, subjects: int, *, resamples: int = 1000, confidence: float = 0.95, seed: int = 0) -> None:
        self.units = max(1, min(subjects, MOST_UNITS))
        weights = np.random.default_rng(abs(seed)).standard_exponential((self.units + 1, resamples))
        self._unseen, self.weights = weights[0], weights[1:]
        self._tail = (1 - confidence) / 2

    def tally(self, subject: Array, counts: Array | None = None) -> Array:
        """(units,) sums of `counts` (n,), or of ones, by `subject` (n,)."""
        return np.bincount(subject % self.units, counts, self.units)

    def rate(self, events: Array, subject: Array) -> Estimate | None:
        """The share of trials in which `events` (n,) bool is true; `subject` (n,) says whose each trial is."""
        if not len(events):
            return None
        trials = self.tally(subject)
        present = np.flatnonzero(trials)
        weights = self.weights[present]
        draws = self.tally(subject, events)[present] @ weights / (trials[present] @ weights)
        return Estimate(float(events.mean()), draws, self.unseen_share(subject), by_subject=own_rates(events, subject))

    def unseen_share(self, subject: Array) -> Array:
        """The share that one more subject would have beside those of `subject` (n,)."""
        subjects = self.tally(np.unique(subject))
        present = np.flatnonzero(subjects)
        return np.asarray(self._unseen / (self._unseen + subjects[present] @ self.weights[present]))

    def pair_draws(self, rates: Array, events: Array, pairs: Array, total: int) -> Array:
        """(resamples, k) draws of k `rates` among `total` pairs of subjects.

        `events` (units, k) and `pairs` (units,) count a pair under each of its subjects. Its weight is the product of
        theirs, to first order, which turns all resamples into one matrix product. The order is taken on the arcsine
        scale, on which the spread depends little on the rate.
        """
        slope = 2 * total * np.sqrt(np.maximum(rates * (1 - rates), np.finfo(float).eps))
        influence = (events - np.outer(pairs, rates)) / slope
        angles = np.arcsin(np.sqrt(rates)) + self.weights.T @ influence
        return np.asarray(np.sin(np.clip(angles, 0, np.pi / 2)) ** 2)

    def pair_rate(self, rate: float, events: Array, pairs: Array, total: int) -> Estimate:
        """One rate among pairs, such as an FMR, with `events` (units,).

        The unseen subject is not wrong in every pair here, but in as many more than the mean as the worst one seen.
        Where that one stands out by more than chance, a few subjects cause most errors, and a sample has often missed
        the worst of them: the unseen subject is then worse still.
        """
        draws = self.pair_draws(np.array([rate]), events[:, None], pairs, total)[:, 0]
        expected = rate * pairs
        worst = np.argmax(events - expected)
        excess = max(1.0, events[worst] - expected[worst])
        chance = max(1.0, math.sqrt(2 * math.log(self.units) * expected[worst]))  # the most of so many Poisson counts
        stretch = 1 + _HEAVY_TAIL * max(0.0, 1 - chance / excess)
        unseen = self._unseen * excess * stretch
        return Estimate(rate, draws, unseen / (unseen + total), stretch)

    def interval(self, estimate: Estimate | None) -> list[float] | None:
        if estimate is None:
            return None
        low = estimate.draws * (1 - estimate.unseen)
        return self._ends(estimate.value, low, low + estimate.unseen)

    def difference(self, first: Estimate, second: Estimate) -> Difference:
        """`second` minus `first`, with its two-sided p-value.

        The unseen subject moves either way, by as much as those who moved at all.
        """
        unseen = np.maximum(first.unseen / first.stretch, second.unseen / second.stretch)
        draws = (second.draws - first.draws) * (1 - unseen)
        move = unseen * _typical_move(first.by_subject, second.by_subject)
        low, high = draws - move, draws + move
        against = min(np.count_nonzero(low <= 0), np.count_nonzero(high >= 0))
        value = second.value - first.value
        return Difference(value, self._ends(value, low, high), min(1.0, 2 * (int(against) + 1) / (len(draws) + 1)))

    def _ends(self, value: float, low: Array, high: Array) -> list[float]:
        place = math.floor(self._tail * (len(low) - 1))
        least, most = np.partition(low, place)[place], np.partition(high, -1 - place)[-1 - place]
        return [min(value, float(least)), max(value, float(most))]


def own_rates(events: Array, subject: Array) -> Array:
    """(subjects,) the share of each one's trials in which `events` (n,) is true; NaN without trials."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.bincount(subject, events) / np.bincount(subject))


def _typical_move(first: Array | None, second: Array | None) -> float:
    """The RMS change among the subjects whose rate changed; all the way, where none shows how far one would."""
    if first is None or second is None:
        return 1.0
    moves = np.abs(first[: len(second)] - second[: len(first)])
    moves = moves[moves > 0]
    return math.sqrt(np.mean(moves**2)) if len(moves) else 1.0
