"""From each probe's hits at each forced error to maps, curves and the largest tolerated error."""

from typing import TypedDict

import numpy as np

from faceflow.arrays import Array
from faceflow.experiment.settings import Experiment
from faceflow.metrics.bootstrap import Bootstrap
from faceflow.studies.sensitivity.offsets import CURVES, MAPS, ForcedErrors

_ROUNDING = 1e-9


class Tolerated(TypedDict):
    error: float  # the largest measured one, in eye distances
    estimate: float  # interpolated towards the next
    interval: list[float]  # of the estimate
    at_least: bool  # nothing within the grid's reach cost too much


class Curve(TypedDict):
    rank1: list[float]
    rank1_interval: list[list[float] | None]
    mate_distance: list[float | None]  # the mean over completed comparisons


class Measured(TypedDict):
    rank1: float  # without a forced error
    rank1_interval: list[float] | None
    maps: dict[str, list[list[float]]]  # [y][x], the measured cells only
    curves: dict[str, Curve]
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


def measure(
    hits: Array, mate_distance: Array, subjects: Array, errors: ForcedErrors, experiment: Experiment
) -> Measured:
    """`hits` and `mate_distance` are (mated probe, error); `subjects` names each probe's subject."""
    names, subjects = np.unique(subjects, return_inverse=True)
    tolerance, resamples = experiment.sensitivity.tolerance, experiment.statistics.resamples
    confidence = experiment.statistics.confidence
    bootstrap = Bootstrap(len(names), resamples=resamples, confidence=confidence, seed=experiment.seed)
    rates = hits.mean(0)
    by_subject = np.stack([bootstrap.tally(subjects, column) for column in hits.T], 1)
    resampled = bootstrap.weights.T @ by_subject / (bootstrap.tally(subjects) @ bootstrap.weights)[:, None]

    def interval(error: int) -> list[float] | None:
        return bootstrap.interval(bootstrap.rate(hits[:, error], subjects))

    def mean_distance(error: int) -> float | None:
        known = mate_distance[np.isfinite(mate_distance[:, error]), error]
        return float(known.mean(dtype=np.float64)) if len(known) else None

    sizes = errors.sizes
    reach = float(sizes[errors.curves].max())  # a map's corners lie farther out, but not in every direction
    limits = {}
    for name, members in zip([*MAPS, *CURVES], [*errors.maps, *errors.curves], strict=True):
        inside = members[(members >= 0) & (sizes[members] <= reach)]
        limits[name] = largest_tolerated(np.vstack([rates, resampled])[:, inside], sizes[inside], tolerance)
    limits["both"] = np.min([limits[name] for name in ("both", "shift_x", "shift_y")], axis=0)  # its own axes
    limits["any"] = np.min(list(limits.values()), axis=0)

    def tolerated(values: Array) -> Tolerated | None:
        if rates[0] <= tolerance + _ROUNDING:
            return None
        error, estimate = values[:, 0].tolist()
        low, high = np.quantile(values[1, 1:], [(1 - confidence) / 2, (1 + confidence) / 2]).tolist()
        ends = [min(low, estimate), max(high, estimate)]
        return Tolerated(error=error, estimate=estimate, interval=ends, at_least=error == reach)

    return Measured(
        rank1=float(rates[0]),
        rank1_interval=interval(0),
        maps={
            name: [rates[row[row >= 0]].tolist() for row in cells if row[0] >= 0]
            for name, cells in zip(MAPS, errors.maps, strict=True)
        },
        curves={
            name: Curve(
                rank1=rates[line].tolist(),
                rank1_interval=[*map(interval, line)],
                mate_distance=[*map(mean_distance, line)],
            )
            for name, line in zip(CURVES, errors.curves, strict=True)
        },
        tolerated={name: tolerated(values) for name, values in limits.items()},
    )
