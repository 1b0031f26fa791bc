"""Kernels for lists of up to tens of millions of pairs."""

import numpy as np

from faceflow.arrays import Array
from faceflow.jit import fast_kernel, kernel


@kernel
def grouped(keys: Array, count: int) -> tuple[Array, Array]:
    """A stable order of `keys`, which lie below `count`, and the (count + 1,) places in it where each key starts."""
    starts = np.zeros(count + 1, np.int64)
    for key in keys:
        starts[key + 1] += 1
    for key in range(count):
        starts[key + 1] += starts[key]
    order, ends = np.empty(len(keys), np.int32), starts.copy()
    for at in range(len(keys)):
        order[ends[keys[at]]] = at
        ends[keys[at]] += 1
    return order, starts


@fast_kernel
def minus_dots(probes: Array, gallery: Array, probe: Array, entry: Array) -> Array:
    """(pairs,) float32, for each pair's rows of `probes` and `gallery`."""
    distances = np.empty(len(probe), np.float32)
    for pair in range(len(probe)):
        one, other, total = probes[probe[pair]], gallery[entry[pair]], np.float32(0)
        for at in range(len(one)):
            total += one[at] * other[at]
        distances[pair] = -total
    return distances
