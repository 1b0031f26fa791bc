"""The paper's t-tests, d', and a bootstrap over participants and pairs."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from scipy import sparse, stats

from faceflow.arrays import Array

LEVEL = 0.95
RESAMPLES = 2_000
_WEIGHTS_AT_ONCE = 4_000_000


class TTest(TypedDict):
    participants: int
    difference: float | None
    t: float | None
    df: int | None
    p: float | None


def t_test(differences: Array) -> TTest:
    """Two-sided, of the mean against 0, leaving out NaN. Without spread, t and p are not defined."""
    values = differences[~np.isnan(differences)]
    count = len(values)
    test = TTest(participants=count, difference=float(values.mean()) if count else None, t=None, df=None, p=None)
    if count < 2 or np.ptp(values) < 1e-12:
        return test
    result = stats.ttest_1samp(values, 0)
    return test | {"t": float(result.statistic), "df": int(result.df), "p": float(result.pvalue)}


def t_interval(values: Array) -> list[float] | None:
    """Of the mean. It is scaled here, since scipy gives NaN for values without spread."""
    if len(values) < 2:
        return None
    return [float(values.mean() + t * stats.sem(values)) for t in stats.t.interval(LEVEL, len(values) - 1)]


def d_prime(said_same: Array, same: Array) -> tuple[float, float] | None:
    """d' and the criterion c (above 0: leaning to "different") from two (trials,) bool; None without both truths.

    Half a trial is added to each count (the log-linear rule), which keeps a perfect score finite.
    """
    if same.all() or not same.any():
        return None
    hit, false_alarm = stats.norm.ppf([(said_same[kind].sum() + 0.5) / (kind.sum() + 1) for kind in (same, ~same)])
    return float(hit - false_alarm), float(-(hit + false_alarm) / 2)


class TwoWayBootstrap:
    """Resamples participants and pairs, each with replacement: a trial counts as often as both were drawn.

    Same-person and different-person pairs are drawn apart, as the design fixes their numbers. All arguments have
    one value a trial; participants and pairs are numbered from 0.
    """

    def __init__(self, participant: Array, pair: Array, same: Array) -> None:
        self._participant, self._pair = participant, pair
        self._shape = (int(participant.max()) + 1, int(pair.max()) + 1)
        self._strata = [kind for kind in (np.unique(pair[same]), np.unique(pair[~same])) if len(kind)]

    def means(self, measures: Sequence[tuple[Array, Array]]) -> Array:
        """(measures, resamples): for each (trials to include, their values), the mean of the participants' means.

        Every measure sees the same resamples, so their differences are paired. NaN where no trial was drawn.
        """
        random = np.random.default_rng(0)
        tables = [
            (self._table(chosen, values), self._table(chosen, np.ones(len(values)))) for chosen, values in measures
        ]
        step = max(1, _WEIGHTS_AT_ONCE // max(self._shape))
        batches = []
        for start in range(0, RESAMPLES, step):
            size = min(step, RESAMPLES - start)
            people, pairs = _draw_counts(self._shape[0], size, random), np.zeros((self._shape[1], size))
            for stratum in self._strata:
                pairs[stratum] = _draw_counts(len(stratum), size, random)
            batches.append([_mean_of_means(sums @ pairs, counts @ pairs, people) for sums, counts in tables])
        return np.concatenate(batches, axis=1)

    def _table(self, chosen: Array, values: Array) -> sparse.csr_array:
        cells = (self._participant[chosen], self._pair[chosen])
        return sparse.csr_array((values[chosen].astype(float), cells), shape=self._shape)


def percentile_interval(resampled: Array) -> list[float] | None:
    drawn = resampled[~np.isnan(resampled)]
    return np.quantile(drawn, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]).tolist() if len(drawn) else None


def _draw_counts(items: int, resamples: int, random: np.random.Generator) -> Array:
    """(items, resamples): how often each item is drawn."""
    drawn = random.integers(items, size=(items, resamples)) * resamples + np.arange(resamples)
    return np.bincount(drawn.ravel(), minlength=items * resamples).reshape(items, resamples)


def _mean_of_means(sums: Array, counts: Array, people: Array) -> Array:
    weights = people * (counts > 0)
    total = weights.sum(axis=0)
    means: Array = (weights * sums / np.maximum(counts, 1)).sum(axis=0) / np.where(total > 0, total, np.nan)
    return means
