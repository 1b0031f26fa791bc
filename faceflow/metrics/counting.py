"""Counting over tens of millions of comparisons, in parts that stay in the CPU's cache.

NumPy would first copy each whole array to 64 bits, which costs more time and memory than the count.
"""

from collections.abc import Iterator

import numpy as np

from faceflow.arrays import Array

PART = 1 << 16
_CELLS_A_STEP = 64


def parts(length: int) -> Iterator[slice]:
    return (slice(start, start + PART) for start in range(0, length, PART))


def count(codes: Array, weights: Array | None = None, size: int = 0) -> Array:
    """As `np.bincount`: how often each whole number occurs in `codes` (n,), or the sum of its `weights` (n,)."""
    found = np.zeros(max(size, int(codes.max()) + 1 if len(codes) else 0), np.int64 if weights is None else float)
    for part in parts(len(codes)):
        if weights is None or weights[part].any():
            add(found, codes[part], 1 if weights is None else weights[part])
    return found


def add(totals: Array, codes: Array, weights: Array | int = 1) -> None:
    """`totals[codes] += weights` for one part, in which a code may recur. The types are those of NumPy's fast loop."""
    np.add.at(totals, codes.astype(np.intp, copy=False), np.asarray(weights, totals.dtype))


def take(values: Array, places: Array) -> Array:
    """`values[..., places]`, for `places` (n,) of any integer type."""
    found = np.empty((*values.shape[:-1], len(places)), values.dtype)
    for part in parts(len(places)):
        found[..., part] = values.take(places[part], axis=-1)
    return found


def places_of(chosen: Array) -> Array:
    """As `np.flatnonzero`, in 32 bits."""
    found, filled = np.empty(np.count_nonzero(chosen), np.int32), 0
    for part in parts(len(chosen)):
        own = np.flatnonzero(chosen[part])
        found[filled : filled + len(own)] = own + part.start
        filled += len(own)
    return found


class Steps:
    """Finds the first of some rising `thresholds` that accepts a distance, as `np.searchsorted` does.

    A table over their range answers for most distances. Only those that share a cell with a threshold are searched for.
    """

    def __init__(self, thresholds: Array) -> None:
        self._thresholds = thresholds = thresholds.astype(np.float64)
        self._last = _CELLS_A_STEP * len(thresholds) + 3
        usual = thresholds[np.abs(thresholds) < 1e30]
        start, span = (usual[0], usual[-1] - usual[0]) if len(usual) else (0.0, 0.0)
        self._start, self._scale = np.float32(start), np.float32((self._last - 2) / max(span, 1e-30))
        cells = self._cells(thresholds)
        self._table = np.cumsum(np.bincount(cells, minlength=self._last + 1), dtype=np.int32)
        self._table[cells] = -1

    def of(self, distances: Array) -> Array:
        """(n,) for one part. It is the number of thresholds where none accepts, as for NaN."""
        steps = self._table.take(self._cells(distances))
        unsure = np.flatnonzero(steps < 0)
        steps[unsure] = self._thresholds.searchsorted(distances[unsure])
        return steps

    def _cells(self, distances: Array) -> Array:
        """They never fall as the distance rises, whatever the rounding."""
        with np.errstate(over="ignore"):
            cells = np.subtract(distances, self._start, dtype=np.float32)
            cells *= self._scale
        cells += 1.5
        cells[np.isnan(cells)] = self._last
        return np.asarray(cells.clip(0, self._last, out=cells).astype(np.int32))
