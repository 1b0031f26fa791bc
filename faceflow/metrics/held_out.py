"""What a threshold achieves on subjects that it was not chosen on.

Subjects are dealt into folds. Each comparison is judged at the threshold that is chosen without the folds of its two
subjects, so every comparison is judged once, and every threshold is chosen on nearly all subjects, like the one that
is deployed. *Thresholds* are therefore a (folds, folds) table, by the two folds that were left out.
"""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from faceflow.arrays import Array
from faceflow.metrics.verification import Scores, midway

MOST_FOLDS = 50
MOST_FALSE_MATCHES = 1_000_000  # a threshold that accepts more is not judged, which bounds the memory


class Compared(NamedTuple):
    """Comparisons with the numbers of their two subjects; all (n,)."""

    distance: Array
    first: Array
    second: Array


Closest = Callable[[float], Iterable[Compared]]
"""Yields in parts, at least one, the impostor comparisons at or below a distance."""


def deal(subjects: int, seed: int) -> Array:
    """(subjects,) each one's fold."""
    return (np.random.default_rng(abs(seed)).permutation(max(subjects, 1)) % MOST_FOLDS).astype(np.int16)


class CrossFitting:
    def __init__(
        self,
        scores: Scores,
        fold: Array,
        genuine: Compared,
        closest: Closest,
        *,
        known_to: float = math.inf,
        by_subject: Array | None = None,
    ) -> None:
        """Where `closest` is complete only up to `known_to`, `by_subject` counts the impostors by first subject."""
        if scores.impostors > MOST_FALSE_MATCHES:
            known_to = min(known_to, scores.at_fmr(MOST_FALSE_MATCHES / scores.impostors).threshold)
        self._scores, self._fold, self._folds = scores, fold, int(fold.max()) + 1
        self.genuine, self._closest, self._known_to, self._by_subject = genuine, closest, known_to, by_subject
        self._near, self._limit = _Rest(np.empty(0), np.empty(0, np.int16), self._folds), math.nan

    def at_fmr(self, share: float | Array) -> Array | None:
        """The thresholds of `Scores.at_fmr`, each for this share of its impostors, to the nearest comparison."""
        allowed = np.maximum(np.round(share * self._impostors), np.greater(share, 0))
        needed, depth = np.minimum(allowed + 1, self._impostors), 1.25 * allowed.max() + 100
        if self._impostors.min() < 1:
            return None
        while (self._near.size < needed).any():
            if self._limit >= self._known_to:
                return None
            every = depth >= self._scores.impostors
            self._reach(math.inf if every else self._scores.at_fmr(depth / self._scores.impostors).threshold)
            depth *= 2
        strictest = np.nextafter(self._near.nth(allowed + 1), -np.inf)  # ties are all accepted, or none
        accepted = self._near.within(strictest)
        return np.where(accepted > 0, self._near.nth(accepted), strictest)

    def at_equal_error(self) -> Array | None:
        """The thresholds of `Scores.equal_error`. It sorts every comparison, so it is for small tests."""
        done = ~np.isnan(self.genuine.distance)
        genuine = _Rest(self.genuine.distance[done], self._cells(self.genuine)[done], self._folds)
        if not self._reach(math.inf) or min(genuine.size.min(), self._near.size.min()) < 1:
            return None
        impostors, every = self._near, np.union1d(genuine.distance, self._near.distance)

        def excess(at: Array) -> Array:
            return np.asarray(
                impostors.within(at) * genuine.size - (genuine.size - genuine.within(at)) * impostors.size
            )

        first = every[_least(lambda place: excess(every[place]) >= 0, len(every) - 1, genuine.size.shape)]
        last = np.fmax(*(rest.nth(rest.within(np.nextafter(first, -np.inf))) for rest in (genuine, impostors)))
        following = np.fmin(*(rest.nth(rest.within(first) + 1) for rest in (genuine, impostors)))
        is_past = np.isnan(last) | (excess(first) < -excess(last))
        with np.errstate(invalid="ignore"):  # between the two infinities
            return np.asarray(np.vectorize(midway)(*np.where(is_past, [first, following], [last, first])))

    def fmr_of_rest(self, thresholds: Array) -> Array | None:
        """(folds, folds) the FMR of each threshold on the subjects that were not left out."""
        if self._impostors.min() < 1 or not self._reach(thresholds.max()):
            return None
        return np.asarray(self._near.within(thresholds) / self._impostors)

    def false_matches(self, thresholds: Array) -> int | None:
        if (most := float(thresholds.max())) <= self._limit:
            return int(np.count_nonzero(self._near.distance <= thresholds.ravel()[self._near.cell]))
        if most > self._known_to:
            return None
        return sum(int(np.count_nonzero(self.accepts(part, thresholds))) for part in self._closest(most))

    def accepts(self, compared: Compared, thresholds: Array) -> Array:
        return np.asarray(compared.distance <= thresholds.ravel()[self._cells(compared)])

    def _cells(self, compared: Compared) -> Array:
        first, second = (self._fold.take(subject, mode="wrap") for subject in compared[1:])
        return np.asarray(first * self._folds + second)

    @cached_property
    def _impostors(self) -> Array:
        """(folds, folds) how many remain without each two folds."""
        counts: Array = np.zeros(self._folds**2)
        if self._by_subject is None:
            for part in self._closest(math.inf):
                counts += np.bincount(self._cells(part), minlength=len(counts))
        else:  # their second subjects are taken to be spread as the folds are
            counts = np.bincount(self._fold[: len(self._by_subject)], self._by_subject, self._folds)
            counts = np.outer(counts, np.bincount(self._fold) / len(self._fold))
        both = np.reshape(counts, (self._folds, -1))
        both = both + both.T - np.diag(both.diagonal())
        return _without(np.sum(counts), both.sum(1)[:, None], both.sum(1), both)

    def _reach(self, limit: float) -> bool:
        """Hold the impostors up to this distance, and say whether they are all known."""
        known = min(limit, self._known_to)
        if not known <= self._limit and not math.isnan(known):
            distances, cells = zip(*((part.distance, self._cells(part)) for part in self._closest(known)), strict=True)
            self._near, self._limit = _Rest(np.concatenate(distances), np.concatenate(cells), self._folds), known
        return limit <= self._known_to


