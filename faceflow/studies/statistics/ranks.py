"""A result row's rank rates, with the noise of both the probes and the gallery."""

import numpy as np

from faceflow.arrays import Array
from faceflow.metrics.bootstrap import Estimate
from faceflow.metrics.rivals import NEAR, Rivals
from faceflow.studies.statistics.run import Row

_RANKS = (1, 5, 10)


def rank_estimates(row: Row) -> dict[str, Estimate | None]:
    run = row.run
    ranks, subject, candidates = row.rank[run.mated], run.probe_subject[run.mated], _candidates(row)[run.mated]
    return {
        f"rank{most}": run.bootstrap.rate(
            (ranks > 0) & (ranks <= most), subject, Rivals.at_rank(most, ranks, subject, candidates)
        )
        for most in _RANKS
    }


def _candidates(row: Row) -> Array:
    """(probes, k) the subjects nearest to each probe, or -1. One that has no probe is numbered by its entry."""
    run = row.run
    if "candidate_entry" not in run.dataset:
        return np.empty((len(row.rank), 0), np.intp)
    listed = row.read("candidate_entry")[:, : max(_RANKS) + NEAR]
    entries, places = np.unique(listed, return_inverse=True)
    numbers = dict(zip(run["probe_subject"].tolist(), run.probe_subject.tolist(), strict=True))
    names = run["gallery_subject"]
    subjects = [numbers.get(names[entry], len(numbers) + entry) if entry >= 0 else -1 for entry in entries.tolist()]
    return np.array(subjects, np.intp)[places].reshape(listed.shape)
