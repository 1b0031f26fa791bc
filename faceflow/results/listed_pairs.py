"""The results of a pair list: each pair's distance, and accuracy by cross-validation."""

from typing import Any, Literal

import numpy as np

from faceflow.arrays import Array
from faceflow.datasets.score_files.matrix import Pairs
from faceflow.errors import InputError
from faceflow.metrics.bootstrap import Estimate
from faceflow.metrics.counting import add, count, parts, places_of, take
from faceflow.metrics.failures import Attempts
from faceflow.metrics.folds import fold_accuracy
from faceflow.results.common_tests import Coded
from faceflow.results.measurement import Measurement
from faceflow.results.rates import OF_COMPARISONS, number
from faceflow.results.result_set import ResultSet, Role, Row

_IMAGE_OF: dict[Role, str] = {"probe": "pair_probe", "gallery": "pair_entry"}


class ListedPairs(ResultSet):
    """Each pair is a test, and its enrolled image an entry of its own.

    Each row has a `pair_distance`. A pair has `same`, its `fold` from 1, and its images' places in `gallery` and
    `probe`, as `pair_entry` and `pair_probe`. Failures and groups are as in a search.

    There may be 50 million, so what is kept for each has the narrowest type: subjects' numbers are often 16 bits.
    """

    tested, noun = "pair", "pairs"
    rates = ("accuracy", *OF_COMPARISONS)

    def about(self, role: Role, what: Literal["subject", "group"]) -> Array | None:
        of_images = super().about(role, what)
        return None if of_images is None else self.spread(role, of_images)

    def spread(self, role: Role, of_images: Array) -> Array:
        """From (..., the role's images) to (..., pairs)."""
        return take(of_images, self[_IMAGE_OF[role]])

    def measure(self, row: Row) -> "PairMeasurement":
        return PairMeasurement(self, row)

    def distances(self, row: Row) -> Pairs:
        probe = self["pair_probe"].astype(np.min_scalar_type(len(self["probe"])))  # 16 bits are sorted by radix
        order = np.argsort(probe, kind="stable")
        return Pairs(self["pair_probe"][order], self["pair_entry"][order], self["pair_distance"][row.index][order])

    def _identities(self) -> list[Coded]:
        images = [Coded(self.names(role), self[image]) for role, image in _IMAGE_OF.items()]
        return [*images, *(Coded(np.arange(int(self[name].max()) + 1), self[name]) for name in ("same", "fold"))]

    def _subject_names(self, role: Role) -> list[str]:
        """Of the images that are in a pair."""
        listed = count(self[_IMAGE_OF[role]], size=len(self[role])) > 0
        return list(self[f"{role}_subject"][listed].tolist())

    def _subject_numbers(self, role: Role) -> Array:
        numbers = [self.numbers.get(name, -1) for name in self[f"{role}_subject"].tolist()]
        return self.spread(role, np.array(numbers, np.int16 if len(self.numbers) < 2**15 else np.int32))


class PairMeasurement(Measurement):
    def __init__(self, results: ListedPairs, row: Row) -> None:
        same, distance, fold = results["same"], results["pair_distance"][row.index], results["fold"]
        if fold.min() == fold.max():
            raise InputError("The pairs that the runs share lie in one fold, and accuracy needs two.")
        self._folds = fold_accuracy(distance, same, fold)
        self.right = self._folds.right
        genuine, impostors = (Pairs(own := places_of(kind), own, distance[kind]) for kind in (same, ~same))
        threshold = results.threshold_of(row)
        super().__init__(results, row, genuine, impostors, _attempts(results, row), threshold)

    def _own_estimates(self, shared: dict[str, Estimate | None]) -> dict[str, Estimate | None]:
        """Folds of unequal size make the mean over folds differ a little from the share of all pairs."""
        pairs, wrong = (
            count(self.attempts.subject, self.attempts.attempted.sum(0)),
            self.results.probe_subject[~self.right],
        )
        share = self.results.bootstrap.share(pairs - count(wrong, size=len(pairs)), pairs)
        assert share is not None
        draws = np.clip(share.draws + self._folds.mean - share.value, 0, 1)
        return {"accuracy": share._replace(value=self._folds.mean, draws=draws)}

    def summary(self) -> dict[str, Any]:
        """`fold_accuracies` and `thresholds` are by fold. `metrics.folds` defines the figures that sum them up."""
        verification, (_, fmr, fnmr) = self.verification(), self.scores.roc()
        scale = self.results.dataset.attrs.get("scales", {}).get(self.row.key["recognizer"])
        return {
            **self.row.key,
            "pairs": len(self.results),
            "failed": verification["failed_comparisons"],
            "faces": int(self.results["faces"][self.row.index[:2]]),
            **self.with_intervals("accuracy"),
            **verification,
            **(verification["deployed"] or {}),
            "standard_error": self._folds.standard_error,
            "standard_deviation": self._folds.standard_deviation,
            "stepped_accuracy": self._folds.stepped_accuracy if scale == "cosine" else None,
            "fold_accuracies": self._folds.accuracies,
            "thresholds": [*map(number, self._folds.thresholds)],
            "roc": {"fmr": fmr.tolist(), "fnmr": fnmr.tolist()},
        }


def _attempts(results: ListedPairs, row: Row) -> Attempts:
    """A subject's pairs stand as one where they are of one kind and had one fate."""
    distance, subject, same = results["pair_distance"][row.index], results.probe_subject, results["same"]
    failed = {image: results[f"{role}_failure"][row.index[:2]] > 0 for role, image in _IMAGE_OF.items()}
    counts = np.zeros((int(subject.max()) + 1, 2, 2, 2), np.int64)  # by unusable, unscored and same
    for part in parts(len(same)):
        cells = subject[part].astype(np.int32) * 8 + (np.isnan(distance[part]) * np.int8(2) + same[part])
        for image, own in failed.items():
            if own.any():
                cells |= own.take(results[image][part]) * np.int8(4)
        add(counts.reshape(-1), cells)
    owner, unusable, unscored, genuine = cell = np.nonzero(counts)
    kinds = np.stack([genuine, 1 - genuine]) * counts[cell]
    return Attempts(owner, unusable > 0, kinds, kinds * (1 - unusable), kinds * (1 - unscored), counts[cell])
