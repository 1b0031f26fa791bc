"""From each probe's rank at each forced error to maps, curves and the largest tolerated error."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from faceflow.arrays import Array
from faceflow.experiment.settings import Experiment
from faceflow.matching.forced_errors import CURVES, MAPS, ForcedErrors
from faceflow.metrics.bootstrap import Bootstrap
from faceflow.pipeline.searching import Found

_ROUNDING = 1e-9


class Ranked(NamedTuple):
    """One lane's probes at some errors."""

    found: Found
    errors: ForcedErrors
    rank: Array  # (probe, error); 0 for none
    mate_distance: Array
    faces: int

    @classmethod
    def of(cls, found: Found, errors: ForcedErrors) -> "Ranked":
        rank = np.zeros((len(found.request.probes), errors.size), np.int32)
        distance, faces = np.full(rank.shape, np.nan, np.float32), 0
        for places, block in found.read():
            rank[places], distance[places] = block["rank"], block["mate_distance"]
            faces += errors.size * int(np.count_nonzero(block["faces"]))
        return cls(found, errors, rank, distance, faces)


class Tolerated(TypedDict):
    error: float  # the largest measured one, in eye distances
    estimate: float  # interpolated towards the next
    interval: list[float]  # of the estimate
    at_least: bool  # nothing within the grid's reach cost too much


class ErrorCurve(TypedDict):
    rank1: list[float]
    rank1_interval: list[list[float] | None]
    mate_distance: list[float | None]  # the mean over completed comparisons


class Tolerances(TypedDict):
    maps: dict[str, list[list[float]]]  # [y][x], the measured cells only
    curves: dict[str, ErrorCurve]
    tolerated: dict[str, Tolerated | None]  # by map and curve, and "any"; None where rank 1 has too little to lose


def largest_tolerated(rates: Array, sizes: Array, tolerance: float) -> Array:
    """(2, ...) from `rates` (..., n) at errors of `sizes` (n,), one of which is 0.

    First the largest size up to which no error costs more than `tolerance`. Then where the worst cost so far, drawn
    as a straight line from that size to the next, reaches the tolerance.
    """
    order = np.argsort(sizes)
    levels, starts = np.unique(sizes[order], return_index=True)
    least = np.minimum.accumulate(np.minimum.reduceat(rates[..., order], starts, axis=-1), axis=-1)
    costs = least[..., :1] - least
    last = (costs <= tolerance + _ROUNDING).sum(-1, keepdims=True) - 1
    following = np.minimum(last + 1, len(levels) - 1)
    before, after = (np.take_along_axis(costs, level, -1) for level in (last, following))
    share = np.maximum(tolerance - before, 0) / np.maximum(after - before, _ROUNDING)
    return np.stack([levels[last], levels[last] + share * (levels[following] - levels[last])])[..., 0]


def _reach(lattice: ForcedErrors) -> float:
    """A map's corners lie farther out, but not in every direction, so they are not judged."""
    return float(lattice.lengths[lattice.members[CURVES[0]]].max())


def _judged(kind: str, ranked: Sequence[Ranked], rates: Sequence[Array]) -> tuple[Array, Array]:
    """One kind's rates (..., n) and sizes (n,), from each pass's rates (..., its errors). The first is the lattice."""
    passes = [one.errors for one in ranked]
    members = [errors.members.get(kind, np.zeros(0, int)).ravel() for errors in passes]
    sizes = np.concatenate([errors.lengths[own] for errors, own in zip(passes, members, strict=True)])
    joined = np.concatenate([rate[..., own] for rate, own in zip(rates, members, strict=True)], axis=-1)
    return joined[..., sizes <= _reach(passes[0])], sizes[sizes <= _reach(passes[0])]


def gaps(passes: Sequence[Ranked], mated: Array, tolerance: float) -> dict[str, tuple[float, float]]:
    """For each kind that passes the tolerance: the last size that was tolerated, and the next that was measured."""
    found, rank1 = {}, [(one.rank[mated] == 1).mean(0) for one in passes]
    for kind in passes[0].errors.members if rank1[0][0] > tolerance + _ROUNDING else ():
        rates, sizes = _judged(kind, passes, rank1)
        if (last := float(largest_tolerated(rates, sizes, tolerance)[0])) < sizes.max():
            found[kind] = last, float(sizes[sizes > last].min())
    return found


def measure(passes: Sequence[Ranked], mated: Array, subjects: Array, experiment: Experiment) -> Tolerances:
    """`subjects` names each probe's."""
    names, subjects = np.unique(subjects[mated], return_inverse=True)
    tolerance, confidence = experiment.sensitivity.tolerance, experiment.statistics.confidence
    resamples = experiment.statistics.resamples
    bootstrap = Bootstrap(len(names), resamples=resamples, confidence=confidence, seed=experiment.seed)

    def resampled(ranked: Ranked) -> Array:
        """Rank 1 (1 + resamples, error): in the sample itself, then in each resample."""
        by_subject = np.stack([bootstrap.tally(subjects, column) for column in (ranked.rank[mated] == 1).T], 1)
        weights = np.hstack([np.ones((bootstrap.units, 1)), bootstrap.weights]).T
        return np.asarray(weights @ by_subject / (weights @ bootstrap.tally(subjects))[:, None])

    coarse, rates, members = passes[0], [*map(resampled, passes)], passes[0].errors.members
    limits = {kind: largest_tolerated(*_judged(kind, passes, rates), tolerance) for kind in members}
    limits["both"] = np.min([limits[name] for name in ("both", "shift_x", "shift_y")], axis=0)  # its own axes
    limits["any"] = np.min(list(limits.values()), axis=0)
    rank1 = rates[0][0]

    def tolerated(values: Array) -> Tolerated | None:
        if rank1[0] <= tolerance + _ROUNDING:
            return None
        error, estimate = values[:, 0].tolist()
        low, high = np.quantile(values[1, 1:], [(1 - confidence) / 2, (1 + confidence) / 2]).tolist()
        ends = [min(low, estimate), max(high, estimate)]
        return Tolerated(error=error, estimate=estimate, interval=ends, at_least=error == _reach(coarse.errors))

    def curve(line: Array) -> ErrorCurve:
        known = [own[np.isfinite(own)] for own in coarse.mate_distance[mated][:, line].T]
        hits = coarse.rank[mated][:, line].T == 1
        return ErrorCurve(
            rank1=rank1[line].tolist(),
            rank1_interval=[bootstrap.interval(bootstrap.rate(own, subjects)) for own in hits],
            mate_distance=[float(own.mean(dtype=np.float64)) if len(own) else None for own in known],
        )

    return Tolerances(
        maps={name: rank1[members[name]].tolist() for name in MAPS},
        curves={name: curve(members[name]) for name in CURVES},
        tolerated={name: tolerated(values) for name, values in limits.items()},
    )
