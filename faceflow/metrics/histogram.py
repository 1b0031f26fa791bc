"""Exact rates over more impostor distances than memory holds, in two passes.

The first counts the distances in bins. The second keeps the very values of the few bins in which a threshold of
interest falls.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from faceflow.arrays import Array
from faceflow.matching.binning import BINS, Histogram
from faceflow.metrics.verification import Bins, Scores


def condense(
    genuine: Array,
    impostor: Callable[[], Iterable[Array]],
    fmr_targets: Sequence[float] = (),
    thresholds: Sequence[float] = (),
) -> Bins:
    """Bins that are exact for the EER, at `fmr_targets` and at `thresholds`.

    `impostor` is called twice, and yields the same blocks of distances each time, of the same type as `genuine`.
    NaN is left out.
    """
    histogram = Histogram(genuine.dtype)
    for chunk in _chunks(impostor()):
        histogram.add(chunk)
    bins = Bins(*histogram.bins())
    wanted = _of_interest(bins, genuine, fmr_targets, thresholds)
    if not len(wanted):
        return bins
    low, high = bins.low[wanted], bins.high[wanted]
    values = low[:0]
    repeats: Array = np.empty(0)
    for chunk in _chunks(impostor()):
        near = np.sort(chunk[chunk <= high[-1]])
        spans = zip(near.searchsorted(low), near.searchsorted(high, "right"), strict=True)
        found, times = np.unique(np.concatenate([near[start:stop] for start, stop in spans]), return_counts=True)
        values, place = np.unique(np.concatenate([values, found]), return_inverse=True)
        repeats = np.bincount(place, np.concatenate([repeats, times]))
    exact = Bins(values, values, repeats.astype(np.int64))
    parts = [np.append(np.delete(coarse, wanted), fine) for coarse, fine in zip(bins, exact, strict=True)]
    order = np.argsort(parts[0])
    return Bins(*(part[order] for part in parts))


def _chunks(blocks: Iterable[Array]) -> Iterator[Array]:
    for block in blocks:
        flat = block.reshape(-1)
        yield from (flat[start : start + BINS] for start in range(0, len(flat), BINS))


def _of_interest(bins: Bins, genuine: Array, fmr_targets: Sequence[float], thresholds: Sequence[float]) -> Array:
    """The places of the bins that hold a threshold, and of their neighbours, but for those that are exact already."""
    if not len(bins.low):
        return np.empty(0, np.intp)
    scores = Scores(genuine, bins)
    points = [scores.equal_error(), *(scores.at_fmr(target) for target in fmr_targets)]
    places = np.searchsorted(bins.low, [*thresholds, *(point.threshold for point in points if point)], "right")
    places = np.unique(np.clip(places[:, None] + np.arange(-3, 3), 0, len(bins.low) - 1))
    return np.asarray(places[bins.low[places] < bins.high[places]])
