"""Verification rates with the subject bootstrap: each resample chooses its own threshold."""

import math
from functools import cached_property

import numpy as np

from faceflow.arrays import Array
from faceflow.metrics.bootstrap import Bootstrap, Estimate
from faceflow.metrics.verification import Bins, Scores

_MOST_THRESHOLDS = 1024
_FEARED_SDS = 3.0
"""How much easier to imitate than the mean an unseen subject is, in SDs between subjects. Chosen by simulation."""


class Comparisons:
    """Distances with the subjects behind them. NaN is left out.

    `genuine` and `genuine_subject` are (n,). `impostor` is (m,), and `impostor_subjects` holds an (m,) array for each
    side that has a subject. Binned impostors have none: only the genuine side is resampled then.
    """

    def __init__(
        self,
        bootstrap: Bootstrap,
        genuine: Array,
        genuine_subject: Array,
        impostor: Array | Bins,
        impostor_subjects: tuple[Array, ...] = (),
    ) -> None:
        self.scores = Scores(genuine, impostor)
        self._bootstrap = bootstrap
        done = ~np.isnan(genuine)
        self._genuine, self._subject = genuine[done].astype(np.float64), genuine_subject[done]
        self._impostor, self._sides = np.empty(0), []
        if not isinstance(impostor, Bins):
            done = ~np.isnan(impostor)
            self._impostor = impostor[done].astype(np.float64)
            self._sides = [side[done] % bootstrap.units for side in impostor_subjects]

    def eer(self) -> Estimate | None:
        point = self.scores.equal_error()
        if point is None:
            return None
        return self._centred(point.error, point.threshold, np.maximum(*self._curves[:2]).min(axis=1))

    def fnmr_at_fmr(self, target: float) -> Estimate | None:
        if not self.scores.can_measure(target):
            return None
        fmr, fnmr, excess = self._curves
        point = self.scores.at_fmr(target)

        def within(fmr: Array) -> Array:
            return np.asarray(np.where(fmr <= target, fnmr[-len(fmr) :], 1).min(axis=1))

        seen, drawn = within(fmr), fmr[1:]
        if not self._sides:  # whose they are is not known, but their count has its noise
            drawn = drawn + self._bootstrap.normal[:, None] * np.sqrt(fmr[0] / self.scores.impostors)
        unseen = np.outer(self._bootstrap.unseen, excess / self.scores.impostors)
        estimate = self._centred(point.fnmr, point.threshold, seen)
        lower = np.minimum(seen[1:] - within(drawn - unseen), estimate.draws)
        higher = np.minimum(within(drawn + unseen) - seen[1:], 1 - estimate.draws)
        return estimate._replace(leeway=(lower, higher))

    def fnmr(self, threshold: float) -> Estimate | None:
        return self._bootstrap.rate(self._genuine > threshold, self._subject)

    def fmr(self, threshold: float) -> Estimate | None:
        """None also for binned impostors, whose subjects are not known."""
        if not self._sides or not self.scores.impostors:
            return None
        accepted = self._impostor <= threshold
        events = np.sum([self._bootstrap.tally(side[accepted]) for side in self._sides], axis=0)
        feared = float(self.scores.fmr(threshold + _FEARED_SDS * self._subject_spread))
        return self._bootstrap.pair_rate(float(accepted.mean()), events, self._pairs, self.scores.impostors, feared)

    @cached_property
    def _subject_spread(self) -> float:
        """The SD between subjects' mean impostor distances, without what chance adds to it.

        It shows that some are easy to imitate even where the sample has too few false matches to.
        """
        finite = np.isfinite(self._impostor)
        if not finite.any():
            return 0.0
        centred = np.where(finite, self._impostor - self._impostor.mean(where=finite), 0)
        sums = np.sum([self._bootstrap.tally(side, centred) for side in self._sides], axis=0)
        chance = len(self._sides) * (centred @ centred)
        return math.sqrt(max(0.0, sums @ sums - chance) / (self._pairs @ self._pairs))

    @cached_property
    def _pairs(self) -> Array:
        return np.asarray(np.sum([self._bootstrap.tally(side) for side in self._sides], axis=0))

    @cached_property
    def _curves(self) -> tuple[Array, Array, Array]:
        """FMR and FNMR (1 + resamples, thresholds): the sample itself, then each resample. And (thresholds,)
        how many more false matches than their share the worst subject has, or one."""
        grid = self.scores.genuine_grid(_MOST_THRESHOLDS)  # the FNMR changes nowhere else
        bootstrap = self._bootstrap
        accepted = self._accepted(np.searchsorted(grid, self._genuine), self._subject % bootstrap.units, len(grid))
        weighted = bootstrap.weights.T @ accepted
        fnmr = np.vstack([self.scores.fnmr(grid), 1 - weighted / weighted[:, -1:]])
        fmr = self.scores.fmr(grid)
        if not self._sides:
            return np.broadcast_to(fmr, fnmr.shape), fnmr, np.ones(len(grid))
        near = self._impostor <= grid[-1]
        steps = np.searchsorted(grid, self._impostor[near])
        events = np.sum([self._accepted(steps, side[near], len(grid)) for side in self._sides], axis=0)
        draws = bootstrap.pair_draws(fmr, events, self._pairs, self.scores.impostors)
        excess = (events - np.outer(self._pairs, fmr)).max(axis=0, initial=1)
        return np.vstack([fmr, np.maximum.accumulate(draws, axis=1)]), fnmr, excess

    def _accepted(self, steps: Array, unit: Array, thresholds: int) -> Array:
        """(units, thresholds) accepted comparisons, given the first threshold that accepts each."""
        counts = np.bincount(unit * thresholds + steps, minlength=self._bootstrap.units * thresholds)
        return np.cumsum(counts.reshape(-1, thresholds), axis=1, dtype=np.float64)

    def _centred(self, value: float, threshold: float, on_grid: Array) -> Estimate:
        """Shift the resamples by what the grid of thresholds costs the sample itself."""
        draws = np.clip(on_grid[1:] + (value - on_grid[0]), 0, 1)
        rejected = np.bincount(self._subject, self._genuine > threshold) / len(self._subject)
        return Estimate(value, draws, self._bootstrap.unseen_share(self._subject), by_subject=rejected)
