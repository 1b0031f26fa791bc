"""Verification error rates, defined as in bob.measure.

Scores are distances, and one at or below the threshold is accepted. NaN is a comparison that was not completed, and is
left out. A rate with nothing to count is NaN.
"""

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from faceflow.arrays import Array


class Bins(NamedTuple):
    """Impostor distances known only to lie in sorted, disjoint ranges; all (bins,)."""

    low: Array
    high: Array
    counts: Array


class OperatingPoint(NamedTuple):
    threshold: float
    fmr: float
    fnmr: float

    @property
    def error(self) -> float:
        """The mean of the two rates: the EER, at the point where they are closest."""
        return (self.fmr + self.fnmr) / 2


def completed(distances: ArrayLike) -> Array:
    """The distances that are not NaN, sorted, as (n,) float64."""
    return _ordered(distances).astype(np.float64, copy=False)


def _ordered(distances: ArrayLike) -> Array:
    """As `completed`, but float32 stays so."""
    ordered = np.sort(distances, axis=None)
    ordered = ordered if ordered.dtype == np.float32 else ordered.astype(np.float64, copy=False)
    return ordered[: ordered.searchsorted(ordered.dtype.type(np.nan))]


def rounded_down(thresholds: ArrayLike, like: Array) -> Array:
    """Thresholds that accept the same distances, in the type of `like`, which NumPy would otherwise copy to theirs."""
    exact = np.asarray(thresholds, np.float64)
    if like.dtype != np.float32:
        return exact
    with np.errstate(over="ignore"):
        rounded = exact.astype(np.float32)
        return np.where(rounded > exact, np.nextafter(rounded, -np.inf), rounded)


def _up_to(ordered: Array, thresholds: ArrayLike) -> Array:
    """How many are at or below each threshold."""
    return np.asarray(ordered.searchsorted(rounded_down(thresholds, ordered), "right"))


