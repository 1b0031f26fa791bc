"""Everything that is measured on one result row."""

import math
from collections import Counter

import numpy as np

from faceflow.arrays import Array
from faceflow.metrics.bootstrap import Estimate
from faceflow.metrics.comparisons import Comparisons
from faceflow.metrics.identification import cmc
from faceflow.metrics.verification import OperatingPoint
from faceflow.studies.statistics.attempts import attempts_of
from faceflow.studies.statistics.ranks import rank_estimates
from faceflow.studies.statistics.rates import FMR_TARGETS, FPIR_TARGETS, rate_name
from faceflow.studies.statistics.run import Row, number
from faceflow.studies.statistics.schema import Curve, FnirAtFpir, FnmrAtFmr, Point, Restored, ResultRow

_ENOUGH_FALSE_MATCHES = 10
_EVERY_RANK_UP_TO = 50


class Measurement:
    """It holds the row's distances, so keep one at a time."""

    def __init__(self, row: Row) -> None:
        self.row, self.run, self._interval = row, row.run, row.run.bootstrap.interval
        matrix = row.read("distance") if self.run.has_matrix else None
        self.distance, self.attempts = matrix if row.has_distances else None, attempts_of(row, matrix)
        nothing = np.empty(0), np.empty(0, np.intp), np.empty(0)
        empty = Comparisons(self.run.bootstrap, *nothing)
        self._comparisons = row.comparisons(self.distance) if row.has_distances else empty
        self._open_set = row.has_distances and self.run.has_searches and not self.run.mated.all()
        self._searches = row.searches() if self._open_set else empty
        self._scores = self._comparisons.scores
        self._deployed = self.run.settings.threshold_of(row.key["recognizer"]) if row.has_distances else None
        self.estimates = self._estimate()

    def _estimate(self) -> dict[str, Estimate]:
        """The resampled rates by name, without those that cannot be measured."""
        run, row = self.run, self.row
        estimates = {
            **rank_estimates(row),
            **self.attempts.estimates(run.bootstrap),
            "failure_to_acquire": run.bootstrap.rate(row.failure > 0, run.probe_subject),
            "eer": self._comparisons.eer(),
            **{rate_name("fnmr", target): self._comparisons.fnmr_at_fmr(target) for target in FMR_TARGETS},
            **{rate_name("fnir", target): self._searches.fnmr_at_fmr(target) for target in FPIR_TARGETS},
        }
        if self._deployed is not None:
            estimates |= {"fmr": self._comparisons.fmr(self._deployed), "fnmr": self._comparisons.fnmr(self._deployed)}
        return {name: estimate for name, estimate in estimates.items() if estimate is not None}

    def working_threshold(self) -> tuple[float, str] | None:
        """The one threshold at which groups and committees are compared, and how it was set."""
        if self._deployed is not None:
            return self._deployed, "deployed"
        for target in (1e-3, 1e-2):
            if self._scores.can_measure(target / _ENOUGH_FALSE_MATCHES):
                threshold = self._scores.at_fmr(target).threshold
                if math.isfinite(threshold):
                    return threshold, f"FMR {target:g}"
        point = self._scores.equal_error()
        return (point.threshold, "EER") if point else None

    def point(self, threshold: float) -> Point:
        point = self._scores.at(threshold)
        return Point(
            threshold=number(threshold),
            fmr=number(point.fmr),
            fmr_interval=self._interval(self._comparisons.fmr(threshold)),
            fnmr=number(point.fnmr),
            fnmr_interval=self._interval(self._comparisons.fnmr(threshold)),
            frr=self._frr(point),
            fmr_bound=self._scores.fmr_bound(threshold),
        )

    def restored(self, single: Point, basis: str) -> Restored | None:
        if not self._scores.measurable or single["threshold"] is None or single["fmr"] is None:
            return None
        threshold = self._scores.at_fmr(single["fmr"]).threshold
        if math.isnan(threshold):
            return None
        unadjusted = self.point(single["threshold"])
        return Restored(basis=basis, single=single, unadjusted=unadjusted, adjusted=self.point(threshold))

    def result(self) -> ResultRow:
        run, row, scores = self.run, self.row, self._scores
        ranks = row.rank[run.mated]
        rank1, rank5, rank10 = cmc(ranks, (1, 5, 10))
        reasons = Counter(row.failure[row.failure > 0].tolist())
        unenrolled = run["gallery_failure"][row.index[:2]] > 0
        equal = scores.equal_error()
        return ResultRow(
            **row.key,
            probes=len(row.rank),
            failed=reasons.total(),
            failures={run.dataset.attrs["failures"][reason]: count for reason, count in reasons.most_common()},
            **self.attempts.summary(run.bootstrap),
            failure_to_acquire=reasons.total() / len(row.rank) if len(row.rank) else None,
            failure_to_acquire_interval=self._interval(self.estimates.get("failure_to_acquire")),
            gallery=len(unenrolled),
            gallery_failed=int(unenrolled.sum()),
            failure_to_enrol=float(unenrolled.mean()) if len(unenrolled) else None,
            faces=int(run["faces"][row.index[:2]].sum()) if "faces" in run.dataset else None,
            mated=len(ranks),
            hits=int((ranks == 1).sum()),
            rank1=number(rank1),
            rank1_interval=self._interval(self.estimates.get("rank1")),
            rank5=number(rank5),
            rank5_interval=self._interval(self.estimates.get("rank5")),
            rank10=number(rank10),
            rank10_interval=self._interval(self.estimates.get("rank10")),
            genuine=len(scores.genuine),
            impostors=scores.impostors,
            eer=equal.error if equal else None,
            eer_interval=self._interval(self.estimates.get("eer")),
            eer_threshold=number(equal.threshold) if equal else None,
            eer_bound=scores.eer_bound() if equal else None,
            fnmr_at_fmr=[self._fnmr_at_fmr(target) for target in FMR_TARGETS if row.has_distances],
            fnir_at_fpir=[self._fnir_at_fpir(target) for target in FPIR_TARGETS if self._open_set],
            deployed=None if self._deployed is None else self.point(self._deployed),
            restored=None,
        )

    def curve(self) -> Curve:
        ranks = self.row.rank[self.run.mated]
        last = max(int(self.run["rank"].max(initial=1)), min(20, self.run.dataset.sizes["gallery"]))
        at = np.union1d(np.arange(1, min(last, _EVERY_RANK_UP_TO) + 1), np.geomspace(1, last, 40).round().astype(int))
        at = at if len(ranks) else at[:0]
        _, fmr, fnmr = self._scores.roc()
        thresholds, fpir, fnir = self._searches.scores.roc()
        reachable = thresholds < np.finfo(np.float64).max  # no threshold accepts a search that failed
        return Curve(
            **self.row.key,
            ranks=at.tolist(),
            cmc=_short(cmc(ranks, at)),
            fmr=_short(fmr),
            fnmr=_short(fnmr),
            fpir=_short(fpir[reachable]),
            fnir=_short(fnir[reachable]),
        )

    def _frr(self, point: OperatingPoint) -> float | None:
        attempts, done = len(self.run["genuine_probe"]), len(self._scores.genuine)
        rejected = round(point.fnmr * done) if done else 0
        return (rejected + attempts - done) / attempts if attempts else None

    def _fnmr_at_fmr(self, target: float) -> FnmrAtFmr:
        estimate = self.estimates.get(rate_name("fnmr", target))
        point = self._scores.at_fmr(target) if estimate else _UNMEASURED
        return FnmrAtFmr(
            target=target,
            threshold=number(point.threshold),
            fmr=number(point.fmr),
            fnmr=number(point.fnmr),
            fnmr_interval=self._interval(estimate),
            fnmr_bound=self._scores.fnmr_bound(target) if estimate else None,
            frr=self._frr(point) if estimate else None,
        )

    def _fnir_at_fpir(self, target: float) -> FnirAtFpir:
        estimate = self.estimates.get(rate_name("fnir", target))
        point = self._searches.scores.at_fmr(target) if estimate else _UNMEASURED
        return FnirAtFpir(
            target=target,
            threshold=number(point.threshold),
            fpir=number(point.fmr),
            fnir=number(point.fnmr),
            fnir_interval=self._interval(estimate),
        )


_UNMEASURED = OperatingPoint(math.nan, math.nan, math.nan)


def _short(rates: Array) -> list[float]:
    return [float(f"{rate:.6g}") for rate in rates.tolist()]
