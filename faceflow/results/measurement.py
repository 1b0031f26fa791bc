"""The rates of one result row that every study has: failures, and verification from its comparisons."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from faceflow.arrays import Array
from faceflow.datasets.score_files.matrix import Pairs
from faceflow.metrics.bootstrap import Estimate
from faceflow.metrics.comparisons import Comparisons
from faceflow.metrics.counting import parts, take
from faceflow.metrics.failures import IMPOSTOR, Attempts
from faceflow.metrics.held_out import Closest, Compared, CrossFitting, deal
from faceflow.metrics.sampled import SampledComparisons
from faceflow.metrics.verification import Bins, OperatingPoint, rounded_down
from faceflow.results.cross_check import CrossCheck
from faceflow.results.impostor_sample import ImpostorSample, SampledImpostors
from faceflow.results.rates import FMR_TARGETS, number, rate_name, rates_of
from faceflow.results.result_set import Outcome, ResultSet, Row
from faceflow.results.schema import ChosenPoint, FnmrAtFmr, NewPeople, Point, Verification, Working
from faceflow.results.support import WORKING_TARGETS

NO_PAIRS = Pairs(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))
UNMEASURED = OperatingPoint(math.nan, math.nan, math.nan)
_ENOUGH_FALSE_MATCHES = 10


class Anchor(NamedTuple):
    """A single alignment at its working threshold, to which its committees are held."""

    basis: str
    point: ChosenPoint
    thresholds: Array | None  # (folds, folds), without each two folds of subjects
    fmr: Array | None  # at each of them, on the other subjects


class Measurement(ABC):
    """It holds the row's distances, so keep one at a time. Its pairs include those that failed."""

    rank: Array | None = None  # (tests,) where the study ranks
    sampled: SampledImpostors | None = None
    comparisons: Comparisons

    def __init__(
        self,
        results: ResultSet,
        row: Row,
        genuine: Pairs,
        impostors: Pairs | Bins,
        attempts: Attempts,
        threshold: float | None,
    ) -> None:
        self.results, self.row, self.genuine, self.impostors = results, row, genuine, impostors
        self.attempts, self.threshold, self.interval = attempts, threshold, results.bootstrap.interval
        own = results.bootstrap, genuine.distance, results.probe_subject[genuine.probe]
        if isinstance(impostors, Bins) and (sampled := self._sample()):
            self.sampled = sampled
            self.comparisons = SampledComparisons(*own, impostors, self.sampled.sample)
        elif isinstance(impostors, Bins):
            self.comparisons = Comparisons(*own, impostors)
        else:
            sides = take(results.probe_subject, impostors.probe), take(results.gallery_subject, impostors.entry)
            self.comparisons = Comparisons(*own, impostors.distance, sides)
        self.scores = self.comparisons.scores

    def _sample(self) -> SampledImpostors | None:
        """Of binned impostors."""
        has_one = self.results.has_sample and self.results["scored_impostors"][self.row.index].any()
        return ImpostorSample(self.results, self.row) if has_one else None

    @abstractmethod
    def summary(self) -> Mapping[str, Any]:
        """Its row of summary.json."""

    @property
    def mated(self) -> Array:
        """(tests,) whether each has a genuine comparison."""
        found = np.zeros(len(self.results), bool)
        found[np.concatenate(self.genuine[: 1 + self.results.symmetric])] = True
        return found

    @cached_property
    def fold(self) -> Array:
        """(subjects,) the folds that are left out in turn. They are the same for every row."""
        return deal(len(self.results.numbers), self.results.seed)

    @property
    def _impostors_known_to(self) -> float:
        """The distance up to which `_closest` misses no impostor."""
        return math.inf

    @property
    def _closest(self) -> Closest:
        """A study that bins its impostors must find them itself. It holds no measurement, which would keep it alive."""
        assert isinstance(self.impostors, Pairs)
        return partial(_within, self.results, self.impostors)

    @cached_property
    def cross_check(self) -> CrossCheck:
        counts = None
        if isinstance(self.impostors, Bins):
            counts = np.bincount(self.attempts.subject, self.attempts.scored[IMPOSTOR])
        genuine, known_to = _with_subjects(self.results, self.genuine), self._impostors_known_to
        fitting = CrossFitting(self.scores, self.fold, genuine, self._closest, known_to=known_to, by_subject=counts)
        return CrossCheck(fitting, self.comparisons, self.results.bootstrap)

    def _own_estimates(self, shared: dict[str, Estimate | None]) -> dict[str, Estimate | None]:
        return {}

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """The resampled rates by name, without those that cannot be measured."""
        found: dict[str, Estimate | None] = {"eer": self.comparisons.eer()}
        found |= self.attempts.estimates(self.results.bootstrap)
        found |= {rate_name("fnmr", target): self.comparisons.fnmr_at_fmr(target) for target in FMR_TARGETS}
        if (threshold := self.threshold) is not None:
            found |= {"fmr": self.comparisons.fmr(threshold), "fnmr": self.comparisons.fnmr(threshold)}
            found["frr"] = self._frr(threshold)
        return {name: one for name, one in (found | self._own_estimates(found)).items() if one is not None}

    def outcome(self, summary: Mapping[str, Any] | None = None) -> Outcome:
        """`summary` spares making it again."""
        rates = rates_of(summary or self.summary())
        return Outcome(rates, self.estimates, self.results.bootstrap, self.attempts, self.rank)

    def with_intervals(self, *rates: str, among: Mapping[str, Estimate | None] | None = None) -> dict[str, Any]:
        """Each rate under its name, and its interval under NAME_interval."""
        found = {rate: (among or self.estimates).get(rate) for rate in rates}
        values = {rate: estimate.value if estimate else None for rate, estimate in found.items()}
        return values | {f"{rate}_interval": self.interval(estimate) for rate, estimate in found.items()}

    def verification(self) -> Verification:
        scores, equal = self.scores, self.scores.equal_error()
        return Verification(
            **self.attempts.summary(self.results.bootstrap),
            genuine=len(scores.genuine),
            impostors=scores.impostors,
            eer=equal.error if equal else None,
            eer_interval=self.interval(self.estimates.get("eer")),
            eer_threshold=number(equal.threshold) if equal else None,
            eer_false_matches=round(equal.fmr * scores.impostors) if equal else None,
            eer_bound=scores.eer_bound() if equal else None,
            fnmr_at_fmr=[self._fnmr_at_fmr(target) for target in FMR_TARGETS if self.row.has_distances],
            deployed=None if self.threshold is None else self.point(self.threshold),
            working=self._working(),
        )

    def working_threshold(self) -> tuple[float, str] | None:
        """The one threshold at which groups and committees are compared, and how it was set."""
        if self.threshold is not None:
            if self.results.chooses_threshold:
                return self.threshold, "chosen in training"
            is_given = self.results.settings.threshold_of(self.row.key["recognizer"]) is not None
            return self.threshold, "deployed" if is_given else "clean pictures"
        for basis, target in WORKING_TARGETS.items():
            if self.scores.can_measure(target / _ENOUGH_FALSE_MATCHES):
                threshold = self.scores.at_fmr(target).threshold
                if math.isfinite(threshold):
                    return threshold, basis
        point = self.scores.equal_error()
        return (point.threshold, "EER") if point else None

    @property
    def margin(self) -> float:
        """How much nearer two people come if hardening has learnt from neither, than this row's do."""
        results, lane = self.results, self.row.index[:2]
        if "probe_margin" not in results.dataset:
            return 0.0
        return float(results["probe_margin"][lane].mean() + results["gallery_margin"][lane])

    def for_new_people(self, threshold: float | None) -> NewPeople | None:
        if threshold is None or not self.margin:
            return None
        fnmr = self.comparisons.fnmr(stricter := threshold - self.margin)
        return NewPeople(
            threshold=number(stricter), fnmr=fnmr.value if fnmr else None, fnmr_interval=self.interval(fnmr)
        )

    def left_out_thresholds(self, basis: str) -> Array | None:
        """(folds, folds) the working threshold as it would be without each two folds of subjects."""
        if self.threshold is not None:
            return np.full((int(self.fold.max()) + 1,) * 2, self.threshold)
        if basis == "EER":
            return self.cross_check.at_equal_error
        return self.cross_check.at_fmr(WORKING_TARGETS[basis])

    def _working(self) -> Working | None:
        if not (working := self.working_threshold()):
            return None
        threshold, basis = working
        left_out = self.left_out_thresholds(basis) if self.threshold is None else None
        held_out = None if left_out is None else self.cross_check.rates(threshold, left_out)
        new_people = self.for_new_people(number(threshold))
        return Working(basis=basis, threshold=number(threshold), held_out=held_out, new_people=new_people)

    def anchor(self) -> Anchor | None:
        if not (working := self.working_threshold()):
            return None
        threshold, basis = working
        thresholds = self.left_out_thresholds(basis)
        fmr = None if thresholds is None else self.cross_check.fitting.fmr_of_rest(thresholds)
        return Anchor(basis, self._chosen(threshold, thresholds if self.threshold is None else None), thresholds, fmr)

    def _chosen(self, threshold: float, left_out: Array | None) -> ChosenPoint:
        return ChosenPoint(**self.point(threshold), held_out=self.cross_check.rates(threshold, left_out))

    def keeping(self, anchor: Anchor) -> ChosenPoint | None:
        """This row at the anchor's FMR."""
        if not self.scores.measurable or (fmr := anchor.point["fmr"]) is None:
            return None
        if math.isnan(threshold := self.scores.at_fmr(fmr).threshold):
            return None
        return self._chosen(threshold, None if anchor.fmr is None else self.cross_check.fitting.at_fmr(anchor.fmr))

    def point(self, threshold: float) -> Point:
        point, frr = self.scores.at(threshold), self._frr(threshold)
        return Point(
            threshold=number(threshold),
            fmr=number(point.fmr),
            fmr_interval=self.interval(self.comparisons.fmr(threshold)),
            false_matches=round((number(point.fmr) or 0) * self.scores.impostors),
            fnmr=number(point.fnmr),
            fnmr_interval=self.interval(self.comparisons.fnmr(threshold)),
            frr=frr.value if frr else None,
            frr_interval=self.interval(frr),
            fmr_bound=self.scores.fmr_bound(threshold),
        )

    def _frr(self, threshold: float) -> Estimate | None:
        rejected = ~(self.genuine.distance <= np.float64(threshold))
        return self.results.bootstrap.rate(rejected, self.results.probe_subject[self.genuine.probe])

    def _fnmr_at_fmr(self, target: float) -> FnmrAtFmr:
        estimate = self.estimates.get(rate_name("fnmr", target))
        point = self.scores.at_fmr(target) if estimate else UNMEASURED
        completed = len(self.scores.genuine) / max(len(self.genuine.probe), 1)
        return FnmrAtFmr(
            target=target,
            threshold=number(point.threshold),
            fmr=number(point.fmr),
            fnmr=number(point.fnmr),
            fnmr_interval=self.interval(estimate),
            fnmr_bound=self.scores.fnmr_bound(target) if estimate else None,
            frr=number(point.fnmr * completed + (1 - completed)),
            false_matches=round(point.fmr * self.scores.impostors) if estimate else None,
            held_out=self.cross_check.rates(point.threshold, self.cross_check.at_fmr(target)) if estimate else None,
        )


def _within(results: ResultSet, pairs: Pairs, limit: float) -> Iterator[Compared]:
    for places in parts(max(len(pairs.distance), 1)):
        part = Pairs(*(column[places] for column in pairs))
        if not (is_near := part.distance <= rounded_down(limit, part.distance)).all():
            near = np.flatnonzero(is_near)
            part = Pairs(*(column.take(near) for column in part))
        yield _with_subjects(results, part)


def _with_subjects(results: ResultSet, pairs: Pairs) -> Compared:
    """A binned search numbers no gallery subjects, and has only its genuine comparisons as pairs."""
    first = results.probe_subject.take(pairs.probe)
    return Compared(pairs.distance, first, first if results.is_binned else results.gallery_subject.take(pairs.entry))
