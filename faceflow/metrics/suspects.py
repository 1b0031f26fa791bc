"""Distances that contradict their labels by more than the recognizer's own errors would.

Limits come from medians and their deviations, which a few wrong labels do not move, and hold on any scale.
The constants were set on MUCT's training subjects. docs/validation.md says how they fare on others.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from faceflow.arrays import Array

_LEAST_SCORES = 10  # of each kind
_SAMPLE = 200_000  # pairs of each kind from which the limits come
_CHANCE = 0.01  # that any score passes a limit, were the scores normal
_CLOSE_CHANCE = 0.2  # the same, for a score that is also closer than most genuine ones
# The least gap between the kinds, in their joint spread. A weaker recognizer's errors are its own.
_SEARCH_SEPARATION, _PAIR_SEPARATION = 1.5, 3.0
_NEAR, _SWAP_NEAR, _SWAP_MARGIN = 0.4, 0.75, 0.75  # shares of that gap


class _Bulk(NamedTuple):
    """Where most distances of one kind lie."""

    centre: float
    spread: float
    size: int

    def reach(self, chance: float = _CHANCE) -> float:
        """How far from the centre the furthest of them lies, with that chance."""
        return float(-self.spread * NormalDist().inv_cdf(chance / self.size))

    @classmethod
    def of(cls, sample: Array, count: int) -> "_Bulk":
        finite = sample[np.isfinite(sample)].astype(float)
        if len(finite) < _LEAST_SCORES:
            return cls(np.nan, np.nan, count)
        centre = float(np.median(finite))
        spread = 1.4826 * float(np.median(np.abs(finite - centre)))
        return cls(centre, spread, count)


def _chord(distance: Array, cosine: bool) -> Array:
    """Minus a cosine is a squared distance, whose long upper tail would hide what lies below."""
    return np.sqrt(np.maximum(2 + 2 * distance.astype(float), 0)) if cosine else distance


def _are_apart(same: _Bulk, other: _Bulk, separation: float) -> bool:
    return bool(other.spread > 0 and other.centre - same.centre > separation * np.hypot(same.spread, other.spread))


def _near(same: _Bulk, other: _Bulk) -> float:
    """Below this, two faces are most likely one person's."""
    rare = min(other.centre - other.reach(), same.centre + _NEAR * (other.centre - same.centre))
    return max(rare, min(other.centre - other.reach(_CLOSE_CHANCE), same.centre))


def suspect_probes(mate: Array, rival: Array, cosine: bool = False) -> tuple[Array, Array] | None:
    """The probes that show their rival and not their mate, and those that show both or have no mate.

    Each probe has a distance to its nearest mate and to its nearest impostor, or NaN. None where nothing can be said.
    """
    mate, rival = _chord(mate, cosine), _chord(rival, cosine)
    same, other = _Bulk.of(mate, len(mate)), _Bulk.of(rival, len(rival))
    if not _are_apart(same, other, _SEARCH_SEPARATION):
        return None
    gap = other.centre - same.centre
    swapped = (rival < same.centre + _SWAP_NEAR * gap) & (mate > other.centre) & (mate - rival > _SWAP_MARGIN * gap)
    return np.flatnonzero(swapped), np.flatnonzero((rival < _near(same, other)) & ~swapped)


def suspect_pairs(distance: Array, genuine: Array, cosine: bool = False) -> tuple[Array, Array] | None:
    """The genuine pairs that show two people, and the impostor pairs that show one. None where nothing can be said."""
    same, other = (
        _Bulk.of(_chord(_sample(distance, kind), cosine), int(np.count_nonzero(kind))) for kind in (genuine, ~genuine)
    )
    if not _are_apart(same, other, _PAIR_SEPARATION):
        return None
    limits = np.array([_near(same, other), max(same.centre + same.reach(), other.centre - 2 * other.spread)])
    near, far = (np.maximum(limits, 0) ** 2 / 2 - 1 if cosine else limits).astype(np.float32)
    return np.flatnonzero((distance > far) & genuine), np.flatnonzero((distance < near) & ~genuine)


def _sample(distance: Array, chosen: Array) -> Array:
    if (count := np.count_nonzero(chosen)) <= 10 * _SAMPLE:
        return np.asarray(distance[chosen])
    places = np.random.default_rng(0).integers(len(distance), size=_SAMPLE * len(distance) // count)
    return np.asarray(distance[places[chosen[places]]])
