"""Identification. A rank starts at 1, and 0 is a miss at every rank."""

import math

import numpy as np
from numpy.typing import ArrayLike

from faceflow.arrays import Array

_TAIL, _MIDDLE = 0.1, 0.5
_TWINS, _TWIN_SHARE = 4, 0.02  # the subjects who may pass beyond the target, as twins would: whichever is more


def cmc(ranks: Array, at: ArrayLike) -> Array:
    """The share of `ranks` (probes,) within each rank of `at`; NaN without probes."""
    found = np.searchsorted(np.sort(ranks[ranks > 0]), np.asarray(at), "right")
    return np.asarray(found / len(ranks) if len(ranks) else found * np.nan)


def mate_ranks(distance: Array, probe_subject: Array, gallery_subject: Array) -> Array:
    """(probes,) ranks by subject from `distance` (probes, gallery): a subject's nearest entry counts, and ties count
    against the probe. Subjects are numbers. A probe with no completed comparison to its mate gets 0."""
    subjects, first, sizes = np.unique(np.sort(gallery_subject), return_index=True, return_counts=True)
    if not len(subjects):
        return np.zeros(len(probe_subject), np.int32)
    if sizes.max() > 1:
        distance = np.fmin.reduceat(distance[:, np.argsort(gallery_subject)], first, axis=1)
        gallery_subject = subjects
    column = np.argsort(gallery_subject)[np.minimum(np.searchsorted(subjects, probe_subject), len(subjects) - 1)]
    mate = np.where(gallery_subject[column] == probe_subject, distance[np.arange(len(distance)), column], np.nan)
    return np.asarray(np.count_nonzero(distance <= mate[:, None], axis=1), np.int32)


def search_threshold(nearest: Array, subject: Array, fpir: float) -> float:
    """The distance within which that share of strangers find someone, from some strangers' least distances (n,).

    The least of many distances follows Gumbel's law, which is fitted to two quantiles. Counting the nearest few would
    not do: two pairs of twins or double names among 200 subjects would then shut out most enrolled people. So would
    one twin with many probes, unless all subjects weigh the same.
    """
    _, own, probes = np.unique(subject, return_inverse=True, return_counts=True)
    most = min(_TAIL, fpir + max(_TWIN_SHARE, _TWINS / len(probes)))
    quantiles = np.quantile(nearest, [0, most, _TAIL, _MIDDLE], weights=1 / probes[own], method="inverted_cdf")
    least, refused, tail, middle = quantiles.tolist()
    wanted, low, high = (math.log(-math.log1p(-share)) for share in (fpir, _TAIL, _MIDDLE))
    fitted = tail - (middle - tail) * (low - wanted) / (high - low)
    # A fit to few strangers may shut out everyone, and one to tied or skewed scores may admit many.
    return float(np.clip(fitted, *np.nextafter([least, refused], -np.inf)))
