"""What failed, counted in one way for every study.

Genuine comparisons are often a tiny share of all, and yet losing the hardest of them flatters every error rate. So the
failure rate follows the kind that lost more, unless the two are about as many, as in most pair lists.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, TypedDict

import numpy as np

from faceflow.arrays import Array
from faceflow.metrics.bootstrap import Bootstrap, Estimate
from faceflow.metrics.counting import count

GENUINE, IMPOSTOR = range(2)
_BALANCED = 3  # neither kind is more than this many times the other


class Failures(TypedDict):
    failure_rate: float | None  # the unusable trials, and of the rest the share of comparisons left unscored
    failure_rate_interval: list[float] | None
    failed_comparisons: int  # attempted and without a score, whatever the cause
    failed_genuine: int
    failed_impostors: int
    genuine_failure_rate: float | None
    impostor_failure_rate: float | None
    unscored_comparisons: int  # those that failed although both images were usable


class Losses(NamedTuple):
    """`Attempts` summed by subject, which is all that rates need of them."""

    trials: Array  # (subjects,), as are the next two
    mated: Array  # the trials with a genuine comparison
    unusable: Array
    failed: Array  # (genuine or impostor, subjects), as is the next
    unscored: Array
    attempted: Array  # (genuine or impostor,), as is the next
    possible: Array

    def lost_by_subject(self) -> Array:
        """(genuine or impostor, subjects) each one's part of the share of comparisons that failed."""
        return _parts(self.failed, self.attempted)


@dataclass(frozen=True)
class Attempts:
    """The comparisons of n trials: probes, listed pairs or test images. Counts are (genuine or impostor, n)."""

    subject: Array  # (n,)
    unusable: Array  # (n,) bool: the trial failed before any comparison
    attempted: Array
    possible: Array  # those between two usable images
    scored: Array

    @classmethod
    def of_all_pairs(cls, distance: Array, subject: Array) -> Self:
        """From the symmetric `distance` (n, n). Each image has half of each of its pairs."""
        scored, same = ~np.isnan(distance), subject[:, None] == subject
        usable = np.asarray(scored.any(axis=1))

        def halves(pairs: Array) -> Array:
            own = np.count_nonzero(pairs & same, axis=1)
            return np.asarray(np.stack([own - pairs.diagonal(), np.count_nonzero(pairs, axis=1) - own]) / 2)

        return cls(subject, ~usable, halves(np.ones_like(same)), halves(usable[:, None] & usable), halves(scored))

    @property
    def failed(self) -> Array:
        return np.asarray(self.attempted - self.scored)

    @property
    def unscored(self) -> Array:
        return np.asarray((self.possible - self.scored) * (self.possible > self.scored))

    @cached_property
    def losses(self) -> Losses:
        trials = count(self.subject)

        def by_subject(*kinds: Array) -> Array:
            few = (np.flatnonzero(kind != 0) for kind in kinds)
            return np.array(
                [count(self.subject[own], kind[own], len(trials)) for kind, own in zip(kinds, few, strict=True)]
            )

        mated, unusable = by_subject(self.attempted[GENUINE] > 0, self.unusable)
        lost = by_subject(*self.failed), by_subject(*self.unscored)
        return Losses(trials, mated, unusable, *lost, self.attempted.sum(1), self.possible.sum(1))

    def lost_by_subject(self) -> Array:
        return self.losses.lost_by_subject()

    def estimates(self, bootstrap: Bootstrap) -> dict[str, Estimate]:
        """Those of `failure_rate` and `genuine_failure_rate` that can be measured."""
        own = self.losses
        unscored = max(_parts(own.unscored, own.possible), key=np.sum)
        if own.attempted.max() <= _BALANCED * own.attempted.min():
            unscored = own.unscored.sum(0) / max(own.possible.sum(), 1)
        failed = own.unusable + (own.trials.sum() - own.unusable.sum()) * unscored
        found = {
            "failure_rate": bootstrap.share(failed, own.trials),
            "genuine_failure_rate": bootstrap.share(own.mated.sum() * own.lost_by_subject()[GENUINE], own.mated),
        }
        return {name: one._replace(draws=np.minimum(one.draws, 1)) for name, one in found.items() if one}

    def summary(self, bootstrap: Bootstrap) -> Failures:
        own, estimate = self.losses, self.estimates(bootstrap).get("failure_rate")
        failed, attempted = ([*map(round, kinds.tolist())] for kinds in (own.failed.sum(1), own.attempted))
        shares = [part / whole if whole else None for part, whole in zip(failed, attempted, strict=True)]
        return Failures(
            failure_rate=estimate.value if estimate else None,
            failure_rate_interval=bootstrap.interval(estimate),
            failed_comparisons=sum(failed),
            failed_genuine=failed[GENUINE],
            failed_impostors=failed[IMPOSTOR],
            genuine_failure_rate=shares[GENUINE],
            impostor_failure_rate=shares[IMPOSTOR],
            unscored_comparisons=round(float(own.unscored.sum())),
        )


def _parts(counts: Array, of: Array) -> Array:
    """Each subject's part of each kind's share."""
    return np.asarray(counts / np.maximum(of[:, None], 1))