class Scores:
    """Genuine and impostor distances, of any shape, sorted once.

    Binned impostors count as lying at the low end of their bins, so that an FMR is never understated.
    """

    def __init__(self, genuine: ArrayLike, impostor: Array | list[float] | Bins) -> None:
        self.genuine = completed(genuine)
        self._totals: Array | None = None  # of the impostors before each bin, and of all
        if isinstance(impostor, Bins):
            low, high, counts = (part[impostor.counts > 0] for part in impostor)
            self._low = low.astype(np.float64)
            # A bin's high end may be given as the next bin's low end.
            self._high = np.minimum(high, np.append(np.nextafter(low[1:], -np.inf), np.inf)).astype(np.float64)
            self._totals = np.concatenate([[0], np.cumsum(counts)])
        else:
            self._low = self._high = _ordered(impostor)
        self.impostors = int(self._before(len(self._low)))

    @property
    def measurable(self) -> bool:
        return bool(len(self.genuine) and self.impostors)

    def fmr(self, thresholds: ArrayLike) -> Array:
        return _share(self._false_matches(thresholds), self.impostors)

    def fnmr(self, thresholds: ArrayLike) -> Array:
        return _share(self._false_non_matches(thresholds), len(self.genuine))

    def at(self, threshold: float) -> OperatingPoint:
        return OperatingPoint(float(threshold), float(self.fmr(threshold)), float(self.fnmr(threshold)))

    def equal_error(self) -> OperatingPoint | None:
        """Where FMR and FNMR are closest, midway between two distinct scores; of two such points, the stricter.

        The threshold never lies inside a bin, where the FMR is not known and the scores may all be tied.
        """
        if not self.measurable:
            return None
        first, end = self._span(self._crossing(self._low)[1])
        last = self._previous_score(first)
        if math.isnan(last) or self._excess(end, self._low) < -self._excess(last, self._low):
            last, first = end, self._next_score(end)
        # With nothing accepted the rates are a whole 1 apart, which accepting the least score never exceeds.
        return self.at(midway(last, first))

    def can_measure(self, fmr: float) -> bool:
        """Whether one false match would stay within this FMR."""
        return self.measurable and 1 / self.impostors <= fmr

    def at_fmr(self, target: float) -> OperatingPoint:
        """At the greatest impostor distance that keeps the FMR within the target, or else just below them all."""
        allowed = self._bins_within(target)
        if allowed:
            return self.at(self._high[allowed - 1])
        least = float(self._low[0])
        # No threshold rejects minus infinity.
        return self.at(np.nextafter(least, -np.inf)) if least > -np.inf else OperatingPoint(math.nan, 0.0, 1.0)

    def roc(self, points: int = 100) -> tuple[Array, Array, Array]:
        """Rising thresholds with their FMR and FNMR: about `points` of them, spread for linear and logarithmic axes."""
        if not self.measurable:
            return np.empty(0), np.empty(0), np.empty(0)
        counts = np.append(np.geomspace(1, self.impostors, points // 2), np.linspace(1, self.impostors, points // 5))
        counts = np.round(counts).astype(np.intp)
        impostor = self._high[counts - 1 if self._totals is None else np.searchsorted(self._totals[1:], counts)]
        strictest = np.nextafter(self._low[:1].astype(np.float64), -np.inf)
        thresholds = np.unique(np.concatenate([strictest, impostor, self.genuine_grid(points * 3 // 10)]))
        return thresholds, self.fmr(thresholds), self.fnmr(thresholds)

    def genuine_grid(self, size: int) -> Array:
        """The distinct genuine distances or, if over `size`, a choice that is densest where the FNMR nears 0 or 1."""
        if len(self.genuine) <= size:
            return np.unique(self.genuine)
        places = np.sin(np.linspace(0, np.pi / 2, size)) ** 2 * (len(self.genuine) - 1)
        return np.unique(self.genuine[np.round(places).astype(np.intp)])

    def fmr_bound(self, threshold: float) -> float:
        """By how much binning may overstate the FMR at this threshold."""
        return float(self.fmr(threshold) - self._least_fmr(threshold)) if self.impostors else 0.0

    def fnmr_bound(self, target: float) -> float:
        """By how much binning may move the FNMR of `at_fmr`."""
        allowed = self._bins_within(target)
        ends = [self.at_fmr(target).threshold]
        if allowed:
            ends.append(self._low[allowed - 1])
        if allowed < len(self._low) and self._low[allowed] < self._high[allowed]:
            ends.append(self._high[allowed])
        return float(np.ptp(self.fnmr(ends)))

    def eer_bound(self) -> float:
        """By how much binning may move the EER."""
        point = self.equal_error()
        if point is None or self._totals is None:
            return 0.0
        # Wherever the impostors lie within their bins, the rates cross between these two thresholds.
        start, end = self._crossing(self._low)[0], self._crossing(self._high)[1]
        touched = (self._low <= end) & ~(self._high < start)
        if np.array_equal(self._low[touched], self._high[touched]):
            return 0.0
        least_fmr, most_fnmr = (0.0, 1.0) if math.isnan(start) else (self._least_fmr(start), float(self.fnmr(start)))
        least, most = (least_fmr + float(self.fnmr(end))) / 2, (float(self.fmr(end)) + most_fnmr) / 2
        return max(point.error - least, most - point.error)

    def _before(self, bins: ArrayLike) -> Array:
        """The impostors in the first so many bins."""
        return np.asarray(bins if self._totals is None else self._totals[np.asarray(bins)])

    def _false_matches(self, thresholds: ArrayLike) -> Array:
        return self._before(_up_to(self._low, thresholds))

    def _false_non_matches(self, thresholds: ArrayLike) -> Array:
        return np.asarray(len(self.genuine) - np.searchsorted(self.genuine, np.asarray(thresholds), "right"))

    def _least_fmr(self, threshold: float) -> float:
        return int(self._before(_up_to(self._high, threshold))) / self.impostors

    def _bins_within(self, target: float) -> int:
        return bisect_left(self._low, True, key=lambda score: bool(self.fmr(score) > target))

    def _excess(self, threshold: float, impostor: Array) -> int:
        """FMR minus FNMR, scaled to a whole number so that ties are exact."""
        false_matches = int(self._before(_up_to(impostor, threshold)))
        return false_matches * len(self.genuine) - int(self._false_non_matches(threshold)) * self.impostors

    def _crossing(self, impostor: Array) -> tuple[float, float]:
        """The last score at which the FMR is below the FNMR (NaN if none), and the first at which it is not."""
        below, above = [], []
        for scores in (self.genuine, impostor):
            place = bisect_left(scores, 0, key=lambda score: self._excess(score, impostor))
            below += scores[max(place - 1, 0) : place].tolist()
            above += scores[place : place + 1].tolist()
        return max(below, default=math.nan), min(above)

    def _span(self, score: float) -> tuple[float, float]:
        """The ends of the bin that holds the score, or else the score itself."""
        place = _up_to(self._low, score) - 1
        inside = place >= 0 and score <= float(self._high[place])
        return (float(self._low[place]), float(self._high[place])) if inside else (score, score)

    def _previous_score(self, score: float) -> float:
        earlier = [scores[: bisect_left(scores, score, key=float)] for scores in (self.genuine, self._high)]
        return max((float(scores[-1]) for scores in earlier if len(scores)), default=math.nan)

    def _next_score(self, score: float) -> float:
        later = [scores[_up_to(scores, score) :] for scores in (self.genuine, self._low)]
        return min((float(scores[0]) for scores in later if len(scores)), default=score)


def midway(accepted: float, rejected: float) -> float:
    """A threshold between two scores that tells them apart, also if they are infinite or adjacent."""
    middle = accepted / 2 + rejected / 2
    return middle if accepted <= middle < rejected else accepted


def _share(counts: Array, total: int) -> Array:
    return counts / total if total else np.full(counts.shape, np.nan)
