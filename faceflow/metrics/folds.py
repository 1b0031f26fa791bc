"""Accuracy on a list of pairs by cross-validation, as LFW reports it.

`distance`, `same` and `fold` are (pairs,), and folds are small whole numbers. A pair with a NaN distance could not be
compared, and counts as wrong.
"""

import math
from typing import NamedTuple

import numpy as np

from faceflow.arrays import Array
from faceflow.metrics.counting import Steps, add, count, parts
from faceflow.metrics.verification import completed, midway, rounded_down

COSINE_STEPS = np.nextafter(np.arange(0, 4, 0.01) / 2 - 1, -np.inf)
"""InsightFace's thresholds as distances. It accepts below each 0.01 of the squared L2 distance of unit vectors."""
_SAMPLED = 512


class FoldAccuracy(NamedTuple):
    accuracies: list[float]
    thresholds: list[float]
    right: Array  # (pairs,) whether each is judged rightly at the threshold of its fold
    stepped_accuracy: float  # the mean, were the thresholds chosen among `COSINE_STEPS`

    @property
    def mean(self) -> float:
        return float(np.mean(self.accuracies))

    @property
    def standard_error(self) -> float:
        """Of the mean over folds."""
        return float(np.std(self.accuracies, ddof=1)) / math.sqrt(len(self.accuracies))

    @property
    def standard_deviation(self) -> float:
        """Over folds, as InsightFace and the papers that follow it quote it: without Bessel's correction."""
        return float(np.std(self.accuracies))


def fold_accuracy(distance: Array, same: Array, fold: Array) -> FoldAccuracy:
    """Judge each of two or more folds at the threshold that is best on the others."""
    sizes = count(fold)
    folds = np.flatnonzero(sizes)
    if len(folds) < 2:
        raise ValueError("Cross-validation needs at least two folds.")
    thresholds, right = np.zeros(len(sizes)), np.empty(len(fold), bool)
    sample = [own[:: len(own) // _SAMPLED + 1] for own in (distance, distance[same])]
    ends = np.unique(completed(np.concatenate([*sample, COSINE_STEPS])))
    counts = _by_step(distance, same, fold, ends)[folds]
    (low, high), gains = _near_the_best(counts, ends)
    near = np.flatnonzero(~(distance <= rounded_down(low, distance)) & (distance <= rounded_down(high, distance)))
    values, kinds, owners = distance[near], same[near], fold[near]
    for held, gain in zip(folds, gains, strict=True):
        thresholds[held] = _best_threshold(values[owners != held], kinds[owners != held], gain)
    limits = rounded_down(thresholds, distance)
    for part in parts(len(fold)):
        own, limit = distance[part], limits.take(fold[part])
        right[part] = (same[part] & (own <= limit)) | (~same[part] & (own > limit))
    accuracies = (sizes - count(fold[~right], size=len(sizes)))[folds] / sizes[folds]
    stepped = _right_at_best(counts, ends.searchsorted(COSINE_STEPS)) / sizes[folds]
    return FoldAccuracy(accuracies.tolist(), thresholds[folds].tolist(), right, float(stepped.mean()))


def _by_step(distance: Array, same: Array, fold: Array, ends: Array) -> Array:
    """(fold, impostor or genuine, ends + 1): the pairs up to each of the rising `ends`, and beyond; without NaN."""
    steps, width = Steps(ends), len(ends) + 2
    counts = np.zeros((int(fold.max()) + 1, 2, width), np.int64)
    for part in parts(len(fold)):
        cells = (fold[part].astype(np.int32) * 2 + same[part]) * width + np.isnan(distance[part])
        add(counts.reshape(-1), cells + steps.of(distance[part]))
    return counts[..., :-1]


def _right_at_best(counts: Array, steps: Array) -> Array:
    """(folds,) the pairs that are right at the first of these `steps` that is best on the other folds."""
    impostor, genuine = counts.cumsum(axis=2).transpose(1, 0, 2)
    right = genuine[:, steps] + impostor[:, -1:] - impostor[:, steps]
    return np.asarray(right[np.arange(len(right)), (right.sum(axis=0) - right).argmax(axis=1)])


def _near_the_best(counts: Array, ends: Array) -> tuple[Array, Array]:
    """The two ends of a range that holds each fold's threshold and the distances beside it; NaN is no lower end. And
    (folds,) the other folds' gain below the range: their genuine pairs less their impostors.

    The counts bound the gain within each step, so that only the few pairs in this range need be sorted.
    """
    impostor, genuine = (counts.sum(axis=0) - counts).transpose(1, 0, 2)
    after = np.cumsum(genuine - impostor, axis=1)
    hopeful = after + impostor >= after.max(axis=1, keepdims=True, initial=0)
    first, last = int(hopeful.any(axis=0).argmax()), 0
    for own, filled in zip(hopeful, genuine + impostor, strict=True):
        end = np.flatnonzero(own)[-1]
        last = max([last, end, *(end + 1 + np.flatnonzero(filled[end + 1 :])[:1])])
    return np.r_[np.nan, ends, np.inf][[first, last + 1]], (after - genuine + impostor)[:, first]


def _best_threshold(distance: Array, same: Array, gain_below: int) -> float:
    """The strictest threshold that gets the most pairs right, midway between two distances."""
    genuine, impostor = completed(distance[same]), completed(distance[~same])
    scores = np.union1d(genuine, impostor)
    gain = gain_below + np.searchsorted(genuine, scores, "right") - np.searchsorted(impostor, scores, "right")
    if not len(scores) or gain.max() <= 0:
        return math.nextafter(scores[0], -math.inf) if len(scores) else -math.inf
    best = int(gain.argmax())
    return midway(float(scores[best]), float(scores[min(best + 1, len(scores) - 1)]))
