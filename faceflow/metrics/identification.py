"""Closed-set identification. A rank starts at 1, and 0 is a miss at every rank."""

import numpy as np
from numpy.typing import ArrayLike

from faceflow.arrays import Array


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
