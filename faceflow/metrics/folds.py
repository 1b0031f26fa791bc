"""Accuracy on a list of pairs by cross-validation, as LFW reports it."""

import math
from typing import NamedTuple

import numpy as np

from faceflow.arrays import Array
from faceflow.metrics.verification import completed, midway


class FoldAccuracy(NamedTuple):
    mean: float
    standard_error: float  # of the mean over folds
    accuracies: list[float]
    thresholds: list[float]

    @property
    def standard_deviation(self) -> float:
        """Over folds, as InsightFace and the papers that follow it quote it: without Bessel's correction."""
        return float(np.std(self.accuracies))


def best_threshold(distance: Array, same: Array) -> float:
    """The strictest threshold that gets the most pairs right, midway between two distances; both are (pairs,)."""
    genuine, impostor = completed(distance[same]), completed(distance[~same])
    scores = np.union1d(genuine, impostor)
    gain = np.searchsorted(genuine, scores, "right") - np.searchsorted(impostor, scores, "right")
    if not len(scores) or gain.max() <= 0:
        return math.nextafter(scores[0], -math.inf) if len(scores) else -math.inf
    best = int(gain.argmax())
    return midway(float(scores[best]), float(scores[min(best + 1, len(scores) - 1)]))


def fold_accuracy(distance: Array, same: Array, fold: Array) -> FoldAccuracy:
    """Judge each of two or more folds at the threshold that is best on the others. All three are (pairs,).

    A pair with a NaN distance could not be compared, and counts as wrong.
    """
    folds = [fold == name for name in np.unique(fold)]
    if len(folds) < 2:
        raise ValueError("Cross-validation needs at least two folds.")
    distance = distance.astype(np.float64)
    thresholds = [best_threshold(distance[~held], same[~held]) for held in folds]
    accuracies = [
        float(np.where(same[held], distance[held] <= threshold, distance[held] > threshold).mean())
        for held, threshold in zip(folds, thresholds, strict=True)
    ]
    standard_error = float(np.std(accuracies, ddof=1)) / math.sqrt(len(folds))
    return FoldAccuracy(float(np.mean(accuracies)), standard_error, accuracies, thresholds)
