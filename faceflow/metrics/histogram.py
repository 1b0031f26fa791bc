"""Exact rates over more impostor distances than memory holds: two passes, and no sort.

The first pass counts distances by their leading bits. The second keeps the very values of the few bins in which a
threshold of interest falls.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from faceflow.arrays import Array
from faceflow.matching.binning import BINS, edges
from faceflow.metrics.verification import Bins, Scores

_LOW_BITS = 33 - BINS.bit_length()
_CHUNK = 1 << 20


def condense(
    genuine: Array,
    impostor: Callable[[], Iterable[Array]],
    fmr_targets: Sequence[float] = (),
    thresholds: Sequence[float] = (),
) -> Bins:
    """Bins that are exact for the EER, at `fmr_targets` and at `thresholds`, in float32.

    `impostor` is called twice, and yields the same blocks of distances each time. NaN is left out.
    """
    counts = np.zeros(BINS, np.int64)
    for chunk in _chunks(impostor()):
        counts += np.bincount(_keys(chunk), minlength=BINS)
    keys = np.flatnonzero(counts)
    coarse = _in_order(*edges(keys), counts[keys])
    wanted = np.zeros(BINS, bool)
    wanted[_keys(coarse.low[_of_interest(coarse, genuine, fmr_targets, thresholds)])] = True
    # The two zeros are equal but in two bins, and the infinities share theirs with NaN.
    wanted[_keys(np.array([0, -0.0, np.inf, -np.inf], np.float32))] = True
    values: Array = np.empty(0, np.float32)
    repeats: Array = np.empty(0)
    for chunk in _chunks(impostor()):
        found, times = np.unique(chunk[wanted.take(_keys(chunk))], return_counts=True)
        values, place = np.unique(np.concatenate([values, found]), return_inverse=True)
        repeats = np.bincount(place, np.concatenate([repeats, times]))
    keys = keys[~wanted[keys]]
    low, high = edges(keys)
    return _in_order(np.append(low, values), np.append(high, values), np.append(counts[keys], repeats))


def _chunks(blocks: Iterable[Array]) -> Iterator[Array]:
    for block in blocks:
        flat = block.reshape(-1)
        for start in range(0, len(flat), _CHUNK):
            with np.errstate(over="ignore"):
                chunk = np.ascontiguousarray(flat[start : start + _CHUNK], np.float32)
            yield chunk


def _keys(distances: Array) -> Array:
    return np.asarray(np.right_shift(distances.view(np.uint32), _LOW_BITS, dtype=np.intp))


def _in_order(low: Array, high: Array, counts: Array) -> Bins:
    real = np.flatnonzero(~np.isnan(low))
    order = real[np.lexsort((high[real], low[real]))]
    return Bins(low[order], high[order], counts[order].astype(np.int64))


def _of_interest(bins: Bins, genuine: Array, fmr_targets: Sequence[float], thresholds: Sequence[float]) -> Array:
    """The places of the bins that hold a threshold, and of their neighbours."""
    if not len(bins.low):
        return np.empty(0, np.intp)
    scores = Scores(genuine, bins)
    points = [scores.equal_error(), *(scores.at_fmr(target) for target in fmr_targets)]
    places = np.searchsorted(bins.low, [*thresholds, *(point.threshold for point in points if point)], "right")
    return np.unique(np.clip(places[:, None] + np.arange(-3, 3), 0, len(bins.low) - 1))
