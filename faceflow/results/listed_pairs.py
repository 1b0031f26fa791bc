"""The results of a pair list: each pair's distance, and accuracy by cross-validation."""

from typing import Any, Literal

import numpy as np

from faceflow.arrays import Array
from faceflow.datasets.score_files.matrix import Pairs
from faceflow.errors import InputError
from faceflow.metrics.bootstrap import Estimate
from faceflow.metrics.failures import Attempts
from faceflow.metrics.folds import fold_accuracy
from faceflow.results.measurement import Measurement
from faceflow.results.rates import OF_COMPARISONS, number
from faceflow.results.result_set import ResultSet, Role, Row

_IMAGE_OF: dict[Role, str] = {"probe": "pair_probe", "gallery": "pair_entry"}


class ListedPairs(ResultSet):
    """Each pair is a test, and its enrolled image an entry of its own."""

    tested, noun = "pair", "pairs"
    rates = ("accuracy", *OF_COMPARISONS)

    def about(self, role: Role, what: Literal["subject", "group"]) -> Array | None:
        of_images = super().about(role, what)
        return None if of_images is None else of_images[..., self[_IMAGE_OF[role]]]

    def measure(self, row: Row) -> "PairMeasurement":
        return PairMeasurement(self, row)

    def distances(self, row: Row) -> Pairs:
        order = np.argsort(self["pair_probe"], kind="stable")
        return Pairs(self["pair_probe"][order], self["pair_entry"][order], self["pair_distance"][row.index][order])

    def _identities(self) -> list[Array]:
        return [*(self.names(role)[self[image]] for role, image in _IMAGE_OF.items()), self["same"], self["fold"]]


class PairMeasurement(Measurement):
    def __init__(self, results: ListedPairs, row: Row) -> None:
        same, distance = results["same"], results["pair_distance"][row.index].astype(np.float64)
        folds, fold = np.unique(results["fold"], return_inverse=True)
        if len(folds) < 2:
            raise InputError("The pairs that the runs share lie in one fold, and accuracy needs two.")
        failed = [results[f"{role}_failure"][row.index[:2]][results[image]] > 0 for role, image in _IMAGE_OF.items()]
        kinds, unusable = np.stack([same, ~same]).astype(int), failed[0] | failed[1]
        attempts = Attempts(results.probe_subject, unusable, kinds, kinds * ~unusable, kinds * ~np.isnan(distance))
        genuine, impostors = (Pairs(own, own, distance[own]) for own in map(np.flatnonzero, kinds))
        threshold = results.settings.threshold_of(row.key["recognizer"])
        super().__init__(results, row, genuine, impostors, attempts, threshold)
        self._folds = fold_accuracy(distance, same, fold)
        limits = np.array(self._folds.thresholds)[fold]
        self.right = np.where(same, distance <= limits, distance > limits)  # at the threshold of its fold

    def _own_estimates(self, shared: dict[str, Estimate | None]) -> dict[str, Estimate | None]:
        """Folds of unequal size make the mean over folds differ a little from the share of all pairs."""
        share = self.results.bootstrap.rate(self.right, self.results.probe_subject)
        assert share is not None
        draws = np.clip(share.draws + self._folds.mean - share.value, 0, 1)
        return {"accuracy": share._replace(value=self._folds.mean, draws=draws)}

    def summary(self) -> dict[str, Any]:
        verification, (_, fmr, fnmr) = self.verification(), self.scores.roc()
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
            "fold_accuracies": self._folds.accuracies,
            "thresholds": [*map(number, self._folds.thresholds)],
            "roc": {"fmr": fmr.tolist(), "fnmr": fnmr.tolist()},
        }
