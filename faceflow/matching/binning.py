"""Count distances in fixed bins, 1024 to each power of two, which suit any recognizer's scale and merge exactly."""

import numpy as np

from faceflow.arrays import Array
from faceflow.jit import kernel

_DROPPED_BITS = 13
BINS = 2 ** (32 - _DROPPED_BITS)


@kernel
def count_into(counts: Array, distances: Array) -> None:
    """Add each row of float32 `distances` to its row of `counts` (rows, BINS). NaN is left out."""
    for row in range(len(distances)):
        bits = distances[row].view(np.uint32)
        for column in range(len(bits)):
            if not np.isnan(distances[row, column]):
                counts[row, bits[column] >> _DROPPED_BITS] += 1


def edges(bins: Array) -> tuple[Array, Array]:
    """The least and the greatest distance in each bin."""
    first = bins.astype(np.uint32) << np.uint32(_DROPPED_BITS)
    one, other = first.view(np.float32), (first | np.uint32(2**_DROPPED_BITS - 1)).view(np.float32)
    return np.fmin(one, other), np.fmax(one, other)