class _Rest:
    """Comparisons in order. Its methods take and give (folds, folds) tables, of those that neither fold is in."""

    def __init__(self, distance: Array, cell: Array, folds: int) -> None:
        order = np.argsort(distance)
        self.distance, self.cell = distance[order].astype(np.float64), cell[order]
        # Each place is filed under its folds and under the pair of them, so a search counts those before any place.
        first, second = np.divmod(self.cell.astype(np.int64), folds)
        place, apart, step = np.arange(len(order)), first != second, len(order) + 1
        a, b = np.indices((folds, folds))
        pair = folds * (1 + np.minimum(a, b)) + np.maximum(a, b)
        keys = [first * step + place, (second * step + place)[apart], (pair.ravel()[self.cell] * step + place)[apart]]
        self._keys, self._starts = np.sort(np.concatenate(keys)), np.stack([a, b, pair]) * step
        self._before = self._keys.searchsorted(self._starts)
        self.size = self._among(np.full((folds, folds), len(order)))

    def within(self, thresholds: Array) -> Array:
        return self._among(self.distance.searchsorted(thresholds, "right"))

    def nth(self, rank: Array) -> Array:
        """The distance of this rank, counted from 1, or NaN where there is none."""
        count = _least(lambda count: self._among(count) >= rank, len(self.distance), rank.shape)
        return np.where((rank < 1) | (rank > self.size), np.nan, self.distance[count - 1])

    def _among(self, closest: Array) -> Array:
        return _without(closest, *(self._keys.searchsorted(self._starts + closest) - self._before))


def _without(every: Array, of_first: Array, of_second: Array, of_both: Array) -> Array:
    """On the diagonal only one fold is left out."""
    return np.asarray(every - of_first - (of_second - of_both) * (1 - np.eye(len(of_both), dtype=int)))


def _least(holds: Callable[[Array], Array], most: int, shape: tuple[int, ...]) -> Array:
    """For each element, the least whole number from which a condition holds, or `most`."""
    low, high = np.zeros(shape, np.intp), np.full(shape, most)
    while (low < high).any():
        middle = (low + high) // 2
        found = holds(middle)
        low, high = np.where(found, low, np.minimum(middle + 1, high)), np.where(found, middle, high)
    return high
